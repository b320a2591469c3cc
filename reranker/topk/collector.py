"""The true top k under a policy: take candidates until a bound proves that none is missing."""

import math

import msgspec

from reranker.cluster.plan import Json, Plan
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.snapshot import IndexChanged
from reranker.topk import ties
from reranker.topk.bounding_query import MARGIN, BoundingQuery
from reranker.topk.candidate import Candidate, Pick, ordered
from reranker.topk.one_trip import OneTrip
from reranker.topk.scorer import Scorer
from reranker.topk.shortlist import Shortlist, shortlist
from reranker.topk.weighted_query import ZERO

_FIRST_SPARES, _SECOND_SPARES = 2, 30  # hits asked for beyond k in each try, to see past a tie
_MANY_MATCHES = 10_000
SPARE_IDS = 40  # ids cost far less than scoring them does
_FEW_IDS = 5  # enough where the bounding query's scores are the policy's
MOST_IN_ONE_TRIP = 200


class Top(msgspec.Struct):
    """The best documents, and what their proof has shown of the others."""

    best: list[Candidate] = []
    seen: dict[Key, Candidate] = {}  # every match that was scored
    unseen: float = math.inf  # the most that any other match can score
    reply: Json | None = None  # of a search that counted the matches
    counts_unmatched: bool = False  # its total also has the others that the policy ranks
    max_score: float | None = None  # as a reply would give it

    def is_ahead_of(self, score: float) -> bool:
        """Whether the last of the best is, even if a mean errs."""
        lows = (min(last.if_mean_errs, default=last.score) for last in self.best[-1:])
        return score == -math.inf or score < min(lows, default=math.inf)


def top(scorer: Scorer, wanted: int, extras: Json | None = None) -> Plan[Top]:
    """`extras` go into the first search's body, to have it count the matches, say."""
    collector = _Collector(scorer, wanted, extras or {}, OneTrip(scorer, wanted))
    listed, ceiling = shortlist(scorer.query, wanted), math.inf
    while listed and listed.ceiling < ceiling:
        yield from collector.collect(listed)
        if collector.cut > (ceiling := listed.ceiling):
            collector.top.unseen = max(collector.top.unseen, ceiling)
            return collector.top
        listed = shortlist(scorer.query, wanted, collector.cut)  # the true cut is no lower
    yield from collector.collect(None)
    # With no hit to check the cached tokens, the engine must agree that there is none.
    checked = collector.top.seen or scorer.snapshot.fresh or scorer.policy.scores_as_engine
    if not checked and (
        yield from scorer.hits({"query": scorer.query.expansion.original, "size": 1})
    ):
        raise IndexChanged
    return collector.top


