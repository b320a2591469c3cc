"""Picks and scores a few hits at once, for a query whose parts show in the reply.

The reply gives each part's score by name, or its explanation where the policy needs a term's
frequency and length. Either way the parts must make up the named score of the user's own query.
"""

import math
from contextlib import suppress
from dataclasses import replace as with_fields
from itertools import product
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from reranker.cluster.plan import NAMED_SCORES, Json, Plan
from reranker.query.tree import Node, without
from reranker.scoring.rescoring import Verified, denoised, key_of
from reranker.stats import fetch_policy_stats
from reranker.stats.snapshot import IndexChanged
from reranker.topk.bounding_query import MARGIN, BoundingQuery
from reranker.topk.candidate import Candidate, matches
from reranker.topk.combination import Combination
from reranker.topk.flat_query import Flat, flat_query
from reranker.topk.named_scores import (
    EVERY_HIT,
    ORIGINAL,
    NamedScores,
    NoFit,
    OtherQuery,
    check_total,
    scores_by_name,
    with_name,
    without_our_names,
)
from reranker.topk.rewriter import TINY
from reranker.topk.rider import Rider
from reranker.topk.scorer import Scorer
from reranker.topk.scoring_query import with_names_of
from reranker.topk.shortlist import Shortlist, still_counting
from reranker.topk.weighted_query import ZERO

_FIELD_KEYS = ("fields", "docvalue_fields", "stored_fields", "script_fields")  # share `fields`
_Found: TypeAlias = tuple[Json, list[Candidate]]  # a reply, and its hits' scores


