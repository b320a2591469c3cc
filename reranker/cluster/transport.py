"""Runs plans on the user's client: `elasticsearch` or `opensearch-py`, blocking or async."""

import inspect
import random
import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import msgspec

from reranker.cluster.packing import answers
from reranker.cluster.plan import Alone, Json, Merged, Plan, Request, Step, T
from reranker.cluster.replies import BUSY, GATEWAY, complete, from_exception
from reranker.errors import EngineError, InputError

PAUSES = (0.25, 0.5, 1.0, 2.0, 4.0)  # seconds before each retry of a busy engine
_READING = ("_search", "_msearch", "_termvectors", "_mtermvectors")


class _Client:
    """The one call that differs between the clients."""

    def __init__(self, client: Any, *, asynchronous: bool) -> None:
        if not hasattr(client, "transport"):
            raise InputError(
                f"Expected an elasticsearch or opensearch-py client, not {type(client).__name__}."
            )
        if inspect.iscoroutinefunction(client.transport.perform_request) != asynchronous:
            right = "Reranker" if asynchronous else "AsyncReranker"
            raise InputError(f"Use {right} with a client of type {type(client).__name__}.")
        # From version 8, the elasticsearch client adds credentials above its transport.
        self._perform = getattr(client, "perform_request", client.transport.perform_request)

    def _call(self, request: Request) -> Any:
        headers, body = {"accept": "application/json"}, request.body
        if body is not None:
            lines = isinstance(body, bytes)
            headers["content-type"] = "application/x-ndjson" if lines else "application/json"
            if request.endpoint == "_search":  # the clients take ten times as long over it
                body = msgspec.json.encode(body)
        return self._perform(
            request.method, request.path, params=dict(request.params), headers=headers, body=body
        )


class Transport(_Client):
    def __init__(self, client: Any) -> None:
        super().__init__(client, asynchronous=False)

    def send(self, request: Request) -> Json:
        return self.run(_deliver(request))

    def run(self, plan: Plan[T]) -> T:
        steps = _steps(plan)
        resume: Callable[[], Request | float] = partial(next, steps)
        while True:
            try:
                step = resume()
            except StopIteration as end:
                result: T = end.value
                return result
            try:
                take: Callable[[Any], Any] = self._call if isinstance(step, Request) else time.sleep
                resume = partial(steps.send, take(step))
            except BaseException as error:  # Ctrl-C too: the plan may have a point in time to close
                resume = partial(steps.throw, error)


class AsyncTransport(_Client):
    def __init__(self, client: Any) -> None:
        super().__init__(client, asynchronous=True)

    async def run(self, plan: Plan[T]) -> T:
        from asyncio import sleep

        steps = _steps(plan)
        resume: Callable[[], Request | float] = partial(next, steps)
        while True:
            try:
                step = resume()
            except StopIteration as end:
                result: T = end.value
                return result
            try:
                reply = await (self._call(step) if isinstance(step, Request) else sleep(step))
                resume = partial(steps.send, reply)
            except BaseException as error:
                resume = partial(steps.throw, error)


def _deliver(request: Request) -> Plan[Json]:
    reply: Json = yield request
    return reply


def _steps(plan: Plan[T]) -> Generator[Request | float, Any, T]:
    """The calls and pauses that a plan comes down to."""
    resume: Callable[[], Step] = partial(next, plan)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(plan.send, (yield from _answered(step)))
        except GeneratorExit:
            raise
        except BaseException as error:
            resume = partial(plan.throw, error)


def _answered(step: Step) -> Generator[Request | float, Any, Any]:
    if isinstance(step, Request):
        return _retried(step)
    if isinstance(step, Merged):
        return _steps(_unmerged(step))
    return _steps(step.plan if isinstance(step, Alone) else answers(step.steps))


def _unmerged(step: Merged) -> Plan[Any]:
    (answer,) = yield from step.plan([step.share])
    return answer


def _retried(request: Request) -> Generator[Request | float, Any, Json]:
    for pause in PAUSES:
        try:
            return (yield from _once(request))
        except EngineError as error:
            reads = request.method == "GET" or request.endpoint in _READING
            if error.status not in BUSY + GATEWAY * reads:
                raise
        yield pause * random.uniform(0.75, 1.25)
    return (yield from _once(request))


def _once(request: Request) -> Generator[Request, Any, Json]:
    try:
        reply = yield request
    except Exception as error:
        raise from_exception(error, request.index) from error
    return complete(getattr(reply, "body", reply), request.index)
