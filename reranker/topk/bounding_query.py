"""A query that has the engine choose candidates under a policy, and what its scores prove."""

import math
import time
from dataclasses import dataclass, field, replace

from reranker.cluster.plan import Json, Plan
from reranker.errors import LimitError, UnsupportedError
from reranker.limits import MAX_TEXT_CLAUSES
from reranker.query.parser import (
    NOTHING,
    Clause,
    DisMax,
    Leaf,
    Opaque,
    Parser,
    Wrapped,
    descendants,
)
from reranker.scoring.labels import Label
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import Verified
from reranker.stats import fetch_policy_stats, term_stats
from reranker.stats.snapshot import IndexChanged, Snapshot, is_never
from reranker.stats.term_stats import Analysis, Text
from reranker.topk.rewriter import TINY, Rewriter, Unbounded, as_given
from reranker.topk.score_ratio import most_gain
from reranker.topk.weights import Weight, weigh

MARGIN = 1e-5  # relative, for the engine's float32 arithmetic
ZERO = TINY * 2**20  # below this, a picker's score is made of TINY terms alone
COMMON = 0.1  # the share of documents past which a term's weight is sensitive to its count


@dataclass(frozen=True)
class Shortlist:
    """The documents with a rare term. No other can score above the ceiling."""

    filter: Json
    ceiling: float
    most: int


@dataclass
class BoundingQuery:
    """Each match's policy score is at most `gain * (its score under query - shift)`."""

    query: Json
    original: Json  # whose explanation the policy rescores
    policy_stats: PolicyStats = field(default_factory=PolicyStats)
    shift: float = 0.0
    gain: float = 1.0
    tight: bool = False  # not at most, but equal
    same_order: bool = False  # the policy's order is the engine's
    zeros_in_order: bool = False  # so is its order among the documents that score 0
    scripted: bool = False
    scales: dict[tuple[str, str], float] | None = None  # if its own explanation serves
    shortlist: Shortlist | None = None
    terms: dict[Label, int] = field(default_factory=dict)  # those that it weights, with their n
    assumed: dict[Text, Analysis] = field(default_factory=dict)
    spares: dict[int, int] = field(default_factory=dict)  # by k: how many more its proof took
    made_at: float = field(default_factory=time.monotonic)

    def ceiling(self, score: float) -> float:
        """The most that the policy can give a document that the picker scores so."""
        return self.gain * (score * (1 + MARGIN) + ZERO) - self.shift * (1 - MARGIN)

    def score_for(self, policy_score: float, side: int = -1) -> float:
        """The picker's score for a policy score, rounded down (or up) past all doubt."""
        exact = policy_score / self.gain + self.shift
        return exact + side * (MARGIN * (abs(exact) + self.shift) + ZERO)

    def reaching(self, policy_score: float, side: int = -1) -> Json:
        """A filter for the documents that may reach a score, or with side 1, that pass it."""
        least = self.score_for(policy_score, side)
        if least <= 0:
            return self.original
        short = self.shortlist and policy_score > self.shortlist.ceiling
        return {
            "function_score": {
                "query": self.shortlisted if short else self.query,
                "min_score": least,
            }
        }

    @property
    def shortlisted(self) -> Json:
        if self.shortlist is None:
            return self.query
        return {"bool": {"must": self.query, "filter": self.shortlist.filter}}

    def confirm(self, snapshot: Snapshot, verified: Verified) -> Plan[None]:
        """Checks the counts that weighted the query against those that scored the hits.

        `View` has compared the fields' totals. A term that is in no hit shows no count, so a
        cached one is read again if it matters: for a common term, or in a field not seen at all.
        """
        if not self.assumed:
            return
        terms = verified.forest.terms
        seen: dict[tuple[str, str], set[float]] = {}
        for label, n in set(zip(terms.labels, terms.n.tolist(), strict=True)):
            seen.setdefault(label[:2], set()).add(n)
        fields = {field for field, _ in seen}
        doubted = []
        for text, analysis in self.assumed.items():
            unseen = {t: n for t, n in analysis.doc_freq.items() if (text.field, t) not in seen}
            shown = analysis.doc_freq.keys() - unseen
            unblended = self.scales is not None or self.tight
            if unblended and any(analysis.doc_freq[t] not in seen[text.field, t] for t in shown):
                raise IndexChanged
            common = any(n > COMMON * analysis.documents for n in unseen.values())
            if analysis.read_at < self.made_at and (common or text.field not in fields):
                doubted.append(text)
        again = (yield from term_stats.analyses(snapshot, doubted, fresh=True)) if doubted else {}
        if any(now.doc_freq != self.assumed[text].doc_freq for text, now in again.items()):
            raise IndexChanged
        self.assumed = {}


def bounding_query_for(snapshot: Snapshot, policy: Policy, query: Json) -> Plan[BoundingQuery]:
    if policy.scores_as_engine:
        return BoundingQuery(query, query, tight=True, same_order=True, scales={})
    key = policy, repr(query)
    kept: BoundingQuery | None = snapshot.known.recent.get(key)
    if kept and all(term_stats.is_reusable(snapshot, known) for known in kept.assumed.values()):
        term_stats.witness(snapshot, kept.assumed)
        return replace(kept, policy_stats=kept.policy_stats.copy(), made_at=time.monotonic())
    bounding_query, lasting = yield from _built(snapshot, policy, query)
    if lasting and bounding_query.assumed and not snapshot.partial and policy.counts != "live":
        snapshot.known.keep(
            key, replace(bounding_query, policy_stats=bounding_query.policy_stats.copy())
        )
    return bounding_query


