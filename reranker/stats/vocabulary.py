"""A field's whole vocabulary: scanned when it is small, sampled when it is large."""

import math
import time
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.scoring import idf
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.scoring.labels import fields_of
from reranker.scoring.policy_stats import LiveCounts, MeanIdf
from reranker.stats import scan, term_stats
from reranker.stats.index_cache import FieldStats, Version, read_version
from reranker.stats.probes import within
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.term_stats import ShardCounts
from reranker.stats.term_vectors import Shard, shards_of

EXACT_TOKENS = 3_000_000
LIBRARY_MULTIPLE = 4  # a preset promises the library's very scores, so it scans more
PROBED_TOKENS = 50_000  # at a point in time each term takes a search, so only a small field is read
SAMPLE_TOKENS, LEAST_SAMPLE = 200_000, 300
SEED = 25
STANDARD_ERRORS = 6
GROUPS = 48  # of a sample's documents; how they differ gives the standard error
WRITING_SECONDS = 1.0  # an index counts as being written for this long after a write
_WORDS_PER_REQUEST = 20_000
_PURPOSE = "its vocabulary. Pin it as in epsilon(mean=10), or leave the field out with fields="


@dataclass(frozen=True, eq=False)
class Vocabulary:
    doc_freq: Floats  # n of each term found
    group: Ints  # the one that holds each term, or GROUPS if several do
    share: float  # of the documents that were read
    totals: FieldStats
    version: Version | None  # None if the index changed while it was read
    common: dict[str, dict[Shard, tuple[int, int]]]  # n and N, if saturated on any shard
    examples: list[str]  # a few of its terms

    _means: dict[int, MeanIdf] = field(default_factory=dict)

    def mean(self, documents: int) -> MeanIdf:
        """The mean raw IDF, with so many documents as N."""
        if documents not in self._means:
            mean = _mean(self.doc_freq, documents, self.share)
            if not mean.exact:
                mean = replace(mean, error=_error(self, documents, mean.value))
            if self.version is None:  # the writes may have brought or taken any terms at all
                mean = MeanIdf(mean.value, False, math.log(2 * documents + 1) + abs(mean.value))
            self._means[documents] = mean
        return self._means[documents]


def mean_idf(snapshot: Snapshot, field: str, live: LiveCounts | None = None) -> Plan[MeanIdf]:
    if live and live.doc_freq is not None:
        return _mean(np.fromiter(live.doc_freq.values(), float), live.documents, 1.0)
    limit = snapshot.index_cache.exact_tokens * (LIBRARY_MULTIPLE if live else 1)
    found = yield from vocabulary(snapshot, field, limit)
    return found.mean(live.documents if live else found.totals.documents)


def vocabulary(snapshot: Snapshot, field: str, limit: int) -> Plan[Vocabulary]:
    """It is read again after any write, unless writes outran the last scan and still go on."""
    state, names = snapshot.state, fields_of(field, snapshot.layout.fields)
    for name in names:
        if name not in state.layout.fields or state.layout.fields[name].type != "boolean":
            scan.readable(snapshot, name, _PURPOSE)
    some_shards = snapshot.routing or state.layout.routed or snapshot.preference.startswith("_")
    seen = None if some_shards or names != [field] else snapshot.totals.get(field)
    small = seen and seen.tokens <= min(limit, PROBED_TOKENS) and not state.layout.filtered
    if snapshot.pit and seen and small:
        return (yield from _survey(snapshot, names, seen, limit))
    whole = _whole_index(snapshot)
    totals = seen or (yield from _totals(whole, names))

    def is_current(known: Vocabulary) -> bool:
        unchanged = known.version == state.version and known.totals.agrees(totals)
        return unchanged and snapshot.version_holds

    def usable(known: Vocabulary) -> bool:
        writing = time.monotonic() - state.written_after < WRITING_SECONDS
        outrun = known.version is None and writing and not small
        return is_current(known) or outrun

    def read() -> Plan[Vocabulary]:
        if not snapshot.fresh and (yield from read_version(state.layout)) != state.version:
            raise IndexChanged  # or the scan would seem to have been outrun
        found = yield from _survey(whole, names, totals, limit)
        still = found.totals.agrees((yield from _totals(whole, names, found.totals)))
        if still and (yield from read_version(state.layout)) == state.version:
            return found
        return replace(found, version=None, _means={})

    key = field, limit if totals.tokens > limit else 0
    found = yield from state.vocabularies.learn(key, read, usable)
    if is_current(found):
        snapshot.rests_on_version |= found.share == 1
        return found
    if small:
        raise IndexChanged  # a point in time will settle it
    return found if found.version is None else replace(found, version=None, _means={})


def _whole_index(snapshot: Snapshot) -> Snapshot:
    """Not through an alias, whose filter would hide documents that the engine's counts include."""
    layout, cache = snapshot.layout, snapshot.index_cache
    name = ",".join(layout.described) if layout.filtered or layout.routed else snapshot.name
    return Snapshot(cache, snapshot.state, name, cache.preference, fresh=True)


def _totals(
    snapshot: Snapshot, names: list[str], known: FieldStats | None = None
) -> Plan[FieldStats]:
    """Several fields count as combined_fields counts them."""
    if not snapshot.layout.fields[names[0]].has_term_vectors:
        return known or snapshot.totals.get(names[0]) or FieldStats(0, 0.0)
    each = yield from together([term_stats.totals(snapshot, name) for name in names])
    documents = max(stats.documents for stats in each)
    return FieldStats(documents, sum(stats.tokens for stats in each) / max(documents, 1))


