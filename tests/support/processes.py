"""Running commands, and watching what they leave behind."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

RERANKER = [sys.executable, "-c", "from reranker.cli.app import main; main()"]


def run(*command, status=0, env=None, **options):
    """Run a command with `env` added to the environment, and check its exit status."""
    result = subprocess.run(
        [str(part) for part in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        timeout=900,
        **options,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def eventually(condition, seconds=120):
    """The first true value of `condition()`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


@contextmanager
def reserved_port():
    """A port that a server can ask for by number, and that is not handed out meanwhile.

    The socket that holds it never listens. A port that was only found free may be picked again.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))  # BSD would not share 127.0.0.1 itself
        yield holder.getsockname()[1]


def processes_in(folder):
    """The processes that name the folder on their command line."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(folder) in " ".join(process.info["cmdline"] or ())
    ]


def engines_in(folder):
    return [
        process
        for process in processes_in(folder)
        if any(part.startswith("-Epath.data=") for part in process.info["cmdline"])
    ]
