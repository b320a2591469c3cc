"""Queries over fields of every usual type rank as their explanations do with the IDF swapped."""

import os
import uuid

import pytest
from opensearchpy import TransportError

from reranker import Reranker
from tests.support.brute_force import IDFS
from tests.support.by_hand import by_hand
from tests.support.typed_queries import TEXTS, TypedQueries, make_catalogue
from tests.support.vectors import is_opensearch

ROUNDS = int(os.environ.get("RERANKER_TEST_ROUNDS", "1"))
SEED = os.environ.get("RERANKER_TEST_SEED", "")
SIZE = 8


@pytest.fixture(scope="module", params=[1, 3], ids=["one-shard", "three-shards"])
def catalogue(request, client):
    name = make_catalogue(client, f"test-{uuid.uuid4().hex[:12]}", request.param)
    yield name
    client.indices.delete(index=name)


def explanations(client, index, query):
    """Of every match. The clauses that match nothing make each shard count their fields."""
    nowhere = [{"term": {field: "nowhere"}} for field in TEXTS]
    keywords = ["brand", "tag", "english.raw", *["flat.wood"] * is_opensearch(client)]
    nowhere += [
        {"span_term" if is_opensearch(client) else "term": {f: "nowhere"}} for f in keywords
    ]
    body = {"query": {"bool": {"should": [query, *nowhere]}}, "size": 200, "explain": True}
    reply = client.search(index=index, body=body, _source=False, search_type="dfs_query_then_fetch")
    return [hit["_explanation"] for hit in reply["hits"]["hits"]]


def assert_is_top(ranking, explained, policy):
    scores = (by_hand(one, lambda n, N: IDFS[policy](n, N, None)) for one in explained)
    expected = sorted(scores, reverse=True)[:SIZE]
    assert [hit.score for hit in ranking] == pytest.approx(expected, rel=2e-5, abs=2e-5)


def test_seeded_queries(client, catalogue):
    reranker, queries, exact = Reranker(client, catalogue), TypedQueries(f"{SEED}types"), 0
    for _ in range(40 * ROUNDS):
        query = queries.any()
        try:
            explained = explanations(client, catalogue, query)
        except TransportError:  # such as a prefix of a number
            continue
        for policy in "clipped", "classic", "raw":
            print(policy, {"query": query})
            if (ranking := reranker.search({"query": query}, policy, size=SIZE)).exact:
                assert_is_top(ranking, explained, policy)
                exact += 1
    assert exact > 100 * ROUNDS


def string(text, *fields):
    return {
        "query_string": {"query": text, "lenient": True} | ({"fields": fields} if fields else {})
    }


def test_a_wrong_rule_for_blended_counts_is_caught(client, catalogue, monkeypatch):
    """With our terms in the same search, the shards would pool just the counts that we expect."""

    def unblended(snapshot, blend):
        yield from ()
        return {term: snapshot.doc_freqs[term] for term in blend.terms}

    monkeypatch.setattr("reranker.topk.blending._by_rule", unblended)
    query = {"fuzzy": {"title": "rare1"}}
    ranking = Reranker(client, catalogue).search(query, size=SIZE)
    assert_is_top(ranking, explanations(client, catalogue, query), "clipped")


WEIGHED = {
    "a fuzzy keyword": {"multi_match": {"query": "oak", "fuzziness": 1, "fields": ["tag", "text"]}},
    "a fuzzy word in every field": string("oak oal~1"),
    "a signed range": string("oak +day:[2020-01-03 TO 2020-01-29] -stock:[1 TO 1]", "text"),
    "a regular expression": string("oak /rare[12]/", "text^2"),
    "a flattened key": string("oak fir", "text", "flat.wood"),
    "indexed prefixes": string("oak rare1* e*", "prefixes^2"),
    "indexed phrases": string('fir "oak elm"', "phrases"),
    "a pattern in every field": string("oak rare1*"),
}


@pytest.mark.parametrize("query", WEIGHED.values(), ids=WEIGHED)
@pytest.mark.parametrize("preference", [None, "_local"], ids=["term vectors", "probes"])
def test_the_proof_reads_few_of_the_matches(client, catalogue, query, preference):
    """Under `classic`, a clause whose terms we cannot weigh has all its matches read."""
    explained = explanations(client, catalogue, query)
    reranker = Reranker(client, catalogue, budget=len(explained) // 2)
    ranking = reranker.search(query, "classic", size=SIZE, preference=preference)
    assert_is_top(ranking, explained, "classic")


@pytest.mark.parametrize(
    "query",
    [
        string("(-oak oak) OR rare~ OR yew^0.5", "english"),  # oak is in hits, and cannot score
        {"multi_match": {"query": "rare1", "fields": ["tag", "alias"], "fuzziness": 1}},
        {"fuzzy": {"tag": {"value": "oak", "rewrite": "top_terms_3"}}},  # which blends nothing
        {
            "query_string": {
                "query": "prefixes:rar* r?re2",
                "rewrite": "scoring_boolean",
                "lenient": True,
            }
        },
    ],
)
def test_blended_counts_are_the_engines(client, catalogue, query):
    ranking = Reranker(client, catalogue).search(query, size=SIZE)
    assert_is_top(ranking, explanations(client, catalogue, query), "clipped")
