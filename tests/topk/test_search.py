"""`search` as users call it: options, budgets, clients, threads and a changing index."""

import asyncio
import gc
import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from elasticsearch import AsyncElasticsearch
from opensearchpy import AsyncOpenSearch, Q

from reranker import (
    AsyncReranker,
    BudgetError,
    EngineError,
    InputError,
    LimitError,
    Reranker,
    UnsupportedError,
)
from reranker.cluster.connect import connect
from tests.support.brute_force import BruteForce, Rule, assert_same, close
from tests.support.corpora import (
    RULES,
    Queries,
    brute_force,
    forest,
    has_factor,
    make_forest,
    make_index,
)
from tests.support.faults import error_body
from tests.support.proxy import Reply, proxy

QUERY = {"match": {"text": "oak box rare3"}}
OPAQUE = {"query_string": {"query": "oak rare3", "default_field": "text"}}
POLICIES = ["raw", "clipped", "epsilon"]


def open_contexts(client, index):
    return client.indices.stats(index=index, metric="search")["_all"]["total"]["search"][
        "open_contexts"
    ]


@pytest.mark.parametrize("policy", POLICIES)
def test_pages_join_up(any_client, forests, policy):
    reranker, expected = (
        Reranker(any_client, forests.five),
        forests.truth.ranking(QUERY, RULES[policy]),
    )
    pages = [reranker.search(QUERY, policy, size=70, from_=start) for start in range(0, 420, 70)]
    for number, page in enumerate(pages):
        assert_same(page, expected, start=70 * number, size=70)
    hits = [hit for page in pages for hit in page]
    assert len({hit.id for hit in hits}) == len(expected)
    assert [hit.rank for hit in hits] == [*range(1, len(expected) + 1)]
    assert all(
        hit.source == forests.truth.documents[hit.id] and hit.engine_rank is None for hit in hits
    )


@pytest.mark.parametrize("policy", POLICIES)
def test_source_highlights_filters_and_aggregations(client, forests, policy):
    recent = {"range": {"year": {"gte": 1950}}}
    body = {"query": QUERY, "post_filter": recent, "aggs": {"first": {"min": {"field": "year"}}}}
    ranking = Reranker(client, forests.five).search(
        body, policy, source=["year"], highlight={"fields": {"text": {}}}, track_total_hits=True
    )
    expected = forests.truth.ranking({"bool": {"must": QUERY, "filter": recent}}, RULES[policy])
    assert_same(ranking, expected)
    assert all(
        hit.source.keys() == {"year"} and "<em>" in hit.highlight["text"][0] for hit in ranking
    )
    response = ranking.to_response()
    assert response["hits"]["total"] == {"value": len(expected), "relation": "eq"}
    assert response["aggregations"]["first"]["value"] == 1900


@pytest.mark.parametrize("policy", ["raw", "clipped"])
def test_routing_searches_one_shard_with_its_own_statistics(client, forests, policy):
    there = client.search(index=forests.five, routing="193", body={"size": 400})["hits"]["hits"]
    truth = brute_force(client, {hit["_id"]: hit["_source"] for hit in there})
    ranking = Reranker(client, forests.five).search(QUERY, policy, routing="193")
    assert_same(ranking, truth.ranking(QUERY, RULES[policy]))


@pytest.mark.parametrize(
    "options",
    [
        {"rescore": {"query": {"rescore_query": QUERY}}},
        {"collapse": {"field": "year"}},
        {"min_score": 0.5},
        {"terminate_after": 50},
    ],
)
def test_a_window_reranks_what_the_engine_chose(client, forests, options):
    reranker, body = Reranker(client, forests.one), {"query": QUERY} | options
    ranking = reranker.search(body, "raw", window=30)
    response = client.search(index=forests.one, body=body | {"size": 30, "explain": True})
    assert not ranking.exact
    assert [(h.id, h.score) for h in ranking] == [
        (h.id, h.score) for h in reranker.rerank(response, "raw")[:10]
    ]
    report = reranker.compare([body], ["raw"], window=30)
    evidence = report.comparison.evidence.queries[0]
    assert [evidence.documents[at].id for at in evidence.top["raw"]] == [hit.id for hit in ranking]
    assert "approximate" in str(report).lower()


