"""What a policy does to each of a query's terms, worked out before the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reranker.cluster.plan import Json, Plan
from reranker.query.parser import Leaf
from reranker.scoring import idf
from reranker.scoring.forest import Terms
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import boosts_of, idfs_of
from reranker.stats import fetch_policy_stats, term_stats
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_stats import Analysis, Similarity, Text

ROUNDING = 9 / 8  # an exact length is at most this times the stored one


@dataclass(frozen=True)
class Norm:
    """BM25's `k1 * (1 - b + b * length / average)`, as `base + slope * length`."""

    base: float
    slope: float

    @staticmethod
    def of(k1: float, b: float, average: float) -> "Norm":
        return Norm(k1 * (1 - b), k1 * b / average)


@dataclass(frozen=True)
class Saturation:
    """How the policy's share of a term's weight relates to the engine's, in one field."""

    engine: Norm
    policy: Norm | None  # None: no saturation, as in TF-IDF
    exact: bool
    length_field: str | None

    def ratios(self) -> tuple[float, float]:
        """The least and most that the policy's norm can be, as multiples of the engine's."""
        if self.policy is None:
            return 0.0, math.inf
        most_slope = self.policy.slope * (ROUNDING if self.exact else 1)
        pairs = [
            (self.policy.base, self.engine.base),
            (self.policy.slope, self.engine.slope),
            (most_slope, self.engine.slope),
        ]
        ratios = [ours / theirs if theirs else math.inf for ours, theirs in pairs if ours or theirs]
        # With k1 = 0 the engine's score tells nothing of the frequency.
        return (min(ratios), max(ratios)) if self.invertible else (0.0, math.inf)

    @property
    def invertible(self) -> bool:
        return bool(self.engine.base or self.engine.slope)


@dataclass(frozen=True)
class Weight:
    """The most that a leaf of boost 1 can score, under the engine and under the policy."""

    engine: float
    policy: float
    doc_freq: int  # documents with its rarest token
    saturated: bool
    saturation: Saturation | None  # None where the policy leaves it alone


def weigh(
    snapshot: Snapshot,
    policy: Policy,
    leaves: Sequence[Leaf],
    analysed: dict[Text, Analysis],
    policy_stats: PolicyStats,
) -> Plan[dict[Leaf, Weight]]:
    """The weight of each leaf that can score as BM25. The rest are constants, or match nothing."""
    held = [leaf for leaf in leaves if all(analysed[leaf.text].doc_freq[t] for t in leaf.tokens)]
    similarities: dict[str, Similarity] = {}
    for field in dict.fromkeys(leaf.text.field for leaf in held):
        tokens = [token for leaf in held if leaf.text.field == field for token in leaf.tokens]
        if found := (yield from term_stats.similarity(snapshot, field, tokens)):
            similarities[field] = found
    held = [leaf for leaf in held if leaf.text.field in similarities]
    rows = [(at, leaf, token) for at, leaf in enumerate(held) for token in leaf.tokens]
    n = [analysed[leaf.text].doc_freq[token] for _, leaf, token in rows]
    labels = [Label(leaf.text.field, token, not leaf.phrase) for _, leaf, token in rows]
    engine, ours = yield from term_weights(snapshot, policy, labels, n, similarities, policy_stats)
    owners = [at for at, _, _ in rows]
    saturations = {}
    for field, found in similarities.items():
        saturations[field] = yield from saturation(snapshot, policy, field, found, policy_stats)
    weights = {}
    sums = [np.bincount(np.array(owners, np.intp), column).tolist() for column in (engine, ours)]
    for leaf, theirs, mine in zip(held, *sums, strict=True):
        analysis = analysed[leaf.text]
        doc_freq = min(analysis.doc_freq[token] for token in leaf.tokens)
        saturated = 2 * doc_freq >= analysis.documents
        weights[leaf] = Weight(theirs, mine, doc_freq, saturated, saturations[leaf.text.field])
    return weights


