"""A field's counts as a library would have them, given the documents that a search sees."""

from collections import Counter

from reranker.cluster.plan import Json, Plan, Request
from reranker.errors import EngineError, LimitError, UnsupportedError
from reranker.query.tree import MATCH_ALL
from reranker.scoring.policy_stats import LiveCounts
from reranker.stats import scan, term_stats
from reranker.stats.index_cache import FieldStats, read_version
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.vocabulary import LIBRARY_MULTIPLE

_PURPOSE = "its live counts. Add counts=engine to the policy"


def live_counts(snapshot: Snapshot, field: str) -> Plan[LiveCounts]:
    mapped = snapshot.layout.fields.get(field)
    if not (mapped and mapped.has_term_vectors):
        raise UnsupportedError(
            f"A library has no field like {field!r}. Add counts=engine to the policy, or leave the "
            "field out with fields=."
        )
    if field not in snapshot.totals:
        snapshot.witness(field, (yield from term_stats.totals(snapshot, field)))
    totals, snapshot.rests_on_version = snapshot.totals[field], True
    key = field, totals, snapshot.pit or str(snapshot.copies)
    return (
        yield from snapshot.state.counts.live.learn(key, lambda: _read(snapshot, field, totals))
    )


def _read(snapshot: Snapshot, field: str, totals: FieldStats) -> Plan[LiveCounts]:
    live = yield from snapshot.count(MATCH_ALL, index_wide=False)
    whole = snapshot.version_holds and not snapshot.layout.filtered
    if not (whole and (yield from _counts_only_these(snapshot, live))):
        counts = yield from _recounted(snapshot, field, totals)
    else:
        counts = LiveCounts(live, totals.tokens / max(live, 1), None)
        # A merge may have just dropped the deleted documents that the totals include.
        if not (snapshot.partial or totals.agrees((yield from term_stats.totals(snapshot, field)))):
            raise IndexChanged
    if not snapshot.pit and (yield from read_version(snapshot.layout)) != snapshot.state.version:
        raise IndexChanged
    return counts


def _counts_only_these(snapshot: Snapshot, live: int) -> Plan[bool]:
    """Whether the engine is known to count no deleted document, and none that a role hides."""
    try:
        stats = (yield Request("GET", "_stats/docs", snapshot.name))["_all"]
    except EngineError as error:
        if error.status not in (403, 404, 410):  # it takes a privilege, and serverless lacks it
            raise
        return False
    nested = any(field.nested for field in snapshot.layout.fields.values())  # these count too
    hidden = stats["primaries"].get("docs", {}).get("count", 0) > live
    deleted = stats["total"].get("docs", {}).get("deleted")
    return not deleted and (nested or snapshot.partial or not hidden)


def _recounted(snapshot: Snapshot, field: str, totals: FieldStats) -> Plan[LiveCounts]:
    if totals.tokens > snapshot.index_cache.exact_tokens * LIBRARY_MULTIPLE:
        raise LimitError(
            f"The engine's counts for {field!r} include documents that a library would not see, "
            "and it is too large to recount. Add counts=engine to the policy, expunge deleted "
            "documents, or raise exact_tokens."
        )
    doc_freq: Counter[str] = Counter()
    lengths: list[int] = []

    def count(hits: list[Json]) -> Plan[None]:
        for terms in (yield from scan.tokenized(snapshot, hits, field)):
            doc_freq.update(terms.keys())
            lengths.append(sum(term["term_freq"] for term in terms.values()))

    paths = scan.readable(snapshot, field, _PURPOSE)
    yield from scan.scan(snapshot, MATCH_ALL, paths, totals, count)
    return LiveCounts(len(lengths), sum(lengths) / max(len(lengths), 1), doc_freq)
