"""A client for any Elasticsearch or OpenSearch, from a URL.

opensearch-py serves as plain HTTP, because each `elasticsearch` client speaks only to servers of
its own major version.
"""

from typing import Any

import msgspec
from opensearchpy import JSONSerializer, OpenSearch, SerializationError

TIMEOUT_SECONDS = 300


class FastSerializer(JSONSerializer):
    """Explanations are large, and msgspec decodes them faster than `json` does."""

    def loads(self, s: str) -> Any:
        try:
            return msgspec.json.decode(s)
        except msgspec.DecodeError as error:
            raise SerializationError("the reply is not JSON", error) from error

    def dumps(self, data: Any) -> Any:
        if isinstance(data, str | bytes):
            return data
        return msgspec.json.encode(data, enc_hook=self.default).decode()


def connect(url: str) -> OpenSearch:
    """Make a client for `url`. It sends nothing yet, and leaves retries to `Transport`."""
    return OpenSearch(url, serializer=FastSerializer(), timeout=TIMEOUT_SECONDS, max_retries=0)
