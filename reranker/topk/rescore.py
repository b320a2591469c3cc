"""`rescore` under a policy: both the first pass and the rescore queries are weighted."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import LimitError, UnsupportedError
from reranker.query.body import WINDOW_ADVICE, Rescorer, Search
from reranker.query.parser import listed
from reranker.scoring.rescoring import Key, key_of
from reranker.stats import probes
from reranker.stats.snapshot import IndexChanged
from reranker.topk.candidate import Candidate, ordered
from reranker.topk.collector import Top, top
from reranker.topk.combination import BOOST_MODES
from reranker.topk.scorer import Scorer
from reranker.topk.shortlist import shortlist

_MODES = BOOST_MODES | {"total": BOOST_MODES["sum"]}  # a rescore's own name for the sum


def weighted_body(request: Search, queries: list[Json]) -> Json:
    """The body's `rescore`, with these in the place of its queries."""
    stages = [
        stage | {"query": stage["query"] | {"rescore_query": query}}
        for stage, query in zip(listed(request.body.get("rescore")), queries, strict=True)
    ]
    return {"rescore": stages} if stages else {}


def as_engine_rescored(
    firsts: list[Candidate],
    seconds: list[dict[Key, Candidate]],
    request: Search,
    error: Callable[[Candidate], float],
) -> list[Candidate]:
    """A reply does not say which windows a hit was in, so each takes the way of least `error`."""

    def ways(first: Candidate) -> Iterator[Candidate]:
        for inside in product((True, False), repeat=len(seconds)):
            candidate = first
            for stage, found, within in zip(request.rescorers, seconds, inside, strict=True):
                candidate = _combined(
                    stage, candidate, found.get(key_of(first.hit)) if within else None
                )
            yield candidate

    return [min(ways(first), key=error) for first in firsts]


def rescored_here(
    scorer: Scorer, rescorers: list[Scorer], request: Search, extras: Json
) -> Plan[Top]:
    """For scores that the engine cannot combine, as a negative one: each shard's window is read."""
    if "collapse" in request.body or any(s.query.offset for s in (scorer, *rescorers)):
        what = "collapse" if "collapse" in request.body else "a score for absent terms"
        raise UnsupportedError(
            f"Under {scorer.policy}, rescore cannot go with {what}. {WINDOW_ADVICE}"
        )
    each = max(request.end, *(stage.window for stage in request.rescorers))
    # Only an explained hit names its shard, which matters unless every hit is in every window.
    by_shard = scorer.snapshot.layout.shards > 1 and any(s.window < each for s in request.rescorers)
    scorer = replace(scorer, explains=scorer.explains or by_shard)
    counting = {} if request.min_score is not None or scorer.policy.unmatched else extras
    firsts, reply = yield from _best_of_each_shard(scorer, each, counting)
    if request.min_score is not None:
        firsts = [candidate for candidate in firsts if candidate.score >= request.min_score]
    seconds = yield from second_scores(firsts, rescorers)
    best: list[Candidate] = []
    for shard in _by_shard(firsts) if by_shard else [ordered(firsts)]:
        for stage, found in zip(request.rescorers, seconds, strict=True):
            window = len(shard) if stage.window == each else stage.window
            shard = ordered(
                _combined(stage, first, found.get(key_of(first.hit)) if rank < window else None)
                for rank, first in enumerate(shard)
            )
        best += shard
    best = ordered(best)
    page, most = best[request.offset : request.end], best[0].score if best else None
    return Top(page, reply=reply if counting else None, max_score=most)


def _best_of_each_shard(
    scorer: Scorer, each: int, extras: Json
) -> Plan[tuple[list[Candidate], Json | None]]:
    """And the reply of a search with these `extras`, if there was one."""
    snapshot = scorer.snapshot
    if snapshot.layout.shards == 1:
        found = yield from top(scorer, each, extras)
        return found.best, found.reply
    if each * snapshot.layout.shards > min(scorer.budget, snapshot.layout.most_hits):
        raise LimitError(
            f"Under {scorer.policy}, the rescore's window of each shard must be read, and "
            f"{each:,} hits from each of {snapshot.layout.shards} are too many. Narrow window_size."
        )
    exact = scorer.query.exact_query(zeros_in_order=True)
    if exact is None:
        return (yield from _best_until_each_shard_is_full(scorer, each)), None
    full = each * snapshot.layout.shards
    listed = None if scorer.policy.unmatched else shortlist(scorer.query, 2 * full)
    if listed:
        hits, _ = yield from _marked(scorer, listed.narrowed(exact.query), each, {})
        best = yield from scorer.scored([key_of(hit) for hit in hits])
        if len(best) == full and min(c.score for c in best) > listed.ceiling:
            yield from scorer.confirm()
            return best, None
    hits, reply = yield from _marked(scorer, exact.query, each, extras)
    matched = yield from scorer.matching([key_of(hit) for hit in hits])
    if len(matched) < len(hits) and not scorer.policy.unmatched:
        raise IndexChanged
    yield from scorer.confirm()
    return [matched.get(key_of(hit), Candidate.unmatched(hit)) for hit in hits], reply


def _marked(scorer: Scorer, query: Json, each: int, extras: Json) -> Plan[tuple[list[Json], Json]]:
    snapshot = scorer.snapshot
    body = {"_source": False, "track_total_hits": False} | extras
    if scorer.policy.unmatched:  # no later search fetches such a hit, or names its shard
        body |= scorer.details | {"explain": scorer.explains}
    reply = yield from snapshot.search(body | probes.best_of_each_shard(snapshot, query, each))
    return probes.marked_hits(snapshot, reply), reply


def _best_until_each_shard_is_full(scorer: Scorer, each: int) -> Plan[list[Candidate]]:
    scorer, shards = replace(scorer, explains=True), scorer.snapshot.layout.shards
    wanted = 2 * each * shards
    while True:
        best = (yield from top(scorer, wanted)).best
        windows = [candidate for shard in _by_shard(best) for candidate in shard[:each]]
        if len(best) < wanted or len(windows) == each * shards:
            return windows
        if wanted >= scorer.budget:
            raise scorer.over_budget(4 * wanted)
        wanted = min(4 * wanted, scorer.budget)


def second_scores(
    firsts: Sequence[Candidate], rescorers: list[Scorer]
) -> Plan[list[dict[Key, Candidate]]]:
    keys = [key_of(candidate.hit) for candidate in firsts]
    return together([rescorer.matching(keys) for rescorer in rescorers])


def _combined(stage: Rescorer, first: Candidate, second: Candidate | None) -> Candidate:
    """`second` is None outside the window, and where the rescore query does not match."""
    score, engine_score = (stage.query_weight * value for value in first[:2])
    if second:
        combine, weight = _MODES[stage.mode], stage.rescore_query_weight
        score = combine(score, weight * second.score)
        engine_score = combine(engine_score, weight * second.engine_score)
    return Candidate(score, engine_score, first.hit, first.matched)


def _by_shard(candidates: list[Candidate]) -> list[list[Candidate]]:
    shards: dict[str | None, list[Candidate]] = {}
    for candidate in candidates:
        shards.setdefault(candidate.hit.get("_shard"), []).append(candidate)
    return [*map(ordered, shards.values())]
