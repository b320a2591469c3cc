"""A client for any Elasticsearch or OpenSearch, from a URL.

opensearch-py serves as plain HTTP, because each `elasticsearch` client speaks only to servers of
its own major version.
"""

import json
import os
import re
import ssl
from collections.abc import Mapping
from typing import Any

import msgspec
from opensearchpy import JSONSerializer, OpenSearch, Urllib3HttpConnection
from urllib3 import Timeout

from reranker.cluster.address import parse_address
from reranker.cluster.credentials import signer
from reranker.errors import InputError

TIMEOUT = Timeout(connect=10, read=300)
POOL_SIZE = 16
_SESSION_TOKEN = re.compile(r"(?<=x-amz-security-token:)(?:[\w+/=]|\\/)+")


class FastSerializer(JSONSerializer):
    """msgspec for speed. It refuses half a surrogate pair, which engines store and return."""

    def loads(self, s: str) -> Any:
        try:
            return msgspec.json.decode(s)
        except ValueError:
            return super().loads(s)

    def dumps(self, data: Any) -> Any:
        if isinstance(data, str | bytes):
            return data
        try:
            return msgspec.json.encode(data, enc_hook=self.default).decode()
        except UnicodeEncodeError:
            return json.dumps(data, default=self.default)


class _Connection(Urllib3HttpConnection):
    """AWS quotes the session token when it refuses a signature. This keeps it from the caller."""

    def _raise_error(self, status_code: int, raw_data: Any, content_type: Any = None) -> None:
        super()._raise_error(status_code, _SESSION_TOKEN.sub("***", raw_data), content_type)

    def _log_request_response(self, body: Any, response: str | None) -> None:
        """Bodies are not logged."""


def connect(url: str, environ: Mapping[str, str] = os.environ) -> OpenSearch:
    """Make a client for a URL or an Elastic Cloud id, with credentials from `environ`.

    It sends nothing yet, and leaves retries to `Transport`.
    """
    address = parse_address(url)
    return OpenSearch(
        [{"host": address.host, "port": address.port, "url_prefix": address.prefix}],
        connection_class=_Connection,
        use_ssl=address.tls,
        ssl_context=tls_context(environ) if address.tls else None,
        http_auth=signer(address, environ),
        serializer=FastSerializer(),
        timeout=TIMEOUT,
        pool_maxsize=POOL_SIZE,
        max_retries=0,
    )


def tls_context(environ: Mapping[str, str]) -> ssl.SSLContext | None:
    """One that trusts just RERANKER_CA_FILE, if that is set."""
    if not (ca_file := environ.get("RERANKER_CA_FILE")):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # checks the chain and the host name
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise InputError(
            f"RERANKER_CA_FILE must name a file of PEM certificates ({error.strerror})."
        ) from error
    return context
