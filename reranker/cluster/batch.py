"""Runs many plans side by side, so that their requests can share round trips."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, repeat
from typing import Any

from reranker.cluster.plan import Plan, Several, Step, T


def together(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Each plan's result. The first error is raised once the other plans have cleaned up."""
    if len(plans) == 1:
        return [(yield from plans[0])]
    results: list[Any] = [None] * len(plans)
    running: dict[int, Callable[[], Step]] = {i: partial(next, p) for i, p in enumerate(plans)}
    failure: BaseException | None = None
    while running:
        waiting: dict[int, Step] = {}
        told = failure
        for i, resume in running.items():
            try:
                waiting[i] = resume()
            except StopIteration as end:
                results[i] = end.value
            except BaseException as error:
                failure = failure or error
        outcomes: Iterator[Any] = repeat(failure)
        if waiting and failure is told:
            try:
                outcomes = _shared_out(waiting, (yield _joined(waiting)))
            except GeneratorExit:
                raise
            except BaseException as error:
                failure, outcomes = failure or error, repeat(error)
        running = {
            i: partial(plans[i].throw if isinstance(got, BaseException) else plans[i].send, got)
            for i, got in zip(waiting, outcomes, strict=False)
        }
    if failure:
        raise failure
    return results


def _joined(waiting: dict[int, Step]) -> Several:
    parts = (step.steps if isinstance(step, Several) else [step] for step in waiting.values())
    return Several([step for part in parts for step in part])


def _shared_out(waiting: dict[int, Step], outcomes: list[Any]) -> Iterator[Any]:
    rest = iter(outcomes)
    for step in waiting.values():
        yield list(islice(rest, len(step.steps))) if isinstance(step, Several) else next(rest)
