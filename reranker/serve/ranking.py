"""One search, alone or from an `_msearch`, answered under its policy."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote, urlencode

from reranker import EngineError, Policy, RerankerError
from reranker.cluster.plan import Json
from reranker.query.body import TEMPLATE_KEYS
from reranker.serve import json_text, searches
from reranker.serve.callers import Caller, Rerankers
from reranker.serve.replies import RefusedError, error_reply
from reranker.topk.summaries import COUNTED_UP_TO

NO_POLICY = "engine"
_UNAVAILABLE = (400, 403, 404)  # an index that is closed, forbidden or missing
# Parameters that are about the request as a whole, or that we have acted on.
_NOT_ASKED = {"filter_path", "source", "source_content_type", "max_concurrent_searches"}


@dataclass(frozen=True)
class Search:
    index: str
    params: Mapping[str, str]
    body: Json
    policy: str


class Ranker:
    """Answers one request's searches. A reply that has an `error` has a `status` too."""

    def __init__(self, caller: Caller, rerankers: Rerankers) -> None:
        self.caller, self.rerankers = caller, rerankers

    async def rendered(self, template: Search) -> Search:
        """The search that a template stands for."""
        asked = {key: value for key, value in template.body.items() if key in TEMPLATE_KEYS}
        reply = await self.asked("/_render/template", json_text.encode(asked))
        if "error" in reply:
            raise RefusedError(reply)
        rest = {key: value for key, value in template.body.items() if key not in asked and value}
        return replace(template, body=reply["template_output"] | rest)

    async def answer(self, search: Search) -> Json:
        try:
            return await self._ranked(search)
        except RerankerError as error:
            if isinstance(error, EngineError) and error.status not in (400, 401, 403, 404):
                return error_reply(error)
            return await self._explained(search, error)

    async def _ranked(self, search: Search) -> Json:
        start, params = time.perf_counter(), search.params
        body, unknown = searches.with_parameters(search.body, params)
        searches.check(body, unknown)
        as_int = searches.is_set(params, "rest_total_hits_as_int")
        body.setdefault("track_total_hits", True if as_int else COUNTED_UP_TO)
        policy = Policy.parse(search.policy)
        ranking = await self.rerankers.of(self.caller, await self._present(search)).search(
            body,
            policy,
            routing=params.get("routing"),
            preference=params.get("preference"),
        )
        reply = ranking.to_response()
        reply["took"] = round(1000 * (time.perf_counter() - start))
        if as_int:
            reply["hits"]["total"] = reply["hits"].get("total", {}).get("value", -1)
        return reply

    async def _present(self, search: Search) -> str:
        """The index expression, less the names that `ignore_unavailable` excuses."""
        names = (search.index or "_all").split(",")
        if len(names) > 1 and searches.is_set(search.params, "ignore_unavailable"):
            for name in [name for name in names if "*" not in name and name[:1] != "-"]:
                reply = await self._native(Search(name, {}, {"size": 0}, NO_POLICY))
                if reply.get("status") in _UNAVAILABLE:
                    names.remove(name)
        return ",".join(names) or search.index

    async def _explained(self, search: Search, error: RerankerError) -> Json:
        """The engine's own error if it has one, or its reply if there is nothing to order."""
        params = {name: value for name, value in search.params.items() if name != "scroll"}
        try:
            reply = await self._native(replace(search, params=params))
        except EngineError:
            return error_reply(error)
        nothing = reply.get("_shards", {}).get("total") == 0
        return reply if "error" in reply or nothing else error_reply(error)

    async def _native(self, search: Search) -> Json:
        params = {name: value for name, value in search.params.items() if name not in _NOT_ASKED}
        path = "/".join(filter(None, [quote(search.index, safe=",*"), "_search"]))
        return await self.asked(f"/{path}?{urlencode(params)}", json_text.encode(search.body))

    async def asked(self, target: str, body: bytes, media: str = "application/json") -> Json:
        answer = await self.caller.ask("POST", target, body, media)
        reply = json_text.object_or_none(answer.body)
        if reply is not None and answer.status < 300:
            return reply
        if reply is not None and "error" in reply:
            return reply | {"status": answer.status}
        said = f"The engine answered {answer.status}, with no JSON error."
        return error_reply(EngineError(said, status=answer.status))


def needs_ranking(search: Search) -> bool:
    if search.policy == NO_POLICY:
        return False
    return searches.is_ranked(searches.with_parameters(search.body, search.params)[0])
