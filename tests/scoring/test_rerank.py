"""`rerank` on what real engines send."""

import copy
import math
import random

import pytest

from reranker import InputError, ParityError, Reranker, UnsupportedError, rerank
from tests.support.brute_force import Rule, assert_same, close
from tests.support.by_hand import by_hand
from tests.support.corpora import WORDS, Queries, forest, has_factor, make_index
from tests.support.servers.plugin import runs_painless

SYNONYMS = {
    "filter": {"s": {"type": "synonym_graph", "synonyms": ["oak, yew", "elm, fir box"]}},
    "analyzer": {"synonyms": {"tokenizer": "whitespace", "filter": ["s"]}},
}
OAK = {"match": {"text": "oak"}}


def explained(client, index, query, size=50, **body):
    return client.search(index=index, body={"query": query, "explain": True, "size": size} | body)


@pytest.fixture(scope="module")
def odd_index(client):
    """Three shards with deleted documents, and a field of each unusual kind."""
    copies = ["plain", "no_norms", "no_freqs", "synonyms", "boolean", "dfr"]
    properties = {
        "text": {"type": "text", "analyzer": "whitespace", "copy_to": copies},
        "title": {"type": "text", "fields": {"whole": {"type": "keyword"}}},
        "plain": {"type": "text"},
        "no_norms": {"type": "text", "norms": False},
        "no_freqs": {"type": "text", "index_options": "docs"},
        "synonyms": {"type": "text", "analyzer": "whitespace", "search_analyzer": "synonyms"},
        "boolean": {"type": "text", "similarity": "boolean"},
        "dfr": {"type": "text", "similarity": "dfr"},
        "stars": {"type": "float"},
    }
    dfr = {"type": "DFR", "basic_model": "g", "after_effect": "l", "normalization": "h2"}
    name = f"test-odd-{random.randbytes(6).hex()}"
    make_index(client, name, forest(200), properties, 3, analysis=SYNONYMS, similarity={"dfr": dfr})
    for number in range(0, 200, 40):
        client.delete(index=name, id=f"d{number}")
    client.indices.refresh(index=name)
    yield name
    client.indices.delete(index=name)


def unusual_queries(client, seed):
    queries = Queries(seed)
    rng, text, fields = queries.rng, queries.words(2), ["plain", "title^2"]
    yield from ({"match": {f: text}} for f in ("no_norms", "no_freqs", "synonyms", "boolean"))
    for kind in ("cross_fields", "phrase_prefix", "bool_prefix", "most_fields"):
        yield {"multi_match": {"query": text, "fields": fields, "type": kind, "tie_breaker": 0.2}}
    yield {"match": {"text": {"query": text, "fuzziness": 1}}}
    yield {"fuzzy": {"text": rng.choice(["oal", "rare1x", "elms"])}}
    yield {"match_phrase": {"text": {"query": "oak elm", "slop": 3}}}
    yield {"match_phrase": {"synonyms": "oak ash"}}
    yield {
        "span_near": {"clauses": [{"span_term": {"text": w}} for w in ("oak", "ash")], "slop": 4}
    }
    yield {"query_string": {"query": f'({text}) AND "oak elm"~2 OR rare1*', "fields": fields}}
    yield {"simple_query_string": {"query": f"{text} | oal~1", "fields": ["no_*", "title"]}}
    yield {
        "more_like_this": {"fields": ["plain"], "like": text, "min_term_freq": 1, "min_doc_freq": 1}
    }
    yield {"bool": {"should": [{"term": {"title.whole": "oak pad1"}}, queries.match(0)]}}
    script = {"script_score": {"script": "doc['stars'].value"}}
    if runs_painless(client):
        yield {"function_score": {"query": queries.match(0), "functions": [script], "boost": 2}}
    if client.info()["version"]["number"][0] != "2":
        yield {"combined_fields": {"query": text, "fields": fields}}


