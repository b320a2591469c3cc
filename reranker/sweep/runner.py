"""Ranks a set of text queries under any setting, from statistics that it reads once."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import EngineError, InputError, LimitError, ParityError, UnsupportedError
from reranker.query.tree import MATCH_ALL
from reranker.scoring import tf
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label
from reranker.scoring.policy import LUCENE, Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.stats import fetch_policy_stats, probes, term_stats
from reranker.stats.probes import Similarity
from reranker.stats.snapshot import Snapshot
from reranker.stats.tokens import Text, analyze
from reranker.stats.vocabulary import LIBRARY_MULTIPLE
from reranker.sweep.grid_scores import Curves, Scorer, Weighted
from reranker.sweep.postings import Postings, Reader
from reranker.topk import weights

Tops: TypeAlias = Iterator[tuple[Ints, Floats]]

_QUERIES_PER_TRIP = 200
_IDS_PER_SCROLL = 10_000


class Runner:
    similarity: Similarity
    scorer: Scorer

    def __init__(self, snapshot: Snapshot, field: str, size: int, window: int | None) -> None:
        self.snapshot, self.field, self.size, self.window = snapshot, field, size, window
        self.doc_freq: dict[str, int] = {}
        self.queries: list[Counter[str]] = []

    def start(
        self, queries: list[str], judged: Collection[str], progress: Callable[[int], None]
    ) -> Plan[Tops]:
        """Reads the statistics, and gives the engine's own tops once they have passed parity."""
        snapshot, field = self.snapshot, self.field
        yield from self._analyse(queries)
        similarity = yield from probes.similarity(snapshot, field, list(self.doc_freq))
        if similarity is None:
            raise InputError(f"No query matches a document in the field {field!r}.")
        self.similarity = similarity
        body = {"size": self.window or self.size, "_source": False, "track_total_hits": False}
        searches = [snapshot.search(body | {"query": {"match": {field: text}}}) for text in queries]
        engine_hits = [reply["hits"]["hits"] for reply in (yield from together(searches))]
        reader = Reader(snapshot, field, list(self.doc_freq), judged, progress)
        engine = Curves((similarity[:2],), "stored", snapshot.totals[field][1])
        self.scorer = Scorer((yield from self._postings(reader, engine_hits)), engine)
        tops = list((yield from self.tops(LUCENE, [LUCENE])))
        for (_, scores), hits in zip(tops, engine_hits, strict=True):
            theirs = [hit["_score"] * (similarity.k1 + 1) for hit in hits[: self.size]]
            if len(theirs) != scores.size or not np.allclose(scores[0], theirs, rtol=1e-5, atol=0):
                snapshot.witness(field, (yield from term_stats.totals(snapshot, field)))
                raise ParityError(
                    f"The frequencies in {field!r} do not reproduce the engine's scores. "
                    "Its analyzer may stack tokens, or the index is changing. Use compare."
                )
        return iter(tops)

    def tops(self, policy: Policy, settings: list[Policy]) -> Plan[Tops]:
        field, policy_stats, (k1, b, _) = self.field, PolicyStats(), self.similarity
        labels, n = [Label(field, token) for token in self.doc_freq], list(self.doc_freq.values())
        terms = weights.terms_for(self.snapshot, labels, n, [self.similarity] * len(n))
        yield from fetch_policy_stats.for_terms(self.snapshot, policy, terms, policy_stats)
        theirs, ours = weights.term_weights(terms, policy, policy_stats)
        if policy.tf not in (tf.bm25, tf.Linear()) or policy.fields:
            raise UnsupportedError(f"A sweep cannot score {policy}. Use compare.")
        stop = policy_stats.stop_tokens.get(field, set())
        numbers = {token: number for number, token in enumerate(self.doc_freq)}
        queries = []
        for query in self.queries:
            kept = {numbers[token]: times for token, times in query.items() if token not in stop}
            own, times = list(kept), list(kept.values())
            queries.append(Weighted(own, ours[own] * times, theirs[own] * times))
        census = policy_stats.live_counts.get(field)
        curves = Curves(
            tuple((k1 if s.k1 is None else s.k1, b if s.b is None else s.b) for s in settings),
            str(policy.lengths),
            census.average_length if census else self.scorer.engine.average,
            saturates=policy.name != "tfidf",
        )
        return self.scorer.tops(queries, curves, self.size, unmatched=bool(policy.unmatched))

    def _postings(self, reader: Reader, engine_hits: list[list[Json]]) -> Plan[Postings]:
        snapshot, field = self.snapshot, self.field
        if self.window:
            ids = sorted({hit["_id"] for hits in engine_hits for hit in hits})
            starts = range(0, len(ids), _IDS_PER_SCROLL)
            parts = [{"ids": {"values": ids[at : at + _IDS_PER_SCROLL]}} for at in starts]
            return (yield from reader.from_text(parts))
        counter = yield from term_stats.length_field(snapshot, field)
        whole = not any(
            index.filters or index.routed or field not in index.fields
            for index in snapshot.layout.indices
        )
        most = snapshot.index_cache.exact_tokens * LIBRARY_MULTIPLE
        if counter and whole and self.similarity.k1 and sum(self.doc_freq.values()) <= most:
            try:
                return (yield from reader.from_scores(counter, self.similarity))
            except EngineError as error:
                if error.status != 400:  # else this cluster forbids scripted aggregations
                    raise
        documents, average = snapshot.totals[field]
        if documents * average > most:
            raise LimitError(
                f"A sweep would read all {documents * average:,.0f} tokens of {field!r}. "
                "Raise exact_tokens, or ask for an approximate answer with window= (--window)."
            )
        return (yield from reader.from_text([MATCH_ALL]))

    def _analyse(self, queries: list[str]) -> Plan[None]:
        mapped = self.snapshot.layout.predictable(self.field)
        if not (mapped and mapped.search_analyzers and mapped.measures_length):
            raise UnsupportedError(
                f"A sweep needs a field with lengths and one known analyzer, unlike {self.field!r}."
            )
        for start in range(0, len(queries), _QUERIES_PER_TRIP):
            some = queries[start : start + _QUERIES_PER_TRIP]
            asked = [Text(self.field, text, mapped.search_analyzers[0]) for text in some]
            analysed = yield from together([analyze(self.snapshot, text) for text in asked])
            for text, (tokens, plain) in zip(asked, analysed, strict=True):
                yield from term_stats.doc_freqs(self.snapshot, self.field, tokens)
                doc_freq = {token: self.snapshot.doc_freqs[self.field, token] for token in tokens}
                if not plain:
                    raise UnsupportedError(
                        f"A sweep cannot score the synonyms in {text.text!r:.80}. Use compare."
                    )
                self.queries.append(Counter(filter(doc_freq.get, tokens)))
                self.doc_freq |= {token: n for token, n in doc_freq.items() if n}
