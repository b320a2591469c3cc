"""The one retry loop: an answer is made again until all its replies are of one moment."""

from collections.abc import Callable
from contextlib import suppress

from reranker.cluster.plan import Json, Plan, Request, T
from reranker.errors import (
    EngineError,
    InputError,
    LimitError,
    RejectedQueryError,
    UnsupportedError,
)
from reranker.stats.index_cache import IndexCache, read_version
from reranker.stats.snapshot import (
    KEEP_ALIVE,
    LEAF_LIMITS,
    FeatureRefused,
    IndexChanged,
    NeedsPointInTime,
    Snapshot,
    TooManyClauses,
)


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
    preference = preference or index_cache.preference
    most_leaves, *fewer = LEAF_LIMITS

    def look(fresh: bool) -> Plan[Snapshot]:
        state = yield from index_cache.state(fresh=fresh)
        asked = index_cache.name, preference, routing, context or {}
        return Snapshot(index_cache, state, *asked, fresh, index_cache.runs_scripts, most_leaves)

    while True:
        try:
            return (yield from _tries(index_cache, look, attempt, pit))
        except FeatureRefused:  # each feature is refused only once
            continue
        except TooManyClauses as error:
            if not fewer:
                raise RejectedQueryError(error) from error
            most_leaves, *fewer = fewer


def _tries(
    index_cache: IndexCache,
    look: Callable[[bool], Plan[Snapshot]],
    attempt: Callable[[Snapshot], Plan[T]],
    pit: str | None,
) -> Plan[T]:
    for fresh in () if pit else (False, True):
        try:
            live = yield from look(fresh)
            result = yield from attempt(live)
            if (
                not live.rests_on_version
                or live.version_checked
                or (yield from _version_holds(live))
            ):
                return result
        except IndexChanged:
            index_cache.copies_agree = False
            continue
        except NeedsPointInTime:
            break
        except (InputError, EngineError) as error:
            if fresh or not _may_be_outdated(error):
                raise
    pinned = yield from look(True)

    def checked(opened: Snapshot) -> Plan[T]:
        opened.version_holds = not pit and (yield from _version_holds(opened))
        return (yield from attempt(opened))

    try:
        pinned.pit = pit
        return (yield from checked(pinned) if pit else at_point_in_time(pinned, checked))
    except IndexChanged as error:
        raise InconsistentError(
            "The engine's statistics for this query disagree with each other even at a point "
            "in time. Ask for an approximate answer with window=."
        ) from error


def at_point_in_time(snapshot: Snapshot, attempt: Callable[[Snapshot], Plan[T]]) -> Plan[T]:
    """Opens one for the snapshot, and closes it however the attempt ends."""
    closing = yield from _open_point_in_time(snapshot)

    def close() -> Plan[None]:
        with suppress(EngineError):  # the engine frees it anyway after KEEP_ALIVE
            yield closing()

    try:
        result = yield from attempt(snapshot)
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


def _open_point_in_time(snapshot: Snapshot) -> Plan[Callable[[], Request]]:
    """Gives the request that closes it."""
    name, params = snapshot.name, {"keep_alive": KEEP_ALIVE} | snapshot.copies
    # Asking which engine this is would take a cluster privilege.
    try:
        snapshot.pit = (yield Request("POST", "_pit", name, None, params))["id"]
        return lambda: Request("DELETE", "_pit", body={"id": snapshot.pit})
    except EngineError as error:
        if "no handler found" not in str(error) and error.status not in (401, 404, 405):
            raise
    params["allow_partial_pit_creation"] = "false"
    snapshot.pit = (yield Request("POST", "_search/point_in_time", name, None, params))["pit_id"]
    return lambda: Request("DELETE", "_search/point_in_time", body={"pit_id": [snapshot.pit]})
