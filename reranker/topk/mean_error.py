"""Whether an order holds across the error of an estimated vocabulary mean."""

from contextlib import suppress
from functools import partial

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.errors import BudgetError, UnsupportedError
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import Key, key_of
from reranker.topk.candidate import Candidate
from reranker.topk.ranked import Asking, Prepared, Ranked, ranked
from reranker.topk.scorer import Scorer
from reranker.topk.weighted_body import scoring_keys
from reranker.topk.weighted_query import weighted


def order_holds(prepared: Prepared, found: Ranked) -> Plan[bool]:
    """A score moves one way with each mean, so the ends of the errors are the hardest cases."""
    scorer, stats = found.scorer, found.scorer.query.stats
    if not stats.has_estimates:
        return True
    ends = stats.erring()
    if (seen := _among_the_seen(prepared, found, len(ends))) is not None:
        return seen
    try:
        pages = yield from together([_page_at(end, prepared, scorer) for end in ends])
    except (BudgetError, UnsupportedError):
        return False
    return all(page == _keys(found.page) for page in pages)


def _page_at(end: PolicyStats, prepared: Prepared, scorer: Scorer) -> Plan[list[Key]]:
    """No score of it is returned, so where the engine orders the page, its word will do."""
    snapshot, request = scorer.snapshot, prepared.request
    if request.is_finished_by_engine:
        with suppress(UnsupportedError):
            query = yield from weighted(snapshot, scorer.policy, prepared.query, end)
            body, _ = yield from scoring_keys(snapshot, prepared, query)
            body |= request.part(("sort", "collapse", "from", "size"))
            return [*map(key_of, (yield from snapshot.hits(body)))]
    return _keys((yield from ranked(snapshot, prepared, scorer.policy, Asking(), end)).page)


def _among_the_seen(prepared: Prepared, found: Ranked, ends: int) -> bool | None:
    """What the hits at hand tell, as they mostly do. None if they leave it open."""
    query, request, top = found.scorer.query, prepared.request, found.top
    if not ends:
        return False
    if request.is_finished_by_engine or request.min_score is not None:
        return None
    if query.keeps_order and all(mean.value > mean.error for mean in query.stats.means.values()):
        return True
    if not all(len(c.if_mean_errs) == ends for c in [*top.best, *top.seen.values()]):
        return None
    for end in range(ends):
        order = sorted(top.seen.values(), key=partial(_rank_key, end))
        if _keys(order[request.offset : len(top.best)]) != _keys(found.page):
            return False
    return top.is_ahead_of(query.most_if_means_err(top.unseen)) or None


def _rank_key(end: int, candidate: Candidate) -> tuple[float, float]:
    return -candidate.if_mean_errs[end], -candidate.engine_score


def _keys(candidates: list[Candidate]) -> list[Key]:
    return [key_of(candidate.hit) for candidate in candidates]