def term_weights(
    snapshot: Snapshot,
    policy: Policy,
    labels: list[Label],
    n: Sequence[int] | Floats,
    similarities: dict[str, Similarity],
    policy_stats: PolicyStats,
) -> Plan[tuple[Floats, Floats]]:
    """Boost times IDF for unboosted terms: the engine's, and the policy's."""
    fields = [label.field for label in labels]
    terms = Terms.of(
        labels,
        n=n,
        N=[snapshot.totals[field][0] for field in fields],
        boost=[similarities[field].factor for field in fields],
        k1=[similarities[field].k1 for field in fields],
    )
    yield from fetch_policy_stats.for_terms(snapshot, policy, terms, policy_stats)
    ours = boosts_of(terms, policy, policy_stats) * idfs_of(terms, policy, policy_stats)
    return terms.boost * idf.lucene(terms.n, terms.N), ours


def saturation(
    snapshot: Snapshot,
    policy: Policy,
    field: str,
    similarity: Similarity,
    policy_stats: PolicyStats,
) -> Plan[Saturation | None]:
    if policy.only_reweights:
        return None
    k1, b, _ = similarity
    average = snapshot.totals[field][1]
    engine, ours = Norm.of(k1, b, average), None
    if policy.name != "tfidf":
        census = policy_stats.live_counts.get(field)
        ours = Norm.of(
            k1 if policy.k1 is None else policy.k1,
            b if policy.b is None else policy.b,
            (census.average_length or average) if census else average,
        )
    counter = yield from term_stats.length_field(snapshot, field)
    return Saturation(engine, ours, policy.lengths == "exact", counter)


# The engine's score is `top * x`, where x = freq / (freq + norm). Scaling the norm by `ratio`
# needs x alone.
_BY_RATIO = """
double x = Math.min(_score / params.top, 1.0);
double share = x / Math.max(x + params.ratio * (1 - x), 1e-30);
return Math.max(params.shift + params.weight * share, 0.0);
"""
# With the length at hand, x gives back the frequency, and any formula can follow.
_BY_LENGTH = """
double x = _score / params.top;
int exact = 0;
for (def part : doc[params.field]) { exact += (int) part; }
int spare = (int) Math.max(exact - 24, 0);
int stored = exact - spare % (1 << (int) Math.max(28 - Integer.numberOfLeadingZeros(spare), 0));
double freq = x / Math.max(1 - x, 1e-9) * (params.base + params.slope * stored);
if (params.whole) { freq = Math.max(Math.rint(freq), 1); }
double norm = params.ourBase + params.ourSlope * (params.exact ? exact : stored);
double share = params.saturates ? freq / (freq + norm) : freq;
return Math.max(params.shift + params.weight * share, 0.0);
"""


def script(leaf: Leaf, weight: Weight) -> tuple[Json, float, bool] | None:
    """A query that scores the leaf at least as the policy does, plus a shift, if there is one.

    The engine refuses a negative score, hence the shift. The flag says that it scores just so.
    """
    ours, saturation = leaf.boost * weight.policy, weight.saturation
    shift = max(-ours, 0.0)
    params: Json = {"top": weight.engine, "weight": ours, "shift": shift}
    if saturation and saturation.length_field and saturation.invertible:
        engine, norm = saturation.engine, saturation.policy or saturation.engine
        source, tight = _BY_LENGTH, True
        params |= {"field": saturation.length_field, "base": engine.base, "slope": engine.slope}
        params |= {"ourBase": norm.base, "ourSlope": norm.slope, "exact": saturation.exact}
        params |= {"whole": not leaf.phrase, "saturates": saturation.policy is not None}
    elif saturation and saturation.policy is None:
        return None
    else:
        least, most = saturation.ratios() if saturation else (1.0, 1.0)
        source, tight = _BY_RATIO, most <= least * (1 + 1e-7)
        params["ratio"] = min(least if ours > 0 else most, 1e30)
    scripted = {"query": leaf.query(1.0), "script": {"source": source, "params": params}}
    return {"script_score": scripted}, shift, tight
