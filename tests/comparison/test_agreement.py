"""Overlap, RBO and tau, and the rule that a tie is never a move."""

import random

import pytest
from msgspec.structs import replace

from reranker.comparison.analysis.agreement import kendall_tau, rank_biased_overlap
from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.evidence import ENGINE
from tests.support.made_evidence import POLICIES, made_evidence, made_report, random_texts


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("abc", "bac", 0.90),
        ("abc", "abc", 1),
        ("abc", "def", 0),
        ("ab", "abcd", 1),
        # Agreement by depth is 0, 1/2, then 1/2 again: (1 + 1 * 1/2) / 3.
        ("ab", "cad", 0.1 * 0.9 * 0.5 + 0.1 * 0.81 * 0.5 + 0.729 * 0.5),
        ("", "", 1),
        ("", "a", 0),
    ],
)
def test_rank_biased_overlap_is_the_extrapolated_variant(first, second, expected):
    assert rank_biased_overlap(first, second) == pytest.approx(expected)
    assert rank_biased_overlap(second, first) == pytest.approx(expected)


def test_tau_equals_scipys():
    from scipy.stats import kendalltau

    rng = random.Random(1)
    for size in range(2, 40):
        order = rng.sample(range(size), size)
        expected = kendalltau(range(size), [order.index(item) for item in range(size)]).statistic
        assert kendall_tau(range(size), order) == pytest.approx(expected)


def test_one_swap_by_hand():
    report = made_report("oak oak elm | oak fir ash", "oak")
    agreement = report.diff("q", "raw").agreement
    assert (agreement.changed, agreement.overlap, agreement.tau) == (True, 1, -1)
    assert agreement.rbo == pytest.approx(0.9)


def test_a_policy_that_only_ties_documents_changes_nothing():
    report = made_report("oak oak elm | oak fir ash | oak fir ash yew", "oak", size=2)
    summary = report.summary["clipped"]
    assert (summary.changed, summary.overlap, summary.rbo, summary.tau) == (0, 1, 1, 1)
    assert report.diff("q", "clipped").moves == []
    assert "ranks 1\N{EN DASH}3 tie at 0" in str(report)


def test_the_order_within_an_engine_tie_is_no_change():
    evidence = made_evidence("oak | oak | elm | fir | ash", "oak")
    query = evidence.queries[0]
    swapped = replace(query, top=query.top | {ENGINE: query.top[ENGINE][::-1]})
    assert analyse(replace(evidence, queries=[swapped])).summaries["raw"].changed == 0


@pytest.mark.parametrize("seed", range(40))
def test_moves_are_the_documents_whose_ranges_of_ranks_part(seed):
    texts, queries = random_texts(seed)
    comparison = analyse(made_evidence(texts, queries, size=5))
    everything = made_evidence(texts, queries, size=len(texts))
    for query, findings, whole in zip(
        comparison.evidence.queries, comparison.queries, everything.queries, strict=True
    ):
        spans = {
            (document.id, column): place.tie or (place.rank, place.rank)
            for document in whole.documents
            for column, place in document.places.items()
        }
        for policy in POLICIES:
            diff = findings.diffs[policy]
            assert diff.agreement.changed == bool(diff.moves) == (diff.agreement.rbo < 1)
            assert diff.agreement.changed == (diff.agreement.tau < 1)
            moved = {move.id: move for move in diff.moves}
            for position in query.top[policy]:
                id = query.documents[position].id
                old, new = spans[id, ENGINE], spans[id, policy]
                assert id in moved or not (new[1] < old[0] or old[1] < new[0])
            for id, move in moved.items():
                old, new = spans[id, ENGINE], spans[id, policy]
                if all(query.documents[move.document].places[c].rank for c in (ENGINE, policy)):
                    assert new[1] < old[0] if move.kind in ("up", "entered") else old[1] < new[0]
                else:
                    assert new[0] < old[0] if move.kind in ("up", "entered") else old[1] < new[1]
                assert move.causes
