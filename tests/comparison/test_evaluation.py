"""Measures against judgements, the paired test, and thresholds."""

import math
import random
import subprocess
import sys

import ir_measures
import pytest
from msgspec.structs import replace

from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.analysis.significance import paired_difference
from reranker.comparison.thresholds import Threshold
from reranker.errors import InputError
from tests.support.made_evidence import made_evidence, made_report

# For `oak` the engine gives d0 d1, `raw` gives d1 d0, and `clipped` ties them at 0.
TEXTS = "oak oak elm | oak fir ash | yew"
QUERIES = {"1": "oak", "2": "yew"}
JUDGEMENTS = {"1": {"d0": 1}, "2": {"d2": 1}}


def codes(comparison):
    return {note.code for note in comparison.notes if note.warning}


def test_measures_by_hand():
    evaluation = made_report(TEXTS, QUERIES, JUDGEMENTS).comparison.evaluation
    raw = evaluation.columns["raw"]
    ndcg = (1 / math.log2(3) + 1) / 2
    assert raw.means == pytest.approx({"ndcg": ndcg, "mrr": 0.75, "map": 0.75, "recall": 1})
    assert raw.unjudged == pytest.approx(1 / 3)
    assert (raw.differences["ndcg"].wins, raw.differences["ndcg"].losses) == (0, 1)
    assert "is not significant" in evaluation.verdict


def test_a_tie_is_evaluated_and_exported_in_the_order_shown(tmp_path):
    report = made_report(TEXTS, {"1": "oak"}, {"1": {"d0": 1}})
    assert report.comparison.evaluation.columns["clipped"].means["mrr"] == 1
    report.save(tmp_path / "x.trec")
    run = list(ir_measures.read_trec_run(str(tmp_path / "x.clipped.trec")))
    measures = [ir_measures.RR, ir_measures.RR @ 10]
    assert list(ir_measures.calc_aggregate(measures, {"1": {"d0": 1}}, run).values()) == [1, 1]


def test_a_judged_query_with_no_hits_counts_as_zero():
    report = made_report(TEXTS, {"1": "oak", "2": "nothing"}, JUDGEMENTS)
    assert set(report.comparison.evaluation.columns["engine"].means.values()) == {0.5}


def test_judgements_and_queries_without_a_partner_are_reported_and_left_out():
    comparison = made_report(TEXTS, QUERIES, {"1": {"d0": 1}, "002": {"d2": 1}}).comparison
    assert comparison.evaluation.queries == 1
    assert comparison.evaluation.columns["engine"].means["ndcg"] == 1
    assert codes(comparison) == {"unknown-queries", "unjudged-queries"}


def test_a_query_whose_relevant_documents_are_absent_is_reported():
    evidence = replace(made_evidence(TEXTS, QUERIES), absent=["gone"])
    assert codes(analyse(evidence, JUDGEMENTS | {"2": {"gone": 1}})) == {"absent", "unanswerable"}


@pytest.mark.parametrize("judgements", [{}, {"other": {"d0": 1}}, {"1": {"gone": 1}}])
def test_judgements_that_match_nothing_give_no_zeros(judgements):
    comparison = analyse(replace(made_evidence(TEXTS, QUERIES), absent=["gone"]), judgements)
    assert comparison.evaluation is None
    assert "not-evaluated" in codes(comparison)


@pytest.mark.parametrize("grades", [["d0"], {"d0": "high"}, {"d0": 0.5}, {"d0": 10**30}])
def test_malformed_judgements_are_refused(grades):
    with pytest.raises(InputError, match="whole numbers"):
        made_report(TEXTS, QUERIES, {"1": grades})


@pytest.mark.parametrize("seed", range(10))
def test_the_paired_test_equals_scipys_with_bonferronis_correction(seed):
    from scipy.stats import ttest_rel

    rng = random.Random(seed)
    baseline = [rng.random() * 0.7 for _ in range(rng.randint(5, 60))]
    values = [value + rng.uniform(-0.1, 0.2) for value in baseline]
    expected = ttest_rel(values, baseline)
    found = paired_difference(baseline, values, comparisons=3)
    assert found.p == pytest.approx(min(3 * expected.pvalue, 1))
    assert found.interval == pytest.approx(tuple(expected.confidence_interval(1 - 0.05 / 3)))
    assert found.significant == (found.interval[0] > 0 or found.interval[1] < 0)


def test_differences_with_no_spread():
    assert paired_difference([0.5] * 9, [0.5] * 9, 1).p == 1
    assert paired_difference([0.5], [1], 1).p is None
    assert paired_difference([0.5] * 2, [1] * 2, 1).p == 0.5
    assert paired_difference([0.5] * 9, [1] * 9, 1).significant


def test_a_report_without_judgements_loads_no_statistics_library():
    code = (
        "import sys; from tests.support.made_evidence import made_report\n"
        "made_report('oak | elm', 'oak').render('html')\n"
        "assert not {'scipy', 'ir_measures'} & set(sys.modules)\n"
        "made_report('oak | elm', 'oak', {'q': {'d0': 1}})\n"
        "assert 'scipy.stats' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("text", "policies"),
    [
        ("overlap<0.8", []),
        ("overlap<=1", ["raw", "clipped", "epsilon"]),
        ("raw:rbo<0.96", ["raw"]),
        ("raw:rbo<0.95", []),
        ("raw: tau < 0.5", ["raw"]),
        ("clipped:changed>0", []),
        ("changed>0", ["raw"]),
        ("changed>49%", ["raw"]),
        ("changed>50%", []),
        ("nDCG<0.9", ["raw"]),
        ("mrr-drop>0.2", ["raw"]),
        ("mrr-drop>25%", []),
        ("mrr-drop>=25%", ["raw"]),
    ],
)
def test_thresholds(text, policies):
    threshold = Threshold.parse(text)
    breaches = threshold.breaches(made_report(TEXTS, QUERIES, JUDGEMENTS).comparison)
    assert [line.split(":")[0] for line in breaches] == policies
    assert Threshold.parse(str(threshold)) == threshold


def test_a_threshold_takes_a_policy_with_settings():
    assert Threshold.parse("epsilon(b=.4,k1=1.5):rbo<.9").policy == "epsilon(k1=1.5, b=0.4)"


@pytest.mark.parametrize("text", ["", "overlap", "overlap=1", "overlp<1", "overlap<80", "rbo<nan"])
def test_a_bad_threshold_is_refused(text):
    with pytest.raises(InputError):
        Threshold.parse(text)


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("ndcg<0.4", QUERIES),
        ("atire:overlap<1", QUERIES),
        ("overlap<0.8", {}),
        ("changed>0", {"1": "nothing"}),
    ],
)
def test_a_threshold_that_cannot_be_evaluated_is_an_error(text, queries):
    with pytest.raises(InputError):
        Threshold.parse(text).breaches(made_report(TEXTS, queries).comparison)
