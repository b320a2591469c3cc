"""The true top k under a policy: fetch candidates until a bound proves that none is missing."""

import math
from collections.abc import Callable, Sequence

from reranker.cluster.plan import Json, Plan
from reranker.query import dsl
from reranker.scoring.rescoring import Key, Verified, key_of
from reranker.stats.snapshot import IndexChanged
from reranker.topk.bounding_query import MARGIN, ZERO
from reranker.topk.fetcher import Candidate, Fetcher, Pick

SPARES = (2, 15)  # hits explained beyond k, in a first and a second try, to see past a tie
SPARE_IDS = 40  # ids cost a tenth of what explanations do
_FEW_IDS = 5  # enough where the picker's scores are the policy's
MOST_IN_ONE_TRIP = 200


def ordered(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: (-candidate.score, -candidate.engine_score))


def top(fetcher: Fetcher, wanted: int) -> Plan[list[Candidate]]:
    bounding_query, shortlist = fetcher.bounding_query, fetcher.bounding_query.shortlist
    if bounding_query.scripted and shortlist and shortlist.most >= wanted:
        # A script scores every match, so first try the few with a rare term.
        pool = yield from _best_of(fetcher, wanted, bounding_query.shortlisted, shortlist.ceiling)
        if pool.cut > shortlist.ceiling:
            fetcher.unseen = max(fetcher.unseen, shortlist.ceiling)
            return pool.best
    return (yield from _best_of(fetcher, wanted, bounding_query.query, None)).best


def _best_of(fetcher: Fetcher, wanted: int, query: Json, floor: float | None) -> Plan["_Pool"]:
    """The query's best hits, unless it becomes clear that the cut will not pass `floor`."""
    bounding_query, most = (
        fetcher.bounding_query,
        min(MOST_IN_ONE_TRIP, fetcher.snapshot.layout.most_hits - SPARES[1]),
    )
    if bounding_query.scales is not None and wanted <= most and not fetcher.shared:
        first = bounding_query.spares.get(wanted, 0 if bounding_query.same_order else SPARES[0])
        for spare in [first, SPARES[1]] if bounding_query.tight and first < SPARES[1] else [first]:
            pool = _Pool(fetcher, wanted)
            proved = yield from pool.in_one_trip(query, wanted + spare, whole=floor is None)
            if proved or (floor is not None and pool.cut <= floor):
                return pool
    pool = _Pool(fetcher, wanted)
    yield from pool.drain(query, floor)
    return pool


