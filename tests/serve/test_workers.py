"""Starting, stopping, and outliving a worker or the engine."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest
import urllib3

from reranker.cluster.connect import connect
from reranker.launch import persistent
from tests.serve.conftest import MATCH, RAW, fill, ids
from tests.support.processes import RERANKER, engines_in, eventually, run
from tests.support.proxy import proxy
from tests.support.serving import send, serving

SEARCH = {"query": MATCH}


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return {child for child in alive if "--multiprocessing-fork" in child.cmdline()}


def test_it_listens_on_loopback(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


def test_bad_settings_are_refused_at_once(server, engine_url):
    def error(*flags):
        return run(*RERANKER, "serve", "--url", engine_url, *flags, status=2).stderr

    assert "Change --host or --port" in error("--port", urlsplit(server.url).port)
    assert "Did you mean 'clipped'" in error("--port", 0, "--policy", "clippd")


@pytest.mark.parametrize(("workers", "number"), [(1, signal.SIGINT), (2, signal.SIGTERM)])
def test_a_stop_lets_the_search_in_hand_finish(engine_url, trees, workers, number):
    arrived, release = threading.Event(), threading.Event()

    def held(call, forward):
        arrived.set()
        release.wait(120)
        return forward(call)

    with (
        proxy(engine_url, held) as front,
        serving(front.url, "--policy", "raw", "--workers", workers, "--log-queries") as server,
        ThreadPoolExecutor() as pool,
    ):
        answer = pool.submit(send, server.url, f"/{trees}/_search", SEARCH)
        assert arrived.wait(120)
        children, process = workers_of(server), psutil.Process(server.process.pid)
        server.process.send_signal(number)
        eventually(lambda: "LISTEN" not in [each.status for each in process.net_connections()])
        release.set()
        assert ids(answer.result().json()) == RAW
        assert server.process.wait(120) == 0
        assert not any(child.is_running() for child in children)
        assert "oak elm" in server.log.read_text()


def test_a_caller_who_hangs_up_is_not_waited_for(engine_url):
    release = threading.Event()
    with (
        proxy(engine_url, lambda call, forward: release.wait(120) and None) as front,
        serving(front.url) as server,
    ):
        with pytest.raises(urllib3.exceptions.TimeoutError):
            urllib3.request("GET", f"{server.url}/_search?q=oak", timeout=0.5, retries=False)
        eventually(lambda: front.calls and '"status": 499' in server.log.read_text())
        release.set()


def test_a_killed_worker_is_replaced_and_none_outlives_the_server(engine_url, trees):
    with serving(engine_url, "--policy", "raw", "--workers", 2) as server:
        first = eventually(lambda: len(found := workers_of(server)) == 2 and found)
        first.pop().kill()
        eventually(lambda: len(workers_of(server) - first) == 1 and first < workers_of(server))
        assert ids(send(server.url, f"/{trees}/_search", SEARCH).json()) == RAW
        last = workers_of(server)
        server.process.kill()
        eventually(lambda: not any(w.is_running() and w.status() != "zombie" for w in last))


def test_a_killed_engine_gives_errors_and_then_recovery(engines_folder):
    engine = persistent.up("3.5")
    with connect(engine.url) as client:
        fill(client, "trees")
    with serving(engine.url, "--policy", "raw") as server:

        def search():
            return send(server.url, "/trees/_search", SEARCH)

        def health():
            return send(server.url, "/_reranker/health", method="GET").status

        assert (ids(search().json()), health()) == (RAW, 200)
        for process in engines_in(engines_folder):
            process.kill()
        eventually(lambda: health() == 503)
        for response in (search(), send(server.url, "/trees/_count")):
            assert response.status == response.json()["status"] == 502
            assert response.json()["error"]["type"] == "reranker_engine_exception"
        persistent.up(port=urlsplit(engine.url).port)
        eventually(lambda: search().status == 200)
        assert (ids(search().json()), health()) == (RAW, 200)
