"""`audit` and `sweep`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from reranker.cluster.plan import Plan
from reranker.errors import InputError
from reranker.operations.arguments import POLICIES, Queries, Target, as_policies, by_id, listed
from reranker.operations.garbage import collecting_rarely
from reranker.scoring.policy import PolicyLike
from reranker.stats.consistency import with_consistent_stats

if TYPE_CHECKING:  # reports load Rich, so they are imported where they are made
    from reranker.audit.findings import Audit
    from reranker.comparison.analysis.evaluation import Judgements
    from reranker.comparison.variant import TemplateLike
    from reranker.sweep.tuning import Sweep

SWEPT = ("lucene", *POLICIES)
K1S, BS = (0.6, 0.9, 1.2, 1.5, 2.0), (0.3, 0.45, 0.6, 0.75, 0.9)


def audit(
    target: Target,
    field: str | None = None,
    policies: Iterable[PolicyLike] = POLICIES,
    *,
    topic: str | None = None,
) -> Plan["Audit"]:
    """The saturated terms of one field, or of all that BM25 scores, and what to try.

    It lists the documents that lack `topic`, or else the saturated terms that look like one.
    """
    from reranker.audit.survey import audit

    attempt = partial(audit, field=field, policies=as_policies(policies), topic=topic)
    return with_consistent_stats(target.index_cache, attempt)


def sweep(
    target: Target,
    queries: Queries,
    judgements: "Judgements",
    policies: Iterable[PolicyLike] = SWEPT,
    *,
    k1: Iterable[float] = K1S,
    b: Iterable[float] = BS,
    template: "TemplateLike | None" = None,
    params: Mapping[str, Iterable[float] | float] | None = None,
    measure: str = "ndcg",
    size: int = 10,
    holdout: float = 0.5,
    window: int | None = None,
    progress: Callable[[int], None] = lambda done: None,
) -> Plan["Sweep"]:
    """Scores the queries under every policy, k1 and b, and tests the best on held-out ones.

    Text goes into `template`. `params` has the values to try in each of its numeric slots, of
    which the first is the one in use today.
    """
    from reranker.comparison.variant import as_template
    from reranker.sweep.grid import Grid
    from reranker.sweep.sweeping import sweep

    if not isinstance(params, Mapping | None):
        raise InputError(f"params maps each slot to its values, not {params!r:.80}.")
    grid = Grid(
        as_policies(policies),
        listed(k1),
        listed(b),
        None if template is None else as_template(template),
        {slot: listed(values) for slot, values in (params or {}).items()},  # type: ignore[arg-type]
    )
    plan = sweep(
        target.index_cache,
        partial(target.request, options={"size": size, "_source": False}, window=window),
        by_id(queries),
        judgements,
        grid,
        measure=measure,
        holdout=holdout,
        progress=progress,
    )
    with collecting_rarely():
        return (yield from plan)
