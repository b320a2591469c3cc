"""A body becomes one tree, and the tree the same body. No engine."""

import base64
import json

import pytest

from reranker import InputError, LimitError, UnsupportedError
from reranker.query.body import BUDGET, Search, SortKey, is_template
from reranker.query.parser import parse
from reranker.query.tree import Constant, Text, Wrapper, to_dsl, walk
from tests.support.brute_force import BruteForce, Rule
from tests.support.corpora import Queries, forest

OAK = {"match": {"text": "oak"}}


def search(query, **options):
    return Search.of(query, options, None, None, BUDGET)


def texts(clause, **options):
    return [node.body for node in walk(parse(clause), **options) if isinstance(node, Text)]


@pytest.mark.parametrize("kind", Queries.KINDS)
def test_a_tree_is_written_back_as_a_query_that_scores_the_same(kind):
    truth, queries = BruteForce(forest(30), ["text", "title"], factored=False), Queries(kind)
    for _ in range(5):
        query = queries.of(kind)
        assert truth.scores(to_dsl(parse(query)), Rule("raw")) == truth.scores(query, Rule("raw"))


def test_the_walker_tells_what_scores_from_what_selects():
    elm, fir = {"match": {"text": "elm"}}, {"match": {"text": "fir"}}
    query = {"bool": {"must": OAK, "filter": [elm], "should": {"constant_score": {"filter": fir}}}}
    assert texts(query) == [OAK["match"]]
    assert texts(query, filters=True) == [OAK["match"], elm["match"], fir["match"]]


@pytest.mark.parametrize(
    ("kind", "options", "scores", "scripted"),
    [
        ("function_score", {"weight": 2}, True, False),
        ("function_score", {"weight": 2, "boost_mode": "replace"}, False, False),
        ("function_score", {"functions": [], "boost_mode": "replace"}, True, False),
        (
            "function_score",
            {"script_score": {"script": "_score"}, "boost_mode": "replace"},
            True,
            True,
        ),
        (
            "function_score",
            {"functions": [{"script_score": {"script": "doc.my_score"}}]},
            True,
            False,
        ),
        ("script_score", {"script": {"source": "doc['stars'].value"}}, False, False),
        ("script_score", {"script": {"id": "stored"}}, True, True),
        ("nested", {"path": "parts"}, True, False),
        ("nested", {"path": "parts", "score_mode": "none"}, False, False),
        ("has_child", {"type": "part"}, False, False),
    ],
)
def test_a_wrapper_knows_whether_its_childs_score_counts(kind, options, scores, scripted):
    node = parse({kind: options | {"query": OAK}})
    assert isinstance(node, Wrapper)
    assert (node.scores, node.scripted) == (scores, scripted)


@pytest.mark.parametrize(
    ("clause", "kind"),
    [
        ({"terms": {"tag": ["rewrite", "inner_hits"]}}, Constant),
        ({"prefix": {"rewrite": "rewrite"}}, Constant),
        ({"prefix": {"text": {"value": "oa", "rewrite": "scoring_boolean"}}}, Text),
        ({"a_plugins_query": {}}, Text),
        ({"wrapper": {"query": base64.b64encode(json.dumps(OAK).encode()).decode()}}, Text),
    ],
)
def test_structure_and_not_wording_says_what_a_clause_is(clause, kind):
    assert type(parse(clause)) is kind


@pytest.mark.parametrize(
    "clause",
    [
        {},
        {"match": "oak"},
        OAK | {"term": {}},
        {"bool": {"should": [OAK, 3]}},
        {"bool": {"boost": -1}},
        {"dis_max": {"queries": [OAK], "tie_breaker": "much"}},
        {"boosting": {"positive": OAK}},
        {"nested": {"path": "parts"}},
        {"function_score": {"script_score": "doc.x"}},
        {"wrapper": {"query": "?"}},
    ],
)
def test_a_malformed_clause_is_an_input_error(clause):
    with pytest.raises(InputError):
        parse(clause)


def test_a_body_is_sorted_into_its_parts():
    sort = [{"stock": {"order": "desc"}}, "_score", "serial"]
    found = search(
        {"query": OAK, "sort": sort, "from": 5, "aggregations": {}}, size=3, source=False
    )
    assert found.sort == (SortKey("stock", True), SortKey("_score", True), SortKey("serial", False))
    assert (found.offset, found.end, found.details) == (5, 8, {"_source": False})
    assert not found.by_score_alone
    assert search(OAK, sort="_score").by_score_alone


def test_a_lone_key_of_a_body_is_no_clause():
    assert to_dsl(search({"size": 3}).query) == {"match_all": {}}
    standard = {"query": OAK, "filter": {"term": {"stock": 1}}, "min_score": 2}
    found = search({"retriever": {"standard": standard}})
    assert to_dsl(found.query) == {"bool": {"must": [OAK], "filter": [standard["filter"]]}}
    assert found.min_score == 2
    assert is_template({"id": "shop", "params": {}}) and not is_template({"ids": {"values": []}})


def test_a_min_score_at_the_top_of_the_query_is_the_bodys():
    found = search({"function_score": {"query": OAK, "weight": 2, "min_score": 3}}, min_score=1)
    assert (found.min_score, found.query.options) == (3, {"weight": 2})


def test_what_is_past_a_limit_or_hides_its_scores_is_refused():
    deep = OAK
    for _ in range(60):
        deep = {"bool": {"must": deep}}
    with pytest.raises(LimitError, match="100 levels"):
        search(deep)
    with pytest.raises(UnsupportedError, match="learning_to_rank"):
        search(OAK, rescore={"learning_to_rank": {"model_id": "m"}})
