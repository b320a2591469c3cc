"""The endpoint against the engine itself, and against hand arithmetic."""

import gzip
import json
import random
from urllib.parse import quote

import pytest

from reranker.serve.filter_path import filtered
from tests.serve.conftest import ENGINE, MATCH, RAW, by_hand, fill, ids, raw_idf
from tests.support.serving import send

SEARCH = {"query": MATCH}
TEMPLATE = {"source": {"query": {"match": {"text": "{{words}}"}}}, "params": {"words": "oak elm"}}
KINDS = {"kinds": {"terms": {"field": "kind"}}}


def rounded(value):
    """A reply without its timings, and with scores to five digits."""
    if isinstance(value, dict):
        return {key: rounded(part) for key, part in value.items() if key != "took"}
    if isinstance(value, list):
        return [rounded(part) for part in value]
    return pytest.approx(value, rel=1e-5) if isinstance(value, float) else value


def timeless(response):
    reply = response.json()
    for each in (reply, *reply.get("responses", ())):
        each.pop("took", None)
    return reply


def test_a_search_is_ranked_under_the_policy_that_it_chooses(server, trees):
    path = f"/{trees}/_search"
    assert ids(send(server.url, path, SEARCH).json()) == RAW
    assert ids(send(server.url, f"{path}/", SEARCH, "GET").json()) == RAW
    assert ids(send(server.url, f"{path}?policy=engine", SEARCH).json()) == ENGINE
    assert ids(send(server.url, path, SEARCH, reranker_policy="lucene").json()) == ENGINE
    flat = send(server.url, f"{path}?policy={quote('raw(b=0.1)')}", SEARCH).json()
    assert ids(flat) == by_hand(raw_idf, b=0.1) != RAW


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        ("", SEARCH),
        ("from=1&size=2&_source=false&version=true&seq_no_primary_term=true", SEARCH | {"size": 5}),
        ("_source_includes=text,at&_source_excludes=at&docvalue_fields=kind", SEARCH),
        ("q=oak+elm&df=text&default_operator=AND", None),
        ("rest_total_hits_as_int=true", SEARCH),
        ("track_total_hits=false", SEARCH),
        ("routing=x&preference=y&timeout=9s&search_type=dfs_query_then_fetch", SEARCH),
        ("filter_path=hits.hits._id,hits.total&pretty", SEARCH),
        ("typed_keys=true", SEARCH | {"aggs": KINDS}),
        ("typed_keys", SEARCH | {"aggs": KINDS | {"best": {"top_hits": {}}}, "min_score": 0.5}),
        ("typed_keys", SEARCH | {"suggest": {"word": {"text": "oakk", "term": {"field": "text"}}}}),
        ("sort=kind:desc,_score", SEARCH),
        (f"source={quote(json.dumps(SEARCH))}&source_content_type=application/json", None),
        ("", SEARCH | {"aggs": KINDS, "highlight": {"fields": {"text": {}}}, "size": 2}),
        ("", SEARCH | {"post_filter": {"term": {"kind": "x"}}}),
        ("", SEARCH | {"collapse": {"field": "kind", "inner_hits": {"name": "more"}}}),
        ("", SEARCH | {"rescore": {"query": {"rescore_query": {"match": {"text": "yew"}}}}}),
        ("", SEARCH | {"min_score": 0.5}),
        ("", SEARCH | {"sort": ["_score", "at"], "search_after": [0.4, 0], "track_scores": True}),
        ("", SEARCH | {"suggest": {"word": {"text": "oakk", "term": {"field": "text"}}}}),
        ("", {"query": {"match": {"text": "nothing"}}}),
    ],
)
def test_under_lucene_a_reply_is_the_engines_own(server, engine_url, trees, parameters, body):
    target = f"/{trees}/_search?{parameters}"
    theirs = send(engine_url, target, body, x_opaque_id="mine")
    ours = send(server.url, target, body, x_opaque_id="mine", reranker_policy="lucene")
    assert theirs.status == 200
    assert timeless(ours) == rounded(theirs.json())
    assert ("took" in ours.json()) == ("took" in theirs.json())
    for name in theirs.headers.keys() - {"content-length", "Transfer-Encoding"}:
        assert ours.headers[name] == theirs.headers[name]


@pytest.mark.parametrize(
    "body",
    [
        SEARCH | {"sort": [{"at": "desc"}], "track_scores": True},
        SEARCH | {"size": 0, "aggs": KINDS},
        {"query": {"bool": {"filter": MATCH}}, "explain": True},
        {"query": {"function_score": {"field_value_factor": {"field": "at"}}}},
        {"query": {"prefix": {"text": {"value": "oa"}}}},
        None,
    ],
)
def test_a_search_that_bm25_does_not_order_passes_through(server, engine_url, trees, body):
    target = f"/{trees}/_search"
    ours = send(server.url, f"{target}?policy=no-such-policy", body)
    assert ours.status == 200
    assert timeless(ours) == timeless(send(engine_url, target, body))