def assert_as_by_hand(response):
    def raw(n, N):
        return math.log((N - n + 0.5) / (n + 0.5))

    hits = {hit["_id"]: hit for hit in response["hits"]["hits"]}
    ranking = rerank(response, "raw")
    assert [h.score for h in ranking] == close(
        [by_hand(hits[h.id]["_explanation"], raw) for h in ranking]
    )
    assert [(h.id, h.score) for h in rerank(response, "lucene")] == [
        (id, h["_score"]) for id, h in hits.items()
    ]


@pytest.mark.parametrize("seed", range(4))
def test_generated_queries_pass_parity_and_score_as_by_hand(any_client, client, odd_index, seed):
    queries = Queries(seed)
    generated = [queries.of(kind) for kind in Queries.KINDS * 2]
    for query in [*unusual_queries(client, seed), *generated]:
        print(query)
        assert_as_by_hand(explained(any_client, odd_index, query))


@pytest.mark.parametrize("policy", ["raw", "clipped", "epsilon", "classic", "lucene(k1=2)"])
def test_search_equals_reranking_every_match(client, odd_index, policy):
    reranker = Reranker(client, odd_index)
    for query in unusual_queries(client, policy):
        print(query)
        everything = reranker.search(query, policy, size=200, window=200)
        expected = [(hit.id, hit.score, hit.engine_score) for hit in everything]
        assert_same(reranker.search(query, policy), expected)


@pytest.mark.parametrize("mode", ["total", "multiply", "avg", "max", "min"])
def test_rescore_inside_and_outside_its_window(client, forests, mode):
    second = {
        "rescore_query": {"match": {"title": "oak fir"}},
        "query_weight": 0.7,
        "score_mode": mode,
    }
    rescore = {"window_size": 20, "query": second}
    assert_as_by_hand(explained(client, forests.one, OAK, rescore=rescore))


def test_indices_boost_and_index_wide_statistics(client, forests):
    old = forests.alias.replace("alias", "old")
    body = {"query": OAK, "explain": True, "size": 400, "indices_boost": [{old: 3}]}
    response = client.search(index=forests.alias, body=body, search_type="dfs_query_then_fetch")
    truth = forests.truth.scores(OAK, Rule("raw"))
    expected = {id: score * (3 if int(id[1:]) < 150 else 1) for id, score in truth.items()}
    assert {hit.id: hit.score for hit in rerank(response, "raw")} == close(expected)
    found = Reranker(client, forests.alias).search(OAK, "raw", size=400, indices_boost=[{old: 3}])
    assert {hit.id: hit.score for hit in found} == close(expected)


def test_the_response_is_left_alone_and_the_new_one_has_nothing_stale(client, forests):
    query = {"match": {"text": {"query": "oak box", "_name": "words"}}}
    response = explained(
        client, forests.one, query, sort=["_score"], highlight={"fields": {"text": {}}}
    )
    before = copy.deepcopy(response)
    ranking = rerank(response, "raw")
    again = ranking.to_response()
    assert response == before
    assert not ranking.exact
    assert [hit.rank for hit in ranking] == [*range(1, 51)]
    assert all(before["hits"]["hits"][hit.engine_rank - 1]["_id"] == hit.id for hit in ranking)
    assert [(h["_id"], h["_score"]) for h in again["hits"]["hits"]] == [
        (h.id, h.score) for h in ranking
    ]
    assert again["hits"]["hits"][0].keys() == {
        "_index",
        "_id",
        "_score",
        "_source",
        "highlight",
        "matched_queries",
    }
    assert (again["hits"]["total"], again["took"]) == (before["hits"]["total"], before["took"])
    assert ranking[-1] == ranking[48:][1]


def test_epsilon_asks_for_the_mean_only_when_a_term_needs_it(client, forests):
    assert rerank(explained(client, forests.one, {"match": {"text": "yew"}}), "epsilon")
    response, mean = explained(client, forests.one, OAK), forests.truth.mean["text"]
    for missing in (None, {"title": 1.0}):
        with pytest.raises(InputError, match=r"'text'.*'oak'.*mean_idf="):
            rerank(response, "epsilon", mean_idf=missing)
    truth = forests.truth.scores(OAK, Rule("epsilon"))
    for given in (mean, {"text": mean}):
        assert all(
            hit.score == close(truth[hit.id]) for hit in rerank(response, "epsilon", mean_idf=given)
        )


