"""Each preset against the real library, and the known ranks of ClusTREC-COVID."""

import json
import sqlite3
from functools import partial

import bm25s
import numpy as np
import pytest
from rank_bm25 import BM25Okapi

from reranker import Reranker, UnsupportedError
from reranker.cluster.connect import connect
from tests.support.corpora import forest, make_forest, make_index, public_corpus
from tests.support.proxy import proxy

A, B, C = "phlxsez8", "uqfygev4", "npk92gra"


def rank_bm25(texts):
    model = BM25Okapi([text.lower().split() for text in texts])
    return lambda query: dict(enumerate(model.get_scores(query.lower().split())))


def with_bm25s(texts, method):
    tokenize = partial(bm25s.tokenize, return_ids=False, show_progress=False)
    model = bm25s.BM25(method=method, dtype="float64")
    model.index(tokenize(texts), show_progress=False)
    return lambda query: dict(enumerate(model.get_scores(tokenize(query)[0])))


def fts5(texts):
    database = sqlite3.connect(":memory:")
    database.execute("create virtual table t using fts5(text)")
    database.executemany("insert into t(rowid, text) values (?, ?)", enumerate(texts))

    def scores(query):
        words = "".join(c if c.isalnum() else " " for c in query).split()
        match = " OR ".join(f'"{word}"' for word in words)
        return dict(database.execute("select rowid, -bm25(t) from t where t match ?", [match]))

    return scores


LIBRARIES = {
    "rank_bm25": rank_bm25,
    "bm25s": partial(with_bm25s, method="lucene"),
    "bm25s(robertson)": partial(with_bm25s, method="robertson"),
    "bm25s(atire)": partial(with_bm25s, method="atire"),
    "bm25s(bm25l)": partial(with_bm25s, method="bm25l"),
    "bm25s(bm25+)": partial(with_bm25s, method="bm25+"),
    "fts5": fts5,
}


def assert_as_library(ranking, ids, scores, size):
    by_id = {ids[at]: score for at, score in scores.items()}
    ours = [hit.score for hit in ranking]
    assert ours == pytest.approx([by_id[hit.id] for hit in ranking], rel=1e-5, abs=0)
    assert ours == pytest.approx(np.sort([*by_id.values()])[::-1][:size].tolist(), rel=1e-7, abs=0)


