"""Scores postings under many values of k1 and b at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from reranker.scoring.bm25 import term_score
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.scoring.rescoring import denoised
from reranker.sweep.postings import Postings


@dataclass(frozen=True)
class Curves:
    """How frequency and length become a share of a term's weight, for each k1 and b."""

    settings: tuple[tuple[float, float], ...]
    lengths: str
    average: float
    saturates: bool = True


class Weighted(NamedTuple):
    """A query under one policy."""

    terms: list[int]
    weights: Floats
    engine_weights: Floats


class Scorer:
    def __init__(self, postings: Postings, engine: Curves) -> None:
        self.postings, self.engine = postings, engine
        self._lengths = {kind: postings.lengths_as(kind) for kind in ("stored", "exact")}
        self._ranges: dict[Curves, list[Floats]] = {}

    def tops(
        self, queries: Sequence[Weighted], curves: Curves, size: int, *, unmatched: bool
    ) -> Iterator[tuple[Ints, Floats]]:
        """For each query, its best documents and their scores, a row for each setting.

        The least and most that a term can give under any setting rule out most documents once,
        for all the settings together.
        """
        postings, ranges, count = self.postings, self._range(curves), len(self.postings.lengths)
        for query in queries:
            if not query.terms:
                none = np.arange(min(size, count) * unmatched)
                yield np.tile(none, (len(curves.settings), 1)), np.zeros((1, len(none)))
                continue
            documents = np.concatenate([postings.documents[term] for term in query.terms])
            pairs = zip(query.terms, query.weights.tolist(), strict=True)
            bounds = np.hstack([w * ranges[term][:: 1 if w > 0 else -1] for term, w in pairs])
            low, high = (np.bincount(documents, side, count) for side in bounds)
            rival = np.full(count, unmatched)
            rival[documents] = True
            if len(lows := low[rival]) > size:
                cut = np.partition(lows, -size)[-size]
                rival &= high >= cut - 1e-9 * abs(cut)
            yield self._ranked(query, documents, rival, curves, size)

    def _ranked(
        self, query: Weighted, documents: Ints, rival: np.ndarray, curves: Curves, size: int
    ) -> tuple[Ints, Floats]:
        rivals, rows = np.flatnonzero(rival), np.flatnonzero(rival[documents])
        freqs = [self.postings.freq[term] for term in query.terms]
        terms = np.searchsorted(np.cumsum([len(freq) for freq in freqs]), rows, side="right")
        freq, documents = np.concatenate(freqs)[rows], documents[rows]
        places = np.searchsorted(rivals, documents)

        def scores(weights: Floats, curves: Curves) -> Floats:
            parts = self._shares(freq, documents, curves) * weights[terms]
            sums = [np.bincount(places, row, len(rivals)) for row in parts]
            return denoised(np.array(sums, dtype=float))

        # In the engine's order first, so that a stable sort breaks ties as `search` does.
        order = np.argsort(-scores(query.engine_weights, self.engine)[0], kind="stable")
        ours = scores(query.weights, curves)[:, order]
        if len(order) > 4 * size:  # sort only those that make some setting's top
            kept = (ours >= np.partition(ours, -size)[:, -size, None]).any(axis=0)
            order, ours = order[kept], ours[:, kept]
        best = np.argsort(-ours, kind="stable")[:, :size]
        return rivals[order][best], np.take_along_axis(ours, best, axis=1)

    def _range(self, curves: Curves) -> list[Floats]:
        """By term: the least and the most share of each posting."""
        if curves not in self._ranges:
            # A share moves one way with k1, and one way with b, so its extremes are at corners.
            k1s, bs = ({min(values), max(values)} for values in zip(*curves.settings, strict=True))
            corners = replace(curves, settings=tuple(product(k1s, bs)))
            postings = zip(self.postings.freq, self.postings.documents, strict=True)
            shares = (self._shares(freq, documents, corners) for freq, documents in postings)
            self._ranges[curves] = [np.array([s.min(axis=0), s.max(axis=0)]) for s in shares]
        return self._ranges[curves]

    def _shares(self, freq: Floats, documents: Ints, curves: Curves) -> Floats:
        """With the k1 + 1 factor, which keeps the settings' scores close together."""
        if not curves.saturates:
            return freq[None, :]
        k1, b = np.array(curves.settings).T[:, :, None]
        lengths = self._lengths[curves.lengths][documents]
        shares: Floats = term_score(k1 + 1, freq, lengths, curves.average, k1, b)
        return shares
