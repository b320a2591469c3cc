"""Packs several requests into few round trips. Equal ones are sent once."""

from collections.abc import Hashable, Iterator
from typing import Any
from urllib.parse import quote

import msgspec

from reranker.cluster.plan import NAMED_SCORES, Alone, Json, Merged, Plan, Request
from reranker.cluster.replies import BUSY, GATEWAY, complete
from reranker.errors import EngineError

# One round trip carries no more than this, to bound its memory here and in the cluster.
MOST_SEARCHES = 100
MOST_HITS = 1_000
# An _msearch takes these only in its URL, for all its searches.
_IN_THE_URL = (*NAMED_SCORES, "typed_keys")
_LONGEST_FILTER = 3_000  # bytes; the engines take 4,096 for a whole URL

_Params = tuple[tuple[str, str], ...]


def answers(steps: list[Request | Alone | Merged]) -> Plan[list[Any]]:
    """Each step's reply or error."""
    sender = _Sender()
    keys: list[Hashable] = []
    singles: dict[Hashable, Request | Alone] = {}
    searches: dict[_Params, dict[bytes, Request]] = {}
    vectors: dict[_Params, dict[Hashable, list[Json]]] = {}
    needs: dict[_Params, list[tuple[str, ...]]] = {}
    merged: dict[Hashable, dict[Hashable, Merged]] = {}
    packed = (step for step in steps if isinstance(step, Request) and step.packs)
    naming = NAMED_SCORES if any(NAMED_SCORES.keys() & s.params.keys() for s in packed) else {}
    for number, step in enumerate(steps):
        key: Hashable = number
        match step:
            case Request(endpoint="_search", packs=True):
                lines = _lines(step)
                # Asking for named scores does nothing to a search that has no names.
                wished = {**step.params, **({} if b'"_name"' in lines else naming)}
                shared = tuple((name, wished[name]) for name in _IN_THE_URL if name in wished)
                key = shared, lines
                searches.setdefault(shared, {})[lines] = step
            case Request(endpoint="_mtermvectors", body={"docs": documents}):
                vectors.setdefault(tuple(step.params.items()), {})[key] = documents
                needs.setdefault(tuple(step.params.items()), []).append(step.needs)
            case Request(method="GET") | Request(endpoint="_termvectors"):
                singles[key := repr(step)] = step
            case Merged():
                merged.setdefault((step.plan, step.key), {})[key] = step
            case _:
                singles[key] = step
        keys.append(key)
    outcomes: dict[Hashable, Any] = {}
    for key, step in singles.items():
        outcomes[key] = yield from sender.outcome(step)
    for shares in merged.values():
        outcomes |= zip(shares, (yield from sender.merged([*shares.values()])), strict=True)
    for params, asked in vectors.items():
        outcomes |= yield from sender.term_vectors(dict(params) | _filter(needs[params]), asked)
    for params, alike in searches.items():
        for batch in _batches(alike):
            replies = yield from sender.searches(dict(params), batch)
            outcomes |= zip(((params, lines) for lines in batch), replies, strict=True)
    return [outcomes[key] for key in keys]


def _filter(needs: list[tuple[str, ...]]) -> dict[str, str]:
    paths = ",".join(dict.fromkeys(path for some in needs for path in some))
    return {"filter_path": paths} if all(needs) and len(quote(paths)) <= _LONGEST_FILTER else {}


def _lines(search: Request) -> bytes:
    header: Json = {"index": search.index} if search.index else {}
    header |= {name: value for name, value in search.params.items() if name not in _IN_THE_URL}
    return msgspec.json.Encoder().encode_lines([header, search.body])


def _batches(searches: dict[bytes, Request]) -> Iterator[dict[bytes, Request]]:
    batch: dict[bytes, Request] = {}
    hits = 0
    for lines, search in searches.items():
        size = search.body.get("size", 10) if isinstance(search.body, dict) else 0
        if batch and (len(batch) == MOST_SEARCHES or hits + size > MOST_HITS):
            yield batch
            batch, hits = {}, 0
        batch[lines] = search
        hits += size
    if batch:
        yield batch


class _Sender:
    def __init__(self) -> None:
        self.overload: EngineError | None = None

    def outcome(self, step: Request | Alone) -> Plan[Any]:
        """Once one request has used up its retries, the rest do not each wait in turn."""
        if self.overload:
            return self.overload
        try:
            return (yield step)
        except Exception as error:
            if isinstance(error, EngineError) and error.status in BUSY + GATEWAY:
                self.overload = error
            return error

    def merged(self, steps: list[Merged]) -> Plan[list[Any]]:
        """If the whole fails, each share is tried alone, so that one fails no other."""
        found = yield from self.outcome(Alone(steps[0].plan([step.share for step in steps])))
        if isinstance(found, list):
            return found
        if len(steps) == 1:
            return [found]
        outcomes = []
        for step in steps:
            outcomes += yield from self.merged([step])
        return outcomes

    def searches(self, params: dict[str, str], requests: dict[bytes, Request]) -> Plan[list[Any]]:
        items: list[Json | None] = [None] * len(requests)
        if len(requests) > 1:
            reply = yield from self.outcome(
                Request("POST", "_msearch", "", b"".join(requests), params)
            )
            if not isinstance(reply, Exception):
                items = reply["responses"]
            elif getattr(reply, "status", None) != 400:  # else each tries alone below
                return [reply] * len(requests)
        outcomes = []
        for request, item in zip(requests.values(), items, strict=True):
            try:
                found: Any = item and complete(item, request.index)
            except EngineError as error:
                found = None if error.status in BUSY else error
            outcomes.append(found or (yield from self.outcome(request)))
        return outcomes

    def term_vectors(
        self, params: dict[str, str], asked: dict[Hashable, list[Json]]
    ) -> Plan[dict[Hashable, Any]]:
        texts = {key: [*map(msgspec.json.encode, documents)] for key, documents in asked.items()}
        distinct = {t: d for key in asked for t, d in zip(texts[key], asked[key], strict=True)}
        body = {"docs": list(distinct.values())}
        reply = yield from self.outcome(Request("POST", "_mtermvectors", "", body, params))
        if isinstance(reply, Exception):
            return dict.fromkeys(asked, reply)
        found = dict(zip(distinct, reply["docs"], strict=True))
        return {key: {"docs": [found[text] for text in texts[key]]} for key in asked}
