"""`NAME=NUMBER,NUMBER`: the values for a template's numeric slots."""

import math
from collections.abc import Iterable

from reranker.errors import InputError


def parse_numbers(text: str, flag: str) -> list[float]:
    try:
        numbers = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        numbers = []
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"{flag} takes numbers such as 0.5,0.75, not {text[:60]!r}.")
    return numbers


def parse_params(flags: Iterable[str]) -> dict[str, list[float]]:
    params: dict[str, list[float]] = {}
    for flag in flags:
        name, equals, values = (part.strip() for part in flag.partition("="))
        if not (name and equals):
            raise InputError(f"--param takes a slot and numbers, as in title=2, not {flag[:60]!r}.")
        params.setdefault(name, []).extend(parse_numbers(values, f"--param {name}"))
    return params


def single_params(flags: Iterable[str]) -> dict[str, float]:
    params = parse_params(flags)
    for name, values in params.items():
        if len(values) > 1:
            raise InputError(
                f"--param {name} takes one number here. `reranker sweep` tries several."
            )
    return {name: values[0] for name, values in params.items()}
