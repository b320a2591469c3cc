"""One engine for a whole pytest run, shared by its xdist workers.

The main process only names a folder. The first worker that needs an engine starts it there, the
others find it, and the main process removes it at the end.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

_RUN = pytest.StashKey[tuple[str, int]]()
WORKER_KEY = "reranker_run"


def is_address(engine: str) -> bool:
    return "://" in engine


def this_run(config: pytest.Config) -> tuple[str, int]:
    """The folder of the run's engines, and the id of the process that owns them."""
    if inherited := getattr(config, "workerinput", {}).get(WORKER_KEY):
        return inherited[0], inherited[1]
    folder = str(Path(tempfile.gettempdir(), f"reranker-{os.urandom(16).hex()}"))
    return config.stash.setdefault(_RUN, (folder, os.getpid()))


def shared_engine_url(config: pytest.Config, engine: str | None) -> str:
    """`engine` is a URL, an OpenSearch version, a container image, or None for the default."""
    if engine and is_address(engine):
        return engine

    from reranker.launch.engine_directory import EngineDirectory
    from reranker.launch.folders import make_folder
    from reranker.launch.runner import folder_name
    from reranker.launch.temporary import start_guarded

    folder, owner = this_run(config)
    make_folder(Path(folder))
    return start_guarded(
        EngineDirectory(Path(folder, folder_name(engine or "default"))), engine, owner
    ).url


def remove_engines(config: pytest.Config) -> None:
    if _RUN in config.stash and (folder := Path(config.stash[_RUN][0])).exists():
        from reranker.launch.engine_directory import EngineDirectory

        for child in folder.iterdir():
            EngineDirectory(child).remove()
        shutil.rmtree(folder)
