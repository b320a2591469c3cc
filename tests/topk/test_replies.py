"""`to_response()` is the reply that the engine would give, were its similarity the policy's."""

import uuid

import pytest

from reranker import InputError, Reranker, UnsupportedError
from tests.support.brute_force import BruteForce, Rule
from tests.support.corpora import has_factor
from tests.support.twins import make_shop, shop

DOCUMENTS = shop(120)
MATCH = {"match": {"text": {"query": "oak box rare3", "_name": "words"}}}
ORDER = ["_score", "serial"]


def nested(mode="avg", **inner_hits):
    query = {"match": {"parts.text": "oak yew"}}
    return {
        "nested": {"path": "parts", "query": query, "score_mode": mode, "inner_hits": inner_hits}
    }


@pytest.fixture(scope="module", params=[1, 2], ids=["one-shard", "two-shards"])
def stores(request, client):
    name = f"test-{uuid.uuid4().hex[:12]}"
    made = (
        make_shop(client, name, DOCUMENTS, request.param),
        make_shop(client, f"{name}-twin", DOCUMENTS, request.param, "epsilon"),
    )
    yield made
    client.indices.delete(index=",".join(made))


TOP = {"top_hits": {"size": 2, "sort": ORDER, "_source": False}}
BODIES = {
    "plain": {"size": 3},
    "page": {"size": 3, "from": 2},
    "none": {"size": 0},
    "uncounted": {"size": 3, "track_total_hits": False},
    "counted to 5": {"size": 3, "track_total_hits": 5},
    "details": {
        "size": 3,
        "highlight": {"fields": {"text": {}}},
        "_source": ["year"],
        "version": True,
    },
    "sort": {"sort": ORDER, "highlight": {"fields": {"text": {}}}},
    "fields": {"sort": [{"year": "desc"}, "serial"]},
    "tracked": {"sort": [{"year": "desc"}, "serial"], "track_scores": True},
    "min_score": {"size": 3, "min_score": 0.9, "aggs": {"years": {"max": {"field": "year"}}}},
    "collapse": {
        "sort": ORDER,
        "collapse": {
            "field": "brand",
            "inner_hits": {"name": "more", "size": 2, "sort": ORDER, "_source": False},
        },
    },
    "aggs": {
        "size": 3,
        "post_filter": {"term": {"stock": 1}},
        "aggs": {
            "stock": {"terms": {"field": "stock"}, "aggs": {"top": TOP}},
            "best": {"max": {"script": "_score"}},
        },
    },
    "suggest": {
        "size": 3,
        "suggest": {"fix": {"text": "rare3x", "term": {"field": "text"}}},
        "stats": ["shop"],
    },
    "nested": {
        "query": {"bool": {"should": [MATCH, nested(size=1, _source=False)]}},
        "sort": ORDER,
    },
    "rescore": {
        "size": 3,
        "rescore": {"window_size": 200, "query": {"rescore_query": {"match": {"title": "oak"}}}},
    },
}


@pytest.mark.parametrize("kind", BODIES)
def test_the_whole_reply_is_the_twins(client, stores, kind):
    body = {"query": MATCH} | BODIES[kind]
    ranking = Reranker(client, stores[0]).search(body, "epsilon")
    expected = client.search(index=stores[1], body=body, search_type="dfs_query_then_fetch")
    assert ranking.exact
    assert ranking.to_response() | {"_shards": 0} == as_ours(ranking.to_response(), expected)


def as_ours(ours, theirs):
    """The twin's reply with our index's name and timing, and scores to float32 rounding."""

    def merged(mine, its):
        if isinstance(its, dict) and isinstance(mine, dict):
            own = {key: mine[key] for key in ("_index", "took") if key in mine}
            return {key: merged(mine.get(key), value) for key, value in its.items()} | own
        if isinstance(its, list) and isinstance(mine, list) and len(its) == len(mine):
            return [*map(merged, mine, its)]
        return pytest.approx(its, rel=1e-5) if isinstance(its, float) else its

    return merged(ours, theirs) | {"_shards": 0}


def test_runtime_fields_may_filter_and_sort(client, stores):
    odd = {"type": "long", "script": "emit(doc['serial'].value % 2)"}
    body = {
        "query": {"bool": {"must": MATCH, "filter": {"term": {"odd": 1}}}},
        "sort": ["odd", *ORDER],
    }
    body |= {
        "derived" if "distribution" in client.info()["version"] else "runtime_mappings": {
            "odd": odd
        }
    }
    if "derived" in body:  # OpenSearch's own kind, which cannot sort
        body["sort"] = ORDER
    expected = client.search(index=stores[1], body=body, search_type="dfs_query_then_fetch")[
        "hits"
    ]["hits"]
    assert [hit.id for hit in Reranker(client, stores[0]).search(body, "epsilon")] == [
        h["_id"] for h in expected
    ]


