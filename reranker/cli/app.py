"""The `reranker` command. Each command imports what it needs when it runs, so --help is quick."""

import gc
import io
import signal
import sys
import warnings

import typer

from reranker.cli import compare, engine, export, guards, index, search, serve, sweep
from reranker.cli.context import ERROR, say
from reranker.errors import RerankerError
from reranker.operations.garbage import OBJECTS_BETWEEN_COLLECTIONS

app = typer.Typer(
    help="Rescore Elasticsearch and OpenSearch results under any BM25 IDF policy.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, credentials among them
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    compare.demo,
    index.index,
    search.search,
    search.explain,
    compare.compare,
    compare.report,
    search.audit,
    sweep.sweep,
    export.export,
    serve.serve,
):
    app.command(cls=guards.Command)(command)
app.add_typer(engine.app, name="engine")


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    warnings.filterwarnings("ignore", module="opensearchpy")  # the engine's deprecation headers
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up too
    guards.outlive_readers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(prog_name="reranker")
    except RerankerError as error:
        say(f"Error: {error}")
        sys.exit(ERROR)
    except Exception:
        # Python would exit with 1, which is the status for a breached threshold.
        sys.excepthook(*sys.exc_info())
        sys.exit(ERROR)
