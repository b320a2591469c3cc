"""Turns whatever went wrong at the engine into one line that says what to do."""

import re
from typing import Any

from reranker.cluster.plan import Json
from reranker.errors import EngineError

BUSY = (429, 503)  # nothing was done
GATEWAY = (502, 504)  # a proxy lost the engine, which may have done the work
_BUSY_KINDS = ("rejected_execution_exception", "circuit_breaking_exception")
_ADVICE = {
    401: "Check the credentials.",
    403: "The user lacks a privilege; docs/clusters.md lists the ones needed.",
    429: "The cluster is overloaded; try again later.",
    503: "The cluster is not ready; check its health.",
}
_USER_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
_LONGEST_REASON = 400


def complete(reply: Any, index: str) -> Json:
    """The reply, unless it is an error or covers only part of the index."""
    if not isinstance(reply, dict):
        raise EngineError("The server's reply is not an engine's JSON. Check the URL.")
    if "error" in reply:
        raise refusal(reply["error"], reply.get("status"), index)
    for item in reply.get("docs", ()):  # its items have no status, and the rest concern one item
        if "error" in item and _cause(item["error"])[0].endswith(_BUSY_KINDS):
            raise refusal(item["error"], 429, index)
    if reply.get("timed_out"):
        raise EngineError("The search timed out with only some of its hits. Allow it more time.")
    shards = reply.get("_shards")
    if shards and shards.get("failed"):
        failures = shards.get("failures") or [{}]
        causes = [_cause(failure.get("reason", "no reason given")) for failure in failures]
        busy = all(kind.endswith(_BUSY_KINDS) for kind, _ in causes)
        message = f"{shards['failed']} of {shards['total']} shards failed: {causes[0][1]}"
        raise EngineError(message, status=429 if busy else None)
    if shards and "hits" in reply and shards.get("successful", 0) < shards.get("total", 0):
        answered = f"{shards['successful']} of {shards['total']} shards answered"
        raise EngineError(f"Only {answered}. Check the cluster's health.")
    return reply


def refusal(error: Any, status: int | None, index: str) -> EngineError:
    kind, reason = _cause(error)
    if kind == "index_not_found_exception":
        message = f"There is no index {index or error.get('index')!r}. Check its name and the URL."
    else:
        said = f"The engine answered {status}" if status else "The engine answered"
        message = f"{said}: {reason.rstrip('.')}. {_ADVICE.get(status or 0, '')}".rstrip()
    return EngineError(message, status=status, kind=kind)


def from_exception(error: Exception, index: str) -> EngineError:
    """Either client's exception as ours."""
    status = getattr(error, "status_code", None)
    body = getattr(error, "body", None) or (error.args[2] if len(error.args) > 2 else None)
    if isinstance(status, int):
        found = body.get("error", body) if isinstance(body, dict) else type(error).__name__
        return refusal(found, status, index)
    detail = _one_line(str(body or error))
    return EngineError(
        f"No answer from the engine ({type(error).__name__}: {detail}). "
        "Check that it is running, and its URL and certificate."
    )


def _cause(error: Any) -> tuple[str, str]:
    """The type of the engine's error, and its most specific reason."""
    if not isinstance(error, dict):
        return "", _one_line(str(error))
    root = (error.get("root_cause") or [error])[0]
    deepest = (error.get("failed_shards") or [{}])[0].get("reason", error)
    while "caused_by" in deepest:
        deepest = deepest["caused_by"]
    reasons = dict.fromkeys(filter(None, [root.get("reason"), deepest.get("reason")]))
    kind = root.get("type", "")
    return kind, _one_line(": ".join(reasons) or kind or str(error))


def _one_line(text: str) -> str:
    return _USER_IN_URL.sub("", " ".join(text.split()))[:_LONGEST_REASON]
