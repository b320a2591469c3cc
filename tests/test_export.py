"""What `export` gives is applied to a real engine, which must then give the policy's order."""

import json

import pytest
from msgspec.structs import replace

from reranker import InputError, Reranker, UnsupportedError
from reranker.cluster.connect import connect
from reranker.inputs.template import Template
from tests.support.brute_force import Rule, close
from tests.support.corpora import (
    RULES,
    Queries,
    brute_force,
    forest,
    has_factor,
    make_forest,
    make_index,
)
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
        expected = truth.ranking(query, RULES[policy])
        assert_engine_gives(response, [(id, export.scale * score, 0) for id, score, _ in expected])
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


TEMPLATE = {
    "multi_match": {"query": "{{query}}", "fields": ["title^2", "text"], "tie_breaker": 0.3}
}


@pytest.mark.parametrize("way", ["reindex", "clone", "in-place"])
@pytest.mark.parametrize("policy", ["clipped", "epsilon", "lucene(k1=2.0, b=0.2)"])
def test_every_way_gives_each_field_of_a_template_our_order(client, index_name, way, policy):
    """The title has a similarity of its own, with another k1 and b, and another mean IDF."""
    reranker = Reranker(client, make_forest(client, index_name, forest(200), shards=2))
    queries = [Template(TEMPLATE).fill(text) for text in ("oak rare3", "elm ash box", "half yew")]
    rankings = [reranker.search(query, policy, size=200) for query in queries]
    export = reranker.export(policy, template=TEMPLATE, way=way)
    assert "dfs_query_then_fetch" in export.notes[0]
    # With a factor of k1 + 1, the new k1 would scale the two fields unequally.
    native = policy.startswith("lucene") and not has_factor(client)
    assert ("scripted" not in str(export.steps)) == native
    assert any("_reindex" in step.path for step in export.steps) == (way == "reindex")
    applied(client, export)
    for query, ranking in zip(queries, rankings, strict=True):
        body = {"query": query}
        response = client.search(index=export.index, body=body, search_type="dfs_query_then_fetch")
        assert_engine_gives(response, [(hit.id, hit.score, 0) for hit in ranking])
    for index in {index_name, export.index}:
        client.index(index=index, body={"text": "still open to writes"}, routing="0")


@pytest.mark.parametrize("bonus", [False, True])
def test_plain_k1_and_b_are_native_wherever_that_keeps_the_order(client, index_name, bonus):
    reranker = Reranker(client, make_index(client, index_name, forest(200)))
    recent = {"range": {"year": {"gte": 1930}}}
    template = Template({"bool": {"must": TEMPLATE, "should" if bonus else "filter": recent}})
    policy, query = "lucene(k1=3.0, b=0.2)", template.fill("oak rare3")
    export = reranker.export(policy, template=template, way="clone")
    assert ("scripted" in str(export.steps)) == (bonus and has_factor(client))
    applied(client, export)
    ours = [
        (hit.id, export.scale * hit.score, 0) for hit in reranker.search(query, policy, size=200)
    ]
    assert_engine_gives(client.search(index=export.index, body={"query": query}), ours)


def test_a_change_in_place_can_be_undone(client, index_name):
    reranker = Reranker(client, make_forest(client, index_name, forest(60)))
    body = {"query": Template(TEMPLATE).fill("oak elm")}
    before = client.search(index=index_name, body=body)["hits"]
    export = reranker.export("clipped", template=TEMPLATE, way="in-place")
    applied(client, export)
    assert client.search(index=index_name, body=body)["hits"] != before
    undo = json.loads(export.notes[-1][export.notes[-1].index("{") :])
    close, change, reopen = export.steps
    applied(client, replace(export, steps=[close, replace(change, body=undo), reopen]))
    assert client.search(index=index_name, body=body)["hits"] == before


@pytest.mark.parametrize(
    ("policy", "options"),
    [('clipped(fields="title")', {}), ("clipped", {"fields": ["title"]})],
)
def test_a_field_that_is_not_covered_keeps_its_scores(client, index_name, policy, options):
    reranker = Reranker(client, make_forest(client, index_name, forest(200)))
    export = reranker.export(policy, template=TEMPLATE, **options)
    assert export.policy == 'clipped(fields="title")'
    applied(client, export)
    query = Template(TEMPLATE).fill("oak elm rare3")
    ours = [(hit.id, hit.score, 0) for hit in reranker.search(query, export.policy, size=200)]
    assert_engine_gives(client.search(index=export.index, body={"query": query}), ours)


@pytest.mark.parametrize(
    ("mapping", "query"),
    [
        ({"type": "search_as_you_type"}, {"multi_match": {"fields": ["title", "title._2gram"]}}),
        (
            {"type": "text", "index_phrases": True},
            {"multi_match": {"fields": ["title"], "type": "phrase"}},
        ),
    ],
)
def test_the_sub_fields_that_the_engine_makes_are_covered(client, index_name, mapping, query):
    titles = [
        "oak elm",
        "oak elm fir",
        "fir oak elm ash",
        "yew",
        "oak box",
        "ash yew",
        "bay",
        "box",
    ]
    documents = {str(at): {"title": title} for at, title in enumerate(titles)}
    reranker = Reranker(client, make_index(client, index_name, documents, {"title": mapping}))
    template = Template({"multi_match": query["multi_match"] | {"query": "{{query}}"}})
    export = reranker.export("atire", template=template)
    applied(client, export)
    ours = [(hit.id, hit.score, 0) for hit in reranker.search(template.fill("oak elm"), "atire")]
    response = client.search(index=export.index, body={"query": template.fill("oak elm")})
    assert_engine_gives(response, ours)


@pytest.mark.parametrize(
    ("policy", "title", "message"),
    [
        ("epsilon", {}, r"shares its similarity.*epsilon\(mean="),
        ('clipped(fields="text")', {}, "would also reach title"),
        ("clipped", {"similarity": "BM25"}, "names the built-in BM25"),
    ],
)
def test_what_needs_a_reindex_is_refused_without_one(client, index_name, policy, title, message):
    make_index(client, index_name, forest(60), {"title": {"type": "text"} | title})
    with pytest.raises(UnsupportedError, match=message):
        Reranker(client, index_name).export(policy, template=TEMPLATE, way="clone")
    assert Reranker(client, index_name).export(policy, template=TEMPLATE).steps


def test_a_clone_is_not_aimed_at_an_index_that_exists(client, index_name):
    for name in (index_name, f"{index_name}-clipped"):
        make_index(client, name, ["oak", "elm", "fir"])
    with pytest.raises(InputError, match="which exists"):
        Reranker(client, index_name).export("clipped", way="clone")


def test_new_boosts_alone_leave_the_index_as_it_is(client, forests):
    template = {"multi_match": {"query": "{{query}}", "fields": ["text^3"]}}
    export = Reranker(client, forests.one).export("lucene(k1=1.2, b=0.75)", template=template)
    assert (export.steps, export.index, export.template) == ([], forests.one, template)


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
    reads = {("POST", name) for name in ("_search", "_msearch", "_mtermvectors")}
    assert {call for call in endpoints if call[0] != "GET"} == reads
