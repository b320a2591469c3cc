"""The drop-in endpoint: tells searches from other requests, and ranks those that BM25 orders."""

import asyncio
import re
import time
from dataclasses import dataclass
from urllib.parse import unquote, urlencode

from aiohttp import web

from reranker import InputError, LimitError, RerankerError, UnsupportedError
from reranker.cluster.plan import Json
from reranker.serve import bodies, json_text
from reranker.serve.callers import Caller, Rerankers
from reranker.serve.engine import Engine
from reranker.serve.log import BODY, POLICY
from reranker.serve.passing import pass_through
from reranker.serve.ranking import NO_POLICY, Ranker, Search, needs_ranking
from reranker.serve.replies import RequestError, error_reply, respond
from reranker.serve.settings import MAX_SEARCHES

_INDEX = r"(?:/+(?P<index>[^/]+?))??"
_SEARCH = re.compile(rf"{_INDEX}/+(?P<api>_search|_msearch)(?P<template>/+template)?/*")
# Searches whose hits come later or by another way, and those that name a mapping type.
_UNRANKABLE = re.compile(
    rf"{_INDEX}/+(?P<api>_async_search|_(plugins|opendistro)/_asynchronous_search"
    r"|_fleet/_fleet_search|[^_/][^/]*/_search)/*"
)
_NOT_JSON = re.compile("yaml|cbor|smile")
_SHAPING = ("filter_path", "source", "source_content_type")
_AT_ONCE = 8  # searches of one _msearch


@dataclass(frozen=True)
class Endpoint:
    engine: Engine
    rerankers: Rerankers
    policy: str

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path = request.rel_url.raw_path
        policy = request.query.get("policy", request.headers.get("reranker-policy", self.policy))
        route = _SEARCH.fullmatch(path) or _UNRANKABLE.fullmatch(path)
        if not route or request.method not in ("GET", "POST"):
            return await pass_through(self.engine, request)
        if policy == NO_POLICY and route["api"] != "_msearch":  # whose lines may choose another
            return await pass_through(self.engine, request)
        sent = await bodies.read(request)
        body = request[BODY] = (
            bodies.decompressed(request, sent) or request.query.get("source", "").encode()
        )
        caller = Caller(self.engine, request.headers)
        ranker = Ranker(caller, self.rerankers)
        try:
            reply = await _Exchange(request, route, policy, ranker).reply(body)
        except RerankerError as error:
            reply = error_reply(error)
        if reply is None:
            return await pass_through(self.engine, request, sent)
        request[POLICY] = policy
        return respond(request, reply, reply["status"] if "error" in reply else 200, caller.heard)


class _Exchange:
    """One request for one search or several."""

    def __init__(
        self, request: web.Request, route: re.Match[str], policy: str, ranker: Ranker
    ) -> None:
        self.request, self.route, self.policy, self.ranker = request, route, policy, ranker
        self.index = unquote(route["index"] or "")
        self.is_template = bool(route.groupdict().get("template"))
        self.params = {name: value for name, value in request.query.items() if name != "policy"}
        self.turns = asyncio.Semaphore(_AT_ONCE)

    async def reply(self, body: bytes) -> Json | None:
        """None if the engine can answer the whole request as it stands."""
        if self.route["api"] == "_msearch":
            return await self._several(body)
        search = await self._to_rank(Search(self.index, self.params, _parsed(body), self.policy))
        return await self.ranker.answer(search) if search else None

    async def _to_rank(self, search: Search) -> Search | None:
        if self.is_template and search.policy != NO_POLICY:
            async with self.turns:
                search = await self.ranker.rendered(search)
        if not needs_ranking(search):
            return None
        if self.route.re is _UNRANKABLE:
            raise UnsupportedError(f"{self.route['api']} cannot be ranked. Use INDEX/_search.")
        if _NOT_JSON.search(self.params.get("format", self.request.headers.get("accept", ""))):
            raise RequestError("A ranked search is answered only in JSON.", 406)
        return search

    async def _several(self, body: bytes) -> Json | None:
        start = time.perf_counter()
        lines = body.rstrip().split(b"\n")
        if len(lines) % 2 and not lines[0].strip():
            del lines[0]
        if len(lines) % 2:
            raise InputError("An _msearch needs a header line and a body line for each search.")
        if len(lines) > 2 * MAX_SEARCHES:
            raise LimitError(f"An _msearch may hold at most {MAX_SEARCHES:,} searches.")
        pairs = [(_parsed(lines[at]), _parsed(lines[at + 1])) for at in range(0, len(lines), 2)]
        planned = await asyncio.gather(*(self._planned(*pair) for pair in pairs))
        if not any(planned) and not any("policy" in header for header, _ in pairs):
            return None
        passing = [pair for pair, plan in zip(pairs, planned, strict=True) if plan is None]
        passed, *ranked = await asyncio.gather(
            self._passed(passing), *(self._item(plan) for plan in planned if plan)
        )
        for reply in (passed, *ranked):
            if "error" in reply and (reply is passed or reply["status"] == 401):
                return reply
        theirs, ours = iter(passed["responses"]), iter(ranked)
        took = round(1000 * (time.perf_counter() - start))
        return {"took": took, "responses": [next(ours if plan else theirs) for plan in planned]}

    async def _planned(self, header: Json, body: Json) -> Search | RerankerError | None:
        params = self.params | {name: _as_parameter(value) for name, value in header.items()}
        index = params.pop("indices", params.pop("index", self.index))
        policy = params.pop("policy", self.policy)
        try:
            return await self._to_rank(Search(index, params, body, policy))
        except RequestError:
            raise
        except RerankerError as error:
            return error

    async def _item(self, plan: Search | RerankerError) -> Json:
        if isinstance(plan, RerankerError):
            return error_reply(plan)
        async with self.turns:
            return {"status": 200} | await self.ranker.answer(plan)

    async def _passed(self, pairs: list[tuple[Json, Json]]) -> Json:
        if not pairs:
            return {"responses": []}
        lines = [
            json_text.encode(line) + b"\n"
            for header, body in pairs
            for line in ({key: header[key] for key in header if key != "policy"}, body)
        ]
        params = {name: value for name, value in self.params.items() if name not in _SHAPING}
        target = f"{self.request.rel_url.raw_path}?{urlencode(params)}"
        return await self.ranker.asked(target, b"".join(lines), "application/x-ndjson")


def _parsed(text: bytes) -> Json:
    parsed = json_text.object_or_none(text) if text.strip() else {}
    if parsed is None:
        raise InputError("A search must be a JSON object in UTF-8, with no comments.")
    return parsed


def _as_parameter(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