def _survey(
    snapshot: Snapshot, names: list[str], totals: FieldStats, limit: int
) -> Plan[Vocabulary]:
    layout = snapshot.layout
    # On a single shard, the request that tokenizes the text can count its terms too.
    at_once = layout.shards == len(names) == 1 and not snapshot.partial
    at_once &= layout.fields[names[0]].has_term_vectors
    found, groups, share = yield from _words(snapshot, names, totals, limit, counts=at_once)
    words = sorted(found)
    doc_freq = np.zeros(len(words))
    common: dict[str, dict[Shard, tuple[int, int]]] = {}
    step = max(_WORDS_PER_REQUEST // layout.shards, 100)
    only = (yield from shards_of(snapshot, layout.indices[0])) if at_once else []
    for name in names:
        for start in range(0, len(words), step):
            some = words[start : start + step]
            counts = ShardCounts(only, [[found[word] for word in some]], [totals.documents], totals)
            if not at_once:
                counts = yield from term_stats.read(snapshot, name, some)
            shards, n, N = counts.shards, np.array(counts.n, float), np.array(counts.N, float)
            doc_freq[start : start + step] = np.maximum(doc_freq[start : start + step], n.sum(0))
            for at in np.flatnonzero(((2 * n >= N[:, None]) & (n > 0)).any(axis=0)):
                pairs = zip(n[:, at].astype(int).tolist(), N.astype(int).tolist(), strict=True)
                common[some[at]] = dict(zip(shards, pairs, strict=True))
    totals = totals if totals.documents else snapshot.totals.get(names[0], totals)
    examples = words[:: len(words) // 20 + 1]
    version = snapshot.state.version
    group = np.array([groups.get(word, GROUPS) for word in words], dtype=np.intp)
    return Vocabulary(
        doc_freq[doc_freq > 0], group[doc_freq > 0], share, totals, version, common, examples
    )


def _words(
    snapshot: Snapshot, names: list[str], totals: FieldStats, limit: int, *, counts: bool
) -> Plan[tuple[dict[str, int], dict[str, int], float]]:
    """Each term's n if `counts`, each term's group in a sample, and the share of documents read."""
    if snapshot.layout.fields[names[0]].type == "boolean":
        return {"F": 0, "T": 0}, {}, 1.0
    paths = [path for name in names for path in scan.readable(snapshot, name, _PURPOSE)]
    words: dict[str, int] = {}
    groups: dict[str, int] = {}
    sampled = totals.tokens > limit

    def collect(hits: list[Json]) -> Plan[None]:
        parts = _grouped(hits) if sampled else [hits]
        for name in names:
            found = yield from scan.distinct_tokens(snapshot, parts, name, counts=counts)
            for group, some in enumerate(found):
                words.update(some)
                if sampled:
                    groups.update(
                        {w: group if groups.get(w, group) == group else GROUPS for w in some}
                    )

    query: Json = {"bool": {"should": [_having(snapshot, name) for name in names]}}
    share = 1.0
    if sampled:
        share = min(max(SAMPLE_TOKENS / totals.tokens, LEAST_SAMPLE / totals.documents), 1.0)
        draw = {"random_score": snapshot.layout.random(SEED), "boost_mode": "replace"}
        query = {"function_score": {"query": query, "min_score": 1 - share} | draw}
    yield from scan.scan(snapshot, query, paths, totals, collect)
    return words, groups, share


def _grouped(hits: list[Json]) -> list[list[Json]]:
    groups: list[list[Json]] = [[] for _ in range(GROUPS)]
    for hit in hits:
        groups[zlib.crc32(hit["_id"].encode()) % GROUPS].append(hit)
    return groups


def _having(snapshot: Snapshot, name: str) -> Json:
    made = snapshot.layout.fields[name].engine_made
    return within(snapshot, name, {"exists": {"field": name.rpartition(".")[0] if made else name}})


def _mean(doc_freq: Floats, documents: int, share: float) -> MeanIdf:
    """Horvitz and Thompson's estimate: a term stands for one over its chance of being drawn."""
    if not len(doc_freq):
        return MeanIdf(0.0, exact=share == 1)
    values, chance = _idfs_and_chances(doc_freq, documents, share)
    return MeanIdf(float(np.average(values, weights=1 / chance)), exact=share == 1)


def _error(sample: Vocabulary, documents: int, mean: float) -> float:
    """Terms are drawn a document at a time, so they vary far more than if each were drawn alone.

    A jackknife shows by how much: without a group, the sample would lack just that group's terms.
    """
    values, chance = _idfs_and_chances(sample.doc_freq, documents, sample.share)
    pulls = (values - mean) / chance / (1 / chance).sum()
    by_group = np.bincount(sample.group, pulls, GROUPS + 1)[:GROUPS]
    together = (1 - sample.share) * GROUPS * by_group.var(ddof=1)
    return STANDARD_ERRORS * math.sqrt(max(together, ((1 - chance) * pulls**2).sum()))


def _idfs_and_chances(doc_freq: Floats, documents: int, share: float) -> tuple[Floats, Floats]:
    values = idf.raw(np.minimum(doc_freq, documents), np.asarray(documents, dtype=float))
    return values, 1 - (1 - share) ** doc_freq
