"""The exact rank of one document, however deep: by counting those ahead of it."""

from typing import NamedTuple

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.query.tree import constant_score
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.snapshot import IndexChanged
from reranker.topk import ties
from reranker.topk.bounding_query import MARGIN
from reranker.topk.candidate import Candidate, ordered
from reranker.topk.collector import Top
from reranker.topk.scorer import Scorer


class Standing(NamedTuple):
    rank: int
    first: int  # of the ranks that share its score
    last: int


def reaching(scorer: Scorer, top: Top, score: float) -> Plan[int]:
    """How many documents have this score or more."""
    query, zeros = scorer.query, scorer.policy.unmatched and score <= 0
    if score > top.unseen and not zeros:
        return sum(other.score >= score for other in top.seen.values())
    if score <= 0 and query.never_negative and not zeros:
        return (yield from scorer.count(query.expansion.original))
    if query.bound.tight and not any(other.score == score for other in top.seen.values()):
        near = yield from _all_of(scorer, ties.band_around(query, score))
        ahead = yield from scorer.count(query.scoring(query.bound.most_for(score)))
        unmatched = (yield from scorer.count(query.unmatched)) if zeros else 0
        return ahead + sum(other.score >= score for other in near) + unmatched
    return (yield from standing(scorer, Candidate(score, 0.0, {}, matched=False))).last


def standing(scorer: Scorer, candidate: Candidate) -> Plan[Standing]:
    query, bound, score = scorer.query, scorer.query.bound, candidate.score
    band, ahead = query.scoring(bound.least_for(score)), 0
    if bound.tight:
        band, above = ties.band_around(query, score), query.scoring(bound.most_for(score))
        ahead, size = yield from together([scorer.count(above), scorer.count(band)])
    else:
        size = yield from scorer.count(band)
    large = size > min(ties.SMALL_BAND, scorer.budget) or ties.is_tie_at_zero(query, score)
    if bound.tight and large and (yield from ties.is_one_tie(scorer, band, score)):
        first, tied, before = ahead + 1, size, 0
        if candidate.matched:
            before = yield from _ahead_in_tie(scorer, band, candidate)
    else:
        near = ordered((yield from _all_of(scorer, band, size)))
        keys = [key_of(other.hit) for other in near]
        if candidate.matched:
            if key_of(candidate.hit) not in keys:
                raise IndexChanged
            score = near[keys.index(key_of(candidate.hit))].score
        above_it, tied = sum(c.score > score for c in near), sum(c.score == score for c in near)
        first = ahead + above_it + 1
        before = keys.index(key_of(candidate.hit)) - above_it if candidate.matched else 0
    if not candidate.matched:
        before = tied  # unmatched documents follow the matches that score 0
    if scorer.policy.unmatched and score <= 0:
        zeros = yield from scorer.count(query.unmatched)
        first, tied = (first + zeros, tied) if score < 0 else (first, tied + zeros)
    return Standing(first + before, first, first + tied - 1)


def _ahead_in_tie(scorer: Scorer, band: Json, candidate: Candidate) -> Plan[int]:
    original, at_least = scorer.query.expansion.original, scorer.query.expansion.at_least
    higher = at_least(original, candidate.engine_score * (1 + MARGIN) + 1e-30)
    lower = at_least(original, candidate.engine_score * (1 - MARGIN))
    ahead = yield from scorer.count({"bool": {"filter": [band, higher]}})
    alike = {"bool": {"must": original, "filter": [band, lower], "must_not": higher}}
    close = yield from _keys_of(scorer, alike)
    if key_of(candidate.hit) not in close:
        raise IndexChanged
    return ahead + close.index(key_of(candidate.hit))


def _all_of(scorer: Scorer, band: Json, size: int | None = None) -> Plan[list[Candidate]]:
    """In index order. The user's query stays out of it, since it may change the band's counts."""
    keys = yield from _keys_of(scorer, constant_score(band, 1.0), size)
    return (yield from scorer.scored(keys))


def _keys_of(scorer: Scorer, query: Json, size: int | None = None) -> Plan[list[Key]]:
    size = (yield from scorer.count(query)) if size is None else size
    if size > scorer.budget:
        raise scorer.over_budget(size)
    return [pick.key for pick in (yield from scorer.picks(query, size))] if size else []
