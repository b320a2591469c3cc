"""Scoring by name: what it spares, and that it takes no reply on trust."""

import json

import pytest

from reranker import Reranker, UnsupportedError
from reranker.cluster.connect import connect
from reranker.query.tree import Bool, DisMax, Leaf, Wrapper
from reranker.topk.combination import Combination
from tests.support.brute_force import BruteForce, assert_same
from tests.support.corpora import RULES, has_factor, make_index
from tests.support.proxy import Reply, proxy

MATCH = {"match": {"text": "oak box rare3"}}
STARRED = {"function_score": {"query": MATCH, "field_value_factor": {"field": "stars"}}}
NAMED = "include_named_queries_score"
A, B, C = (Leaf("text", (word,)) for word in "abc")


def test_a_dis_max_takes_the_best_of_what_matches():
    tree = DisMax((Bool(should=(A, B)), C), tie_breaker=0.5)
    total = Combination(tree, {A: 0, B: 1, C: 2}).total
    assert total({0: 1, 1: 1, 2: 4}, (2, 3, 1)) == 5 + 0.5 * 4
    assert total({2: 4}, (2, 3, -1)) == -4
    assert total({}, (2, 3, 1)) == 0


def test_a_bool_that_does_not_match_hides_its_terms():
    both = Bool(must=(A, B))
    total = Combination(Bool(should=(both, C)), {A: 0, B: 1, C: 2, both: 3}).total
    assert total({0: 1, 2: 4}, (2, 3, 1, 1)) == 4
    assert total({0: 1, 1: 1, 2: 4, 3: 0}, (2, 3, 1, 1)) == 9


@pytest.mark.parametrize(
    ("mode", "expected"), [("multiply", -6), ("sum", 1), ("avg", 0.5), ("max", 3), ("min", -2)]
)
def test_a_function_meets_a_negative_score(mode, expected):
    tree = Wrapper("function_score", Bool(should=(A, C)), {"weight": 3, "boost_mode": mode})
    assert (
        Combination(tree, {A: 0, C: 1, tree: 2}).total({0: 1, 1: 4, 2: 3}, (2, -1, 1)) == expected
    )


def searches(calls):
    """Without those that read the index's version."""
    sent = (call for call in calls if call.path.endswith("search"))
    return [call for call in sent if b'"query"' in call.body]


@pytest.mark.parametrize(
    "body",
    [
        {"query": STARRED},
        {"query": MATCH, "sort": ["_score", "year"]},
        {"query": MATCH, "rescore": {"query": {"rescore_query": {"match": {"title": "oak box"}}}}},
        {"query": {"query_string": {"query": "oak box rare3", "fields": ["text", "title"]}}},
        {"query": {"simple_query_string": {"query": "oak, box rare3", "fields": ["text^2"]}}},
    ],
    ids=["function_score", "sort", "rescore", "query_string", "simple_query_string"],
)
def test_known_words_need_no_explanation_and_no_profile(engine_url, forests, monkeypatch, body):
    monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", 60)
    with proxy(engine_url) as front, connect(front.url) as client:
        reranker = Reranker(client, forests.one)
        first = reranker.search(body, "classic")
        assert not any(b'"profile"' in call.body for call in front.calls)
        front.calls.clear()
        assert list(reranker.search(body, "classic")) == list(first)
    assert 1 <= len(searches(front.calls)) <= 2  # a tie at the cut takes a second
    assert not any(b'"explain"' in call.body for call in front.calls)


@pytest.mark.parametrize("layout", ["one", "five"])
def test_a_batch_shares_its_searches_and_keeps_each_querys_names(engine_url, forests, layout):
    words = [f"rare{number} oak" for number in range(20)]
    queries = [{"match": {"text": {"query": text, "_name": text}}} for text in words]
    with proxy(engine_url) as front, connect(front.url) as client:
        reranker = Reranker(client, getattr(forests, layout))
        reranker.search(MATCH)
        front.calls.clear()
        rankings = reranker.search_many(queries, "classic")
    assert len(searches(front.calls)) <= 8
    for text, query, ranking in zip(words, queries, rankings, strict=True):
        assert_same(ranking, forests.truth.ranking(query, RULES["classic"]))
        assert all(
            hit["matched_queries"] == [text] for hit in ranking.to_response()["hits"]["hits"]
        )