@pytest.mark.parametrize("search_type", ["query_then_fetch", "dfs_query_then_fetch"])
def test_a_response_without_explanations_needs_its_query(client, forests, search_type):
    query, reranker = {"match": {"text": " ".join(WORDS[:4])}}, Reranker(client, forests.five)
    rescore = {"window_size": 5, "query": {"rescore_query": {"match": {"title": "oak"}}}}
    for body in ({"query": query}, {"query": query, "from": 3, "rescore": rescore, "aggs": {}}):
        plain, full = (
            client.search(
                index=forests.five, body=body | {"explain": explain}, search_type=search_type
            )
            for explain in (False, True)
        )
        assert (
            reranker.rerank(plain, "epsilon", query=body)[:] == reranker.rerank(full, "epsilon")[:]
        )
    with pytest.raises(InputError, match="explain=True"):
        reranker.rerank(plain, "raw")
    with pytest.raises(ParityError, match="another query"):
        reranker.rerank(plain, "raw", query={"match": {"text": "oak pad1 pad2 pad3"}})


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"script_score": {"query": OAK, "script": {"source": "_score * 2"}}}, "script.*_score"),
        (
            {"function_score": {"query": OAK, "script_score": {"script": "Math.sqrt(_score)"}}},
            "script.*_score",
        ),
        ({"match": {"dfr": "oak"}}, r"dfr:oak.*not BM25"),
    ],
)
def test_what_an_explanation_cannot_determine_is_refused(client, odd_index, query, message):
    with pytest.raises(UnsupportedError, match=message):
        rerank(explained(client, odd_index, query), "raw")
    with pytest.raises(UnsupportedError, match=message.replace(".*_", ".*negative _")):
        Reranker(client, odd_index).search(query, "raw")


def test_a_join_that_hides_its_scores_is_refused(client, index_name):
    documents = {
        "p": {"kin": "parent"},
        "c": {"text": "oak", "kin": {"name": "child", "parent": "p"}},
    }
    properties = {"kin": {"type": "join", "relations": {"parent": "child"}}}
    make_index(client, index_name, documents, properties, routing=lambda id: "p")
    query = {"has_child": {"type": "child", "query": OAK, "score_mode": "max"}}
    with pytest.raises(UnsupportedError, match="join"):
        rerank(explained(client, index_name, query), "raw")


def test_what_needs_more_than_a_reply_says_so(client, forests):
    response = explained(client, forests.one, OAK)
    for policy in ("rank_bm25", "raw(lengths=exact)", "raw(unmatched=true)"):
        with pytest.raises(InputError, match="Reranker"):
            rerank(response, policy)
    with pytest.raises(InputError, match="track_scores"):
        rerank(explained(client, forests.one, OAK, sort=["year"]), "raw")


def test_a_response_from_another_index_is_refused(client, forests):
    with pytest.raises(ParityError, match="from that index"):
        Reranker(client, forests.five).rerank(explained(client, forests.one, OAK), "epsilon")


def test_a_users_function_is_a_policy(client, forests):
    def atire(n, N):
        return math.log(N / n)

    for query in (OAK, {"query_string": {"query": "oak yew", "default_field": "text"}}):
        ranking = Reranker(client, forests.one).search(query, atire)
        assert_same(ranking, forests.truth.ranking(query, Rule("atire")))


def test_a_field_name_may_hold_a_colon(client, index_name):
    texts = ["a:b oak", "oak elm", "oak fir", "yew"]
    documents = {str(at): {"dc:title": text} for at, text in enumerate(texts)}
    make_index(
        client, index_name, documents, {"dc:title": {"type": "text", "analyzer": "whitespace"}}
    )
    ranking = Reranker(client, index_name).search({"match": {"dc:title": "oak a:b"}}, "epsilon")
    idf, tf = math.log(3.5 / 1.5), 1 / (1 + 1.2 * (0.25 + 0.75 * 2 / 1.75))
    expected = (idf + 0.25 * idf * 3 / 5) * tf * (2.2 if has_factor(client) else 1)
    assert (ranking[0].id, ranking[0].score) == ("0", close(expected))
