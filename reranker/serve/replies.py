"""Our replies and errors, in the engine's shape and media types."""

import re
from collections.abc import Mapping

import msgspec
from aiohttp import web
from multidict import CIMultiDict

from reranker.cluster.plan import Json
from reranker.errors import EngineError, RerankerError
from reranker.serve import json_text
from reranker.serve.filter_path import filtered
from reranker.serve.searches import is_set

_VERSIONED = re.compile(r"vnd\.(\w+)\+(?:json|x-ndjson)\s*;\s*compatible-with=(\d+)")
_COMPRESS_FROM = 2**14  # bytes


class RequestError(RerankerError):
    """A request that the server will not take."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(RerankerError):
    """The engine's own error, to be handed on."""

    def __init__(self, reply: Json) -> None:
        super().__init__("The engine refused the request.")
        self.reply = reply


def error_reply(error: RerankerError) -> Json:
    """`BudgetError` has the type `reranker_budget_exception`, and so on."""
    if isinstance(error, RefusedError):
        return error.reply
    kind = f"reranker_{type(error).__name__.removesuffix('Error').lower()}_exception"
    status = 400
    if isinstance(error, EngineError | RequestError):
        status = error.status if error.status and error.status >= 400 else 502
    cause = {"type": kind, "reason": str(error)}
    return {"error": {"root_cause": [cause], **cause}, "status": status}


def respond(
    request: web.Request, reply: Json, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    if status < 400 and "filter_path" in request.query:
        reply = filtered(reply, request.query["filter_path"])
    body = json_text.encode(reply)
    if is_set(request.query, "pretty"):
        body = msgspec.json.format(body, indent=2) + b"\n"
    sent = CIMultiDict(headers or {})
    sent.popall("content-length", None)
    if versioned := _VERSIONED.search(request.headers.get("accept", "")):
        sent["content-type"] = "application/vnd.{}+json;compatible-with={}".format(
            *versioned.groups()
        )
    elif "json" not in sent.get("content-type", ""):
        sent["content-type"] = "application/json"
    response = web.Response(body=body, status=status, headers=sent)
    if len(body) >= _COMPRESS_FROM and "gzip" in request.headers.get("accept-encoding", ""):
        response.enable_compression(web.ContentCoding.gzip)
    return response
