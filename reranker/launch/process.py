"""OpenSearch as a local process."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from reranker.errors import EngineError
from reranker.launch.folders import AS_ROOT
from reranker.launch.install import HOME, JAVA_HOME, installed
from reranker.launch.runner import SETTINGS, STOP_SECONDS

_NOBODY = 65534
ENGINE_USER: dict[str, Any] = (
    {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if AS_ROOT else {}
)


class ProcessRunner:
    place = "as a local process"

    def __init__(self, version: str, folder: Path) -> None:
        if sys.platform == "win32":
            raise EngineError("On Windows an engine needs a container: start Docker, or use WSL.")
        self._version = version
        self._folder = folder
        self._output = folder.with_name(f"{folder.name}.log")
        self._ports = folder / "logs" / "http.ports"
        self._data_setting = f"-Epath.data={folder / 'data'}"
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, port: int, keep: bool) -> None:
        prefix = installed(self._version)
        _check_open(prefix, "RERANKER_CACHE_DIR")
        _check_open(self._folder.parent, "RERANKER_STATE_DIR" if keep else "TMPDIR")
        if not self._folder.exists():
            self._lay_out(prefix / HOME)
        self._ports.unlink(missing_ok=True)
        settings = SETTINGS | {
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": 0,
            "node.portsfile": "true",
            "path.logs": self._folder / "logs",
        }
        options = [f"-E{name}={value}" for name, value in settings.items()]
        with self._output.open("wb") as output:
            self._child = subprocess.Popen(
                [prefix / HOME / "bin" / "opensearch", self._data_setting, *options],
                env=self._environment(prefix),
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **ENGINE_USER,
            )

    def url(self) -> str | None:
        return f"http://{self._ports.read_text().split()[0]}" if self._ports.exists() else None

    def alive(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def log(self) -> str:
        return self._output.read_text(errors="replace")

    def stop(self, delete: bool) -> None:
        if process := self._find():
            if not delete:
                _end(process, signal.SIGTERM)
            _end(process, signal.SIGKILL)
        if self._child:
            self._child.kill()
            self._child.wait()
        if delete:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _find(self) -> psutil.Process | None:
        """By its data folder, since a recorded process id can pass to a stranger."""
        for process in psutil.process_iter(["cmdline"]):
            with suppress(ProcessLookupError):
                ours = self._data_setting in (process.info["cmdline"] or ())
                if ours and os.getpgid(process.pid) == process.pid:
                    return process
        return None

    def _lay_out(self, home: Path) -> None:
        config = shutil.copytree(home / "config", self._folder / "config")
        options = config / "jvm.options"
        # The first would write into the shared installation; the second breaks on a space.
        lines = options.read_text().splitlines(keepends=True)
        options.write_text("".join(x for x in lines if "gc.log" not in x and "tmpdir" not in x))
        for name in ("data", "logs", "tmp"):
            (self._folder / name).mkdir()
        self._folder.chmod(0o700)
        if AS_ROOT:
            for path in [*self._folder.rglob("*"), self._folder]:
                os.chown(path, _NOBODY, _NOBODY)

    def _environment(self, prefix: Path) -> dict[str, str]:
        """Only what the engine needs: the caller's environment may hold secrets."""
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "LC_ALL": "C.UTF-8",
            "JDK_JAVA_OPTIONS": f'-Djava.io.tmpdir="{self._folder / "tmp"}" -XX:-UsePerfData',
            "OPENSEARCH_JAVA_HOME": str(prefix / JAVA_HOME),
            "OPENSEARCH_JAVA_OPTS": os.environ.get("OPENSEARCH_JAVA_OPTS", ""),
            "OPENSEARCH_PATH_CONF": str(self._folder / "config"),
            "OPENSEARCH_TMPDIR": str(self._folder / "tmp"),
        }


def _check_open(folder: Path, variable: str) -> None:
    if AS_ROOT and subprocess.run(["test", "-x", folder], **ENGINE_USER).returncode:
        raise EngineError(
            f"OpenSearch refuses to run as root, and the user nobody cannot enter {folder}. "
            f"Set {variable} to a folder that it can."
        )


def _end(process: psutil.Process, how: signal.Signals) -> None:
    """Signal the process and its children, and wait. A zombie has ended."""

    def running() -> bool:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + STOP_SECONDS
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        if running():
            os.killpg(process.pid, how)
        while running() and time.monotonic() < deadline:
            time.sleep(0.02)
