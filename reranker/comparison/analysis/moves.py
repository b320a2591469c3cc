"""What entered, left and moved in one query, and at which step."""

import math
from collections import defaultdict
from typing import get_args

from reranker.comparison.analysis.agreement import Alignment
from reranker.comparison.analysis.causes import explain
from reranker.comparison.analysis.contrast import Contrast
from reranker.comparison.analysis.orders import Order
from reranker.comparison.analysis.rank_swap import RankSwap, Shift
from reranker.comparison.analysis.terms import labels
from reranker.comparison.evidence import ENGINE, Column, QueryEvidence, SearchChange
from reranker.comparison.findings import Agreement, Cause, Diff, Move, MoveKind

_FLOAT32_ROUNDING = 5e-7


class QueryDiffer:
    """Compares the columns of one query. Policies that share a step share the work on it."""

    def __init__(self, query: QueryEvidence, columns: list[Column]) -> None:
        self.query = query
        self.orders = {column.name: Order(query, column.name) for column in columns}
        names = labels(query)
        self.shifts = {
            column.name: (Contrast if column.change in get_args(SearchChange) else Shift)(
                self.orders[column.previous], self.orders[column.name], column, names
            )
            for column in columns
            if column.previous is not None
        }

    def agreement(self, before: str, after: str) -> Agreement:
        return Alignment(self.orders[before], self.orders[after]).agreement()

    def diff(self, path: list[Column]) -> Diff:
        """The column at the end of `path` against the one that it starts from."""
        base, column = self.orders[path[0].previous or ENGINE], self.orders[path[-1].name]
        # An engine rounds as it adds up a score, so it cannot be held to a prediction's last digit.
        rounding = _FLOAT32_ROUNDING if path[-1].kind == "saved" else 0.0
        alignment = Alignment(base, column, rounding)
        before, after = {*alignment.top_before}, {*alignment.top_after}
        same = alignment.top_before == alignment.top_after
        moves = []
        blame: defaultdict[int, float] = defaultdict(float)
        for position, document in enumerate(self.query.documents):
            listed = position in before or position in after
            if not (listed or document.named) or (rounding and listed and same):
                continue
            rise = base.rise(column, position)
            kind: MoveKind = "up" if rise > 0 else "down"
            if (position in before) != (position in after):
                kind = "entered" if position in after else "left"
                # It has changed places with another, though its rank below the top k is unknown.
                if not rise and math.inf in (*base.span(position), *column.span(position)):
                    rise = 1 if kind == "entered" else -1
            if not rise:
                continue
            causes = self._causes(position, path, 1 if rise > 0 else -1)
            moves.append(Move(position, document.id, kind, causes))
            if listed and causes[0].term is not None:
                blame[causes[0].term] += min(abs(rise), len(column.top))

        def prominence(move: Move) -> tuple[bool, bool, float]:
            best_rank = min(base.span(move.document)[0], column.span(move.document)[0])
            named = self.query.documents[move.document].named
            return not named, move.kind in ("up", "down"), best_rank

        moves.sort(key=prominence)
        return Diff(alignment.agreement(), moves, max(blame, key=blame.__getitem__, default=None))

    def _causes(self, document: int, path: list[Column], direction: int) -> list[Cause]:
        """A cause for each step that moves the document, those in its direction first."""
        if len(path) == 1:
            return self._explain(path[0], document, direction)
        rises = {step: self._rise(step, document) for step in path}
        steps = sorted((s for s in path if rises[s]), key=lambda s: -direction * rises[s])
        if not steps or direction * rises[steps[0]] < 0:
            # It crept, through ties or below the top k: take the step where it crossed the most.
            step = max(path, key=lambda s: len(self.shifts[s.name].rivals(document, direction)))
            steps = [step, *(other for other in steps if other != step)]
            rises[step] = direction
        return [
            cause
            for step in steps
            for cause in self._explain(step, document, 1 if rises[step] > 0 else -1)
        ]

    def _explain(self, step: Column, document: int, direction: int) -> list[Cause]:
        shift = self.shifts[step.name]
        if isinstance(shift, Contrast):
            return [shift.cause(document, direction)]
        return explain(RankSwap(shift, document, direction))

    def _rise(self, step: Column, document: int) -> float:
        shift = self.shifts[step.name]
        return shift.before.rise(shift.after, document)
