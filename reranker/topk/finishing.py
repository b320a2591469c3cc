"""Has the engine sort, collapse, page and rescore the weighted query, as it would the user's."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from reranker.cluster.batch import together
from reranker.cluster.plan import NAMED_SCORES, Json, Plan
from reranker.errors import UnsupportedError
from reranker.query.body import (
    BY_SCORE,
    WINDOW_ADVICE,
    Search,
    sorts_by_score,
    sorts_by_script_over_score,
)
from reranker.query.parser import listed, number, objects
from reranker.query.tree import constant_score
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.documents import any_of
from reranker.stats.snapshot import IndexChanged
from reranker.topk import rescore
from reranker.topk.bounding_query import MARGIN, BoundingQuery
from reranker.topk.candidate import Candidate, matches, ordered
from reranker.topk.collector import Top, top
from reranker.topk.named_scores import NamedScores, NoFit, naming, without_our_names
from reranker.topk.named_search import MOST_LEAVES
from reranker.topk.scorer import Scorer
from reranker.topk.scoring_query import with_names_of
from reranker.topk.shortlist import shortlist, still_counting
from reranker.topk.weighted_query import ZERO

_FIRST_PINNED = 50
_NEEDING_EVERY_SCORE = ("collapse", "min_score", "search_after")


class Scale(NamedTuple):
    """Between the policy's scores and those of the query that the engine is sent."""

    to_engine: Callable[[float], float]
    from_engine: Callable[[float], float]

    @staticmethod
    def shifted(shift: float, zero: float = 0.0) -> "Scale":
        """An engine's score below `zero` stands for 0."""
        return Scale(lambda ours: ours + shift, lambda its: (its if its >= zero else 0.0) - shift)

    def hits(self, found: Json, sort: Any = None) -> Json:
        """A reply's `hits` object, with the policy's scores."""
        keys = [key if isinstance(key, str) else next(iter(key)) for key in listed(sort)]
        best = found.get("max_score")
        hits = [self._hit(hit, keys) for hit in found["hits"]]
        return found | {"max_score": best if best is None else self.from_engine(best), "hits": hits}

    def _hit(self, hit: Json, keys: list[str]) -> Json:
        hit = dict(hit)
        if hit.get("_score") is not None:
            hit["_score"] = self.from_engine(hit["_score"])
        if "sort" in hit:
            hit["sort"] = [
                self.from_engine(value) if keys[at : at + 1] == ["_score"] else value
                for at, value in enumerate(hit["sort"])
            ]
        return hit


class _Page(NamedTuple):
    reply: Json
    firsts: list[Candidate]  # its hits, scored anew under the user's own query
    seconds: list[dict[Key, Candidate]]  # and under each rescore query


def finished(scorer: Scorer, rescorers: list[Scorer], request: Search, extras: Json) -> Plan[Top]:
    """Its `best` is the page that the request asks for."""
    query, explicit = scorer.query, request.sort not in ((), (BY_SCORE,))
    zeros_in_order = not explicit and "search_after" not in request.body
    exact = query.exact_query(zeros_in_order=zeros_in_order)
    seconds = [other.query.exact_query() for other in rescorers]
    if rescorers and not all(bound and not bound.shift for bound in [exact, *seconds]):
        return (yield from rescore.rescored_here(scorer, rescorers, request, extras))
    body = extras | rescore.weighted_body(request, [bound.query for bound in seconds if bound])
    if not _reads_scores(request) and not (exact and request.body.get("track_scores")):
        plain = query.with_unmatched(query.expansion.original)
        reply, page, _ = yield from _page([scorer], request, plain, Scale.shifted(0.0), body)
        most = reply["hits"].get("max_score")
        if request.body.get("track_scores") and page:
            most = (yield from top(scorer.without_details(), 1)).best[0].score + query.offset
        return Top(page, reply=reply, max_score=most)
    if sorts_by_script_over_score(request.body.get("sort")) and (exact is None or exact.shift):
        raise _refusal("A script sort that reads _score", scorer)
    if exact is None:
        return (yield from _pinned(scorer, request))
    scale = Scale.shifted(exact.shift, ZERO * (zeros_in_order and query.keeps_order_of_zeros))
    body |= {} if gives_scores(request) else {"track_scores": True}
    found = None
    if not rescorers and request.sort[:1] == (BY_SCORE,):
        found = yield from _page_of_shortlist(scorer, request, exact, scale, body)
    scorers = [scorer, *rescorers]
    reply, page, again = found or (yield from _page(scorers, request, exact.query, scale, body))
    if rescorers:
        page = rescore.as_engine_rescored(
            page, again, request, lambda c: abs(c.score - c.hit["_score"])
        )
    for score, _, hit, *_ in page:
        doubt = MARGIN * (abs(hit["_score"]) + 2 * abs(exact.shift) + query.offset) + ZERO
        if abs(score + query.offset - hit["_score"]) > doubt:
            raise IndexChanged
    page = page if explicit or "search_after" in request.body else ordered(page)
    return Top(page, reply=reply, max_score=reply["hits"].get("max_score"))