@pytest.mark.parametrize("corpus", ["cranfield", "med", "covid-faq-de", "xquad-ru"])
@pytest.mark.parametrize("preset", LIBRARIES)
def test_a_preset_gives_the_librarys_scores_and_order(client, data, public_index, corpus, preset):
    documents = public_corpus(data, corpus)
    library = LIBRARIES[preset](list(documents.values()))
    lines = (data / corpus / "queries.jsonl").read_text(encoding="utf-8").splitlines()
    queries = [json.loads(line)["text"] for line in lines[:: len(lines) // 8]]
    reranker = Reranker(client, public_index(corpus, preset.partition("(")[0]))
    for query, ranking in zip(queries, reranker.search_many(queries, preset, size=15), strict=True):
        assert_as_library(ranking, list(documents), library(query), 15)


@pytest.mark.parametrize("preset", LIBRARIES)
def test_a_preset_ignores_shards_and_deleted_documents(client, index_name, preset):
    documents = forest(200) | {"empty": {"text": "", "year": 1900}}
    make_forest(client, index_name, documents, lengths=False)
    reranker = Reranker(client, index_name)
    for gone in ([], ["d1", "d2", "d3"], ["d50"]):
        for id in gone:
            client.delete(index=index_name, id=id, refresh=True)
            del documents[id]
        library = LIBRARIES[preset]([source["text"] for source in documents.values()])
        for query in ("oak rare3", "elm elm half box"):
            assert_as_library(reranker.search(query, preset), list(documents), library(query), 10)


@pytest.mark.parametrize("preset", ["rank_bm25", "bm25s(atire)", "bm25s(bm25l)"])
def test_reranking_a_sharded_response_gives_the_librarys_scores(client, forests, preset):
    documents, query = forests.truth.documents, "oak box rare3"
    scores = LIBRARIES[preset]([source["text"] for source in documents.values()])(query)
    body = {"query": {"match": {"text": query}}, "explain": True}
    ranking = Reranker(client, forests.five).rerank(
        client.search(index=forests.five, body=body), preset, query=body
    )
    expected = [scores[list(documents).index(hit.id)] for hit in ranking]
    assert [hit.score for hit in ranking] == pytest.approx(expected, rel=1e-5)


def test_a_preset_sees_only_what_a_filtered_alias_shows(client, index_name):
    documents = forest(200)
    make_forest(client, index_name, documents, shards=2)
    recent = {"filter": {"range": {"year": {"gte": 1920}}}}
    client.indices.put_alias(index=index_name, name=f"{index_name}-recent", body=recent)
    shown = {id: source["text"] for id, source in documents.items() if source["year"] >= 1920}
    ranking = Reranker(client, f"{index_name}-recent").search("oak box", "rank_bm25")
    assert_as_library(ranking, list(shown), rank_bm25(list(shown.values()))("oak box"), 10)


def test_a_preset_gives_one_moments_scores_under_steady_writes(engine_url, client, index_name):
    """A document is deleted before every single request."""
    documents = forest(200)
    make_forest(client, index_name, documents, shards=2)
    moments = []

    def delete_first(call, forward):
        id, source = documents.popitem()
        client.delete(index=index_name, id=id, routing=str(source["year"] // 10), refresh=True)
        moments.append([source["text"] for source in documents.values()])
        return forward(call)

    with proxy(engine_url, delete_first) as front, connect(front.url) as busy:
        ours = [hit.score for hit in Reranker(busy, index_name).search("oak box", "rank_bm25")]
    theirs = [sorted(rank_bm25(texts)("oak box").values())[:-11:-1] for texts in moments]
    assert sum(ours == pytest.approx(scores, rel=1e-6) for scores in theirs) == 1


def test_a_preset_refuses_a_phrase(client, forests):
    with pytest.raises(UnsupportedError, match="single terms only"):
        Reranker(client, forests.one).search({"match_phrase": {"text": "oak elm"}}, "rank_bm25")


TIED = "tied at 0"


@pytest.mark.parametrize(
    ("query", "policy", "ranks"),
    [
        ("covid mrna", "lucene", [9, 10, 11]),
        ("covid mrna", "clipped", [9, 10, 11]),
        ("covid mrna", "epsilon", [9, 10, 11]),
        ("covid mrna", "raw", [7, 1768, 1767]),
        ("covid ivermectin", "lucene", [None, 5, 6]),
        ("covid ivermectin", "epsilon", [None, 5, 6]),
        ("covid ivermectin", "raw", [None, 1764, 1763]),
        ("covid mrna", "epsilon(k1=1.5)", [293, 9, 10]),
        ("covid mrna", "rank_bm25", [412, 9, 10]),
        ("covid mrna", "clipped(k1=1.5, lengths=exact, unmatched=true)", [9, TIED, TIED]),
        ("covid mrna", "raw(k1=1.5, lengths=exact, unmatched=true)", [8, 2284, 2283]),
        ("covid ivermectin", "rank_bm25", [TIED, 5, 6]),
        ("covid ivermectin", "raw(k1=1.5, lengths=exact, unmatched=true)", [TIED, 2284, 2283]),
    ],
)
def test_the_known_ranks_of_clustrec_covid(client, public_index, query, policy, ranks):
    reranker = Reranker(client, public_index("clustrec-covid", "alnum"))
    report = reranker.compare(query, policy, documents=[A, B, C])
    places = {d.id: d.places[policy] for d in report.comparison.evidence.queries[0].documents}
    for id, rank in zip([A, B, C], ranks, strict=True):
        if rank == TIED:
            assert (places[id].score, places[id].tie[1] - places[id].tie[0] > 500) == (0, True)
        else:
            assert places[id].rank == rank
    whole = {hit.id: hit.rank for hit in reranker.search(query, policy, size=2284, source=False)}
    assert all(
        whole.get(id) == rank for id, rank in zip([A, B, C], ranks, strict=True) if rank != TIED
    )


def test_rank_bm25s_known_scores(client, public_index):
    reranker = Reranker(client, public_index("clustrec-covid", "alnum"))
    scores = {hit.id: hit.score for hit in reranker.search("covid mrna", "rank_bm25", size=412)}
    assert [scores[A], scores[B], scores[C]] == pytest.approx([3.0085, 3.5115, 3.4786], abs=5e-5)


def test_a_report_blames_deleted_documents_for_their_moves(client, index_name):
    """The engine still counts six documents with `oak`, so it prefers `elm`. A library does not."""
    texts = ["oak pad", "elm pad", "elm fir", *["oak box"] * 5, *["yew box"] * 60]
    make_index(client, index_name, texts)
    for id in "34567":
        client.delete(index=index_name, id=id)
    client.indices.refresh(index=index_name)
    report = Reranker(client, index_name).compare("oak elm", ["bm25s"], size=3)
    risen = next(move for move in report.diff("1", "bm25s").moves if move.id == "0")
    assert (risen.kind, [cause.code for cause in risen.causes]) == ("up", ["counts"])
