"""Short fuzzy words in a dense vocabulary: each shard keeps 50 terms of its own for each.

All shards' terms together pass the engine's limit on clauses, though the user's query does not.
"""

import os
import random
import uuid
from itertools import product

import pytest

from reranker import Reranker
from tests.support.brute_force import IDFS
from tests.support.by_hand import by_hand
from tests.support.corpora import make_index
from tests.support.twins import mean_idf, texts_of

ROUNDS = int(os.environ.get("RERANKER_TEST_ROUNDS", "1"))
SEED = os.environ.get("RERANKER_TEST_SEED", "")
WORDS = ["".join(word) for length in (2, 3, 4) for word in product("abcdefghijkl", repeat=length)]
SATURATED = ["ab", "cde", "fghi"]
SIZE = 5


def _documents():
    rng = random.Random(0)
    common, documents = rng.sample(WORDS, 40), {}
    for number in range(300):
        text = [*rng.sample(WORDS, rng.randint(2, 12)), *rng.choices(common, k=3)]
        text += [word for word in SATURATED * 2 if rng.random() < 0.5]
        documents[str(number)] = {"text": " ".join(text)}
        if number % 10:  # so that N tells the fields apart
            documents[str(number)]["title"] = " ".join(rng.sample(WORDS, 6) + text[-1:])
    return documents


DOCUMENTS = _documents()
MEANS = {len(t): mean_idf(t) for t in (texts_of(DOCUMENTS, f) for f in ("title", "text"))}


@pytest.fixture(scope="module", params=[1, 4], ids=["one-shard", "four-shards"])
def dense(request, client):
    title = {"title": {"type": "text", "analyzer": "whitespace"}}
    name = make_index(client, f"test-{uuid.uuid4().hex[:12]}", DOCUMENTS, title, request.param)
    yield name
    client.indices.delete(index=name)


def in_both_fields(words, **options):
    return {"query": " ".join(words), "fields": ["title^2", "text"]} | options


KINDS = {
    "by field": lambda words: {"multi_match": in_both_fields(words, fuzziness=2)},
    "summed": lambda words: {
        "multi_match": in_both_fields(
            words, fuzziness=2, type="most_fields", minimum_should_match=2
        )
    },
    "in every field": lambda words: {"multi_match": {"query": " ".join(words), "fuzziness": 2}},
    "query string": lambda words: {"query_string": in_both_fields(f"{w}~2" for w in words)},
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_top_is_proved_without_reading_every_match(client, dense, kind):
    rng = random.Random(f"{SEED}{kind}")
    for _ in range(ROUNDS):
        query = KINDS[kind]([*rng.sample(SATURATED, 2), *rng.sample(WORDS[144:1872], 3)])
        body = {"query": query, "size": len(DOCUMENTS), "explain": True, "_source": False}
        hits = client.search(index=dense, body=body, search_type="dfs_query_then_fetch")["hits"]
        reranker = Reranker(client, dense, budget=len(hits["hits"]) * 2 // 3)
        for policy in "clipped", "epsilon", "classic":
            print(policy, query)
            scores = {
                hit["_id"]: by_hand(hit["_explanation"], lambda n, N, p=policy: idf(p, n, N))
                for hit in hits["hits"]
            }
            ranking = reranker.search(query, policy, size=SIZE)
            ours = pytest.approx([hit.score for hit in ranking], rel=1e-5)
            assert sorted(scores.values(), reverse=True)[:SIZE] == ours
            assert [scores[hit.id] for hit in ranking] == ours
            assert ranking.exact
            assert ranking.to_response()["hits"]["total"] == hits["total"]


def idf(policy, n, N):
    return IDFS[policy](n, N, MEANS[N])