def test_other_requests_pass_through(server, engine_url, index_name):
    lines = [{"index": {"_id": "a/../b c+é"}}, {"text": "超级碗"}]
    assert not send(server.url, f"/{index_name}/_bulk?refresh", lines).json()["errors"]
    assert send(server.url, f"/{index_name}/_doc/_search?refresh", {"text": "x"}).status == 201
    for method, target in [
        ("GET", f"/{index_name}/_doc/a%2F..%2Fb%20c%2B%C3%A9"),
        ("GET", f"/_cat/count/{index_name}?h=count"),
        ("GET", f"/{index_name}/_mapping?format=yaml"),
        ("HEAD", f"/{index_name}"),
        ("HEAD", f"/{index_name}-none"),
        ("DELETE", "/_search"),
        ("GET", "/"),
    ]:
        ours, theirs = (
            send(base, target, method=method, accept_encoding="gzip")
            for base in (server.url, engine_url)
        )
        assert (ours.status, ours.data) == (theirs.status, theirs.data)
        assert ours.headers.get("content-type") == theirs.headers.get("content-type")


def test_msearch_keeps_each_search_in_its_place(server, trees):
    lines = [
        *({}, SEARCH),
        *({"index": [trees]}, SEARCH | {"sort": [{"at": "desc"}]}),
        *({"index": f"{trees}-none"}, SEARCH),
        *({"policy": "engine"}, SEARCH),
        *({"policy": "no-such-policy"}, SEARCH),
        *({"preference": "x", "policy": "lucene"}, SEARCH),
    ]
    replies = send(server.url, f"/{trees}/_msearch", lines).json()["responses"]
    assert [reply["status"] for reply in replies] == [200, 200, 404, 200, 400, 200]
    assert [ids(replies[at]) for at in (0, 1, 3, 5)] == [RAW, [*"fedcba"], ENGINE, ENGINE]
    assert replies[2]["error"]["type"] == "index_not_found_exception"
    lines = [{}, SEARCH, {"policy": "raw"}, SEARCH]
    replies = send(server.url, f"/{trees}/_msearch?policy=engine", lines).json()["responses"]
    assert [ids(reply) for reply in replies] == [ENGINE, RAW]


def test_msearch_takes_blank_headers_and_windows_line_ends(server, trees):
    body = f"\r\n{json.dumps(SEARCH)}\r\n" * 2
    replies = send(server.url, f"/{trees}/_msearch", body).json()["responses"]
    assert [ids(reply) for reply in replies] == [RAW, RAW]


def test_templates_are_ranked(server, client, trees):
    assert ids(send(server.url, f"/{trees}/_search/template", TEMPLATE).json()) == RAW
    client.put_script(id=trees, body={"script": {"lang": "mustache", "source": TEMPLATE["source"]}})
    try:
        stored = {"id": trees, "params": TEMPLATE["params"]}
        by_field = {"source": SEARCH | {"sort": "at"}}
        lines = [{}, stored, {}, by_field, {}, {"id": "no-such-template"}]
        replies = send(server.url, f"/{trees}/_msearch/template", lines).json()["responses"]
    finally:
        client.delete_script(id=trees)
    assert [ids(reply) for reply in replies[:2]] == [RAW, [*"abcdef"]]
    assert replies[2]["error"]["type"] == "resource_not_found_exception"


def test_a_point_in_time_can_be_paged_through(server, client, trees):
    opensearch = "OpenSearch" in client.info()["tagline"]
    api, key = ("_search/point_in_time", "pit_id") if opensearch else ("_pit", "id")
    pit = send(server.url, f"/{trees}/{api}?keep_alive=1m").json()[key]
    body = SEARCH | {"pit": {"id": pit}, "sort": ["_score", "at"], "size": 3}
    first = send(server.url, "/_search", body).json()
    after = {"search_after": first["hits"]["hits"][-1]["sort"]}
    assert ids(first) + ids(send(server.url, "/_search", body | after).json()) == RAW
    assert send(server.url, f"/{api}", {key: pit}, "DELETE").status == 200


def test_the_lexical_leg_of_a_fusion_follows_the_policy(server, trees):
    legs = [{"standard": {"query": query}} for query in (MATCH, {"ids": {"values": ["g"]}})]
    body = {"retriever": {"rrf": {"retrievers": legs}}}
    fused = ids(send(server.url, f"/{trees}/_search", body).json())
    assert [id for id in fused if id != "g"] == RAW
    assert "g" in fused[:2]


