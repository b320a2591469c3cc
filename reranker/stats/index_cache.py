"""What a `Reranker` remembers about its index between calls.

Threads share it without locks: each entry is immutable and is stored in one step, so a race
costs a repeated request at worst.
"""

import secrets
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from reranker.cluster.plan import Alone, Json, Plan, Request, T
from reranker.stats.layout import Layout

LAYOUT_SECONDS = 5.0
MOST_RECENT = 4_000


@dataclass
class Knowledge:
    """A layout, and what was learned while it held."""

    reply: Json
    layout: Layout
    read_at: float
    entries: dict[Any, Any] = field(default_factory=dict)
    recent: dict[Any, Any] = field(default_factory=dict)  # by query: tokens, counts and weights

    def keep(self, key: Any, value: Any) -> None:
        if len(self.recent) >= MOST_RECENT:
            self.recent = {}
        self.recent[key] = value


class IndexCache:
    def __init__(self, name: str, exact_tokens: int) -> None:
        self.name = name
        self.exact_tokens = exact_tokens
        # Replicas differ in their deleted documents, so all our requests go to the same copies.
        self.preference = f"reranker-{secrets.token_hex(4)}"
        self._scans: dict[Hashable, tuple[list[str], Any]] = {}
        self._knowledge: Knowledge | None = None

    def knowledge(self, *, fresh: bool = False) -> Plan[Knowledge]:
        known = self._knowledge
        if known and not fresh and time.monotonic() - known.read_at < LAYOUT_SECONDS:
            return known
        reply = yield Request("GET", "", self.name)
        for index, body in reply.items():
            if "number_of_shards" not in (settings := body["settings"]["index"]):  # serverless
                counted = yield Request("GET", "_count", index)
                settings["number_of_shards"] = counted["_shards"]["total"]
        known = self._knowledge
        if known is None or reply != known.reply:
            known = self._knowledge = Knowledge(reply, Layout(self.name, reply), 0.0)
        known.read_at = time.monotonic()
        return known

    def kept(
        self,
        name: Hashable,
        layout: Layout,
        usable: Callable[[T], bool],
        scan: Callable[[], Plan[T]],
    ) -> Plan[T]:
        """The result of a costly scan. It outlives a change of mapping, but not of indices."""
        uuids = [index.uuid for index in layout.indices]

        def current() -> T | None:
            known, found = self._scans.get(name) or ([], None)
            return found if found is not None and known == uuids and usable(found) else None

        def renewed() -> Plan[T]:
            found = current()  # another plan in the batch may have just made it
            if found is None:
                found = yield from scan()
                self._scans[name] = uuids, found
            return found

        result: T = current() or (yield Alone(renewed()))
        return result


def remembered(entries: dict[Any, Any], key: Any, learn: Plan[Any]) -> Plan[Any]:
    """The entry, learned once even if a whole batch of plans asks at the same moment."""

    def once() -> Plan[None]:
        if key not in entries:
            entries[key] = yield from learn

    if key not in entries:
        yield Alone(once())
    return entries[key]
