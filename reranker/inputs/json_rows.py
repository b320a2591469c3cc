"""JSON objects, one at a time, from JSON Lines, an array or a run of indented objects."""

import json
import re
from collections import Counter
from typing import Any

from reranker import limits
from reranker.errors import InputError, LimitError
from reranker.inputs.files import Problem, Row, Rows, TextFile, check_size, check_values, suffix

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_START = re.compile(r'\{\s*("|\}|$)|\[\s*(\{|"|\]$|$)')
_SPACE = re.compile(r"\s*")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    cells = dict(pairs)
    if len(cells) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {key[:60]!r} appears twice")
    return cells


# pandas and Python write a missing value as NaN.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_constant=lambda _: None, strict=False
)


def is_json(file: TextFile) -> bool:
    return suffix(file.name) in JSON_SUFFIXES or bool(_START.match(file.start()))


def parse_json(text: str, where: str) -> Any:
    """One value, nested no deeper than the limit."""
    try:
        value = _DECODER.decode(text)
    except RecursionError as error:
        raise _too_deep(where) from error
    except ValueError as error:
        raise InputError(f"{where}: not valid JSON: {error}") from error
    check_depth(value, where)
    return value


def check_depth(value: Any, where: str) -> None:
    level = [value]
    for _ in range(limits.MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise _too_deep(where)


def json_rows(file: TextFile) -> Rows:
    start = file.start()
    one_to_a_line = start.startswith("{") and not start.endswith(("{", "[", ","))
    return _lines(file) if one_to_a_line else _stream(file)


def _lines(file: TextFile) -> Rows:
    for line in file:
        if line.isspace():
            continue
        try:
            yield _row(file.where(), _DECODER.decode(line))
        except RecursionError as error:
            raise _too_deep(file.where()) from error
        except ValueError as error:
            yield _invalid(file.where(), error)


def _stream(file: TextFile) -> Rows:
    """Values that span lines. Nothing tells where a broken one ends, so it ends the reading."""
    window = _Window(file)
    in_array = window.take("[")
    while not (in_array and window.take("]")):
        if not window.more():
            if in_array:
                raise InputError(f"{window.where}: the JSON array is not closed; is it cut short?")
            return
        yield _row(window.where, window.value())
        window.take(",")
    if window.more():
        raise InputError(f"{window.where}: text follows the end of the JSON array")


class _Window:
    """The part of a file that holds the next value."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._line = file.line + 1

    @property
    def where(self) -> str:
        return self._file.where(self._line)

    def more(self) -> bool:
        """Skips white space and tells whether anything follows."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._text):
                return True
            if not self._grow():
                return False

    def take(self, mark: str) -> bool:
        found = self.more() and self._text[self._at] == mark
        self._at += found
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError as error:
                raise _too_deep(self.where) from error
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if cut_short:
                    check_size(len(self._text) - self._at, self.where)
                    if self._grow():
                        continue
                self._move(error.pos)
                raise InputError(str(_invalid(self.where, error))) from error
            except ValueError as error:
                raise InputError(str(_invalid(self.where, error))) from error
            self._move(end)
            return value

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _grow(self) -> bool:
        """Doubles what is unread, so that a long value is parsed only a few times."""
        pieces = [self._text[self._at :]]
        wanted = max(2**16, min(len(pieces[0]), limits.MAX_DOCUMENT_BYTES + 1 - len(pieces[0])))
        while wanted > 0 and (piece := self._file.piece()):
            pieces.append(piece)
            wanted -= len(piece)
        if len(pieces) > 1:
            self._text, self._at = "".join(pieces), 0
            check_values(self._text, self.where)
        return len(pieces) > 1


def _row(where: str, value: Any) -> Row | Problem:
    if isinstance(value, str):
        return Row(where, {"text": value})
    return Row(where, value) if isinstance(value, dict) else Problem(where, "not a JSON object")


def _invalid(where: str, error: ValueError) -> Problem:
    if isinstance(error, json.JSONDecodeError):
        return Problem(where, f"not valid JSON: {error.msg.removesuffix(' at')}")
    return Problem(where, str(error))


def _too_deep(where: str) -> LimitError:
    return LimitError(f"{where}: nested more than {limits.MAX_DEPTH} levels deep; flatten it")
