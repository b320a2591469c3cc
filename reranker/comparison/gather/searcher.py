"""One index and one way to search it: the base of a comparison, or a variant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from reranker.cluster.plan import Plan
from reranker.comparison.evidence import QueryEvidence
from reranker.comparison.gather.columns import Columns
from reranker.comparison.gather.hybrid_evidence import gathered
from reranker.comparison.gather.plain import plain_side
from reranker.comparison.gather.query_evidence import QueryGatherer, Statistics
from reranker.comparison.merging import Side
from reranker.errors import ParityError, UnsupportedError
from reranker.query.body import CONTEXT, Query, Search
from reranker.scoring.policy import LUCENE
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.consistency import with_consistent_stats
from reranker.stats.index_cache import IndexCache
from reranker.stats.snapshot import Snapshot
from reranker.topk.named_fields import check_fields
from reranker.topk.search import rendered

_IDS_PER_REQUEST = 1_000


@dataclass
class Searcher:
    index_cache: IndexCache
    columns: Columns
    fill: Callable[[Query], Query]  # puts text into the template
    request: Callable[[Query], Search]
    routing: str | None
    deep: bool
    marks: bool
    named: Sequence[Key] = ()
    statistics: Statistics = field(default_factory=Statistics)

    def follow(self, named: Sequence[str], others: Sequence[str] = ()) -> Plan[set[str]]:
        """From now on, give the named documents' exact ranks. Returns the ids that are there."""
        ids = list(dict.fromkeys([*named, *others]))
        keys = yield from with_consistent_stats(
            self.index_cache, partial(_present, ids=ids), self.routing
        )
        self.named = [key for key in keys if key[1] in named]
        return {id_ for _, id_ in keys}

    def side(self, id_: str, query: Query, also: Sequence[str]) -> Plan[Side]:
        """The query's evidence, with the scores of the documents in `also` too."""
        body, text = (yield from rendered(self.fill(query))), label(query)
        try:
            request = self.request(body)
            found = yield from with_consistent_stats(
                self.index_cache,
                lambda snapshot: self._explained(snapshot, request, id_, text, also),
                self.routing,
                context=request.part(CONTEXT),
            )
        except (UnsupportedError, ParityError):
            if any(c.kind == "policy" or policy != LUCENE for c, policy in self.columns.items()):
                raise
            # Nothing is rescored, so the engine's own answer will do, however it was scored.
            attempt = partial(plain_side, id_, text, body, self.request("any"), list(self.columns))
            return (yield from with_consistent_stats(self.index_cache, attempt, self.routing))
        lengths = {name: totals.average for name, totals in self.statistics.totals.items()}
        return Side(found, {column.name: column.name for column in self.columns}, "absent", lengths)

    def _explained(
        self, snapshot: Snapshot, request: Search, id_: str, text: str, also: Sequence[str]
    ) -> Plan[QueryEvidence]:
        check_fields(request, snapshot.layout)
        keys = yield from _present(snapshot, also)
        gatherer = QueryGatherer(
            self.columns,
            self.named,
            self.deep,
            self.statistics,
            snapshot,
            request,
            keys,
            self.marks,
        )
        return (yield from gathered(gatherer, id_, text))


def label(query: Query) -> str:
    """What a report calls a query."""
    if isinstance(query, str):
        return query
    try:
        return msgspec.json.encode(query, enc_hook=repr).decode()
    except (RecursionError, TypeError, ValueError):
        return "(a query that cannot be written as JSON)"


def _present(snapshot: Snapshot, ids: Sequence[str]) -> Plan[list[Key]]:
    indices = len(snapshot.layout.indices)
    step = max(min(_IDS_PER_REQUEST, snapshot.layout.most_hits // indices), 1)
    hits = []
    for start in range(0, len(ids), step):
        values = list(ids[start : start + step])
        body = {"query": {"ids": {"values": values}}, "size": len(values) * indices}
        hits += yield from snapshot.hits(body, index_wide=False)
    places = {id_: at for at, id_ in enumerate(ids)}
    return sorted(map(key_of, hits), key=lambda key: places[key[1]])
