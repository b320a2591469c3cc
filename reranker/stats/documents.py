"""Fetches documents by index and id."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, Several
from reranker.query.index_wide import NEVER
from reranker.scoring.rescoring import Key, Verified, key_of
from reranker.stats.snapshot import Snapshot

TITLES = ("title", "headline", "name", "subject")
_MOST_EXPLAINED = 80  # hits in one search, since each one's explanation lists the ids of all


def fetched(
    snapshot: Snapshot,
    keys: Sequence[Key],
    query: Json | None,
    options: Json,
    *,
    index_wide: bool = True,
) -> Plan[dict[Key, Json]]:
    """The hits of those documents that the query matches."""
    page = min(snapshot.layout.most_hits, _MOST_EXPLAINED if options.get("explain") else len(keys))
    bodies = (among(snapshot, keys[at : at + page], query) for at in range(0, len(keys), page or 1))
    found = yield from together([snapshot.hits(b | options, index_wide=index_wide) for b in bodies])
    return by_key(hit for hits in found for hit in hits)


@dataclass
class SharedExplanations:
    """Explains each document once for all the plans that rank one query side by side."""

    snapshot: Snapshot
    query: Json
    index_wide: bool
    source: list[str] | bool
    _wanted: set[Key] = field(default_factory=set)
    _hits: dict[Key, Json | None] = field(default_factory=dict)
    _verified: Verified | None = None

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

    def verified(self) -> Verified:
        """All that have been explained so far, checked once for all the plans."""
        hits = [hit for hit in self._hits.values() if hit]
        if self._verified is None or len(self._verified.hits) < len(hits):
            self._verified = self.snapshot.verified(hits, index_wide=self.index_wide)
        return self._verified


def among(snapshot: Snapshot, keys: Collection[Key], query: Json | None = None) -> Json:
    """A search for just these documents, scored by the query if there is one."""
    only: Json = {"filter": any_of(snapshot, keys)}
    return {"query": {"bool": only | ({"must": query} if query else {})}, "size": len(keys)}


def any_of(snapshot: Snapshot, keys: Iterable[Key]) -> Json:
    """A filter for the documents, which no shard can rule out before it has counted."""
    ids: dict[str, list[str]] = {}
    for index, id_ in sorted(keys):
        ids.setdefault(index, []).append(id_)
    if len(snapshot.layout.indices) == 1 and ids:
        return {"ids": {"values": next(iter(ids.values()))}}
    choices = [
        {"bool": {"filter": [{"term": {"_index": index}}, {"ids": {"values": values}}]}}
        for index, values in ids.items()
    ]
    return {"bool": {"should": [*choices, NEVER.clause]}}


def by_key(hits: Iterable[Json]) -> dict[Key, Json]:
    return {key_of(hit): hit for hit in hits}


def values_at(source: Any, path: str) -> Iterator[Any]:
    """The scalars at a dotted path, through lists and through keys that hold dots."""
    if isinstance(source, list):
        for item in source:
            yield from values_at(item, path)
    elif isinstance(source, dict):
        for key, value in source.items():
            if path == key or path.startswith(f"{key}."):
                yield from values_at(value, path[len(key) + 1 :])
    elif source is not None and not path:
        yield source


def title_of(source: Json | None, fallbacks: Sequence[str] = ("text",)) -> str:
    """A line that tells a reader which document this is."""
    values = (value for path in (*TITLES, *fallbacks) for value in values_at(source, path))
    return str(next(filter(None, values), ""))[:200]
