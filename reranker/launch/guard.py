"""Removes a temporary engine when its owner dies, however it dies.

The guard is a process of its own, because no handler runs after SIGKILL and a library should
install none for SIGTERM.
"""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from reranker.launch.engine_directory import EngineDirectory


def guard(folder: Path, owner: int) -> None:
    """Watch the process `owner` for as long as the slot in `folder` exists."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "reranker.launch.guard", str(folder), str(owner)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of the reach of Ctrl-C
    )
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie


def _watch(folder: Path, owner: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while folder.exists() and process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    EngineDirectory(folder).remove()


if __name__ == "__main__":
    _watch(Path(sys.argv[1]), int(sys.argv[2]))
