"""The routes, and what every request goes through."""

import asyncio
import time
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler

from reranker import EngineError, RerankerError
from reranker.serve import guard, log
from reranker.serve.callers import Rerankers
from reranker.serve.endpoint import Endpoint
from reranker.serve.engine import Engine
from reranker.serve.live import LivePage
from reranker.serve.replies import RequestError, error_reply, respond
from reranker.serve.settings import PAGE, Settings

_HEALTH_SECONDS = 5
_HUNG_UP = 499  # the status that nginx logs for it
_HTTP = {"auto_decompress": False, "max_field_size": 2**14}  # headers as long as engines take


def application(settings: Settings) -> web.Application:
    engine, rerankers = Engine(settings), Rerankers(settings.budget)
    live = LivePage(engine, rerankers, settings)
    allowed_hosts = {name.lower() for name in (settings.host, *settings.allowed_hosts)}

    @web.middleware
    async def every_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        start, status = time.perf_counter(), _HUNG_UP
        try:
            response = await answered(request, handler)
            status = response.status
            return response
        finally:
            seconds = time.perf_counter() - start
            log.request_line(request, status, seconds, queries=settings.log_queries)

    async def answered(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guard.check(request, allowed_hosts)
            return await handler(request)
        except RerankerError as error:
            reply = error_reply(error)
        except Exception as error:
            log.failure(error)
            reply = error_reply(RequestError("The server failed. Its log says where.", 500))
        return respond(request, reply, reply["status"])

    async def health(request: web.Request) -> web.Response:
        """It sends no credentials, and takes a refusal as a sign of life."""
        try:
            async with asyncio.timeout(_HEALTH_SECONDS):
                up = (await engine.send("GET", "/", {})).status < 500
        except (EngineError, TimeoutError):
            up = False
        return respond(request, {"engine": "up" if up else "down"}, 200 if up else 503)

    async def to_page(request: web.Request) -> web.Response:
        return web.Response(status=308, headers={"location": PAGE})

    async def connected(app: web.Application) -> AsyncIterator[None]:
        async with engine:
            yield

    app = web.Application(middlewares=[every_request], handler_args=_HTTP)
    app.cleanup_ctx.append(connected)
    app.router.add_get(PAGE.rstrip("/"), to_page)
    app.router.add_get(PAGE, live.page)
    app.router.add_get(PAGE + "health", health)
    app.router.add_post(PAGE + "{action:indices|compare|export}", live.act)
    app.router.add_route(
        "*", "/{path:(?s:.*)}", Endpoint(engine, rerankers, settings.policy).handle
    )
    return app
