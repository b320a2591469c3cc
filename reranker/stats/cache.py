"""The one cache: typed, bounded, and safe for threads and for batches of plans."""

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

from reranker.cluster.plan import Alone, Plan

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Drops the least recently used key. A race between threads costs a repeated request."""

    def __init__(self, size: int) -> None:
        self._cell: Callable[[K], list[V]] = lru_cache(size)(lambda key: [])

    def get(self, key: K) -> V | None:
        cell = self._cell(key)
        return cell[0] if cell else None

    def each(self, keys: Iterable[K]) -> list[V | None]:
        return [cell[0] if cell else None for cell in map(self._cell, keys)]

    def put(self, key: K, value: V) -> None:
        self._cell(key)[:] = [value]

    def learn(
        self, key: K, plan: Callable[[], Plan[V]], usable: Callable[[V], bool] = lambda value: True
    ) -> Plan[V]:
        """The value, from one run of the plan even if a whole batch asks at the same moment."""
        cell = self._cell(key)
        if cell and usable(known := cell[0]):
            return known

        def once() -> Plan[V]:
            if cell and usable(known := cell[0]):
                return known
            cell[:] = [learned := (yield from plan())]
            return learned

        found: V = yield Alone(once())
        return found
