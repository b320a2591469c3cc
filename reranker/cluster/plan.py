"""Request logic without I/O.

A plan is a generator that yields requests and is sent each reply, or thrown each error. The same
plan runs on a blocking client, on an async one, or in a batch with others.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Request:
    """One HTTP call. A body of bytes is newline-delimited JSON."""

    method: str
    endpoint: str
    index: str = ""
    body: Json | bytes | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # `filter_path`s, outside which a batch may cut the reply

    @property
    def path(self) -> str:
        return "/" + "/".join(filter(None, [quote(self.index, safe=",*"), self.endpoint]))


@dataclass(frozen=True, slots=True)
class Alone:
    """Asks a batch to finish this plan before it steps the others, which may want its result."""

    plan: "Plan[Any]"


@dataclass(frozen=True, slots=True)
class Several:
    """Steps that may share round trips. The answer lists each one's reply, or its error."""

    steps: list[Request | Alone]


Step: TypeAlias = Request | Alone | Several
Plan: TypeAlias = Generator[Step, Any, T]
