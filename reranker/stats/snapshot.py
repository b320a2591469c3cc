"""One consistent look at an index that may be changing."""

import math
import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from reranker.cluster.plan import NAMED_SCORES, Json, Plan, Request
from reranker.errors import EngineError, RejectedQueryError
from reranker.query.index_wide import NEVER
from reranker.query.tree import MATCH_ALL, without
from reranker.scoring.rescoring import Key, Verified, key_of
from reranker.stats import role_bonus
from reranker.stats.index_cache import NEWEST, FieldStats, IndexCache, IndexState
from reranker.stats.layout import Layout

KEEP_ALIVE = "2m"
# The most terms to send in the place of clauses that the engine expands. It may allow only 1,024
# clauses, and a query that it refuses is tried again under the next limit.
LEAF_LIMITS = (900, 300, 0)
_SMALL_INDEX = 8_000  # documents
_NO_SCRIPTS = re.compile(r"script_lang not supported|cannot execute \S+ scripts|script score. quer")
_WRONG_TYPE = "Can't get text on a"  # an object in the place of text, which gets a 500
_TOO_MANY = "maxClauseCount is set to"
_INDEX_WIDE = {"search_type": "dfs_query_then_fetch"}


class IndexChanged(Exception):
    """Two replies that must fit together do not, or a reply has caught out a cached guess."""


class FeatureRefused(Exception):
    """The work must start again, and do without named scores or scripts of our own."""


class TooManyClauses(EngineError):
    """A query of ours may be past the engine's limit though the user's own is not."""


class NeedsPointInTime(Exception):
    """The work takes more than one page of hits."""


