"""Whose credentials go where, who may drive the server, and what its log holds."""

import base64
import json
import socket
import uuid
from urllib.parse import urlsplit

import pytest

from reranker.cluster.connect import connect
from reranker.serve.callers import Caller, Rerankers
from reranker.serve.engine import Engine
from reranker.serve.settings import MAX_RERANKERS, Settings
from tests.serve.conftest import MATCH, RAW, fill, ids
from tests.support.processes import eventually
from tests.support.proxy import Reply, proxy
from tests.support.servers.security import user
from tests.support.serving import send, serving

SEARCH = {"query": MATCH}
OWN = "Basic " + base64.b64encode(b"owner:hunter2").decode()


def demanding_credentials(call, forward):
    if call.path == "/moved":
        return Reply(307, b"", {"location": "/"})
    if not call.headers.keys() & {"authorization", "x-tenant-key"}:
        refusal = Reply.of({"error": {"type": "security_exception", "reason": "who?"}}, 401)
        refusal.headers["www-authenticate"] = 'Basic realm="engine"'
        return refusal
    reply = forward(call)
    reply.headers["set-cookie"] = "session=secret"
    return reply


@pytest.fixture(scope="module")
def secured(engine_url):
    """A server with credentials of its own, and the calls that its engine gets."""
    with proxy(engine_url, demanding_credentials) as front:
        url = front.url.replace("127.0.0.1", "owner:hunter2@localhost")
        with serving(url, "--policy", "raw", "--allow-host", "search.example") as server:
            yield server, front.calls


def test_a_caller_without_credentials_does_not_get_the_servers(secured, trees):
    server, calls = secured
    calls.clear()
    for target, body in [
        (f"/{trees}/_search", SEARCH),
        (f"/{trees}/_msearch", [{}, SEARCH]),
        (f"/{trees}/_search/template", {"source": SEARCH}),
        (f"/{trees}/_count", SEARCH),
    ]:
        response = send(server.url, target, body)
        assert response.status == 401
        assert response.headers["www-authenticate"] == 'Basic realm="engine"'
    assert send(server.url, "/_reranker/health", method="GET").status == 200
    assert not [call for call in calls if "authorization" in call.headers]


@pytest.mark.parametrize("header", ["authorization", "x_tenant_key"])
def test_each_caller_has_caches_of_their_own(secured, trees, header):
    server, calls = secured

    def asked_for(secret):
        calls.clear()
        headers = {header: secret, "x_opaque_id": f"{len(secret)}", "reranker_policy": "epsilon"}
        assert send(server.url, f"/{trees}/_search", SEARCH, **headers).status == 200
        assert {call.headers[header.replace("_", "-")] for call in calls} == {secret}
        assert not [call for call in calls if "cookie" in call.headers]
        return sorted(call.path for call in calls)

    cold, warm = asked_for("Basic ann"), asked_for("Basic ann")
    assert len(warm) < len(cold)
    assert asked_for("Basic bob") == cold


def test_real_users_get_only_their_own_documents(secured_url):
    name = f"test-{uuid.uuid4().hex[:12]}"
    with connect(secured_url) as admin, serving(secured_url, "--policy", "raw") as server:

        def search(login):
            basic = f"Basic {base64.b64encode(login.encode()).decode()}"
            return send(server.url, f"/{name}/_search", SEARCH, authorization=basic)

        fill(admin, name)
        opensearch = "OpenSearch" in admin.info()["tagline"]
        privileges = (["indices_all"], ["indices:data/read/*"]) if opensearch else (["all"], [])
        try:
            for kind, seen in [("x", {*"ace"}), ("y", {*"bdf"})]:
                with user(admin, [name], *privileges, only={"term": {"kind": kind}}) as login:
                    assert {*ids(search(login).json())} == seen
            assert search("nobody:wrong").status == 401
        finally:
            admin.indices.delete(index=name)


def test_the_rerankers_kept_are_bounded():
    rerankers, engine = Rerankers(None), Engine(Settings("http://127.0.0.1:1", {}))

    def of(number):
        return rerankers.of(Caller(engine, {"authorization": str(number)}), "trees")

    first = of(0)
    assert of(0) is first
    assert len({id(each) for each in [*map(of, range(1, MAX_RERANKERS + 1))]}) == MAX_RERANKERS
    assert of(0) is not first


