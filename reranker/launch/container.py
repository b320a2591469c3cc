"""Elasticsearch or OpenSearch in a container, through testcontainers."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.errors import DockerException, NotFound
from testcontainers.core.config import ConnectionMode, testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from reranker.errors import EngineError
from reranker.launch.runner import SETTINGS, STOP_SECONDS

_PORT = "9200/tcp"
_HEAP = "-Xms1g -Xmx1g"
_ENVIRONMENTS = {
    "elasticsearch": {"xpack.security.enabled": "false", "ES_JAVA_OPTS": _HEAP},
    "opensearch": {
        "DISABLE_SECURITY_PLUGIN": "true",
        "DISABLE_INSTALL_DEMO_CONFIG": "true",
        "OPENSEARCH_JAVA_OPTS": _HEAP,
    },
}


def runtime_answers() -> bool:
    """Whether a container runtime answers, and shares our loopback."""
    try:
        runtime = DockerClient(timeout=5)
        with closing(runtime.client):
            return (
                runtime.client.ping()
                and runtime.host() in ("localhost", "127.0.0.1")
                and runtime.get_connection_mode() != ConnectionMode.bridge_ip
            )
    except (DockerException, OSError):
        return False


class ContainerRunner:
    place = "in a container"

    def __init__(self, image: str, folder: Path) -> None:
        self._image = image
        # Of the container and of its volume.
        self._name = f"reranker-{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"

    def start(self, port: int, keep: bool) -> None:
        product = "opensearch" if "opensearch" in self._image else "elasticsearch"
        with self._runtime(), _without_ryuk():
            container: Any = DockerContainer(
                self._image,
                name=self._name,
                env=SETTINGS | _ENVIRONMENTS[product],
                volumes=[(self._name, f"/usr/share/{product}/data", "rw")] if keep else [],
            )
            # `with_bind_ports` cannot name an address, and the default is every interface.
            container.ports[_PORT] = ("127.0.0.1", port or None)
            with closing(container.get_docker_client().client):
                container.start()

    def url(self) -> str | None:
        with self._runtime() as client:
            bound = client.containers.get(self._name).ports.get(_PORT)
        return f"http://127.0.0.1:{bound[0]['HostPort']}" if bound else None

    def alive(self) -> bool:
        with self._runtime() as client:
            return client.containers.get(self._name).status in ("created", "running")

    def log(self) -> str:
        with self._runtime() as client:
            output: bytes = client.containers.get(self._name).logs()
        return output.decode(errors="replace")

    def stop(self, delete: bool) -> None:
        with self._runtime() as client:
            with suppress(NotFound):
                container = client.containers.get(self._name)
                container.stop(timeout=0 if delete else STOP_SECONDS)
                container.remove(force=True, v=True)
            if delete:
                with suppress(NotFound):
                    client.volumes.get(self._name).remove()

    @contextmanager
    def _runtime(self) -> Iterator[Any]:
        try:
            with closing(DockerClient().client) as client:
                yield client
        except (DockerException, OSError) as error:
            reason = " ".join(str(getattr(error, "explanation", None) or error).split())
            raise EngineError(
                f"The container runtime failed on {self._image} ({reason}). "
                "Check that it runs and can get that image."
            ) from error


@contextmanager
def _without_ryuk() -> Iterator[None]:
    """Ryuk, testcontainers' cleaner, listens on every interface. `guard` does its job."""
    before = testcontainers_config.ryuk_disabled
    testcontainers_config.ryuk_disabled = True
    try:
        yield
    finally:
        testcontainers_config.ryuk_disabled = before
