"""Runs the server: one listening socket, shared by as many processes as were asked for."""

import asyncio
import gc
import multiprocessing
import signal
import socket
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from aiohttp import web

from reranker import InputError, Policy, RerankerError
from reranker.serve.app import application
from reranker.serve.engine import Engine
from reranker.serve.log import server_logger
from reranker.serve.ranking import NO_POLICY
from reranker.serve.settings import STOP_SECONDS, Settings


def run(settings: Settings, announce: Callable[[str], None]) -> None:
    """Serves until SIGINT or SIGTERM. `announce` is given the URL once it takes connections."""
    Engine(settings)  # a bad URL or bad credentials are refused here, once
    if settings.policy != NO_POLICY:
        Policy.parse(settings.policy)
    with _listener(settings.host, settings.port) as listener:
        host, port = listener.getsockname()[:2]
        announce(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        if settings.workers == 1:
            _work(settings, listener)
        else:
            _supervise(settings, listener)


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from error


def _work(settings: Settings, listener: socket.socket) -> None:
    async def serve() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
        if parent := multiprocessing.parent_process():
            loop.add_reader(parent.sentinel, stop.set)  # a worker does not outlive its supervisor
        runner = web.AppRunner(
            application(settings),
            access_log=None,
            handler_cancellation=True,  # a caller who hangs up stops the work, as with the engine
            logger=server_logger(),
            shutdown_timeout=STOP_SECONDS,
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1024).start()
            gc.freeze()  # the imported modules would otherwise be scanned at every full collection
            gc.set_threshold(20_000)  # rare enough to cost little, often enough to keep memory flat
            await stop.wait()
            if parent:
                loop.remove_reader(parent.sentinel)
        finally:
            await runner.cleanup()

    asyncio.run(serve())


def _supervise(settings: Settings, listener: socket.socket) -> None:
    """Replaces a worker that is killed. One that fails by itself would only fail again."""

    def started() -> BaseProcess:
        worker = multiprocessing.get_context("spawn").Process(
            target=_work, args=(settings, listener)
        )
        worker.start()
        return worker

    workers: list[BaseProcess] = []
    try:
        while True:
            while len(workers) < settings.workers:
                workers.append(started())
            wait([worker.sentinel for worker in workers])
            if any((worker.exitcode or 0) > 0 for worker in workers):
                raise RerankerError("A worker failed. Its error is above.")
            workers = [worker for worker in workers if worker.is_alive()]
    except KeyboardInterrupt:
        pass
    finally:
        listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
