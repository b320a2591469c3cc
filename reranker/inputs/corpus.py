"""A stream of documents from the files and folders that a corpus comes in."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

from reranker import limits
from reranker.errors import InputError, LimitError
from reranker.inputs.documents import Choice, Columns, Document, documents_of
from reranker.inputs.exports import unwrapped
from reranker.inputs.files import (
    STDIN,
    Problem,
    Row,
    Rows,
    StrPath,
    TextFile,
    name_of,
    open_text,
    read_text,
    suffix,
)
from reranker.inputs.json_rows import JSON_SUFFIXES, is_json, json_rows
from reranker.inputs.names import listed, plain
from reranker.inputs.parquet import parquet_rows
from reranker.inputs.sgml import is_sgml, sgml_rows
from reranker.inputs.tables import Layout, split, table_rows, take_first_line, take_header

_PROSE = {".txt", ".text", ".md", ".markdown", ".rst"}
_DATA = {*JSON_SUFFIXES, ".csv", ".tsv", ".parquet"}
# The corpus of BEIR, WANDS and ESCI, and what stands beside it.
_COLLECTIONS = {"corpus.*": "*", "product.*": "label.*", "*_products.*": "*_examples.*"}


def read_corpus(
    paths: StrPath | Iterable[StrPath],
    columns: Columns | None = None,
    *,
    announce: Callable[[str], None] = lambda _: None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Document | Problem]:
    """Each row in file order, as a document or as the reason why it is not one.

    `announce` is told which columns were taken, and of anything that was passed over.
    `on_progress` is told now and then what share of the input is read, where that is known.
    """
    given = columns or Columns()
    sources = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
    for path in sources:
        if path != STDIN and not path.exists():
            raise InputError(f"{path} does not exist")
    return _documents(sources, given, announce, on_progress)


def _documents(
    sources: list[Path],
    given: Columns,
    announce: Callable[[str], None],
    on_progress: Callable[[float], None],
) -> Iterator[Document | Problem]:
    numbers = count(1)  # runs on across files, so that row numbers serve as ids
    told: set[str] = set()

    def tell(name: str, choice: Choice) -> None:
        if str(choice) not in told:
            told.add(str(choice))
            announce(f"{name}: {choice}")

    def report(done: int, share: float) -> None:
        on_progress((done + share) / len(paths))

    paths = [path for source in sources for path in _data_files(source, announce) or [source]]
    for done, path in enumerate(paths):
        if path.is_dir():
            total = sum(1 for _ in _walk(path, _PROSE))
            for number, file in enumerate(_walk(path, _PROSE)):
                yield _prose(file, file.relative_to(path))
                report(done, min(1, number / total))
        elif suffix(path) in _PROSE and not (_has_columns(path, given) or _holds_documents(path)):
            if len(paths) == 1:
                announce(f"{path}: one document, as it has no header line such as `text`")
            yield _prose(path, path)
        else:
            rows = _rows(path, given, announce, partial(report, done))
            yield from documents_of(name_of(path), rows, given, numbers, tell)
        report(done, 1)


def _data_files(folder: Path, announce: Callable[[str], None]) -> list[Path]:
    """A test collection's corpus, or all of a folder's data files. None for anything else."""
    if not folder.is_dir():
        return []
    for corpus, beside in _COLLECTIONS.items():
        found = [path for path in sorted(folder.glob(corpus)) if suffix(path) in _DATA]
        if found and any(folder.glob(beside)):
            if len(found) > 1:
                raise InputError(
                    f"{folder} holds {listed(p.name for p in found)}; name one of them"
                )
            return found
    data: list[Path] = []
    prose, other = 0, 0
    for path in _walk(folder):
        if suffix(path) in _DATA or _holds_documents(path):
            data.append(path)
        elif suffix(path) in _PROSE and path.stem.upper() not in ("README", "LICENSE", "SOURCE"):
            prose += 1
        elif suffix(path) not in _PROSE:
            other += 1
    if data and prose:
        raise InputError(
            f"{folder} holds both text files and data files such as {data[0].name}; "
            "name the files to index"
        )
    if not data and next(_walk(folder, _PROSE), None) is None:
        raise InputError(f"{folder} holds no files that end in {', '.join(sorted(_DATA | _PROSE))}")
    if not data:
        announce(f"{folder}: each text file is a document; id = its path, less the suffix")
    if other:
        announce(f"{folder}: passed over {other:,} that are neither text nor data files")
    return data


def _walk(folder: Path, suffixes: set[str] | None = None) -> Iterator[Path]:
    """Files in order of name, without hidden ones."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (a million Paths would not fit)
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    for name in names:
        path = folder / name
        if name.startswith(".") or name == "__MACOSX":
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, suffixes)
        elif suffixes is None or suffix(path) in suffixes:
            yield path


