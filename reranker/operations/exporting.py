"""`export`."""

from typing import TYPE_CHECKING

from reranker.cluster.plan import Plan
from reranker.operations.arguments import Target
from reranker.query.body import Query
from reranker.scoring.policy import PolicyLike, as_policy
from reranker.stats.consistency import with_consistent_stats

if TYPE_CHECKING:  # reports load Rich, so they are imported where they are made
    from reranker.export import Export


def export(
    target: Target,
    policy: PolicyLike,
    query: Query | None = None,
    *,
    size: int = 10,
    unmatched: bool | None = None,
) -> Plan["Export"]:
    """The requests that make the engine run the policy alone. It sends none of them.

    With a query, they are that query with its terms weighted. Without, they set up a
    scripted similarity for the field.
    """
    from reranker import export

    chosen = as_policy(policy, unmatched=unmatched)
    if query is None:
        return with_consistent_stats(
            target.index_cache, lambda snapshot: export.similarity(snapshot, target.field, chosen)
        )
    request = target.request(query, {"size": size})
    return with_consistent_stats(
        target.index_cache, lambda snapshot: export.weighted_query(snapshot, request, chosen)
    )
