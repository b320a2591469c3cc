"""Runs many plans side by side, so that their requests share round trips."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from reranker.cluster.plan import Alone, Json, Plan, Request, T
from reranker.cluster.replies import complete
from reranker.cluster.transport import BUSY
from reranker.errors import EngineError

# One round trip carries no more than this, to bound its memory here and in the cluster.
MOST_REQUESTS = 100
MOST_HITS = 2_000

_Resume = Callable[[], Request | Alone]


def together(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Each plan's result. The first error is raised once the other plans have cleaned up."""
    if len(plans) == 1:
        return [(yield from plans[0])]
    results: list[Any] = [None] * len(plans)
    running: dict[int, _Resume] = {i: partial(next, plan) for i, plan in enumerate(plans)}
    failure: BaseException | None = None
    while running:
        waiting: dict[int, Request | Alone] = {}
        first_failure = failure
        for i, resume in running.items():
            try:
                waiting[i] = resume()
            except StopIteration as end:
                results[i] = end.value
            except BaseException as error:
                failure = failure or error
        outcomes: dict[int, Any] = dict.fromkeys(waiting, failure)
        if failure is first_failure:
            try:
                outcomes = yield from _answer(waiting)
            except GeneratorExit:
                raise
            except BaseException as error:
                failure = failure or error
                outcomes = dict.fromkeys(waiting, error)
        running = {
            i: partial(plans[i].throw if isinstance(got, BaseException) else plans[i].send, got)
            for i, got in outcomes.items()
        }
    if failure:
        raise failure
    return results


def _answer(steps: dict[int, Request | Alone]) -> Plan[dict[int, Any]]:
    """Each step's reply or error. Equal requests are sent once."""
    outcomes: dict[int, Any] = {}
    searches: dict[bytes, list[int]] = {}
    vectors: dict[tuple[tuple[str, str], ...], dict[int, list[Json]]] = {}
    reads: dict[str, Any] = {}
    for i, step in steps.items():
        if isinstance(step, Request) and step.method == "GET":
            if (key := repr(step)) not in reads:
                reads[key] = yield from _outcome(step)
            outcomes[i] = reads[key]
            continue
        if isinstance(step, Request) and isinstance(step.body, dict):
            if step.endpoint == "_search" and "scroll" not in step.params:
                searches.setdefault(_lines(step), []).append(i)
                continue
            if step.endpoint == "_mtermvectors":
                vectors.setdefault(tuple(step.params.items()), {})[i] = step.body["docs"]
                continue
        outcomes[i] = yield from _outcome(step)
    for params, documents in vectors.items():
        outcomes |= yield from _term_vectors(dict(params), documents)
    for batch in _batches(searches, steps):
        replies = yield from _searches({lines: steps[searches[lines][0]] for lines in batch})
        for lines, reply in zip(batch, replies, strict=True):
            outcomes |= dict.fromkeys(searches[lines], reply)
    return outcomes


def _outcome(step: Request | Alone) -> Plan[Any]:
    try:
        return (yield step)
    except Exception as error:
        return error


def _lines(search: Request) -> bytes:
    header: Json = {"index": search.index} if search.index else {}
    return msgspec.json.Encoder().encode_lines([header | dict(search.params), search.body])


def _batches(searches: dict[bytes, list[int]], steps: dict[int, Any]) -> list[list[bytes]]:
    batches: list[list[bytes]] = []
    hits = 0
    for lines, askers in searches.items():
        size = steps[askers[0]].body.get("size", 10)
        if not batches or len(batches[-1]) == MOST_REQUESTS or hits + size > MOST_HITS:
            batches.append([])
            hits = 0
        batches[-1].append(lines)
        hits += size
    return batches


def _searches(requests: dict[bytes, Any]) -> Plan[list[Any]]:
    items: list[Json | None] = [None] * len(requests)
    if len(requests) > 1:
        try:
            items = (yield Request("POST", "_msearch", body=b"".join(requests)))["responses"]
        except EngineError as error:
            if error.status != 400:  # one malformed query fails the batch: find it below
                return [error] * len(requests)
    outcomes = []
    for request, item in zip(requests.values(), items, strict=True):
        if item is None or item.get("status") in BUSY:
            outcomes.append((yield from _outcome(request)))
            continue
        try:
            outcomes.append(complete(item, request.index))
        except EngineError as error:
            outcomes.append(error)
    return outcomes


def _term_vectors(params: dict[str, str], asked: dict[int, list[Json]]) -> Plan[dict[int, Any]]:
    keys = {i: [msgspec.json.encode(document) for document in docs] for i, docs in asked.items()}
    distinct = {k: doc for i, docs in asked.items() for k, doc in zip(keys[i], docs, strict=True)}
    body = {"docs": list(distinct.values())}
    reply = yield from _outcome(Request("POST", "_mtermvectors", body=body, params=params))
    if isinstance(reply, Exception):
        return dict.fromkeys(asked, reply)
    found = dict(zip(distinct, reply["docs"], strict=True))
    return {i: {"docs": [found[key] for key in keys[i]]} for i in asked}
