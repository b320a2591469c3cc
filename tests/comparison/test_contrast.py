"""The causes of moves between two searches, on corpora that differ in one known way."""

import random

import pytest

from reranker.reports.report import FORMATS, Report
from tests.support.made_evidence import made_variants, random_texts

FILLERS = " | f g" * 6


def causes(base, other, query):
    report = made_variants(base + FILLERS, {"other": other + FILLERS}, query)
    return {move.id: move.causes[0] for move in report.diff("q", "other").moves}


def test_a_term_that_matches_on_one_side():
    found = causes("oak a | oak b c | elm d e f", "oak a | oak elm c | elm d e f", "oak elm")
    assert found["d1"].code == "one-sided"
    assert found["d1"].text.startswith("matches `elm` (once) only under `other`")
    assert found["d0"].text.startswith("passed by `d1` (matches `elm`")


def test_a_document_that_matches_on_one_side():
    found = causes("oak a | b c", "oak a | oak oak", "oak")
    assert (
        found["d1"].text == "does not match under `engine`; under `other` it matches `oak` (twice)"
    )


def test_a_length():
    found = causes("oak a | oak b c", "oak a a a a a | oak b c", "oak")
    assert {cause.code for cause in found.values()} == {"length"}
    assert "its length goes from 2 to 6 tokens" in found["d0"].text


def test_a_frequency():
    found = causes("oak a | oak b c", "oak a | oak oak oak", "oak")
    assert found["d1"].code == "frequency"
    assert found["d1"].text.endswith("it matches 3 times, against once")


def test_an_idf():
    rest = " | elm x y z | {} x y z | {} x y z"
    base = "oak a | elm b" + rest.format("oak", "oak") + " | oak x y z"
    other = "oak a | elm b" + rest.format("elm", "elm") + " | elm x y z"
    assert causes(base, other, "oak elm")["d0"].code == "term-idf"


def test_a_document_that_one_index_lacks():
    report = made_variants({"a": "oak", "b": "oak x"}, {"other": {"b": "oak x"}}, "oak")
    found = {move.id: move.causes[0] for move in report.diff("q", "other").moves}
    assert (found["a"].code, found["a"].text) == ("absent", "is not in the index of `other`")
    assert found["b"].text == "passes `a` (is not in the index of `other`)"


def test_a_run_has_ranks_and_no_invented_cause():
    runs = {"run": {"q": ["d1", "d0", "d3"]}}
    report = made_variants("oak | oak a | oak b c | elm", {}, "oak", runs=runs)
    found = {move.id: (move.kind, move.causes[0].code) for move in report.diff("q", "run").moves}
    assert found == {
        "d0": ("down", "unknown"),
        "d1": ("up", "unknown"),
        "d2": ("left", "unknown"),
        "d3": ("entered", "one-sided"),
    }
    assert report.summary["run"].overlap == pytest.approx(2 / 3)
    assert "ranks-only" in {note.code for note in report.comparison.notes}


@pytest.mark.parametrize("seed", range(20))
def test_any_two_corpora_give_a_whole_report(seed, tmp_path):
    (texts, queries), (others, _) = random_texts(seed), random_texts(seed + 100)
    rng = random.Random(seed)
    edited = {
        id: rng.choice([text, others[id]]) for id, text in texts.items() if rng.random() < 0.9
    }
    run = {id: rng.sample([*texts, "new"], 7) for id in queries}
    judgements = {id: {"d1": 1, "d2": 2} for id in queries}
    report = made_variants(
        texts, {"same": texts, "edited": edited}, queries, judgements, runs={"run": run}, size=5
    )
    assert report.summary["same"].changed == 0 < report.summary["edited"].changed
    assert "field-weight" not in report.summary["edited"].causes  # no weight differs
    report.save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json").comparison == report.comparison
    assert all(report.render(format) for format in FORMATS)
