"""Elasticsearch's own replies about made-up documents, so that its wording is tested everywhere.

`python -m tests.test_elasticsearch_replies URL` records a server's.
"""

import json
import sys
from pathlib import Path

import pytest

from reranker import EngineError, rerank
from reranker.cluster.connect import connect
from reranker.cluster.replies import complete
from tests.support.brute_force import BruteForce
from tests.support.corpora import RULES, make_index

FOLDER = Path(__file__).with_name("elasticsearch-replies")
TEXTS = ["oak elm oak", "oak yew", "elm oak fir fir", "oak", "yew elm ash oak elm", "ash fir"]
DOCUMENTS = {
    str(n): {"text": text, "title": TEXTS[n - 1][:7], "stars": 1 + n / 2, "vector": [n, 1]}
    for n, text in enumerate(TEXTS)
}
MATCH = {"match": {"text": "oak elm"}}
STARRED = {"range": {"stars": {"gte": 2}}}
QUERIES = {
    "match": MATCH,
    "phrase": {"match_phrase": {"text": {"query": "oak elm", "boost": 2}}},
    "bool": {"bool": {"must": MATCH, "should": {"prefix": {"text": "ye"}}, "filter": STARRED}},
    "multi_match": {
        "multi_match": {"query": "oak yew", "fields": ["text", "title^3"], "tie_breaker": 0.3}
    },
    "boosting": {"boosting": {"positive": MATCH, "negative": STARRED, "negative_boost": 0.25}},
    "function_score": {
        "function_score": {"query": MATCH, "field_value_factor": {"field": "stars"}}
    },
}
BODIES = {name: {"query": query} for name, query in QUERIES.items()} | {
    "knn": {"query": MATCH, "knn": {"field": "vector", "query_vector": [2, 1], "k": 6}}
}
REFUSED = {
    "no index": ("absent", {}, "There is no index 'absent'"),
    "bad value": ("replies", {"query": {"term": {"stars": "x"}}}, 'For input string: "x"'),
    "bad clause": ("replies", {"query": {"mtach": {}}}, r"unknown query \[mtach\]"),
}


@pytest.fixture(params=["8", "9"])
def replies(request):
    return json.loads((FOLDER / f"{request.param}.json").read_text())


@pytest.mark.parametrize("policy", ["lucene", "raw", "clipped", "classic", "raw(k1=0.5, b=0.2)"])
@pytest.mark.parametrize("name", BODIES)
def test_a_reply_is_rescored_as_the_brute_force_scores(replies, name, policy):
    truth = BruteForce(DOCUMENTS, ["text", "title"], factored=True)
    scores = truth.scores(BODIES[name]["query"], RULES[policy])
    if name == "knn":
        scores = {id: scores.get(id, 0) + 1 / (1 + (int(id) - 2) ** 2) for id in DOCUMENTS}
    ranking = rerank(replies[name], policy)
    assert len(ranking) == min(len(scores), 3)
    assert [h.score for h in ranking] == pytest.approx([scores[h.id] for h in ranking], abs=1e-5)


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_is_one_line_with_its_cause(replies, name):
    index, _, words = REFUSED[name]
    with pytest.raises(EngineError, match=words):
        complete(replies[name], index)


def record(client):
    title = {"type": "text", "analyzer": "whitespace"}
    vector = {"type": "dense_vector", "similarity": "l2_norm", "index_options": {"type": "flat"}}
    make_index(client, "replies", DOCUMENTS, {"title": title, "vector": vector})
    options = {"explain": True, "size": 3, "_source": False}
    found = {name: client.search(index="replies", body=b | options) for name, b in BODIES.items()}
    for name, (index, body, _) in REFUSED.items():
        found[name] = client.search(index=index, body=body, ignore=[400, 404])
    client.indices.delete(index="replies")
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(reply)}" for name, reply in found.items())
    (FOLDER / f"{client.info()['version']['number'][0]}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record(connect(sys.argv[1]))
