"""What `export` gives is applied to a real engine, which must then give the policy's order."""

import pytest

from reranker import Reranker, UnsupportedError
from reranker.cluster.connect import connect
from tests.support.brute_force import Rule, close
from tests.support.corpora import RULES, Queries, brute_force, forest, make_forest, make_index
from tests.support.proxy import proxy


def applied(client, export):
    return [client.transport.perform_request(s.method, s.path, body=s.body) for s in export.steps]


def assert_engine_gives(response, expected, shift=0.0):
    hits, scores = response["hits"]["hits"], {id: score for id, score, _ in expected}
    near = pytest.approx(
        [score for _, score, _ in expected[: len(hits)]], abs=1e-5 * (1 + shift), rel=1e-5
    )
    assert len(hits) == min(10, len(expected))
    assert [hit["_score"] - shift for hit in hits] == near
    assert [scores[hit["_id"]] for hit in hits] == near


@pytest.mark.parametrize("policy", [p for p in RULES if "raw" not in p and "exact" not in p])
def test_a_similarity_gives_our_order(client, index_name, policy):
    documents = forest(200)
    reranker, truth = (
        Reranker(client, make_forest(client, index_name, documents)),
        brute_force(client, documents),
    )
    export = reranker.export(policy)
    applied(client, export)
    for text in ("oak", "oak rare3", "elm ash box box", "half yew"):
        query = {"match": {"text": text}}
        response = client.search(index=export.steps[0].path[1:], body={"query": query})
        assert_engine_gives(response, truth.ranking(query, RULES[policy]))
    if policy == "clipped":  # all score 0 here, so the engine's own order must survive
        response = client.search(
            index=export.steps[0].path[1:], body={"query": {"match": {"text": "oak elm"}}}
        )
        engine = truth.scores({"match": {"text": "oak elm"}}, Rule("lucene"))
        assert [engine[hit["_id"]] for hit in response["hits"]["hits"]] == close(
            sorted(engine.values())[:-11:-1]
        )


@pytest.mark.parametrize("policy", RULES)
def test_a_weighted_query_gives_our_order(client, forests, policy):
    reranker, queries = Reranker(client, forests.five), Queries(policy)
    for kind in ("match", "match", "multi_match", "phrase"):
        query = queries.of(kind)
        export = reranker.export(policy, query)
        assert_engine_gives(
            applied(client, export)[0], forests.truth.ranking(query, RULES[policy]), export.shift
        )


def test_a_preset_is_deployed_as_a_query(client, forests):
    reranker = Reranker(client, forests.one)
    for policy in ("rank_bm25", "raw(unmatched=true)"):
        export = reranker.export(policy, "oak rare3")
        ours = [(hit.id, hit.score, 0) for hit in reranker.search("oak rare3", policy, size=400)]
        assert_engine_gives(applied(client, export)[0], ours, export.shift)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("raw", "may not score below zero.*--query"),
        ("rank_bm25", r"--query.*nearest similarity is 'rank_bm25\(lengths=stored"),
        (lambda n, N: 1, "Python function.*--query"),
    ],
)
def test_what_a_similarity_cannot_express_is_named(client, forests, policy, message):
    with pytest.raises(UnsupportedError, match=message):
        Reranker(client, forests.one).export(policy)


def test_a_negative_epsilon_has_no_similarity(client, index_name):
    reranker = Reranker(client, make_index(client, index_name, ["oak oak elm", "oak fir ash"]))
    with pytest.raises(UnsupportedError, match="negative"):
        reranker.export("epsilon")


def test_a_query_that_cannot_be_weighted_is_refused(client, forests):
    with pytest.raises(UnsupportedError, match="token count"):
        Reranker(client, forests.foreign).export("clipped(b=0.3)", "yew")


def test_nothing_but_index_writes(engine_url, forests):
    with proxy(engine_url) as front, connect(front.url) as client:
        reranker = Reranker(client, forests.five)
        reranker.export("epsilon")
        reranker.export("rank_bm25", "oak")
        reranker.audit()
        reranker.compare("oak yew", ["rank_bm25"], documents=["d1"])
        reranker.sweep({"1": "oak", "2": "elm"}, {"1": {"d1": 1}, "2": {"d2": 1}})
    endpoints = {(call.method, call.path.rpartition("/")[2]) for call in front.calls}
    reads = {("POST", name) for name in ("_search", "_msearch", "_mtermvectors", "scroll")}
    assert {call for call in endpoints if call[0] != "GET"} == reads | {("DELETE", "scroll")}
