"""Term vectors of artificial documents: tokens and their counts, with only read privileges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, Request
from reranker.cluster.replies import complete
from reranker.errors import UnsupportedError
from reranker.stats.index_cache import remembered
from reranker.stats.layout import Field, Index
from reranker.stats.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Shard:
    index: str
    number: int
    routing: str  # a value that leads to it


class Ask(NamedTuple):
    shard: Shard
    field: Field
    values: Any
    analyzer: str | None = None  # instead of the field's own


def shards_with(snapshot: Snapshot, field: str) -> Plan[list[Shard]]:
    shards: list[Shard] = []
    for index in snapshot.layout.indices:
        if field in index.fields:
            shards += yield from remembered(snapshot.known.entries, index.name, _shards_of(index))
    return shards


def term_vectors(
    snapshot: Snapshot, asks: Sequence[Ask], *, counts: bool = False, positions: bool = False
) -> Plan[list[Json]]:
    """For each ask, its `terms`, and with `counts` its shard's `field_statistics`."""
    documents = []
    for shard, field, values, analyzer in asks:
        document = {
            "_index": shard.index,
            "routing": shard.routing,
            "doc": _timestamp(snapshot) | {field.path: values},
            "fields": [field.name],
            "term_statistics": counts,
            "field_statistics": counts,
            "positions": positions,
            "offsets": False,
            "payloads": False,
        }
        if analyzer:
            document["per_field_analyzer"] = {field.name: analyzer}
        documents.append(document)
    if not documents:
        return []
    params = {"realtime": "false"}
    if not snapshot.preference.startswith("_"):
        params["preference"] = snapshot.preference
    reply = yield Request("POST", "_mtermvectors", "", {"docs": documents}, params)
    return [
        complete(found, ask.shard.index).get("term_vectors", {}).get(ask.field.name, {"terms": {}})
        for ask, found in zip(asks, reply["docs"], strict=True)
    ]


def _timestamp(snapshot: Snapshot) -> Json:
    """A data stream parses no document without one."""
    field = snapshot.layout.fields.get("@timestamp")
    stream = field and any(index.name.startswith(".ds-") for index in snapshot.layout.indices)
    return {"@timestamp": "2000-01-01T00:00:00Z"} if stream else {}


def _shards_of(index: Index) -> Plan[list[Shard]]:
    """Finds a routing value for each shard, so that one request can reach them all."""
    if index.shards == 1:
        return [Shard(index.name, 0, "0")]
    found: dict[int, str] = {}
    for start in range(0, 60 * index.shards, 3 * index.shards):
        values = [str(value) for value in range(start, start + 3 * index.shards)]
        reached = yield from together([_shards_behind(index, value) for value in values])
        pairs = zip(reached, values, strict=True)
        found = {numbers[0]: value for numbers, value in pairs if len(numbers) == 1} | found
        if len(found) == index.shards:
            return [Shard(index.name, *pair) for pair in sorted(found.items())]
    raise UnsupportedError(
        f"No routing value singles out each shard of {index.name!r}, as can happen with a "
        "routing_partition_size. Use rerank on an explained search instead."
    )


def _shards_behind(index: Index, routing: str) -> Plan[list[int]]:
    body = {"query": {"match_all": {}}, "size": 0, "track_total_hits": False, "profile": True}
    reply = yield Request("POST", "_search", index.name, body, {"routing": routing})
    return [int(shard["id"].rpartition("[")[2].rstrip("]")) for shard in reply["profile"]["shards"]]
