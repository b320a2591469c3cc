"""Two ways to read one shard's postings: through a script, or from hits and their text."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.packing import MOST_SEARCHES
from reranker.cluster.plan import Json, Plan
from reranker.query.tree import MATCH_ALL
from reranker.scoring import idf
from reranker.scoring.bm25 import stored_length
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.stats import scan, term_stats
from reranker.stats.probes import Similarity
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.term_vectors import VERBATIM, Ask, Shard, on_shard, term_vectors
from reranker.sweep.formula import NoFormula, Source

Matches: TypeAlias = tuple[Ints, Floats]  # documents, and a score or a frequency for each

_POSTINGS_PER_TRIP = 500_000
_HITS_PER_PAGE = 5_000
_TOKENS_PER_PAGE = 100_000
_APPEND = "state.text.append(doc['_seq_no'].value).append(' ').append(value).append(' ');"
_SCORE = "int value = Float.floatToIntBits((float) _score);"
_LENGTH = (
    "long value = 0; if (doc.containsKey(params.field)) "
    "{ for (def part : doc[params.field]) { value += part; } }"
)


@dataclass(frozen=True)
class Wanted:
    sources: Sequence[Source]
    clauses: Sequence[Json]
    similarities: dict[str, Similarity]  # of every source's field
    counters: dict[str, str | None]  # the fields with lengths, and the token_count of each
    judged: Collection[str]
    only: list[str] | None


class ShardPostings(NamedTuple):
    documents: int
    lengths: dict[str, Floats]  # exact, by field
    terms: dict[int, Matches]  # by source
    clauses: list[Matches]
    numbers: dict[str, int]  # of the judged ids


def stored_lengths(lengths: Floats) -> Floats:
    distinct, places = np.unique(lengths, return_inverse=True)
    return np.array([stored_length(int(length)) for length in distinct], dtype=float)[places]


def query_for(snapshot: Snapshot, source: Source) -> Json:
    if source.clause is None:
        return snapshot.layout.term_query(source.field, source.token)
    clause: Json = msgspec.json.decode(source.clause)
    return clause


class _Reader(ABC):
    documents: int

    def __init__(self, snapshot: Snapshot, shard: Shard, wanted: Wanted) -> None:
        self.snapshot = on_shard(snapshot, shard)
        self.shard, self.wanted = shard, wanted
        self.lengths: dict[str, Floats] = {}
        self.numbers: dict[str, int] = {}
        self._stored: dict[str, Floats] = {}

    def read(self) -> Plan[ShardPostings]:
        wanted = self.wanted
        terms = yield from self._tokens()
        self.lengths = {
            f: self.lengths.get(f, np.ones(self.documents)) for f in wanted.similarities
        }
        rest = [at for at, source in enumerate(wanted.sources) if source.words and at not in terms]
        plans = [self._explained(wanted.sources[at]) for at in rest]
        plans += [self._matches(clause) for clause in wanted.clauses]
        found: list[Matches] = []
        step = max(4 * _POSTINGS_PER_TRIP // max(self.documents, 1), 1)
        for start in range(0, len(plans), step):
            found += yield from together(plans[start : start + step])
        terms |= dict(zip(rest, found, strict=False))
        return ShardPostings(self.documents, self.lengths, terms, found[len(rest) :], self.numbers)

    @abstractmethod
    def _tokens(self) -> Plan[dict[int, Matches]]:
        """Numbers the documents, and reads their lengths and the frequencies of plain tokens."""

    @abstractmethod
    def _matches(self, query: Json) -> Plan[Matches]: ...

    def _explained(self, source: Source) -> Plan[Matches]:
        """A phrase, synonyms or a keyword. One hit's explanation gives its weight on this shard."""
        query = query_for(self.snapshot, source)
        documents, scores = yield from self._matches(query)
        if not len(documents):
            return documents, scores
        hits = (yield from self._search({"query": query, "size": 1, "explain": True}))["hits"]
        terms = self.snapshot.verified(hits["hits"], index_wide=False).forest.terms
        if not len(terms) or not terms.k1[0]:
            raise NoFormula(f"the scores in {source.field!r} show no frequency")
        weight = (terms.boost * idf.lucene(terms.n, terms.N)).sum()
        freq = self._solved(source.field, documents, scores / weight, terms.average[0])
        whole = np.rint(freq)  # but a sloppy phrase counts in fractions
        return documents, np.where(np.isclose(freq, whole, rtol=1e-4), whole, freq)

    def _solved(self, field: str, documents: Ints, tf: Floats, average: float) -> Floats:
        """BM25's TF, solved for the frequency."""
        if field not in self._stored:
            self._stored[field] = stored_lengths(self.lengths[field])
        k1, b, _ = self.wanted.similarities[field]
        return k1 * (1 - b + b * self._stored[field][documents] / average) * tf / (1 - tf)

    def _tokens_of(self, field: str) -> dict[int, str]:
        sources = enumerate(self.wanted.sources)
        return {at: each.token for at, each in sources if each.field == field and not each.clause}

    def _search(self, body: Json) -> Plan[Json]:
        filters: list[Json] = []
        if len(self.snapshot.layout.indices) > 1:
            filters.append({"term": {"_index": self.shard.index}})
        if self.wanted.only is not None:
            filters.append({"ids": {"values": self.wanted.only}})
        if filters:
            body = body | {"query": {"bool": {"must": body["query"], "filter": filters}}}
        body = {"_source": False, "track_total_hits": False} | body
        return self.snapshot.search(body, index_wide=False, params={"request_cache": "false"})


