"""What a reply says of all the matches: their number, aggregations and suggestions."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.query.body import WINDOW_ADVICE, Search
from reranker.query.parser import reads_score
from reranker.query.tree import to_dsl, without
from reranker.topk import ranks, scoring_query
from reranker.topk.finishing import Scale
from reranker.topk.ranked import Ranked, prepare
from reranker.topk.scorer import Scorer
from reranker.topk.weighted_query import weighted

COUNTED_UP_TO = 10_000  # the engine's default
_BY_SCORE = {"top_hits", "top_metrics", "sampler", "diversified_sampler"}


def counting(request: Search) -> Json:
    """What a search needs in order to count as the user's would."""
    return {"track_total_hits": request.body.get("track_total_hits", COUNTED_UP_TO)}


def typed_keys_params(request: Search) -> dict[str, str]:
    """The parameters that put its type before each aggregation's and suggestion's name."""
    return {"typed_keys": "true"} if request.body.get("typed_keys") else {}


def envelope(request: Search, found: Ranked) -> Plan[Json]:
    """A reply with all but its hits."""
    scorer, reply, limit = found.scorer, found.top.reply, counting(request)["track_total_hits"]
    query = scorer.query
    # A window's search and a finished one have counted as the user's own would.
    counted_all = request.window is not None or request.is_finished_by_engine
    if reply is None or (
        query.policy.unmatched and not (counted_all or found.top.counts_unmatched)
    ):
        body = {"query": query.ranked, "size": 0} | counting(request) | request.part(("stats",))
        reply = yield from scorer.snapshot.search(body, index_wide=False)
        counted_all = False
    hits = {"total": reply["hits"]["total"]} if "total" in reply["hits"] else {}
    if request.min_score is not None and hits and not counted_all:
        total = yield from ranks.reaching(scorer, found.top, request.min_score - query.offset)
        capped = limit is not True and 0 <= int(limit) < total
        hits["total"] = {
            "value": int(limit) if capped else total,
            "relation": "gte" if capped else "eq",
        }
    if request.part(("aggs", "suggest")):
        reply = reply | (yield from _aggregated(scorer, request))
    return (reply if "pit" in request.body else without(reply, "pit_id")) | {"hits": hits}


def _aggregated(scorer: Scorer, request: Search) -> Plan[Json]:
    snapshot, policy, aggs = scorer.snapshot, scorer.policy, request.body.get("aggs", {})
    body = request.part(("aggs", "suggest")) | {"size": 0, "track_total_hits": False}
    params = typed_keys_params(request)
    readers = list(_reading_scores(aggs))
    needs_scores = aggs and (readers or request.min_score is not None)
    if request.window is not None or not (needs_scores or (aggs and policy.unmatched)):
        body["query"] = to_dsl(scoring_query.user_tree(request, snapshot.layout))
        own = request.part(("min_score", "indices_boost", "knn"))
        return _summaries((yield from snapshot.search(body | own, params=params)))
    unfiltered = replace(request.without_post_filter(), rescorers=())
    expansion = (yield from prepare(snapshot, unfiltered, [policy])).query
    query = yield from weighted(snapshot, policy, expansion, scorer.query.stats)
    if not needs_scores:
        body["query"] = query.with_unmatched(expansion.original)
        return _summaries((yield from snapshot.search(body, params=params)))
    exact = query.exact_query()
    if exact is None or (exact.shift and {"script", "top_metrics"} & set(readers)):
        what = f"An aggregation's {readers[-1]}" if readers else "min_score beside aggregations"
        raise UnsupportedError(
            f"{what} needs the engine to score this query just as {policy} does, which no query "
            f"makes it do. {WINDOW_ADVICE}"
        )
    if request.min_score is not None:
        body["min_score"] = request.min_score + exact.shift
    body["query"] = scoring_query.with_names_of(expansion.original, exact.query)
    found = _summaries((yield from snapshot.search(body, params=params)))
    return found | {
        "aggregations": _rescaled(aggs, found["aggregations"], Scale.shifted(exact.shift))
    }


def _summaries(reply: Json) -> Json:
    return {key: reply[key] for key in ("aggregations", "suggest") if key in reply}


def _reading_scores(aggs: Any) -> Iterator[str]:
    for definition in aggs.values() if isinstance(aggs, dict) else ():
        for kind, options in definition.items() if isinstance(definition, dict) else ():
            if kind in ("aggs", "aggregations"):
                yield from _reading_scores(options)
            elif kind in _BY_SCORE:
                yield kind
            elif isinstance(options, dict) and not kind.startswith("bucket_"):
                scripts = (value for key, value in options.items() if key.endswith("script"))
                yield from ("script" for script in scripts if reads_score(script))


def _rescaled(aggs: Json, results: Json, scale: Scale) -> Json:
    """The results, with the policy's scores in every top_hits."""
    results, typed = dict(results), {key.partition("#")[2]: key for key in results}
    for name, definition in aggs.items():
        key = name if name in results else typed.get(name, name)
        result, below = results.get(key), definition.get("aggs", definition.get("aggregations", {}))
        if result is None or "global" in definition:
            continue
        if "top_hits" in definition:
            result = result | {
                "hits": scale.hits(result["hits"], definition["top_hits"].get("sort"))
            }
        elif isinstance(buckets := result.get("buckets"), list):
            result = result | {"buckets": [_rescaled(below, bucket, scale) for bucket in buckets]}
        elif isinstance(buckets, dict):
            result = result | {
                "buckets": {k: _rescaled(below, b, scale) for k, b in buckets.items()}
            }
        else:
            result = _rescaled(below, result, scale)
        results[key] = result
    return results
