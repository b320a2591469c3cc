"""The result of `rerank` and `search`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from reranker.cluster.plan import Json
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import MeanIdf

_STALE = ("_explanation", "_shard", "_node")


@dataclass(frozen=True, slots=True)
class Hit:
    index: str
    id: str
    score: float
    rank: int  # from 1
    engine_score: float
    engine_rank: int | None  # None from `search`, which does not ask for the engine's order
    source: Json | None = field(repr=False)
    highlight: Mapping[str, list[str]] | None = field(repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Sequence[Hit]):
    """Hits under a policy, best first."""

    policy: Policy
    exact: bool  # proved to be the top of the whole index, in this order
    mean_idf: Mapping[str, MeanIdf]  # by field, where the policy needed it
    _reply: Mapping[str, Any]  # all but the hits
    _hits: Sequence[Json]
    _scores: Sequence[float]
    _engine_scores: Sequence[float]
    _engine_ranks: Sequence[int] | None = None
    _first_rank: int = 1

    def __len__(self) -> int:
        return len(self._hits)

    @overload
    def __getitem__(self, position: int) -> Hit: ...
    @overload
    def __getitem__(self, position: slice) -> list[Hit]: ...
    def __getitem__(self, position: int | slice) -> Hit | list[Hit]:
        chosen = range(len(self))[position]
        return self._hit(chosen) if isinstance(chosen, int) else [self._hit(i) for i in chosen]

    def __iter__(self) -> Iterator[Hit]:
        return map(self._hit, range(len(self)))

    def __repr__(self) -> str:
        ids = ", ".join(repr(hit.id) for hit in self[:5]) + ", ..." * (len(self) > 5)
        return f"<Ranking under {self.policy}, {'exact' if self.exact else 'not exact'}: [{ids}]>"

    def to_response(self) -> Json:
        """The engine's reply shape with our order and scores, less what describes the old ones."""
        hits = [
            _fresh(hit) | {"_score": None if hit.get("_score", score) is None else score}
            for hit, score in zip(self._hits, self._scores, strict=True)
        ]
        envelope = {"max_score": max(self._scores, default=None), **self._reply.get("hits", {})}
        return {**self._reply, "hits": envelope | {"hits": hits}}

    def _hit(self, i: int) -> Hit:
        hit = self._hits[i]
        return Hit(
            hit.get("_index", ""),
            hit.get("_id", ""),
            self._scores[i],
            self._first_rank + i,
            self._engine_scores[i],
            self._engine_ranks[i] if self._engine_ranks else None,
            hit.get("_source"),
            hit.get("highlight"),
        )


def _fresh(hit: Json) -> Json:
    fresh = {key: value for key, value in hit.items() if key not in _STALE}
    if "matched_queries" in fresh:
        fresh["matched_queries"] = list(fresh["matched_queries"])
    if "inner_hits" in fresh:
        fresh["inner_hits"] = {
            name: {"hits": inner["hits"] | {"hits": [_fresh(h) for h in inner["hits"]["hits"]]}}
            for name, inner in fresh["inner_hits"].items()
        }
    return fresh
