"""`rerank`, `search` and `search_many`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Unpack

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.errors import InputError
from reranker.operations.arguments import Target, listed
from reranker.operations.garbage import collecting_rarely
from reranker.query.body import CONTEXT, BodyOptions, Query, Search
from reranker.scoring.policy import Policy, PolicyLike, as_policy
from reranker.scoring.ranking import Ranking
from reranker.stats.consistency import with_consistent_stats
from reranker.stats.snapshot import Snapshot
from reranker.topk import hybrid_page, reranking
from reranker.topk import search as searches
from reranker.topk.hybrid import is_hybrid

_SEARCHES_PER_BATCH = 100


class SearchOptions(BodyOptions, total=False):
    unmatched: bool | None
    window: int | None
    routing: str | None
    preference: str | None


def rerank(
    target: Target, response: Any, policy: PolicyLike, *, query: Query | None = None
) -> Plan[Ranking]:
    """Reorders a response's hits, and fetches what the policy needs and the response lacks.

    `query` is the clause, or the whole body, that the response came from. It is needed where the
    response has no explanations, and for nested clauses and scripts over `_score`.
    """
    request = None
    if query is not None:
        query = yield from searches.rendered(query)
        if isinstance(query, Mapping) and query.keys() & {"query", "retriever"}:
            query = {key: value for key, value in query.items() if key in reranking.SCORING_KEYS}
        request = target.request(query, {})
    return (yield from reranking.rerank(target.index_cache, response, as_policy(policy), request))


def search(
    target: Target,
    /,
    query: Query,
    policy: PolicyLike = "clipped",
    **options: Unpack[SearchOptions],
) -> Plan[Ranking]:
    """The true top of the whole index under the policy.

    `query` is text, a clause, a whole body or a search template. `options` are keys of a search
    body, such as `size`, `from_`, `source` and `highlight`, and also `routing`, `preference` and
    `unmatched`. With `window`, only so many of the engine's hits are reranked, and the result is
    marked as not exact.
    """
    return _search(target, query, policy, options, batched=False)


def search_many(
    target: Target,
    /,
    queries: Iterable[Query],
    policy: PolicyLike = "clipped",
    **options: Unpack[SearchOptions],
) -> Plan[list[Ranking]]:
    """`search` for each query, sent in batches."""
    plans = [_search(target, query, policy, options, batched=True) for query in listed(queries)]
    rankings: list[Ranking] = []
    with collecting_rarely():
        for start in range(0, len(plans), _SEARCHES_PER_BATCH):
            rankings += yield from together(plans[start : start + _SEARCHES_PER_BATCH])
    return rankings


def _search(
    target: Target, query: Query, policy: PolicyLike, options: Mapping[str, Any], *, batched: bool
) -> Plan[Ranking]:
    body = dict(options)
    unmatched, window = body.pop("unmatched", None), body.pop("window", None)
    routing = _text("routing", body.pop("routing", None))
    preference = _text("preference", body.pop("preference", None))
    request = target.request((yield from searches.rendered(query)), body, window)
    return (
        yield from with_consistent_stats(
            target.index_cache,
            partial(_attempt, request, as_policy(policy, unmatched=unmatched), batched),
            routing,
            preference,
            context=request.part(CONTEXT),
            pit=_text("A pit's id", request.body.get("pit", {}).get("id")),
        )
    )


def _attempt(request: Search, policy: Policy, batched: bool, snapshot: Snapshot) -> Plan[Ranking]:
    search = hybrid_page.search if is_hybrid(request, snapshot.layout) else searches.search
    return search(snapshot, request, policy, batched=batched)


def _text(what: str, value: Any) -> str | None:
    if not (value is None or isinstance(value, str)):
        raise InputError(f"{what} must be text, not {value!r:.80}.")
    return value
