"""Real engines, both clients and the public corpora."""

import os
import tempfile
import uuid
from pathlib import Path

import pytest
from elasticsearch import VERSION, Elasticsearch

from reranker.cluster.connect import connect
from reranker.launch import persistent
from reranker.launch.runner import PACKAGES
from reranker.testing.engines import is_address, shared_engine_url
from tests.support.indices import forests, public_index
from tests.support.proxy import as_elasticsearch, proxy
from tests.support.servers import plugin as servers
from tests.support.servers.nodes import SERVERS

__all__ = ["forests", "public_index"]

DEFAULT_ENGINES = list(PACKAGES)
ENGINE_FACING = tuple(
    f"tests/{path}"
    for path in ("cluster/", "scoring/", "topk/test_exact", "topk/test_hybrid", "topk/test_field")
)
SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption(
        "--engine",
        action="append",
        help="a local OpenSearch version, a container image, a URL, or one of es9, es8, os3 and "
        f"os2, which need Maven; repeatable (default: {' and '.join(DEFAULT_ENGINES)})",
    )
    parser.addoption(
        "--briefly",
        action="append",
        default=[],
        help="one of those engines, on which to run only the tests that depend most on it",
    )
    parser.addoption(
        "--secured",
        action="append",
        help="two nodes with security on: es8-secured, os2-secured or the URL of one; repeatable",
    )


def pytest_configure(config):
    config.pluginmanager.register(servers)
    config.addinivalue_line("markers", "secured: runs on each --secured cluster")
    config.addinivalue_line("markers", "embeddings: needs the extra of that name, and a model")
    config.addinivalue_line("markers", "integration: runs on each engine")
    config.addinivalue_line("markers", "container: needs --engine IMAGE and a container runtime")


@pytest.fixture(autouse=True)
def _shortlists_on_small_indices(monkeypatch):
    monkeypatch.setattr("reranker.topk.shortlist.FEWEST_TO_SPARE", 0)


def pytest_itemcollected(item):
    markers = {"engine_url": "integration", "secured_url": "secured", "image": "container"}
    for fixture, marker in markers.items():
        if fixture in item.fixturenames:
            item.add_marker(marker)


def _engines(config):
    return config.getoption("engine") or DEFAULT_ENGINES


def pytest_collection_modifyitems(config, items):
    def left_out(item):
        engine = item.callspec.params.get("engine_url") if hasattr(item, "callspec") else None
        return engine in config.getoption("briefly") and not item.nodeid.startswith(ENGINE_FACING)

    config.hook.pytest_deselected(items=[item for item in items if left_out(item)])
    items[:] = [item for item in items if not left_out(item)]


def _images(config):
    local = PACKAGES | SERVERS
    return [name for name in _engines(config) if name not in local and not is_address(name)]


def pytest_generate_tests(metafunc):
    if "engine_url" in metafunc.fixturenames:
        engines = _engines(metafunc.config)
        ids = [engine.rpartition("@")[2] for engine in engines]  # with no password
        metafunc.parametrize("engine_url", engines, ids=ids, indirect=True, scope="session")
    if "secured_url" in metafunc.fixturenames:
        absent = pytest.param(None, marks=pytest.mark.skip("needs Maven and --secured NAME"))
        clusters = metafunc.config.getoption("secured") or [absent]
        metafunc.parametrize("secured_url", clusters, indirect=True, scope="session")


def _fail_a_skip_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


@pytest.fixture(scope="session", autouse=True)
def _own_surroundings(pytestconfig, tmp_path_factory):
    """Keep the tests away from the developer's cluster, kept engine and container runtime."""
    empty = tmp_path_factory.mktemp("surroundings")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RERANKER_URL", raising=False)
        patch.setenv("RERANKER_STATE_DIR", str(empty))
        if not _images(pytestconfig):
            patch.setenv("DOCKER_HOST", f"unix://{empty}/no-runtime.sock")
        yield


@pytest.fixture(scope="session")
def engine_url(request):
    config, name = request.config, request.param
    return servers.server_url(config, name) or shared_engine_url(config, name)


@pytest.fixture(scope="session")
def secured_url(request):
    return servers.server_url(request.config, request.param) or request.param


@pytest.fixture(scope="session")
def image(pytestconfig):
    if not _images(pytestconfig):
        pytest.skip("needs a container runtime and --engine IMAGE")
    return _images(pytestconfig)[0]


@pytest.fixture(scope="session")
def client(engine_url):
    with connect(engine_url) as client:
        yield client


@pytest.fixture(scope="session")
def elasticsearch_url(engine_url, client):
    """A URL that the `elasticsearch` client accepts, whichever engine is behind it."""
    version = client.info()["version"]
    if "distribution" not in version and version["number"].startswith(f"{VERSION[0]}."):
        yield engine_url
        return
    with proxy(engine_url, as_elasticsearch) as front:
        yield front.url


@pytest.fixture(scope="session")
def elasticsearch_client(elasticsearch_url):
    with Elasticsearch(elasticsearch_url, request_timeout=300) as client:
        yield client


@pytest.fixture(scope="session", params=["opensearch-py", "elasticsearch"])
def any_client(request, client, elasticsearch_client):
    return client if request.param == "opensearch-py" else elasticsearch_client


@pytest.fixture
def index_name(client):
    """A fresh name. Every index that starts with it is deleted after the test."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    # Elasticsearch 8 refuses to delete by wildcard.
    for index in client.indices.get_alias(index=f"{name}*", expand_wildcards="all"):
        client.indices.delete(index=index)


@pytest.fixture
def engines_folder(monkeypatch):
    """Holds the engines that this test starts. Root's engine could not enter `tmp_path`."""
    with tempfile.TemporaryDirectory(prefix="with a space ") as name:
        Path(name).chmod(0o711)
        monkeypatch.setenv("TMPDIR", name)
        monkeypatch.setattr(tempfile, "tempdir", name)
        monkeypatch.setenv("RERANKER_STATE_DIR", f"{name}/state")
        yield Path(name)
        persistent.down(delete=True)


def _shared(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


@pytest.fixture(scope="session")
def data():
    return _shared("data")


@pytest.fixture(scope="session")
def recordings():
    return _shared("recordings")


@pytest.fixture
def lasting_lease(monkeypatch):
    """For a test that counts requests: on a slow machine, the layout would be read again."""
    monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", 3_600)
