"""How often each of a set of terms occurs in each document, read once."""

from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, Request
from reranker.query.tree import MATCH_ALL
from reranker.scoring import idf
from reranker.scoring.bm25 import stored_length
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.stats import scan
from reranker.stats.probes import Similarity
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.term_vectors import VERBATIM, Ask, Shard, shards_with, term_vectors
from reranker.topk.weights import LengthNorm

_POSTINGS_PER_TRIP = 500_000
_IDS_PER_TRIP = 5_000


@dataclass(frozen=True)
class Postings:
    """Documents are numbered in the index's order."""

    documents: list[Ints]  # by term
    freq: list[Floats]
    lengths: Floats  # exact, by document
    numbers: dict[str, int]  # of the judged ids

    def lengths_as(self, kind: str) -> Floats:
        return self.lengths if kind == "exact" else _stored(self.lengths)


@dataclass(frozen=True)
class Reader:
    snapshot: Snapshot
    field: str
    tokens: Sequence[str]
    judged: Collection[str]
    progress: Callable[[int], None]

    def from_text(self, queries: Sequence[Json]) -> Plan[Postings]:
        """Has the engine tokenize each document that the queries match. It works on any index."""
        snapshot, numbers = self.snapshot, {}
        rows = {token: array("i") for token in self.tokens}  # document and frequency, in turn
        lengths = array("i")

        def read(hits: list[Json]) -> Plan[None]:
            vectors = yield from scan.tokenized(snapshot, hits, self.field)
            for hit, terms in zip(hits, vectors, strict=True):
                if hit["_id"] in self.judged:
                    numbers[hit["_id"]] = len(lengths)
                for token in terms.keys() & rows.keys():
                    rows[token].extend((len(lengths), terms[token]["term_freq"]))
                lengths.append(sum([term["term_freq"] for term in terms.values()]))
            self.progress(len(lengths))

        # Per-document term vectors are several times larger than the text.
        totals, page = snapshot.totals[self.field], scan.TOKENS_PER_PAGE // 2
        paths = scan.readable(snapshot, self.field, "its frequencies")
        for query in queries:
            yield from scan.scan(snapshot, query, paths, totals, read, page)
        pairs = [np.array(row, dtype=np.intp).reshape(-1, 2).T for row in rows.values()]
        freq = [pair[1].astype(float) for pair in pairs]
        return Postings([pair[0] for pair in pairs], freq, np.array(lengths, float), numbers)

    def from_scores(self, counter: str, similarity: Similarity) -> Plan[Postings]:
        """Reads each term's scores and solves them for the frequency, given the token counts.

        It reads the terms' postings and no text, which is 5 to 30 times faster.
        """
        parts: list[Postings] = []
        for shard, _ in (yield from shards_with(self.snapshot, self.field)):
            parts.append((yield from self._shard(shard, counter, similarity)))
            self.progress(sum(len(part.lengths) for part in parts))
        starts = np.cumsum([0, *(len(part.lengths) for part in parts)]).tolist()
        placed = list(zip(parts, starts, strict=False))
        terms = range(len(self.tokens))
        return Postings(
            [np.concatenate([part.documents[t] + start for part, start in placed]) for t in terms],
            [np.concatenate([part.freq[t] for part in parts]) for t in terms],
            np.concatenate([part.lengths for part in parts]),
            {id_: start + at for part, start in placed for id_, at in part.numbers.items()},
        )

    def _shard(self, shard: Shard, counter: str, similarity: Similarity) -> Plan[Postings]:
        ask = Ask(shard, self.snapshot.layout.fields[self.field], self.tokens, VERBATIM)
        (vector,) = yield from term_vectors(self.snapshot, [ask], counts=True)
        n = np.array([vector["terms"].get(t, {}).get("doc_freq", 0) for t in self.tokens], float)
        totals = vector.get("field_statistics", {})
        N = max(totals.get("doc_count", 0), 1)
        sequence, counts = yield from self._pairs(shard, MATCH_ALL, _LENGTH, counter)
        order = np.argsort(sequence)
        sequence, lengths = sequence[order], counts[order].astype(float)

        def numbered(found: Ints) -> Ints:
            places = np.searchsorted(sequence, found)
            if len(found) and (places.max() == len(sequence) or (sequence[places] != found).any()):
                raise IndexChanged
            return places

        norm = LengthNorm.of(similarity.b, max(totals.get("sum_ttf", 0), 1) / N)
        norms = similarity.k1 * (norm.base + norm.slope * _stored(lengths))
        tops = similarity.factor * idf.lucene(n, np.asarray(N, dtype=float))
        documents, freq = [], []
        trips = np.flatnonzero(np.diff(np.cumsum(n) // _POSTINGS_PER_TRIP)) + 1
        for terms in np.split(np.arange(len(n)), trips):
            queries = ({"term": {self.field: self.tokens[term]}} for term in terms)
            replies = yield from together([self._pairs(shard, q, _SCORE) for q in queries])
            for top, (found, bits) in zip(tops[terms], replies, strict=True):
                share = bits.astype(np.int32).view(np.float32) / top
                documents.append(numbered(found))
                freq.append(np.rint(norms[documents[-1]] * share / (1 - share)))
        judged = yield from self._judged_on(shard)
        numbers = numbered(np.array(list(judged.values()), dtype=np.intp)).tolist()
        return Postings(documents, freq, lengths, dict(zip(judged, numbers, strict=True)))

    def _pairs(
        self, shard: Shard, query: Json, value: str, field: str = ""
    ) -> Plan[tuple[Ints, Ints]]:
        """Each match's sequence number and a value, as text: a tenth of the size of hits."""
        scripts = {
            "init_script": "state.text = new StringBuilder()",
            "map_script": f"{value} {_APPEND}",
            "combine_script": "state.text.toString()",
            "reduce_script": "states",
            "params": {"field": field},
        }
        body = {"query": query, "size": 0, "aggs": {"pairs": {"scripted_metric": scripts}}}
        reply = yield from self._search(shard, body)
        text = "".join(filter(None, reply["aggregations"]["pairs"]["value"]))
        numbers = np.fromstring(text, dtype=np.intp, sep=" ")
        return numbers[::2], numbers[1::2]

    def _judged_on(self, shard: Shard) -> Plan[dict[str, int]]:
        ids, step = sorted(self.judged), min(_IDS_PER_TRIP, self.snapshot.layout.most_hits)
        found: dict[str, int] = {}
        for start in range(0, len(ids), step):
            body = {"query": {"ids": {"values": ids[start : start + step]}}, "size": step}
            reply = yield from self._search(
                shard, body | {"_source": False, "seq_no_primary_term": True}
            )
            found |= {hit["_id"]: hit["_seq_no"] for hit in reply["hits"]["hits"]}
        return found

    def _search(self, shard: Shard, body: Json) -> Plan[Json]:
        params = self.snapshot.copies | {"routing": shard.routing, "request_cache": "false"}
        reply: Json = yield Request("POST", "_search", shard.index, body, params)
        return reply


_APPEND = "state.text.append(doc['_seq_no'].value).append(' ').append(value).append(' ');"
_LENGTH = "long value = 0; for (def part : doc[params.field]) { value += part; }"
_SCORE = "int value = Float.floatToIntBits((float) _score);"


def _stored(lengths: Floats) -> Floats:
    distinct, places = np.unique(lengths, return_inverse=True)
    return np.array([stored_length(int(length)) for length in distinct], dtype=float)[places]
