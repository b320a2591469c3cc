"""Each query's top documents under many settings at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.scoring.rescoring import denoised
from reranker.sweep.arithmetic import Arithmetic, Mask
from reranker.sweep.formula import Formula, TermSum
from reranker.sweep.postings import NO_POSTINGS, Postings

_SCORES_AT_ONCE = 500_000
_MANY_RIVALS = 100  # for each rank
_SLACK = 1e-9  # for rounding


@dataclass(frozen=True)
class Batch:
    """Some policies, each under the same pairs of k1 and b. The engine's own is first in both."""

    weights: Floats  # by policy and source
    tfs: Floats  # by pair, and by kind of posting
    units: Floats  # by pair: what its scores are multiplied by, to keep the pairs close together
    unmatched: Mask  # by policy
    dropped: frozenset[int]  # the sources that are stop words
    postings: Postings

    @cached_property
    def tf_bounds(self) -> tuple[Floats, dict[int, int]]:
        """The least and the most TF of each kind, and where some sources' own copies start.

        A common term rises and falls with k1 in all documents alike. In a plain sum that changes no
        order, so its copy is less its mean under each pair, which makes the bounds far tighter.
        """
        kinds, documents = self.tfs.shape[1], self.postings.documents
        common = [
            at for at, (held, _) in enumerate(self.postings.terms) if 2 * len(held) > documents
        ]
        counts = (np.bincount(self.postings.terms[at][1], minlength=kinds) for at in common)
        centred = (self.tfs - (self.tfs @ held)[:, None] / documents for held in counts)
        ends = [[tfs.min(axis=0), tfs.max(axis=0)] for tfs in chain([self.tfs], centred)]
        return np.hstack(ends), {source: kinds * copy for copy, source in enumerate(common, 1)}