@pytest.mark.parametrize("policy", ["raw", "clipped", "epsilon", "rank_bm25", "bm25s(bm25+)"])
@pytest.mark.parametrize(
    "query",
    [MATCH, {"match": {"text": {"query": "oak rare", "fuzziness": 2}}}],
    ids=["match", "fuzzy"],
)
def test_search_after_pages_through_everything_once(client, stores, policy, query):
    reranker, pages, after = Reranker(client, stores[0]), [], None
    while page := reranker.search(query, policy, sort=ORDER, size=23, search_after=after):
        pages += page
        after = page.to_response()["hits"]["hits"][-1]["sort"]
    whole = reranker.search(query, policy, size=len(DOCUMENTS))
    assert sorted(hit.id for hit in pages) == sorted(hit.id for hit in whole)
    assert [hit.score for hit in pages] == pytest.approx(
        [hit.score for hit in whole], abs=2e-6, rel=1e-6
    )


@pytest.mark.parametrize("text", ["rare1x", "oak rare3x", "yex"])
def test_deep_ranks_and_totals_of_a_fuzzy_query_agree_with_its_list(client, stores, text):
    reranker = Reranker(client, stores[0])
    query = {"match": {"text": {"query": text, "fuzziness": 2}}}
    scores = {hit.id: hit.score for hit in reranker.search(query, size=len(DOCUMENTS))}
    for id, score in list(scores.items())[7:60:13]:
        place = reranker.explain(query, id, ["clipped"]).places["clipped"]
        assert place.rank == list(scores).index(id) + 1
        found = reranker.search(query, size=3, min_score=score - 1e-4).to_response()
        assert found["hits"]["total"]["value"] == sum(s >= score - 1e-4 for s in scores.values())


def test_a_function_is_never_tried_on_nested_children(client, stores):
    """The negation matches them too, and they have no stars."""
    words = {"simple_query_string": {"query": "rare6 ash -oak", "fields": ["text"]}}
    query = {"function_score": {"query": words, "field_value_factor": {"field": "stars"}}}
    body, reranker = {"query": query, "size": 3, "min_score": 1.311}, Reranker(client, stores[0])
    twin = client.search(index=stores[1], body=body, search_type="dfs_query_then_fetch")
    assert reranker.search(body, "epsilon").to_response()["hits"]["total"] == twin["hits"]["total"]
    last = reranker.search(query, "epsilon", size=30)[-1]
    place = reranker.explain(query, last.id, "epsilon").places["epsilon"]
    assert place.rank == 30


def test_inner_hits_and_top_hits_have_negative_scores_too(client, stores):
    parts = {
        f"{id}/{at}": part for id, d in DOCUMENTS.items() for at, part in enumerate(d["parts"])
    }
    truth = BruteForce(parts, ["text"], has_factor(client)).scores(
        {"match": {"text": "oak yew"}}, Rule("raw")
    )
    for query in (nested("sum", size=9), {"bool": {"must": MATCH, "filter": nested(size=9)}}):
        response = (
            Reranker(client, stores[0])
            .search(query, "raw", size=50, aggs={"top": TOP})
            .to_response()
        )
        hits = response["hits"]["hits"]
        inner = [
            (h["_id"], part) for h in hits for part in h["inner_hits"]["parts"]["hits"]["hits"]
        ]
        scores = [part["_score"] for _, part in inner]
        assert scores == pytest.approx(
            [truth[f"{id}/{p['_nested']['offset']}"] for id, p in inner], abs=3e-6
        )
        assert min(scores) < 0
        top = response["aggregations"]["top"]["hits"]["hits"]
        assert [h["sort"][0] for h in top] == pytest.approx(
            [h["_score"] for h in hits[:2]], abs=1e-5
        )


@pytest.mark.parametrize("window", [4, 200])
def test_a_later_page_of_a_negative_rescore_has_the_whole_searchs_max_score(client, stores, window):
    stage = BODIES["rescore"]["rescore"] | {"window_size": window}
    first, later = (
        Reranker(client, stores[0]).search(MATCH, "raw", rescore=stage, size=6 - at, from_=at)
        for at in (0, 3)
    )
    assert later[:] == first[3:]
    assert later.to_response()["hits"]["max_score"] == first[0].score > later[0].score
    total = client.count(index=stores[0], body={"query": MATCH})["count"]
    assert later.to_response()["hits"]["total"]["value"] == total


def test_a_comparison_keeps_the_size_on_which_a_narrow_rescore_depends(client, stores):
    """The rescore lowers its hits, so any more that a shard is asked for overtake them."""
    lowering = {"rescore_query": {"match_all": {"boost": 0.01}}, "score_mode": "multiply"}
    body = {"query": MATCH, "size": 4, "rescore": {"window_size": 4, "query": lowering}}
    twin = client.search(index=stores[1], body=body, search_type="dfs_query_then_fetch")
    reranker = Reranker(client, stores[0])
    deep = reranker.search(MATCH, "epsilon", size=20)[-1].id
    report = reranker.compare([body], ["epsilon"], size=4, documents=[deep])
    (query,) = report.comparison.evidence.queries
    places = [query.documents[at].places["epsilon"] for at in query.top["epsilon"]]
    assert [place.rank for place in places] == [1, 2, 3, 4]
    assert [p.score for p in places] == pytest.approx([h["_score"] for h in twin["hits"]["hits"]])


