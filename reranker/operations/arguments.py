"""The arguments that operations share."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from reranker.errors import InputError
from reranker.query.body import Query, Search
from reranker.scoring.policy import Policy, PolicyLike, as_policy
from reranker.stats.index_cache import IndexCache

Queries: TypeAlias = Mapping[str, Query] | Iterable[Query]

POLICIES = ("raw", "clipped", "epsilon")


class Target:
    """One index, alias or pattern, and the settings that all calls on it share."""

    def __init__(self, index: str, field: str | None, budget: int, exact_tokens: int) -> None:
        if not isinstance(index, str) or not index.strip():
            raise InputError(f"index must be a name, an alias or a pattern, not {index!r}.")
        if type(exact_tokens) is not int:
            raise InputError(f"exact_tokens must be a whole number, not {exact_tokens!r}.")
        if not isinstance(field, str | None):
            raise InputError(f"field must be the name of one field, not {field!r}.")
        self.index_cache = IndexCache(index, exact_tokens)
        self.field, self.budget = field, budget

    def request(
        self, query: Query, options: Mapping[str, Any], window: int | None = None
    ) -> Search:
        return Search.of(query, options, self.field, window, self.budget)


def listed(values: Iterable[Any] | PolicyLike) -> list[Any]:
    """A lone value is a list of one, not a list of its letters or keys."""
    alone = isinstance(values, str | Mapping) or not isinstance(values, Iterable)
    return [values] if alone else list(values)  # type: ignore[arg-type]


def by_id(queries: Queries) -> dict[str, Query]:
    if isinstance(queries, Mapping):
        return {str(id_): query for id_, query in queries.items()}
    return {str(number): query for number, query in enumerate(listed(queries), 1)}


def as_policies(policies: Iterable[PolicyLike], unmatched: bool | None = None) -> list[Policy]:
    return [as_policy(policy, unmatched=unmatched) for policy in listed(policies)]
