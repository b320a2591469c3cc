"""A shard that can rule a clause out still counts: shards and indices rank as one shard does."""

import os
import uuid

import pytest

from reranker import Reranker
from reranker.cluster.connect import connect
from tests.support import services
from tests.support.brute_force import IDFS
from tests.support.by_hand import by_hand
from tests.support.lopsided import DOCUMENTS, LopsidedQueries, make_lopsided
from tests.support.proxy import proxy

ROUNDS = int(os.environ.get("RERANKER_TEST_ROUNDS", "1"))
SEED = os.environ.get("RERANKER_TEST_SEED", "")
SIZE = 6


@pytest.fixture(scope="module")
def indices(client):
    name = f"test-{uuid.uuid4().hex[:12]}"
    made = [make_lopsided(client, f"{name}-one"), make_lopsided(client, f"{name}-3", shards=3)]
    for part in range(3):
        own = {id: source for id, source in DOCUMENTS.items() if source["part"] == part}
        made.append(make_lopsided(client, f"{name}-part{part}", own))
    yield {"one": made[0], "shards": made[1], "indices": f"{name}-part*"}
    client.indices.delete(index=",".join(made))


def scores_on_one_shard(client, indices, query, policy):
    body = {"query": query, "size": len(DOCUMENTS), "explain": True, "_source": False}
    return {
        hit["_id"]: by_hand(hit["_explanation"], lambda n, N: IDFS[policy](n, N, None))
        for hit in client.search(index=indices["one"], body=body)["hits"]["hits"]
    }


def assert_is_top(ranking, scores):
    ours = pytest.approx([hit.score for hit in ranking], rel=2e-5, abs=2e-5)
    assert sorted(scores.values(), reverse=True)[:SIZE] == ours
    assert [scores[hit.id] for hit in ranking] == ours


TYPOS = {"query": "oak walnot", "fuzziness": 1}
NEEDING_A_RARE_WORD = [
    {"match": {"text": TYPOS | {"operator": "and"}}},
    {"match": {"text": TYPOS | {"minimum_should_match": 2}}},
    {"multi_match": TYPOS | {"operator": "and", "fields": ["text", "tag"]}},
    {"query_string": {"query": "+oak +walnot~1", "fields": ["text"]}},
    {"query_string": {"query": "(oak~1 AND walnot~1) birch", "fields": ["text"]}},
    {"query_string": {"query": '+"oak pad" +walnot~1', "fields": ["phrases"]}},
    {"query_string": {"query": "+yew +day:[2021-01-01 TO 2021-12-31]", "fields": ["syn"]}},
    {"query_string": {"query": "+tag:spruce~1 +day:[2021-01-01 TO 2021-12-31]"}},
    {"query_string": {"query": "+text:?alnut +prefixes:oak*", "rewrite": "scoring_boolean"}},
    {"query_string": {"query": "+birch (sprucx~1 AND note:hickory)", "fields": ["text"]}},
    {"query_string": {"query": '+yew~1 (phrases:"yew pad" AND part:1)', "fields": ["phrases"]}},
    {"match_phrase_prefix": {"text": "oak waln"}},
    {"match_phrase_prefix": {"syn": "yew waln"}},
]


@pytest.mark.parametrize("split", ["shards", "indices"])
@pytest.mark.parametrize("query", NEEDING_A_RARE_WORD)
@pytest.mark.parametrize("window", [None, len(DOCUMENTS)])
def test_a_saturated_term_keeps_its_count(client, indices, split, query, window):
    ranking = Reranker(client, indices[split]).search(query, size=SIZE, window=window)
    assert ranking.exact == (window is None) and len(ranking)
    assert_is_top(ranking, scores_on_one_shard(client, indices, query, "clipped"))


def test_fuzzy_words_are_counted_where_profile_is_forbidden(engine_url, client, indices):
    query = NEEDING_A_RARE_WORD[0]
    with proxy(engine_url, services.no_profile) as front, connect(front.url) as limited:
        ranking = Reranker(limited, indices["shards"]).search(query, size=SIZE)
    assert ranking.exact
    assert_is_top(ranking, scores_on_one_shard(client, indices, query, "clipped"))


@pytest.mark.parametrize(("words", "exact"), [("+oak +walnot~1", False), ("oak walnot~1", True)])
def test_a_whole_clause_is_exact_only_if_all_shards_counted(
    client, indices, monkeypatch, words, exact
):
    monkeypatch.setattr("reranker.stats.consistency.LEAF_LIMITS", [0])
    query = {"query_string": {"query": words, "fields": ["text"]}}
    reranker = Reranker(client, indices["shards"])
    assert reranker.search(query).exact == exact
    assert reranker.compare([query], ["clipped"]).comparison.evidence.queries[0].provable == exact


@pytest.mark.parametrize("split", ["shards", "indices"])
@pytest.mark.parametrize("turn", range(ROUNDS))
def test_seeded_queries(client, indices, split, turn):
    reranker, queries = Reranker(client, indices[split]), LopsidedQueries(f"{SEED}{split}{turn}")
    exact = 0
    for query in (queries.any() for _ in range(30)):
        for policy in "clipped", "classic", "raw":
            print(policy, {"query": query})
            if (ranking := reranker.search(query, policy, size=SIZE)).exact:
                assert_is_top(ranking, scores_on_one_shard(client, indices, query, policy))
                exact += 1
    assert exact > 75
