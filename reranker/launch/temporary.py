"""An engine that lasts as long as a `with` block."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reranker.launch.engine_directory import Engine, EngineDirectory
from reranker.launch.folders import make_folder
from reranker.launch.guard import guard


@contextmanager
def temporary_engine(engine: str | None = None) -> Iterator[Engine]:
    """Start an empty engine on loopback, and remove it afterwards.

    `engine` is an OpenSearch version or a container image. The default is Elasticsearch in a
    container if a runtime answers, and otherwise a local OpenSearch.
    """
    directory = EngineDirectory(Path(tempfile.gettempdir(), f"reranker-{uuid.uuid4().hex}"))
    try:
        yield start_guarded(directory, engine, owner=os.getpid())
    finally:
        directory.remove()


def start_guarded(directory: EngineDirectory, engine: str | None, owner: int) -> Engine:
    """Start the slot's engine unless it runs. It does not outlive the process `owner`."""
    make_folder(directory.folder)
    guard(directory.folder, owner)
    return directory.start(engine)
