"""A folder that holds at most one running engine, which any process can find or stop."""

import json
import re
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from reranker.errors import EngineError, InputError
from reranker.launch.folders import make_folder
from reranker.launch.runner import (
    DEFAULT_IMAGE,
    DEFAULT_VERSION,
    Runner,
    folder_name,
    runner_for,
)

START_SECONDS = 180


@dataclass(frozen=True, slots=True)
class Engine:
    """A running engine."""

    url: str
    description: str  # such as "OpenSearch 2.19.1 as a local process"
    cluster_uuid: str


class EngineDirectory:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._choice = folder / "choice"  # written before the start, so that a stop can follow
        self._record = folder / "running.json"  # written once the engine is ready
        self._runners: dict[str, Runner] = {}

    def running(self) -> Engine | None:
        try:
            engine = Engine(**json.loads(self._record.read_bytes()))
        except (FileNotFoundError, ValueError):
            return None
        # After a reboot the port may be another cluster's.
        return engine if _get(engine.url, "/").get("cluster_uuid") == engine.cluster_uuid else None

    def start(self, choice: str | None, *, port: int = 0, keep: bool = False) -> Engine:
        """Start an engine unless it runs. With no choice, the one that this slot last held."""
        with self._locked():
            last = self._last_choice()
            if engine := self.running():
                if choice not in (None, last) or (port and not engine.url.endswith(f":{port}")):
                    raise InputError(
                        f"An engine is running at {engine.url}: {engine.description}. "
                        "Stop it first with `reranker engine down`."
                    )
                return engine
            with suppress(EngineError):  # its container runtime may be gone
                self._stop(delete=False)  # what a crash left
            _check_free(port)
            if choice := choice or last:
                return self._launch(choice, port, keep)
            return self._launch_default(port, keep)

    def stop(self, *, delete: bool = False) -> None:
        if self.folder.exists():
            with self._locked():
                self._stop(delete)

    def remove(self) -> None:
        """Stop the engine and delete the folder, without waiting for a start to finish."""
        self._stop(delete=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _launch_default(self, port: int, keep: bool) -> Engine:
        from reranker.launch.container import runtime_answers

        if not runtime_answers():
            _say("No container runtime answers, so the engine is a local OpenSearch.")
        else:
            try:
                return self._launch(DEFAULT_IMAGE, port, keep)
            except EngineError as error:
                _say(f"{error} Using a local OpenSearch instead.")
        return self._launch(DEFAULT_VERSION, port, keep)

    def _launch(self, choice: str, port: int, keep: bool) -> Engine:
        runner, last = self._runner(choice), self._last_choice()
        self._choice.write_text(choice)
        try:
            _say(f"Starting {'OpenSearch ' * choice[0].isdigit()}{choice} {runner.place}...")
            runner.start(port, keep)
            engine = _wait_until_ready(runner)
            self._record.write_text(json.dumps(asdict(engine)))
        except BaseException:
            with suppress(EngineError):  # the first error says more
                runner.stop(delete=not keep)
            self._choice.write_text(last)
            raise
        return engine

    def _stop(self, delete: bool) -> None:
        if choice := self._last_choice():
            self._runner(choice).stop(delete)
            self._record.unlink(missing_ok=True)
            if delete:
                self._choice.unlink(missing_ok=True)

    def _last_choice(self) -> str:
        return self._choice.read_text() if self._choice.exists() else ""

    def _runner(self, choice: str) -> Runner:
        if choice not in self._runners:
            self._runners[choice] = runner_for(choice, self.folder / folder_name(choice))
        return self._runners[choice]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        try:
            make_folder(self.folder)
            with FileLock(self.folder / "lock"):
                yield
        except OSError as error:
            raise EngineError(f"Could not manage the engine in {self.folder}: {error}") from error


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is in use or closed to you. Choose another.") from error


def _wait_until_ready(runner: Runner) -> Engine:
    deadline = time.monotonic() + START_SECONDS
    while runner.alive():
        url = runner.url()
        if url and _get(url, "/_cluster/health?wait_for_status=yellow&timeout=1s"):
            about = _get(url, "/")
            if about.get("cluster_uuid", "_na_") != "_na_":
                version = about["version"]
                product = "OpenSearch" if "distribution" in version else "Elasticsearch"
                number = version["number"].removesuffix("-SNAPSHOT")  # conda-forge's builds
                return Engine(url, f"{product} {number} {runner.place}", about["cluster_uuid"])
        if time.monotonic() > deadline:
            raise EngineError(f"The engine was not ready in {START_SECONDS} s: {_cause(runner)}")
        time.sleep(0.1)
    raise EngineError(f"The engine stopped while starting: {_cause(runner)}")


def _cause(runner: Runner) -> str:
    """The log from its last exception on, or else its last lines, with no stack frames."""
    lines = re.findall(r"^\S.*", runner.log(), re.MULTILINE) or ["it logged nothing"]
    thrown = [i for i, line in enumerate(lines) if re.search(r"\w(Exception|Error)\b", line)]
    return " ".join(lines[thrown[-1] if thrown else -3 :])[:500]


def _get(url: str, path: str) -> dict[str, Any]:
    """The reply, or nothing. No client: this takes no proxy, credentials or time to import."""
    try:
        with closing(HTTPConnection(url.removeprefix("http://"), timeout=10)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return dict(json.load(reply)) if reply.status == 200 else {}
    except (OSError, HTTPException, ValueError, TypeError):
        return {}


def _say(message: str) -> None:
    print(message, file=sys.stderr)
