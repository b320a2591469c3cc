"""Term vectors of artificial documents: tokens and their counts, with only read privileges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, Request
from reranker.cluster.replies import complete
from reranker.errors import UnsupportedError
from reranker.query.tree import MATCH_ALL
from reranker.stats.layout import Field, Index
from reranker.stats.snapshot import Snapshot

VERBATIM = "keyword"  # the analyzer that makes each value one token


class Shard(NamedTuple):
    index: str  # type: ignore[assignment]
    number: int
    routing: str  # a value that leads to it


class Ask(NamedTuple):
    shard: Shard
    field: Field
    values: Any
    analyzer: str | None = None  # instead of the field's own


def shards_with(snapshot: Snapshot, name: str) -> Plan[list[tuple[Shard, Field]]]:
    """Each shard on which the field has terms, and the field as its index maps it."""
    found = []
    for index in snapshot.layout.indices:
        if (field := index.fields.get(name)) and field.has_terms:
            shards = [Shard(index.name, 0, "0")]
            if index.shards > 1:
                shards = yield from snapshot.state.shards.learn(index.name, lambda: _routes(index))  # noqa: B023
            found += [(shard, field) for shard in shards]
    return found


def term_vectors(
    snapshot: Snapshot, asks: Sequence[Ask], *, counts: bool = False, places: bool = False
) -> Plan[list[Json]]:
    """For each ask, its `terms`. `counts` adds its shard's statistics, and `places` the tokens'."""
    if not asks:
        return []
    documents, names = [], []
    for shard, field, values, analyzer in asks:
        document = {"_index": shard.index, "routing": shard.routing, "doc": _timestamp(snapshot)}
        if field.nested:
            # Only a root document gets term vectors. Its routing value can carry any text.
            name, analyzer, document["routing"] = "_routing", analyzer or field.analyzer, values
        else:
            name, document["doc"] = field.name, _timestamp(snapshot) | {field.path: values}
        options: Json = {"fields": [name], "term_statistics": counts, "field_statistics": counts}
        options |= {"positions": places, "offsets": places, "payloads": False}
        if analyzer:
            options["per_field_analyzer"] = {name: analyzer}
        documents.append(document | options)
        names.append(name)
    params = {"realtime": "false"}
    if not snapshot.preference.startswith("_"):
        params["preference"] = snapshot.preference
    reply = yield Request("POST", "_mtermvectors", "", {"docs": documents}, params)
    return [
        complete(found, ask.shard.index).get("term_vectors", {}).get(name, {"terms": {}})
        for ask, name, found in zip(asks, names, reply["docs"], strict=True)
    ]


def _timestamp(snapshot: Snapshot) -> Json:
    """A data stream parses no document without one."""
    layout = snapshot.layout
    stream = "@timestamp" in layout.fields and any(i.name[:4] == ".ds-" for i in layout.indices)
    return {"@timestamp": "2000-01-01T00:00:00Z"} if stream else {}


def _routes(index: Index) -> Plan[list[Shard]]:
    """Finds a routing value for each shard, so that one request can reach them all."""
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
    body = {"query": MATCH_ALL, "size": 0, "track_total_hits": False, "profile": True}
    reply = yield Request("POST", "_search", index.name, body, {"routing": routing})
    return [int(shard["id"].rpartition("[")[2].rstrip("]")) for shard in reply["profile"]["shards"]]
