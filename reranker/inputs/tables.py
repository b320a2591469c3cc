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
    lines = first_lines(file)
    for above, line in enumerate(lines):
        options = [Layout(mark, split(line, mark), above) for mark in delimiters]
        best = max(options, key=lambda each: (_count(each.columns, known), len(each.columns)))
        if _is_header(best.columns, known) and all(_is_preamble(x, best) for x in lines[:above]):
            list(islice(file, above + 1))
            return best._replace(columns=_column_names(best.columns, file))
    return None


def first_lines(file: TextFile) -> list[str]:
    """A look at the lines where a header may stand, or at the start of the first long one."""
    file.start()
    lines: list[str] = []
    while len(lines) < _HEADER_WITHIN and (line := file.piece()):
        lines.append(line)
        if not line.endswith("\n"):
            break
    file.put_back(lines)
    return lines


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


def table_rows(file: TextFile, layout: Layout, *, lone_cells: bool = False) -> Rows:
    """With `lone_cells`, a row may end after its first cell."""
    header = list(layout.columns)
    needed = max((number for number, name in enumerate(header, 1) if name), default=0)
    names = [name or f"column {number}" for number, name in enumerate(header, 1)]
    empty_rows = 0
    for where, record in _records(file, layout.delimiter):
        cells = [cell.strip() for cell in record or ()]
        if record is None:
            yield Problem(where, 'a quote is not closed, or is not doubled ("") inside a cell')
        elif not any(cells):
            empty_rows += 1
            if empty_rows > limits.MAX_BLANK_LINES:
                raise LimitError(f"{where}: more than {limits.MAX_BLANK_LINES:,} rows are empty")
        elif cells == header and needed > 1:
            continue  # files that were joined end to end repeat their header
        elif lone_cells and len(cells) == 1:
            yield Row(where, dict.fromkeys(names, "") | {names[0]: cells[0]})
        elif len(cells) < needed or any(cells[len(header) :]):
            yield Problem(
                where,
                f"{needed} cells belong here, not {len(cells)}; "
                f"quote any cell that holds {layout.delimiter!r} or a line break",
            )
        else:
            columns = zip(names, header, cells, strict=False)
            yield Row(where, {name: cell for name, named, cell in columns if named or cell})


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


def _is_header(cells: Sequence[str], known: Set[str]) -> bool:
    """Not `7,title`, which is a row whose text happens to be a column's name."""
    return _count(cells, known) > 0 and not re.fullmatch(r"\w?\d+", cells[0])


def _is_preamble(line: str, header: Layout) -> bool:
    filled = sum(map(bool, split(line, header.delimiter)))
    width = sum(map(bool, header.columns))
    return filled < width > 1 or bool(re.match(r"# |sep=.$", line))


def _column_names(cells: Sequence[str], file: TextFile) -> list[str]:
    for name, count in Counter(filter(None, cells)).items():
        if count > 1:
            raise InputError(f"{file.where()}: two columns are named {name[:40]!r}; rename one")
    return list(cells)