class Ranker:
    """One query under one batch.

    The least and the most that a document can score rule out most of them once, for all settings.
    """

    def __init__(self, formula: Formula, batch: Batch, size: int) -> None:
        postings = batch.postings
        self.formula, self.batch, self.size = formula, batch, size
        self.rows = {source: row for row, source in enumerate(formula.sources)}
        terms = [NO_POSTINGS if s in batch.dropped else postings.terms[s] for s in formula.sources]
        clauses = [postings.clauses[clause] for clause in formula.clauses]
        held = np.zeros(postings.documents, bool)
        for documents, _ in terms + clauses:
            held[documents] = True
        self.documents, places = np.flatnonzero(held), np.cumsum(held) - 1
        self.kinds = np.zeros((len(terms), len(self.documents)), np.intp)
        self.values = np.full((len(clauses), len(self.documents)), np.nan)
        for table, lists in (self.kinds, terms), (self.values, clauses):
            for row, (documents, values) in zip(table, lists, strict=True):
                row[places[documents]] = values

    def tops(self) -> tuple[Ints, Floats]:
        """The best documents and their scores, by combination of params, setting and rank.

        The first setting is the engine's. Past the last match, the score is minus infinity.
        """
        combinations, (policies, _) = len(self.formula.numbers), self.batch.weights.shape
        rivals = np.arange(len(self.documents))
        if combinations > 1:
            rivals = self._narrowed(
                rivals, 2 * policies, lambda some: self._rivals(some, loose=True)
            )
        rivals = self._narrowed(rivals, 2 * policies * combinations, self._rivals)
        width = combinations * policies * len(self.batch.units)
        if len(rivals) > self._block(width):
            rivals = self._narrowed(rivals, width, lambda some: np.unique(self._ranked(some)[0]))
        best, scores = self._ranked(rivals)
        return self.documents[best], scores

    def _block(self, width: int) -> int:
        return max(_SCORES_AT_ONCE // width, 20 * self.size)

    def _narrowed(self, rivals: Ints, width: int, keep: Callable[[Ints], Ints]) -> Ints:
        """What cannot make the top of its own block cannot make the top of all."""
        step = self._block(width)
        while len(rivals) > self.size:
            blocks = [keep(rivals[at : at + step]) for at in range(0, len(rivals), step)]
            before, rivals = len(rivals), self._without_surplus(np.concatenate(blocks))
            if len(blocks) == 1 or 2 * len(rivals) > before:
                break
        return rivals

    def _without_surplus(self, rivals: Ints) -> Ints:
        """Documents with the same postings tie under every setting, so the first few will do."""
        if len(rivals) < _MANY_RIVALS * self.size:
            return rivals
        keys = np.vstack([self.kinds[:, rivals], np.nan_to_num(self.values[:, rivals], nan=-1)])
        order = np.lexsort(keys)
        keys = keys[:, order]
        surplus = (keys[:, self.size :] == keys[:, : -self.size]).all(axis=0)
        return np.delete(rivals, order[self.size :][surplus])

    def _rivals(self, some: Ints, *, loose: bool = False) -> Ints:
        """`loose` takes the least and the most over all combinations of params, too."""
        batch, numbers = self.batch, self.formula.numbers
        if len(some) <= self.size:
            return some

        def bounds(part: TermSum, weights: Floats, kinds: Ints) -> Floats:
            table, starts = batch.tf_bounds
            if self.formula.is_plain_sum:
                kinds = kinds + np.array([[starts.get(source, 0)] for source in part.sources])
            tfs = table.take(kinds, axis=1)
            found: Floats = np.maximum(weights, 0) @ tfs + np.minimum(weights, 0) @ tfs[::-1]
            return found

        def loosely(scores: Floats, number: int) -> Floats:
            ends = scores * numbers[:, number].min(), scores * numbers[:, number].max()
            return np.stack([np.minimum(*ends)[0], np.maximum(*ends)[1]])

        unit = np.array([batch.units.min(), batch.units.max()])[:, None, None]
        scores = self._scores(some, bounds, unit, loosely if loose else self._times)
        return some[_reaching(scores[..., 0, :, :], scores[..., 1, :, :], self.size)]

    def _ranked(self, some: Ints) -> tuple[Ints, Floats]:
        batch, size = self.batch, min(self.size, len(some))

        def exact(part: TermSum, weights: Floats, kinds: Ints) -> Floats:
            return weights @ batch.tfs.take(kinds, axis=1)

        grid = self._scores(some, exact, batch.units[:, None, None], self._times)
        ours = grid[:, 1:, 1:].swapaxes(1, 2)  # by policy, then by pair
        ours = ours.reshape(len(grid), ours.shape[1] * ours.shape[2], len(some))
        scores = np.concatenate([grid[:, :1, 0] / batch.units[0], ours], axis=1)
        if len(some) > 2 * size:  # sort only those that make some setting's top
            kept = _reaching(scores, scores, size)
            some, scores = some[kept], scores[..., kept]
        matched = scores > -np.inf
        engines = np.broadcast_to(scores[:, :1], scores.shape)
        scores[matched] = denoised(scores[matched], engines[matched])
        # In the engine's order first, so that a stable sort breaks ties as `search` does.
        order = np.argsort(-scores[:, :1], kind="stable")
        ordered = np.take_along_axis(scores, order, axis=-1)
        best = np.take_along_axis(order, np.argsort(-ordered, kind="stable")[..., :size], axis=-1)
        return some[best], np.take_along_axis(scores, best, axis=-1)

    def _times(self, scores: Floats, number: int) -> Floats:
        return scores * self.formula.numbers[:, number, None, None, None]

    def _scores(
        self,
        some: Ints,
        weighted: Callable[[TermSum, Floats, Ints], Floats],
        unit: Floats,
        times: Callable[[Floats, int], Floats],
    ) -> Floats:
        """The last two axes are the policy's and the document's."""
        formula, batch = self.formula, self.batch
        kinds = self.kinds.take(some, axis=1)

        def terms(part: TermSum) -> tuple[Mask, Floats]:
            own = kinds[[self.rows[source] for source in part.sources]]
            matched = np.count_nonzero(own, axis=0) >= part.at_least
            return matched, weighted(part, batch.weights[:, part.sources] * part.shares, own)

        clauses = dict(zip(formula.clauses, self.values.take(some, axis=1), strict=True))
        arithmetic = Arithmetic(terms, clauses, times, unit)
        matched, scores = arithmetic.scores(formula.root)
        ranked = np.tile(matched, (len(batch.unmatched), 1))
        if formula.unmatched is not None:
            ranked[batch.unmatched] |= arithmetic.matches(formula.unmatched)
        return scores + np.where(ranked, 0, -np.inf)


def _reaching(low: Floats, high: Floats, size: int) -> Mask:
    """The documents whose most, in some row, is no less than the least of that row's top."""
    cut = np.partition(low, -size)[..., -size, None]
    cut = np.maximum(cut - _SLACK * np.abs(cut), np.finfo(float).min)  # no match, no rival
    return np.asarray((high >= cut).reshape(-1, high.shape[-1]).any(axis=0))
