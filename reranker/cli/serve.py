"""`reranker serve`, and the live page on the demo corpus."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from reranker.cli import options
from reranker.cli.context import engine_url, experiment, say

if TYPE_CHECKING:
    from reranker.inputs.config import Experiment


def serve(
    policy: options.OnePolicy = None,
    port: Annotated[
        int, Option("--port", metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 9201,
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="Where to listen.")
    ] = "127.0.0.1",
    workers: Annotated[int, Option("--workers", metavar="N", min=1, help="Processes.")] = 1,
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="A domain name that clients use. Repeatable."),
    ] = None,
    log_queries: Annotated[
        bool, Option("--log-queries", help="Also log each search's body.")
    ] = False,
    budget: options.Budget = None,
    url: options.Url = None,
    config: options.Config = None,
) -> None:
    """Rank any client's searches under a policy, and serve the live page. Default: clipped."""
    from reranker.serve.settings import PAGE, Settings
    from reranker.serve.workers import run

    given = experiment(config, url=url)
    settings = Settings(
        engine_url(given.url),
        dict(os.environ),
        policy or _only_policy(given),
        host,
        port,
        workers,
        budget,
        allowed_hosts or (),
        log_queries,
        _opening(given),
    )
    run(settings, lambda at: say(f"Serving {settings.policy} at {at}. The live page is {at}{PAGE}"))


def serve_demo(given: "Experiment", engine: str | None) -> None:
    """Opens the live page on the demo's index, until Ctrl-C."""
    import webbrowser
    from threading import Thread

    from reranker.cli import session
    from reranker.serve.settings import PAGE, Settings
    from reranker.serve.workers import run

    def announce(at: str) -> None:
        say(f"The live page is {at}{PAGE} (Ctrl-C stops it).")
        if sys.stderr.isatty():  # a browser's command may not return until it is closed
            Thread(target=webbrowser.open, args=(at + PAGE,), daemon=True).start()

    with session.located(given, engine) as (url, environ, index):
        opening = _opening(given) | {"index": index}
        run(Settings(url, environ, "epsilon", port=0, opening=opening), announce)


def _only_policy(given: "Experiment") -> str:
    from reranker.cli.session import one_policy

    return str(one_policy(given, "clipped"))


def _opening(given: "Experiment") -> dict[str, str]:
    query = next((query for query in given.queries.values() if isinstance(query, str)), None)
    state = {"index": given.index, "field": given.field, "query": query}
    return {key: value for key, value in state.items() if value}
