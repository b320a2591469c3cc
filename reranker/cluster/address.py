"""Where a cluster is, from a URL or an Elastic Cloud id. No error repeats the text given."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from reranker.errors import InputError

_CLOUD_ID = re.compile(r"[^:/]*:([A-Za-z0-9+/]{16,}={0,2})")


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int
    tls: bool
    prefix: str = ""
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)


def parse_address(text: str) -> Address:
    text = text.strip()
    try:
        cloud_id = _CLOUD_ID.fullmatch(text)
        return _from_url(_cloud_url(cloud_id[1]) if cloud_id else text)
    except ValueError:
        pass  # raised below, so that the cause, which may quote a password, is not attached
    raise InputError(
        "The engine's address must be an Elastic Cloud id or a URL such as https://host:9200. "
        "In a URL, percent-encode any / ? # [ ] of a password, or use RERANKER_PASSWORD."
    )


def _from_url(url: str) -> Address:
    parts = urlsplit(url)
    # An unescaped / in a password would put the rest of it in the path, which errors show.
    stray = "@" in parts.path or parts.query or parts.fragment
    if parts.scheme not in ("http", "https") or not parts.hostname or stray:
        raise ValueError
    tls = parts.scheme == "https"
    return Address(
        parts.hostname,
        parts.port or (443 if tls else 80),
        tls,
        parts.path.rstrip("/"),
        unquote(parts.username or ""),
        unquote(parts.password or ""),
    )


def _cloud_url(encoded: str) -> str:
    """The id holds `domain[:port]$elasticsearch[:port]$kibana`."""
    domain, cluster, *_ = base64.b64decode(encoded + "==").decode().split("$")
    domain, _, domain_port = domain.partition(":")
    cluster, _, cluster_port = cluster.partition(":")
    if not domain or not cluster:
        raise ValueError
    return f"https://{cluster}.{domain}:{cluster_port or domain_port or 443}"
