"""A field's whole vocabulary: scanned when it is small, sampled when it is large."""

import time
from dataclasses import dataclass, field

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.scoring import idf
from reranker.scoring.idf import Floats
from reranker.scoring.labels import fields_of
from reranker.scoring.policy_stats import LiveCounts, MeanIdf
from reranker.stats import scan
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_stats import VERBATIM, totals
from reranker.stats.term_vectors import Ask, Shard, shards_with, term_vectors

EXACT_TOKENS = 3_000_000
LIBRARY_MULTIPLE = 4  # a preset promises the library's very scores, so it scans more
ALWAYS_CURRENT_TOKENS = 200_000  # so cheap to scan that any change renews it
DRIFT = 0.01  # of documents or tokens, which moves the mean by about 0.01
RENEW_SECONDS = 3_600
SAMPLE_TOKENS, LEAST_SAMPLE = 200_000, 300
SEED = 25
_WORDS_PER_REQUEST = 20_000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    doc_freq: Floats  # n of each term found
    share: float  # of the documents that were read
    documents: int
    tokens: int
    read_at: float
    common: dict[str, dict[Shard, tuple[int, int]]]  # n and N, if saturated on any shard
    examples: list[str]  # a few of its terms

    _means: dict[int, float] = field(default_factory=dict)

    def mean(self, documents: int) -> float:
        """The mean raw IDF, with so many documents as N."""
        if documents not in self._means:
            self._means[documents] = _mean(self.doc_freq, documents, self.share)
        return self._means[documents]


def mean_idf(snapshot: Snapshot, field: str, census: LiveCounts | None = None) -> Plan[MeanIdf]:
    if census and census.doc_freq is not None:
        return MeanIdf(_mean(np.fromiter(census.doc_freq.values(), float), census.documents), True)
    limit = snapshot.index_cache.exact_tokens * (LIBRARY_MULTIPLE if census else 1)
    found, current = yield from vocabulary(snapshot, field, limit)
    mean = found.mean(census.documents if census else found.documents)
    return MeanIdf(mean, exact=current and found.share == 1)


def vocabulary(snapshot: Snapshot, field: str, limit: int) -> Plan[tuple[Vocabulary, bool]]:
    """The vocabulary, and whether the field is still just as it was then."""
    names = fields_of(field, snapshot.layout.fields)
    for name in names:
        scan.readable(snapshot, name, "its vocabulary. Pass mean_idf= to rerank, or use floor")
    documents, tokens = yield from _size(snapshot, field, names)
    key = "vocabulary", tuple(names), tokens <= limit

    def drift(old: Vocabulary) -> float:
        pairs = (old.documents, documents), (old.tokens, tokens)
        return max(abs(now - then) / max(then, 1) for then, now in pairs)

    def usable(old: Vocabulary) -> bool:
        allowed = DRIFT if tokens > ALWAYS_CURRENT_TOKENS else 0
        return drift(old) <= allowed + 2e-7 and time.monotonic() - old.read_at < RENEW_SECONDS

    found = yield from snapshot.index_cache.kept(
        key, snapshot.layout, usable, lambda: _survey(snapshot, names, limit)
    )
    return found, drift(found) <= 2e-7  # an explanation's mean length is a float32


def _size(snapshot: Snapshot, field: str, names: list[str]) -> Plan[tuple[int, int]]:
    if [field] == names and field in snapshot.totals and not snapshot.partial:
        documents, average = snapshot.totals[field]
        return documents, round(documents * average)
    sizes = yield from together([totals(snapshot, name) for name in names])
    return max(documents for documents, _ in sizes), sum(tokens for _, tokens in sizes)


def _survey(snapshot: Snapshot, names: list[str], limit: int) -> Plan[Vocabulary]:
    read_at = time.monotonic()
    documents, tokens = yield from _size(snapshot, "", names)
    words, share = yield from _words(snapshot, names, documents, tokens, whole=tokens <= limit)
    doc_freq = np.zeros(len(words))
    common: dict[str, dict[Shard, tuple[int, int]]] = {}
    for name in names:
        shards = yield from shards_with(snapshot, name)
        step = max(_WORDS_PER_REQUEST // len(shards), 100)
        for start in range(0, len(words), step):
            some = words[start : start + step]
            n, N = yield from _counts(snapshot, name, shards, some)
            # Terms of several fields count as combined_fields counts them.
            doc_freq[start : start + step] = np.maximum(
                doc_freq[start : start + step], n.sum(axis=0)
            )
            for at in np.flatnonzero(((2 * n >= N[:, None]) & (n > 0)).any(axis=0)):
                pairs = zip(n[:, at].astype(int).tolist(), N.astype(int).tolist(), strict=True)
                common[some[at]] = dict(zip(shards, pairs, strict=True))
    return Vocabulary(
        doc_freq[doc_freq > 0],
        share,
        documents,
        tokens,
        read_at,
        common,
        words[:: len(words) // 20 + 1],
    )


def _words(
    snapshot: Snapshot, names: list[str], documents: int, tokens: int, *, whole: bool
) -> Plan[tuple[list[str], float]]:
    """The terms of all documents or of a seeded sample, and the share of documents read."""
    words: set[str] = set()
    page = scan.page_size(snapshot, documents, tokens)

    def collect(hits: list[Json]) -> Plan[None]:
        for name in names:
            words.update((yield from scan.distinct_tokens(snapshot, hits, name)))

    # Not through an alias, whose filter would hide documents that the engine's counts include.
    indices = ",".join(index.name for index in snapshot.layout.indices)
    query: Json = {"bool": {"should": [{"exists": {"field": name}} for name in names]}}
    paths = [path for name in names for path in scan.readable(snapshot, name, "its vocabulary")]
    share = 1.0
    if not whole and documents:
        share = min(max(SAMPLE_TOKENS / tokens, LEAST_SAMPLE / documents), 1.0)
        draw = {"random_score": {"seed": SEED, "field": "_seq_no"}, "boost_mode": "replace"}
        query = {"function_score": {"query": query, "min_score": 1 - share} | draw}
    yield from scan.scroll(indices, {"query": query, "size": page, "_source": paths}, collect)
    return sorted(words), share


def _counts(
    snapshot: Snapshot, name: str, shards: list[Shard], words: list[str]
) -> Plan[tuple[Floats, Floats]]:
    """n by shard and word, and N by shard."""
    asks = [
        Ask(
            s,
            scan.field_of(snapshot, s.index, name) or snapshot.layout.fields[name],
            words,
            VERBATIM,
        )
        for s in shards
    ]
    vectors = yield from term_vectors(snapshot, asks, counts=True)
    n = [[v["terms"].get(word, {}).get("doc_freq", 0) for word in words] for v in vectors]
    N = [v.get("field_statistics", {}).get("doc_count", 0) for v in vectors]
    return np.array(n, dtype=float), np.array(N, dtype=float)


def _mean(doc_freq: Floats, documents: int, share: float = 1.0) -> float:
    # A term with n documents is in the sample with this chance, and stands for 1 / chance.
    chance = 1 - (1 - share) ** doc_freq
    values = idf.raw(np.minimum(doc_freq, documents), np.asarray(documents, dtype=float))
    return float(np.average(values, weights=1 / chance)) if len(values) else 0.0
