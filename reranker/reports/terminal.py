"""The report for a terminal: the summary, then the worst few queries."""

import io
import math
from collections.abc import Iterable, Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from reranker.comparison.findings import Comparison, MoveKind
from reranker.reports import outline, tables
from reranker.reports.outline import Block, Entry, Lists, Paragraph, Reasons
from reranker.reports.tables import MARKS, Grid
from reranker.reports.text import count, plain, printable, sentence, shorten

_QUERIES = 3
_RANKS = 50
_NARROWEST_LIST = 18
_TONES = {"verdict": "bold", "heading": "bold", "note": "", "warning": "yellow", "aside": "dim"}
_PREFIXES = {"note": "Note: ", "warning": "Warning: "}
_COLOURS: dict[MoveKind | None, str] = {
    "entered": "green",
    "up": "green",
    "left": "red",
    "down": "red",
    None: "",
}
_LINES = box.Box("    \n    \n────\n    \n    \n    \n    \n    \n")


def render(comparison: Comparison, width: int = 80) -> str:
    """The report without colour."""
    output = io.StringIO()
    show(comparison, Console(file=output, width=width, color_system=None, force_jupyter=False))
    return "".join(line.rstrip() + "\n" for line in output.getvalue().splitlines())


def show(comparison: Comparison, console: Console) -> None:
    evidence = comparison.evidence
    console.print(plain(f"Ranking comparison: {evidence.index}", "bold"))
    console.print(plain(tables.subtitle(evidence), "dim"))
    print_blocks(console, outline.overview(comparison))
    featured = outline.featured(comparison)
    for position in featured[:_QUERIES]:
        label = plain(shorten(tables.query_label(evidence.queries[position]), 300), "bold")
        console.print("", Rule(style="dim"), label, sep="\n")
        moves = 6 if len(featured) == 1 else 3
        print_blocks(console, outline.query_detail(comparison, position, ranks=_RANKS, moves=moves))
    if any(query.documents for query in evidence.queries) and featured:
        footer = "+ entered, - left, ↑ up, ↓ down; a range of ranks is a tie. "
        if len(featured) > _QUERIES:
            footer += f"Not shown: {count(len(featured) - _QUERIES, 'query', 'queries')}. "
        print_blocks(console, [Paragraph("", "aside")])
        console.print(Text(footer + "An HTML report has every query and move.", "dim"))


def print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    for block in blocks:
        for renderable in _draw(block, console.width):
            console.print(renderable)


def _draw(block: Block, width: int) -> Iterator[RenderableType]:
    match block:
        case Paragraph(text, tone):
            if tone != "aside":
                yield ""
            yield sentence(_PREFIXES.get(tone, "") + text, _TONES[tone])
        case Grid() if block.rows:
            yield from ("", plain(block.title, "bold"), grid_table(block, width))
        case Lists(columns):
            yield from _side_by_side(columns, width)
        case Reasons(moves):
            for entry, reasons in moves:
                line = _mark(entry) + plain(f" {entry.rank}  ", _COLOURS[entry.kind])
                line += plain(shorten(entry.document.id, 40), "bold")
                line += plain(f"  {entry.document.title}")
                line.truncate(width, overflow="ellipsis")
                yield line
                yield from (
                    Padding(sentence(reason), (0, 0, 0, 4), expand=False) for reason in reasons
                )


def _table() -> Table:
    return Table(
        box=_LINES, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), border_style="dim"
    )


def grid_table(grid: Grid, width: int) -> Table:
    """Figures keep their width; names wrap in what is left."""
    table = _table()
    for position, name in enumerate(grid.header):
        if position < grid.labels:
            table.add_column(plain(name), overflow="fold")
        else:
            widest = max(cell_len(row[position]) for row in grid.rows)
            fitted = max(widest, min(cell_len(name), width // len(grid.header)))
            table.add_column(plain(name), justify="right", overflow="fold", min_width=fitted)
    for row in grid.rows:
        table.add_row(
            *(plain(shorten(cell, 500 if grid.labels == len(row) else 70)) for cell in row)
        )
    return table


def _mark(entry: Entry) -> Text:
    return Text(MARKS[entry.kind] if entry.kind else " ", _COLOURS[entry.kind])


def _side_by_side(columns: dict[str, list[Entry]], width: int) -> Iterator[RenderableType]:
    """Lists that do not fit across go in further tables, each beside the engine's again."""
    engine, *others = columns
    groups = math.ceil(len(others) / max(1, width // (_NARROWEST_LIST + 2) - 1))
    across = math.ceil(len(others) / groups)
    for start in range(0, len(others), across):
        names = [engine, *others[start : start + across]]
        yield from ("", _lists({name: columns[name] for name in names}, width))


def _lists(columns: dict[str, list[Entry]], width: int) -> Table:
    room = (width + 2) // len(columns) - 2
    table = _table()
    for name in columns:
        table.add_column(plain(name), overflow="fold", max_width=room)
    cells = [_list(entries, room) for entries in columns.values()]
    table.add_row(*cells)
    return table


def _list(entries: list[Entry], width: int) -> Text:
    """Rank, mark and id on each line, and the title where there is room."""
    lines = []
    digits = max((len(entry.rank) for entry in entries), default=0)
    for entry in entries:
        line = Text.assemble((entry.rank.rjust(digits), "dim"), _mark(entry), " ")
        room, id = max(width - line.cell_len, 2), printable(entry.document.id)
        # Long ids tend to differ at the end.
        line.append(id if len(id) <= room else "…" + id[1 - room :], _COLOURS[entry.kind])
        if width - line.cell_len > 8:
            line += plain(" " + entry.document.title, "dim")
        line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return Text("\n").join(lines)
