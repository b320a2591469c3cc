"""The frequencies of a set of queries' terms, read once, to be scored under many settings."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from reranker.cluster.plan import Json, Plan
from reranker.scoring.bm25 import stored_length, term_score
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.scoring.rescoring import Key, best_first, denoised, key_of
from reranker.search import texts
from reranker.search.view import View


@dataclass
class Postings:
    """Documents are numbered as they are read, and terms as in `tokens`."""

    tokens: dict[str, int]
    keys: list[Key] = field(default_factory=list)
    _lengths: "array[int]" = field(default_factory=lambda: array("i"))
    _rows: "array[int]" = field(default_factory=lambda: array("i"))  # term, document, frequency

    def read(self, view: View, name: str, hits: list[Json]) -> Plan[None]:
        tokens = self.tokens
        for hit, terms in zip(hits, (yield from texts.tokenized(view, hits, name)), strict=True):
            document = len(self.keys)
            self.keys.append(key_of(hit))
            self._lengths.append(sum([term["term_freq"] for term in terms.values()]))
            for token in terms.keys() & tokens.keys():
                self._rows.extend((tokens[token], document, terms[token]["term_freq"]))

    def table(self) -> "Table":
        term, document, freq = np.array(self._rows, dtype=np.int32).reshape(-1, 3).T
        order = np.argsort(term, kind="stable")
        starts = np.searchsorted(term[order], np.arange(len(self.tokens) + 1))
        lengths = {
            "exact": np.array(self._lengths, dtype=float),
            "stored": np.array([*map(stored_length, self._lengths)], dtype=float),
        }
        return Table(document[order], freq[order].astype(float), starts, lengths)


@dataclass(frozen=True)
class Shape:
    """The part of a setting that a document's length and a term's frequency go through."""

    k1: float
    b: float
    lengths: str
    average: float
    saturates: bool = True


@dataclass(frozen=True)
class Table:
    documents: NDArray[np.int32]
    freq: Floats
    starts: Ints  # of each term's rows
    lengths: dict[str, Floats]

    def tops(
        self,
        queries: Sequence[tuple[Ints, Floats, Floats]],
        shapes: Sequence[Shape],
        engine: Shape,
        size: int,
        *,
        unmatched: bool,
    ) -> Iterator[tuple[Ints, Floats]]:
        """For each query, its best documents and their scores under each shape.

        A query is its terms, their weights, and the engine's. The least and most that a term can
        give under any shape rule out most documents once, for all the shapes together.
        """
        least, most = self._extremes(shapes)
        count = len(self.lengths["exact"])
        for terms, weights, engine_weights in queries:
            spans = [slice(self.starts[term], self.starts[term + 1]) for term in terms]
            low, high = np.zeros(count), np.zeros(count)
            matches = np.full(count, unmatched)
            for span, weight in zip(spans, weights.tolist(), strict=True):
                documents = self.documents[span]
                low[documents] += weight * (least if weight > 0 else most)[span]
                high[documents] += weight * (most if weight > 0 else least)[span]
                matches[documents] = True
            rivals = np.flatnonzero(matches)
            if len(rivals) > size:
                cut = np.partition(low[rivals], -size)[-size]
                rivals = rivals[high[rivals] >= cut - 1e-9 * abs(cut)]
            yield self._ranked(spans, rivals, (weights, engine_weights), shapes, engine, size)

    def _ranked(
        self,
        spans: list[slice],
        rivals: Ints,
        weights: tuple[Floats, Floats],
        shapes: Sequence[Shape],
        engine: Shape,
        size: int,
    ) -> tuple[Ints, Floats]:
        column = np.full(len(self.lengths["exact"]), len(rivals))
        column[rivals] = np.arange(len(rivals))
        table = np.zeros((len(spans), len(rivals) + 1))  # the last column takes all the others
        for row, span in zip(table, spans, strict=True):
            row[column[self.documents[span]]] = self.freq[span]
        place, term = np.nonzero(table[:, :-1].T)
        freq, documents = table[term, place], rivals[place]

        def scores(weights: Floats, shapes: Sequence[Shape]) -> Floats:
            parts = self._shares(freq, documents, shapes) * weights[term]
            return denoised(
                np.array([np.bincount(place, row, len(rivals)) for row in parts], float)
            )

        # In the engine's order first, so that a stable sort breaks ties as `search` does.
        theirs = scores(weights[1], [engine])[0]
        order = best_first(theirs, theirs)
        ours = scores(weights[0], shapes)[:, order]
        best = np.argsort(-ours, axis=1, kind="stable")[:, :size]
        return rivals[order][best], np.take_along_axis(ours, best, axis=1)

    def _extremes(self, shapes: Sequence[Shape]) -> tuple[Floats, Floats]:
        least, most = np.full(len(self.freq), np.inf), np.zeros(len(self.freq))
        for shape in shapes:
            shares = self._shares(self.freq, self.documents, [shape])[0]
            np.minimum(least, shares, out=least)
            np.maximum(most, shares, out=most)
        return least, most

    def _shares(
        self, freq: Floats, documents: NDArray[np.integer], shapes: Sequence[Shape]
    ) -> Floats:
        """A row for each shape. With the k1 + 1 factor, which keeps the shapes close together."""
        first = shapes[0]  # the others differ in k1 and b alone
        if not first.saturates:
            return freq[None, :]
        k1, b = np.array([(shape.k1, shape.b) for shape in shapes]).T[:, :, None]
        lengths = self.lengths[first.lengths][documents]
        shares: Floats = term_score(k1 + 1, freq, lengths, first.average, k1, b)
        return shares
