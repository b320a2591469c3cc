"""What a container and a local process have in common."""

import re
from pathlib import Path
from typing import Protocol

from reranker.errors import InputError

DEFAULT_IMAGE = "elasticsearch:9.1.5"
DEFAULT_VERSION = "2.19"  # it scores as Elasticsearch does, so both routes give the same numbers
PACKAGES = {
    "2.19": ["opensearch=2.19.1", "openjdk=21"],
    "3.5": ["opensearch=3.5.0", "openjdk=25"],
}
SETTINGS = {
    "discovery.type": "single-node",
    # Otherwise a disk that is 95% full makes every index read-only.
    "cluster.routing.allocation.disk.threshold_enabled": "false",
}
STOP_SECONDS = 30
_IMAGE = re.compile(r"[a-z0-9][\w.:/-]*[:/@][\w.:-]+")


class Runner(Protocol):
    """Runs one engine. Any process can stop it, given the same choice and folder."""

    place: str

    def start(self, port: int, keep: bool) -> None:
        """Begin to start on loopback. Port 0 is any free one; `keep` makes the indices last."""

    def url(self) -> str | None:
        """None until the port is known."""

    def alive(self) -> bool: ...

    def log(self) -> str: ...

    def stop(self, delete: bool) -> None:
        """Stop the engine if it runs, and delete its indices if told to."""


def runner_for(choice: str, folder: Path) -> Runner:
    """`choice` is a version of OpenSearch or a container image."""
    if choice in PACKAGES:
        from reranker.launch.process import ProcessRunner

        return ProcessRunner(choice, folder)
    if _IMAGE.fullmatch(choice) and "://" not in choice:
        from reranker.launch.container import ContainerRunner

        return ContainerRunner(choice, folder)
    raise InputError(
        f"That is not an engine to start: give an OpenSearch version ({' or '.join(PACKAGES)}) "
        f"or a container image with its tag, such as {DEFAULT_IMAGE}."
    )


def folder_name(choice: str) -> str:
    return re.sub(r"[^\w.]+", "-", choice)
