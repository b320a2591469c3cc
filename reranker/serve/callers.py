"""Keeps callers apart: each set of credentials has its own rerankers, and so its own caches."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from multidict import CIMultiDict
from opensearchpy import AsyncOpenSearch, TransportError

from reranker import AsyncReranker
from reranker.cluster.plan import Json
from reranker.serve import json_text
from reranker.serve.engine import Engine, Reply, end_to_end
from reranker.serve.settings import MAX_RERANKERS

# Plugins and gateways authenticate by any header, so all count as credentials but these.
_ABOUT_THE_BODY = re.compile("accept(-encoding)?|content-(type|length|encoding)")
_ANONYMOUS = re.compile(
    "user-agent|accept-language|cache-control|pragma|origin|referer|sec-.*|x-elastic-client-meta"
    "|x-opaque-id|x-request-id|x-correlation-id|x-amzn-trace-id|(elastic-apm-)?trace(parent|state)"
    "|baggage|b3|x-b3-.*|sentry-trace|x-datadog-.*"
)


class Caller:
    """One request's sender. With `own`, the server's credentials stand in for theirs."""

    def __init__(self, engine: Engine, headers: Mapping[str, str], *, own: bool = False) -> None:
        self._engine, self._sign = engine, engine.sign if own else None
        self._headers = CIMultiDict(
            (name.lower(), value)
            for name, value in ({} if self._sign else end_to_end(headers)).items()
            if not _ABOUT_THE_BODY.fullmatch(name.lower())
        )
        credentials = [pair for pair in self._headers.items() if not _ANONYMOUS.fullmatch(pair[0])]
        self.identity = own, tuple(sorted(credentials, key=lambda pair: pair[0]))
        self.heard = CIMultiDict[str]()  # the headers of the engine's replies

    async def ask(
        self, method: str, target: str, body: bytes | None = None, media: str = "application/json"
    ) -> Reply:
        headers = self._headers.copy()
        headers["accept"] = "application/json"
        if body:
            headers["content-type"] = media
        if self._sign:
            headers.update(self._sign(method, self._engine.base + target, body))
        reply = await self._engine.send(method, target, headers, body)
        self.heard.update(reply.headers)
        # A refusal can quote the credentials, as AWS's does.
        return reply._replace(body=b"") if self._sign and reply.status in (401, 403) else reply


CALLER: ContextVar[Caller] = ContextVar("caller")


class _Transport:
    """Sends as the caller in hand, so a request's tracing headers go with all that it causes."""

    def __init__(self, hosts: object) -> None:
        pass

    async def perform_request(
        self, method: str, url: str, params: Json, headers: Mapping[str, str], body: Any
    ) -> Any:
        data = body if body is None or isinstance(body, bytes) else json_text.encode(body)
        target = f"{url}?{urlencode(params)}" if params else url
        reply = await CALLER.get().ask(method, target, data, headers.get("content-type", ""))
        if reply.status >= 300:
            raise TransportError(reply.status, "", json_text.object_or_none(reply.body))
        return json_text.decode(reply.body)


class Rerankers:
    def __init__(self, budget: int | None) -> None:
        self._client = AsyncOpenSearch(transport_class=_Transport)  # type: ignore[arg-type]
        self._options: Json = {} if budget is None else {"budget": budget}
        self._kept = lru_cache(MAX_RERANKERS)(self._new)

    def of(self, caller: Caller, index: str, field: str | None = None) -> AsyncReranker:
        """The caller's reranker. Within this task, it asks the engine as that caller."""
        CALLER.set(caller)
        return self._kept(caller.identity, index, field)

    def _new(self, identity: object, index: str, field: str | None) -> AsyncReranker:
        return AsyncReranker(self._client, index, field=field, **self._options)
