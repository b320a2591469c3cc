"""The live page, and the requests behind it. Python computes all that it shows."""

from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
from aiohttp import web

from reranker import AsyncReranker, InputError, Policy, RerankerError
from reranker.cluster.plan import Json
from reranker.inputs.queries import as_query
from reranker.reports import tables
from reranker.reports.page_data import PageData
from reranker.reports.pages import COMPONENTS, embedded, render_page
from reranker.reports.views import console_script
from reranker.scoring.policy import NAMES
from reranker.serve import bodies, guard, json_text
from reranker.serve.callers import Caller, Rerankers
from reranker.serve.engine import Engine
from reranker.serve.log import BODY
from reranker.serve.ranking import NO_POLICY
from reranker.serve.replies import error_reply, respond
from reranker.serve.settings import Settings

MOST_RANKS = 100


class State(msgspec.Struct):
    """The page's address. A slider that has not been moved is absent."""

    index: str = ""
    query: str = ""
    field: str | None = None
    policy: str = "clipped"
    parameter: float | None = None
    k1: float | None = None
    b: float | None = None
    size: int = 10
    form: str = ""  # of an export

    def chosen(self) -> Policy:
        policy = Policy.parse(self.policy)
        sliders: Json = {_parameter(policy): self.parameter, "k1": self.k1, "b": self.b}
        moved = {name: value for name, value in sliders.items() if value is not None}
        return replace(policy, **moved)


@dataclass(frozen=True)
class LivePage:
    engine: Engine
    rerankers: Rerankers
    settings: Settings

    @cached_property
    def _html(self) -> str:
        default = "clipped" if self.settings.policy == NO_POLICY else self.settings.policy
        names = dict.fromkeys([*(str(Policy.parse(name)) for name in NAMES), default])
        return render_page(
            "live.html",
            "reranker",
            (*COMPONENTS, "live.js"),
            policies=names,
            most_ranks=MOST_RANKS,
            opening=embedded({"policy": default, **self.settings.opening}),
        )

    async def page(self, request: web.Request) -> web.Response:
        headers = {"content-security-policy": "frame-ancestors 'none'"}
        return web.Response(text=self._html, content_type="text/html", headers=headers)

    async def act(self, request: web.Request) -> web.Response:
        own = guard.is_loopback(self.settings.host) and guard.is_local(request)
        caller = Caller(self.engine, request.headers, own=own)
        body = request[BODY] = await bodies.read(request)
        try:
            if request.match_info["action"] == "indices":
                return respond(request, {"indices": await _indices(caller)})
            state = _state(body)
            reranker = self.rerankers.of(caller, state.index, state.field)
            action = _compared if request.match_info["action"] == "compare" else _exported
            return respond(request, await action(reranker, state))
        except RerankerError as error:
            # The engine's challenge makes the browser ask for a password.
            challenge = {k: v for k, v in caller.heard.items() if k.lower() == "www-authenticate"}
            reply = error_reply(error)
            return respond(request, reply, reply["status"], challenge)


def _parameter(policy: Policy) -> str:
    return "argument" if policy.delta is None else "delta"


def _state(body: bytes) -> State:
    try:
        state = msgspec.json.decode(body, type=State, strict=False)
    except ValueError as error:
        raise InputError(f"The address cannot be read: {error}.") from error
    if not 1 <= state.size <= MOST_RANKS:
        raise InputError(f"The page shows from 1 to {MOST_RANKS} ranks.")
    return state


async def _indices(caller: Caller) -> list[str]:
    """Only suggestions, since a user may search an index without the right to list it."""
    reply = await caller.ask("GET", "/_resolve/index/*")
    found = (json_text.object_or_none(reply.body) or {}) if reply.status == 200 else {}
    names = (each["name"] for kind in found.values() for each in kind)
    return sorted(name for name in names if not name.startswith("."))


async def _compared(reranker: AsyncReranker, state: State) -> Json:
    policy, query = state.chosen(), as_query(state.query, "the query")
    report = await reranker.compare([query], [policy], size=state.size, deep_ranks=False)
    data = PageData(report.comparison)
    field = f", field={state.field!r}" if state.field else ""
    return {
        "query": data.legend() | data.detail(0),
        "column": data.numbers[str(policy)],
        "notes": [{"text": note.text, "warning": note.warning} for note in report.comparison.notes],
        "subtitle": tables.subtitle(report.comparison.evidence),
        "sliders": {
            "parameter": getattr(policy, _parameter(policy)),
            "k1": policy.k1,
            "b": policy.b,
        },
        "python": (
            f"Reranker(es, {state.index!r}{field})"
            f".search({query!r}, {str(policy)!r}, size={state.size})"
        ),
    }


async def _exported(reranker: AsyncReranker, state: State) -> Json:
    query = None if state.form == "similarity" else as_query(state.query, "the query")
    return {"text": console_script(await reranker.export(state.chosen(), query, size=state.size))}
