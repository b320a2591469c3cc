"""What a report advises, and what it keeps apart from the shards' effect."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from reranker import Report, Reranker
from reranker.cluster.indexing import index_documents
from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Column, Document, Place, QueryEvidence
from reranker.comparison.thresholds import Threshold
from reranker.errors import InputError
from reranker.inputs.demo import DOCUMENTS
from reranker.testing import assert_overlap, assert_same_top
from tests.support.made_evidence import made_evidence, made_report

VERSION_1 = Path(__file__).parents[1] / "reports/report-version-1.json"
FIRST, SECOND, THIRD = "1" * 9, "2" * 9, "3" * 9


def compared(engine, wide, other, kind="policy"):
    """Each digit is one query: the rank of its one relevant document in that column."""
    columns = [
        Column(ENGINE, "engine", None, "none"),
        Column(INDEX_WIDE, "index-wide", ENGINE, "shards"),
        Column("other", kind, INDEX_WIDE, "run"),
    ]
    queries = []
    for number, ranks in enumerate(zip(engine, wide, other, strict=True)):
        top = {column.name: [1, 2] for column in columns}
        for order, rank in zip(top.values(), ranks, strict=True):
            order.insert(int(rank) - 1, 0)
        places = [
            {name: Place(9.0 - order.index(at), order.index(at) + 1) for name, order in top.items()}
            for at in range(3)
        ]
        documents = [Document("i", f"d{at}", "", "", [], places[at]) for at in range(3)]
        queries.append(QueryEvidence(str(number), "text", {}, [], documents, top))
    evidence = replace(made_evidence("oak", "oak"), shards=3, columns=columns, queries=queries)
    return analyse(evidence, {query.id: {"d0": 1} for query in queries})


def test_what_shards_gain_is_not_credited_to_the_policy():
    comparison = compared(SECOND, FIRST, FIRST)
    assert comparison.verdict[0].startswith(
        "Keep what you have: the best column, `other`, is at +0.0000"
    )
    assert "index-wide ones are at +0.3691 nDCG@10" in comparison.verdict[-1]  # 1 - 1 / log2(3)
    assert "dfs_query_then_fetch" in comparison.verdict[-1]
    assert not comparison.evaluation.columns["other"].differences["ndcg"].significant
    for rule in ("changed>0", "overlap<1", "rbo<1", "tau<1", "ndcg-drop<0"):
        assert Threshold.parse(rule).breaches(comparison) == []


def test_what_shards_gain_hides_no_loss():
    comparison = compared(THIRD, FIRST, SECOND)
    assert "significantly worse than `index-wide` (-0.3691)" in comparison.evaluation.verdict
    assert Threshold.parse("ndcg-drop>0.3").breaches(comparison)


def test_a_significant_gain_is_shipped():
    comparison = compared(SECOND, SECOND, "111111122")
    # Seven gains of 0.3691 in nine: the standard error is 0.05425, and t is 2.306.
    assert comparison.verdict[0] == (
        "Ship `other`: it gains +0.2871 nDCG@10 (interval +0.1620 to +0.4122) against the engine."
    )
    assert (comparison.evaluation.best, comparison.evaluation.ship) == ("other", True)


@pytest.mark.parametrize(
    ("ranks", "reason"),
    [
        ((SECOND, SECOND, "122222222"), "which is not significant"),
        ((FIRST, THIRD, SECOND), "no better than the engine's per-shard order"),
    ],
)
def test_a_gain_that_may_be_none_is_not_shipped(ranks, reason):
    comparison = compared(*ranks)
    assert not comparison.evaluation.ship
    assert comparison.verdict[0].startswith("Keep what you have")
    assert reason in comparison.verdict[0]


def test_against_a_saved_report_it_is_the_index_that_drops():
    worse, better = (compared(now, now, SECOND, "saved") for now in (THIRD, FIRST))
    assert worse.verdict[0] == "The index is significantly worse than `other`: -0.1309 nDCG@10."
    for rule in ("ndcg-drop>0.1", "ndcg<0.6"):
        assert Threshold.parse(rule).breaches(worse)
        assert not Threshold.parse(rule).breaches(better)


@pytest.mark.parametrize(("second", "changed"), [(6.43492, False), (6.4349, True)])
def test_a_deployment_is_not_held_to_the_last_digit_of_a_float(second, changed):
    columns = [Column(ENGINE, "engine", None, "none"), Column("old", "saved", ENGINE, "run")]
    unlisted = Place(None, missing="unlisted")
    documents = [
        Document("i", "a", "", "", [], {ENGINE: Place(6.4349203, 1), "old": unlisted}),
        Document(
            "i", "b", "", "", [], {ENGINE: Place(second, 2), "old": Place(6.43492, 1, (1, 2))}
        ),
    ]
    query = QueryEvidence("q", "text", {}, [], documents, {ENGINE: [0], "old": [1]})
    evidence = replace(made_evidence("oak", "oak"), columns=columns, queries=[query], size=1)
    diff = Report(analyse(evidence)).diff("q", "old")
    assert diff.agreement.changed == bool(diff.moves) == changed


def test_a_gate_on_a_measure_fails_when_ids_go_unmatched():
    texts, queries, grades = "oak | elm", {"a": "oak", "b": "oak"}, {"d0": 1}
    slipped = made_report(texts, queries, {"a": grades, "B": grades}).comparison
    with pytest.raises(InputError, match=r"seem not to match.*`B`.*`b`"):
        Threshold.parse("ndcg<0.9").breaches(slipped)
    assert Threshold.parse("changed>0").breaches(slipped) == []
    for subset in ({"a": grades}, dict.fromkeys("abc", grades)):
        assert not Threshold.parse("ndcg<0.9").breaches(
            made_report(texts, queries, subset).comparison
        )


def test_assertions_leave_the_shards_out(client, index_name):
    index_documents(client, index_name, DOCUMENTS, shards=3)
    notes = Reranker(client, index_name)
    assert notes.compare("sourdough rye", "lucene").summary[INDEX_WIDE].changed
    assert_same_top(notes, "sourdough rye", policies=["lucene"])
    assert_overlap(notes, "sourdough rye", policies=["lucene"], at_least=1)


def test_a_format_1_report_keeps_all_it_held_and_is_measured_anew():
    stored, report = json.loads(VERSION_1.read_text()), Report.load(VERSION_1)
    saved = json.loads(report.render("json"))

    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return (
            all(map(holds, new, old)) and len(new) == len(old) if type(old) is list else new == old
        )

    assert saved["version"] == 2
    assert holds(saved["evidence"], stored["evidence"])
    assert saved["evaluation"]["grades"] == stored["evaluation"]["grades"]
    for name, result in stored["evaluation"]["columns"].items():
        assert holds(saved["evaluation"]["columns"][name], result | {"differences": {}})
    assert {note["code"] for note in stored["notes"]} < {note["code"] for note in saved["notes"]}
    assert any(stored["verdict"][0] in note.text for note in report.comparison.notes)
    for name in ("raw", "rank_bm25"):
        assert report.summary[name].changed == stored["summaries"][name]["changed_by_policy"]
