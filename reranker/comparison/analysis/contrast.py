"""Why a document moves between two searches, whose terms, fields and documents may all differ."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reranker.comparison.analysis.orders import Order
from reranker.comparison.analysis.rank_swap import Shift
from reranker.comparison.evidence import Match
from reranker.comparison.findings import Cause, CauseCode
from reranker.comparison.wording import from_to, quote, significant, times

_ROUNDING = 1e-4  # of a score, or of a ratio of scores
_K1, _B = 1.2, 0.75  # only to tell which of the things that did change mattered most
_SAME_WEIGHT = 0.05  # what is left over by assuming those


class _Finding(NamedTuple):
    code: CauseCode
    text: str
    term: int | None = None


class Contrast(Shift):
    """A step to another index, query, tokenizer or run.

    The two sides' terms are paired into parts of the score, one for each word in each field. The
    last part is whatever is not BM25.
    """

    def cause(self, document: int, direction: int) -> Cause:
        found = self._unexplained(document) or self._against_rivals(document, direction)
        return Cause(found.code, self.after.column, found.text, found.term)

    def _unexplained(self, document: int) -> _Finding | None:
        """What is left to say when one side has no terms for the document."""
        sides = (self.before, self.after), (self.after, self.before)
        for side, _ in sides:
            if side.places[document].missing == "absent":
                return _Finding("absent", f"is not in the index of {quote(side.column)}")
        for side, other in sides:
            if side.is_hit(document) is False and other.is_hit(document):
                text = f"does not match under {quote(side.column)}"
                if match := self._weightiest(other, other.matches(document)):
                    text += f"; under {quote(other.column)} it matches {self._held(match)}"
                return _Finding("one-sided", text, match.term if match else None)
        for side, _ in sides:
            if not self._has_terms(side, document):
                known = "its rank is known" if side.is_hit(document) else "its absence is known"
                return _Finding("unknown", f"no known cause: in {quote(side.column)} only {known}")
        return None

    def _has_terms(self, side: Order, document: int) -> bool:
        searches = any(side.column in term.idf for term in self.query.terms)
        return searches and not side.places[document].missing

    def _against_rivals(self, document: int, direction: int) -> _Finding:
        crossed = self.rivals(document, direction).tolist()
        rivals = [rival for rival in crossed or range(len(self.gains)) if self._known[rival]]
        own, theirs = self.gains[document], self.gains[rivals or [document]].mean(axis=0)
        swings = direction * (own - theirs)
        part = int(swings.argmax())
        if swings[part] <= _ROUNDING * abs(self.after.places[document].score or 0):
            for rival in crossed:
                if found := self._unexplained(rival):
                    return self._through(rival, direction, found)
            return _Finding("unknown", "no known cause: its terms score as those of its rivals do")
        if abs(own[part]) >= abs(theirs[part]):
            return self._change(document, part)
        rival = min(rivals, key=lambda rival: direction * self.gains[rival, part])
        return self._through(rival, direction, self._change(rival, part))

    def _through(self, rival: int, direction: int, found: _Finding) -> _Finding:
        verb = "passes" if direction > 0 else "passed by"
        text = f"{verb} {quote(self.query.documents[rival].id)} ({found.text})"
        return found._replace(text=text)

    def _change(self, document: int, part: int) -> _Finding:
        """What became of one part of a document's score."""
        old_score, new_score = (scores[document, part] for scores in self._scores)
        if part == len(self._terms):
            return _Finding("other-score", f"what is not BM25 goes {from_to(old_score, new_score)}")
        old, new = (
            [match for match in side.matches(document) if match.term in self._terms[part]]
            for side in (self.before, self.after)
        )
        was, now = self._weightiest(self.before, old), self._weightiest(self.after, new)
        if was and now:
            freqs = sum(match.freq for match in old), sum(match.freq for match in new)
            code, reason = self._factor(was, now, freqs, old_score, new_score)
            text = f"the score for {self.name(now.term)} goes {from_to(old_score, new_score)}"
            return _Finding(code, f"{text}: {reason}", now.term)
        match = now or was
        assert match  # a part that changed has a match on some side
        side, other = (self.after, self.before) if now else (self.before, self.after)
        field = self.query.terms[match.term].field
        shared = any(t.field == field and other.column in t.idf for t in self.query.terms)
        text = (
            f"matches {self._held(match)} only under {quote(side.column)}, where that adds "
            f"{significant(old_score + new_score, 3)}"
        )
        return _Finding("one-sided" if shared else "field", text, match.term)

    def _factor(
        self, was: Match, now: Match, freqs: tuple[float, float], old: float, new: float
    ) -> tuple[CauseCode, str]:
        """Of the IDF, frequency, length and weight, the one that does most to change a score."""
        first, second = self.query.terms[was.term], self.query.terms[now.term]
        idfs = first.idf[self.before.column], second.idf[self.after.column]
        averages = first.average_length or was.length, second.average_length or now.length
        lengths = was.length / averages[0], now.length / averages[1]
        earlier = f" as {self.name(was.term)}" if first.text != second.text else ""
        rose = new > old * self._scale
        reasons: dict[CauseCode, str] = {
            "field-weight": f"{quote(second.field)} weighs {'more' if rose else 'less'} in "
            "the whole score",
            "term-idf": f"its IDF goes {from_to(*idfs)}",
            "frequency": f"it matches {times(freqs[1])}, against {times(freqs[0])}{earlier}",
            "length": f"its length goes from {was.length:,.0f} to {now.length:,.0f} tokens, and "
            f"the mean {from_to(*averages)}",
        }
        code: CauseCode
        if min(*idfs, old, new) <= 0:  # no ratio to split: a clipped IDF, or a lost dis_max
            code = "term-idf" if min(idfs) <= 0 and idfs[0] != idfs[1] else "field-weight"
            return code, reasons[code]
        between = _tf(freqs[1], lengths[0])
        ratios: dict[CauseCode, float] = {
            "term-idf": idfs[1] / idfs[0],
            "frequency": between / _tf(freqs[0], lengths[0]),
            "length": _tf(freqs[1], lengths[1]) / between,
        }
        weight = new / old / math.prod(ratios.values())
        ratios = {code: ratio for code, ratio in ratios.items() if abs(ratio - 1) > _ROUNDING}
        if abs(weight - 1) > _SAME_WEIGHT or not ratios:
            ratios["field-weight"] = weight / self._scale
        code = (max if rose else min)(ratios, key=ratios.__getitem__)
        return code, reasons[code]

    def _weightiest(self, side: Order, matches: list[Match]) -> Match | None:
        return max(matches, key=lambda match: abs(match.contribution[side.column]), default=None)

    def _held(self, match: Match) -> str:
        return f"{self.name(match.term)} ({times(match.freq)})"

    @cached_property
    def _known(self) -> list[bool]:
        return [
            self._has_terms(self.before, document) and self._has_terms(self.after, document)
            for document in range(len(self.query.documents))
        ]

    @cached_property
    def _terms(self) -> list[list[int]]:
        """Each part's terms. One that only one side searches for joins its stem on the other."""
        terms = self.query.terms
        old, new = (
            dict.fromkeys((term.field, term.text) for term in terms if side.column in term.idf)
            for side in (self.before, self.after)
        )
        parts: dict[tuple[str, str], list[int]] = {}
        for position, term in enumerate(terms):
            key = term.field, term.text
            if (key in old) != (key in new):
                others = new if key in old else old
                kin = [
                    (f, text) for f, text in others if f == term.field and _akin(text, term.text)
                ]
                key = min([key, *kin], key=lambda other: (len(other[1]), other))
            parts.setdefault(key, []).append(position)
        return list(parts.values())

    @cached_property
    def _scores(self) -> list[NDArray[np.float64]]:
        """For each side, what each part (across) adds to each document (down)."""
        sides = []
        for side in (self.before, self.after):
            parts = [side.contributions[:, terms].sum(axis=1) for terms in self._terms]
            totals = np.nan_to_num(side.scores)
            sides.append(np.column_stack([*parts, totals - side.contributions.sum(axis=1)]))
        return sides

    @cached_property
    def _scale(self) -> float:
        """The factor that all scores share, which moves nothing."""
        old, new = (scores[:, :-1] for scores in self._scores)
        both = (old > 0) & (new > 0)
        ratios = new[both] / old[both]
        if not ratios.size or np.isclose(ratios, 1, rtol=_ROUNDING).any():
            return 1.0
        return float(np.median(ratios))

    @cached_property
    def gains(self) -> NDArray[np.float64]:
        old, new = self._scores
        return new - self._scale * old


def _akin(first: str, second: str) -> bool:
    """Whether one may be the other's stem, as `studi` is of `study` and `studies`."""
    shared = max(min(len(first), len(second)) - 1, 3)
    return first[:shared] == second[:shared]


def _tf(freq: float, relative_length: float) -> float:
    return freq / (freq + _K1 * (1 - _B + _B * relative_length))
