"""Bounds a policy's score by the engine's, for a clause whose terms only the engine knows."""

import math
import re

import numpy as np

from reranker.cluster.plan import Json, Plan
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.stats import term_stats
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_stats import VERBATIM, Text
from reranker.topk import weights

_NEVER_ABOVE_LUCENE = ("lucene", "raw", "clipped")
_STARTS = re.compile(r'(?<=[\s:("\[])(?=\S)')
_ENDS = re.compile(r'(?<=\S)(?=[\s)"^,\]]|$)')
_BLENDS = re.compile("fuzz|~|cross_fields|blended")
_MOST_PIECES = 6  # that one term may span, as a keyword with spaces does
_EVERY_COUNT_BELOW = 200_000


def most_gain(snapshot: Snapshot, policy: Policy, clause: Json) -> Plan[float]:
    """A number G, at least 1, such that the policy's score is at most G times the engine's.

    Scores rise with their terms, and no faster, so the largest ratio of any term will do.
    """
    if policy.only_reweights and policy.k1_plus_one is None and policy.name in _NEVER_ABOVE_LUCENE:
        return 1.0
    described = yield from _lucene_queries(snapshot, clause)
    names = [name for name in snapshot.layout.fields if any(f"{name}:" in d for d in described)]
    hidden = any("CombinedField" in description for description in described)
    names = [name for name in names if not snapshot.layout.fields[name].constant]
    if hidden or policy.counts == "live" or not all(map(snapshot.layout.predictable, names)):
        return math.inf
    words = tuple(sorted({word for description in described for word in _words(description)}))
    analysed = yield from term_stats.analyses(
        snapshot, [Text(name, words, VERBATIM) for name in names]
    )
    if any(not analysis.doc_freq for analysis in analysed.values()):
        return math.inf
    # Blending gives a term the largest n of its group on each shard, plus one for each rarer field.
    groups = snapshot.layout.shards if _BLENDS.search(str(clause)) else 1
    counts = sorted(n for analysis in analysed.values() for n in analysis.doc_freq.values())
    most = sum(counts[-groups:]) + groups * len(names)
    gain = 1.0
    for text, analysis in analysed.items():
        held = sorted(filter(analysis.doc_freq.get, words), key=analysis.doc_freq.__getitem__)
        if similarity := (yield from term_stats.similarity(snapshot, text.field, held[::-1])):
            gain = max(
                gain, (yield from _field_gain(snapshot, policy, text.field, similarity, most))
            )
    return gain


def _field_gain(
    snapshot: Snapshot, policy: Policy, field: str, similarity: term_stats.Similarity, most: int
) -> Plan[float]:
    if field not in snapshot.totals:
        return 1.0
    documents = snapshot.totals[field][0]
    n = _counts(min(most, documents), documents, every=policy.is_custom)
    if n is None:
        return math.inf
    policy_stats, labels = PolicyStats(), [Label(field, "")] * len(n)
    engine, ours = yield from weights.term_weights(
        snapshot, policy, labels, n, {field: similarity}, policy_stats
    )
    saturation = yield from weights.saturation(snapshot, policy, field, similarity, policy_stats)
    least = saturation.ratios()[0] if saturation else 1.0
    return float((ours / engine).max()) / min(least, 1.0) if least else math.inf


def _counts(most: int, documents: int, *, every: bool) -> Floats | None:
    """Where the ratio to Lucene's IDF can peak. Ours are smooth on each side of N / 2."""
    if every:
        return np.arange(1.0, most + 1) if most <= _EVERY_COUNT_BELOW else None
    around_half = [n for n in (documents // 2, documents // 2 + 1) if 1 <= n <= most]
    return np.unique([*np.geomspace(1, most, 64).round(), *around_half])


def _lucene_queries(snapshot: Snapshot, clause: Json) -> Plan[set[str]]:
    """The clause as each shard expands it."""
    body = {"query": clause, "size": 1, "profile": True, "terminate_after": 1, "_source": False}
    reply = yield from snapshot.search(body, index_wide=False)
    searches = [search for shard in reply["profile"]["shards"] for search in shard["searches"]]
    return {query["description"] for search in searches for query in search["query"]}


def _words(description: str) -> set[str]:
    """Every stretch of the text that could be a term. Lucene prints terms without escapes."""
    ends = np.array([end.start() for end in _ENDS.finditer(description)])
    return {
        description[start.start() : end]
        for start in _STARTS.finditer(description)
        for end in ends[np.searchsorted(ends, start.start(), "right") :][:_MOST_PIECES].tolist()
    }
