"""A field's counts as a library would have them, given the documents that a search sees."""

from collections import Counter

from reranker.cluster.plan import Json, Plan, Request
from reranker.errors import LimitError
from reranker.scoring.supplement import Census
from reranker.search import statistics, texts
from reranker.search.view import EVERYTHING, Moved, View
from reranker.search.vocabulary import LIBRARY_MULTIPLE


def census(view: View, field: str) -> Plan[Census]:
    known = view.memo.get(("census", field))
    if not isinstance(known, Census):
        known = view.memo["census", field] = yield from _taken(view, field)
    return known


def _taken(view: View, field: str) -> Plan[Census]:
    stats = yield Request("GET", "_stats/docs", view.catalog.name)
    deleted = stats["_all"]["total"].get("docs", {}).get("deleted")
    live = yield from view.count(EVERYTHING)
    if field not in view.totals:
        yield from statistics.witness_totals(view, field)
    documents, average = view.totals[field]
    tokens = round(documents * average)
    # Those figures are of the index as it is now, which vouches for no point in time.
    if view.pit and not deleted:
        deleted = (yield from statistics.totals(view, field))[0] < documents
    if not (deleted or any("filter" in index.alias for index in view.layout.indices)):
        return Census(live, tokens / max(live, 1), None)
    if tokens > view.catalog.exact_tokens * LIBRARY_MULTIPLE:
        raise LimitError(
            f"The engine's counts for {field!r} include documents that a library would not see, "
            "and it is too large to recount. Add counts=engine to the policy, expunge deleted "
            "documents, or raise exact_tokens."
        )
    state = live, deleted, documents, tokens, view.routing

    def recount() -> Plan[tuple[object, Census]]:
        page = texts.page_size(view, documents, tokens)
        return state, (yield from _recount(view, field, page))

    kept = view.catalog.kept(("census", field), view.layout, lambda old: old[0] == state, recount)
    found = (yield from kept)[1]
    if found.documents != live:
        raise Moved
    return found


def _recount(view: View, field: str, page: int) -> Plan[Census]:
    holding: Counter[str] = Counter()
    lengths: list[int] = []

    def count(hits: list[Json]) -> Plan[None]:
        for terms in (yield from texts.tokenized(view, hits, field)):
            holding.update(terms.keys())
            lengths.append(sum(term["term_freq"] for term in terms.values()))

    paths = texts.readable(view, field, "its live counts. Add counts=engine to the policy")
    body = {"query": EVERYTHING, "size": page, "_source": paths}
    if view.pit:
        yield from view.each_page(body, count, index_wide=False)
    else:
        yield from texts.scroll(view.catalog.name, body, count, view.copies)
    return Census(len(lengths), sum(lengths) / max(len(lengths), 1), holding)