class _Pool:
    """The best candidates so far."""

    def __init__(self, fetcher: Fetcher, wanted: int) -> None:
        self.fetcher, self.bounding_query, self.wanted = fetcher, fetcher.bounding_query, wanted
        self.best: list[Candidate] = []
        self.scores: dict[Key, float] = {}  # of all that were explained
        fetcher.scores, fetcher.unseen = self.scores, math.inf
        self.lacks_unmatched = bool(fetcher.policy.unmatched)

    @property
    def cut(self) -> float:
        return self.best[-1].score if len(self.best) == self.wanted else -math.inf

    def in_one_trip(self, query: Json, size: int, *, whole: bool) -> Plan[bool]:
        """Explains the picker's query itself. True if that proves the result."""
        fetcher = self.fetcher
        hits = yield from fetcher.search(
            {"query": query, "size": size, "explain": True} | fetcher.details
        )
        self._add((yield from fetcher.undone(hits)))
        yield from self._add_unmatched(exhausted=whole and len(hits) < size)
        for needed, hit in enumerate(hits[self.wanted - 1 :]):
            if self._beats(hit["_score"]):
                self.bounding_query.spares[self.wanted] = needed
                return True
        return len(hits) < size

    def drain(self, query: Json, floor: float | None) -> Plan[None]:
        """Takes the query's hits, best first, until none that is left can enter."""
        fetcher, bounding_query, usual = self.fetcher, self.bounding_query, self.wanted + SPARE_IDS
        first_try = bounding_query.tight and (bounding_query.scripted or fetcher.shared)
        size = self.wanted + _FEW_IDS if first_try else usual
        while True:
            picks = yield from fetcher.picks(query, size)
            exhausted, earlier_cut = len(picks) < size, self.cut
            if floor is not None and self._most_for_cut(picks) <= floor:
                return
            if not picks:
                yield from bounding_query.confirm(fetcher.snapshot, Verified.of([]))
            proved = yield from self._explain(picks, self._beats, check_bound=True)
            yield from self._add_unmatched(exhausted=exhausted and floor is None)
            if proved or exhausted or self._beats(picks[-1].score):
                left = [pick for pick in picks if pick.key not in self.scores]
                left += [] if exhausted else picks[-1:]
                fetcher.unseen = bounding_query.ceiling(left[0].score) if left else -math.inf
                return
            if floor is not None and bounding_query.ceiling(picks[-1].score) <= floor:
                return
            if size >= usual and self._tied_with(picks[-1]):
                return (yield from self._break_tie())
            stalled = self.cut == earlier_cut
            size = usual if size < usual else (yield from self._wider(size, stalled=stalled))

    def _most_for_cut(self, picks: list[Pick]) -> float:
        enough = len(picks) >= self.wanted
        return self.bounding_query.ceiling(picks[self.wanted - 1].score) if enough else -math.inf

    def _explain(
        self, picks: list[Pick], beats: Callable[[float], bool], *, check_bound: bool = False
    ) -> Plan[bool]:
        """Explains picks in growing batches. True once the pool beats one, and so the rest."""
        fresh = [pick for pick in picks if pick.key not in self.scores]
        while fresh:
            room = self.wanted - len(self.best)
            if room > 0:  # fill up, along with any that the picker cannot tell from the last
                least = fresh[min(room, len(fresh)) - 1].score * (1 - 3 * MARGIN)
                batch = [pick for pick in fresh if pick.score >= least][: room + SPARE_IDS]
            else:
                batch = [p for p in fresh[: max(len(self.scores), SPARE_IDS)] if not beats(p.score)]
            if not batch:
                return True
            candidates = yield from self.fetcher.explained([pick.key for pick in batch])
            for pick, candidate in zip(batch, candidates, strict=True):
                if check_bound and candidate.score > self.bounding_query.ceiling(pick.score):
                    raise IndexChanged
            self._add(candidates)
            yield from self._add_unmatched(exhausted=False)
            fresh = fresh[len(batch) :]
        return False

    def _beats(self, picker_score: float) -> bool:
        """Whether the pool is ahead of every unexplained document with at most this score."""
        if len(self.best) < self.wanted:
            return False
        if self.bounding_query.same_order and self.bounding_query.tight and self.best[-1].matched:
            return True
        zeros = self.cut == 0 and picker_score < ZERO and self.bounding_query.zeros_in_order
        if zeros and self.best[-1].matched:
            return True  # what is left scores 0 too, and comes in the engine's order
        return self.bounding_query.ceiling(picker_score) < self.cut

    def _tied_with(self, last: Pick) -> bool:
        at_cut = self.scores.get(last.key) == self.cut
        return at_cut and last.score <= self.bounding_query.score_for(self.cut, +1)

    def _break_tie(self) -> Plan[None]:
        """The rest at best tie with the cut, so the engine's order decides among them."""
        query = {
            "bool": {
                "must": self.bounding_query.original,
                "filter": self.bounding_query.reaching(self.cut),
            }
        }

        def beats(engine_score: float) -> bool:
            return engine_score * (1 + MARGIN) < self.best[-1].engine_score

        size = self.wanted + SPARE_IDS
        while True:
            picks = yield from self.fetcher.picks(query, size)
            proved = yield from self._explain(picks, beats)
            if proved or len(picks) < size or picks[-1].score <= self.best[-1].engine_score:
                return
            size = yield from self._wider(size, stalled=False)

    def _wider(self, size: int, *, stalled: bool) -> Plan[int]:
        fetcher, budget = self.fetcher, self.fetcher.budget
        needed = yield from fetcher.count(self.bounding_query.reaching(self.cut))
        # A higher cut would need fewer, so it gets a tenth of the budget in which to rise.
        most = budget if needed <= budget else budget // 10
        if size > most or (needed > budget and (stalled or self.bounding_query.gain == math.inf)):
            raise fetcher.over_budget(max(needed, size))
        return min(max(needed + 1, size + SPARE_IDS), size * 8, most + 1)

    def _add(self, candidates: list[Candidate]) -> None:
        self.scores |= {key_of(c.hit): c.score for c in candidates if c.matched}
        self.best = ordered([*self.best, *candidates])[: self.wanted]

    def _add_unmatched(self, *, exhausted: bool) -> Plan[None]:
        full = len(self.best) == self.wanted
        if self.lacks_unmatched and (self.cut < 0 if full else exhausted):
            self.lacks_unmatched = False
            query = dsl.unmatched_by(self.bounding_query.original)
            if self.wanted > self.fetcher.snapshot.layout.most_hits:
                picks = yield from self.fetcher.picks(query, self.wanted)
                hits = [{"_index": index, "_id": id_} for (index, id_), _ in picks]
            else:
                body = {"query": query, "size": self.wanted} | self.fetcher.details
                hits = yield from self.fetcher.search(body)
            self._add([Candidate.unmatched(hit) for hit in hits])
