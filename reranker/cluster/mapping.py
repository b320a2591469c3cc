"""The fields of an index that we build, and each document's `_source` for them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from reranker.cluster.plan import Json
from reranker.errors import InputError
from reranker.inputs.documents import Document
from reranker.inputs.names import as_text

UNINDEXED = "unindexed"  # holds the columns that the engine would refuse as fields
_OURS = ("text", "title", UNINDEXED)
_MAX_FIELDS = 500  # the engine's defaults are 1,000 fields and 20 levels
_MAX_LEVELS = 10

_KEYWORD = {"type": "keyword", "ignore_above": 1024}
_NUMBER = {"type": "double", "ignore_malformed": True}
_FIELD_NAME = re.compile(r"(?!_)[^.]{0,255}")
# No leading zero, as in a postal code, and no more digits than a double holds.
_NUMERAL = re.compile(r"\s*-?(0|[1-9]\d{0,14})(\.\d+)?([eE]-\d+)?\s*")


class Fields:
    """Other columns become keywords or numbers to filter on, and never make a document fail."""

    def __init__(self, analyzer: str, text_fields: Sequence[str] = ()) -> None:
        for name in text_fields:
            if name in _OURS or "." in name or not _is_field_name(name):
                raise InputError(
                    f"{name!r} cannot be a further text field; rename the column, without a dot "
                    f"or a leading underscore and other than {', '.join(_OURS)}"
                )
        self._analyzer = analyzer
        self._text_fields = text_fields
        self._is_object: dict[str, bool] = {}  # by dotted path
        self.unindexed: dict[str, int] = {}  # documents by column

    def mappings(self, first: Iterable[Document]) -> Json:
        """`first` tells which columns hold numbers, since a CSV file has only strings."""
        numeric: dict[str, bool] = {}
        for document in first:
            for name, value in document.extra.items():
                scalar = isinstance(value, str | int | float) and value != ""
                if self._fits_column(name, value) and scalar:
                    is_number = type(value) is float or bool(_NUMERAL.fullmatch(str(value)))
                    numeric[name] = numeric.get(name, True) and is_number
        length = {
            "type": "token_count",
            "analyzer": self._analyzer,
            "enable_position_increments": False,
        }
        text = {"type": "text", "analyzer": self._analyzer, "fields": {"length": length}}
        return {
            "date_detection": False,
            "dynamic_templates": [
                {kind: {"match_mapping_type": kind, "mapping": mapping}}
                for kind, mapping in [
                    ("string", _KEYWORD),
                    ("boolean", _KEYWORD),
                    ("long", _NUMBER),
                    ("double", _NUMBER),
                ]
            ],
            "properties": {
                **{name: _NUMBER if is_number else _KEYWORD for name, is_number in numeric.items()},
                **dict.fromkeys(["text", "title", *self._text_fields], text),
                UNINDEXED: {"type": "object", "enabled": False},
            },
        }

    def source(self, document: Document) -> Json:
        """Raises ValueError when a further text field holds something other than text."""
        title, text = document.title, document.text
        source: Json = {"title": title} if title else {}
        source["text"] = f"{title} {text}" if title and text else title or text
        for name, value in document.extra.items():
            if name in self._text_fields:
                source[name] = as_text(value)
            elif self._fits_column(name, value):
                source[name] = value
            else:
                source.setdefault(UNINDEXED, {})[name] = value
                if name in self.unindexed or len(self.unindexed) < _MAX_FIELDS:
                    self.unindexed[name] = self.unindexed.get(name, 0) + 1
        return source

    def _fits_column(self, name: str, value: Any) -> bool:
        root = name.partition(".")[0]
        return root not in _OURS and root not in self._text_fields and self._fits("", name, value)

    def _fits(self, parent: str, name: str, value: Any) -> bool:
        """The first value at a path settles whether it is an object; the engine allows no other."""
        name, dot, rest = name.partition(".")
        if dot:
            value = {rest: value}
        path = f"{parent}.{name}" if parent else name
        if isinstance(value, list | tuple):
            flat = not any(isinstance(item, list | tuple) for item in value)
            return flat and all(self._fits(parent, name, item) for item in value or [None])
        is_object = isinstance(value, dict)
        if path not in self._is_object:
            full = len(self._is_object) >= _MAX_FIELDS or path.count(".") >= _MAX_LEVELS
            if full or not _is_field_name(name):
                return False
            if value is None:
                return True
            self._is_object[path] = is_object
        if value is not None and self._is_object[path] != is_object:
            return False
        return not is_object or all(self._fits(path, str(k), item) for k, item in value.items())


def _is_field_name(name: str) -> bool:
    return bool(name.strip()) and name.isprintable() and bool(_FIELD_NAME.fullmatch(name))
