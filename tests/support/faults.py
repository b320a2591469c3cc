"""Intercepts for `proxy` that make an engine misbehave."""

import json
from dataclasses import replace
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.proxy import Reply


def at_calls(positions, fault):
    """The fault for the calls at these positions, from 0. The others go through."""
    counter = count()
    return lambda call, forward: (
        fault(call, forward) if next(counter) in positions else forward(call)
    )


def error_body(status):
    kind = "rejected_execution_exception" if status == 429 else "injected_exception"
    return {"error": {"type": kind, "reason": "injected"}, "status": status}


def answering(status):
    return lambda call, forward: Reply.of(error_body(status), status)


def dropped(call, forward):
    """The engine does the work, and dies before it answers."""
    forward(call)


def cut_short(call, forward):
    """The engine dies half way through its answer."""
    reply = forward(call)
    headers = reply.headers | {"content-length": len(reply.body), "connection": "close"}
    return Reply(reply.status, reply.body[: len(reply.body) // 2], headers)


def web_page(call, forward):
    """A gateway answers in the engine's place."""
    return Reply(200, b"<html>Sign in</html>", {"content-type": "text/html"})


def failing_item(status):
    """The last item of each multi-search or multi-term-vector batch fails."""

    def intercept(call, forward):
        reply = forward(call)
        data = reply.json()
        for items in (data.get("responses"), data.get("docs")):
            if items:
                items[-1] = error_body(status)
        return Reply.of(data, reply.status)

    return intercept


def searching_with(*, partial, **options):
    """Each search gains these options, and the engine may answer in part or may not."""
    allowance = {"allow_partial_search_results": str(partial).lower()}

    def intercept(call, forward):
        if call.path.endswith("/_search"):
            params = dict(parse_qsl(urlsplit(call.target).query)) | allowance
            body = json.dumps(json.loads(call.body or "{}") | options).encode()
            call = replace(call, target=f"{call.path}?{urlencode(params)}", body=body)
        elif call.path.endswith("/_msearch"):
            lines = [json.loads(line) for line in call.body.splitlines()]
            lines = [line | (options if i % 2 else allowance) for i, line in enumerate(lines)]
            call = replace(call, body="".join(json.dumps(line) + "\n" for line in lines).encode())
        return forward(call)

    return intercept


def rejected_shard(call, forward):
    """A search's reply is a 200, in which one shard's queue was full."""
    reply = forward(call)
    data = reply.json()
    for search in data.get("responses", [data])[-1:]:
        if "hits" in search:
            failures = [{"shard": 0, "reason": error_body(429)["error"]}]
            search["_shards"] |= {"failed": 1, "failures": failures}
    return Reply.of(data, reply.status)


def unsteady(call, forward):
    """Outside a point in time, every ranking seems to come from an index with one more shard."""
    reply = forward(call)
    if b'"query"' not in call.body or b'"pit":' in call.body or b"match_none" in call.body:
        return reply
    data = reply.json()
    for search in data.get("responses", [data]):
        if shards := search.get("_shards"):
            shards |= {"total": shards["total"] + 1, "successful": shards["total"] + 1}
    return Reply.of(data, reply.status)
