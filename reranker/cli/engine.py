"""`reranker engine up | status | down`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from reranker.cli.context import emit
from reranker.cli.guards import Command
from reranker.cli.options import Format, Output

if TYPE_CHECKING:
    from reranker.launch.engine_directory import Engine

app = Typer(help="Keep an engine running on this machine between commands.", no_args_is_help=True)

Choice = Annotated[
    str | None,
    Option(
        "--engine",
        metavar="ENGINE",
        help="An OpenSearch version (2.19, 3.5) or a container image. Default: the last one "
        "started; else Elasticsearch if a container runtime answers; else 2.19.",
    ),
]
Port = Annotated[
    int | None,
    Option("--port", metavar="PORT", min=1, max=65535, help="On 127.0.0.1. Default: a free one."),
]
Delete = Annotated[bool, Option("--delete", help="Also delete its indices.")]


@app.command(cls=Command)
def up(engine: Choice = None, port: Port = None, format: Format = Output.TERMINAL) -> None:
    """Start the engine, with the indices that it had."""
    from reranker.launch import persistent

    _report(persistent.up(engine, port or 0), format)


@app.command(cls=Command)
def status(format: Format = Output.TERMINAL) -> None:
    """Say whether the engine is running, and where."""
    from reranker.launch import persistent

    _report(persistent.running(), format, "Start one with `reranker engine up`.")


@app.command(cls=Command)
def down(delete: Delete = False, format: Format = Output.TERMINAL) -> None:
    """Stop the engine. Its indices stay for the next `up`."""
    from reranker.launch import persistent

    persistent.down(delete=delete)
    _report(None, format, f"Any indices that it had are {'deleted' if delete else 'kept'}.")


def _report(engine: "Engine | None", format: Output, note: str = "") -> None:
    if format is Output.JSON:
        url, description = (engine.url, engine.description) if engine else (None, None)
        emit({"running": engine is not None, "url": url, "engine": description})
    elif engine:
        print(f"Running at {engine.url}: {engine.description}.")
    else:
        print(f"No engine is running. {note}")
