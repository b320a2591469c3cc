"""Whatever goes wrong at the engine, the result is the right one or an error."""

import asyncio
import threading
import time
import uuid
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlencode

import msgspec
import pytest
from elasticsearch import Elasticsearch
from opensearchpy import AsyncOpenSearch

from reranker import AsyncReranker, EngineError, Reranker
from reranker.cluster import transport
from reranker.cluster.connect import connect
from reranker.cluster.indexing import delete_index, index_documents
from reranker.launch.temporary import temporary_engine
from tests.support import faults
from tests.support.processes import RERANKER, engines_in, eventually, run
from tests.support.proxy import all_of, as_elasticsearch, proxy, unchanged

DOCUMENTS = [
    {"id": str(n), "text": "covid " * (n % 4) + "mrna " * (n % 7 == 0) + "word " * n, "n": n}
    for n in range(1, 61)
]
ALWAYS = range(10**9)


def where(script):
    filter_ = {"script": {"script": script}}
    return {"bool": {"must": {"match": {"text": "covid mrna"}}, "filter": filter_}}


def scores(ranking):
    return [(hit.id, hit.score) for hit in ranking]


def compare(papers, query):
    """A query that is listed as failed counts as an error."""
    evidence = papers.compare([query, "mrna word"], ["raw"]).comparison.evidence
    for failure in evidence.failures:
        raise EngineError(failure.error)
    return [
        {name: [q.documents[d].places[name].score for d in top] for name, top in q.top.items()}
        for q in evidence.queries
    ]


OPERATIONS = {
    "search": lambda papers, query: scores(papers.search(query, "epsilon")),
    "search_many": lambda papers, query: list(
        map(scores, papers.search_many([query, "mrna"], "raw"))
    ),
    "compare": compare,
}
each_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)


@pytest.fixture(scope="module")
def index(client):
    name = f"test-faults-{uuid.uuid4().hex[:12]}"
    index_documents(client, name, DOCUMENTS, shards=3)
    yield name
    delete_index(client, name)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The back-off's pauses, recorded and not slept."""
    taken = []
    monkeypatch.setattr(transport, "time", SimpleNamespace(**vars(time) | {"sleep": taken.append}))
    return taken


@pytest.fixture
def through(engine_url, index, lasting_lease):
    """Runs an operation from a cold start behind an intercept. `.calls` is what it sent."""

    def call(intercept, operation, query="covid mrna", name=index):
        with proxy(engine_url, intercept) as front, connect(front.url) as client:
            call.calls = front.calls
            return operation(Reranker(client, name), query)

    return call


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_a_busy_engine_is_retried_with_growing_pauses(through, pauses, status):
    expected = through(unchanged, OPERATIONS["search"])
    busy = faults.at_calls(range(3), faults.answering(status))
    assert through(busy, OPERATIONS["search"]) == expected
    assert len(pauses) == 3 and 0 < pauses[0] < pauses[1] < pauses[2]


@each_operation
@pytest.mark.parametrize("status", [429, 503])
def test_retries_are_bounded_wherever_the_engine_turns_busy(through, pauses, operation, status):
    through(unchanged, operation)
    for first in range(len(through.calls)):
        pauses.clear()
        with pytest.raises(EngineError, match=str(status)):
            through(faults.at_calls(ALWAYS[first:], faults.answering(status)), operation)
        assert 0 < sum(pauses) < 60


