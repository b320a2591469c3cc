"""Hybrid searches, against a brute force of each leg and an independent fusion.

Where an engine lacks a kind of fusion, the same tests show that ours does without it.
"""

import json
import os
import random
import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest

from reranker import InputError, ParityError, Reranker, UnsupportedError
from reranker.cluster.connect import connect
from reranker.reports.report import Report
from tests.support import vectors
from tests.support.brute_force import BruteForce
from tests.support.corpora import RULES, has_factor, make_index
from tests.support.proxy import Reply, proxy

ROUNDS = int(os.environ.get("RERANKER_TEST_ROUNDS", "1"))
SEED = os.environ.get("RERANKER_TEST_SEED", "")
SOURCES = vectors.documents()
MATCH = {"match": {"text": "oak elm yew"}}
POINT = vectors.vector("query")
KNN = {"field": "vector", "query_vector": POINT, "k": 20, "num_candidates": 200}
NEAR = {"function_score": {"field_value_factor": {"field": "near"}, "boost_mode": "replace"}}
BY_NEAR = dict(sorted(((id, s["near"]) for id, s in SOURCES.items()), key=lambda p: -p[1]))
RECENT = {"range": {"year": {"gte": 1960}}}
each_policy = pytest.mark.parametrize("policy", ["lucene", "raw", "clipped", "epsilon"])


@pytest.fixture(scope="module")
def built(client):
    name = f"test-{uuid.uuid4().hex[:12]}"
    names = {n: vectors.make_vector_index(client, f"{name}-{n}", SOURCES, n) for n in (1, 3)}
    yield names
    client.indices.delete(index=",".join(names.values()))


@pytest.fixture(params=[1, 3], ids=["one shard", "three shards"])
def papers(request, client, built):
    return Reranker(client, built[request.param])


@pytest.fixture(scope="module")
def legs(client):
    """`lexical(policy)` and `other` are the right hits of each leg, best first."""
    truth = BruteForce(SOURCES, ["text"], has_factor(client))

    def lexical(policy, query=MATCH):
        return {id: score for id, score, _ in truth.ranking(query, RULES[policy])}

    if vectors.has_vectors(client):
        other = vectors.nearest(SOURCES, POINT, len(SOURCES))
        return SimpleNamespace(lexical=lexical, other=other, retriever={"knn": KNN})
    return SimpleNamespace(lexical=lexical, other=BY_NEAR, retriever={"standard": {"query": NEAR}})


def first(scores, count):
    return dict(list(scores.items())[:count])


def recent(scores):
    return {id: score for id, score in scores.items() if SOURCES[id]["year"] >= 1960}


def rrf(legs, **options):
    retrievers = [{"standard": {"query": MATCH}}, legs.retriever]
    return {"retriever": {"rrf": {"retrievers": retrievers, "rank_window_size": 20} | options}}


def hybrid(processor=None, **options):
    pipeline = {"phase_results_processors": [processor or {"normalization-processor": {}}]}
    query = {"hybrid": {"queries": [MATCH, NEAR], "pagination_depth": 15} | options}
    return {"query": query, "search_pipeline": pipeline}


def assert_is_top(ranking, expected, offset=0, size=10):
    best = sorted(expected.values(), reverse=True)[offset : offset + size]
    assert ranking.exact
    assert [hit.score for hit in ranking] == pytest.approx(best, rel=1e-4, abs=1e-6)
    assert [expected[hit.id] for hit in ranking] == pytest.approx(best, rel=1e-4, abs=1e-6)


@each_policy
def test_rrf(papers, legs, policy):
    expected = vectors.rrf([first(legs.lexical(policy), 20), first(legs.other, 20)], 5)
    ranking = papers.search(rrf(legs, rank_constant=5), policy)
    assert_is_top(ranking, expected)
    assert [hit.source["text"] for hit in ranking] == [SOURCES[hit.id]["text"] for hit in ranking]


