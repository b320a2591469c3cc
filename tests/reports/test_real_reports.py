"""Reports from a real engine: the known moves and their causes, and ir_measures' own figures."""

import itertools
import uuid

import ir_measures
import pytest

from reranker import Reranker
from reranker.cluster.indexing import delete_index, index_documents
from reranker.inputs.corpus import read_corpus
from reranker.inputs.judgements import read_judgements
from reranker.inputs.queries import read_queries

A, B, C = "phlxsez8", "uqfygev4", "npk92gra"
EVERY = 10  # of a corpus's queries, one in so many is run


def moves(report, query, policy):
    return {move.id: move for move in report.diff(query, policy).moves}


def codes(move):
    return [cause.code for cause in move.causes]


@pytest.fixture(scope="module")
def covid(client, data):
    name = f"test-{uuid.uuid4().hex[:12]}"
    index_documents(client, name, read_corpus(data / "clustrec-covid"), analyzer="alnum")
    try:
        return Reranker(client, name).compare(
            {"mrna": "covid mrna", "ivermectin": "covid ivermectin"},
            policies=["raw", "clipped", "epsilon", "rank_bm25"],
            documents=[A, B, C],
        )
    finally:
        delete_index(client, name)


@pytest.fixture
def compare(client, index_name):
    def run(texts, query, *policies):
        documents = [{"id": f"d{at}", "text": text} for at, text in enumerate(texts.split("|"))]
        index_documents(client, index_name, documents, on_problem=lambda _: None)
        return Reranker(client, index_name).compare({"q": query}, policies=policies)

    return run


def test_raw_sinks_the_documents_that_have_only_covid(covid):
    found = moves(covid, "mrna", "raw")
    assert (found[B].kind, codes(found[B])) == ("left", ["saturated-flips"])
    assert (
        found[B]
        .causes[0]
        .text.startswith(
            "lacks `mrna`; held up only by `covid` (18 times), which is in 77% of documents"
        )
    )
    assert "(12 times)" in found[C].causes[0].text
    assert (found[A].kind, codes(found[A])) == ("up", ["let-up"])
    assert "lacks `ivermectin`" in moves(covid, "ivermectin", "raw")[B].causes[0].text
    assert f"10 → 1,768  {B}" in str(covid)
    assert "`covid`, which is in 77% of documents" in covid.comparison.verdict[-1]


def test_clipped_only_ties_them_and_epsilon_leaves_them(covid):
    assert covid.summary["clipped"].changed == 0
    assert "ranks 10\N{EN DASH}1,768 tie at 0" in covid.render("markdown")
    assert not {A, B, C} & moves(covid, "mrna", "epsilon").keys()
    assert "1.5954" in str(covid)


def test_the_gap_to_rank_bm25_is_split_into_k1_and_lengths(covid):
    assert codes(moves(covid, "mrna", "rank_bm25")[A]) == ["k1-b", "lengths"]
    assert codes(moves(covid, "ivermectin", "rank_bm25")[A]) == ["unmatched"]
    text = " ".join(str(covid).split())
    assert "9 → 293: k1 and b" in text
    assert "293 → 412: the engine rounds lengths" in text
    assert "assumes the index's tokens" in text
    steps = covid.summary["rank_bm25"].steps
    assert [step.change for step in steps] == ["idf", "k1-b", "lengths", "counts", "unmatched"]


