"""The report for a pull request.

Other people's text goes in code spans, where GitHub reads no markup, link or @mention.
"""

import re
from collections.abc import Iterable
from itertools import zip_longest

from reranker.comparison.findings import Comparison
from reranker.comparison.wording import count, shorten
from reranker.reports import outline, tables
from reranker.reports.outline import Block, Entry, Lists, Paragraph, Reasons
from reranker.reports.tables import MARKS, Grid
from reranker.reports.text import printable, sentence_parts

MAX_CHARACTERS = 65_536  # of a GitHub comment
_FOOTER_ROOM = 200
_QUERIES = 10
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>&|~#$]")


def render(comparison: Comparison) -> str:
    evidence = comparison.evidence
    parts = [
        f"## Ranking comparison: {_code(evidence.index)}",
        _escape(tables.subtitle(evidence)),
        *_draw_all(outline.overview(comparison)),
    ]
    featured = outline.featured(comparison)
    sections = [_query(comparison, position) for position in featured[:_QUERIES]]
    text, kept = "", 0
    for part in [*parts, *sections]:
        if len((text + part).encode()) > MAX_CHARACTERS - _FOOTER_ROOM:
            break
        text += part + "\n\n"
        kept += 1
    if hidden := len(featured) - max(kept - len(parts), 0):
        text += f"Not shown: {count(hidden, 'query', 'queries')}. An HTML report has them all.\n"
    return text.rstrip() + "\n"


def _query(comparison: Comparison, position: int) -> str:
    # The label stands below <summary>, since inside it a code span would be read as HTML.
    query = comparison.evidence.queries[position]
    blocks = _draw_all(outline.query_detail(comparison, position, ranks=20, moves=5))
    heading = f"### {_code(tables.query_label(query), 200)}"
    return "\n\n".join(
        [heading, "<details><summary>Lists and moves</summary>", *blocks, "</details>"]
    )


def _draw_all(blocks: Iterable[Block]) -> list[str]:
    return [text for block in blocks if (text := _draw(block))]


def _draw(block: Block) -> str:
    match block:
        case Paragraph(text, tone):
            shapes = {"heading": "**{}**", "aside": "<sub>{}</sub>", "warning": "> **Warning:** {}"}
            return shapes.get(tone, "> {}" if tone == "note" else "{}").format(_sentence(text))
        case Grid(title, header, rows, labels):
            cells = [
                [*(_code(cell, 200) for cell in row[:labels]), *map(_escape, row[labels:])]
                for row in rows
            ]
            return f"**{_escape(title)}**\n\n{_table(header, cells, labels)}" if rows else ""
        case Lists(columns):
            lists = [[_entry(entry) for entry in entries] for entries in columns.values()]
            return _table(list(columns), zip_longest(*lists, fillvalue=""), len(columns))
        case Reasons(moves):
            return "\n".join(
                f"- {entry.kind}, {_escape(entry.rank)}: {_code(entry.document.id)} "
                + _code(entry.document.title)
                + "".join(f"\n  - {_sentence(reason)}" for reason in reasons)
                for entry, reasons in moves
            )


def _entry(entry: Entry) -> str:
    mark = f" {MARKS[entry.kind]}" if entry.kind else ""
    return f"{_escape(entry.rank)} {_code(entry.document.id, 40)}{mark}"


def _table(header: list[str], rows: Iterable[Iterable[str]], labels: int) -> str:
    names = [name if name.replace(" ", "").isalpha() else _code(name) for name in header]
    rule = [":--" if position < labels else "--:" for position in range(len(header))]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
        for row in [names, rule, *rows]
    )


def _code(text: str, width: int = 80) -> str:
    text = printable(shorten(text, width)).strip()
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def _escape(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", printable(text))


def _sentence(text: str) -> str:
    return "".join(
        _code(part) if quoted else _escape(part) for part, quoted in sentence_parts(text)
    )
