"""A policy in a form that the engine runs alone. Nothing here changes the cluster."""

import copy
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from reranker.cluster.plan import Json, Plan
from reranker.errors import InputError, UnsupportedError
from reranker.query import dsl
from reranker.query.body import Search
from reranker.scoring.policy import Policy
from reranker.stats import term_stats, vocabulary
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_stats import Similarity
from reranker.topk.bounding_query import bounding_query_for
from reranker.topk.rewriter import TINY

SIMILARITY = "reranker"
_QUERY_FORM = "Export a weighted query instead, by giving the query (--query)."

_RAW = "Math.log((N - n + 0.5) / (n + 0.5))"
_LUCENE = "Math.log(1 + (N - n + 0.5) / (n + 0.5))"
_IDFS = {
    "lucene": _LUCENE,
    "clipped": _RAW,
    "floor": f"Math.max({_RAW}, {{argument!r}})",
    "epsilon": f"2 * n > N ? {{argument!r}} * {{mean!r}} : {_RAW}",
    "classic": "1 + Math.log(N / (n + 1))",
    "atire": "Math.log(N / n)",
    "tfidf": "Math.log(N / n)",
}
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
    bounding_query = yield from bounding_query_for(
        snapshot, policy, request.ranking_query(snapshot)
    )
    if not bounding_query.tight:
        raise UnsupportedError(
            f"No query scores this one exactly under {policy}: "
            + (
                "the engine alone knows some of its terms, or it multiplies a negative score. "
                if policy.only_reweights
                else "it needs plain terms, on a field with a `length` token count such as "
                "`reranker index` adds. "
            )
            + "Use Reranker.search, or export a similarity."
        )
    query = bounding_query.query
    if policy.unmatched:
        zeros = {"filter": dsl.unmatched_by(bounding_query.original), "boost": bounding_query.shift}
        query = {"bool": {"should": [query, {"constant_score": zeros}]}}
    path = f"/{snapshot.index_cache.name}/_search?search_type=dfs_query_then_fetch"
    notes = ["The weights hold today's term counts. Export again when the index has changed."]
    if bounding_query.shift:
        notes.append(
            f"The engine refuses negative scores, so each is higher by {bounding_query.shift:.7g}."
        )
    step = Step("Search", "POST", path, {"query": query, "size": request.size})
    return Export(str(policy), "query", [step], notes, bounding_query.shift)


def similarity(snapshot: Snapshot, field: str | None, policy: Policy) -> Plan[Export]:
    _refuse_inexpressible(policy)
    name = snapshot.layout.text_field(field)
    if len(snapshot.layout.indices) > 1:
        raise InputError(
            f"{snapshot.index_cache.name!r} names several indices. Export one at a time."
        )
    index = snapshot.layout.indices[0].name
    found, _ = yield from vocabulary.vocabulary(
        snapshot, name, snapshot.index_cache.exact_tokens if policy.uses_mean else 0
    )
    engine = yield from term_stats.similarity(snapshot, name, found.examples)
    if engine is None:
        raise UnsupportedError(f"The field {name!r} has no documents that BM25 scores.")
    mean = found.mean(found.documents)
    if policy.uses_mean and mean < 0:
        raise UnsupportedError(
            f"The mean IDF of {name!r} is negative, and a similarity may not score below zero. "
            f"{_QUERY_FORM}"
        )
    described = snapshot.known.reply[index]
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
    if policy.uses_mean:
        notes.append(
            f"The script holds today's mean IDF, {mean:.4f}. Export again as the index grows."
        )
    return Export(str(policy), "similarity", steps, notes)


def _refuse_inexpressible(policy: Policy) -> None:
    if policy.formula.name == "raw":
        raise UnsupportedError(
            f"A similarity may not score below zero, and raw does. {_QUERY_FORM}"
        )
    if policy.formula.name not in _IDFS:
        raise UnsupportedError(f"The engine cannot run the Python function {policy}. {_QUERY_FORM}")
    nearest = replace(policy, lengths="stored", counts="engine", stop=(), unmatched=False)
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
    idf = _IDFS[str(policy.formula.name)].format(argument=policy.formula.argument, mean=mean)
    weight = (
        f"double n = term.docFreq; double N = field.docCount; double idf = {idf}; "
        # Documents that score 0 keep the engine's order.
        f"return query.boost * {factor!r} * Math.max(idf, {TINY!r} * {_LUCENE});"
    )
    score = (
        "double average = (double) field.sumTotalTermFreq / field.docCount; "
        f"double norm = {k1!r} * (1 - {b!r} + {b!r} * doc.length / average); "
        "return weight * doc.freq / (doc.freq + norm);"
    )
    source = "return weight * doc.freq;" if policy.name == "tfidf" else score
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
