"""What a `Reranker` remembers about its index, and for how long that may serve as a guess.

Nothing here is trusted for a second. By then the layout and the version have been read again, and
whatever depended on one that changed is gone. Within that time, each reply checks the guesses.
"""

import secrets
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from msgspec import Struct

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, Request
from reranker.stats import role_bonus
from reranker.stats.cache import Cache
from reranker.stats.layout import Index, Layout

if TYPE_CHECKING:
    from reranker.scoring.policy_stats import LiveCounts
    from reranker.stats.probes import Similarity
    from reranker.stats.term_vectors import Shard
    from reranker.stats.tokens import Tokens
    from reranker.stats.vocabulary import Vocabulary

LEASE_SECONDS = 0.8
WORDS, QUERIES, FIELDS = 100_000, 2_000, 1_000  # the most entries of each kind

# Each shard's live documents and newest sequence number. Any write changes one of them.
Version: TypeAlias = tuple[tuple[int, float | None], ...]
NEWEST: Json = {"newest": {"max": {"field": "_seq_no"}}}


class FieldStats(NamedTuple):
    documents: int
    average: float  # length

    def agrees(self, other: "FieldStats") -> bool:
        """An explanation gives the average as a float32."""
        same_average = abs(self.average - other.average) <= 1.2e-7 * self.average
        return self.documents == other.documents and same_average

    @property
    def tokens(self) -> int:
        return round(self.documents * self.average)


class DocFreq(Struct, frozen=True, gc=False):
    """A term's count, and its field's statistics at the time."""

    n: int
    by_shard: Sequence[int]
    N: Sequence[int]  # by shard
    totals: FieldStats


@dataclass(frozen=True)
class Analysis:
    """What the analyzers make of text. It holds until one of them changes."""

    # By field, analyzer, and word or text.
    tokens: "Cache[tuple[str, str, str], Tokens]" = field(default_factory=lambda: Cache(WORDS))
    spellings: Cache[str, Json] = field(default_factory=lambda: Cache(QUERIES))  # of synonyms


@dataclass(frozen=True)
class Counts:
    """What holds until the next write. A merge changes it too, so each count has its totals."""

    totals: dict[str, FieldStats] = field(default_factory=dict)  # the latest seen, by field
    doc_freqs: Cache[tuple[str, str], DocFreq] = field(default_factory=lambda: Cache(WORDS))
    live: "Cache[tuple[str, FieldStats, str | None], LiveCounts]" = field(
        default_factory=lambda: Cache(FIELDS)
    )
    uncounted: Cache[tuple[str, str | None], int] = field(default_factory=lambda: Cache(FIELDS))


@dataclass(frozen=True)
class IndexState:
    """The index as it was read at one time, and what has been learned of it."""

    layout: Layout
    version: Version
    read_at: float
    has_role_bonus: bool = False
    analysis: Analysis = field(default_factory=Analysis)  # of analyzers that cannot be reloaded
    leased_analysis: Analysis = field(default_factory=Analysis)  # of any other
    counts: Counts = field(default_factory=Counts)
    replies: Cache[bytes, Json] = field(default_factory=lambda: Cache(QUERIES))  # to probes
    similarities: "dict[str, Similarity]" = field(default_factory=dict)  # by field
    when_expanded: "dict[str, Similarity]" = field(default_factory=dict)  # where that may differ
    shards: "Cache[str, list[Shard]]" = field(default_factory=lambda: Cache(FIELDS))
    vocabularies: "Cache[tuple[str, int], Vocabulary]" = field(
        default_factory=lambda: Cache(FIELDS)
    )
    spares: Cache[int, int] = field(default_factory=lambda: Cache(QUERIES))  # that proofs took
    written_after: float = -float("inf")  # the latest write that we know of came after this time

    def renewed(self, version: Version, read_at: float) -> "IndexState":
        state = replace(self, read_at=read_at, leased_analysis=Analysis(), replies=Cache(QUERIES))
        if version == self.version:
            return state
        return replace(state, version=version, counts=Counts(), written_after=self.read_at)


class IndexCache:
    def __init__(self, name: str, exact_tokens: int) -> None:
        self.name = name
        self.exact_tokens = exact_tokens
        # Replicas differ in their deleted documents, so all our requests go to the same copies.
        self.preference = f"reranker-{secrets.token_hex(4)}"
        # Each holds until the engine shows otherwise.
        self.names_scores = self.runs_scripts = self.copies_agree = True
        self.keeps_to_k = True  # a knn query may instead give ef_search hits, or k for each segment
        self.fusions: Cache[Hashable, bool] = Cache(FIELDS)  # whether the engine confirmed each
        self._state: IndexState | None = None

    def state(self, *, fresh: bool = False) -> Plan[IndexState]:
        read_at, state = time.monotonic(), self._state
        if state and not fresh and read_at - state.read_at < LEASE_SECONDS:
            return state
        described = yield from _described(self.name)
        unchanged = state and state.layout.described == described
        layout = state.layout if state and unchanged else Layout(self.name, described)
        version = yield from read_version(layout)
        had_hits = state and unchanged and any(live for live, _ in state.version)
        bonus = (
            state.has_role_bonus
            if state and had_hits
            else (yield from role_bonus.is_added(self.name))
        )
        state = self._state  # another plan or thread may have got here first
        if state is None or state.layout.described != described:
            state = self._state = IndexState(layout, version, read_at, bonus)
        elif state.read_at < read_at or state.version != version:
            state = self._state = replace(state.renewed(version, read_at), has_role_bonus=bonus)
        return state


def read_version(layout: Layout) -> Plan[Version]:
    """It costs little: the engine keeps these replies until the next refresh."""
    shards = [(index, shard) for index in layout.indices for shard in range(index.shards)]
    return tuple((yield from together([_shard_version(*shard) for shard in shards])))


def _shard_version(index: Index, shard: int) -> Plan[tuple[int, float | None]]:
    body: Json = {"size": 0, "track_total_hits": True}
    if index.numbered:  # otherwise an update shows only in the field's totals
        body["aggs"] = NEWEST
    reply = yield Request("POST", "_search", index.name, body, {"preference": f"_shards:{shard}"})
    newest = reply.get("aggregations", {}).get("newest", {})  # none if the shard has just gone
    return reply["hits"]["total"]["value"], newest.get("value")


def _described(name: str) -> Plan[Json]:
    reply: Json = yield Request("GET", "", name)
    for index, body in reply.items():
        if "number_of_shards" not in (settings := body["settings"]["index"]):  # serverless
            counted = yield Request("GET", "_count", index)
            settings["number_of_shards"] = counted["_shards"]["total"]
    return reply
