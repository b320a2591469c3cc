"""Causes and notes, on corpora small enough to check by hand."""

import pytest
from msgspec.structs import replace

from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.evidence import Failure, FieldStatistics
from tests.support.made_evidence import made_evidence, made_report

# oak is in 7 of 10. d0 leads d1 only by its oaks; d1 is shorter and has none.
WOOD = (
    "elm oak oak oak | elm fir bay | oak oak oak | oak a b c d | oak e f | oak g h | oak i j"
    "| oak k l | m n o | p q r"
)


def causes(report, policy):
    return {move.id: move.causes[0] for move in report.diff("q", policy).moves}


def notes(comparison):
    every = [*comparison.notes, *(note for query in comparison.queries for note in query.notes)]
    return {note.code: note.text for note in every}


def test_a_saturated_term_flips_and_lets_others_up():
    found = causes(made_report(WOOD, "oak elm", size=3), "raw")
    assert found["d2"].code == "saturated-flips"
    # ln(1 + 3.5 / 7.5) and ln(3.5 / 7.5)
    assert found["d2"].text == (
        "lacks `elm`; held up only by `oak` (3 times), which is in 70% of documents; "
        "its IDF flips from 0.383 to -0.762"
    )
    assert found["d1"].code == "let-up"
    assert found["d1"].text.endswith("this one lacks it")


def test_a_saturated_term_loses_its_weight():
    found = causes(made_report(WOOD, "oak elm", size=3), "clipped")
    assert {id: cause.code for id, cause in found.items()} == {
        "d0": "saturated-loses",
        "d1": "let-up",
    }


def test_a_saturated_term_gains_weight_and_passes_others():
    texts = ["elm fir", "elm oak oak oak oak", *(f"oak a{at} b{at}" for at in range(18))]
    found = causes(made_report("|".join(texts), "oak elm", size=2), "epsilon")
    assert {id: cause.code for id, cause in found.items()} == {
        "d0": "passed",
        "d1": "saturated-gains",
    }


def test_reweighting_needs_no_saturated_term():
    # Lucene: 2 * 0.894 beats 1.482 for the rarer yew. Raw: 2 * 0.368 loses to 1.224.
    report = made_report(
        "oak elm | yew a | oak b | oak c | oak d | elm e | elm f | elm g | yew h i | j k",
        "oak elm yew",
        size=2,
    )
    found = causes(report, "raw")
    assert found["d0"].code == found["d1"].code == "reweighted"
    assert "not saturated (in 40% of documents)" in found["d0"].text
    assert "from 0.894 to 0.368" in found["d0"].text
    assert (
        "`raw`, `clipped` and `epsilon` agree because no query term has a negative"
        in notes(report.comparison)["equal-columns"]
    )


def test_a_factor_on_a_negative_score_works_backwards():
    report = made_report("oak a | oak b | oak c | elm d", "oak", factors={"d0": 3.0})
    cause = causes(report, "raw")["d0"]
    assert cause.code == "negative-factor"
    assert "its factor of 3, against 1" in cause.text


def test_a_factor_on_a_positive_score_is_no_cause():
    report = made_report(WOOD, "oak elm", size=2, factors={"d0": 1.01})
    assert [cause.code for move in report.diff("q", "raw").moves for cause in move.causes] == [
        "saturated-flips",
        "let-up",
    ]


def test_the_verdict_names_the_policy_the_query_and_the_term():
    report = made_report(WOOD, {"1": "fir", "2": "oak elm"}, size=3)
    first, second, third = report.comparison.verdict
    assert first.startswith("`raw` changes the top 3 of 1 of 2 queries")
    assert "`oak elm`" in second
    assert "`oak`, which is in 70% of documents" in third
    assert report.comparison.worst == [1, 0]
    assert report.summary["raw"].worst == [1]


def test_a_term_in_exactly_half_the_documents():
    comparison = made_report("oak elm | oak fir | oak elm ash | yew box", "elm").comparison
    assert comparison.verdict == ["No policy changes the top 10 of this query."]
    assert "`elm` is in exactly half the documents (2 of 4)" in notes(comparison)["half"]


def test_a_negative_epsilon_is_pointed_out():
    comparison = made_report("oak oak elm | oak fir ash", "oak").comparison
    assert "-0.4024" in notes(comparison)["negative-epsilon"]


def test_estimates_windows_failures_and_absent_documents_are_said():
    evidence = made_evidence(WOOD, {"1": "oak", "2": "nothing"})
    evidence = replace(
        evidence,
        fields={"text": FieldStatistics(10, 3.3, 1.5, mean_idf_exact=False)},
        queries=[replace(evidence.queries[0], window=100), evidence.queries[1]],
        failures=[Failure("3", "(", "The engine cannot parse it.")],
        absent=["gone"],
    )
    found = notes(analyse(evidence))
    assert "estimated" in found["estimated-mean"]
    assert "first 100 hits" in found["window"]
    assert "1 of 3 queries failed" in found["failed"]
    assert "`gone`" in found["absent"]
    assert "`2`" in found["no-hits"]


@pytest.mark.parametrize("queries", [{}, {"q": "nothing"}])
def test_an_empty_comparison_does_not_claim_that_the_policies_agree(queries):
    assert made_report(WOOD, queries).comparison.verdict[0].startswith("No query")
