"""The fusion arithmetic, against OpenSearch's own results and hand arithmetic.

opensearch-fusions.json holds made-up scores, and what neural-search 3.5.0 made of them.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reranker.errors import InputError, LimitError, UnsupportedError
from reranker.topk.fusion import Ranked
from reranker.topk.pipelines import from_opensearch
from reranker.topk.retrievers import from_elasticsearch

RECORDED = json.loads(Path(__file__).with_name("opensearch-fusions.json").read_text())
ANY = {"standard": {}}


def fuse(fused, *legs):
    ranked = [sorted(leg.items(), key=lambda pair: -pair[1]) for leg in legs]
    hits = [[Ranked(*pair, rank) for rank, pair in enumerate(leg, 1)] for leg in ranked]
    return {hit.key: hit.score for hit in fused.fusion.fuse(hits)}


def retriever(kind, *parts, **options):
    return from_elasticsearch({"retriever": {kind: {"retrievers": [*parts]} | options}}, 10)


def pipeline(processor, legs=2, **more):
    definition = {"phase_results_processors": [processor]} | more
    return from_opensearch({"queries": [{"match_all": {}}] * legs}, definition, 10)


@pytest.mark.parametrize("case", RECORDED["fusions"], ids=lambda case: str(case["processor"]))
def test_each_processor_gives_opensearchs_scores(case):
    ours = fuse(pipeline(case["processor"], legs=5), *RECORDED["legs"])
    assert ours == pytest.approx(case["scores"], rel=3e-7)
    assert list(ours.values()) == sorted(ours.values(), reverse=True)


def test_rrf_adds_reciprocal_ranks_in_float32():
    fused = fuse(
        retriever("rrf", ANY, ANY, rank_constant=1),
        {"d": 4, "c": 3, "b": 2, "a": 1},
        {"c": 4, "b": 3, "a": 2, "e": 1},
    )
    assert list(fused) == ["c", "b", "d", "a", "e"]
    assert fused["c"] == np.float32(1 / 3) + np.float32(1 / 2) != np.float32(5 / 6)
    assert list(fused.values()) == pytest.approx([5 / 6, 7 / 12, 1 / 2, 9 / 20, 1 / 5])


def test_rrf_takes_weights_and_ties_go_to_the_first_leg():
    fused = fuse(retriever("rrf", {"retriever": ANY, "weight": 2}, ANY), {"a": 1}, {"b": 9})
    assert fused == pytest.approx({"a": 2 / 61, "b": 1 / 61})
    assert list(fuse(retriever("rrf", ANY, ANY), {"z": 1}, {"a": 9})) == ["z", "a"]


@pytest.mark.parametrize(
    ("normalizer", "leg", "expected"),
    [
        ("none", {"a": 4, "b": -3}, {"a": 8.5, "b": -6}),
        ("minmax", {"a": 5, "b": 2, "c": 1}, {"a": 2.5, "b": 0.5, "c": 0}),
        ("minmax", {"a": -1, "b": -2, "c": -5}, {"a": 2.5, "b": 1.5, "c": 0}),
        ("minmax", {"a": 0.0, "b": 0.0}, {"a": 2.5, "b": 2}),
        ("l2_norm", {"a": 4, "b": 3}, {"a": 2.1, "b": 1.2}),
        ("l2_norm", {"a": 0.0, "b": 0.0}, {"a": 0.5, "b": 0}),
    ],
)
def test_linear_weighs_normalised_scores(normalizer, leg, expected):
    first = {"retriever": ANY, "weight": 2, "normalizer": normalizer}
    assert fuse(retriever("linear", first, ANY), leg, {"a": 0.5}) == pytest.approx(expected)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.dictionaries(st.sampled_from("abcdef"), st.integers(-50, 50)),
    st.sampled_from(["min_max", "l2"]),
)
def test_a_lone_leg_keeps_its_order_whatever_its_signs(leg, technique):
    processor = {"normalization-processor": {"normalization": {"technique": technique}}}
    expected = sorted(leg, key=lambda key: -leg[key])
    for fused in (pipeline(processor), retriever("rrf", ANY, ANY)):
        assert list(fuse(fused, leg, {})) == expected


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: retriever("rrf"), InputError, "length >= 1"),
        (lambda: retriever("rrf", ANY, rank_constant=0), InputError, "rank_constant"),
        (lambda: retriever("rrf", ANY, window=5), InputError, "unknown field `window`"),
        (lambda: retriever("rrf", ANY, rank_window_size=10**6), LimitError, "10,000"),
        (lambda: retriever("rrf", {"standard": 1}), InputError, "one key"),
        (lambda: retriever("rrf", {"rule": {}}), UnsupportedError, "'rule'"),
        (lambda: retriever("rrf", query="rye"), UnsupportedError, "Write them out"),
        (lambda: retriever("linear", ANY, normalizer="max"), InputError, "'max'"),
        (lambda: from_elasticsearch({"retriever": ANY, "query": {}}, 10), InputError, "not both"),
        (lambda: from_elasticsearch({"knn": "x"}, 10), InputError, "knn is malformed"),
        (lambda: pipeline({}), InputError, "search_pipeline"),
        (lambda: pipeline({}, response_processors=[{"rerank": {}}]), UnsupportedError, "rerank"),
        (
            lambda: pipeline(
                {"score-ranker-processor": {"combination": {"parameters": {"weights": [1]}}}}
            ),
            InputError,
            "1 weights for 2",
        ),
    ],
)
def test_a_bad_fusion_gets_one_line(build, error, words):
    with pytest.raises(error, match=words):
        build()
