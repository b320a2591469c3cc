"""The similarity that scores one field as a policy does."""

from dataclasses import replace
from typing import NamedTuple

from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.scoring import idf, tf
from reranker.scoring.policy import LUCENE, Policy
from reranker.stats import probes, vocabulary
from reranker.stats.probes import NO_IDF, Similarity
from reranker.stats.snapshot import Snapshot
from reranker.topk.rewriter import TINY

_QUERY_FORM = "Export a weighted query instead, by giving the query (--query)."


class FieldSimilarity(NamedTuple):
    scripted: Json
    native: Json | None = None  # the engine's own BM25, which can skip documents; a script cannot
    scale: float = 1.0  # of the native scores, where the engine multiplies by the new k1 + 1
    as_today: bool = False  # the field already scores so
    mean: float | None = None  # that the script holds


def similarity_for(snapshot: Snapshot, name: str, policy: Policy) -> Plan[FieldSimilarity | None]:
    """None for a field that is empty, or whose terms score a constant."""
    found = yield from vocabulary.vocabulary(
        snapshot, name, snapshot.index_cache.exact_tokens if policy.idf.needs_mean else 0
    )
    engine = yield from probes.similarity(snapshot, name, found.examples)
    if engine is None or engine is NO_IDF:
        return None
    documents = found.totals.documents
    mean = found.mean(documents).value
    if policy.idf.bounds(documents, mean)[0] < 0:
        raise UnsupportedError(
            f"The mean IDF of {name!r} is negative, and a similarity may not score below zero. "
            f"{_QUERY_FORM}"
        )
    scripted = _scripted(policy, engine, mean)
    if (policy.idf, policy.tf, policy.k1_plus_one) != (idf.lucene, tf.bm25, None):
        return FieldSimilarity(scripted, mean=mean if policy.idf.needs_mean else None)
    field, (k1, b) = snapshot.layout.fields[name], _k1_and_b(policy, engine)
    today = field.similarity.get(field.definition.get("similarity", "default"), {})
    scale = 1.0 if engine.factor == 1 else round((k1 + 1) / engine.factor, 6)
    as_today = (k1, b) == _k1_and_b(LUCENE, engine)
    return FieldSimilarity(scripted, today | {"type": "BM25", "k1": k1, "b": b}, scale, as_today)


def _k1_and_b(policy: Policy, engine: Similarity) -> tuple[float, float]:
    k1, b = (float(f"{value:.6g}") for value in (engine.k1, engine.b))  # they came as float32
    return k1 if policy.k1 is None else policy.k1, b if policy.b is None else policy.b


def refuse_inexpressible(policy: Policy) -> None:
    if policy.formula.name == "raw":
        raise UnsupportedError(
            f"A similarity may not score below zero, and raw does. {_QUERY_FORM}"
        )
    if policy.idf.painless() is None:
        raise UnsupportedError(f"The engine cannot run the Python function {policy}. {_QUERY_FORM}")
    nearest = replace(policy, lengths="stored", counts="engine", stop=(), unmatched=False)
    if isinstance(policy.tf, tf.PayingAbsentTerms):
        nearest = replace(policy.formula, k1=policy.k1, b=policy.b, k1_plus_one=policy.k1_plus_one)
    if nearest != policy:
        raise UnsupportedError(
            "A similarity sees stored lengths, the engine's counts and matching documents only, "
            f"and no term's text. {_QUERY_FORM} The nearest similarity is '{nearest}'."
        )


def _scripted(policy: Policy, engine: Similarity, mean: float) -> Json:
    """Only numbers are written into the scripts."""
    k1, b = _k1_and_b(policy, engine)
    factor = {None: engine.factor, True: k1 + 1, False: 1.0}[policy.k1_plus_one]
    weight = (
        f"double n = term.docFreq; double N = field.docCount; "
        f"double idf = {policy.idf.painless(mean)}; "
        # Documents that score 0 keep the engine's order.
        f"return query.boost * {factor!r} * Math.max(idf, {TINY!r} * {idf.lucene.painless()});"
    )
    norm = f"(1 - {b!r} + {b!r} * doc.length / average)" if policy.tf.normalizes_length else "1.0"
    source = (
        "double average = (double) field.sumTotalTermFreq / field.docCount; "
        f"double k1 = {k1!r}; double c = doc.freq / {norm}; return weight * {policy.tf.painless()};"
    )
    return {"type": "scripted", "weight_script": {"source": weight}, "script": {"source": source}}
