"""A sweep as a heat map, for a terminal or a page."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reranker.errors import InputError
from reranker.reports.files import check_writable, write_atomically
from reranker.reports.tables import measure_label
from reranker.reports.text import count, plain, sentence
from reranker.sweep.tuning import Cell, Sweep, params_text

# From the lowest value to the highest. The highest stands out most from the page.
_LIGHT = (239, 243, 250), (24, 78, 160)
_DARK = (32, 40, 52), (150, 196, 255)
_COMBINATIONS_SHOWN = 20


class Shade(NamedTuple):
    background: str
    ink: str


class Square(NamedTuple):
    cell: Cell
    light: Shade
    dark: Shade
    is_baseline: bool


class Panel(msgspec.Struct):
    """One policy's cells: a row for each k1, and a column for each b."""

    policy: str
    columns: list[str]
    rows: dict[str, list[Square]]


def panels(sweep: Sweep) -> list[Panel]:
    low, high = _extent(sweep)
    found: dict[str, Panel] = {}
    for cell in _drawn(sweep):
        panel = found.setdefault(cell.policy, Panel(cell.policy, [], {}))
        if (b := _label(cell.b)) not in panel.columns:
            panel.columns.append(b)
        heat = max(cell.tuning - low, 0) / (high - low) if high > low else 0.0
        square = Square(
            cell, _shade(heat, _LIGHT), _shade(heat, _DARK), _is_baseline(cell, sweep.baseline)
        )
        panel.rows.setdefault(_label(cell.k1), []).append(square)
    return list(found.values())


def _extent(sweep: Sweep) -> tuple[float, float]:
    """The lowest quarter shares a colour: one bad policy would wash out the rest."""
    values = sorted(cell.tuning for cell in _drawn(sweep))
    return values[len(values) // 4], values[-1]


def _drawn(sweep: Sweep) -> list[Cell]:
    return [cell for cell in sweep.cells if cell.params == sweep.winner.params]


def _is_baseline(cell: Cell, baseline: Cell) -> bool:
    return all(
        getattr(cell, key) == getattr(baseline, key) for key in ("policy", "k1", "b", "params")
    )


def _shade(heat: float, ramp: tuple[tuple[int, ...], tuple[int, ...]]) -> Shade:
    channels = [round(cold + heat * (hot - cold)) for cold, hot in zip(*ramp, strict=True)]
    linear = [((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in channels]
    luminance = 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
    # Here black and white contrast equally with the background, at 4.58 to 1 by WCAG's formula.
    return Shade("#" + bytes(channels).hex(), "#000000" if luminance > 0.179 else "#ffffff")


def caption(sweep: Sweep) -> str:
    queries = count(len(sweep.tuning_queries), "tuning query", "tuning queries")
    params = f", with {params_text(sweep.winner.params)}" if sweep.winner.params else ""
    baseline = f"the baseline has {sweep.baseline.tuning:.4f}"
    return f"{measure_label(sweep.measure)} on {queries}{params}; {baseline}"


def best_by_params(sweep: Sweep) -> list[Cell]:
    """The best cell of each of the best combinations of params, best first."""
    best: dict[str, Cell] = {}
    for cell in sorted(sweep.cells, key=lambda cell: (cell != sweep.winner, -cell.tuning)):
        best.setdefault(params_text(cell.params), cell)
    return list(best.values())[:_COMBINATIONS_SHOWN] if len(best) > 1 else []


def show(sweep: Sweep, console: Console) -> None:
    console.print(sentence(sweep.verdict, "bold"), *map(sentence, sweep.notes), "", sep="\n")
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
    if best := best_by_params(sweep):
        table = Table(*sweep.winner.params, "best setting", "tuning", box=None)
        for cell in best:
            values = [*map(_label, cell.params.values()), cell.setting, f"{cell.tuning:.4f}"]
            table.add_row(*map(plain, values))
        console.print("", plain("The best params", "bold"), table, sep="\n")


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
        "best_by_params": best_by_params(sweep),
    }
    page = render_page("sweep.html", f"Sweep: {sweep.index}", ["sweep.js"], **values)
    return write_atomically(path, page)


def _label(value: float | None) -> str:
    return "none" if value is None else f"{value:g}"
