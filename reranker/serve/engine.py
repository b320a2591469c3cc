"""The one engine that a server talks to."""

import re
from collections.abc import AsyncIterable, Mapping
from typing import NamedTuple, Self

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from reranker.cluster.address import parse_address
from reranker.cluster.connect import tls_context
from reranker.cluster.credentials import signer
from reranker.errors import EngineError
from reranker.serve.settings import Settings

# Headers that describe one connection, and so stop at a proxy (RFC 9110, section 7.6.1).
_HOP_BY_HOP = re.compile("connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade")
_NEVER_FORWARDED = {"host", "expect", "reranker-policy"}


class Reply(NamedTuple):
    status: int
    headers: CIMultiDict[str]
    body: bytes


class Engine:
    def __init__(self, settings: Settings) -> None:
        address = parse_address(settings.url)
        scheme = "https" if address.tls else "http"
        origin = URL.build(scheme=scheme, host=address.host, port=address.port)
        self.base = f"{origin}{address.prefix}"  # with no user or password
        self.sign = signer(address, settings.environ)
        self._tls = tls_context(settings.environ)

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
            timeout=aiohttp.ClientTimeout(sock_connect=10),  # the caller decides how long to wait
            cookie_jar=aiohttp.DummyCookieJar(),  # or one caller's cookie would go with the next
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            auto_decompress=False,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def open(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None = None,
    ) -> aiohttp.ClientResponse:
        """`target` is an encoded path and query. A redirect is handed back, never followed."""
        url = URL(self.base + target, encoded=True)
        try:
            return await self._session.request(
                method, url, headers=headers, data=body or None, allow_redirects=False
            )
        except aiohttp.ClientError as error:
            raise _unreachable(error) from error

    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        async with await self.open(method, target, headers, body) as response:
            try:
                return Reply(response.status, end_to_end(response.headers), await response.read())
            except aiohttp.ClientError as error:
                raise _unreachable(error) from error


def end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """The headers that go on past a proxy."""
    dropped = {*headers.get("connection", "").lower().replace(",", " ").split(), *_NEVER_FORWARDED}
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if name.lower() not in dropped and not _HOP_BY_HOP.fullmatch(name.lower())
    )


def _unreachable(error: Exception) -> EngineError:
    """Only the error's kind: its text can quote the request."""
    return EngineError(f"No answer from the engine ({type(error).__name__}).", kind="unreachable")
