"""Each source's weight under each policy, and each kind of posting's TF under each k1 and b."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from reranker.cluster.plan import Plan
from reranker.scoring import tf
from reranker.scoring.forest import Ints, Terms
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label
from reranker.scoring.policy import LUCENE, Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import boosts_of, idfs_of
from reranker.stats import fetch_policy_stats
from reranker.stats.probes import Similarity
from reranker.stats.snapshot import Snapshot
from reranker.sweep.formula import Compiler
from reranker.sweep.grid_scores import Batch
from reranker.sweep.postings import Postings
from reranker.sweep.shard_readers import stored_lengths

_PAIRS_PER_BATCH = 100


@dataclass(frozen=True)
class SourceStats:
    """Index-wide. A phrase has a row of `terms` for each of its words."""

    terms: Terms
    owners: Ints  # each row's source
    sources: int
    similarities: dict[str, Similarity]

    @staticmethod
    def of(snapshot: Snapshot, compiler: Compiler) -> "SourceStats":
        rows = [
            (at, Label(source.field, token, plain=not source.clause), n)
            for source, at in compiler.sources.items()
            for token, n in source.words
        ]
        owners, labels, n = zip(*rows, strict=True)
        k1, _, factor = zip(*(compiler.similarities[label.field] for label in labels), strict=True)
        N = [snapshot.totals[label.field].documents for label in labels]
        terms = Terms.of(list(labels), boost=factor, n=n, N=N, k1=k1)
        return SourceStats(terms, np.array(owners), len(compiler.sources), compiler.similarities)

    def stop_words(self, stats: PolicyStats) -> frozenset[int]:
        pairs = zip(self.owners.tolist(), self.terms.labels, strict=True)
        return frozenset(
            at for at, label in pairs if label.text in stats.stop_tokens.get(label.field, ())
        )

    def weights(self, policy: Policy, stats: PolicyStats) -> Floats:
        """Without a `k1 + 1` of the policy's own, which the TF carries here."""
        if policy.k1_plus_one and policy.tf.normalizes_length:
            policy = replace(policy, k1=0)
        rows = boosts_of(self.terms, policy, stats) * idfs_of(self.terms, policy, stats)
        return np.bincount(self.owners, rows, self.sources).astype(float)


def batches(
    snapshot: Snapshot,
    sources: SourceStats,
    postings: Postings,
    settings: dict[Policy, list[Policy]],
) -> Plan[Iterator[tuple[Batch, list[Policy]]]]:
    """Policies that differ only in their IDF share a batch. Each comes with its settings."""
    if all(policy.stop for policy in settings):  # the baseline needs a batch with every word
        settings = {LUCENE: [LUCENE]} | settings
    stats = {policy: PolicyStats() for policy in settings}
    families: dict[object, list[Policy]] = {}
    for policy in settings:
        yield from fetch_policy_stats.for_terms(snapshot, policy, sources.terms, stats[policy])
        family = policy.tf, policy.lengths, policy.counts, policy.fields, policy.k1_plus_one
        families.setdefault((*family, policy.stop), []).append(policy)
    stored = {field: stored_lengths(lengths) for field, (_, lengths) in postings.kinds.items()}
    some_k1 = next(iter(sources.similarities.values())).k1

    def column(setting: Policy, stats: PolicyStats) -> tuple[Floats, float]:
        """All scores are multiplied by `k1 + 1`, which changes no order and tightens the bounds."""
        unit = (some_k1 if setting.k1 is None else setting.k1) + 1
        parts = [np.zeros(1)]
        for field, (freq, exact) in postings.kinds.items():
            (k1, b, _), average = sources.similarities[field], snapshot.totals[field].average
            if not setting.covers(field):
                own = tf.bm25.of(freq, stored[field], average, k1, b)
                parts.append(own * (1 if setting.k1_plus_one else unit))
                continue
            if live := stats.live_counts.get(field):
                average = live.average_length
            lengths = exact if setting.lengths == "exact" else stored[field]
            k1, b = k1 if setting.k1 is None else setting.k1, b if setting.b is None else setting.b
            parts.append(unit * setting.tf.of(freq, lengths, average, k1, b))
        return np.concatenate(parts), 1 if setting.k1_plus_one else unit

    def each() -> Iterator[tuple[Batch, list[Policy]]]:
        engine = LUCENE, PolicyStats()
        for policies in families.values():
            weights = [sources.weights(*engine), *(sources.weights(p, stats[p]) for p in policies)]
            unmatched = np.array([False, *(policy.unmatched for policy in policies)])
            first = policies[0]
            dropped = sources.stop_words(stats[first])
            for start in range(0, len(settings[first]), _PAIRS_PER_BATCH):
                some = slice(start, start + _PAIRS_PER_BATCH)
                columns = [column(setting, stats[first]) for setting in settings[first][some]]
                tfs, units = map(np.array, zip(column(*engine), *columns, strict=True))
                batch = Batch(np.array(weights), tfs, units, unmatched, dropped, postings)
                yield batch, [setting for policy in policies for setting in settings[policy][some]]

    return each()