class Snapshot(Struct, eq=False):
    """Holds all the replies that make one answer to the same statistics."""

    index_cache: IndexCache
    state: IndexState
    name: str  # what is searched
    preference: str
    routing: str | None = None
    context: Json = {}  # keys for every body, such as runtime_mappings
    fresh: bool = False  # take nothing from the cache that the index may have outgrown
    may_script: bool = False  # scripts had not been refused when the work began
    most_leaves: int = LEAF_LIMITS[0]
    pit: str | None = None
    version_holds: bool = True  # the state's version is what searches see, as far as we know
    rests_on_version: bool = False  # the answer depends on which documents are live
    version_checked: bool = False  # by the latest search
    totals: dict[str, FieldStats] = {}
    doc_freqs: dict[tuple[str, str], int] = {}  # by field and term
    guessed: set[tuple[str, str]] = set()  # those that came from the cache
    shown: set[tuple[str, str]] = set()  # those that a hit has borne out
    _under_way: int = 0  # searches that await their replies

    @property
    def layout(self) -> Layout:
        return self.state.layout

    @property
    def partial(self) -> bool:
        """Whether searches see other statistics than term vectors, which read every live shard."""
        chosen = self.routing or self.layout.routed or self.preference.startswith("_")
        return bool(self.pit or chosen)

    @property
    def documents(self) -> int:
        return sum(live for live, _ in self.state.version)

    @property
    def is_small(self) -> bool:
        """Whether a pass over every document costs less than a round trip."""
        return self.documents <= _SMALL_INDEX

    @property
    def trusts_cache(self) -> bool:
        return not (self.fresh or self.partial)

    @property
    def copies(self) -> dict[str, str]:
        """The parameters that choose which shards and which of their copies are searched."""
        params = {"routing": self.routing} if self.routing else {}
        if self.layout.replicated or self.preference != self.index_cache.preference:
            params["preference"] = self.preference
        return params

    def search(
        self,
        body: Json,
        *,
        index_wide: bool = True,
        params: dict[str, str] | None = None,
        checking_version: bool = False,
    ) -> Plan[Json]:
        """With `checking_version`, a small index also shows in the reply if it has been written."""
        layout, params = self.layout, params or {}
        # Beside a knn, Elasticsearch uses index-wide statistics and refuses to be asked for them.
        if index_wide and "knn" not in body and (layout.shards > 1 or self.partial):
            params = params | _INDEX_WIDE
        body = body | self.context
        # A search that is under way beside this one might see a later moment.
        checking = checking_version and self.rests_on_version and not self._under_way
        checking = checking and self._can_check_version_in_passing
        if checking:
            body["aggs"] = {"all": {"global": {}, "aggs": NEWEST}}
        body = self._filtered(body) if self.pit else body
        asked, drowned = body, self.state.has_role_bonus and role_bonus.drowned(body)
        body = drowned or body
        if self.pit:
            body = body | {"pit": {"id": self.pit, "keep_alive": KEEP_ALIVE}}
            request = Request("POST", "_search", "", body, params)
        else:
            request = Request("POST", "_search", self.name, body, params | self.copies)
        if layout.is_opensearch:  # whose _msearch names no scores
            request.packs = NAMED_SCORES.keys().isdisjoint(params)
        self._under_way += 1
        try:
            reply: Json = yield request
        except EngineError as error:
            if _TOO_MANY in str(error):
                raise TooManyClauses(str(error), status=400) from error
            if error.status != 400 and _WRONG_TYPE not in str(error):
                raise
            if self.may_script and _NO_SCRIPTS.search(str(error)):
                self.index_cache.runs_scripts = False
                raise FeatureRefused from error
            if any(name in params and name in str(error) for name in NAMED_SCORES):
                self.index_cache.names_scores = False
                raise FeatureRefused from error
            raise RejectedQueryError(error) from error
        finally:
            self._under_way -= 1
        self.version_checked = checking
        if self.pit:
            self.pit = reply.get("pit_id", self.pit)
        elif not self.partial and reply["_shards"]["total"] != layout.shards:
            raise IndexChanged
        for hit in reply["hits"]["hits"]:
            if hit["_index"] not in layout.described:
                raise IndexChanged
        if checking:
            live, version = reply["aggregations"]["all"], self.state.version
            reply = without(reply, "aggregations")
            newest = max((number for _, number in version if number is not None), default=None)
            if (live["doc_count"], live["newest"]["value"]) != (self.documents, newest):
                raise IndexChanged
        return role_bonus.restored(asked, reply) if drowned else reply

    def hits(self, body: Json, *, index_wide: bool = True) -> Plan[list[Json]]:
        """Just the hits, with no source unless the body asks for it."""
        body = {"_source": False, "track_total_hits": False} | body
        hits: list[Json] = (yield from self.search(body, index_wide=index_wide))["hits"]["hits"]
        return hits

    def count(self, query: Json, *, index_wide: bool = True) -> Plan[int]:
        body = {"query": query, "size": 0, "track_total_hits": True}
        reply = yield from self.search(body, index_wide=index_wide)
        return int(reply["hits"]["total"]["value"])

    def each_page(
        self,
        body: Json,
        handle: Callable[[list[Json]], Plan[None]],
        most: float = math.inf,
        *,
        index_wide: bool = True,
    ) -> Plan[None]:
        """Hands a sorted search's pages to `handle`, until `most` hits.

        With no point in time, only the order of writing holds from one page to the next.
        """
        if not self.pit and "sort" in body:
            raise NeedsPointInTime
        seen: set[Key] = set()
        last_key = "_doc" if self.pit else "_seq_no"
        size = max(body["size"], 2 * self.layout.shards)  # a page may repeat a hit of each shard
        body = body | {"size": size, "sort": [*body.get("sort", ()), last_key]}
        while len(seen) < most:
            # The first page's total keeps us from chasing a writer.
            asked = {"_source": False} | body | {"track_total_hits": not seen}
            found = (yield from self.search(asked, index_wide=index_wide))["hits"]
            hits, most = found["hits"], most if seen else min(most, found["total"]["value"])
            yield from handle([hit for hit in hits if key_of(hit) not in seen])
            seen.update(map(key_of, hits))
            if len(hits) < size:
                return
            after = list(hits[-1]["sort"])
            if len(after) == len(body["sort"]):
                after[-1] -= 1  # OpenSearch adds no tiebreaker, and shards number documents alike
            body = body | {"search_after": after}

    def verified(
        self, hits: Sequence[Json], *, index_wide: bool = True, opaque: bool = False
    ) -> Verified:
        verified = Verified.of(hits, self.layout.colon_fields, opaque=opaque)
        if index_wide:
            terms = verified.forest.terms
            fields = [label.field for label in terms.labels]
            shown = set(zip(fields, terms.N.tolist(), terms.average.tolist(), strict=True))
            for name, documents, average in shown:
                self.witness(name, FieldStats(int(documents), average))
        return verified

    def witness(self, field: str, stats: FieldStats) -> None:
        """Holds every reply to the first one's statistics."""
        known = self.totals.setdefault(field, stats)
        if known is not stats and not known.agrees(stats):
            raise IndexChanged

    @property
    def _can_check_version_in_passing(self) -> bool:
        whole = self.layout.numbered and not (self.partial or self.layout.filtered)
        return whole and self.is_small and not self.state.has_role_bonus

    def _filtered(self, body: Json) -> Json:
        """OpenSearch forgets an alias's filter under a point in time."""
        if not self.layout.filtered or self.name != self.layout.name:
            return body
        visible = [
            {"bool": {"filter": [{"term": {"_index": index.name}}, passing]}}
            for index in self.layout.indices
            for passing in index.filters or [MATCH_ALL]
        ]
        allowed = {"bool": {"should": [*visible, NEVER.clause]}}
        return body | {"query": {"bool": {"must": body.get("query", MATCH_ALL), "filter": allowed}}}
