"""Term vectors of artificial documents: tokens and their counts, with only read privileges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, Request
from reranker.cluster.replies import complete
from reranker.errors import EngineError, UnsupportedError
from reranker.query.tree import NOTHING, without
from reranker.stats.layout import Field, Index
from reranker.stats.snapshot import Snapshot

VERBATIM = "keyword"  # the analyzer that makes each value one token
_AS_SEARCHED = {"realtime": "false"}
_NO_HITS = {"query": NOTHING.clause, "size": 0}


class Shard(NamedTuple):
    index: str  # type: ignore[assignment]
    number: int
    routing: str | None  # a value that leads to it, if it takes one and the engine allows that


class Ask(NamedTuple):
    shard: Shard
    field: Field
    values: Any
    analyzer: str | None = None  # instead of the field's own


def shards_of(snapshot: Snapshot, index: Index) -> Plan[list[Shard]]:
    if index.shards == 1:
        return [Shard(index.name, 0, "0" if index.needs_routing else None)]
    return (yield from snapshot.state.shards.learn(index.name, lambda: _routes(index)))


def shards_with(snapshot: Snapshot, name: str) -> Plan[list[tuple[Shard, Field]]]:
    """Each shard on which the field has terms, and the field as its index maps it."""
    found = []
    for index in snapshot.layout.indices:
        if (field := index.fields.get(name)) and field.has_terms:
            found += [(shard, field) for shard in (yield from shards_of(snapshot, index))]
    return found


def on_shard(snapshot: Snapshot, shard: Shard) -> Snapshot:
    """For searches of one shard, which may reach one of each other index too.

    The engine takes a shard's number or a name for a copy, but not both, so routing comes first.
    """
    if shard.routing:
        return replace(snapshot, routing=shard.routing)
    if all(index.shards == 1 for index in snapshot.layout.indices if index.name == shard.index):
        return snapshot
    return replace(snapshot, preference=f"_shards:{shard.number}")


def term_vectors(
    snapshot: Snapshot,
    asks: Sequence[Ask],
    *,
    counts: bool = False,
    places: bool = False,
    guess: bool = False,
) -> Plan[list[Json]]:
    """For each ask, its `terms`. `counts` adds its shard's statistics, and `places` the tokens'.

    `_mtermvectors` reads any copy of a shard, and needs routing to choose the shard. Where that
    will not do, each ask is a request of its own. Any copy will do for a `guess`, which a search
    goes on to check, until one such check has failed.
    """
    if not asks:
        return []
    indices = {index.name: index for index in snapshot.layout.indices}
    documents = [_document(snapshot, indices[ask.shard.index], ask, counts, places) for ask in asks]
    any_copy = guess and snapshot.index_cache.copies_agree
    singly = counts and any(
        (index.shards > 1 and not shard.routing) or (index.replicated and not any_copy)
        for shard, *_ in asks
        for index in [indices[shard.index]]
    )
    try:
        if singly:
            pairs = zip(asks, documents, strict=True)
            found = yield from together([_alone(snapshot, ask.shard, doc) for ask, doc in pairs])
        else:
            body = {"docs": documents}
            found = (yield Request("POST", "_mtermvectors", "", body, _AS_SEARCHED))["docs"]
    except EngineError as error:
        if error.status == 404 and error.kind != "index_not_found_exception":
            raise UnsupportedError(
                "This service has no term vectors API, which this needs. rerank works without it."
            ) from error
        raise
    return [
        complete(one, doc["_index"]).get("term_vectors", {}).get(doc["fields"][0], {"terms": {}})
        for doc, one in zip(documents, found, strict=True)
    ]


def _document(snapshot: Snapshot, index: Index, ask: Ask, counts: bool, places: bool) -> Json:
    shard, field, values, analyzer = ask
    document: Json = {"_index": shard.index, "doc": _timestamp(snapshot)}
    if shard.routing and (index.needs_routing or (counts and index.shards > 1)):
        document["routing"] = shard.routing
    if field.nested:
        # Only a root document gets term vectors. Its routing value can carry any text.
        name, analyzer, document["routing"] = "_routing", analyzer or field.analyzer, values
    else:
        name, document["doc"] = field.name, document["doc"] | {field.path: values}
    document |= {"fields": [name], "term_statistics": counts, "field_statistics": counts}
    document |= {"positions": places, "offsets": places, "payloads": False}
    return document | ({"per_field_analyzer": {name: analyzer}} if analyzer else {})


def _alone(snapshot: Snapshot, shard: Shard, document: Json) -> Plan[Json]:
    """From the copy that searches use."""
    chosen = snapshot.preference  # one that starts with _ may rule the shard out
    copy = snapshot.index_cache.preference if chosen.startswith("_") else chosen
    params = on_shard(replace(snapshot, routing=None, preference=copy), shard).copies
    body = without(document, "_index", "routing")
    reply: Json = yield Request("POST", "_termvectors", shard.index, body, params | _AS_SEARCHED)
    return reply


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
        try:
            reached = yield from together([_shard_behind(index, value) for value in values])
        except EngineError as error:
            if error.status != 400:  # else it refuses routing, as Elastic's Serverless does
                raise
            return [Shard(index.name, number, None) for number in range(index.shards)]
        pairs = zip(reached, values, strict=True)
        found = {number: value for number, value in pairs if number is not None} | found
        if len(found) == index.shards:
            return [Shard(index.name, *pair) for pair in sorted(found.items())]
    raise UnsupportedError(
        f"No routing value singles out each shard of {index.name!r}, as can happen with a "
        "routing_partition_size. Use rerank on an explained search instead."
    )


def _shard_behind(index: Index, routing: str) -> Plan[int | None]:
    """None if there are several. Each search tells one bit of its number, by whether it is among
    the shards that have that bit. A profile would tell at once, but not every user may ask for one.
    """

    def reached(numbers: list[int]) -> Plan[int]:
        params = {"routing": routing, "preference": f"_shards:{','.join(map(str, numbers))}"}
        reply = yield Request("POST", "_search", index.name, _NO_HITS, params)
        return int(reply["_shards"]["total"])

    every, bits = range(index.shards), range((index.shards - 1).bit_length())
    groups = [[*every], *([n for n in every if n >> bit & 1] for bit in bits)]
    total, *found = yield from together([*map(reached, groups)])
    return sum(one << bit for bit, one in enumerate(found)) if total == 1 else None
