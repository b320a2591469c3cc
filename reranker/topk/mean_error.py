"""Whether an order holds across the error of an estimated vocabulary mean."""

from reranker.cluster.plan import Plan
from reranker.errors import BudgetError, UnsupportedError
from reranker.scoring.rescoring import Key, key_of
from reranker.topk.ranked import Asking, Prepared, Ranked, ranked
from reranker.topk.scorer import Candidate


def order_holds(prepared: Prepared, found: Ranked) -> Plan[bool]:
    """A score moves one way with each mean, so the ends of the errors are the hardest cases."""
    scorer = found.scorer
    if all(mean.exact for mean in scorer.query.stats.means.values()):
        return True
    if _holds_among_the_seen(prepared, found):
        return True
    for stats in scorer.erring_means:
        try:
            other = yield from ranked(scorer.snapshot, prepared, scorer.policy, Asking(), stats)
        except (BudgetError, UnsupportedError):
            return False
        if _keys(other.page) != _keys(found.page):
            return False
    return bool(scorer.erring_means)


def _holds_among_the_seen(prepared: Prepared, found: Ranked) -> bool:
    """True if the hits at hand settle it, as they mostly do."""
    query, request, top = found.scorer.query, prepared.request, found.top
    means = query.stats.means.values()
    simple = request.by_score_alone and not request.rescorers and request.min_score is None
    if not (simple and found.scorer.erring_means) or any(m.value <= m.error for m in means):
        return False
    if query.keeps_order:
        return True
    ends = len(found.scorer.erring_means)
    if not all(len(c.if_mean_errs) == ends for c in [*top.best, *top.seen.values()]):
        return False
    # No score grows faster than the mean does.
    unseen = top.unseen * (1 + max(mean.error / mean.value for mean in means))
    for end in range(ends):
        order = sorted(top.seen.values(), key=lambda c: (-c.if_mean_errs[end], -c.engine_score))
        if _keys(order[: len(top.best)]) != _keys(top.best):
            return False
        if top.best and unseen >= top.best[-1].if_mean_errs[end]:
            return False
    return True


def _keys(candidates: list[Candidate]) -> list[Key]:
    return [key_of(candidate.hit) for candidate in candidates]