@each_policy
def test_linear_with_a_filter_and_a_second_page(papers, legs, policy):
    parts = [
        {"retriever": {"standard": {"query": MATCH}}, "weight": 2, "normalizer": "minmax"},
        {"retriever": legs.retriever, "normalizer": "minmax"},
    ]
    body = {
        "retriever": {"linear": {"retrievers": parts, "rank_window_size": 20, "filter": RECENT}}
    }
    tops = [first(recent(leg), 20) for leg in (legs.lexical(policy), legs.other)]
    ranking = papers.search(body, policy, from_=4, size=5)
    assert_is_top(ranking, vectors.min_max_sum(tops, [2, 1]), offset=4, size=5)
    assert ranking[0].rank == 5


@each_policy
@pytest.mark.parametrize("narrowed", [False, True])
def test_a_long_leg(papers, legs, policy, narrowed):
    """A post_filter brings hits to the page that the legs alone would not."""
    tops = [
        first(legs.lexical(policy), 60),
        first(legs.other, 20 if "knn" in legs.retriever else 60),
    ]
    parts = [{"standard": {"query": MATCH}}, legs.retriever]
    linear = {"retrievers": parts, "rank_window_size": 60, "normalizer": "minmax"}
    fusions = [
        (rrf(legs, rank_window_size=60), vectors.rrf(tops)),
        ({"retriever": {"linear": linear}}, vectors.min_max_sum(tops, [1, 1])),
    ]
    for body, expected in fusions:
        ranking = papers.search(body, policy, post_filter=RECENT if narrowed else None)
        assert_is_top(ranking, recent(expected) if narrowed else expected)
        assert [hit.source["text"] for hit in ranking] == [SOURCES[h.id]["text"] for h in ranking]


def test_only_the_page_of_a_long_leg_is_fetched_and_checked(engine_url, built, legs, monkeypatch):
    monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", 60)
    with proxy(engine_url) as front, connect(front.url) as client:
        papers, body = Reranker(client, built[1]), rrf(legs, rank_window_size=60)
        papers.search(body, "classic")
        front.calls.clear()
        ranking = papers.search(body, "classic")
    _, page = front.calls
    assert "include_named_queries_score" in page.target and json.loads(page.body)["size"] < 30
    assert all(f'"{hit.id}"'.encode() in page.body for hit in ranking)


def beside_knn(client, legs, query, form):
    if form == "sum":
        return {"query": query, "knn": KNN}
    if form == "hybrid" and vectors.is_opensearch(client):
        return hybrid(queries=[query, {"knn": {"vector": {"vector": POINT, "k": 20}}}])
    return rrf(legs, retrievers=[{"standard": {"query": query}}, legs.retriever])


@pytest.mark.parametrize("form", ["rrf", "sum", "hybrid"])
def test_short_legs_on_a_small_index_take_one_request(
    engine_url, client, built, legs, monkeypatch, form
):
    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", 60)
    body = beside_knn(client, legs, MATCH, form)
    with proxy(engine_url) as front, connect(front.url) as through:
        papers = Reranker(through, built[1])
        (batched,) = papers.search_many([body], "classic")
        papers.search(body, "classic")
        front.calls.clear()
        ranking = papers.search(body, "classic")
    # OpenSearch 2 gives ef_search neighbours, which leave no room for the other leg.
    crowded = client.info()["version"]["number"].startswith("2.") and form != "hybrid"
    deep = form == "sum" and not vectors.is_opensearch(client)  # it reads three pages of the query
    assert len(front.calls) == 1 + (crowded or deep)
    assert [*map(repr, ranking)] == [*map(repr, batched)]
    for hit in ranking.to_response()["hits"]["hits"]:
        assert hit["_source"]["text"] == SOURCES[hit["_id"]]["text"]


