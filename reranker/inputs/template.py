"""The user's own query DSL, with `{{query}}` where each query's text goes."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from reranker import limits
from reranker.errors import InputError, LimitError, suggestion
from reranker.inputs.files import StrPath, read_text
from reranker.inputs.json_rows import check_depth, parse_json
from reranker.inputs.queries import check_length, clause_of

_SLOT = re.compile(r"\{\{\s*query\s*\}\}")
_NUMBER_SLOT = re.compile(r"\{\{\s*(?!query\s*\}\})(\w+)\s*\}\}")
_STRING_OR_BARE_SLOT = re.compile(rf'"(?:[^"\\]|\\.)*+"?|{_NUMBER_SLOT.pattern}', re.DOTALL)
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
    """A query clause whose slots take text as text, never as JSON, query syntax or code.

    Any other slot, as in `title^{{title}}`, takes a number from `bind`.
    """

    def __init__(self, clause: Mapping[str, Any], name: str = "the template") -> None:
        check_depth(clause, name)
        self._clause = clause_of(clause, name)
        self._name = name
        self.slots = tuple(dict.fromkeys(_NUMBER_SLOT.findall(json.dumps(self._clause))))
        trial = _with_numbers(self._clause, dict.fromkeys(self.slots, 1))
        if self._fill(trial, (), "") == trial:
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
        # Mustache leaves a number's slot unquoted, which is not yet JSON.
        text = _STRING_OR_BARE_SLOT.sub(lambda part: f'"{part[0]}"' if part[1] else part[0], text)
        return cls(parse_json(text, name), name)

    @property
    def clause(self) -> dict[str, Any]:
        """With its slots, as a template file holds it."""
        return self._clause

    def bind(self, numbers: Mapping[str, float]) -> Self:
        """The template with these numeric slots filled."""
        for slot, number in numbers.items():
            if slot not in self.slots:
                raise InputError(
                    f"{self._name} has no slot {slot!r}.{suggestion(slot, self.slots)}"
                )
            if not isinstance(number, int | float) or not math.isfinite(number):
                raise InputError(f"The slot {slot!r} takes a number, not {number!r}.")
        return type(self)(_with_numbers(self._clause, numbers), self._name)

    def fill(self, text: str) -> dict[str, Any]:
        for slot in self.slots:
            raise InputError(
                f"{self._name}: {{{{{slot}}}}} is not filled in; pass --param {slot}=NUMBER"
            )
        check_length(len(text), self._name)
        filled: dict[str, Any] = self._fill(self._clause, (), text)
        return filled

    def _fill(self, node: Any, path: _Path, text: str) -> Any:
        if isinstance(node, dict):
            if slot := _ANY_SLOT.search(" ".join(node)):
                raise InputError(f"{self._name}: {slot[0]} cannot be a key; make it a value")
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
        if path[0] == "params":  # of a stored search template, which the engine fills
            return "params"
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


def _with_numbers(node: Any, numbers: Mapping[str, float]) -> Any:
    """A string that is one slot becomes a number; within a longer one, the number is spelt."""
    if isinstance(node, dict):
        return {key: _with_numbers(value, numbers) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_numbers(item, numbers) for item in node]
    if not isinstance(node, str):
        return node

    def spelt(slot: re.Match[str]) -> str:
        return f"{numbers[slot[1]]:.12f}".rstrip("0").rstrip(".") if slot[1] in numbers else slot[0]

    whole = _NUMBER_SLOT.fullmatch(node)
    return (
        json.loads(spelt(whole)) if whole and whole[1] in numbers else _NUMBER_SLOT.sub(spelt, node)
    )
