import pytest

from reranker.serve.searches import is_ranked

MATCH = {"match": {"text": "oak"}}
RANGE = {"range": {"at": {"gte": 1}}}
NESTED = {"path": "parts", "query": MATCH, "score_mode": "none"}


def by_script(source):
    return {"query": MATCH, "sort": {"_script": {"type": "number", "script": {"source": source}}}}


@pytest.mark.parametrize(
    "body",
    [
        {"query": MATCH},
        {"query": {"bool": {"filter": RANGE, "should": {"dis_max": {"queries": [RANGE, MATCH]}}}}},
        {"query": {"prefix": {"text": {"value": "o", "rewrite": "scoring_boolean"}}}},
        {"query": RANGE, "rescore": {"query": {"rescore_query": MATCH}}},
        {"query": MATCH, "size": 0, "min_score": 1},
        {"query": MATCH, "sort": ["at", {"_score": "asc"}]},
        {"query": {"nested": NESTED | {"inner_hits": {}}}},
        {"query": {"a_plugins_query": {}}},
        {"query": {"bool": {"must": "not a clause"}}},
        by_script("_score * 2"),
    ],
)
def test_a_search_that_bm25_may_order_is_ranked(body):
    assert is_ranked(body)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"query": MATCH, "size": "0"},
        {"query": MATCH, "sort": "at"},
        {"query": {"bool": {"must": RANGE, "filter": MATCH, "must_not": MATCH}}},
        {
            "query": {
                "function_score": {"query": MATCH, "random_score": {}, "boost_mode": "replace"}
            }
        },
        {"query": {"nested": NESTED}},
        {"query": {"knn": {"vector": {"vector": [1, 0], "k": 3}}}},
        {"query": {"bool": {"must": "not a clause"}}, "sort": "at"},
        by_script("doc['review_score'].value"),
    ],
)
def test_any_other_passes_through(body):
    assert not is_ranked(body)
