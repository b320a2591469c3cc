"""A policy in a form that the engine runs alone. Nothing here changes the cluster."""

from typing import Any, Literal

from msgspec import Struct

Way = Literal["reindex", "clone", "in-place"]


class Step(Struct, frozen=True):
    """A request for the user to send."""

    purpose: str
    method: str
    path: str
    body: dict[str, Any] | None = None


class Export(Struct, frozen=True):
    policy: str
    form: Literal["similarity", "query"]
    steps: list[Step]
    notes: list[str]  # to read before the steps
    shift: float = 0.0  # what the engine's scores exceed the policy's by
    scale: float = 1.0  # the engine's scores over the policy's
    index: str | None = None  # to search afterwards
    template: dict[str, Any] | None = None  # to search it with
    predict: str | None = None  # the command that saves the expected ranking, before the steps
    verify: str | None = None  # the command that holds the deployment to it, after them