def thresholds(request: Search, scale: Scale) -> Json:
    """The keys of the body that hold a score, as the engine must be given them."""
    body: Json = {}
    if request.min_score is not None:
        body["min_score"] = scale.to_engine(request.min_score)
    if after := request.body.get("search_after"):
        keys = [key.field for key in request.sort]
        body["search_after"] = [
            scale.to_engine(number(value, "search_after", -math.inf))
            if keys[at : at + 1] == ["_score"]
            else value
            for at, value in enumerate(after)
        ]
    return body


def _search(
    scorer: Scorer,
    request: Search,
    query: Json,
    scale: Scale,
    body: Json,
    named: Sequence[NamedScores] = (),
) -> Plan[Json]:
    """The engine's reply, with the policy's scores."""
    body = request.part(("sort", "collapse", "track_scores")) | body | thresholds(request, scale)
    body |= {"from": request.offset, "size": request.size}
    if named:
        body["query"] = naming(query, named, [one.original() for one in named])
    else:
        body["query"] = with_names_of(scorer.query.expansion.original, query)
    body = {"_source": False, "track_total_hits": False} | scorer.details | body
    reply = yield from scorer.snapshot.search(
        body,
        index_wide=scorer.index_wide,
        params=NAMED_SCORES if named else None,
        checking_version=bool(named) and not scorer.batched,
    )
    found = scale.hits(reply["hits"], request.body.get("sort"))
    for hit in found["hits"] if scorer.snapshot.pit and "pit" not in request.body else ():
        del hit.get("sort", [])[len(request.sort) :]  # the tie-breaker of our own point in time
    groups = objects(request.body.get("collapse", {}).get("inner_hits"), "inner_hits")
    sorts = {group.get("name"): group.get("sort") for group in groups}
    for hit in found["hits"] if groups else ():
        hit["inner_hits"] = {
            name: {"hits": scale.hits(inner["hits"], sorts.get(name))}
            for name, inner in hit.get("inner_hits", {}).items()
        }
    return reply | {"hits": found}


def _page_of_shortlist(
    scorer: Scorer, request: Search, exact: BoundingQuery, scale: Scale, body: Json
) -> Plan[_Page | None]:
    """None unless the whole page is above all that the shortlist leaves out."""
    query, listed = scorer.query, shortlist(scorer.query, request.end)
    if not listed or query.policy.unmatched or request.part(_NEEDING_EVERY_SCORE):
        return None
    sent = still_counting(listed.narrowed(exact.query), query.expansion.original)
    found = yield from _page([scorer], request, sent, scale, body)
    hits = found.reply["hits"]["hits"]
    least = listed.ceiling + query.offset + MARGIN * (listed.ceiling + 2 * abs(exact.shift))
    return found if len(hits) == request.size and hits[-1]["_score"] > least else None


