"""Lines of text from a file, a gzipped file or standard input, in bounded memory."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

from reranker import limits
from reranker.errors import InputError, LimitError

StrPath: TypeAlias = str | os.PathLike[str]
STDIN = Path("-")
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_TEXT = {
    **dict.fromkeys([".xlsx", ".xls", ".ods", ".numbers"], "save it as CSV"),
    **dict.fromkeys([".pdf", ".docx"], "save it as text"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".lz4", ".z"], "unpack it"),
}


class Problem(NamedTuple):
    """A row that cannot be used."""

    where: str
    reason: str

    def __str__(self) -> str:
        return f"{self.where}: {self.reason}"


class Row(NamedTuple):
    where: str
    cells: dict[str, Any]


Rows: TypeAlias = Iterator[Row | Problem]


class TextFile:
    """An open file that knows which line it is on."""

    def __init__(self, name: str, stream: IO[str], raw: IO[bytes], held_in_memory: bool) -> None:
        self.name = name
        self.line = 0  # how many lines have been read to their end
        self._stream = stream
        self._raw = raw
        self._held_in_memory = held_in_memory
        self._characters = 0
        self._blank_lines = 0
        self._ahead: list[str] = []  # a stack of pieces that were put back

    def where(self, line: int | None = None) -> str:
        return f"{self.name}, line {line or self.line}"

    def share_read(self) -> float | None:
        """None for a pipe, whose size is not known."""
        try:
            return self._raw.tell() / os.fstat(self._raw.fileno()).st_size
        except (OSError, ZeroDivisionError):
            return None

    def piece(self) -> str:
        """The next line, or the next part of a long one. Empty at the end of the file."""
        piece = self._ahead.pop() if self._ahead else self._read()
        self.line += piece.endswith("\n")
        return piece

    def put_back(self, pieces: list[str]) -> None:
        self._ahead.extend(reversed(pieces))
        self.line -= sum(piece.endswith("\n") for piece in pieces)

    def start(self) -> str:
        """Skips blank lines and shows how the file goes on."""
        while (piece := self.piece()).isspace():
            pass
        self.put_back([piece])
        return piece.strip()

    def __iter__(self) -> Iterator[str]:
        """Whole lines, each with its line end."""
        while line := self.piece():
            if not line.endswith("\n"):
                line = self._rest_of(line)
            yield line

    def _rest_of(self, start: str) -> str:
        pieces, size, number = [start], len(start), self.line + 1
        while not pieces[-1].endswith("\n") and (piece := self.piece()):
            pieces.append(piece)
            size += len(piece)
            check_size(size, self.where(number))
        self.line = number
        line = "".join(pieces) + ("" if pieces[-1].endswith("\n") else "\n")
        check_values(line, self.where())
        return line

    def _read(self) -> str:
        try:
            piece = self._stream.readline(2**16)
        except UnicodeDecodeError as error:
            line = self.line + error.object[: error.start].count(b"\n") + 1
            raise InputError(f"{self.where(line)}: not UTF-8; save the file as UTF-8") from error
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.where(self.line + 1)}: cannot be read: {error}") from error
        self._blank_lines = self._blank_lines + 1 + len(piece) // 64 if piece.isspace() else 0
        if self._blank_lines > limits.MAX_BLANK_LINES:
            raise LimitError(f"{self.where()}: more blank space than a file may hold in one run")
        if self._held_in_memory:
            self._characters += len(piece)
            if self.line > limits.MAX_LIST_LINES or self._characters > limits.MAX_LIST_CHARACTERS:
                raise LimitError(
                    f"{self.name} is past the limit of {limits.MAX_LIST_LINES:,} lines or "
                    f"{limits.MAX_LIST_CHARACTERS:,} characters; split it"
                )
        return piece


@contextmanager
def open_text(path: StrPath, *, held_in_memory: bool = False) -> Iterator[TextFile]:
    """Opens UTF-8 text, gzipped or not; `-` is standard input."""
    path = Path(path)
    if advice := _NOT_TEXT.get(suffix(path)):
        raise InputError(f"{path}: {suffix(path)} is not read; {advice}")
    with ExitStack() as stack:
        try:
            raw: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        buffered = io.BufferedReader(raw)
        stack.callback(buffered.detach)  # standard input is not ours to close
        packed = buffered.peek(2).startswith(_GZIP_MAGIC)
        binary: Any = gzip.GzipFile(fileobj=buffered) if packed else buffered
        text = io.TextIOWrapper(binary, encoding="utf-8-sig")
        stack.callback(text.detach)
        yield TextFile(name_of(path), text, raw, held_in_memory)


def read_text(path: StrPath, limit: int) -> str:
    """A whole file of at most `limit` characters."""
    with open_text(path) as file:
        text = io.StringIO()
        while piece := file.piece():
            text.write(piece)
            if text.tell() > limit:
                raise LimitError(f"{file.name} is past the limit of {limit:,} characters")
        return text.getvalue()


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def suffix(path: StrPath) -> str:
    """The suffix that tells the format: `.csv` for `a.CSV.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def check_size(size: int, where: str) -> None:
    if size > limits.MAX_DOCUMENT_BYTES:
        raise LimitError(
            f"{where}: the row is past the limit of {limits.MAX_DOCUMENT_BYTES >> 20} MiB; split it"
        )


def check_values(text: str, where: str) -> None:
    limit = limits.MAX_ROW_VALUES
    if len(text) > limit and sum(map(text.count, "{[,;|\t")) > limit:
        raise LimitError(f"{where}: the row is past the limit of {limit:,} values; split it")


def only_rows(rows: Rows) -> Iterator[Row]:
    """Stops at the first problem."""
    for row in rows:
        if isinstance(row, Problem):
            raise InputError(str(row))
        yield row


def in_folder(path: Path, *patterns: str) -> Path:
    """The path itself or, for a folder, its one file that fits the first pattern that any does."""
    if not path.is_dir():
        return path
    for pattern in patterns:
        found = sorted(filter(Path.is_file, path.glob(pattern)))
        if len(found) > 1:
            raise InputError(f"{path} holds {' and '.join(map(str, found))}; name one of them")
        if found:
            return found[0]
    raise InputError(f"{path} is a folder with no {' or '.join(patterns)}; name the file")
