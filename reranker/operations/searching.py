"""`rerank`, `search` and `search_many`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.operations.arguments import Target, listed
from reranker.query.body import Query
from reranker.scoring.policy import PolicyLike, as_policy
from reranker.scoring.ranking import Ranking
from reranker.stats.snapshot import with_consistent_stats
from reranker.topk import reranking
from reranker.topk import search as results

if TYPE_CHECKING:  # reports load Rich, so they are imported where they are made
    pass

_SEARCHES_PER_BATCH = 100


def rerank(
    target: Target, response: Any, policy: PolicyLike, *, query: Query | None = None
) -> Plan[Ranking]:
    """Reorders a response's hits, and fetches what the policy needs and the response lacks.

    A response without explanations needs `query`: the clause, or the whole body, that it
    came from.
    """
    if isinstance(query, Mapping) and "query" in query:
        query = {key: value for key, value in query.items() if key in reranking.SCORING_KEYS}
    request = None if query is None else target.request(query, {})
    return reranking.rerank(target.index_cache, response, as_policy(policy), request)


def search(
    target: Target,
    /,
    query: Query,
    policy: PolicyLike = "clipped",
    *,
    unmatched: bool | None = None,
    window: int | None = None,
    routing: str | None = None,
    preference: str | None = None,
    **options: Any,
) -> Plan[Ranking]:
    """The true top of the whole index under the policy.

    `query` is text, a clause or a whole body. `options` are keys of a search body, such as
    `size`, `from_`, `source` and `highlight`. With `window`, only so many of the engine's
    hits are reranked, and the result is marked as not exact.
    """
    attempt = partial(
        results.search,
        request=target.request(query, options, window),
        policy=as_policy(policy, unmatched=unmatched),
    )
    return with_consistent_stats(target.index_cache, attempt, routing, preference)


def search_many(
    target: Target, /, queries: Iterable[Query], policy: PolicyLike = "clipped", **options: Any
) -> Plan[list[Ranking]]:
    """`search` for each query, sent in batches."""
    plans = [search(target, query, policy, **options) for query in listed(queries)]
    rankings: list[Ranking] = []
    for start in range(0, len(plans), _SEARCHES_PER_BATCH):
        rankings += yield from together(plans[start : start + _SEARCHES_PER_BATCH])
    return rankings
