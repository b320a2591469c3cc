"""The project as a user gets it: installed outside the checkout, with no development extras."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.processes import engines_in, eventually, processes_in, run

CHECKOUT = Path(__file__).resolve().parents[1]
POLICIES = ["raw", "clipped", "epsilon"]

USERS_TESTS = """
import os
from pathlib import Path

import pytest
from reranker.testing import assert_same_top

NOTES = ["covid covid covid", "mrna and more words here", "covid trial", "covid mrna", "covid ward"]

@pytest.mark.parametrize("repeat", range(4))
def test_steady(reranker_index, reranker_url, repeat):
    Path(f"{os.environ['PYTEST_XDIST_WORKER']}.url").write_text(reranker_url)
    assert_same_top(reranker_index(NOTES), "mrna", policies=["raw", "clipped"])

def test_moved(reranker_index):
    assert_same_top(reranker_index(NOTES), "covid mrna", policies=["raw"])
"""
UNRELATED_TEST = """
import sys

def test_nothing_heavy_is_loaded(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("reranker")
    heavy = {"docker", "filelock", "msgspec", "numpy", "opensearchpy", "psutil", "rattler", "rich"}
    assert not heavy & set(sys.modules)
"""


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The `bin` folder of a new environment that holds the wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT)
    run(sys.executable, "-m", "venv", folder / "venv")
    (wheel,) = folder.glob("*.whl")
    scripts = folder / "venv" / "bin"
    run(scripts / "pip", "install", "--no-compile", wheel, "pytest", "pytest-xdist", cwd=folder)
    return scripts


@pytest.fixture
def as_user(tmp_path, engines_folder):
    """Runs a command in an empty project. RERANKER_URL is one that using would fail on."""

    def call(*command, status=0, **env):
        result = run(*command, status=status, cwd=tmp_path, env=env | {"RERANKER_URL": "not a url"})
        assert not engines_in(engines_folder) and not list(engines_folder.glob("reranker-*"))
        eventually(lambda: not processes_in(engines_folder))
        return result

    return call


def test_the_wheel_runs_the_demo(scripts, as_user):
    result = as_user(scripts / "reranker", "demo")
    assert all(policy in result.stdout for policy in POLICIES)


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url_runs_the_demo(scripts, as_user, tmp_path):
    # Only the libraries come from the wheel's environment: PYTHONPATH comes first.
    target = tmp_path / "site"
    run(scripts / "pip", "install", "--no-deps", "--target", target, f"git+{CHECKOUT.as_uri()}")
    where = "import reranker; print(reranker.__file__)"
    assert str(target) in as_user(scripts / "python", "-c", where, PYTHONPATH=target).stdout
    result = as_user(target / "bin" / "reranker", "demo", "--format", "json", PYTHONPATH=target)
    assert list(json.loads(result.stdout)["summaries"]) == POLICIES


def test_the_plugin_serves_all_workers_of_another_project_one_engine(scripts, as_user, tmp_path):
    (tmp_path / "test_search.py").write_text(USERS_TESTS)
    output = as_user(scripts / "pytest", "-n", "2", status=1).stdout
    assert "1 failed, 4 passed" in output
    assert "The top 10 changes under raw." in output and "80%" in output  # of documents: covid
    urls = [path.read_text() for path in tmp_path.glob("gw*.url")]
    assert len(urls) == 2 and urls[0] == urls[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_the_plugin_costs_nothing_when_unused(scripts, as_user, tmp_path, workers):
    (tmp_path / "test_unrelated.py").write_text(UNRELATED_TEST)
    assert "1 passed" in as_user(scripts / "pytest", "-n", workers).stdout


def test_the_plugin_takes_its_engine_from_the_settings(scripts, as_user, tmp_path):
    (tmp_path / "test_url.py").write_text("def test_url(reranker_url): print('<', reranker_url)")
    (tmp_path / "pytest.ini").write_text("[pytest]\nreranker_engine = http://127.0.0.1:1")
    assert "< http://127.0.0.1:1" in as_user(scripts / "pytest", "-s").stdout
    output = as_user(scripts / "pytest", "--reranker-engine=4.0", status=1).stdout
    assert "2.19 or 3.5" in output and "Traceback" not in output


LEAN = """
import json, sys, urllib.request
from reranker import Reranker, rerank

class Client:
    "The least of a client, so that nothing else need be installed."
    def __init__(self):
        self.transport = self
    def perform_request(self, method, path, params=None, headers=None, body=None):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        url = f"{sys.argv[1]}{path}?{urllib.parse.urlencode(params or {})}"
        headers = headers or {"content-type": "application/json"}
        request = urllib.request.Request(url, data, headers, method=method)
        return json.load(urllib.request.urlopen(request))

es, index, query = Client(), sys.argv[2], {"match": {"text": "oak box"}}
response = es.perform_request("POST", f"/{index}/_search", body={"query": query, "explain": True})
papers = Reranker(es, index)
rankings = rerank(response, "raw"), papers.rerank(response, "epsilon"), papers.search(query, "raw")
print(*map(len, rankings))
print(papers.explain(query, "d1").id, [*papers.compare([query]).summary], papers.audit().index)
"""


def test_rerank_and_reranker_need_only_numpy_and_msgspec(
    lean_python, engine_url, forests, tmp_path
):
    printed = run(lean_python, "-c", LEAN, engine_url, forests.one, cwd=tmp_path).stdout
    assert printed == f"10 10 10\nd1 {POLICIES} {forests.one}\n"


@pytest.fixture(scope="module")
def lean_python(tmp_path_factory):
    """Installed as the README tells those who deploy."""
    folder = tmp_path_factory.mktemp("lean")
    run(sys.executable, "-m", "venv", folder)
    run(
        folder / "bin" / "pip", "install", "--no-compile", "--no-deps", CHECKOUT, "numpy", "msgspec"
    )
    return folder / "bin" / "python"