@pytest.mark.parametrize(
    ("query", "options", "error", "message"),
    [
        ({"bool": {"must": {"knn": {"v": {"vector": [1]}}}}}, {}, UnsupportedError, "knn"),
        (
            {"bool": {"must": {"function_score": {"query": QUERY, "min_score": 1}}}},
            {},
            UnsupportedError,
            "min_score",
        ),
        (QUERY, {"sort": [7]}, InputError, "sort"),
        (QUERY, {"terminate_after": 50}, UnsupportedError, "terminate_after.*window"),
        (QUERY, {"sise": 3}, InputError, "Did you mean 'size'"),
        (QUERY, {"size": -1}, InputError, "size"),
        (QUERY, {"size": 10, "from_": 9_991}, LimitError, "10,000"),
        ("oak " * 30_000, {}, LimitError, "100,000"),
        ({"match": {"txt": "oak"}}, {}, InputError, "no field 'txt'.*Did you mean 'text'"),
        ({"match": "oak"}, {}, InputError, "one key"),
        ({"mach": {"text": "oak"}}, {}, InputError, r"unknown query \[mach\]"),
        ({"match": {"text": {"query": "oak", "analyzer": "nope"}}}, {}, InputError, "nope"),
        ("oak\ud800", {}, InputError, "Unicode"),
        ({"term": {"text": object()}}, {}, InputError, "type object"),
        (7, {}, InputError, "text or a DSL clause"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_search_gets_one_line(any_client, forests, query, options, error, message):
    with pytest.raises(error, match=message) as raised:
        Reranker(any_client, forests.one).search(query, "clipped", **options)
    assert "\n" not in str(raised.value)


def test_a_missing_index_or_a_field_that_is_not_text(any_client, forests):
    with pytest.raises(EngineError, match="no index 'test-nowhere'"):
        Reranker(any_client, "test-nowhere").search("oak")
    with pytest.raises(InputError, match="'year' is integer, not text"):
        Reranker(any_client, forests.one, field="year").search("oak")


def test_a_query_that_matches_nothing_is_empty(client, forests):
    for query in ("absent", "", {"match_none": {}}):
        assert [Reranker(client, forests.five).search(query, policy)[:] for policy in POLICIES] == [
            []
        ] * 3


CAPPED = """
import functools, resource, sys
from reranker import LimitError, Reranker
from reranker.cluster.connect import connect
search = Reranker(connect(sys.argv[1]), sys.argv[2]).search
resource.setrlimit(resource.RLIMIT_DATA, (600 * 2**20, 600 * 2**20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
deep = functools.reduce(lambda q, _: {"bool": {"must": q}}, range(50_000), {"match_all": {}})
wide = {"bool": {"should": [{"match": {"text": f"w{n}"}} for n in range(50_000)]}}
for query, size in [(deep, 1), (wide, 1), ("oak " * 10**7, 1), ("oak", 10**9)]:
    try:
        search(query, size=size)
    except LimitError as error:
        print(error)
"""


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(engine_url, forests):
    pytest.importorskip("resource")
    command = [sys.executable, "-c", CAPPED, engine_url, forests.one]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    for line, limit in zip(lines, ["100 levels", "4,096", "100,000", "10,000"], strict=True):
        assert limit in line


def without_profile(call, forward):
    """As under document-level security. The terms of `OPAQUE` are then the engine's secret."""
    if b'"profile"' in call.body and b"query_string" in call.body:
        if call.path.endswith("/_msearch"):
            return Reply.of(error_body(400), 400)
        reason = "A search request cannot be profiled if document level security is enabled"
        return Reply.of({"error": {"type": "exception", "reason": reason}, "status": 400}, 400)
    return forward(call)


@pytest.fixture(scope="module")
def large(client):
    """More matches than one reply may hold, on two shards, behind a filtered alias."""
    rng = random.Random(3)
    documents = {
        str(at): {
            "text": " ".join(["oak"] * rng.randint(1, 3) + ["pad"] * rng.randrange(12)),
            "year": at % 10,
        }
        for at in range(12_000)
    }
    documents["9"]["text"] = documents["10"]["text"] = "oak " + "pad " * 30
    documents["5"]["text"] = "rare3"
    name = make_index(client, f"test-large-{random.randbytes(6).hex()}", documents, shards=2)
    visible = {"range": {"year": {"gte": 1}}}
    client.indices.put_alias(index=name, name=f"{name}-alias", body={"filter": visible})
    yield f"{name}-alias", BruteForce(documents, ["text"], has_factor(client)), visible
    client.indices.delete(index=name)


def test_a_proof_may_go_past_ten_thousand_hits(engine_url, client, large):
    alias, truth, visible = large
    expected = truth.ranking({"bool": {"must": OPAQUE, "filter": visible}}, Rule("raw"))
    with proxy(engine_url, without_profile) as front, connect(front.url) as restricted:
        ranking = Reranker(restricted, alias).search(OPAQUE, "raw")
    assert [hit.id for hit in ranking[:2]] == ["5", "9"]
    assert_same(ranking, expected)
    assert open_contexts(client, alias) == 0


def test_a_proof_past_the_budget_is_refused_early(engine_url, large):
    with proxy(engine_url, without_profile) as front, connect(front.url) as client:
        with pytest.raises(BudgetError, match=r"10,800 hits.*5,000.*window"):
            Reranker(client, large[0], budget=5_000).search(OPAQUE, "raw")
        bodies = [json.loads(call.body) for call in front.calls if call.path.endswith("/_search")]
    assert sum(body["size"] for body in bodies if body.get("explain")) < 1_000


@pytest.mark.parametrize("policy", POLICIES)
def test_large_ties_need_no_budget(client, large, policy):
    alias, truth, visible = large
    query = {"match": {"text": "oak pad rare3"}}
    expected = truth.ranking({"bool": {"must": query, "filter": visible}}, RULES[policy])
    assert_same(Reranker(client, alias, budget=100).search(query, policy), expected)


def test_a_full_tie_keeps_the_engines_order(client, index_name):
    make_index(client, index_name, ["oak elm"] * 150 + ["oak"] * 10 + ["yew"] * 150)
    for policy in POLICIES:
        found = Reranker(client, index_name).search("elm oak", policy, size=5, from_=2)
        assert [hit.id for hit in found] == ["2", "3", "4", "5", "6"]


@pytest.mark.parametrize("kind", ["opensearch-py", "elasticsearch"])
def test_async_clients_give_the_same(engine_url, elasticsearch_url, client, forests, kind):
    async def run():
        made = (
            AsyncOpenSearch(engine_url)
            if kind == "opensearch-py"
            else AsyncElasticsearch(elasticsearch_url)
        )
        async with made as es:
            reranker = AsyncReranker(es, forests.five)
            response = await es.search(index=forests.five, body={"query": QUERY, "explain": True})
            with pytest.raises(InputError, match="Use AsyncReranker"):
                Reranker(es, forests.five)
            return await asyncio.gather(
                reranker.rerank(response, "lucene"),
                reranker.compare([QUERY, OPAQUE]),
                *(reranker.search(QUERY, policy) for policy in POLICIES),
            )

    reranked, report, *rankings = asyncio.run(run())
    assert [hit.engine_rank for hit in reranked] == [*range(1, 11)]
    assert report.summary == Reranker(client, forests.five).compare([QUERY, OPAQUE]).summary
    for policy, ranking in zip(POLICIES, rankings, strict=True):
        assert_same(ranking, forests.truth.ranking(QUERY, RULES[policy]))


def test_threads_share_one_reranker(any_client, forests):
    reranker, queries = Reranker(any_client, forests.five), Queries("threads")
    cases = [(queries.match(0), policy) for _ in range(10) for policy in POLICIES] * 2
    with ThreadPoolExecutor(8) as pool:
        rankings = list(pool.map(lambda case: reranker.search(*case), cases))
    for (query, policy), ranking in zip(cases, rankings, strict=True):
        assert_same(ranking, forests.truth.ranking(query, RULES[policy]))


def test_many_queries_go_out_in_batches(engine_url, forests, lasting_lease):
    generate = Queries("batch")
    queries = [generate.match(0) for _ in range(60)]
    with proxy(engine_url) as front, connect(front.url) as client:
        rankings = Reranker(client, forests.one).search_many(queries, "epsilon")
    assert len(front.calls) < 30
    for query, ranking in zip(queries, rankings, strict=True):
        assert_same(ranking, forests.truth.ranking(query, Rule("epsilon")))


def test_numpy_values_and_dsl_objects_may_stand_in_a_query(client, forests):
    years = {"range": {"year": {"gte": np.int64(1950)}}}
    query = {"bool": {"must": Q(QUERY), "filter": years}}
    rankings = Reranker(client, forests.one).search_many([query, Q(QUERY)], "raw", size=np.int64(4))
    for ranking, plain in zip(
        rankings, [{"bool": {"must": QUERY, "filter": years}}, QUERY], strict=True
    ):
        assert_same(ranking, forests.truth.ranking(plain, Rule("raw")), size=4)


def test_a_query_of_known_words_takes_one_request(engine_url, forests, lasting_lease):
    with proxy(engine_url) as front, connect(front.url) as client:
        reranker = Reranker(client, forests.five)
        reranker.search_many(["oak fir", "box yew"], "classic")
        front.calls.clear()
        ranking = reranker.search("oak yew", "classic")
    assert_same(ranking, forests.truth.ranking({"match": {"text": "oak yew"}}, Rule("classic")))
    assert [call.path for call in front.calls if call.method != "GET"] == [
        f"/{forests.five}/_search"
    ]


def test_cached_counts_do_not_hide_a_term_that_stopped_being_saturated(client, index_name):
    """The totals stay the same, and `elm` is in none of the hits that stale weights would pick."""

    def rebuild(holding):
        texts = ["fir pad pad"] * 15 + ["elm elm elm"] * holding + ["pad pad pad"] * (85 - holding)
        client.indices.delete(index=index_name, ignore_unavailable=True)
        make_index(client, index_name, texts)

    reranker = Reranker(client, index_name)
    rebuild(60)
    assert reranker.search("fir elm", "clipped")[0].id == "0"
    rebuild(2)
    assert reranker.search("fir elm", "clipped")[0].id == "15"


def test_an_alias_may_move_to_a_new_index(client, index_name):
    reranker = Reranker(client, index_name)
    for suffix, texts in [("-a", ["oak", "elm", "yew"]), ("-b", ["elm", "yew", "oak"])]:
        make_index(client, index_name + suffix, texts)
        client.indices.put_alias(index=index_name + suffix, name=index_name)
        client.indices.delete(
            index=f"{index_name}-a" if suffix == "-b" else "test-none", ignore_unavailable=True
        )
        assert reranker.search(f"oak {suffix}", "raw")[0].id == str(texts.index("oak"))


@pytest.mark.parametrize("policy", POLICIES[:2])
def test_under_steady_writes_a_result_is_that_of_one_moment(engine_url, client, index_name, policy):
    """A document arrives before every single request, so only a point in time can hold still."""
    documents = forest(150)
    make_forest(client, index_name, documents)
    lock, moments = threading.Lock(), [dict(documents)]

    def write_first(call, forward):
        with lock:
            documents[id := f"new{len(documents)}"] = {"text": "oak box pad1"}
            client.index(index=index_name, id=id, body=documents[id], refresh=True)
            moments.append(dict(documents))
        return forward(call)

    with proxy(engine_url, write_first) as front, connect(front.url) as busy:
        ranking = Reranker(busy, index_name).search(QUERY, policy)
    scores = [hit.score for hit in ranking]
    truths = [brute_force(client, moment).ranking(QUERY, RULES[policy]) for moment in moments]
    same = [truth for truth in truths if [score for _, score, _ in truth[:10]] == close(scores)]
    assert len(same) == 1
    assert_same(ranking, same[0])
    assert open_contexts(client, index_name) == 0


def test_an_engine_that_hides_its_shard_count(engine_url, forests):
    """As Elastic's serverless does."""

    def hide(call, forward):
        reply = forward(call)
        return Reply(reply.status, reply.body.replace(b"number_of_shards", b"hidden"))

    with proxy(engine_url, hide) as front, connect(front.url) as client:
        ranking = Reranker(client, forests.five).search(QUERY, "epsilon")
    assert_same(ranking, forests.truth.ranking(QUERY, Rule("epsilon")))


def test_rerank_asks_the_engine_nothing_that_it_does_not_need(engine_url, client, forests):
    response = client.search(index=forests.one, body={"query": QUERY, "explain": True})
    with proxy(engine_url) as front, connect(front.url) as watched:
        assert len(Reranker(watched, forests.one).rerank(response, "raw")) == 10
    assert front.calls == []


def test_a_point_in_time_is_closed_after_an_error(engine_url, client, large):
    def fail_within_it(call, forward):
        return (
            Reply.of({"error": "broken"}, 500)
            if b'"pit":' in call.body
            else without_profile(call, forward)
        )

    with proxy(engine_url, fail_within_it) as front, connect(front.url) as watched:
        queries = [OPAQUE, {"query_string": {"query": "oak absent"}}]
        with pytest.raises(EngineError, match="broken"):
            Reranker(watched, large[0]).search_many(queries, "raw")
    assert open_contexts(client, large[0]) == 0


def test_a_long_comparison_reports_progress(client, forests):
    done = []
    Reranker(client, forests.one).compare([f"oak rare{n}" for n in range(60)], progress=done.append)
    assert done == [15, 30, 45, 60]


def test_an_index_with_routing_partitions_is_refused_by_name(client, index_name):
    settings = {"number_of_shards": 4, "number_of_routing_shards": 4, "routing_partition_size": 2}
    mappings = {"_routing": {"required": True}, "properties": {"text": {"type": "text"}}}
    client.indices.create(index=index_name, body={"settings": settings, "mappings": mappings})
    with pytest.raises(UnsupportedError, match="routing_partition_size"):
        Reranker(client, index_name).search("oak")


def test_a_batch_leaves_the_garbage_collector_as_it_was(client, forests):
    reranker, before, during = Reranker(client, forests.one), gc.get_threshold(), []
    reranker.compare(["oak box"], progress=lambda done: during.append(gc.get_threshold()))
    with pytest.raises(InputError):
        reranker.search_many([QUERY, {"match": {"no_such_field": "oak"}}])
    assert during[0][0] >= 200_000
    assert gc.get_threshold() == before
