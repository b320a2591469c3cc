"""Helpers for showing other people's text and our numbers."""

import re
from typing import TYPE_CHECKING

from reranker.comparison.wording import (
    count,
    percent,
    rank_range,
    rank_text,
    shorten,
    significant,
)

if TYPE_CHECKING:
    from rich.text import Text

__all__ = [
    "count",
    "percent",
    "plain",
    "printable",
    "rank_range",
    "rank_text",
    "sentence",
    "sentence_parts",
    "shorten",
    "significant",
]

# C1 controls, line separators, and the marks that reverse the direction of the text around them.
UNICODE_CONTROLS = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_BREAKS = re.compile("[\t\n\v\f\r\x85\u2028\u2029]+")
_UNPRINTABLE = re.compile(f"[\x00-\x1f{UNICODE_CONTROLS}\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with U+FFFD for each escape, control or bidi character."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", _BREAKS.sub(" ", text))


def plain(text: str, style: str = "") -> "Text":
    """Printable text that Rich shows as it is, reading no markup or emoji codes in it."""
    from rich.text import Text  # here, so that saving JSON needs no Rich

    return Text(printable(text), style)


def sentence_parts(text: str) -> list[tuple[str, bool]]:
    """A sentence's printable pieces, each with whether it stood in backticks."""
    return [(part, bool(at % 2)) for at, part in enumerate(printable(text).split("`")) if part]


def sentence(text: str, style: str = "") -> "Text":
    """One of our sentences for Rich, with what it quotes picked out."""
    result = plain(text, style)
    result.highlight_regex("`[^`]*`", "cyan")
    return result