class OneTrip:
    # Of the latest search.
    bound: BoundingQuery
    last: float | None  # its score of the last hit; None if every match is among the candidates
    counts_unmatched = False  # its total has all that the policy ranks, and not only the matches

    def __init__(self, scorer: Scorer, wanted: int) -> None:
        self.wanted = wanted
        self.scorer, self.query, self.snapshot = scorer, scorer.query, scorer.snapshot

    def search(self, body: Json, listed: Shortlist | None) -> Plan[_Found | None]:
        """None if this way does not serve."""
        scorer, query = self.scorer, self.query
        if query.policy.scores_as_engine:
            self.bound = query.bound
            body = body | {"query": self.bound.query, "explain": True}
            reply = yield from self.snapshot.search(body, index_wide=scorer.index_wide)
            hits = reply["hits"]["hits"]
            self._reached(hits, exhausted=len(hits) < body["size"])
            return reply, (yield from scorer.rescored(hits))
        if query.needs_scripts and not query.rewriter.scripts:
            return None
        if scorer.names_later and scorer.apart_by_name:
            with suppress(NoFit):
                return (yield from self._then_by_name(body, listed))
        if scorer.names_later or not self.snapshot.index_cache.names_scores:
            return None
        try:
            if scorer.by_name:
                return (yield from self._by_name(body, listed))
        except OtherQuery:
            return None  # its own explanation will show why
        except NoFit:
            scorer.explains = True
        with suppress(NoFit):
            return (yield from self._explained(body, listed))
        return None

    def _search(
        self,
        body: Json,
        listed: Shortlist | None,
        named: list[Json],
        params: dict[str, str] | None = None,
        rider: Rider | None = None,
        flat: Flat | None = None,
    ) -> Plan[tuple[Json, list[Json]]]:
        """The reply, and those of its hits that are worth scoring."""
        query, sent = self.query, self.bound.query
        sent = listed.narrowed(sent) if listed else sent
        self.counts_unmatched = bool(listed or (query.policy.unmatched and query.never_zero))
        if padded := self.counts_unmatched and body.get("track_total_hits"):
            sent = still_counting(sent, query.ranked)
        body = body | {"query": sent}
        body = rider.aboard(body) if rider else body
        if named:
            body["query"] = with_names_of(named, body["query"])
        reply = yield from self.snapshot.search(
            body, params=params, checking_version=not self.scorer.batched
        )
        hits: list[Json] = reply["hits"]["hits"]
        hits = [hit for hit in hits if hit["_score"]] if padded else hits
        others = rider.others(hits) if rider else hits
        others = [*filter(self._is_match, others)] if flat and flat.matches_all else others
        rivals = self._rivals(others)
        self._reached(rivals, exhausted=len(rivals) == len(others) and len(hits) < body["size"])
        return reply, rivals

    def _is_match(self, hit: Json) -> bool:
        return ORIGINAL in scores_by_name(self.snapshot, hit) or not self._agrees(hit, 0.0)

    def _reached(self, hits: list[Json], *, exhausted: bool) -> None:
        self.last = None if exhausted else hits[-1]["_score"] if hits else math.inf

    def _rivals(self, hits: list[Json]) -> list[Json]:
        """Those that may be among the best, and the next one, whose bound proves the top."""
        if len(hits) <= self.wanted + 1:
            return hits
        cut = hits[self.wanted - 1]["_score"] - self.bound.shift
        least = self.bound.least_for(cut - 2 * (self.query.most_if_means_err(cut) - cut))
        return hits[: sum(hit["_score"] >= least for hit in hits) + 1]

    def _by_name(self, body: Json, listed: Shortlist | None) -> Plan[_Found]:
        scorer, snapshot, query = self.scorer, self.snapshot, self.query
        rewriter = replace(query.rewriter, zero=TINY)
        named = NamedScores(snapshot, query, rewriter)
        rewriter, rider = replace(rewriter, names=named.names), scorer.rider
        flat = flat_query(snapshot, query, rewriter) if rider and not listed else None
        self.bound = flat.bound if flat else query.bounding(rewriter)
        apart = [named.original(), *named.others(), *([EVERY_HIT] if rider else [])]
        reply, hits = yield from self._search(body, listed, apart, NAMED_SCORES, rider, flat)
        if rider:
            if len(hits) < self.wanted and self.last is not None:
                raise NoFit  # the rider has taken more than its k places
            rider.found = scorer.from_names(named, rider.hits)
        candidates = [*matches(scorer.from_names(named, hits)).values()]
        if len(candidates) < len(hits):
            raise OtherQuery if snapshot.fresh else IndexChanged
        if not (yield from self._proved(candidates)):
            raise NoFit
        return reply, rider.among(candidates) if rider else candidates

    def _then_by_name(self, body: Json, listed: Shortlist | None) -> Plan[_Found]:
        """A second search names the scores, for the whole batch at once."""
        scorer, query, focus = self.scorer, self.query, self.scorer.focus
        self.bound = query.bounding(replace(query.rewriter, zero=TINY))
        reply, hits = yield from self._search(body, listed, query.expansion.named_clauses)
        by_key = {key_of(hit): hit for hit in hits}
        keys = focus.keys(hits, self.wanted, self.bound.shift) if focus else set()
        if not (focus and self.bound.tight) or query.stats.has_estimates:
            keys.update(by_key)
        scored = (yield from scorer.named([*keys], focus.details if focus else {})) if keys else {}
        candidates = []
        for key, hit in by_key.items():
            if key not in keys:
                candidates.append(Candidate.unchecked(hit["_score"] - self.bound.shift, hit))
            elif (found := scored.get(key)) and found.matched:
                candidates.append(found._replace(hit=hit))
            else:
                raise IndexChanged
        if not (yield from self._proved(candidates)):
            raise NoFit
        if focus:
            focus.found = scored
        return reply, candidates

    def _proved(self, candidates: list[Candidate]) -> Plan[bool]:
        """Whether each score agrees with its bound. If so, the statistics are confirmed too."""
        if not all(self._agrees(found.hit, found.score) for found in candidates):
            return False
        if self.snapshot.shown or candidates:
            yield from self.scorer.confirm()
        return True

    def _explained(self, body: Json, listed: Shortlist | None) -> Plan[_Found | None]:
        query, leaves = self.query, self.query.expansion.leaves
        # An explanation names its leaves by their terms, so each must be one term, and stand once.
        terms = {(leaf.field, leaf.tokens) for leaf in leaves if len(leaf.tokens) == 1}
        if not (query.all_tight and query.only_terms and len(terms) == len(leaves)):
            return None
        self.bound = query.bounding(replace(query.rewriter, zero=TINY))
        if not self.bound.tight:
            return None
        changes = {leaf.field: weight.tf_change for leaf, weight in query.weights.items()}
        counters = {
            field: change.length_field
            for field, change in changes.items()
            if change and change.exact_lengths and change.length_field
        }
        if counters and body.keys().isdisjoint(_FIELD_KEYS):  # spares a search for the lengths
            body = body | {"docvalue_fields": [*counters.values()]}
        else:
            counters = {}
        body = body | {"explain": True}
        apart = [with_name(query.expansion.original, ORIGINAL), EVERY_HIT]
        reply, hits = yield from self._search(body, listed, apart, NAMED_SCORES)
        for hit, (field, counter) in product(hits, counters.items()):
            query.stats.lengths[*key_of(hit), field] = sum(hit.get("fields", {}).get(counter, []))
        hits = [without(hit, "fields") for hit in hits] if counters else hits
        return reply, (yield from self._from_explanations(hits))

    def _from_explanations(self, hits: list[Json]) -> Plan[list[Candidate]]:
        if not hits:
            return []
        scorer, query = self.scorer, self.query
        verified = self.snapshot.verified(hits, opaque=True)
        terms, known, parts = verified.forest.terms, {}, dict[Node, int]()
        for part, leaf in enumerate(query.weights):
            stats, parts[leaf] = query.expansion.leaves[leaf], part
            boost, counts = leaf.boost * stats.similarity.factor, stats.counts[0]
            known[leaf.field, leaf.tokens[0], True] = part, boost, *counts.scored, *counts.sent
        try:
            columns, boosts, scored, sent = (
                np.array([known[label] for label in terms.labels]).reshape(-1, 4).T
            )
        except KeyError:
            raise IndexChanged from None
        if (sent != terms.n).any():
            raise IndexChanged
        terms = with_fields(terms, boost=boosts, n=scored, known_labels=terms.labels)
        as_asked = Verified(hits, with_fields(verified.forest, terms=terms), verified.engine_scores)
        yield from fetch_policy_stats.for_hits(self.snapshot, query.policy, as_asked, query.stats)
        ways = (
            as_asked.term_scores(query.policy, stats)
            for stats in (query.stats, *query.stats.erring())
        )
        engines, *ours = terms.engine_scores().tolist(), *(way.tolist() for way in ways)
        rows: list[dict[int, int]] = [{} for _ in hits]
        for row, (owner, column) in enumerate(
            zip(verified.forest.owners.tolist(), columns.tolist(), strict=True)
        ):
            rows[owner][int(column)] = row
        total = Combination(query.expansion.tree, parts).total
        ones, candidates = [1.0] * len(parts), []
        for hit, own in zip(hits, rows, strict=True):
            engine_score, *scores = (
                total({part: way[row] for part, row in own.items()}, ones)
                for way in (engines, *ours)
            )
            reported = scores_by_name(self.snapshot, hit).get(ORIGINAL, math.nan)
            check_total(self.snapshot, engine_score, reported)
            if not self._agrees(hit, scores[0]):
                raise IndexChanged
            score, *erring = (denoised(one, engine_score) for one in scores)
            hit = without_our_names(hit) | {"_explanation": None}
            candidates.append(Candidate(score, reported, hit, True, erring))
        self.snapshot.shown.update(label[:2] for label in terms.labels)
        yield from scorer.confirm()
        return candidates

    def _agrees(self, hit: Json, score: float) -> bool:
        """Whether the engine has scored the weighted query as we have."""
        theirs, shift = hit["_score"], self.bound.shift
        return bool(abs(theirs - shift - score) <= MARGIN * (theirs + shift) + ZERO)
