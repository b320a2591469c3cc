"""Real Elasticsearch output, and explanations that no engine here can make."""

import json
import math

import pytest

from reranker import InputError, LimitError, ParityError, UnsupportedError, rerank


def load(recordings, name):
    found = json.loads((recordings / f"{name}.json").read_text(encoding="utf-8"))
    return reply_of(found) if "description" in found else found


def reply_of(explanation):
    hit = {"_index": "i", "_id": "1", "_score": explanation["value"], "_explanation": explanation}
    return {"hits": {"hits": [hit]}}


def node(value, description, *details):
    return {"value": value, "description": description, "details": list(details)}


@pytest.fixture
def leaf(recordings):
    return load(recordings, "es8-explain-match")["explanation"]


@pytest.mark.parametrize("name", ["es7-explain-match", "es8-explain-match"])
def test_an_explain_response_passes_parity(recordings, name):
    response = load(recordings, name)
    assert rerank(response, "lucene")[0].score == 1.6943598
    assert rerank(response, "raw")[0].score == pytest.approx(2.2 * math.log(3) * 0.5555556)


def test_a_search_response_passes_parity_as_a_dict_or_as_json(recordings):
    response = load(recordings, "es8-search-match")
    for form in (response, json.dumps(response), json.dumps(response).encode()):
        best = rerank(form, "raw")[0]
        assert best.engine_score == 0.94581884
        assert best.score == pytest.approx(2.2 * math.log(3.5 / 2.5) * 0.4910714)


def test_older_files_with_bm25_are_refused_by_version(recordings):
    names = [path.stem for path in recordings.glob("es[56]-*.json") if "no-bm25" not in path.name]
    assert len(names) == 6
    for name in names:
        with pytest.raises(UnsupportedError, match="Elasticsearch 6 or older"):
            rerank(load(recordings, name), "raw")


def test_a_score_with_no_bm25_in_it_does_not_move(recordings):
    hit = rerank(load(recordings, "es5-tree-constant-score-no-bm25"), "raw")[0]
    assert hit.score == pytest.approx(2.0901651)


def test_a_vector_score_keeps_its_value(leaf):
    tree = node(0.75 + leaf["value"], "sum of:", node(0.75, "within top k documents"), leaf)
    expected = 0.75 + 2.2 * math.log(3) * 0.5555556
    assert rerank(reply_of(tree), "raw")[0].score == pytest.approx(expected)


@pytest.mark.parametrize(
    ("wrapper", "advice"),
    [
        ("rrf score: [0.03] computed for initial ranks [1, 2]", "lexical query alone"),
        ("arithmetic_mean combination of:", "lexical query alone"),
        ("a plugin's own node", "do not know how it combines"),
    ],
)
def test_a_node_that_hides_its_arithmetic_is_named(leaf, wrapper, advice):
    with pytest.raises(UnsupportedError, match=advice) as refusal:
        rerank(reply_of(node(0.03, wrapper, leaf)), "raw")
    assert wrapper in str(refusal.value)


def test_a_leaf_that_does_not_add_up_is_named_even_if_it_lost_a_dis_max(leaf):
    leaf["value"] *= 1.0001
    tree = node(9.0, "max of:", node(9.0, "ConstantScore(a:b)^9.0"), leaf)
    with pytest.raises(ParityError, match=r"hit '1'.*weight\(message:elasticsearch"):
        rerank(reply_of(tree), "raw")


def test_a_node_that_does_not_add_up_is_named(leaf):
    with pytest.raises(ParityError, match=r"max plus 0\.5 times"):
        rerank(reply_of(node(2.0, "max plus 0.5 times others of:", leaf)), "raw")


def test_a_score_that_is_not_its_explanations_is_refused(leaf):
    reply = reply_of(leaf)
    reply["hits"]["hits"][0]["_score"] = 0.9
    with pytest.raises(ParityError, match="pipeline"):
        rerank(reply, "lucene")


@pytest.mark.parametrize("description", ["sum of:", "max of:", "unknown"])
def test_a_very_deep_explanation_is_refused(leaf, description):
    for _ in range(100_000):
        leaf = node(leaf["value"], description, leaf)
    with pytest.raises(LimitError, match="nested more than 100"):
        rerank(reply_of(leaf), "raw")


@pytest.mark.parametrize(
    "response",
    [None, 3, "{", [], {}, {"responses": []}, {"hits": {"hits": [3]}}, reply_of({"value": 1})],
)
def test_what_is_no_response_is_refused(response):
    with pytest.raises(InputError):
        rerank(response, "raw")
