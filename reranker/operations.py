"""What `Reranker` and `AsyncReranker` do, written once as plans."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.errors import InputError
from reranker.scoring.policy import Policy, PolicyLike, as_policy
from reranker.scoring.ranking import Ranking
from reranker.search import reranking, results
from reranker.search.catalog import Catalog
from reranker.search.request import Query, Search
from reranker.search.view import steadily

if TYPE_CHECKING:  # reports load Rich, so they are imported where they are made
    from reranker.comparison.evaluation import Judgements
    from reranker.reports.report import Report
    from reranker.tools.audit import Audit
    from reranker.tools.explain import Explanation
    from reranker.tools.export import Export
    from reranker.tools.sweep import Sweep

Queries: TypeAlias = Mapping[str, Query] | Iterable[Query]

POLICIES = ("raw", "clipped", "epsilon")
SWEPT = ("lucene", *POLICIES)
K1S, BS = (0.6, 0.9, 1.2, 1.5, 2.0), (0.3, 0.45, 0.6, 0.75, 0.9)
_SEARCHES_PER_BATCH = 100


class Operations:
    def __init__(self, index: str, field: str | None, budget: int, exact_tokens: int) -> None:
        if not isinstance(index, str) or not index.strip():
            raise InputError(f"index must be a name, an alias or a pattern, not {index!r}.")
        if type(exact_tokens) is not int:
            raise InputError(f"exact_tokens must be a whole number, not {exact_tokens!r}.")
        self.catalog = Catalog(index, exact_tokens)
        self.field, self.budget = field, budget

    def rerank(
        self, response: Any, policy: PolicyLike, *, query: Query | None = None
    ) -> Plan[Ranking]:
        """Reorders a response's hits, and fetches what the policy needs and the response lacks.

        A response without explanations needs `query`: the clause, or the whole body, that it
        came from.
        """
        if isinstance(query, Mapping) and "query" in query:
            query = {key: value for key, value in query.items() if key in reranking.SCORING_KEYS}
        request = None if query is None else self._request(query, {})
        return reranking.rerank(self.catalog, response, as_policy(policy), request)

    def search(
        self,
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
            request=self._request(query, options, window),
            policy=as_policy(policy, unmatched=unmatched),
        )
        return steadily(self.catalog, attempt, routing, preference)

    def search_many(
        self, /, queries: Iterable[Query], policy: PolicyLike = "clipped", **options: Any
    ) -> Plan[list[Ranking]]:
        """`search` for each query, sent in batches."""
        plans = [self.search(query, policy, **options) for query in _listed(queries)]
        rankings: list[Ranking] = []
        for start in range(0, len(plans), _SEARCHES_PER_BATCH):
            rankings += yield from together(plans[start : start + _SEARCHES_PER_BATCH])
        return rankings

    def compare(
        self,
        queries: Queries,
        policies: Iterable[PolicyLike] = POLICIES,
        *,
        size: int = 10,
        judgements: "Judgements | None" = None,
        documents: Iterable[str] = (),
        unmatched: bool | None = None,
        window: int | None = None,
        routing: str | None = None,
        progress: Callable[[int], None] = lambda done: None,
    ) -> Plan["Report"]:
        """The engine's top `size` beside each policy's, with the cause of every move.

        `queries` maps ids to queries; a plain list is numbered from 1. `documents` are ids whose
        exact ranks the report gives, however deep.
        """
        from reranker.comparison.analysis import analyse
        from reranker.comparison.gather import Comparing
        from reranker.reports.report import Report

        named = _by_id(queries)
        request = partial(self._request, options={"size": size}, window=window)
        comparing = Comparing(self.catalog, _policies(policies, unmatched), request, routing)
        judged = [str(id_) for query in named for id_ in (judgements or {}).get(query, ())]
        followed = [str(id_) for id_ in _listed(documents)]
        evidence = yield from comparing.evidence(named, followed, judged, progress)
        return Report(analyse(evidence, judgements))

    def explain(
        self,
        query: Query,
        id: str,
        policies: Iterable[PolicyLike] = POLICIES,
        *,
        unmatched: bool | None = None,
    ) -> Plan["Explanation"]:
        """One document's score, term by term, and its exact rank under each policy."""
        from reranker.comparison.gather import Comparing
        from reranker.tools.explain import explanation

        request = partial(self._request, options={"size": 1})
        comparing = Comparing(self.catalog, _policies(policies, unmatched), request, None)
        evidence = yield from comparing.evidence({"": query}, [str(id)], [], lambda done: None)
        return explanation(evidence, str(id))

    def audit(
        self,
        field: str | None = None,
        policies: Iterable[PolicyLike] = POLICIES,
        *,
        topic: str | None = None,
    ) -> Plan["Audit"]:
        """The saturated terms of one text field or of all, and what to try.

        It lists the documents that lack `topic`, or else the saturated terms that look like one.
        """
        from reranker.tools.audit import audit

        attempt = partial(audit, field=field, policies=_policies(policies), topic=topic)
        return steadily(self.catalog, attempt)

    def sweep(
        self,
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
        from reranker.tools.sweep import Grid, sweep

        texts = {}
        for id_, query in _by_id(queries).items():
            self._request(query, {"size": size}, window)
            if not isinstance(query, str):
                raise InputError(f"A sweep takes text queries, and {id_!r} is DSL. Use compare.")
            texts[id_] = query
        grid = Grid(_policies(policies), _listed(k1), _listed(b), measure, size, holdout, window)
        return steadily(
            self.catalog, lambda view: sweep(view, self.field, texts, judgements, grid, progress)
        )

    def export(
        self,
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
        from reranker.tools import export

        chosen = as_policy(policy, unmatched=unmatched)
        if query is None:
            return steadily(self.catalog, lambda view: export.similarity(view, self.field, chosen))
        request = self._request(query, {"size": size})
        return steadily(self.catalog, lambda view: export.weighted_query(view, request, chosen))

    def _request(
        self, query: Query, options: Mapping[str, Any], window: int | None = None
    ) -> Search:
        return Search.of(query, options, self.field, window, self.budget)


def _listed(values: Iterable[Any] | PolicyLike) -> list[Any]:
    """A lone value is a list of one, not a list of its letters or keys."""
    alone = isinstance(values, str | Mapping) or not isinstance(values, Iterable)
    return [values] if alone else list(values)  # type: ignore[arg-type]


def _by_id(queries: Queries) -> dict[str, Query]:
    if isinstance(queries, Mapping):
        return {str(id_): query for id_, query in queries.items()}
    return {str(number): query for number, query in enumerate(_listed(queries), 1)}


def _policies(policies: Iterable[PolicyLike], unmatched: bool | None = None) -> list[Policy]:
    return [as_policy(policy, unmatched=unmatched) for policy in _listed(policies)]