def _built(snapshot: Snapshot, policy: Policy, query: Json) -> Plan[tuple[BoundingQuery, bool]]:
    """The picker, and whether the counts that it assumes are all that it rests on."""
    bounding_query = BoundingQuery(query, query)
    tree, bounding_query.assumed = yield from _parsed(snapshot, query, policy)
    clauses = list(descendants(tree))
    leaves = [clause for clause in clauses if isinstance(clause, Leaf)]
    hidden = [clause for clause in clauses if isinstance(clause, Opaque) and not clause.constant]
    if policy.stop:
        if hidden or any(leaf.phrase for leaf in leaves):
            raise UnsupportedError(
                "Stop words can only be dropped from term, match and multi_match queries "
                "without synonyms or phrases. Remove them from the query itself."
            )
        query = bounding_query.original = bounding_query.query = as_given(tree)
    weights = yield from weigh(
        snapshot, policy, leaves, bounding_query.assumed, bounding_query.policy_stats
    )
    bounding_query.terms = {
        Label(leaf.text.field, leaf.tokens[0]): weight.doc_freq
        for leaf, weight in weights.items()
        if not leaf.phrase
    }
    gains = {}
    for clause in hidden:
        gains[clause] = yield from most_gain(snapshot, policy, clause.query)
    rewriter = Rewriter(weights, gains)
    if not weights and hidden:
        bounding_query.gain, bounding_query.scales = max(gains.values()), {}
        return bounding_query, False
    try:
        if math.inf in gains.values():
            raise Unbounded
        bounding_query.query, bounding_query.shift = rewriter.write(tree)
    except Unbounded:
        bounding_query.gain, bounding_query.scales = math.inf, {}
        return bounding_query, False
    bounding_query.tight, bounding_query.scripted = rewriter.tight, rewriter.scripted
    bounding_query.zeros_in_order = not bounding_query.shift and not any(
        isinstance(c, Wrapped) and c.rest.get("boost_mode", "multiply") != "multiply"
        for c in clauses
    )
    only_terms = all(_only_terms(clause, weights, snapshot) for clause in clauses)
    # A shift can be undone only where the score is the plain sum of its leaves.
    undoable = not bounding_query.shift or (
        only_terms and not any(isinstance(c, DisMax) for c in clauses)
    )
    # Term vectors pass over a misspelt analyzer, so the engine must see the user's own query.
    if rewriter.only_scaled and undoable and "'analyzer'" not in repr(query):
        bounding_query.scales = rewriter.scales
    if only_terms:
        bounding_query.shortlist = _shortlist(weights)
        one_scale = rewriter.only_scaled and len(set(rewriter.scales.values())) == 1
        bounding_query.same_order = one_scale and not bounding_query.shift
    return bounding_query, not hidden


def _parsed(
    snapshot: Snapshot, query: Json, policy: Policy
) -> Plan[tuple[Clause, dict[Text, Analysis]]]:
    """The query's tree, without the policy's stop words, and the analysis of each of its texts."""
    texts: list[Text] = []
    Parser(snapshot.layout, lambda text: texts.append(text)).parse(query)
    if len(texts) > MAX_TEXT_CLAUSES:
        raise LimitError(f"A query can have at most {MAX_TEXT_CLAUSES:,} scoring text clauses.")
    analysed = yield from term_stats.analyses(snapshot, texts)
    stop: dict[str, set[str]] = {}
    for name in {text.field for text in texts} if policy.stop else ():
        stop[name] = yield from fetch_policy_stats.stop_tokens(snapshot, policy, name)
    return Parser(snapshot.layout, lambda text: analysed[text].tokens, stop).parse(query), analysed


def _only_terms(clause: Clause, weights: dict[Leaf, Weight], snapshot: Snapshot) -> bool:
    """Whether the clause brings no constant or factor of its own into the score."""
    match clause:
        case Leaf():
            return clause in weights or not term_stats.scores_constant(snapshot, clause.text.field)
        case Opaque():
            return clause.query == NOTHING or is_never(clause.query)
    return not isinstance(clause, Wrapped)


def _shortlist(weights: dict[Leaf, Weight]) -> Shortlist | None:
    rare = {leaf: w for leaf, w in weights.items() if w.policy > 0 and not w.saturated}
    rest = [(leaf, w) for leaf, w in weights.items() if leaf not in rare]
    if not (rare and rest) or any(w.saturation and not w.saturation.policy for _, w in rest):
        return None
    most = sum(weight.doc_freq for weight in rare.values())
    if most > max(weight.doc_freq for _, weight in rest) / 2:
        return None  # it would rule out too few to pay for its filter
    ceiling = sum(leaf.boost * max(w.policy, 0.0) for leaf, w in rest)
    doc_freq = {"bool": {"should": [leaf.query(1.0) for leaf in rare]}}
    return Shortlist(doc_freq, ceiling, most)
