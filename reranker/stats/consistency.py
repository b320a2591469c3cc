"""The one retry loop: an answer is made again until all its replies are of one moment."""

from collections.abc import Callable
from contextlib import suppress

from reranker.cluster.plan import Json, Plan, Request, T
from reranker.errors import EngineError, InputError, LimitError, UnsupportedError
from reranker.stats.index_cache import IndexCache, read_version
from reranker.stats.snapshot import KEEP_ALIVE, IndexChanged, NeedsPointInTime, Snapshot


class InconsistentError(UnsupportedError):
    """Even a point in time did not make the replies agree."""


def with_consistent_stats(
    index_cache: IndexCache,
    attempt: Callable[[Snapshot], Plan[T]],
    routing: str | None = None,
    preference: str | None = None,
    *,
    context: Json | None = None,
    pit: str | None = None,
) -> Plan[T]:
    """Tries on cached statistics, then on fresh ones, then at a point in time.

    `context` holds keys for every search body. `pit` is the user's own point in time.
    """

    def snapshot(*, fresh: bool) -> Plan[Snapshot]:
        state = yield from index_cache.state(fresh=fresh)
        copies = preference or index_cache.preference
        return Snapshot(index_cache, state, index_cache.name, copies, routing, context or {}, fresh)

    for fresh in () if pit else (False, True):
        try:
            live = yield from snapshot(fresh=fresh)
            result = yield from attempt(live)
            if (
                not live.rests_on_version
                or live.version_checked
                or (yield from _version_holds(live))
            ):
                return result
        except IndexChanged:
            continue
        except NeedsPointInTime:
            break
        except (InputError, EngineError) as error:
            if fresh or not _may_be_outdated(error):
                raise
    pinned = yield from snapshot(fresh=True)
    closing = (lambda: None) if pit else (yield from _open_point_in_time(pinned))

    def at_point_in_time() -> Plan[T]:
        pinned.pit = pit or pinned.pit
        pinned.version_holds = not pit and (yield from _version_holds(pinned))
        return (yield from attempt(pinned))

    try:
        return (yield from freeing(at_point_in_time(), closing))
    except IndexChanged as error:
        raise InconsistentError(
            "The engine's statistics for this query disagree with each other even at a point "
            "in time. Ask for an approximate answer with window=."
        ) from error


def freeing(plan: Plan[T], closing: Callable[[], Request | None]) -> Plan[T]:
    """Runs the plan, and however it ends, closes the scroll or point in time that it used."""

    def close() -> Plan[None]:
        if request := closing():
            with suppress(EngineError):  # the engine frees it anyway after KEEP_ALIVE
                yield request

    try:
        result = yield from plan
    except GeneratorExit:  # nothing is left to send a request
        raise
    except BaseException:
        yield from close()
        raise
    yield from close()
    return result


def _version_holds(snapshot: Snapshot) -> Plan[bool]:
    """A deletion changes no statistic, so no search's reply would show it."""
    return (yield from read_version(snapshot.layout)) == snapshot.state.version


def _may_be_outdated(error: InputError | EngineError) -> bool:
    """A field may be newer than our copy of the mapping, or an alias may have moved on."""
    if isinstance(error, InputError):
        return not isinstance(error, LimitError)
    return error.kind == "index_not_found_exception"


def _open_point_in_time(snapshot: Snapshot) -> Plan[Callable[[], Request | None]]:
    """Gives the request that closes it."""
    name, params = snapshot.name, {"keep_alive": KEEP_ALIVE} | snapshot.copies
    about = yield Request("GET", "")
    if about["version"].get("distribution") == "opensearch":
        params["allow_partial_pit_creation"] = "false"
        opened = yield Request("POST", "_search/point_in_time", name, None, params)
        snapshot.pit = opened["pit_id"]
        return lambda: Request("DELETE", "_search/point_in_time", body={"pit_id": [snapshot.pit]})
    snapshot.pit = (yield Request("POST", "_pit", name, None, params))["id"]
    return lambda: Request("DELETE", "_pit", body={"id": snapshot.pit})
