"""`Reranker` and `AsyncReranker`: the same plans, run on a blocking or an async client."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from reranker.cluster.plan import Plan, T
from reranker.cluster.transport import AsyncTransport, Transport
from reranker.operations import comparing, exporting, searching, tuning
from reranker.operations.arguments import Target
from reranker.query.body import BUDGET
from reranker.stats.vocabulary import EXACT_TOKENS

P = ParamSpec("P")
Carrier = TypeVar("Carrier", Transport, AsyncTransport)


def _blocking(
    operation: Callable[Concatenate[Target, P], Plan[T]],
) -> Callable[Concatenate["Reranker", P], T]:
    @wraps(operation)
    def method(self: "Reranker", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.run(operation(self._target, *args, **kwargs))

    return method


def _awaitable(
    operation: Callable[Concatenate[Target, P], Plan[T]],
) -> Callable[Concatenate["AsyncReranker", P], Coroutine[Any, Any, T]]:
    @wraps(operation)
    async def method(self: "AsyncReranker", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.run(operation(self._target, *args, **kwargs))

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
        self._target = Target(index, field, budget, exact_tokens)


class Reranker(_Base[Transport]):
    """Reranks, searches and compares on one index, alias or pattern. Threads may share it."""

    _carrier = Transport
    rerank = _blocking(searching.rerank)
    search = _blocking(searching.search)
    search_many = _blocking(searching.search_many)
    compare = _blocking(comparing.compare)
    explain = _blocking(comparing.explain)
    audit = _blocking(tuning.audit)
    sweep = _blocking(tuning.sweep)
    export = _blocking(exporting.export)


class AsyncReranker(_Base[AsyncTransport]):
    """`Reranker` for `AsyncElasticsearch` and `AsyncOpenSearch`. Every method is awaited."""

    _carrier = AsyncTransport
    rerank = _awaitable(searching.rerank)
    search = _awaitable(searching.search)
    search_many = _awaitable(searching.search_many)
    compare = _awaitable(comparing.compare)
    explain = _awaitable(comparing.explain)
    audit = _awaitable(tuning.audit)
    sweep = _awaitable(tuning.sweep)
    export = _awaitable(exporting.export)