def test_a_repeated_query_asks_at_once_for_the_hits_that_its_tie_needs(
    engine_url, client, index_name
):
    make_index(
        client, index_name, ["oak elm"] * 20 + ["oak elm fir"] * 20 + ["yew"] * 50 + ["ash"] * 200
    )
    with proxy(engine_url) as front, connect(front.url) as through:
        reranker, sizes = Reranker(through, index_name), []
        for _ in range(2):
            front.calls.clear()
            assert [int(hit.id) for hit in reranker.search("oak yew elm")] == [*range(10)]
            sizes.append([json.loads(c.body)["size"] for c in front.calls if NAMED in c.target])
    assert sizes[1] == [21] != sizes[0]


@pytest.mark.parametrize(("documents", "narrowed"), [(2_000, False), (16_000, True)])
def test_a_script_runs_on_a_shortlist_only_among_many_matches(
    engine_url, client, index_name, monkeypatch, documents, narrowed
):
    monkeypatch.undo()  # other tests have shortlists on any index
    rare = ["oak yew " + "pad " * length for length in range(30)]
    make_index(client, index_name, rare + ["oak", "oak", "elm"] * (documents // 3))
    with proxy(engine_url) as front, connect(front.url) as through:
        ranking = Reranker(through, index_name).search("oak yew", "raw", track_total_hits=False)
    assert [int(hit.id) for hit in ranking] == [*range(10)]
    scripted = next(json.loads(call.body) for call in front.calls if b"script_score" in call.body)
    assert ("filter" in scripted["query"]["bool"]["must"]["bool"]) == narrowed


def refused(call, forward):
    """As Elasticsearch 7 does."""
    if NAMED not in call.target:
        return forward(call)
    reason = f"request [{call.path}] contains unrecognized parameter: [{NAMED}]"
    return Reply.of({"error": {"type": "illegal_argument_exception", "reason": reason}}, 400)


def dropped(call, forward):
    call.target = call.target.replace(f"{NAMED}=true", "human=false")
    return forward(call)


def nameless(call, forward):
    """As under OpenSearch's document-level security."""
    reply = forward(call)
    reply.body = reply.body.replace(b'"matched_queries"', b'"something_else"')
    return reply


def corrupted(call, forward):
    """Every named score is a thousandth off, so their sums still hold."""
    reply = forward(call)
    if NAMED not in call.target or reply.status != 200:
        return reply
    found = json.loads(reply.body)
    for hit in (h for one in found.get("responses", [found]) for h in one["hits"]["hits"]):
        hit["matched_queries"] = {k: v * 1.001 for k, v in hit.get("matched_queries", {}).items()}
    return Reply.of(found)


@pytest.mark.parametrize("fault", [refused, dropped, nameless, corrupted])
@pytest.mark.parametrize("body", [{}, {"sort": ["_score", "year"]}])
def test_without_sound_names_the_hits_are_explained(engine_url, forests, fault, body):
    queries = [MATCH, STARRED]
    with proxy(engine_url, fault) as front, connect(front.url) as client:
        alone = [Reranker(client, forests.one).search(q, "classic", **body) for q in queries]
        batch = Reranker(client, forests.one).search_many(queries, "classic", **body)
    for query, ranking in zip(queries * 2, alone + batch, strict=True):
        expected = forests.truth.ranking(query, RULES["classic"])
        assert [hit.score for hit in ranking] == pytest.approx([row[1] for row in expected[:10]])


@pytest.mark.parametrize("policy", ["clipped", "clipped(k1=2)"])
def test_terms_that_are_not_the_querys_own_give_no_answer(engine_url, forests, policy):
    def other_words(call, forward):
        """The engine reads the user's text otherwise than we did, as after a reload."""
        if call.path.endswith("search"):
            call.body = call.body.replace(b"oak box rare3", b"elm yew")
        return forward(call)

    with proxy(engine_url, other_words) as front, connect(front.url) as client:
        reranker = Reranker(client, forests.one)
        with pytest.raises(UnsupportedError, match="disagree"):
            reranker.search(MATCH, policy)


def test_a_frequency_past_all_that_we_fit(client, index_name):
    texts = ["oak " * 300, "oak elm", "oak oak fir", "elm", "fir", "yew", "yew"]
    make_index(client, index_name, texts)
    documents = {str(at): {"text": text} for at, text in enumerate(texts)}
    truth, query = BruteForce(documents, ["text"], has_factor(client)), {"match": {"text": "oak"}}
    reranker = Reranker(client, index_name)
    for ranking in [reranker.search(query, "atire"), *reranker.search_many([query] * 2, "atire")]:
        assert_same(ranking, truth.ranking(query, RULES["atire"]))


@pytest.mark.parametrize("policy", ["clipped", "raw", "raw(k1=0)"])
@pytest.mark.parametrize("filtered", [False, True])
def test_unmatched_documents_are_counted_and_no_match_is_lost(client, forests, policy, filtered):
    """Beside a filter, a document may match with a score of 0."""
    years = {"range": {"year": {"lt": 1905}}}
    query = {"bool": {"should": {"match": {"text": "oak rare3"}}} | {"filter": [years] * filtered}}
    ranking = Reranker(client, forests.one).search(query, policy, size=30, unmatched=True)
    total = 20 if filtered else 400
    assert ranking.to_response()["hits"]["total"]["value"] == total
    assert len({hit.id for hit in ranking}) == min(total, 30)


@pytest.mark.parametrize("kind", ["query_string", "simple_query_string"])
@pytest.mark.parametrize("operator", ["or", "AND"])
@pytest.mark.parametrize(
    "words",
    ["The oaks, the elm.", " oak's  elm 1.5 ", "the", "oak and elm", "oak OR elm", "oak,elm"],
)
def test_a_string_of_plain_words_scores_as_the_engine_reads_it(
    client, index_name, kind, operator, words
):
    field = {"type": "text", "analyzer": "english"}
    texts = ["oak elm 1.5", "the oaks", "elm and oak's fir", "fir", "or elm", "yew", "1 5", "ash"]
    documents = {str(at): {"text": text, "title": texts[at - 1]} for at, text in enumerate(texts)}
    make_index(client, index_name, documents, {"text": field, "title": field})
    query = {kind: {"query": words, "fields": ["text", "title^2"], "default_operator": operator}}
    theirs = client.search(index=index_name, body={"query": query})["hits"]["hits"]
    ours = Reranker(client, index_name).search(query, "lucene(k1=1.2)")  # only our tree is sent
    assert {hit.id: hit.score for hit in ours} == pytest.approx(
        {hit["_id"]: hit["_score"] for hit in theirs}
    )


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("operator", ["or", "and"])
@pytest.mark.parametrize(
    ("words", "profiled"),
    [
        ("Car", False),
        ("🚗 red CAR car", False),
        ("the big apple car", False),  # several words become a group
        ("ny car", True),  # a word becomes several
        ("new york car", True),
    ],
)
def test_synonyms_score_as_the_engine_reads_them(
    engine_url, client, index_name, shards, operator, words, profiled
):
    rules = ["car, auto", "ny, new york", "big apple => city, town"]
    analysis = {
        "filter": {"rules": {"type": "synonym_graph", "synonyms": rules}},
        "analyzer": {"rules": {"tokenizer": "whitespace", "filter": ["lowercase", "rules"]}},
    }
    field = {"type": "text", "analyzer": "whitespace", "search_analyzer": "rules"}
    texts = ["🚗 red car auto", "auto new york", "the city town car", "ny auto", "red", "the town"]
    make_index(client, index_name, texts * 8, {"text": field}, shards, analysis=analysis)
    match = {"match": {"text": {"query": words, "operator": operator}}}
    fuzzy = {"bool": {"should": [match, {"fuzzy": {"text": "rex"}}]}}
    with proxy(engine_url) as front, connect(front.url) as through:
        reranker = Reranker(through, index_name)
        ours = reranker.search(match, "lucene(k1=1.2)", size=48)
        assert any(b'"profile"' in call.body for call in front.calls) == profiled
        beside_fuzzy = reranker.search(fuzzy, "clipped", size=48)
    for query, ranking in (match, ours), (fuzzy, beside_fuzzy):
        body = {"query": query, "size": 48}
        theirs = client.search(index=index_name, body=body, search_type="dfs_query_then_fetch")
        assert {hit.id: hit.engine_score for hit in ranking} == pytest.approx(
            {hit["_id"]: hit["_score"] for hit in theirs["hits"]["hits"]}
        )
