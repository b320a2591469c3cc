"""What every command needs: its settings, its engine, and somewhere to print."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reranker.errors import InputError

if TYPE_CHECKING:
    from reranker.inputs.config import Experiment

BREACH, ERROR, PARTIAL = 1, 2, 3  # exit statuses


def experiment(config: Path | None, **flags: Any) -> "Experiment":
    """The config file's settings, overridden by the flags that were given."""
    from msgspec.structs import replace

    from reranker.inputs.config import Experiment, load_config
    from reranker.inputs.params import single_params

    settings = load_config(config) if config else Experiment()
    template = flags.get("template")
    kept = {
        slot: n for slot, n in settings.params.items() if not template or slot in template.slots
    }
    settings = replace(settings, params={})
    flags["params"] = kept | single_params(flags.get("params") or ())
    given = {key: value for key, value in flags.items() if value not in (None, [], {})}
    return replace(settings, **given)


def open_client(url: str | None) -> Any:
    from reranker.cluster.connect import connect

    return connect(engine_url(url))


def engine_url(url: str | None) -> str:
    url = url or os.environ.get("RERANKER_URL")
    if not url:
        from reranker.launch.persistent import running_url

        url = running_url()
    if not url:
        raise InputError(
            "There is no engine to ask. Pass --url, set RERANKER_URL, or run `reranker engine up`."
        )
    return url


def emit(result: Any) -> None:
    """Prints a result as JSON. ASCII, so that no control character can reach a terminal."""
    import json

    import msgspec

    text = json.dumps(msgspec.to_builtins(result))
    print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))  # JSON has no NaN


def say(message: str) -> None:
    """Prints one line that is not a result."""
    from reranker.reports.text import printable

    print(printable(message), file=sys.stderr)


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the count so far. A log gets a line now and then."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=total)
        logged = bar.get_time()

        def advance(done: int) -> None:
            nonlocal logged
            bar.update(task, completed=done)
            if bar.disable and bar.get_time() - logged > 10:
                logged = bar.get_time()
                say(f"{label}: {done:,}" + (f" of {total:,}" if total else ""))

        yield advance
