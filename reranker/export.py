"""A policy in a form that the engine runs alone. Nothing here changes the cluster."""

import copy
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from reranker.cluster.plan import Json, Plan
from reranker.errors import InputError, UnsupportedError
from reranker.query.body import Search
from reranker.scoring import idf, tf
from reranker.scoring.policy import Policy
from reranker.stats import probes, vocabulary
from reranker.stats.probes import NO_IDF, Similarity
from reranker.stats.snapshot import Snapshot
from reranker.topk.rewriter import TINY
from reranker.topk.weighted_body import weighted_body

SIMILARITY = "reranker"
_QUERY_FORM = "Export a weighted query instead, by giving the query (--query)."

# The rest describe one index, such as its uuid, or would tie the copy to its lifecycle.
_COPIED_SETTINGS = (
    *("analysis", "similarity", "mapping", "sort", "query", "knn", "codec"),
    *("number_of_shards", "number_of_replicas", "max_result_window"),
    *("max_ngram_diff", "max_shingle_diff"),
)


class Step(Struct, frozen=True):
    """A request for the user to send."""

    purpose: str
    method: str
    path: str
    body: Json


class Export(Struct, frozen=True):
    policy: str
    form: Literal["similarity", "query"]
    steps: list[Step]
    notes: list[str]
    shift: float = 0.0  # what the engine's scores exceed the policy's by


def weighted_query(snapshot: Snapshot, request: Search, policy: Policy) -> Plan[Export]:
    snapshot.fresh = True  # the weights will be used as they are, so none may come from the cache
    body, shift = yield from weighted_body(snapshot, request, policy)
    path = f"/{snapshot.index_cache.name}/_search?search_type=dfs_query_then_fetch"
    notes = ["The weights hold today's term counts. Export again when the index has changed."]
    if shift > 0:
        notes.append(f"The engine refuses negative scores, so each is higher by {shift:.7g}.")
    elif shift:
        notes.append(f"Each score lacks {-shift:.7g}, which {policy} gives to every document.")
    return Export(str(policy), "query", [Step("Search", "POST", path, body)], notes, shift)


def similarity(snapshot: Snapshot, field: str | None, policy: Policy) -> Plan[Export]:
    _refuse_inexpressible(policy)
    name = snapshot.layout.text_field(field)
    if len(snapshot.layout.indices) > 1:
        raise InputError(
            f"{snapshot.index_cache.name!r} names several indices. Export one at a time."
        )
    index = snapshot.layout.indices[0].name
    found = yield from vocabulary.vocabulary(
        snapshot, name, snapshot.index_cache.exact_tokens if policy.idf.needs_mean else 0
    )
    engine = yield from probes.similarity(snapshot, name, found.examples)
    if engine is None or engine is NO_IDF:
        raise UnsupportedError(f"The field {name!r} has no documents that BM25 scores.")
    documents = found.totals.documents
    mean = found.mean(documents).value
    if policy.idf.bounds(documents, mean)[0] < 0:
        raise UnsupportedError(
            f"The mean IDF of {name!r} is negative, and a similarity may not score below zero. "
            f"{_QUERY_FORM}"
        )
    described = snapshot.layout.described[index]
    settings = {k: v for k, v in described["settings"]["index"].items() if k in _COPIED_SETTINGS}
    settings["similarity"] = settings.get("similarity", {}) | {
        SIMILARITY: _scripted(policy, engine, mean)
    }
    stem = snapshot.index_cache.name if snapshot.index_cache.name in described["aliases"] else index
    target = f"{stem}-{policy.formula.name}"
    create = {
        "settings": settings,
        "mappings": _with_similarity(described["mappings"], snapshot, name),
    }
    reindex = {"source": {"index": index}, "dest": {"index": target, "op_type": "create"}}
    steps = [
        Step("Create a copy, since a field's similarity is fixed", "PUT", f"/{target}", create),
        Step("Fill it", "POST", "/_reindex?refresh=true", reindex),
    ]
    notes = [
        f"Then search {target}, or point your alias at it.",
        "On several shards, add search_type=dfs_query_then_fetch for index-wide counts.",
    ]
    if policy.idf.needs_mean:
        notes.append(
            f"The script holds today's mean IDF, {mean:.4f}. Export again as the index grows."
        )
    return Export(str(policy), "similarity", steps, notes)


def _refuse_inexpressible(policy: Policy) -> None:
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
    k1 = engine.k1 if policy.k1 is None else policy.k1
    b = engine.b if policy.b is None else policy.b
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


def _with_similarity(mappings: Json, snapshot: Snapshot, name: str) -> Json:
    node = mappings = copy.deepcopy(mappings)
    path = snapshot.layout.fields[name].path
    while path not in node["properties"]:
        parent = next(key for key in node["properties"] if path.startswith(f"{key}."))
        node, path = node["properties"][parent], path[len(parent) + 1 :]
    node = node["properties"][path]
    if suffix := name[len(snapshot.layout.fields[name].path) + 1 :]:
        node = node["fields"][suffix]
    node["similarity"] = SIMILARITY
    return mappings
