from contextlib import closing

import pytest
from testcontainers.core.docker_client import DockerClient

from reranker.launch import engine_directory, persistent
from reranker.launch.temporary import temporary_engine
from tests.launch.test_persistent import check_indices_outlast_down
from tests.launch.test_temporary import start_owner
from tests.support.processes import eventually


@pytest.fixture
def added(image):
    """Lists the containers and volumes that the test has added beside the suite's own."""
    with closing(DockerClient().client) as runtime:

        def everything():
            containers = runtime.containers.list(all=True, sparse=True)  # one may be going
            return {*containers, *runtime.volumes.list()}

        before = everything()
        yield lambda: everything() - before


def test_a_runtime_that_answers_gets_one_container_on_loopback(
    image, added, engines_folder, monkeypatch
):
    monkeypatch.setattr(engine_directory, "DEFAULT_IMAGE", image)
    with temporary_engine() as engine:
        assert engine.description.endswith("in a container")
        (container,) = added()
        container.reload()
        published = [binding for port in container.ports.values() for binding in port or ()]
        assert [f"http://{b['HostIp']}:{b['HostPort']}" for b in published] == [engine.url]
    assert not added()


def test_an_image_that_cannot_be_had_gives_way_to_a_process(
    added, engines_folder, monkeypatch, capfd
):
    monkeypatch.setattr(engine_directory, "DEFAULT_IMAGE", "localhost/absent:1")
    with temporary_engine() as engine:
        assert engine.description.endswith("as a local process")
    assert "Using a local OpenSearch instead" in capfd.readouterr().err
    assert not added()


def test_the_container_is_gone_after_its_owner_is_killed(image, added, engines_folder):
    with start_owner(image) as owner:
        eventually(lambda: any(container.status == "running" for container in added()))
        owner.kill()
    eventually(lambda: not added() and not list(engines_folder.iterdir()))


def test_a_kept_container_keeps_its_indices_until_deleted(image, added, engines_folder):
    check_indices_outlast_down(image)
    persistent.down(delete=True)
    assert not added()
