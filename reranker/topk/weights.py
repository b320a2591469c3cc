"""What a policy does to each of a query's leaves, worked out before the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reranker.cluster.plan import Plan
from reranker.query.tree import Leaf
from reranker.scoring import idf
from reranker.scoring.forest import Terms
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import boosts_of, idfs_of
from reranker.scoring.tf import Tf
from reranker.stats import fetch_policy_stats, term_stats, vocabulary
from reranker.stats.probes import Similarity
from reranker.stats.snapshot import Snapshot
from reranker.topk.leaf_stats import Counts, LeafStats

ROUNDING = 9 / 8  # an exact length is at most this times the stored one


class LengthNorm(NamedTuple):
    """`1 - b + b * length / average`, as `base + slope * length`."""

    base: float
    slope: float

    @staticmethod
    def of(b: float, average: float) -> "LengthNorm":
        return LengthNorm(1 - b, b / average)


@dataclass(frozen=True)
class TfChange:
    """How the policy's TF differs from the engine's, in one field."""

    engine_k1: float
    engine_norm: LengthNorm
    tf: Tf
    k1: float
    norm: LengthNorm
    exact_lengths: bool
    length_field: str | None

    def norm_ratios(self) -> tuple[float, float]:
        """The least and most that the engine's norm can be, as multiples of the policy's."""
        (base, slope), (our_base, our_slope) = self.engine_norm, self.norm
        slopes = our_slope, our_slope * (ROUNDING if self.exact_lengths else 1)
        pairs = [(base, our_base), *((slope, ours) for ours in slopes)]
        ratios = [theirs / ours if ours else math.inf for theirs, ours in pairs if theirs or ours]
        return min(ratios), max(ratios)


class Weight(Struct, frozen=True):
    """What a leaf of boost 1 multiplies its TF by."""

    sent: float  # on the engine, in a query for the leaf alone
    engine: float  # on the engine, in the user's query
    policy: float
    tight: bool  # if not, the weights vary by shard, and these give the highest score
    doc_freq: int  # of its rarest term
    tf_change: TfChange | None = None
    if_mean_errs: Sequence[float] = ()  # `policy` under each of `PolicyStats.erring`

    @property
    def highest(self) -> float:
        """The policy's score at the highest TF."""
        change = self.tf_change if self.policy else None
        return self.policy * (change.tf.bounds(change.k1)[1] if change else 1)


def weigh(
    snapshot: Snapshot, policy: Policy, leaves: dict[Leaf, LeafStats], stats: PolicyStats
) -> Plan[dict[Leaf, Weight]]:
    """The weight of each leaf that some document has."""
    if not policy.only_reweights or policy.stop or policy.k1_plus_one is not None:
        return (yield from _worked_out(snapshot, policy, leaves, stats))
    # Only the IDF changes, and it follows from the counts and the field's mean.
    fetch_policy_stats.check_fields(snapshot.layout, policy)
    for leaf, found in leaves.items() if policy.idf.needs_mean else ():
        if found.counts and leaf.field not in stats.means and policy.covers(leaf.field):
            n = max([max(counts.scored) for counts in found.counts])
            if 2 * n > snapshot.totals[leaf.field].documents:
                stats.means[leaf.field] = yield from vocabulary.mean_idf(snapshot, leaf.field)
    weights: dict[Leaf, Weight] = {}
    fields: dict[str, _FieldIdfs] = {}
    for leaf, found in leaves.items():
        for counts in found.counts:
            if not (idfs := fields.get(leaf.field)):
                idfs = fields[leaf.field] = _FieldIdfs(snapshot, policy, leaf.field, stats)
            weight = idfs.weight(counts, found.similarity.factor, not leaf.uncertain)
            weights[leaf] = _higher(weights[leaf], weight) if leaf in weights else weight
    return weights


class _FieldIdfs:
    """In plain floats: for the few terms of a query, NumPy would cost more than the arithmetic."""

    def __init__(self, snapshot: Snapshot, policy: Policy, field: str, stats: PolicyStats) -> None:
        self.N = float(snapshot.totals[field].documents)
        self.idf = policy.idf if policy.covers(field) else idf.lucene
        self.mean, *self.ends = [
            some.means[field].value if field in some.means else math.nan
            for some in (stats, *stats.erring())
        ]

    def weight(self, counts: Counts, factor: float, tight: bool) -> Weight:
        N, engine, ours, erring = self.N, 0.0, 0.0, [0.0] * len(self.ends)
        for n in map(float, counts.scored):
            engine += factor * idf.lucene(n, N)
            ours += factor * self.idf(n, N, self.mean)
            for at, end in enumerate(self.ends):
                erring[at] += factor * self.idf(n, N, end)
        alone = engine
        if counts.sent != counts.scored:
            alone = sum(factor * idf.lucene(float(n), N) for n in counts.sent)
        return Weight(alone, engine, ours, tight, min(counts.sent), None, erring)