@pytest.mark.parametrize("strangers", [0, 2, 30], ids="{} unmatched".format)
def test_negative_terms_beside_nearest_neighbours(
    engine_url, client, index_name, monkeypatch, lasting_lease, strangers
):
    """A document with none of the words would score 0, above every match, were it let in."""
    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    monkeypatch.setattr("reranker.topk.shortlist.FEWEST_TO_SPARE", 10_000)
    sources = {id: s | {"text": f"{s['text']} the of and"} for id, s in SOURCES.items()}
    sources |= {f"s{n}": {"text": "x", "vector": vectors.vector(-n - 1)} for n in range(strangers)}
    sources["rare"] = {"text": "fir", "vector": vectors.vector("rare")}
    papers = Reranker(client, vectors.make_vector_index(client, index_name, sources))
    truth, near = (
        BruteForce(sources, ["text"], has_factor(client)),
        vectors.nearest(sources, POINT, 20),
    )
    for words in "oak elm yew fir", "the of and oak elm yew", "the of and oak elm yew fir":
        query = {"match": {"text": words}}
        scores = {id: score for id, score, _ in truth.ranking(query, RULES["raw"])}
        summed = {id: scores.get(id, 0) + near.get(id, 0) for id in scores | near}
        assert_is_top(papers.search({"query": query, "knn": KNN}, "raw"), summed)
        parts = {"retrievers": [{"standard": {"query": query}}, {"knn": KNN}]}
        body = {"retriever": {"rrf": parts | {"rank_window_size": 20}}}
        assert_is_top(papers.search(body, "raw"), vectors.rrf([first(scores, 20), near]))
    if strangers < 30 and client.info()["version"]["number"].startswith("3."):
        with proxy(engine_url) as front, connect(front.url) as through:
            papers = Reranker(through, index_name)
            for _ in range(2):
                front.calls.clear()
                papers.search({"query": query, "knn": KNN}, "raw")
        (only,) = front.calls
        assert b"must_not" not in only.body


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("form", ["rrf", "sum", "hybrid"])
def test_a_hit_has_the_names_that_it_matches_in_any_leg(client, built, legs, form, shards):
    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    named = {"match": {"text": {"query": "oak elm yew", "_name": "words"}}}
    ranking = Reranker(client, built[shards]).search(beside_knn(client, legs, named, form))
    for hit in ranking.to_response()["hits"]["hits"]:
        assert hit.get("matched_queries", []) == ["words"] * (hit["_id"] in legs.lexical("clipped"))


@pytest.mark.parametrize("words", ["oak elm yew", "nowhere"])
def test_fewer_neighbours_than_k(client, built, legs, words):
    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    few, query = dict(list(legs.other.items())[5:8]), {"match": {"text": words}}
    nearest = {"knn": KNN | {"filter": {"ids": {"values": [*few]}}}}
    body = rrf(legs, retrievers=[{"standard": {"query": query}}, nearest])
    expected = vectors.rrf([first(legs.lexical("clipped", query), 20), few])
    assert_is_top(Reranker(client, built[1]).search(body), expected)


def test_seeded_searches_give_the_page_that_checking_every_hit_gives(papers, legs):
    """A comparison scores each leg whole, in a search of its own."""
    rng = random.Random(f"{SEED}{papers.index[-1]}")
    for _ in range(12 * ROUNDS):
        words = {"match": {"text": " ".join(rng.sample(["oak", "elm", "yew", "pad"], 2))}}
        parts = [{"standard": {"query": words}}, legs.retriever]
        options = {"retrievers": parts, "rank_window_size": rng.choice([10, 20, 40, 100])}
        normalizer = {"normalizer": rng.choice(["none", "minmax", "l2_norm"])}
        bodies = [{"retriever": {"rrf": options}}, {"retriever": {"linear": options | normalizer}}]
        if "knn" in legs.retriever:
            bodies.append({"query": words, "knn": KNN | {"k": rng.choice([5, 60])}})
        body, policy = rng.choice(bodies), rng.choice(["raw", "clipped", "epsilon", "classic"])
        print(policy, body)
        (query,) = papers.compare([body], [policy]).comparison.evidence.queries
        expected = [query.documents[at].places[policy].score for at in query.top[policy]]
        scores = [hit.score for hit in papers.search(body, policy)]
        assert scores == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_a_long_legs_ties_keep_the_engines_order(client, index_name):
    """Under clipped, `oak` counts for nothing, so all tie. The engine prefers more of it."""
    texts = ["yew " + "oak " * oaks + "elm " * (35 - oaks) for oaks in range(1, 36)]
    make_index(client, index_name, texts + ["oak"] * 40)
    fused = {"retrievers": [{"standard": {"query": {"match": {"text": "yew oak"}}}}]}
    body = {"retriever": {"rrf": fused | {"rank_window_size": 30}}, "size": 5}
    assert [int(hit.id) for hit in Reranker(client, index_name).search(body)] == [
        34,
        33,
        32,
        31,
        30,
    ]


