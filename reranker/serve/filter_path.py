"""The engines' `filter_path`: the parts of a reply that dotted patterns keep or drop."""

import re
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from reranker.cluster.plan import Json

Patterns: TypeAlias = set[tuple[str, ...]]

_NOTHING = object()


def filtered(reply: Json, filter_path: str) -> Json:
    given = [pattern.strip() for pattern in filter_path.split(",")]
    dropped = {_steps(pattern[1:]) for pattern in given if pattern.startswith("-")}
    kept = {_steps(pattern) for pattern in given if pattern and not pattern.startswith("-")}
    result: Any = reply
    for patterns, keep in ((dropped, False), (kept, True)):
        if patterns:
            result = _walk(result, patterns, keep)
    return result if isinstance(result, dict) else {}


def _steps(pattern: str) -> tuple[str, ...]:
    """Only `*` is special in a step, and `\\.` is a dot within one."""
    steps = re.split(r"(?<!\\)\.", pattern)
    return tuple(re.sub(r"[?[]", r"[\g<0>]", step.replace("\\.", ".")) for step in steps)


def _walk(value: Any, patterns: Patterns, keep: bool) -> Any:
    """An object or a list that nothing is left in is itself left out."""
    if () in patterns:
        return value if keep else _NOTHING
    if isinstance(value, dict) and patterns:
        parts = {key: _walk(part, _after(patterns, key), keep) for key, part in value.items()}
        return {key: part for key, part in parts.items() if part is not _NOTHING} or _NOTHING
    if isinstance(value, list) and patterns:
        items = [_walk(item, patterns, keep) for item in value]
        return [item for item in items if item is not _NOTHING] or _NOTHING
    return _NOTHING if keep else value


def _after(patterns: Patterns, key: str) -> Patterns:
    """What remains to be matched below a key. `**` stands for any number of keys."""
    remaining: Patterns = set()
    for pattern in patterns:
        while pattern[0] == "**" and pattern[1:]:
            remaining.add(pattern)
            pattern = pattern[1:]
        if fnmatchcase(key, pattern[0]):
            remaining.add(pattern[1:])
    return remaining