def _worked_out(
    snapshot: Snapshot, policy: Policy, leaves: dict[Leaf, LeafStats], stats: PolicyStats
) -> Plan[dict[Leaf, Weight]]:
    cases = [(leaf, found.similarity, c) for leaf, found in leaves.items() for c in found.counts]
    labels = [
        Label(leaf.field, token, len(leaf.tokens) == 1)
        for leaf, _, counts in cases
        for token in leaf.tokens or ("a group of terms",) * len(counts.sent)
    ]
    owners = [case for case, (_, _, counts) in enumerate(cases) for _ in counts.sent]
    scored = [n for _, _, counts in cases for n in counts.scored]
    sent = [n for _, _, counts in cases for n in counts.sent]
    terms = terms_for(snapshot, labels, scored, [cases[case][1] for case in owners])
    yield from fetch_policy_stats.for_terms(snapshot, policy, terms, stats)
    engine, ours = term_weights(terms, policy, stats)
    erring = [term_weights(terms, policy, end)[1] for end in stats.erring()]
    alone = engine
    if sent != scored:
        alone = terms.boost * idf.lucene(np.array(sent, dtype=np.float64), terms.N)
    sums = [
        np.bincount(owners, column).tolist() for column in (alone, engine, ours, *erring) if owners
    ]
    changes: dict[str, TfChange | None] = {}
    weights: dict[Leaf, Weight] = {}
    for (leaf, similarity, counts), own, its, mine, *if_mean_errs in zip(cases, *sums, strict=True):
        if leaf.field not in changes and not policy.only_reweights:
            changes[leaf.field] = yield from _tf_change(
                snapshot, policy, leaf.field, similarity, stats
            )
        weight = Weight(
            own,
            its,
            mine,
            not leaf.uncertain,
            min(counts.sent),
            changes.get(leaf.field),
            if_mean_errs,
        )
        weights[leaf] = _higher(weights[leaf], weight) if leaf in weights else weight
    return weights


def terms_for(
    snapshot: Snapshot, labels: list[Label], n: Sequence[int], similarities: Sequence[Similarity]
) -> Terms:
    """Unboosted terms with these counts."""
    return Terms.of(
        labels,
        n=n,
        N=[snapshot.totals[label.field].documents for label in labels],
        boost=[similarity.factor for similarity in similarities],
        k1=[similarity.k1 for similarity in similarities],
    )


def term_weights(terms: Terms, policy: Policy, stats: PolicyStats) -> tuple[Floats, Floats]:
    """Boost times IDF: the engine's, and the policy's."""
    ours = boosts_of(terms, policy, stats) * idfs_of(terms, policy, stats)
    return terms.boost * idf.lucene(terms.n, terms.N), ours


def _higher(first: Weight, second: Weight) -> Weight:
    """A weight under which the leaf scores at least as it does under either."""
    ratio = max(weight.policy / weight.sent for weight in (first, second))
    sent = max(first.sent, second.sent)
    both_zero = first.tight and first.policy == second.policy == 0
    if (
        first.tf_change and first.sent != second.sent
    ):  # a script must know the weight to find the TF
        sent = (min if ratio > 0 else max)(first.sent, second.sent)
        return replace(first, sent=sent, policy=max(first.policy, second.policy), tight=False)
    return replace(first, sent=sent, policy=ratio * sent, tight=both_zero)


def _tf_change(
    snapshot: Snapshot, policy: Policy, field: str, similarity: Similarity, stats: PolicyStats
) -> Plan[TfChange | None]:
    if not policy.covers(field):
        return None
    k1, b, _ = similarity
    average, live = snapshot.totals[field].average, stats.live_counts.get(field)
    our_b = (b if policy.b is None else policy.b) if policy.tf.normalizes_length else 0.0
    return TfChange(
        k1,
        LengthNorm.of(b, average),
        policy.tf,
        k1 if policy.k1 is None else policy.k1,
        LengthNorm.of(our_b, (live.average_length or average) if live else average),
        policy.lengths == "exact",
        (yield from term_stats.length_field(snapshot, field)),
    )