def _prose(path: Path, name: Path) -> Document | Problem:
    try:
        text = read_text(path, limits.MAX_DOCUMENT_BYTES)
    except LimitError:
        raise
    except InputError as error:
        return Problem(str(path), str(error).removeprefix(f"{path}, "))
    id_ = re.sub(r"(?i)\.\w+(\.gz)?$", "", name.as_posix())
    return Document(id_, text.strip(), where=str(path))


def _holds_documents(path: Path) -> bool:
    """TREC and `_bulk` files come with any suffix, or none."""
    try:
        with open_text(path) as file:
            return is_sgml(file) or bool(re.match(r'\{\s*"(index|create)"\s*:\s*\{', file.start()))
    except InputError:
        return False


def _has_columns(path: Path, given: Columns) -> bool:
    """Spreadsheets save tab-separated text as `.txt`."""
    if suffix(path) != ".txt":
        return False
    try:
        with open_text(path) as file:
            header = take_header(file, given.known)
    except InputError:
        return False  # reading it as a document reports the fault
    if header is None or header.preamble:
        return False
    return header.delimiter == "\t" and (len(header.columns) > 1 or header.columns == ["text"])


def _rows(
    path: Path, given: Columns, announce: Callable[[str], None], report: Callable[[float], None]
) -> Rows:
    if suffix(path) == ".parquet":
        yield from parquet_rows(path, report)
        return
    with open_text(path) as file:
        if is_json(file):
            rows = _by_id(unwrapped(json_rows(file)), given)
        elif is_sgml(file):
            rows = sgml_rows(file)
        elif re.match(r"<[\w?!][^<>]*>", file.start()):
            raise InputError(f"{file.name}: of markup, only TREC's <DOC> is read; save it as JSONL")
        else:
            rows = table_rows(file, _layout(file, given, announce))
        for number, row in enumerate(rows):
            yield row
            if number % 500 == 0 and (share := file.share_read()):
                report(share)


def _layout(file: TextFile, given: Columns, announce: Callable[[str], None]) -> Layout:
    if layout := take_header(file, given.known):
        if layout.preamble:
            announce(f"{file.where()}: taken as the header; the lines above it are passed over")
        return layout
    if not re.match(r"(?=\S*\d)\S*\t", file.start()):
        return take_first_line(file)
    # An id and a tab start the file, as in MS MARCO.
    width = len(split(file.start(), "\t"))
    names = ["id", "text"] if width == 2 else [str(number + 1) for number in range(width)]
    announce(f"{file.name}: no header; the columns are called {listed(names)}")
    return Layout("\t", names)


def _by_id(rows: Rows, given: Columns) -> Rows:
    """A file's only object may map ids to texts or to documents."""
    first = list(islice(rows, 2))
    if len(first) == 1 and isinstance(row := first[0], Row):
        keyed = given.known.isdisjoint(map(plain, row.cells))
        if keyed and {*map(type, row.cells.values())} in ({str}, {dict}):
            return (
                Row(row.where, {"_id": id_, **(each if type(each) is dict else {"text": each})})
                for id_, each in row.cells.items()
            )
    return chain(first, rows)
