"""`Reranker` and `AsyncReranker`: the same plans, run on a blocking or an async client."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from reranker.cluster.plan import Plan, T
from reranker.cluster.transport import AsyncTransport, Transport
from reranker.operations import Operations
from reranker.search.request import BUDGET
from reranker.search.vocabulary import EXACT_TOKENS

P = ParamSpec("P")
Carrier = TypeVar("Carrier", Transport, AsyncTransport)


def _blocking(
    operation: Callable[Concatenate[Operations, P], Plan[T]],
) -> Callable[Concatenate["Reranker", P], T]:
    @wraps(operation)
    def method(self: "Reranker", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.run(operation(self._operations, *args, **kwargs))

    return method


def _awaitable(
    operation: Callable[Concatenate[Operations, P], Plan[T]],
) -> Callable[Concatenate["AsyncReranker", P], Coroutine[Any, Any, T]]:
    @wraps(operation)
    async def method(self: "AsyncReranker", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.run(operation(self._operations, *args, **kwargs))

    return method


class _Base(Generic[Carrier]):
    _carrier: type[Carrier]

    def __init__(
        self,
        client: Any,
        index: str,
        *,
        field: str | None = None,
        budget: int = BUDGET,
        exact_tokens: int = EXACT_TOKENS,
    ) -> None:
        """`client` is an `elasticsearch` or `opensearch-py` client.

        `field` is where text queries look. `budget` is the most hits that one proof may read. A
        field's vocabulary is read whole up to `exact_tokens` tokens, and sampled beyond.
        """
        self.index = index
        self._transport: Carrier = self._carrier(client)
        self._operations = Operations(index, field, budget, exact_tokens)


class Reranker(_Base[Transport]):
    """Reranks, searches and compares on one index, alias or pattern. Threads may share it."""

    _carrier = Transport
    rerank = _blocking(Operations.rerank)
    search = _blocking(Operations.search)
    search_many = _blocking(Operations.search_many)
    compare = _blocking(Operations.compare)
    explain = _blocking(Operations.explain)
    audit = _blocking(Operations.audit)
    sweep = _blocking(Operations.sweep)
    export = _blocking(Operations.export)


class AsyncReranker(_Base[AsyncTransport]):
    """`Reranker` for `AsyncElasticsearch` and `AsyncOpenSearch`. Every method is awaited."""

    _carrier = AsyncTransport
    rerank = _awaitable(Operations.rerank)
    search = _awaitable(Operations.search)
    search_many = _awaitable(Operations.search_many)
    compare = _awaitable(Operations.compare)
    explain = _awaitable(Operations.explain)
    audit = _awaitable(Operations.audit)
    sweep = _awaitable(Operations.sweep)
    export = _awaitable(Operations.export)