def test_the_bound_on_retries_does_not_grow_with_the_number_of_queries(through, pauses):
    def many(papers, query):
        return papers.compare([f"{query} other{n}" for n in range(40)], ["raw", "epsilon"])

    through(unchanged, many)
    for first in range(0, len(through.calls), len(through.calls) // 6):
        pauses.clear()
        with pytest.raises(EngineError, match="429"):
            through(faults.at_calls(ALWAYS[first:], faults.answering(429)), many)
        assert sum(pauses) < 60


def test_the_elasticsearch_client_gets_the_same_back_off(engine_url, index, pauses):
    with (
        proxy(engine_url, faults.at_calls(range(2), faults.answering(429))) as busy,
        proxy(busy.url, as_elasticsearch) as front,
        Elasticsearch(front.url, max_retries=0) as client,
    ):
        assert len(Reranker(client, index).search("covid mrna")) == 10
    assert len(pauses) == 2


@each_operation
@pytest.mark.parametrize(
    "fault",
    [faults.answering(500), faults.dropped, faults.cut_short, faults.web_page],
    ids=["500", "dropped", "cut short", "web page"],
)
def test_a_fault_at_any_call_never_changes_the_result(through, operation, fault):
    expected, errors = through(unchanged, operation), 0
    for position in range(len(through.calls)):
        try:
            assert through(faults.at_calls([position], fault), operation) == expected
        except EngineError as error:
            assert "\n" not in str(error)
            errors += 1
    assert errors


@each_operation
@pytest.mark.parametrize("status", [429, 500])
def test_a_failed_item_in_any_batch_never_changes_the_result(through, operation, status):
    expected = through(unchanged, operation)
    batches = [i for i, call in enumerate(through.calls) if "/_m" in call.path and call.body]
    assert batches
    for position in batches:
        try:
            assert (
                through(faults.at_calls([position], faults.failing_item(status)), operation)
                == expected
            )
        except EngineError as error:
            assert "injected" in str(error)
            assert (status, through.calls[position].path) != (429, "/_msearch")  # it is retried


@each_operation
@pytest.mark.parametrize("partial", [True, False])
def test_a_failed_shard_is_an_error(through, operation, partial):
    broken = where("if (doc['n'].value == 7) throw new RuntimeException('bad doc'); true")
    with pytest.raises(EngineError, match="bad doc"):
        through(faults.searching_with(partial=partial), operation, broken)


@each_operation
def test_a_missing_shard_is_an_error(client, index_name, through, operation):
    settings = {"number_of_shards": 3, "number_of_replicas": 0}
    settings["routing.allocation.total_shards_per_node"] = 2
    client.indices.create(index=index_name, body={"settings": settings}, wait_for_active_shards=0)
    eventually(lambda: client.cluster.health(index=index_name)["active_shards"] == 2)
    lines = [line for d in DOCUMENTS for line in ({"index": {"_id": d["id"]}}, d)]
    body, params = (
        msgspec.json.Encoder().encode_lines(lines),
        {"timeout": "100ms", "refresh": "true"},
    )
    client.transport.perform_request("POST", f"/{index_name}/_bulk?{urlencode(params)}", body=body)
    with pytest.raises(EngineError, match="shard"):
        through(unchanged, operation, name=index_name)


@pytest.mark.parametrize("partial", [True, False])
def test_a_timed_out_search_is_an_error(client, index_name, through, partial):
    # The engine reads a 200 ms clock between segments, and each document here takes 20 ms.
    client.indices.create(index=index_name, body={"settings": {"number_of_replicas": 0}})
    for half in (DOCUMENTS[:30], DOCUMENTS[30:]):
        actions = [line for d in half for line in ({"index": {}}, d)]
        client.bulk(index=index_name, body=actions, refresh=True)
    slow = where(
        "long end = System.nanoTime() + 20000000L;"
        "while (System.nanoTime() < end) { String.valueOf(Math.random()).hashCode() } return true"
    )
    hurried = faults.searching_with(partial=partial, timeout="1ms")
    with pytest.raises(EngineError, match=r"(?i)timed out|time exceeded"):
        through(hurried, OPERATIONS["search"], slow, index_name)


def open_contexts(client, index):
    return client.indices.stats(index=index)["_all"]["total"]["search"]["open_contexts"]


def test_a_point_in_time_is_closed_after_a_fault(client, index_name, through):
    index_documents(client, index_name, DOCUMENTS)
    through(faults.unsteady, OPERATIONS["search"], name=index_name)
    calls = through.calls
    assert any(call.method == "DELETE" for call in calls)
    for position in [i for i, call in enumerate(calls) if call.method != "DELETE"]:
        with suppress(EngineError):
            fault = all_of(faults.unsteady, faults.at_calls([position], faults.answering(500)))
            through(fault, OPERATIONS["search"], name=index_name)
        assert open_contexts(client, index_name) == 0


def test_a_cancelled_task_closes_its_point_in_time(engine_url, client, index_name):
    index_documents(client, index_name, DOCUMENTS)
    searching, cancelled = threading.Event(), threading.Event()

    def hold(call, forward):
        if b'"pit":' in call.body:
            searching.set()
            cancelled.wait(30)
        return forward(call)

    async def cancel(url):
        async with AsyncOpenSearch(url) as es:
            task = asyncio.create_task(AsyncReranker(es, index_name).search("covid"))
            await asyncio.to_thread(searching.wait, 30)
            assert open_contexts(client, index_name) == 1
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    with proxy(engine_url, all_of(faults.unsteady, hold)) as front:
        asyncio.run(cancel(front.url))
        assert open_contexts(client, index_name) == 0
        cancelled.set()


@each_operation
def test_a_shard_that_is_rejected_inside_a_good_reply_is_retried(through, operation):
    expected = through(unchanged, operation)
    for position in range(len(through.calls)):
        assert through(faults.at_calls([position], faults.rejected_shard), operation) == expected


def test_a_write_is_not_repeated_after_a_gateway_error(engine_url, index_name):
    def lost(call, forward):
        reply = forward(call)
        return faults.answering(504)(call, forward) if call.method == "PUT" else reply

    with proxy(engine_url, lost) as front, pytest.raises(EngineError, match="504"):
        index_documents(connect(front.url), index_name, DOCUMENTS)
    assert sum(call.method == "PUT" for call in front.calls) == 1


def test_the_loser_of_two_replacements_is_told_so(client, index_name):
    def overtake(done):
        index_documents(client, index_name, ["the winner"], replace=True)

    with pytest.raises(EngineError, match="Another run replaced the index"):
        index_documents(client, index_name, DOCUMENTS, replace=True, on_progress=overtake)
    assert client.count(index=index_name)["count"] == 1


@pytest.mark.parametrize("command", [["search", "covid"], ["compare", "--query", "covid"]])
def test_a_command_prints_one_line_and_no_ranking(engine_url, index, command):
    def dying(call, forward):
        return None if call.path.endswith("search") else forward(call)

    with proxy(engine_url, dying) as front:
        url = front.url.replace("//", "//me:hunter2@")
        result = run(*RERANKER, *command, "--index", index, "--url", url, status=2)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    assert "No answer from the engine" in result.stderr and "hunter2" not in result.stderr


def test_a_killed_engine_is_an_error(engines_folder):
    with temporary_engine("3.5") as engine, connect(engine.url) as client:
        index_documents(client, "papers", DOCUMENTS)
        papers = Reranker(client, "papers")
        assert len(papers.search("covid mrna")) == 10
        (java,) = engines_in(engines_folder)

        def kill(done):
            if done and engines_in(engines_folder):
                java.kill()
                eventually(lambda: not engines_in(engines_folder))

        with pytest.raises(EngineError, match="No answer"):
            papers.compare([f"covid {n}" for n in range(500)], ["raw"], progress=kill)
        with pytest.raises(EngineError, match="No answer"):
            papers.search("covid mrna")  # nothing stale is served
