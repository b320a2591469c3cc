"""Running commands, and watching what they leave behind."""

import os
import subprocess
import sys
import time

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
