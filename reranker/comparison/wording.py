"""How numbers, ranks, terms and causes read in a sentence or a table."""

from collections.abc import Sequence

from reranker.comparison.evidence import ENGINE, Change, Place
from reranker.comparison.findings import CauseCode

CHANGES: dict[Change, str] = {
    "index": "index",
    "template": "query",
    "tokens": "tokens",
    "run": "run",
    "none": "no change",
    "shards": "shards",
    "idf": "IDF",
    "tf-idf": "TF-IDF",
    "delta": "IDF and delta",
    "k1-b": "k1 and b",
    "lengths": "length rounding",
    "counts": "deleted or empty documents",
    "stop-words": "stop words",
    "unmatched": "unmatched documents",
}
CAUSES: dict[CauseCode, str] = {
    "shards": "per-shard statistics",
    "saturated-loses": "a saturated term loses weight",
    "saturated-gains": "a saturated term gains weight",
    "saturated-flips": "a saturated term turns negative",
    "reweighted": "an unsaturated term is reweighted",
    "negative-factor": "a factor on a negative score",
    "passed": "passed by others",
    "let-up": "let up by others",
    "tf-idf": "the lack of saturation and length normalization",
    "delta": "the least that a term earns, whatever the length",
    "k1-b": CHANGES["k1-b"],
    "lengths": CHANGES["lengths"],
    "counts": CHANGES["counts"],
    "stop-words": CHANGES["stop-words"],
    "unmatched": CHANGES["unmatched"],
    "one-sided": "a term that matches on only one side",
    "field": "a field that scores on only one side",
    "field-weight": "a field's weight",
    "frequency": "how often a term matches",
    "length": "a field's length",
    "term-idf": "a term's IDF",
    "other-score": "a part of the score that is not BM25",
    "absent": "a document that only one index holds",
    "unknown": "not known",
}


def significant(value: float, digits: int = 4) -> str:
    """A score to significant digits, so that a tiny one does not print as 0."""
    if abs(value) >= 10**digits - 0.5:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def from_to(old: float, new: float) -> str:
    """Two figures, with enough digits to tell them apart."""
    for digits in (3, 4, 5, 6):
        first, second = significant(old, digits), significant(new, digits)
        if first != second:
            break
    return f"from {first} to {second}"


def percent(share: float) -> str:
    """A share that reads as 0% or 100% only when it is."""
    if 0 < share < 0.01:
        return f"{share * 100:.1g}%" if share >= 1e-6 else "<0.0001%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def rank_range(first: int, last: int) -> str:
    return f"{first:,}" if first == last else f"{first:,}\N{EN DASH}{last:,}"


def rank_text(place: Place, size: int) -> str:
    """A rank, a tie's range of ranks, `>10` below the top ten, or why there is none."""
    if place.tie:
        return rank_range(*place.tie)
    if place.rank:
        return f"{place.rank:,}"
    return (place.missing or "none") if place.score is None else f">{size:,}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def times(frequency: float) -> str:
    words: dict[float, str] = {1: "once", 2: "twice"}
    rounded = round(frequency, 1) or frequency  # a sloppy phrase has a fractional frequency
    return words.get(rounded, f"{rounded:,g} times")


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def code(text: str) -> str:
    """Text to copy from a sentence. Backticks mark it, so it cannot hold one."""
    return "`" + (text.replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}") or " ") + "`"


def quote(text: str) -> str:
    """Someone else's text inside a sentence, cut short if it is long."""
    return code(shorten(text, 60))


def baseline_text(column: str) -> str:
    return "the engine" if column == ENGINE else quote(column)


def listing(items: Sequence[str], limit: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    shown = [*items[:limit], f"{len(items) - limit:,} more"] if len(items) > limit else items
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