def test_a_fusion_inside_a_fusion(papers, legs):
    lexical = [{"retriever": {"standard": {"query": MATCH}}, "normalizer": "minmax"}]
    inner = {"linear": {"retrievers": lexical, "rank_window_size": 20}}
    body = rrf(legs, retrievers=[inner, legs.retriever])
    expected = vectors.rrf([first(legs.lexical("classic"), 20), first(legs.other, 20)])
    assert_is_top(papers.search(body, "classic"), expected)


@each_policy
@pytest.mark.parametrize("narrowed", [False, True])
def test_a_knn_beside_a_query(client, built, papers, legs, policy, narrowed):
    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    expected = legs.lexical(policy)
    for id, score in first(legs.other, 20).items():
        expected[id] = expected.get(id, 0) + 3 * score
    body = {"query": MATCH, "knn": KNN | {"boost": 3}} | (
        {"post_filter": RECENT} if narrowed else {}
    )
    assert_is_top(papers.search(body, policy), recent(expected) if narrowed else expected)


@each_policy
def test_opensearchs_hybrid_query(client, built, legs, policy):
    weights = {"combination": {"parameters": {"weights": [0.3, 0.7]}}}
    tops = [first(legs.lexical(policy), 15), first(BY_NEAR, 15)]
    ranking = Reranker(client, built[1]).search(
        hybrid({"normalization-processor": weights}), policy
    )
    assert_is_top(ranking, vectors.min_max_sum(tops, [0.3, 0.7], least=0.001))


@pytest.mark.parametrize(
    "body",
    [
        hybrid(),
        hybrid(filter=RECENT),
        hybrid(filter=RECENT, queries=[{"bool": {"should": [MATCH]}}, NEAR]),
        hybrid() | {"post_filter": RECENT},
        hybrid() | {"min_score": 0.45},
        hybrid({"score-ranker-processor": {}}),
        hybrid({"normalization-processor": {"normalization": {"technique": "z_score"}}}),
    ],
    ids=["plain", "filter", "filtered bool", "post_filter", "min_score", "rrf", "z_score"],
)
def test_the_report_says_whose_fusion_it_is(client, papers, body):
    report = papers.compare([body], ["clipped"])
    proved = vectors.has_plugin(client, "neural-search")
    assert report.comparison.evidence.queries[0].hybrid.proved == proved
    assert ("reproduced the engine's" if proved else "fusion is ours") in " ".join(
        str(report).split()
    )


def test_elasticsearchs_own_fusions_are_reproduced(client, papers, legs):
    if vectors.is_opensearch(client):
        pytest.xfail("they are Elasticsearch's")
    summed = {"query": MATCH, "knn": KNN}
    bodies = [
        summed,
        summed | {"post_filter": RECENT},
        summed | {"min_score": 1},
        {"knn": KNN, "size": 3},
    ]
    fusions = [rrf(legs), rrf(legs, filter=RECENT)]
    fusions += [rrf(legs) | {"post_filter": RECENT}, rrf(legs) | {"min_score": 0.016}]
    evidence = papers.compare([*bodies, *fusions], ["clipped"]).comparison.evidence
    has_rrf = client.info()["version"]["number"].startswith("9.")  # see servers/java
    assert evidence.failures == []
    assert [query.hybrid.proved for query in evidence.queries] == [True] * 4 + [has_rrf] * 4


def test_a_stored_pipeline(client, built, index_name):
    if not vectors.has_plugin(client, "neural-search"):
        pytest.xfail("needs the neural-search plugin")
    papers, body = Reranker(client, built[1]), hybrid({"score-ranker-processor": {}})
    path = f"/_search/pipeline/{index_name}"
    client.transport.perform_request("PUT", path, body=body["search_pipeline"])
    named = papers.search(body["query"], search_pipeline=index_name)
    client.transport.perform_request("DELETE", path)
    assert list(map(repr, named)) == list(map(repr, papers.search(body)))