def _page(
    scorers: list[Scorer], request: Search, query: Json, scale: Scale, body: Json
) -> Plan[_Page]:
    scorer = scorers[0]
    named = {
        one: NamedScores(one.snapshot, one.query) for one in _named_in_passing(scorers, request)
    }
    reply = yield from _search(scorer, request, query, scale, body, [*named.values()])
    hits = reply["hits"]["hits"]

    def scored(one: Scorer) -> Plan[dict[Key, Candidate]]:
        if one in named:
            with suppress(NoFit):
                return matches(one.from_names(named[one], hits))
        return (yield from one.without_details().matching([key_of(hit) for hit in hits]))

    found, *again = yield from together([*map(scored, scorers)])
    if len(found) < len(hits) and not scorer.policy.unmatched:
        raise IndexChanged
    if hits:
        yield from scorer.confirm()
    elif not scorer.snapshot.fresh:
        raise IndexChanged  # no hit has checked what came from the cache
    bare = map(without_our_names, hits)
    page = [found.get(key_of(hit), Candidate.unmatched(hit))._replace(hit=hit) for hit in bare]
    return _Page(reply, page, again)


def _named_in_passing(scorers: list[Scorer], request: Search) -> list[Scorer]:
    """Those whose parts the search for the page can name."""
    leaves = sum(len(scorer.query.expansion.leaves) for scorer in scorers)
    grouped = "inner_hits" in request.body.get("collapse", ())  # which would show our names
    if grouped or leaves > MOST_LEAVES or any(scorer.names_later for scorer in scorers):
        return []
    return [scorer for scorer in scorers if scorer.by_name] if scorers[0].by_name else []


def _pinned(scorer: Scorer, request: Search) -> Plan[Top]:
    """Where no query scores as the policy does, the best documents are sent with their ranks.

    A rank is written in binary, as a constant for each bit, so that any number takes few clauses.
    """
    if "inner_hits" in request.body.get("collapse", ()):
        raise _refusal("The inner_hits of collapse", scorer)
    offset, wanted = scorer.query.offset, max(4 * request.end, _FIRST_PINNED)
    while True:
        found = yield from top(scorer.without_details(), wanted)
        scores = sorted({candidate.score + offset for candidate in found.best})
        ranks = {key_of(c.hit): bisect_left(scores, c.score + offset) for c in found.best}
        bits = [
            constant_score(
                any_of(scorer.snapshot, [k for k, r in ranks.items() if r >> bit & 1]), 2**bit
            )
            for bit in range(len(scores).bit_length())
        ]
        query = {"bool": {"filter": any_of(scorer.snapshot, ranks), "should": bits}}
        reply = yield from _search(scorer, request, query, _by_rank(scores), {"track_scores": True})
        hits = reply["hits"]["hits"]
        first_by_score = request.sort[:1] in ((), (BY_SCORE,))
        full = first_by_score and len(hits) == request.size and hits[-1]["_score"] > scores[0]
        below_minimum = request.min_score is not None and scores and scores[0] < request.min_score
        if full or below_minimum or len(found.best) < wanted:
            by_key = {key_of(candidate.hit): candidate for candidate in found.best}
            found.best = [by_key[key_of(hit)]._replace(hit=hit) for hit in hits]
            found.reply, found.max_score = None, reply["hits"].get("max_score")
            return found
        if wanted >= scorer.budget:
            raise scorer.over_budget((yield from scorer.count(scorer.query.expansion.original)))
        wanted = min(4 * wanted, scorer.budget)


def _by_rank(scores: list[float]) -> Scale:
    def to_engine(score: float) -> float:
        rank = bisect_left(scores, score)
        return rank if scores[rank : rank + 1] == [score] else rank - 0.5

    return Scale(to_engine, lambda rank: scores[round(rank)])


def gives_scores(request: Search) -> bool:
    """Whether the engine's hits have a `_score`, which under a sort by fields they do not."""
    by_score = not request.sort or any(key.field == "_score" for key in request.sort)
    return by_score or bool(request.body.get("track_scores"))


def _reads_scores(request: Search) -> bool:
    grouped = "inner_hits" in request.body.get("collapse", ())
    return grouped or request.min_score is not None or sorts_by_score(request.body.get("sort"))


def _refusal(what: str, scorer: Scorer) -> UnsupportedError:
    return UnsupportedError(
        f"{what} needs the engine to score this query just as {scorer.policy} does, which no query "
        f"makes it do. {WINDOW_ADVICE}"
    )
