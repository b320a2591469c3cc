"""Every node of an explanation is checked. The explanations are made here, by hand arithmetic."""

import copy
import math

import pytest

from reranker import ParityError, rerank


def node(value, description, *details):
    return {"value": value, "description": description, "details": list(details)}


def idf(n):
    counts = (
        node(n, "n, number of documents containing term"),
        node(100, "N, total number of documents with field"),
    )
    return node(
        math.log(101 / (n + 0.5)),
        "idf, computed as log(1 + (N - n + 0.5) / (n + 0.5)) from:",
        *counts,
    )


def leaf(text, *counts, freq=2.0):
    idfs = [*map(idf, counts)]
    whole = (
        idfs[0] if len(idfs) == 1 else node(sum(i["value"] for i in idfs), "idf, sum of:", *idfs)
    )
    inputs = {"freq": freq, "k1": 1.2, "b": 0.75, "dl": 12.0, "avgdl": 9.5}
    tf = node(
        freq / (freq + 1.2 * (0.25 + 0.75 * 12 / 9.5)),
        "tf, computed as freq / (freq + k1 * (1 - b + b * dl / avgdl)) from:",
        *(node(value, name) for name, value in inputs.items()),
    )
    score = 2.2 * whole["value"] * tf["value"]
    formula = node(
        score,
        f"score(freq={freq}), computed as boost * idf * tf from:",
        node(2.2, "boost"),
        whole,
        tf,
    )
    return node(score, f"weight(text:{text} in 0) [PerFieldSimilarity], result of:", formula)


def summed(*details):
    return node(sum(detail["value"] for detail in details), "sum of:", *details)


def explanation():
    oak, elm = summed(leaf("oak", 80), summed(leaf("yew", 9))), leaf('"elm fir"', 60, 30)
    best = node(oak["value"] + 0.3 * elm["value"], "max plus 0.3 times others of:", oak, elm)
    product = node(best["value"] * 1.5, "function score, product of:", best, node(1.5, "weight"))
    return summed(product, node(0.0, "match on required clause, product of:"))


def response(root, score=None):
    hit = {"_index": "i", "_id": "1", "_score": score or root["value"], "_explanation": root}
    return {"hits": {"hits": [hit]}}


def paths(root, path=()):
    yield path
    for at, detail in enumerate(root["details"]):
        yield from paths(detail, (*path, at))


def test_a_sound_explanation_is_rescored():
    tf = 2.2 * 2 / (2 + 1.2 * (0.25 + 0.75 * 12 / 9.5))
    oak, yew, elm, fir = (math.log((100 - n + 0.5) / (n + 0.5)) for n in (80, 9, 60, 30))
    expected = 1.5 * tf * (oak + yew + 0.3 * (elm + fir))
    assert rerank(response(explanation()), "raw")[0].score == pytest.approx(expected)


@pytest.mark.parametrize("path", list(paths(explanation())), ids=str)
def test_any_one_wrong_value_is_a_parity_error(path):
    sound = explanation()
    corrupted = part = copy.deepcopy(sound)
    for at in path:
        part = part["details"][at]
    part["value"] = part["value"] * 1.01 + 0.01
    with pytest.raises(ParityError, match="hit '1' of index 'i'"):
        rerank(response(corrupted, sound["value"]), "raw")


def test_the_error_names_the_narrowest_clause():
    root = summed(leaf("oak", 80), summed(leaf("yew", 9), leaf("fir", 30)))
    root["details"][1]["value"] = 999
    with pytest.raises(ParityError, match=r"'sum of:' comes to 4\.559\d+, but the engine says 999"):
        rerank(response(root), "clipped")


def test_a_score_that_is_not_the_explanations_points_to_a_pipeline():
    with pytest.raises(ParityError, match="pipeline"):
        rerank(response(explanation(), 17.0), "raw")
