"""The field and term that an explanation's leaf names."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

_LEAF_END = ", result of:"  # a named query's name may follow
_SYNONYM = re.compile(r"Synonym\(([^:]+):")
_COMBINED = re.compile(r"CombinedFieldQuery\(\((.*?)\)\((.*)\)\)", re.DOTALL)
_SPAN = re.compile(r"(?:span\w+|mask|SpanMultiTermQueryWrapper)\([^:]*?([^\s:(\[]+):")
_PHRASE = re.compile(r'"(.*)"(?:~\d+)?', re.DOTALL)


class Label(NamedTuple):
    field: str  # for combined_fields, the engine's list of them, such as "text title^2.0"
    text: str
    plain: bool = True  # one token, as opposed to a synonym group or part of a phrase


def clause_of(description: str) -> str:
    """`text:oak`, from `weight(text:oak in 7) [PerFieldSimilarity], result of:`."""
    return description[len("weight(") : description.rfind(" in ", 0, description.find(_LEAF_END))]


def fields_of(field: str, known: Collection[str]) -> list[str]:
    """The mapped fields behind a label's field."""
    return [field] if field in known else [name.partition("^")[0] for name in field.split()]


@lru_cache(maxsize=4096)
def label(clause: str, member: int, members: int, colon_fields: tuple[str, ...] = ()) -> Label:
    """The label of one of a clause's `members` terms; `members` is 0 outside phrases."""
    if combined := _COMBINED.fullmatch(clause):
        return Label(combined[1], combined[2], plain=False)
    group = _SYNONYM.match(clause) or _SPAN.match(clause)
    rest = clause[group.start(1) :] if group else clause
    field = next((f for f in colon_fields if rest.startswith(f"{f}:")), rest.partition(":")[0])
    text = clause.replace(f"{field}:", "") if group else clause[len(field) + 1 :]
    if not members:
        return Label(field, text, plain=not group)
    phrase = _PHRASE.fullmatch(text)
    words = [word for word in phrase[1].split(" ") if word != "?"] if phrase else []
    word = words[member] if len(words) == members else f"term {member + 1}"
    return Label(field, f"{word} in {text}", plain=False)
