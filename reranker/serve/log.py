"""A line of JSON for each request, on standard error. It holds no header, id or query text."""

import json
import logging
import re
import sys
import traceback
from datetime import UTC, datetime

from aiohttp import web

POLICY = web.RequestKey("policy", str)
BODY = web.RequestKey("body", bytes)

_API = re.compile(r"(?:/+([^/]*))??/+(_[a-z_]+)(?:/.*)?")


def request_line(request: web.Request, status: int, seconds: float, *, queries: bool) -> None:
    route = _API.fullmatch(request.path)
    facts = {
        "method": request.method,
        "index": route and route[1],
        "api": route and route[2],
        "policy": request.get(POLICY),
        "status": status,
        "ms": round(1000 * seconds, 1),
    }
    if queries and BODY in request:
        facts |= {"q": request.query.get("q"), "body": request[BODY].decode(errors="replace")}
    _write(facts)


def failure(error: BaseException) -> None:
    """Where it happened, without its message, which may quote a request."""
    frames = traceback.extract_tb(error.__traceback__)
    _write({"error": type(error).__name__, "at": [f"{f.filename}:{f.lineno}" for f in frames]})


class _Failures(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            failure(record.exc_info[1])


def server_logger() -> logging.Logger:
    """For aiohttp, whose own report of a malformed request quotes its headers."""
    logger = logging.Logger("reranker.serve", logging.WARNING)
    logger.addHandler(_Failures())
    return logger


def _write(facts: dict[str, object]) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    known = {key: value for key, value in facts.items() if value is not None}
    sys.stderr.write(json.dumps({"time": time, **known}) + "\n")
