"""The exact rank of one document, however deep: by counting those ahead of it."""

from typing import NamedTuple

from reranker.cluster.plan import Json, Plan
from reranker.query import dsl
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.snapshot import IndexChanged
from reranker.topk.bounding_query import MARGIN
from reranker.topk.collector import ordered
from reranker.topk.fetcher import Candidate, Fetcher

SMALL_BAND = 30


class Standing(NamedTuple):
    rank: int
    first: int  # of the ranks that share its score
    last: int


def end_of_tie(fetcher: Fetcher, member: Candidate) -> Plan[int]:
    """The last rank with this score, once `top` has run."""
    bounding_query, score = fetcher.bounding_query, member.score
    if score > fetcher.unseen and (score > 0 or not fetcher.policy.unmatched):
        return sum(other >= score for other in fetcher.scores.values())
    if (
        score == 0
        and bounding_query.tight
        and not bounding_query.shift
        and not fetcher.policy.unmatched
    ):
        return (yield from fetcher.count(bounding_query.original))
    return (yield from standing(fetcher, member, in_tie=False)).last


def standing(fetcher: Fetcher, candidate: Candidate, *, in_tie: bool = True) -> Plan[Standing]:
    """With `in_tie` off, the rank within a large tie is not worked out, and is given as `first`."""
    bounding_query, score = fetcher.bounding_query, candidate.score
    band: Json = {"filter": [bounding_query.reaching(score)]}
    ahead = 0
    if bounding_query.tight:
        band["must_not"] = bounding_query.reaching(score, +1)
        ahead = yield from fetcher.count(bounding_query.reaching(score, +1))
    query = {"bool": band | {"must": bounding_query.original}}
    size = yield from fetcher.count({"bool": band})
    if bounding_query.tight and size > SMALL_BAND and (yield from _one_tie(fetcher, band, score)):
        first, tied, before = ahead + 1, size, 0
        if in_tie and candidate.matched:
            before = yield from _ahead_in_tie(fetcher, query, candidate)
    else:
        near = ordered((yield from _all_of(fetcher, query, size)))
        keys = [key_of(other.hit) for other in near]
        if candidate.matched:
            if key_of(candidate.hit) not in keys:
                raise IndexChanged
            score = near[keys.index(key_of(candidate.hit))].score
        above, tied = (sum(c.score > score for c in near), sum(c.score == score for c in near))
        first = ahead + above + 1
        before = keys.index(key_of(candidate.hit)) - above if candidate.matched else 0
    if not candidate.matched:
        before = tied  # unmatched documents follow the matches that score 0
    if fetcher.policy.unmatched and score <= 0:
        zeros = yield from fetcher.count(dsl.unmatched_by(bounding_query.original))
        first, tied = (first + zeros, tied) if score < 0 else (first, tied + zeros)
    return Standing(first + before, first, first + tied - 1)


def _one_tie(fetcher: Fetcher, band: Json, score: float) -> Plan[bool]:
    """Whether the band's highest and lowest, in the engine's order, all have this score."""
    if score == 0 and not fetcher.bounding_query.shift:
        return True
    body = {"query": {"bool": band | {"must": fetcher.bounding_query.original}}, "size": 3}
    hits = []
    for order in ("desc", "asc"):
        hits += yield from fetcher.search(body | {"sort": [{"_score": order}]})
    ends = yield from fetcher.explained(list(dict.fromkeys(map(key_of, hits))))
    return all(abs(end.score - score) <= 1e-9 * abs(score) for end in ends)


def _ahead_in_tie(fetcher: Fetcher, query: Json, candidate: Candidate) -> Plan[int]:
    def scoring(least: float) -> Json:
        return {"function_score": {"query": fetcher.bounding_query.original, "min_score": least}}

    higher = scoring(candidate.engine_score * (1 + MARGIN) + 1e-30)
    ahead = yield from fetcher.count({"bool": {"filter": [query, higher]}})
    close = {
        "must": query,
        "filter": scoring(candidate.engine_score * (1 - MARGIN)),
        "must_not": higher,
    }
    picks = yield from _picks_of(
        fetcher, {"bool": close}, (yield from fetcher.count({"bool": close}))
    )
    if key_of(candidate.hit) not in picks:
        raise IndexChanged
    return ahead + picks.index(key_of(candidate.hit))


def _all_of(fetcher: Fetcher, query: Json, size: int) -> Plan[list[Candidate]]:
    return (yield from fetcher.explained((yield from _picks_of(fetcher, query, size))))


def _picks_of(fetcher: Fetcher, query: Json, size: int) -> Plan[list[Key]]:
    if size > fetcher.budget:
        raise fetcher.over_budget(size)
    return [pick.key for pick in (yield from fetcher.picks(query, size))] if size else []