class ScriptReader(_Reader):
    """Solves each term's scores for its frequencies. It reads no text, and so is far faster."""

    def _tokens(self) -> Plan[dict[int, Matches]]:
        counters = self.wanted.counters or {"": ""}
        found = yield from together([self._pairs(MATCH_ALL, _LENGTH, c) for c in counters.values()])
        self._sequence = np.sort(found[0][0])
        self.documents = len(self._sequence)
        for field, (sequence, counts) in zip(counters, found, strict=True):
            self.lengths[field] = np.zeros(self.documents)
            self.lengths[field][self._numbered(sequence)] = counts
        yield from self._number_judged()
        terms: dict[int, Matches] = {}
        for field in self.wanted.counters:
            terms |= yield from self._frequencies(field)
        return terms

    def _frequencies(self, field: str) -> Plan[dict[int, Matches]]:
        tokens = self._tokens_of(field)
        ask = Ask(self.shard, self.snapshot.layout.fields[field], [*tokens.values()], VERBATIM)
        (vector,) = yield from term_vectors(self.snapshot, [ask], counts=True)
        n = np.array(
            [vector["terms"].get(t, {}).get("doc_freq", 0) for t in tokens.values()], float
        )
        N, average = term_stats.totals_of([vector])
        weights = self.wanted.similarities[field].factor * idf.lucene(n, np.asarray(N, dtype=float))
        sources, present = np.array(list(tokens), dtype=np.intp), np.flatnonzero(n)
        terms: dict[int, Matches] = dict.fromkeys(tokens, (np.zeros(0, np.intp), np.zeros(0)))
        loads = np.maximum(n[present], _POSTINGS_PER_TRIP // MOST_SEARCHES)
        trips = np.flatnonzero(np.diff((np.cumsum(loads) - 1) // _POSTINGS_PER_TRIP)) + 1
        for some in np.split(present, trips) if len(present) else ():
            asked = sources[some].tolist()
            queries = ({"term": {field: tokens[at]}} for at in asked)
            replies = yield from together([self._pairs(query, _SCORE) for query in queries])
            counts = [len(sequence) for sequence, _ in replies]
            documents, scores = self._scored(*map(np.concatenate, zip(*replies, strict=True)))
            tf = scores / np.repeat(weights[some], counts)
            freq, ends = np.rint(self._solved(field, documents, tf, average)), np.cumsum(counts)
            for at, count, end in zip(asked, counts, ends.tolist(), strict=True):
                terms[at] = documents[end - count : end], freq[end - count : end]
        return terms

    def _matches(self, query: Json) -> Plan[Matches]:
        return self._scored(*(yield from self._pairs(query, _SCORE)))

    def _scored(self, sequence: Ints, bits: Ints) -> Matches:
        return self._numbered(sequence), bits.astype(np.int32).view(np.float32).astype(float)

    def _numbered(self, sequence: Ints) -> Ints:
        places = np.searchsorted(self._sequence, sequence)
        if (places == self.documents).any() or (self._sequence[places] != sequence).any():
            raise IndexChanged
        return places

    def _number_judged(self) -> Plan[None]:
        ids, step = sorted(self.wanted.judged), min(_HITS_PER_PAGE, self.snapshot.layout.most_hits)
        for start in range(0, len(ids), step):
            body = {"query": {"ids": {"values": ids[start : start + step]}}, "size": step}
            hits = (yield from self._search(body | {"seq_no_primary_term": True}))["hits"]["hits"]
            numbers = self._numbered(np.array([hit["_seq_no"] for hit in hits], dtype=np.intp))
            self.numbers |= zip((hit["_id"] for hit in hits), numbers.tolist(), strict=True)

    def _pairs(self, query: Json, value: str, field: str | None = "") -> Plan[tuple[Ints, Ints]]:
        """Each match's sequence number and a value, as text: a tenth of the size of hits."""
        scripts = {
            "init_script": "state.text = new StringBuilder()",
            "map_script": f"{value} {_APPEND}",
            "combine_script": "state.text.toString()",
            "reduce_script": "states",
            "params": {"field": field},
        }
        body = {"query": query, "size": 0, "aggs": {"pairs": {"scripted_metric": scripts}}}
        reply = yield from self._search(body)
        text = "".join(filter(None, reply["aggregations"]["pairs"]["value"]))
        numbers = np.fromstring(text, dtype=np.intp, sep=" ")
        return numbers[::2], numbers[1::2]


class TextReader(_Reader):
    """Has the engine tokenize each document. It works on any index, and runs no script."""

    def _tokens(self) -> Plan[dict[int, Matches]]:
        snapshot, fields = self.snapshot, list(self.wanted.counters)
        self._ids: dict[str, int] = {}
        lengths = {field: array("i") for field in fields}
        # Each token's documents and frequencies, in turn.
        rows = {field: {t: array("i") for t in self._tokens_of(field).values()} for field in fields}

        def read(hits: list[Json]) -> Plan[None]:
            for field in fields:
                vectors = yield from scan.tokenized(snapshot, hits, field)
                for number, terms in enumerate(vectors, len(self._ids)):
                    for token in terms.keys() & rows[field].keys():
                        rows[field][token].extend((number, terms[token]["term_freq"]))
                    lengths[field].append(sum([term["term_freq"] for term in terms.values()]))
            self._ids |= {hit["_id"]: number for number, hit in enumerate(hits, len(self._ids))}

        paths = [path for f in fields for path in scan.readable(snapshot, f, "its frequencies")]
        size = _TOKENS_PER_PAGE / max(sum(snapshot.totals[field].average for field in fields), 1)
        yield from self._pages({"query": MATCH_ALL, "_source": paths or False}, int(size) + 1, read)
        self.documents = len(self._ids)
        self.numbers = {id_: self._ids[id_] for id_ in self._ids.keys() & self.wanted.judged}
        self.lengths = {field: np.array(each, dtype=float) for field, each in lengths.items()}
        return {
            at: (pairs[::2], pairs[1::2].astype(float))
            for field in fields
            for at, token in self._tokens_of(field).items()
            for pairs in [np.array(rows[field][token], dtype=np.intp)]
        }

    def _matches(self, query: Json) -> Plan[Matches]:
        scores: dict[int, float] = {}

        def read(hits: list[Json]) -> Plan[None]:
            if any(hit["_id"] not in self._ids for hit in hits):
                raise IndexChanged
            scores.update((self._ids[hit["_id"]], hit["_score"]) for hit in hits)
            yield from ()

        yield from self._pages({"query": query, "track_scores": True}, _HITS_PER_PAGE, read)
        return np.array(list(scores), dtype=np.intp), np.array(list(scores.values()), dtype=float)

    def _pages(
        self, body: Json, size: int, handle: Callable[[list[Json]], Plan[None]]
    ) -> Plan[None]:
        """Within one shard `_doc` is a whole order, unless a merge renumbers the documents."""
        size = min(size, _HITS_PER_PAGE, self.snapshot.layout.most_hits)
        body = body | {"size": size, "sort": "_doc"}
        found = (yield from self._search(body | {"track_total_hits": True}))["hits"]
        total, hits = found["total"]["value"], found["hits"]
        seen: set[str] = set()
        while hits:
            count = len(seen) + len(hits)
            seen |= {hit["_id"] for hit in hits}
            if len(seen) < count:
                raise IndexChanged
            yield from handle(hits)
            if len(seen) >= total:
                return
            hits = (yield from self._search(body | {"search_after": hits[-1]["sort"]}))["hits"][
                "hits"
            ]
        if len(seen) < total:
            raise IndexChanged
