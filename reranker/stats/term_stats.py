"""A query's own tokens, and index-wide counts for them."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import EngineError
from reranker.scoring.forest import Terms
from reranker.stats.index_cache import remembered
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import Ask, shards_with, term_vectors

ANALYSIS_SECONDS = 60.0
VERBATIM = "keyword"  # the analyzer that makes each value one token


class Text(NamedTuple):
    field: str
    text: str | tuple[str, ...]
    analyzer: str | None


@dataclass(frozen=True)
class Analysis:
    tokens: list[str] | None  # in order; None if some share a position, as synonyms do
    doc_freq: dict[str, int]  # n of each token
    documents: int
    average: float
    read_at: float


class Similarity(NamedTuple):
    k1: float
    b: float
    factor: float  # k1 + 1 on an engine that has it, else 1


def analyses(
    snapshot: Snapshot, texts: Iterable[Text], *, fresh: bool = False
) -> Plan[dict[Text, Analysis]]:
    found: dict[Text, Analysis] = {}
    missing = []
    for text in dict.fromkeys(texts):
        own, cached = snapshot.memo.get(text), snapshot.known.recent.get(text)
        if isinstance(own, Analysis) and not fresh:
            found[text] = own
        elif cached and is_reusable(snapshot, cached) and not fresh:
            found[text] = cached
        else:
            missing.append(text)
    read = yield from together([_analysis(snapshot, text) for text in missing])
    for text, analysis in zip(missing, read, strict=True):
        found[text] = snapshot.memo[text] = analysis
        if not snapshot.partial:
            snapshot.known.keep(text, analysis)
    witness(snapshot, found)
    return found


def is_reusable(snapshot: Snapshot, analysis: Analysis) -> bool:
    young = time.monotonic() - analysis.read_at < ANALYSIS_SECONDS
    return young and not (snapshot.fresh or snapshot.partial)


def witness(snapshot: Snapshot, analysed: dict[Text, Analysis]) -> None:
    for text, analysis in analysed.items():
        if any(analysis.doc_freq.values()):
            snapshot.witness(text.field, analysis.documents, analysis.average)


def totals(snapshot: Snapshot, field: str) -> Plan[tuple[int, int]]:
    """The field's documents and tokens, on all shards as they are now."""
    shards = yield from shards_with(snapshot, field)
    asks = [Ask(shard, snapshot.layout.fields[field], "a", VERBATIM) for shard in shards]
    return _totals((yield from term_vectors(snapshot, asks, counts=True)))


def witness_totals(snapshot: Snapshot, field: str) -> Plan[None]:
    """Holds the view to the field's totals as they are now."""
    documents, tokens = yield from totals(snapshot, field)
    snapshot.witness(field, documents, tokens / max(documents, 1))


def similarity(snapshot: Snapshot, field: str, tokens: Sequence[str]) -> Plan[Similarity | None]:
    """How the engine scores the field; None if with a constant, or if no token has a hit."""
    entries, key = snapshot.known.entries, ("similarity", field)
    if key not in entries:
        for token in tokens:
            terms = yield from _probe(snapshot, field, token)
            if terms is not None:
                columns = terms.k1, terms.b, terms.boost
                entries[key] = Similarity(*(float(c[0]) for c in columns)) if len(terms) else None
                break
    found: Similarity | None = entries.get(key)
    return found


def scores_constant(snapshot: Snapshot, field: str) -> bool:
    """Whether `similarity` has found that the field's terms have no IDF."""
    return snapshot.known.entries.get(("similarity", field), False) is None


def length_field(snapshot: Snapshot, field: str) -> Plan[str | None]:
    """The field's token_count, if every document was indexed with it."""
    mapped = snapshot.layout.predictable(field)
    if not (mapped and mapped.length_field and mapped.measures_length):
        return None
    has, lacks = ({"exists": {"field": name}} for name in (field, mapped.length_field))
    counting = snapshot.count({"bool": {"filter": has, "must_not": lacks}})
    uncounted = yield from remembered(
        snapshot.known.entries, (mapped.length_field, snapshot.routing), counting
    )
    return None if uncounted else mapped.length_field


def _analysis(snapshot: Snapshot, text: Text) -> Plan[Analysis]:
    read_at = time.monotonic()
    shards = yield from shards_with(snapshot, text.field)
    field = snapshot.layout.fields[text.field]
    asks = [
        Ask(shard, field, text.text, text.analyzer)
        for shard in shards[: 1 if snapshot.partial else None]
    ]
    try:
        vectors = yield from term_vectors(snapshot, asks, counts=True, positions=True)
    except EngineError as error:
        if "pars" not in error.kind and error.kind != "illegal_argument_exception":
            raise
        return Analysis(None, {}, 0, 0.0, read_at)  # text that the field could not index
    terms = vectors[0]["terms"]
    placed = sorted((at["position"], token) for token in terms for at in terms[token]["tokens"])
    stacked = len({position for position, _ in placed}) < len(placed)
    tokens = None if stacked else [token for _, token in placed]
    if snapshot.partial:
        return Analysis(tokens, *(yield from _probed(snapshot, text.field, list(terms))), read_at)
    doc_freq = {t: sum(v["terms"].get(t, {}).get("doc_freq", 0) for v in vectors) for t in terms}
    documents, length = _totals(vectors)
    return Analysis(tokens, doc_freq, documents, length / max(documents, 1), read_at)


def _totals(vectors: list[Json]) -> tuple[int, int]:
    fields = [vector.get("field_statistics", {}) for vector in vectors]
    documents, tokens = (sum(max(f.get(k, 0), 0) for f in fields) for k in ("doc_count", "sum_ttf"))
    return documents, tokens


def _probed(
    snapshot: Snapshot, field: str, tokens: list[str]
) -> Plan[tuple[dict[str, int], int, float]]:
    """Counts as searches see them, where term vectors would see others."""
    doc_freq, documents, average = dict.fromkeys(tokens, 0), 0, 0.0
    found = yield from together([_probe(snapshot, field, token) for token in tokens])
    for token, terms in zip(tokens, found, strict=True):
        if terms:
            doc_freq[token], documents, average = int(terms.n[0]), int(terms.N[0]), terms.average[0]
    return doc_freq, documents, float(average)


def _probe(snapshot: Snapshot, field: str, token: str) -> Plan[Terms | None]:
    """The leaf of one hit of an unboosted term."""
    body = {"query": {"term": {field: token}}, "size": 1, "explain": True, "_source": False}
    hits = (yield from snapshot.search(body | {"track_total_hits": False}))["hits"]["hits"]
    return snapshot.verified(hits).forest.terms if hits else None
