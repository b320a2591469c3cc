"""Ranks a set of text queries under any setting, from statistics that it reads once."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import EngineError, InputError, LimitError, ParityError, UnsupportedError
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label
from reranker.scoring.policy import LUCENE, Policy
from reranker.scoring.supplement import Supplement
from reranker.search import statistics, weights
from reranker.search.statistics import Similarity, Text
from reranker.search.view import EVERYTHING, View
from reranker.search.vocabulary import LIBRARY_MULTIPLE
from reranker.tools.grid_scores import Curves, Scorer, Weighted
from reranker.tools.postings import Postings, Reader

Tops: TypeAlias = Iterator[tuple[Ints, Floats]]

_QUERIES_PER_TRIP = 200
_IDS_PER_SCROLL = 10_000


class Runner:
    similarity: Similarity
    scorer: Scorer

    def __init__(self, view: View, field: str, size: int, window: int | None) -> None:
        self.view, self.field, self.size, self.window = view, field, size, window
        self.holding: dict[str, int] = {}
        self.queries: list[Counter[str]] = []

    def start(
        self, queries: list[str], judged: Collection[str], progress: Callable[[int], None]
    ) -> Plan[Tops]:
        """Reads the statistics, and gives the engine's own tops once they have passed parity."""
        view, field = self.view, self.field
        yield from self._analyse(queries)
        similarity = yield from statistics.similarity(view, field, list(self.holding))
        if similarity is None:
            raise InputError(f"No query matches a document in the field {field!r}.")
        self.similarity = similarity
        body = {"size": self.window or self.size, "_source": False, "track_total_hits": False}
        searches = [view.search(body | {"query": {"match": {field: text}}}) for text in queries]
        engine_hits = [reply["hits"]["hits"] for reply in (yield from together(searches))]
        reader = Reader(view, field, list(self.holding), judged, progress)
        engine = Curves((similarity[:2],), "stored", view.totals[field][1])
        self.scorer = Scorer((yield from self._postings(reader, engine_hits)), engine)
        tops = list((yield from self.tops(LUCENE, [LUCENE])))
        for (_, scores), hits in zip(tops, engine_hits, strict=True):
            theirs = [hit["_score"] * (similarity.k1 + 1) for hit in hits[: self.size]]
            if len(theirs) != scores.size or not np.allclose(scores[0], theirs, rtol=1e-5, atol=0):
                yield from statistics.witness_totals(view, field)
                raise ParityError(
                    f"The frequencies in {field!r} do not reproduce the engine's scores. "
                    "Its analyzer may stack tokens, or the index is changing. Use compare."
                )
        return iter(tops)

    def tops(self, policy: Policy, settings: list[Policy]) -> Plan[Tops]:
        field, supplement, (k1, b, _) = self.field, Supplement(), self.similarity
        labels, n = [Label(field, token) for token in self.holding], list(self.holding.values())
        theirs, ours = yield from weights.term_weights(
            self.view, policy, labels, n, {field: self.similarity}, supplement
        )
        stop = supplement.stop_tokens.get(field, set())
        numbers = {token: number for number, token in enumerate(self.holding)}
        queries = []
        for query in self.queries:
            kept = {numbers[token]: times for token, times in query.items() if token not in stop}
            terms, times = list(kept), list(kept.values())
            queries.append(Weighted(terms, ours[terms] * times, theirs[terms] * times))
        census = supplement.censuses.get(field)
        curves = Curves(
            tuple((k1 if s.k1 is None else s.k1, b if s.b is None else s.b) for s in settings),
            str(policy.lengths),
            census.average_length if census else self.scorer.engine.average,
            saturates=policy.name != "tfidf",
        )
        return self.scorer.tops(queries, curves, self.size, unmatched=bool(policy.unmatched))

    def _postings(self, reader: Reader, engine_hits: list[list[Json]]) -> Plan[Postings]:
        view, field = self.view, self.field
        if self.window:
            ids = sorted({hit["_id"] for hits in engine_hits for hit in hits})
            starts = range(0, len(ids), _IDS_PER_SCROLL)
            parts = [{"ids": {"values": ids[at : at + _IDS_PER_SCROLL]}} for at in starts]
            return (yield from reader.from_text(parts))
        counter = yield from statistics.length_field(view, field)
        whole = not any(index.alias or field not in index.fields for index in view.layout.indices)
        most = view.catalog.exact_tokens * LIBRARY_MULTIPLE
        if counter and whole and self.similarity.k1 and sum(self.holding.values()) <= most:
            try:
                return (yield from reader.from_scores(counter, self.similarity))
            except EngineError as error:
                if error.status != 400:  # else this cluster forbids scripted aggregations
                    raise
        documents, average = view.totals[field]
        if documents * average > most:
            raise LimitError(
                f"A sweep would read all {documents * average:,.0f} tokens of {field!r}. "
                "Raise exact_tokens, or ask for an approximate answer with window= (--window)."
            )
        return (yield from reader.from_text([EVERYTHING]))

    def _analyse(self, queries: list[str]) -> Plan[None]:
        mapped = self.view.layout.predictable(self.field)
        if not (mapped and mapped.analyzers and mapped.measures_length):
            raise UnsupportedError(
                f"A sweep needs a field with lengths and one known analyzer, unlike {self.field!r}."
            )
        for start in range(0, len(queries), _QUERIES_PER_TRIP):
            some = queries[start : start + _QUERIES_PER_TRIP]
            asked = [Text(self.field, text, mapped.analyzers[0]) for text in some]
            analysed = yield from statistics.analyses(self.view, asked)
            for text in asked:
                tokens, holding = analysed[text].tokens, analysed[text].holding
                if tokens is None:
                    raise UnsupportedError(
                        f"A sweep cannot score the synonyms in {text.text!r:.80}. Use compare."
                    )
                self.queries.append(Counter(filter(holding.get, tokens)))
                self.holding |= {token: n for token, n in holding.items() if n}
