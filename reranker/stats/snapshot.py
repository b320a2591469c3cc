"""One consistent look at an index that may be changing."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from reranker.cluster.plan import Json, Plan, Request, T
from reranker.errors import EngineError, UnsupportedError
from reranker.scoring.rescoring import Key, Verified, key_of
from reranker.stats.index_cache import IndexCache, Knowledge
from reranker.stats.layout import Layout

KEEP_ALIVE = "2m"


class IndexChanged(Exception):
    """The index changed between two requests whose answers must fit together."""


class NeedsPointInTime(Exception):
    """The work takes more than one page of hits."""


@dataclass
class Snapshot:
    index_cache: IndexCache
    known: Knowledge
    routing: str | None
    preference: str
    fresh: bool = False  # cached statistics have been caught out
    pit: str | None = None
    totals: dict[str, tuple[int, float]] = field(default_factory=dict)  # N and mean length
    timeout: str | None = None
    memo: dict[object, object] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return self.known.layout

    @property
    def partial(self) -> bool:
        """Whether searches see other statistics than the live shards' totals."""
        routed = any("search_routing" in index.alias for index in self.layout.indices)
        return bool(self.pit or self.routing or routed or self.preference.startswith("_"))

    def search(self, body: Json, *, index_wide: bool = True) -> Plan[Json]:
        params = {"search_type": "dfs_query_then_fetch"} if index_wide else {}
        if self.timeout:
            body = body | {"timeout": self.timeout}
        if self.pit:
            body = body | {"pit": {"id": self.pit, "keep_alive": KEEP_ALIVE}}
            pinned: Json = yield Request("POST", "_search", "", self._filtered(body), params)
            self.pit = pinned.pop("pit_id", self.pit)
            return pinned
        reply: Json = yield Request(
            "POST", "_search", self.index_cache.name, body, params | self.copies
        )
        if not self.partial and reply["_shards"]["total"] != self.layout.shards:
            raise IndexChanged
        return reply

    def each_page(
        self,
        body: Json,
        handle: Callable[[list[Json]], Plan[None]],
        most: float = math.inf,
        *,
        index_wide: bool = True,
    ) -> Plan[None]:
        """Hands a sorted search's pages to `handle`, at the point in time, until `most` hits."""
        seen: set[Key] = set()
        size = max(body["size"], 2 * self.layout.shards)  # a page may repeat a hit of each shard
        body = body | {
            "size": size,
            "sort": [*body.get("sort", ()), "_doc"],
            "track_total_hits": False,
        }
        while len(seen) < most:
            hits = (yield from self.search(body, index_wide=index_wide))["hits"]["hits"]
            yield from handle([hit for hit in hits if key_of(hit) not in seen])
            seen.update(map(key_of, hits))
            if len(hits) < size:
                return
            after = list(hits[-1]["sort"])
            if len(after) == len(body["sort"]):
                after[-1] -= 1  # OpenSearch adds no tiebreaker, and shards number documents alike
            body = body | {"search_after": after}

    def count(self, query: Json, *, index_wide: bool = True) -> Plan[int]:
        body = {"query": query, "size": 0, "track_total_hits": True}
        reply = yield from self.search(body, index_wide=index_wide)
        return int(reply["hits"]["total"]["value"])

    def verified(self, hits: Sequence[Json], *, index_wide: bool = True) -> Verified:
        verified = Verified.of(hits, self.layout.colon_fields)
        if index_wide:
            terms = verified.forest.terms
            fields = [label.field for label in terms.labels]
            for found in set(zip(fields, terms.N.tolist(), terms.average.tolist(), strict=True)):
                self.witness(*found)
        return verified

    def witness(self, field: str, documents: float, average: float) -> None:
        """Holds every reply to the first one's statistics."""
        known_documents, known_average = self.totals.setdefault(field, (int(documents), average))
        if documents != known_documents or abs(average - known_average) > 1.2e-7 * average:
            raise IndexChanged

    @property
    def copies(self) -> dict[str, str]:
        return {"preference": self.preference} | ({"routing": self.routing} if self.routing else {})

    def _filtered(self, body: Json) -> Json:
        """OpenSearch forgets an alias's filter under a point in time."""
        indices = self.layout.indices
        if not any("filter" in index.alias for index in indices):
            return body
        visible = [
            {"bool": {"filter": [{"term": {"_index": i.name}}, i.alias.get("filter", EVERYTHING)]}}
            for i in indices
        ]
        allowed = {"bool": {"should": [*visible, never()]}}
        return body | {"query": {"bool": {"must": body["query"], "filter": allowed}}}


EVERYTHING: Json = {"match_all": {}}
NO_TERM = "\x00"


def never(field: str = "_id") -> Json:
    """Matches nothing, but no shard can tell before it has taken the query's statistics."""
    return {"term": {field: NO_TERM}}


def is_never(clause: Json) -> bool:
    return "term" in clause and NO_TERM in clause["term"].values()


def with_consistent_stats(
    index_cache: IndexCache,
    attempt: Callable[[Snapshot], Plan[T]],
    routing: str | None = None,
    preference: str | None = None,
) -> Plan[T]:
    """Tries on cached statistics, then on fresh ones, then at a point in time."""
    preference = preference or index_cache.preference
    for fresh in (False, True):
        known = yield from index_cache.knowledge(fresh=fresh)
        try:
            return (yield from attempt(Snapshot(index_cache, known, routing, preference, fresh)))
        except IndexChanged:
            continue
        except NeedsPointInTime:
            break
        except EngineError as error:
            if fresh or error.kind != "index_not_found_exception":  # else an alias has moved on
                raise
    known = yield from index_cache.knowledge(fresh=True)
    snapshot = Snapshot(index_cache, known, routing, preference, fresh=True)
    closing = yield from _open(snapshot)
    try:
        return (yield from freeing(attempt(snapshot), lambda: closing(snapshot.pit)))
    except IndexChanged as error:
        raise UnsupportedError(
            "The engine's statistics for this query disagree with each other even at a point "
            "in time. Ask for an approximate answer with window=."
        ) from error


def freeing(plan: Plan[T], closing: Callable[[], Request | None]) -> Plan[T]:
    """Runs the plan, and however it ends, closes the scroll or point in time that it used."""

    def close() -> Plan[None]:
        if request := closing():
            with suppress(EngineError):  # the engine frees it anyway after KEEP_ALIVE
                yield request

    try:
        result = yield from plan
    except GeneratorExit:  # nothing is left to send a request
        raise
    except BaseException:
        yield from close()
        raise
    yield from close()
    return result


def _open(snapshot: Snapshot) -> Plan[Callable[[str | None], Request]]:
    """Opens a point in time, and gives the request that closes it."""
    name, params = snapshot.index_cache.name, {"keep_alive": KEEP_ALIVE} | snapshot.copies
    about = yield Request("GET", "")
    if about["version"].get("distribution") == "opensearch":
        params["allow_partial_pit_creation"] = "false"
        snapshot.pit = (yield Request("POST", "_search/point_in_time", name, None, params))[
            "pit_id"
        ]
        return lambda pit: Request("DELETE", "_search/point_in_time", body={"pit_id": [pit]})
    snapshot.pit = (yield Request("POST", "_pit", name, None, params))["id"]
    return lambda pit: Request("DELETE", "_pit", body={"id": pit})
