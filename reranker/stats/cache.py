"""The one cache: typed, bounded, and safe for threads and for batches of plans."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from reranker.cluster.plan import Alone, Plan

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(dict[K, V]):
    """Starts again when it is full, so that reading it costs no more than reading a dict.

    That, or a race between threads, costs only a repeated request.
    """

    def __init__(self, size: int) -> None:
        self._size = size

    def put(self, key: K, value: V) -> None:
        if len(self) >= self._size:
            self.clear()
        self[key] = value

    def learn(
        self, key: K, plan: Callable[[], Plan[V]], usable: Callable[[V], bool] = lambda value: True
    ) -> Plan[V]:
        """The value, from one run of the plan even if a whole batch asks at the same moment."""
        if (known := self.get(key)) is None or not usable(known):
            known = yield Alone(self._once(key, plan, usable))
        return known

    def _once(self, key: K, plan: Callable[[], Plan[V]], usable: Callable[[V], bool]) -> Plan[V]:
        if (known := self.get(key)) is None or not usable(known):
            self.put(key, known := (yield from plan()))
        return known
