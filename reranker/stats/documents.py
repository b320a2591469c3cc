"""Fetches documents by index and id."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from reranker.cluster.plan import Json, Plan, Several
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.snapshot import Snapshot, never


def fetched(
    snapshot: Snapshot,
    keys: Sequence[Key],
    query: Json | None,
    options: Json,
    *,
    index_wide: bool = True,
) -> Plan[dict[Key, Json]]:
    """The hits of those documents that the query matches."""
    hits: dict[Key, Json] = {}
    for start in range(0, len(keys), snapshot.layout.most_hits):
        body = among(snapshot, keys[start : start + snapshot.layout.most_hits], query) | options
        hits |= by_key((yield from snapshot.search(body, index_wide=index_wide))["hits"]["hits"])
    return hits


@dataclass
class SharedExplanations:
    """Explains each document once for all the plans that rank one query side by side."""

    snapshot: Snapshot
    query: Json
    index_wide: bool
    source: list[str] | bool
    _wanted: set[Key] = field(default_factory=set)
    _hits: dict[Key, Json | None] = field(default_factory=dict)

    def of(self, keys: Sequence[Key]) -> Plan[dict[Key, Json]]:
        if not all(key in self._hits for key in keys):
            self._wanted.update(keys)
            yield Several([])  # the others add theirs, and then all make the same request
            missing = sorted(self._wanted - self._hits.keys())
            options = {"explain": True, "_source": self.source}
            hits = yield from fetched(
                self.snapshot, missing, self.query, options, index_wide=self.index_wide
            )
            self._hits |= {key: hits.get(key) for key in missing}
        return {key: hit for key in keys if (hit := self._hits[key])}


def among(snapshot: Snapshot, keys: Collection[Key], query: Json | None = None) -> Json:
    """A search for just these documents, scored by the query if there is one."""
    ids: dict[str, list[str]] = {}
    for index, id_ in sorted(keys):
        ids.setdefault(index, []).append(id_)
    choices: list[Json] = [{"ids": {"values": values}} for values in ids.values()]
    if len(snapshot.layout.indices) > 1:
        choices = [
            {"bool": {"filter": [{"term": {"_index": index}}, choice]}}
            for index, choice in zip(ids, choices, strict=True)
        ]
        choices = [{"bool": {"should": [*choices, never()]}}]
    only: Json = {"filter": choices}
    scored = {"bool": only | ({"must": query} if query else {})}
    return {"query": scored, "size": len(keys), "_source": False, "track_total_hits": False}


def by_key(hits: Iterable[Json]) -> dict[Key, Json]:
    return {key_of(hit): hit for hit in hits}