def test_a_pipeline_is_found_by_name_or_as_the_indexs_default(engine_url, built):
    """No published artifact can store a fusing pipeline, so a proxy does."""
    body = hybrid()

    def storing(call, forward):
        if call.path.startswith("/_search/pipeline/"):
            found = call.path.endswith("/mine")
            return Reply.of(
                {"mine": body["search_pipeline"]} if found else {}, 200 if found else 404
            )
        reply = forward(call)
        if (call.method, call.path) == ("GET", f"/{built[1]}"):
            described = reply.json()
            described[built[1]]["settings"]["index"]["search"] = {"default_pipeline": "mine"}
            return Reply.of(described)
        return reply

    with proxy(engine_url, storing) as front, connect(front.url) as client:
        papers = Reranker(client, built[1])
        inline = repr(papers.search(body))
        assert repr(papers.search(body["query"], search_pipeline="mine")) == inline
        assert repr(papers.search(body["query"])) == inline
        with pytest.raises(InputError, match="no search pipeline 'theirs'"):
            papers.search(body["query"], search_pipeline="theirs")


def test_a_fusion_that_is_not_the_engines_is_an_error(engine_url, built, legs):
    def fusing_otherwise(call, forward):
        lines = [json.loads(line) for line in call.body.splitlines()]
        lines = [{"query": NEAR} if "retriever" in line else line for line in lines]
        return forward(replace(call, body="".join(json.dumps(x) + "\n" for x in lines).encode()))

    error = pytest.raises(ParityError, match="is not the engine's: it scores")
    with proxy(engine_url, fusing_otherwise) as front, error:
        Reranker(connect(front.url), built[1]).search(rrf(legs))


def test_the_engine_is_asked_to_fuse_only_once(engine_url, built, legs):
    with proxy(engine_url) as front, connect(front.url) as client:
        papers = Reranker(client, built[1])
        papers.search(rrf(legs))
        assert any(b'"rrf"' in call.body for call in front.calls)
        front.calls.clear()
        papers.search(rrf(legs), "classic")
        assert not any(b'"rrf"' in call.body for call in front.calls)


def test_details_totals_and_aggregations(papers, legs):
    ranking = papers.search(
        rrf(legs),
        source=["year"],
        highlight={"fields": {"text": {}}},
        aggs={"years": {"value_count": {"field": "year"}}},
        track_total_hits=True,
    )
    other = first(legs.other, 20) if "knn" in legs.retriever else legs.other
    reply, matching = ranking.to_response(), {*legs.lexical("clipped"), *other}
    assert (
        reply["hits"]["total"]["value"] == reply["aggregations"]["years"]["value"] == len(matching)
    )
    for hit in ranking:
        assert hit.source == {"year": SOURCES[hit.id]["year"]}
        assert bool(hit.highlight) == (hit.id in legs.lexical("clipped"))


def test_a_post_filter_acts_on_a_retrievers_fused_list(papers, legs):
    fused = vectors.rrf([first(legs.lexical("clipped"), 20), first(legs.other, 20)])
    ranking = papers.search(rrf(legs), post_filter=RECENT, size=3)
    assert_is_top(ranking, recent(fused), size=3)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"sort": "year"}, UnsupportedError, "Drop sort"),
        ({"collapse": {"field": "year"}}, UnsupportedError, "Drop collapse"),
        ({"size": 30}, InputError, "rank_window_size must be at least"),
    ],
)
def test_what_a_fusion_cannot_take_gets_one_line(client, built, legs, options, error, words):
    with pytest.raises(error, match=words):
        Reranker(client, built[1]).search(rrf(legs), **options)


def test_a_window_is_not_exact(papers, legs):
    assert not papers.search(rrf(legs), window=30).exact