def test_a_search_template_is_rendered_by_the_engine(client, stores):
    source = {"query": {"match": {"text": "{{words}}"}}, "size": "{{size}}"}
    client.put_script(id=stores[0], body={"script": {"lang": "mustache", "source": source}})
    reranker, params = Reranker(client, stores[0]), {"words": 'oak "box', "size": 4}
    try:
        expected = reranker.search('oak "box', "epsilon", size=4)[:]
        for template in ({"id": stores[0]}, {"source": source}):
            assert reranker.search(template | {"params": params}, "epsilon")[:] == expected
        report = reranker.compare([{"id": stores[0], "params": params}], ["epsilon"], size=4)
        (query,) = report.comparison.evidence.queries
        assert [query.documents[at].id for at in query.top["epsilon"]] == [
            hit.id for hit in expected
        ]
    finally:
        client.delete_script(id=stores[0])
    with pytest.raises(InputError, match="no-such-template"):
        reranker.search({"id": "no-such-template", "params": {}})


SCRIPT = {
    "script_score": {"query": MATCH, "script": {"source": "Math.sqrt(_score) * doc['stars'].value"}}
}
WHOLE_BODIES = [
    {"query": SCRIPT},
    {"query": {"nested": {"path": "parts", "query": {"match": {"parts.text": "oak yew"}}}}},
    {
        "query": {
            "simple_query_string": {"query": 'oak rare1* "elm ash"', "fields": ["syn", "title^2"]}
        }
    },
    {"query": MATCH} | BODIES["rescore"],
    {"query": MATCH, "collapse": {"field": "brand"}},
    {"query": MATCH, "min_score": 0.9},
    {"query": MATCH, "sort": [{"stock": "desc"}, *ORDER]},
]


@pytest.mark.parametrize("body", WHOLE_BODIES, ids=range(len(WHOLE_BODIES)))
def test_compare_explain_and_export_agree_with_the_twin(client, stores, body):
    body, reranker = body | {"size": 30}, Reranker(client, stores[0])
    twin = client.search(
        index=stores[1], body=body | {"track_scores": True}, search_type="dfs_query_then_fetch"
    )
    expected = pytest.approx([hit["_score"] for hit in twin["hits"]["hits"]], rel=1e-5)
    (query,) = reranker.compare([body], ["epsilon"], size=30).comparison.evidence.queries
    listed = [query.documents[at] for at in query.top["epsilon"]]
    assert [document.places["epsilon"].score for document in listed] == expected
    last = reranker.explain(body, listed[-1].id, "epsilon").places["epsilon"]
    assert (last.score, last.tie or last.rank) == (
        pytest.approx(listed[-1].places["epsilon"].score),
        listed[-1].places["epsilon"].tie or len(listed),
    )
    step = reranker.export("epsilon", body).steps[0]
    exported = client.search(
        index=stores[0], body=step.body | {"track_scores": True}, search_type="dfs_query_then_fetch"
    )
    assert [hit["_score"] for hit in exported["hits"]["hits"]] == expected


@pytest.mark.parametrize("search_type", ["query_then_fetch", "dfs_query_then_fetch"])
@pytest.mark.parametrize("body", WHOLE_BODIES[:2], ids=["script", "nested"])
def test_rerank_takes_scripts_and_nested_clauses_given_the_query(client, stores, body, search_type):
    body = body | {"size": len(DOCUMENTS), "rescore": BODIES["rescore"]["rescore"]}
    response, twin = (
        client.search(index=index, body=body, search_type=search_type) for index in stores
    )
    ranking = Reranker(client, stores[0]).rerank(response, "epsilon", query=body)
    expected = {hit["_id"]: hit["_score"] for hit in twin["hits"]["hits"]}
    assert {hit.id: hit.score for hit in ranking} == pytest.approx(expected, rel=1e-5)


def test_a_script_is_never_given_a_negative_score(client, stores):
    with pytest.raises(UnsupportedError, match="script in script_score would be given a negative"):
        Reranker(client, stores[0]).search(SCRIPT, "raw")
    by_script = {"query": MATCH, "sort": {"_script": {"type": "number", "script": "_score"}}}
    with pytest.raises(UnsupportedError, match="script sort that reads _score"):
        Reranker(client, stores[0]).export("raw", by_script)
    with pytest.raises(UnsupportedError, match="aggregation's script"):
        Reranker(client, stores[0]).search(
            MATCH, "raw", aggs={"best": {"max": {"script": "_score"}}}
        )
