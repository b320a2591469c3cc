"""Rows of CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from itertools import islice
from typing import NamedTuple

from reranker import limits
from reranker.errors import InputError, LimitError
from reranker.inputs.files import Problem, Row, Rows, TextFile, check_size
from reranker.inputs.names import plain

DELIMITERS = "\t,;|"
_HEADER_WITHIN = 20  # lines
_LONGEST_HEADER = 2**16  # characters


class Layout(NamedTuple):
    delimiter: str
    columns: Sequence[str]
    preamble: int = 0  # lines of title or comment that stood above the header


def take_header(file: TextFile, known: Set[str], delimiters: str = DELIMITERS) -> Layout | None:
    """Reads past the first line that names a known column; without one, reads nothing."""
    file.start()
    seen: list[str] = []
    for line in islice(file, _HEADER_WITHIN):
        seen.append(line)
        if len(line) > _LONGEST_HEADER:
            break
        options = [Layout(mark, split(line, mark), len(seen) - 1) for mark in delimiters]
        best = max(options, key=lambda each: (_count(each.columns, known), len(each.columns)))
        if _count(best.columns, known) and all(_is_preamble(each, best) for each in seen[:-1]):
            return best._replace(columns=_column_names(best.columns, file))
    file.put_back(seen)
    return None


def take_first_line(file: TextFile) -> Layout:
    """Takes the first line as the header, whatever it names."""
    line = next(iter(file), "")
    if len(line) > _LONGEST_HEADER:
        raise InputError(f"{file.where()}: too long for a header; start with the column names")
    delimiter = max(DELIMITERS, key=lambda mark: len(split(line, mark)))
    return Layout(delimiter, _column_names(split(line, delimiter), file))


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line."""
    cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def table_rows(file: TextFile, layout: Layout) -> Rows:
    names, width = list(layout.columns), len(layout.columns)
    needed = max((i + 1 for i, name in enumerate(names) if name), default=0)
    names = [name or f"column {i}" for i, name in enumerate(names, 1)]
    empty_rows = 0
    for where, cells in _records(file, layout.delimiter):
        if cells is None:
            yield Problem(where, 'a quote is not closed, or is not doubled ("") inside a cell')
        elif not any(map(str.strip, cells)):
            empty_rows += 1
            if empty_rows > limits.MAX_BLANK_LINES:
                raise LimitError(f"{where}: more than {limits.MAX_BLANK_LINES:,} rows are empty")
        elif cells[0].strip() == names[0] and [*map(str.strip, cells)] == layout.columns:
            continue  # files that were joined end to end repeat their header
        elif len(cells) < needed or any(map(str.strip, cells[width:])):
            yield Problem(
                where,
                f"{len(cells)} cells where {width} belong; "
                f"quote any cell that holds {layout.delimiter!r} or a line break",
            )
        else:
            yield Row(where, dict(zip(names, cells, strict=False)))


def _records(file: TextFile, delimiter: str) -> Iterator[tuple[str, list[str] | None]]:
    """Each record's cells, or None for a broken one, after which reading resumes a line on."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_DOCUMENT_BYTES))
    for line in file:
        where = file.where()
        if '"' not in line:
            yield where, line[:-1].split(delimiter)
            continue
        further: list[str] = []
        lines = _continued(line, file, further, where)
        try:
            cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            file.put_back(further)
            # Much TSV is written with no quoting, so that a quote is just a character.
            yield where, line[:-1].split("\t") if delimiter == "\t" else None
        else:
            yield where, cells


def _continued(line: str, file: TextFile, further: list[str], where: str) -> Iterator[str]:
    yield line
    size = len(line)
    for more in file:
        further.append(more)
        size += len(more) + 64  # what holding a line costs
        check_size(size, where)
        yield more


def _count(cells: Sequence[str], known: Set[str]) -> int:
    return sum(plain(cell) in known for cell in cells if len(cell) < 100)


def _is_preamble(line: str, header: Layout) -> bool:
    filled = sum(map(bool, split(line, header.delimiter)))
    width = sum(map(bool, header.columns))
    return filled < width > 1 or bool(re.match(r"# |sep=.$", line))


def _column_names(cells: Sequence[str], file: TextFile) -> list[str]:
    for name, count in Counter(filter(None, cells)).items():
        if count > 1:
            raise InputError(f"{file.where()}: two columns are named {name[:40]!r}; rename one")
    return list(cells)
