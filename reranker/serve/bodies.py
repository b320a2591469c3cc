"""A request's body, within the limits."""

import zlib
from collections.abc import AsyncIterator

from aiohttp import web

from reranker.serve.replies import RequestError
from reranker.serve.settings import MAX_SEARCH_BYTES

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def chunks(request: web.Request, limit: int) -> AsyncIterator[bytes]:
    """The body as it was sent. One that declares too great a length is refused unread."""

    async def counted() -> AsyncIterator[bytes]:
        async for chunk in request.content.iter_any():
            check_size(request.content.total_bytes, limit)
            yield chunk

    check_size(request.content_length or 0, limit)
    return counted()


async def read(request: web.Request) -> bytes:
    return b"".join([chunk async for chunk in chunks(request, MAX_SEARCH_BYTES)])


def decompressed(request: web.Request, body: bytes) -> bytes:
    if not body or request.headers.get("content-encoding", "identity").lower() == "identity":
        return body
    try:
        plain = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, MAX_SEARCH_BYTES + 1)
    except zlib.error as error:
        raise RequestError("The body's encoding must be gzip or deflate.", 400) from error
    check_size(len(plain), MAX_SEARCH_BYTES)
    return plain


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RequestError(f"The body is over the limit of {limit // 2**20} MiB.", 413)