def test_a_report_gives_ranks_in_each_leg_and_what_survives(client, built, legs, tmp_path):
    fusion = rrf(legs)["retriever"]["rrf"] | {"normalizer": "minmax"}  # rrf would tie at the cut
    report = Reranker(client, built[1]).compare(
        {"q": {"retriever": {"linear": fusion}}}, ["clipped"]
    )
    (query,) = report.comparison.evidence.queries
    lists = {p: [[*legs.lexical(p)][:20], [*legs.other][:20]] for p in ("lucene", "clipped")}
    for document in query.documents:
        for column, policy in {"engine": "lucene", "clipped": "clipped"}.items():
            ranks = [
                leg.index(document.id) + 1 if document.id in leg else None for leg in lists[policy]
            ]
            for rank, place in zip(ranks, document.legs[column], strict=True):
                assert place.rank == rank
    tops = {p: [first(legs.lexical(p), 20), first(legs.other, 20)] for p in lists}
    fused = {p: vectors.min_max_sum(some, [1, 1]) for p, some in tops.items()}
    before, after = (sorted(f, key=lambda id: -f[id])[:10] for f in fused.values())
    survival = report.summary["clipped"].survival
    assert (
        survival.lexical_replaced
        == len({*lists["clipped"][0][:10]} - {*lists["lucene"][0][:10]})
        > 0
    )
    assert survival.fused_replaced == len({*after} - {*before}) > 0
    for format in ("terminal", "markdown"):
        assert "Rank in each leg" in report.render(format) and "survives" in report.render(format)
    report.save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json").comparison == report.comparison


def test_explain_gives_a_documents_terms_legs_and_fused_rank(papers, legs):
    lexical = legs.lexical("clipped")
    fused = vectors.rrf([first(lexical, 20), first(legs.other, 20)])
    id = [*lexical][4]
    found = papers.explain(rrf(legs), id, ["clipped"])
    assert found.places["clipped"].score == pytest.approx(fused[id])
    assert sum(term.contribution["clipped"] for term in found.terms) == pytest.approx(
        lexical[id], rel=1e-5
    )
    assert next(iter(found.legs.values()))["clipped"].rank == 5


def test_explain_finds_a_deep_rank_in_a_sum(client, papers, legs):
    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    expected = legs.lexical("classic")
    for id, score in first(legs.other, 20).items():
        expected[id] = expected.get(id, 0) + score
    id = sorted(expected, key=lambda id: -expected[id])[44]
    assert (
        papers.explain({"query": MATCH, "knn": KNN}, id, ["classic"]).places["classic"].rank == 45
    )


def test_a_knn_clause_is_a_constant_only_with_a_k_of_its_own(client, built, legs):
    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    papers, sized = Reranker(client, built[1]), {"knn": {"field": "vector", "query_vector": POINT}}
    clause = {
        "knn": {"vector": {"vector": POINT, "k": 20}} if vectors.is_opensearch(client) else KNN
    }
    expected = legs.lexical("classic")
    for id, score in first(legs.other, 20).items():
        expected[id] = expected.get(id, 0) + score
    assert_is_top(papers.search({"bool": {"should": [MATCH, clause]}}, "classic"), expected)
    with pytest.raises(UnsupportedError, match="Give it a k"):
        papers.search({"bool": {"should": [MATCH, sized]}})


@pytest.mark.parametrize(
    "clause", [{"match": {"meaning": "oak"}}, {"semantic": {"field": "meaning"}}]
)
def test_a_dense_semantic_field_is_never_part_of_an_exact_query(engine_url, built, clause):
    """Elastic does not publish the module, so a proxy adds such a field to the mapping."""

    def with_the_field(call, forward):
        reply = forward(call)
        if (call.method, call.path) != ("GET", f"/{built[1]}"):
            return reply
        described = reply.json()
        field = {"type": "semantic_text", "model_settings": {"task_type": "text_embedding"}}
        described[built[1]]["mappings"]["properties"]["meaning"] = field
        return Reply.of(described)

    with proxy(engine_url, with_the_field) as front, pytest.raises(UnsupportedError, match="a leg"):
        Reranker(connect(front.url), built[1]).search({"bool": {"should": [MATCH, clause]}})


def test_the_mean_leaves_a_vector_index_readable(client, built):
    """With OpenSearch 3.5's k-NN plugin, a scroll would not."""
    assert Reranker(client, built[1]).search(MATCH, "epsilon").mean_idf
    assert client.search(index=built[1])["hits"]["hits"][0]["_source"]
