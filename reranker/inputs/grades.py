"""Grades as the whole numbers that the measures need, from words and fractions too."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from reranker.errors import InputError
from reranker.inputs.names import listed
from reranker.limits import MAX_GRADE

Grade: TypeAlias = float | str
Scale: TypeAlias = str | Mapping[str, int]

# The first that has all of a file's words is used.
_SCALES = (
    {"exact": 2, "partial": 1, "irrelevant": 0},  # WANDS
    {"e": 100, "s": 10, "c": 1, "i": 0},  # ESCI, in the proportions of its own nDCG
    {"exact": 100, "substitute": 10, "complement": 1, "irrelevant": 0},
    {"perfect": 3, "good": 2, "fair": 1, "poor": 0},  # Quepid
    {"relevant": 1, "irrelevant": 0, "not relevant": 0},
    {"yes": 1, "no": 0},
    {"true": 1, "false": 0},
)


def as_grade(value: Any, *, fractions: bool) -> Grade:
    """A number, or a word in lower case. Raises ValueError for anything else."""
    text = str(int(value) if isinstance(value, bool) else value).strip()
    try:
        number = float(re.sub(r",(?=\d\d?$)", ".", text))
    except ValueError:
        if text[:1].isalpha():
            return text.casefold()
    else:
        if abs(number) < 2**31 and (fractions or number.is_integer()):
            return number
    raise ValueError(
        f"the grade {text[:40]!r} is not a whole number; is this a run? "
        "Fractions count as grades only in a column named `rating`"
    )


def whole_numbers(
    seen: Mapping[Grade, str], scale: Scale | None, tell: Callable[[str], None]
) -> dict[Grade, int]:
    """The whole number for each grade. `seen` says where each first stands."""
    given = _parsed(scale) if scale else {}
    words = [grade for grade in seen if isinstance(grade, str)]
    if words and not given:
        usual = next((each for each in _SCALES if each.keys() >= {*words}), {})
        # Among numbers, a word is more likely a slip than a grade.
        given = {word: usual[word] for word in usual if len(words) == len(seen)}
    if unknown := [word for word in words if word not in given]:
        example = ",".join(f"{word[:40]}=N" for word in words[:10])
        raise InputError(
            f"{seen[unknown[0]]}: no number is known for the grade {listed(unknown)}; "
            f"give each word its own, as in --grades {example!r}"
        )
    numbers = {grade: float(given.get(grade, grade)) for grade in seen}
    if used := [grade for grade in given if grade in seen]:
        spelt = (f"{f'{g:g}' if isinstance(g, float) else g}={given[g]}" for g in used)
        tell(f"the grades count as {','.join(spelt)}; --grades changes that")
    factor = _factor(list(numbers.values()))
    if factor > 1 or not all(number.is_integer() for number in numbers.values()):
        tell(f"the grades are multiplied by {factor:,} and rounded; any above 0 is relevant")
    return {
        grade: max(round(n * factor), 1) if n > 0 else round(n * factor)
        for grade, n in numbers.items()
    }


def _factor(numbers: list[float]) -> int:
    """The least power of ten that makes them whole, or the most that fits. nDCG is unmoved."""
    factor, highest = 1, max(map(abs, numbers))
    while highest * factor * 10 <= MAX_GRADE and not all(
        math.isclose(number * factor, round(number * factor)) for number in numbers
    ):
        factor *= 10
    return factor


def _parsed(scale: Scale) -> dict[Grade, int]:
    with suppress(ValueError, AttributeError):
        pairs = (
            [part.split("=") for part in scale.split(",")]
            if isinstance(scale, str)
            else scale.items()
        )
        return {as_grade(grade, fractions=True): int(str(number)) for grade, number in pairs}
    raise InputError(
        f"--grades takes words and whole numbers, as in Exact=2,Partial=1, not {scale!r:.60}."
    )