def test_a_move_by_shards_is_not_blamed_on_the_policy(client, index_name):
    client.indices.create(index=index_name, body={"settings": {"number_of_shards": 2}})
    keys = {}
    for key in map(str, itertools.count()):
        shard = client.search_shards(index=index_name, routing=key)["shards"][0][0]["shard"]
        if len(keys := keys | {shard: key}) == 2:
            break
    # Index-wide the shorter d0 is ahead, but oak is rare on the shard of d2.
    for at, (shard, text) in enumerate(
        [(0, "oak"), (0, "oak a b"), (1, "oak c"), *[(1, "elm f")] * 5]
    ):
        client.index(index=index_name, id=f"d{at}", routing=keys[shard], body={"text": text})
    client.indices.refresh(index=index_name)
    report = Reranker(client, index_name).compare({"q": "oak"}, policies=["clipped"])
    found = moves(report, "q", "index-wide")
    assert {id: codes(move) for id, move in found.items()} == {"d0": ["shards"], "d2": ["shards"]}
    assert "in 1 of 6 documents on its shard and 3 of 8 in the index" in found["d2"].causes[0].text
    assert moves(report, "q", "clipped") == {}
    assert report.comparison.verdict[0] == "No policy changes the top 10 of this query."


def test_counting_empty_documents_is_a_cause(compare):
    # With N = 5, 1.386 for yew beats 2 * 0.539; with N = 25, 2.853 loses to 2 * 2.005.
    texts = "oak elm | yew a | oak b | oak elm c d e | elm f" + "|" * 20
    report = compare(texts, "oak elm yew", "lucene(counts=live, b=0)")
    assert "counts" in codes(moves(report, "q", "lucene(b=0.0, counts=live)")["d1"])


def test_a_stop_word_is_a_cause(compare):
    report = compare("oak elm a | elm | b | c | d", "oak elm", "lucene(stop=oak)")
    found = moves(report, "q", report.comparison.policies[0])
    assert codes(found["d0"]) == codes(found["d1"]) == ["stop-words"]
    assert found["d0"].causes[0].text.startswith("`oak`, which it has once, is dropped")


def test_tf_idf_is_not_told_as_a_change_of_idf(compare):
    report = compare("oak | oak oak a b c d e f g h | i | j | k", "oak", "tfidf")
    assert codes(moves(report, "q", "tfidf")["d1"]) == ["tf-idf"]


def test_a_demotion_of_a_negative_score_lifts_it(compare):
    oak, elm = ({"match": {"text": word}} for word in ("oak", "elm"))
    query = {"boosting": {"positive": oak, "negative": elm, "negative_boost": 0.2}}
    report = compare("oak fir | oak elm | oak ash | yew box", query, "raw")
    assert codes(moves(report, "q", "raw")["d1"])[0] == "negative-factor"


def test_the_clause_that_takes_over_a_dis_max_is_not_blamed(compare):
    clauses = [{"match": {"text": {"query": "oak", "boost": 9}}}, {"match": {"text": "elm"}}]
    report = compare(
        "oak oak elm a | oak elm | oak b | c | d e", {"dis_max": {"queries": clauses}}, "clipped"
    )
    query = report.comparison.evidence.queries[0]
    found = moves(report, "q", "clipped")
    assert {query.terms[move.causes[0].term].text for move in found.values()} == {"oak"}


@pytest.mark.parametrize("corpus", ["cranfield", "scifact"])
def test_measures_equal_ir_measures_on_the_exported_runs(
    client, index_name, data, tmp_path, corpus
):
    folder = data / corpus
    index_documents(client, index_name, read_corpus(folder), on_problem=lambda _: None)
    queries = dict(itertools.islice(read_queries(folder).items(), 0, None, EVERY))
    judgements = {id: grades for id, grades in read_judgements(folder).items() if id in queries}
    report = Reranker(client, index_name).compare(queries, judgements=judgements)
    evaluation = report.comparison.evaluation
    assert evaluation.queries == len(judgements) > 10
    labels = {"ndcg": "nDCG@10", "mrr": "RR@10", "map": "AP@10", "recall": "R@10"}
    measures = {name: ir_measures.parse_measure(label) for name, label in labels.items()}
    for path, result in zip(
        report.save(tmp_path / "x.trec"), evaluation.columns.values(), strict=True
    ):
        run = list(ir_measures.read_trec_run(str(path)))
        expected = ir_measures.calc_aggregate(measures.values(), judgements, run)
        assert result.means == pytest.approx({name: expected[m] for name, m in measures.items()})
        assert result.means["ndcg"] > 0.05
