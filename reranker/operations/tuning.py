"""`audit` and `sweep`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from reranker.cluster.plan import Plan
from reranker.errors import InputError
from reranker.operations.arguments import POLICIES, Target, as_policies, by_id, listed
from reranker.scoring.policy import PolicyLike
from reranker.stats.consistency import with_consistent_stats

if TYPE_CHECKING:  # reports load Rich, so they are imported where they are made
    from reranker.audit import Audit
    from reranker.comparison.analysis.evaluation import Judgements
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
    """The saturated terms of one text field or of all, and what to try.

    It lists the documents that lack `topic`, or else the saturated terms that look like one.
    """
    from reranker.audit import audit

    attempt = partial(audit, field=field, policies=as_policies(policies), topic=topic)
    return with_consistent_stats(target.index_cache, attempt)


def sweep(
    target: Target,
    queries: Mapping[str, str],
    judgements: "Judgements",
    policies: Iterable[PolicyLike] = SWEPT,
    *,
    k1: Iterable[float] = K1S,
    b: Iterable[float] = BS,
    measure: str = "ndcg",
    size: int = 10,
    holdout: float = 0.5,
    window: int | None = None,
    progress: Callable[[int], None] = lambda documents: None,
) -> Plan["Sweep"]:
    """Scores text queries under every policy, k1 and b, and tests the best on held-out ones."""
    from reranker.sweep.tuning import Grid, sweep

    texts = {}
    for id_, query in by_id(queries).items():
        target.request(query, {"size": size}, window)
        if not isinstance(query, str):
            raise InputError(f"A sweep takes text queries, and {id_!r} is DSL. Use compare.")
        texts[id_] = query
    grid = Grid(as_policies(policies), listed(k1), listed(b), measure, size, holdout, window)
    return with_consistent_stats(
        target.index_cache,
        lambda snapshot: sweep(snapshot, target.field, texts, judgements, grid, progress),
    )
