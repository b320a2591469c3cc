"""What to try. Each point is made once, however many fields it concerns."""

from collections.abc import Callable, Iterator, Sequence

from reranker.audit.findings import CommonTerm, FieldAudit
from reranker.comparison.wording import code, count, listing, percent, quote, significant
from reranker.scoring.policy import Policy
from reranker.stats.layout import TEXT_TYPES

_Found = list[tuple[FieldAudit, CommonTerm]]


def advice(fields: Sequence[FieldAudit]) -> list[tuple[str, str]]:
    """Each point, with the first field that it concerns."""
    nothing = (
        "Nothing to try: no term is in half the documents, so `raw`, `clipped` and `epsilon` agree."
    )
    return list(_points(fields)) or [(field.field, nothing) for field in fields[:1]]


def _points(fields: Sequence[FieldAudit]) -> Iterator[tuple[str, str]]:
    texts = [field for field in fields if field.type in TEXT_TYPES]
    if found := _terms(texts, lambda term: term.function_word and not term.boilerplate):
        words = listing([quote(term.text) for _, term in found], 6)
        weight = significant(0.25 * found[0][0].mean_idf.value, 3)
        point = (
            f"Try stop words for {words} in {_fields(found)}. Such a word says nothing of a "
            f"document, yet `epsilon` gives it an IDF of {weight} and `raw` a negative one. "
            f"{_stopping(found)}"
        )
        yield found[0][0].field, point
    if found := _terms(texts, lambda term: term.boilerplate):
        point = (
            f"Strip the boilerplate with {_shares(found)} from {_fields(found)}. It stands in the "
            "same words throughout, so it is no topic, and a policy that lifts it, as `epsilon` "
            f"does, only adds noise. {_stopping(found)}"
        )
        yield found[0][0].field, point
    if found := _terms(texts, lambda term: not (term.function_word or term.boilerplate)):
        point = (
            f"Try a policy on queries with {_shares(found)} in {_fields(found)}. The engine gives "
            "such a term little weight, `clipped` none, and `raw` lifts the documents that lack "
            "it. To hold those down, try `epsilon` or `floor(1)` with `reranker compare`."
        )
        yield found[0][0].field, point
    if found := [(f, term) for f in fields if f.type not in TEXT_TYPES for term in f.saturated]:
        values = [f"{quote(f'{f.field}:{t.text}')} ({percent(t.share)})" for f, t in found]
        point = (
            f"Put any boost on {listing(values)} in a `constant_score`. A `term` query has an IDF "
            "too, so `clipped` would cancel the boost and `raw` would turn it into a penalty."
        )
        yield found[0][0].field, point
    if split := [field for field in fields if field.split]:
        terms = {term.text for field in split for term in field.split}
        point = (
            "Search with `dfs_query_then_fetch` before you rerank: the raw IDF of "
            f"{count(len(terms), 'term')} changes sign between shards."
        )
        yield split[0].field, point


def _terms(fields: Sequence[FieldAudit], wanted: Callable[[CommonTerm], bool]) -> _Found:
    """Each term once. A field's copies would only repeat it, as stems or shingles."""
    found: dict[str, tuple[FieldAudit, CommonTerm]] = {}
    sources = set()
    for field in fields:
        terms = [term for term in field.saturated if wanted(term)]
        if terms and (source := field.copy_of or field.field) not in sources:
            sources.add(source)
            for term in terms:
                found.setdefault(term.text, (field, term))
    return list(found.values())


def _fields(found: _Found) -> str:
    return listing([*dict.fromkeys(quote(field.field) for field, _ in found)])


def _shares(found: _Found) -> str:
    return listing([f"{quote(term.text)} ({percent(term.share)})" for _, term in found])


def _stopping(found: _Found) -> str:
    policy = Policy("lucene", stop=tuple(term.text for _, term in found))
    return f"The policy {code(str(policy))} shows the effect with no reindexing."
