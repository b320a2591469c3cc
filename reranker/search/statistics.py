"""A query's own tokens, and index-wide counts for them."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import EngineError
from reranker.scoring.forest import Terms
from reranker.search.catalog import remembered
from reranker.search.vectors import Ask, shards_with, term_vectors
from reranker.search.view import View

ANALYSIS_SECONDS = 60.0
VERBATIM = "keyword"  # the analyzer that makes each value one token


class Text(NamedTuple):
    field: str
    text: str | tuple[str, ...]
    analyzer: str | None


@dataclass(frozen=True)
class Analysis:
    tokens: list[str] | None  # in order; None if some share a position, as synonyms do
    holding: dict[str, int]  # n of each token
    documents: int
    average: float
    read_at: float


class Similarity(NamedTuple):
    k1: float
    b: float
    factor: float  # k1 + 1 on an engine that has it, else 1


def analyses(
    view: View, texts: Iterable[Text], *, fresh: bool = False
) -> Plan[dict[Text, Analysis]]:
    found: dict[Text, Analysis] = {}
    missing = []
    for text in dict.fromkeys(texts):
        own, cached = view.memo.get(text), view.known.recent.get(text)
        if isinstance(own, Analysis) and not fresh:
            found[text] = own
        elif cached and is_reusable(view, cached) and not fresh:
            found[text] = cached
        else:
            missing.append(text)
    read = yield from together([_analysis(view, text) for text in missing])
    for text, analysis in zip(missing, read, strict=True):
        found[text] = view.memo[text] = analysis
        if not view.partial:
            view.known.keep(text, analysis)
    witness(view, found)
    return found


def is_reusable(view: View, analysis: Analysis) -> bool:
    young = time.monotonic() - analysis.read_at < ANALYSIS_SECONDS
    return young and not (view.fresh or view.partial)


def witness(view: View, analysed: dict[Text, Analysis]) -> None:
    for text, analysis in analysed.items():
        if any(analysis.holding.values()):
            view.witness(text.field, analysis.documents, analysis.average)


def totals(view: View, field: str) -> Plan[tuple[int, int]]:
    """The field's documents and tokens, on all shards as they are now."""
    shards = yield from shards_with(view, field)
    asks = [Ask(shard, view.layout.fields[field], "a", VERBATIM) for shard in shards]
    return _totals((yield from term_vectors(view, asks, counts=True)))


def witness_totals(view: View, field: str) -> Plan[None]:
    """Holds the view to the field's totals as they are now."""
    documents, tokens = yield from totals(view, field)
    view.witness(field, documents, tokens / max(documents, 1))


def similarity(view: View, field: str, tokens: Sequence[str]) -> Plan[Similarity | None]:
    """How the engine scores the field; None if with a constant, or if no token has a hit."""
    entries, key = view.known.entries, ("similarity", field)
    if key not in entries:
        for token in tokens:
            terms = yield from _probe(view, field, token)
            if terms is not None:
                columns = terms.k1, terms.b, terms.boost
                entries[key] = Similarity(*(float(c[0]) for c in columns)) if len(terms) else None
                break
    found: Similarity | None = entries.get(key)
    return found


def scores_constant(view: View, field: str) -> bool:
    """Whether `similarity` has found that the field's terms have no IDF."""
    return view.known.entries.get(("similarity", field), False) is None


def length_field(view: View, field: str) -> Plan[str | None]:
    """The field's token_count, if every document was indexed with it."""
    mapped = view.layout.predictable(field)
    if not (mapped and mapped.length_field and mapped.measures_length):
        return None
    has, lacks = ({"exists": {"field": name}} for name in (field, mapped.length_field))
    counting = view.count({"bool": {"filter": has, "must_not": lacks}})
    uncounted = yield from remembered(
        view.known.entries, (mapped.length_field, view.routing), counting
    )
    return None if uncounted else mapped.length_field


def _analysis(view: View, text: Text) -> Plan[Analysis]:
    read_at = time.monotonic()
    shards = yield from shards_with(view, text.field)
    field = view.layout.fields[text.field]
    asks = [
        Ask(shard, field, text.text, text.analyzer)
        for shard in shards[: 1 if view.partial else None]
    ]
    try:
        vectors = yield from term_vectors(view, asks, counts=True, positions=True)
    except EngineError as error:
        if "pars" not in error.kind and error.kind != "illegal_argument_exception":
            raise
        return Analysis(None, {}, 0, 0.0, read_at)  # text that the field could not index
    terms = vectors[0]["terms"]
    placed = sorted((at["position"], token) for token in terms for at in terms[token]["tokens"])
    stacked = len({position for position, _ in placed}) < len(placed)
    tokens = None if stacked else [token for _, token in placed]
    if view.partial:
        return Analysis(tokens, *(yield from _probed(view, text.field, list(terms))), read_at)
    holding = {t: sum(v["terms"].get(t, {}).get("doc_freq", 0) for v in vectors) for t in terms}
    documents, length = _totals(vectors)
    return Analysis(tokens, holding, documents, length / max(documents, 1), read_at)


def _totals(vectors: list[Json]) -> tuple[int, int]:
    fields = [vector.get("field_statistics", {}) for vector in vectors]
    documents, tokens = (sum(max(f.get(k, 0), 0) for f in fields) for k in ("doc_count", "sum_ttf"))
    return documents, tokens


def _probed(view: View, field: str, tokens: list[str]) -> Plan[tuple[dict[str, int], int, float]]:
    """Counts as searches see them, where term vectors would see others."""
    holding, documents, average = dict.fromkeys(tokens, 0), 0, 0.0
    found = yield from together([_probe(view, field, token) for token in tokens])
    for token, terms in zip(tokens, found, strict=True):
        if terms:
            holding[token], documents, average = int(terms.n[0]), int(terms.N[0]), terms.average[0]
    return holding, documents, float(average)


def _probe(view: View, field: str, token: str) -> Plan[Terms | None]:
    """The leaf of one hit of an unboosted term."""
    body = {"query": {"term": {field: token}}, "size": 1, "explain": True, "_source": False}
    hits = (yield from view.search(body | {"track_total_hits": False}))["hits"]["hits"]
    return view.verified(hits).forest.terms if hits else None
