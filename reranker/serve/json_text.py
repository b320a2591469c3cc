"""JSON to and from bytes."""

from typing import Any

from opensearchpy import SerializationError

from reranker.cluster.connect import FastSerializer
from reranker.cluster.plan import Json

_SERIALIZER = FastSerializer()


def encode(value: object) -> bytes:
    return str(_SERIALIZER.dumps(value)).encode()


def decode(data: bytes) -> Any:
    return _SERIALIZER.loads(data.decode("utf-8-sig"))


def object_or_none(data: bytes) -> Json | None:
    try:
        value = decode(data)
    except (SerializationError, ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
