"""Requests that pass through, streamed both ways."""

from urllib.parse import unquote_plus

from aiohttp import ClientError, web

from reranker.errors import EngineError
from reranker.serve import bodies
from reranker.serve.engine import Engine, end_to_end
from reranker.serve.settings import MAX_BODY_BYTES


async def pass_through(
    engine: Engine, request: web.Request, body: bytes | None = None
) -> web.StreamResponse:
    """`body` is given if it has been read already."""
    unread = body is None and request.body_exists
    data = bodies.chunks(request, MAX_BODY_BYTES) if unread else body
    try:
        answer = await engine.open(
            request.method, target_of(request), end_to_end(request.headers), data
        )
    except EngineError:
        bodies.check_size(request.content.total_bytes, MAX_BODY_BYTES)  # if that broke it off
        raise
    async with answer:
        response = web.StreamResponse(status=answer.status, headers=end_to_end(answer.headers))
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        except (ClientError, ConnectionError):
            if request.transport:
                request.transport.abort()  # so that half a reply cannot pass for a whole one
        return response


def target_of(request: web.Request) -> str:
    """The path and query as they were sent, less our own parameter."""
    url = request.rel_url
    pairs = url.raw_query_string.split("&")
    query = "&".join(pair for pair in pairs if unquote_plus(pair.partition("=")[0]) != "policy")
    return url.raw_path + f"?{query}" * bool(query)