def test_top_hits_under_typed_keys_have_the_policys_scores(server, trees):
    best = {"all": {"filter": {"match_all": {}}, "aggs": {"best": {"top_hits": {"size": 9}}}}}
    reply = send(
        server.url, f"/{trees}/_search?typed_keys&policy=classic", SEARCH | {"aggs": best}
    ).json()
    inner = reply["aggregations"]["filter#all"]["top_hits#best"]
    assert ids(inner) == ids(reply)
    assert [hit["_score"] for hit in inner["hits"]["hits"]] == pytest.approx(
        [hit["_score"] for hit in reply["hits"]["hits"]], abs=1e-5
    )


def test_index_expressions(server, client, trees, index_name):
    lenient = send(server.url, f"/{trees},{index_name}/_search?ignore_unavailable=true", SEARCH)
    assert ids(lenient.json()) == RAW
    assert ids(send(server.url, f"/{index_name}*/_search", SEARCH).json()) == []
    fill(client, index_name, {"z": "sequoia"})
    assert ids(send(server.url, f"/{index_name}%2C{trees}/_search?q=text:sequoia").json()) == ["z"]


@pytest.mark.parametrize(
    ("suffix", "body"),
    [
        ("-none/_search", SEARCH),
        ("/_search", {"query": {"no_such_query": {}}}),
        ("/_search", SEARCH | {"no_such_key": 1}),
        ("/_search?no_such_parameter=1", SEARCH),
        ("/_search/template", {"id": "no-such-template"}),
    ],
)
def test_the_engines_errors_are_its_own(server, engine_url, trees, suffix, body):
    ours, theirs = (send(base, f"/{trees}{suffix}", body) for base in (server.url, engine_url))
    assert ours.status == theirs.status >= 400
    assert "root_cause" in theirs.json()["error"], theirs.data.decode()
    assert ours.json()["error"]["type"] == theirs.json()["error"]["type"]


@pytest.mark.parametrize(
    ("suffix", "body", "status", "words"),
    [
        ("_search?scroll=1m", SEARCH, 400, "scroll cannot be ranked"),
        ("_search?explain=true", SEARCH, 400, "policy=engine"),
        ("_search?policy=clippd", SEARCH, 400, "Did you mean 'clipped'"),
        ("_search?format=yaml", SEARCH, 406, "only in JSON"),
        ("_search?size=ten", SEARCH, 400, "whole number"),
        ("_search", "query:\n  match:\n    text: oak", 400, "JSON object"),
        ("_search", "[" * 100_000, 400, "JSON object"),
        ("_msearch", [{}], 400, "header line"),
        ("_msearch", [{}] * 2_002, 400, "at most 1,000"),
        ("_async_search", SEARCH, 400, "cannot be ranked"),
        (
            "_search",
            {"query": {"script_score": {"query": MATCH, "script": {"source": "1 / _score"}}}},
            400,
            "script",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_ranked_is_an_error(server, trees, suffix, body, status, words):
    response = send(server.url, f"/{trees}/{suffix}", body)
    reply = response.json()
    assert response.status == reply["status"] == status
    assert reply["error"]["root_cause"][0]["type"].startswith("reranker_"), response.data.decode()
    assert words in reply["error"]["reason"]


def test_bodies_may_be_compressed_and_have_a_limit(server, trees):
    def search(body, **headers):
        return send(server.url, f"/{trees}/_search", body, **headers)

    text = json.dumps(SEARCH).encode()
    assert ids(search(gzip.compress(text), content_encoding="gzip").json()) == RAW
    assert search(text, content_encoding="gzip").status == 400
    long = text + b" " * 10 * 2**20
    assert search(long[: 10 * 2**20]).status == 200
    assert search(long).status == search(iter([long])).status == 413
    assert search(gzip.compress(long), content_encoding="gzip").status == 413
    bulk = send(server.url, "/_bulk", iter([b" " * 2**20] * 101))
    assert (bulk.status, bulk.json()["status"]) == (413, 413)


def test_filter_path_keeps_what_the_engine_keeps(engine_url, trees):
    body = SEARCH | {"aggs": KINDS, "size": 2}
    whole = send(engine_url, f"/{trees}/_search", body).json()
    paths = ["hits.hits._source.text", "hits.total.value", "aggregations.kinds.buckets.key"]
    rng = random.Random(0)

    def pattern():
        steps = rng.choice([*paths, "_shards.failed", "hits.hits._id"]).split(".")
        steps = steps[: rng.randint(1, len(steps))]
        at = rng.randrange(len(steps))
        wild = rng.choice([steps[at], "*", steps[at][:2] + "*", "x"])
        return "-" * (rng.random() < 0.3) + ".".join([*steps[:at], wild, *steps[at + 1 :]])

    drawn = [",".join(pattern() for _ in range(rng.randint(1, 3))) for _ in range(100)]
    for given in ["**._id", "hits.**", "**.kinds.**.key", "-**.text", *drawn]:
        patterns = f"{given},-took"
        theirs = send(engine_url, f"/{trees}/_search?filter_path={patterns}", body)
        assert filtered(whole, patterns) == (theirs.json() if theirs.data else {}), patterns
