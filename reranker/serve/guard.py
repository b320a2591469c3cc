"""Keeps web pages from other origins away from the engine, and our credentials on this machine."""

from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import unquote

from aiohttp import web

from reranker.serve.replies import RequestError
from reranker.serve.settings import PAGE

_RELAYED = ("forwarded", "x-forwarded-for", "x-real-ip", "via")


def check(request: web.Request, allowed_hosts: Collection[str]) -> None:
    headers, path = request.headers, request.path
    host = headers.get("host", "localhost").lower()
    name = host.rpartition("]")[0][1:] or host.partition(":")[0]
    # A page can point its own domain at us, and is then of our origin. Only its name tells.
    if "." in name and not _is_address(name) and name not in allowed_hosts:
        raise RequestError("This host name is not allowed. Give it to --allow-host.", 403)
    # It could lead out of the engine's path prefix.
    if ".." in map(unquote, request.rel_url.raw_path.split("/")):
        raise RequestError("A path may not have .. in it.", 400)
    if request.method == "GET" and path in ("/_reranker", PAGE):
        return  # any page may link to ours
    if origin := headers.get("origin"):
        foreign = origin.lower().partition("://")[2] != host
    elif site := headers.get("sec-fetch-site"):
        foreign = site not in ("same-origin", "none")
    else:
        # Off loopback and without TLS, a browser does not say which page is behind a GET.
        foreign = headers.get("user-agent", "").startswith("Mozilla/") and (
            "accept-language" in headers
        )
    if foreign:
        raise RequestError("A web page from another origin may not use this server.", 403)


def is_local(request: web.Request) -> bool:
    """Whether a request comes from this machine itself, and not through a proxy on it."""
    return is_loopback(request.remote or "") and not any(h in request.headers for h in _RELAYED)


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ip_address(host).is_loopback)


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
