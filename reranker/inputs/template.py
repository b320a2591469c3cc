"""The user's own query DSL, with `{{query}}` where each query's text goes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from reranker import limits
from reranker.errors import InputError, LimitError
from reranker.inputs.files import StrPath, read_text
from reranker.inputs.json_rows import check_depth, parse_json
from reranker.inputs.queries import check_length, clause_of

_SLOT = re.compile(r"\{\{\s*query\s*\}\}")
_ANY_SLOT = re.compile(r"\{\{\s*[#/&^]?[\w.]+\s*\}\}")
_TERM_CLAUSES = {"term", "terms", "prefix", "fuzzy", "span_term", "wildcard", "regexp"}
_MATCH_CLAUSES = {"match", "match_phrase", "match_phrase_prefix", "match_bool_prefix"}
_TEXT_KEYS = {"query", "value", "like", "unlike", "query_text", "model_text"}
_SCRIPTS = {"script", "minimum_should_match_script"}

# What each clause would read as syntax. A backslash before it makes it text.
_SYNTAX = {
    "query_string": re.compile(r'[-+=&|><!(){}\[\]^"~*?:\\/]|(?<!\S)(?=(?:AND|OR|NOT)\b)'),
    "simple_query_string": re.compile(r'[-+|"*()~\\]'),
    "wildcard": re.compile(r"[*?\\]"),
    "regexp": re.compile(r'[.?+*|{}\[\]()"\\#@&<>~^-]'),
}

_Path = tuple[str, ...]


class Template:
    """A query clause whose slots take text as text, never as JSON, query syntax or code."""

    def __init__(self, clause: Mapping[str, Any], name: str = "the template") -> None:
        check_depth(clause, name)
        self._clause = clause_of(clause, name)
        self._name = name
        if self.fill("") == self._clause:
            raise InputError(f'{name} has no "{{{{query}}}}" for the query text; add one')

    @classmethod
    def load(cls, source: StrPath) -> Self:
        """From a file, or from JSON text."""
        limit = limits.MAX_SETTINGS_CHARACTERS
        if isinstance(source, str) and source.lstrip().startswith("{"):
            text, name = source, "the template"
        else:
            text, name = read_text(source, limit), str(Path(source))
        if len(text) > limit:
            raise LimitError(f"{name} is past the limit of {limit:,} characters")
        if re.search(r'"\s*:\s*\{\{\s*query', text):
            raise InputError(f'{name}: put the slot in quotes, as "{{{{query}}}}"')
        return cls(parse_json(text, name), name)

    def fill(self, text: str) -> dict[str, Any]:
        check_length(len(text), self._name)
        filled: dict[str, Any] = self._fill(self._clause, (), text)
        return filled

    def _fill(self, node: Any, path: _Path, text: str) -> Any:
        if isinstance(node, dict):
            if any(_SLOT.search(key) for key in node):
                raise InputError(f"{self._name}: {{{{query}}}} cannot be a key; make it a value")
            return {key: self._fill(value, (*path, key), text) for key, value in node.items()}
        if isinstance(node, list):
            return [self._fill(item, path, text) for item in node]
        if not isinstance(node, str):
            return node
        if other := _ANY_SLOT.search(_SLOT.sub("", node)):
            raise InputError(f"{self._name}: {other[0]} is not filled in; only {{{{query}}}} is")
        if not _SLOT.search(node):
            return node
        clause = self._clause_taking_text(path)
        if clause == "query_string":
            text = text.strip()  # its parser fails on nothing but an ideographic space
        syntax = _SYNTAX.get(clause)
        safe = syntax.sub(r"\\\g<0>", text) if syntax else text
        return _SLOT.sub(lambda _: safe, node)

    def _clause_taking_text(self, path: _Path) -> str:
        """The clause that a slot belongs to. Refuses a place where text would not stay text."""
        *_, outer, parent, key = ("", "", *path)
        scripts = [i for i, name in enumerate(path) if name in _SCRIPTS]
        if scripts and "params" in path[scripts[0] :]:
            return "script"
        if parent in _TERM_CLAUSES | _MATCH_CLAUSES:  # the short form: {clause: {field: text}}
            return parent
        if outer in _TERM_CLAUSES | _MATCH_CLAUSES and key in {*_TEXT_KEYS, outer}:
            return outer
        if scripts:
            raise InputError(
                f"{self._name}: {{{{query}}}} would become code in {'.'.join(path)}; "
                "pass it in the script's `params`"
            )
        if key not in _TEXT_KEYS or parent == "wrapper":
            raise InputError(
                f"{self._name}: {'.'.join(path)} does not take query text; "
                "put {{query}} in a clause's `query` or `value`"
            )
        return parent