class _Collector:
    def __init__(self, scorer: Scorer, wanted: int, extras: Json, one_trip: OneTrip) -> None:
        self.scorer, self.query, self.wanted = scorer, scorer.query, wanted
        self.extras, self.one_trip = extras, one_trip
        self.top = Top()
        self.lacks_unmatched = bool(scorer.policy.unmatched)

    @property
    def cut(self) -> float:
        best = self.top.best
        return best[-1].score if len(best) == self.wanted else -math.inf

    def collect(self, listed: Shortlist | None) -> Plan[None]:
        """Finds the best matches, unless it becomes clear that they are not on the shortlist."""
        scorer = self.scorer
        most = min(MOST_IN_ONE_TRIP, scorer.snapshot.layout.most_hits - _SECOND_SPARES)
        if self.wanted <= most and not scorer.shared:
            known = scorer.snapshot.state.spares
            asked = msgspec.json.encode(self.query.expansion.original)
            key = hash((scorer.policy, self.wanted, asked))  # a collision costs only a second try
            first = known.get(key) or self._likely_spares()
            for spare in (0,) if self.query.keeps_order else sorted({first, _SECOND_SPARES}):
                settled = yield from self._in_one_trip(self.wanted + spare, listed)
                if settled is None:
                    break
                if settled and not (spare == first and self._needs_spares_for_means()):
                    known.put(key, max(len(self.top.seen) - self.wanted, 1))
                    return
        by_name = scorer.by_name
        yield from self._drain(listed)
        if scorer.by_name != by_name:  # the two ways round differently, which could split a tie
            yield from self._drain(listed)

    def _likely_spares(self) -> int:
        """Many matches make ties likelier, as does a mean's error. Named hits are cheap to add."""
        if not (self.scorer.by_name and self.query.commonest > _MANY_MATCHES):
            return _FIRST_SPARES
        return _FIRST_SPARES * (4 if self.query.stats.erring() else 2)

    def _needs_spares_for_means(self) -> bool:
        """Whether more hits may show that the top stands even if a mean errs."""
        most = self.query.most_if_means_err(self.top.unseen)
        return self.top.unseen < most < math.inf and not self.top.is_ahead_of(most)

    def _in_one_trip(self, size: int, listed: Shortlist | None) -> Plan[bool | None]:
        """Whether that settles it; None if the query is not of a kind for it."""
        body = {"size": size, "_source": False, "track_total_hits": False} | self.scorer.details
        body |= {} if self.top.reply else self.extras
        found = yield from self.one_trip.search(body, listed)
        if found is None:
            return None
        reply, candidates = found
        if not self.top.reply:
            self.top.reply, self.top.counts_unmatched = reply, self.one_trip.counts_unmatched
        self._restart()
        self._add(candidates)
        last, bound = self.one_trip.last, self.one_trip.bound
        yield from self._add_unmatched(exhausted=last is None and not listed)
        self.top.unseen = -math.inf if last is None else bound.ceiling(last)
        if last is None or (listed and self.cut <= listed.ceiling >= self.top.unseen):
            return True
        return self._beats(bound, last)

    def _drain(self, listed: Shortlist | None) -> Plan[None]:
        """Takes the bounding query's hits, best first, until none that is left can enter."""
        scorer, bound, usual = self.scorer, self.query.picking, self.wanted + SPARE_IDS
        floor = listed.ceiling if listed else None
        size = self.wanted + _FEW_IDS if bound.tight and not self.top.seen else usual
        self._restart()
        tried = None
        while True:
            picks = yield from self._picks(bound, listed, size)
            exhausted, earlier_cut = len(picks) < size, self.cut
            if floor is not None and (
                len(picks) < self.wanted or bound.ceiling(picks[self.wanted - 1].score) <= floor
            ):
                return
            proved = yield from self._score(bound, picks)
            yield from self._add_unmatched(exhausted=exhausted and floor is None)
            if proved or exhausted or self._beats(bound, picks[-1].score):
                left = [pick for pick in picks if pick.key not in self.top.seen]
                left += [] if exhausted else picks[-1:]
                self.top.unseen = bound.ceiling(left[0].score) if left else -math.inf
                return (yield from scorer.confirm() if picks else ())
            if floor is not None and bound.ceiling(picks[-1].score) <= floor:
                return
            if size < usual:
                size = usual
                continue
            needed = yield from scorer.count(self._reaching_cut(listed))
            in_band = picks[-1].score < bound.most_for(self.cut)
            if (
                in_band
                and needed > min(size + ties.SMALL_BAND, scorer.budget)
                and tried != self.cut
            ):
                tried = self.cut
                if (yield from self._break_tie()):
                    return (yield from scorer.confirm())
            size = self._wider(size, needed, stalled=self.cut == earlier_cut)

    def _picks(self, bound: BoundingQuery, listed: Shortlist | None, size: int) -> Plan[list[Pick]]:
        scorer = self.scorer
        if listed:
            return (yield from scorer.picks(listed.narrowed(bound.query), size))
        if self.top.reply or not self.extras or size > scorer.snapshot.layout.most_hits:
            return (yield from scorer.picks(bound.query, size))
        body = {"query": bound.query, "size": size, "_source": False} | self.extras
        self.top.reply = reply = yield from scorer.snapshot.search(
            body, index_wide=scorer.index_wide
        )
        return [Pick(key_of(hit), hit["_score"]) for hit in reply["hits"]["hits"]]

    def _score(self, bound: BoundingQuery, picks: list[Pick]) -> Plan[bool]:
        """Scores picks in growing batches. True once the best beat one, and so the rest."""
        seen = self.top.seen
        fresh = [pick for pick in picks if pick.key not in seen]
        while fresh:
            room = self.wanted - len(self.top.best)
            if room > 0:  # fill up, along with any that the bound cannot tell from the last
                least = fresh[min(room, len(fresh)) - 1].score * (1 - 3 * MARGIN)
                batch = [pick for pick in fresh if pick.score >= least][: room + SPARE_IDS]
            else:
                some = fresh[: max(len(seen), SPARE_IDS)]
                batch = [pick for pick in some if not self._beats(bound, pick.score)]
            if not batch:
                return True
            candidates = yield from self.scorer.scored([pick.key for pick in batch])
            for pick, candidate in zip(batch, candidates, strict=True):
                if candidate.score > bound.ceiling(pick.score) + ZERO:
                    raise IndexChanged
            self._add(candidates)
            yield from self._add_unmatched(exhausted=False)
            fresh = fresh[len(batch) :]
        return False

    def _beats(self, bound: BoundingQuery, score: float) -> bool:
        """Whether the best are ahead of every document left that the bound scores so or less."""
        if len(self.top.best) < self.wanted:
            return False
        if self.top.best[-1].matched:
            if self.query.keeps_order:
                return True
            if self.cut == 0 and score < ZERO and self.query.keeps_order_of_zeros:
                return True  # what is left scores 0 too, and comes in the engine's order
        return bound.ceiling(score) < self.cut

    def _reaching_cut(self, listed: Shortlist | None) -> Json:
        reaching = self.query.scoring(self.query.bound.least_for(self.cut))
        return {"bool": {"filter": [reaching, listed.filter]}} if listed else reaching

    def _break_tie(self) -> Plan[bool]:
        """If all that is left at the cut is one tie, the engine's order decides within it."""
        scorer, cut = self.scorer, self.cut
        band = ties.band_around(self.query, cut)
        if not (yield from ties.is_one_tie(scorer, band, cut)):
            return False
        tied = {"bool": {"must": self.query.expansion.original, "filter": band}}
        picks = yield from scorer.picks(tied, self.wanted)
        # They go in anew, since the engine's order among its own ties decides too.
        kept = [self.top.seen.pop(pick.key, None) for pick in picks]
        new = yield from scorer.matching([p.key for p, c in zip(picks, kept, strict=True) if not c])
        if len(new) < kept.count(None):
            raise IndexChanged
        first = [candidate or new[pick.key] for pick, candidate in zip(picks, kept, strict=True)]
        rest = [*self.top.seen.values(), *(c for c in self.top.best if not c.matched)]
        self.top.seen, self.top.best = {}, []
        self._add([*first, *rest])
        self.top.unseen = cut
        return True

    def _wider(self, size: int, needed: int, *, stalled: bool) -> int:
        budget = self.scorer.budget
        # A higher cut would need fewer, so it gets a tenth of the budget in which to rise.
        most = budget if needed <= budget else budget // 10
        if size > most or (needed > budget and (stalled or not self.query.bound.bounded)):
            raise self.scorer.over_budget(max(needed, size))
        return min(max(needed + 1, size + SPARE_IDS), size * 8, most + 1)

    def _restart(self) -> None:
        """Two ways of scoring may round differently, which would split a tie between them."""
        self.top = Top(reply=self.top.reply, counts_unmatched=self.top.counts_unmatched)
        self.lacks_unmatched = bool(self.scorer.policy.unmatched)

    def _add(self, candidates: list[Candidate]) -> None:
        seen = self.top.seen
        new = [c for c in candidates if not c.matched or seen.setdefault(key_of(c.hit), c) is c]
        self.top.best = ordered([*self.top.best, *new])[: self.wanted]

    def _add_unmatched(self, *, exhausted: bool) -> Plan[None]:
        full = len(self.top.best) == self.wanted
        if self.lacks_unmatched and (self.cut < 0 if full else exhausted):
            self.lacks_unmatched = False
            scorer, query = self.scorer, self.query.unmatched
            if self.wanted > scorer.snapshot.layout.most_hits:
                picks = yield from scorer.picks(query, self.wanted)
                hits = [{"_index": index, "_id": id_} for (index, id_), _ in picks]
            else:
                hits = yield from scorer.hits(
                    {"query": query, "size": self.wanted} | scorer.details
                )
            self._add([Candidate.unmatched(hit) for hit in hits])
