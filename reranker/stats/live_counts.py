"""A field's counts as a library would have them, given the documents that a search sees."""

from collections import Counter

from reranker.cluster.plan import Json, Plan, Request
from reranker.errors import LimitError
from reranker.scoring.policy_stats import LiveCounts
from reranker.stats import scan, term_stats
from reranker.stats.snapshot import EVERYTHING, IndexChanged, Snapshot
from reranker.stats.vocabulary import LIBRARY_MULTIPLE


def census(snapshot: Snapshot, field: str) -> Plan[LiveCounts]:
    known = snapshot.memo.get(("census", field))
    if not isinstance(known, LiveCounts):
        known = snapshot.memo["census", field] = yield from _taken(snapshot, field)
    return known


def _taken(snapshot: Snapshot, field: str) -> Plan[LiveCounts]:
    stats = yield Request("GET", "_stats/docs", snapshot.index_cache.name)
    deleted = stats["_all"]["total"].get("docs", {}).get("deleted")
    live = yield from snapshot.count(EVERYTHING)
    if field not in snapshot.totals:
        yield from term_stats.witness_totals(snapshot, field)
    documents, average = snapshot.totals[field]
    tokens = round(documents * average)
    # Those figures are of the index as it is now, which vouches for no point in time.
    if snapshot.pit and not deleted:
        deleted = (yield from term_stats.totals(snapshot, field))[0] < documents
    if not (deleted or any("filter" in index.alias for index in snapshot.layout.indices)):
        return LiveCounts(live, tokens / max(live, 1), None)
    if tokens > snapshot.index_cache.exact_tokens * LIBRARY_MULTIPLE:
        raise LimitError(
            f"The engine's counts for {field!r} include documents that a library would not see, "
            "and it is too large to recount. Add counts=engine to the policy, expunge deleted "
            "documents, or raise exact_tokens."
        )
    state = live, deleted, documents, tokens, snapshot.routing

    def recount() -> Plan[tuple[object, LiveCounts]]:
        page = scan.page_size(snapshot, documents, tokens)
        return state, (yield from _recount(snapshot, field, page))

    kept = snapshot.index_cache.kept(
        ("census", field), snapshot.layout, lambda old: old[0] == state, recount
    )
    found = (yield from kept)[1]
    if found.documents != live:
        raise IndexChanged
    return found


def _recount(snapshot: Snapshot, field: str, page: int) -> Plan[LiveCounts]:
    doc_freq: Counter[str] = Counter()
    lengths: list[int] = []

    def count(hits: list[Json]) -> Plan[None]:
        for terms in (yield from scan.tokenized(snapshot, hits, field)):
            doc_freq.update(terms.keys())
            lengths.append(sum(term["term_freq"] for term in terms.values()))

    paths = scan.readable(snapshot, field, "its live counts. Add counts=engine to the policy")
    body = {"query": EVERYTHING, "size": page, "_source": paths}
    if snapshot.pit:
        yield from snapshot.each_page(body, count, index_wide=False)
    else:
        yield from scan.scroll(snapshot.index_cache.name, body, count, snapshot.copies)
    return LiveCounts(len(lengths), sum(lengths) / max(len(lengths), 1), doc_freq)