def test_the_servers_credentials_serve_the_live_page_on_loopback_only(secured, trees):
    server, calls = secured
    state = {"index": trees, "query": "oak"}
    calls.clear()
    assert send(server.url, "/_reranker/compare", state).status == 200
    assert {call.headers["authorization"] for call in calls} == {OWN}
    relayed = send(server.url, "/_reranker/compare", state, x_forwarded_for="192.0.2.1")
    assert (relayed.status, relayed.headers["www-authenticate"]) == (401, 'Basic realm="engine"')


def test_off_loopback_the_live_page_needs_the_callers_credentials(engine_url, trees):
    own = {"RERANKER_USERNAME": "owner", "RERANKER_PASSWORD": "hunter2"}
    with (
        proxy(engine_url, demanding_credentials) as front,
        serving(front.url, "--host", "0.0.0.0", env=own) as server,
    ):
        url, state = server.url.replace("0.0.0.0", "127.0.0.1"), {"index": trees, "query": "oak"}
        assert send(url, "/_reranker/compare", state).status == 401
        assert send(url, "/_reranker/compare", state, authorization="Basic ann").status == 200
    assert OWN not in [call.headers.get("authorization") for call in front.calls]


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec_fetch_site": "cross-site"},
        {"sec_fetch_site": "same-site"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
        {"user_agent": "Mozilla/5.0", "accept_language": "en"},
    ],
)
@pytest.mark.parametrize("target", ["/_reranker/compare", "/_reranker/indices", "/x/_search", "/x"])
def test_another_origin_is_refused_before_the_engine_hears(secured, headers, target):
    server, calls = secured
    calls.clear()
    assert send(server.url, target, SEARCH, **headers).status == 403
    assert calls == []


@pytest.mark.parametrize("host", ["localhost:1", "[::1]:1", "reranker:9201", "Search.example"])
def test_names_that_no_stranger_controls_are_allowed(secured, trees, host):
    reply = send(secured[0].url, f"/{trees}/_search", SEARCH, host=host, authorization="Basic ann")
    assert ids(reply.json()) == RAW


def test_a_real_page_of_another_origin_cannot_drive_it(secured, engine_url, browser):
    server, calls = secured
    script = f"""<img src="{server.url}/_refresh"><iframe src="{server.url}/_reranker/"></iframe>
        <script>fetch("{server.url}/_bulk", {{method: "POST", mode: "no-cors"}})</script>"""
    calls.clear()
    with proxy(
        engine_url, lambda *_: Reply(200, script.encode(), {"content-type": "text/html"})
    ) as other:
        page, logged = browser.new_page(), len(server.log.read_text())
        page.goto(other.url)
        eventually(lambda: server.log.read_text()[logged:].count('"status": 403') == 2)
        assert page.frame_locator("iframe").locator("main").count() == 0
        page.close()
    assert calls == []


def raw_request(server, text):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(text.encode())
        return connection.recv(4096).decode()


def test_it_talks_only_to_its_engine(secured, engine_url):
    server, calls = secured
    with proxy(engine_url) as other:
        where = urlsplit(other.url).netloc
        for target in (f"{other.url}/x", f"//{where}/x", f"/@{where}/x"):
            answer = raw_request(server, f"GET {target} HTTP/1.1\r\nHost: {where}\r\n\r\n")
            assert " 401 " in answer
        assert other.calls == []
    calls.clear()
    assert send(server.url, "/moved", method="GET").status == 307
    assert [call.path for call in calls] == ["/moved"]


def test_the_log_has_no_secret_and_no_query_text(secured, trees):
    server, _ = secured
    secret = {"authorization": "Basic hunter2"}
    send(server.url, f"/{trees}/_doc/hunter2", method="GET", **secret)
    send(server.url, f"/{trees}/_search", {"query": {"hunter2": {}}}, **secret)
    raw_request(server, "GET / HTTP/1.1\r\nAuthorization hunter2\r\n\r\n")
    send(server.url, f"/{trees}/_search?q=text:hunter2", **secret)
    log = server.log.read_text()
    assert "hunter2" not in log
    line = json.loads(log.splitlines()[-1])
    expected = {"method": "POST", "index": trees, "api": "_search", "policy": "raw", "status": 200}
    assert line == expected | {"time": line["time"], "ms": line["ms"]}
