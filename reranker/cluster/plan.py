"""Request logic without I/O.

A plan is a generator that yields requests and is sent each reply, or thrown each error. The same
plan runs on a blocking client, on an async one, or in a batch with others.
"""

from collections.abc import Callable, Generator, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]
NAMED_SCORES = {"include_named_queries_score": "true"}


@dataclass(slots=True)
class Request:
    """One HTTP call. A body of bytes is newline-delimited JSON."""

    method: str
    endpoint: str
    index: str = ""
    body: Json | bytes | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # `filter_path`s, outside which a batch may cut the reply
    packs: bool = True  # a search may share an _msearch

    @property
    def path(self) -> str:
        return _path(self.index, self.endpoint)


@lru_cache
def _path(index: str, endpoint: str) -> str:
    return "/" + "/".join(filter(None, [quote(index, safe=",*"), endpoint]))


@dataclass(slots=True)
class Alone:
    """Asks a batch to finish this plan before it steps the others, which may want its result."""

    plan: "Plan[Any]"


@dataclass(slots=True)
class Merged:
    """One plan's share of work that a batch does at once for all steps with an equal key."""

    key: Hashable
    share: Any
    plan: "Callable[[list[Any]], Plan[list[Any]]]"  # from the shares to the answer for each


@dataclass(slots=True)
class Several:
    """Steps that may share round trips. The answer lists each one's reply, or its error."""

    steps: list[Request | Alone | Merged]


Step: TypeAlias = Request | Alone | Merged | Several
Plan: TypeAlias = Generator[Step, Any, T]
