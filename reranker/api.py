"""`Reranker` and `AsyncReranker`: the same plans, run on a blocking or an async client."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args

from reranker.cluster.plan import Plan, T
from reranker.cluster.transport import AsyncTransport, Transport
from reranker.operations import comparing, exporting, searching, tuning
from reranker.operations.arguments import Target
from reranker.query.body import BUDGET
from reranker.stats.vocabulary import EXACT_TOKENS

P = ParamSpec("P")
Method = TypeVar("Method", bound=Callable[..., Any])
Carrier = TypeVar("Carrier", Transport, AsyncTransport)


def _described_as(operation: Callable[..., Any], method: Method) -> Method:
    """Gives the method the operation's name, text and arguments, and the result of its plan."""
    signature = inspect.signature(operation)
    _, *parameters = signature.parameters.values()
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    result = get_args(signature.return_annotation)[-1]
    result = getattr(result, "__forward_arg__", result)
    method.__name__ = method.__qualname__ = operation.__name__
    method.__doc__ = operation.__doc__
    method.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": result}
    vars(method)["__signature__"] = inspect.Signature([own, *parameters], return_annotation=result)
    return method


def _blocking(
    operation: Callable[Concatenate[Target, P], Plan[T]],
) -> Callable[Concatenate["Reranker", P], T]:
    def method(self: "Reranker", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transport.run(operation(self._target, *args, **kwargs))

    return _described_as(operation, method)


def _awaitable(
    operation: Callable[Concatenate[Target, P], Plan[T]],
) -> Callable[Concatenate["AsyncReranker", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncReranker", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transport.run(operation(self._target, *args, **kwargs))

    return _described_as(operation, method)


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
