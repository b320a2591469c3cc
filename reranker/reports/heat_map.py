"""A sweep as a heat map, for a terminal or a page."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reranker.comparison.wording import quote
from reranker.errors import InputError
from reranker.reports.files import check_writable, write_atomically
from reranker.reports.tables import measure_label
from reranker.reports.text import count, plain, sentence
from reranker.sweep.tuning import Cell, Sweep

# From the lowest value to the highest. The highest stands out most from the page.
_LIGHT = (239, 243, 250), (24, 78, 160)
_DARK = (32, 40, 52), (150, 196, 255)


class Shade(NamedTuple):
    background: str
    ink: str


class Square(NamedTuple):
    cell: Cell
    light: Shade
    dark: Shade
    is_engine: bool


class Panel(msgspec.Struct):
    """One policy's cells: a row for each k1, and a column for each b."""

    policy: str
    columns: list[str]
    rows: dict[str, list[Square]]


def panels(sweep: Sweep) -> list[Panel]:
    low, high = _extent(sweep)
    engine = sweep.engine
    found: dict[str, Panel] = {}
    for cell in sweep.cells:
        panel = found.setdefault(cell.policy, Panel(cell.policy, [], {}))
        if (b := _label(cell.b)) not in panel.columns:
            panel.columns.append(b)
        heat = max(cell.tuning - low, 0) / (high - low) if high > low else 0.0
        square = Square(cell, _shade(heat, _LIGHT), _shade(heat, _DARK), _is_engine(cell, engine))
        panel.rows.setdefault(_label(cell.k1), []).append(square)
    return list(found.values())


def _extent(sweep: Sweep) -> tuple[float, float]:
    """The lowest quarter shares a colour: one bad policy would wash out the rest."""
    values = sorted(cell.tuning for cell in sweep.cells)
    return values[len(values) // 4], values[-1]


def _is_engine(cell: Cell, engine: Cell) -> bool:
    """`lucene` at the engines' default k1 and b, if the index scores as that does."""
    alike = (cell.tuning, cell.held_out) == (engine.tuning, engine.held_out)
    return alike and (cell.policy, cell.k1, cell.b) == (engine.policy, 1.2, 0.75)


def _shade(heat: float, ramp: tuple[tuple[int, ...], tuple[int, ...]]) -> Shade:
    channels = [round(cold + heat * (hot - cold)) for cold, hot in zip(*ramp, strict=True)]
    linear = [((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in channels]
    luminance = 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
    # Here black and white contrast equally with the background, at 4.58 to 1 by WCAG's formula.
    return Shade("#" + bytes(channels).hex(), "#000000" if luminance > 0.179 else "#ffffff")


def caption(sweep: Sweep) -> str:
    queries = count(len(sweep.tuning_queries), "tuning query", "tuning queries")
    return f"{measure_label(sweep.measure)} on {queries}; the engine has {sweep.engine.tuning:.4f}"


def verdict(sweep: Sweep) -> str:
    difference, winner = sweep.difference, sweep.winner
    queries = count(len(sweep.held_out_queries), "held-out query", "held-out queries")
    interval = ""
    if difference.interval:
        interval = " (95% interval {:+.4f} to {:+.4f})".format(*difference.interval)
    return (
        f"The winner is {quote(winner.setting)}. On {queries} its {measure_label(sweep.measure)} "
        f"is {winner.held_out:.4f}, against the engine's {sweep.engine.held_out:.4f}. The "
        f"difference of {difference.mean:+.4f}{interval} is "
        f"{'significant' if difference.significant else 'not significant'}."
    )


def show(sweep: Sweep, console: Console) -> None:
    console.print(plain(caption(sweep), "bold"))
    for panel in panels(sweep):
        table = Table(box=None, padding=0, pad_edge=False)
        for name in ("k1 \\ b", *panel.columns):
            table.add_column(Text(f"{name} "), justify="right")
        for k1, cells in panel.rows.items():
            marked = (
                Text(
                    f" {cell.tuning:.4f}{'*' if cell == sweep.winner else ' '}", f"{ink} on {shade}"
                )
                for cell, (shade, ink), *_ in cells
            )
            table.add_row(Text(f"{k1} "), *marked)
        console.print("", plain(panel.policy, "bold"), table, sep="\n")
    console.print("", sentence(verdict(sweep), "bold"), *map(plain, sweep.notes), sep="\n")


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".json"):
        raise InputError(f"Cannot tell a format from the name {path}. End it in .html or .json.")
    check_writable(path)


def save(sweep: Sweep, path: Path) -> None:
    from reranker.reports.pages import render_page

    check_path(path)
    if path.suffix.lower() == ".json":
        return write_atomically(path, msgspec.json.format(msgspec.json.encode(sweep).decode()))
    values = {
        "sweep": sweep,
        "panels": panels(sweep),
        "extent": _extent(sweep),
        "ramps": [[_shade(heat, ramp).background for heat in (0, 1)] for ramp in (_LIGHT, _DARK)],
        "caption": caption(sweep),
        "verdict": verdict(sweep),
    }
    page = render_page("sweep.html", f"Sweep: {sweep.index}", ["sweep.js"], **values)
    return write_atomically(path, page)


def _label(value: float | None) -> str:
    return "none" if value is None else f"{value:g}"
