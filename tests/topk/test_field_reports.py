"""Small inputs on which other tools have gone wrong."""

import pytest

from reranker import Reranker, UnsupportedError, rerank
from tests.support.corpora import has_factor, make_index

FILLERS = [f"w{number}" for number in range(40)]


@pytest.fixture
def over(client, index_name):
    def reranker(texts, suffix="", **options):
        documents = [text.strip() for text in texts.split("|")] if isinstance(texts, str) else texts
        return Reranker(client, make_index(client, index_name + suffix, documents, **options))

    return reranker


@pytest.fixture
def engine(client):
    """Figures from an engine without the k1 + 1 factor, as this engine would give them."""
    factor = 2.2 if has_factor(client) else 1
    return lambda *scores: pytest.approx([factor * score for score in scores], abs=4e-6)


def scores(ranking):
    return [hit.score for hit in sorted(ranking, key=lambda hit: hit.id)]


def library(*values):
    return pytest.approx(list(values), abs=1e-6)


@pytest.mark.parametrize(
    ("texts", "query", "expected"),
    [
        (
            "affordable travel deals for students on a budget | luxury vacation packages with "
            "premium service | budget backpacking tips for solo travelers on a budget | business "
            "class flights and airport lounge access",
            "budget travel",
            [1.8419, 0, 0.9304, 0],
        ),
        (
            "budget travel | budget travel means finding the best deals on flights hotels and food "
            "while exploring new places around the world",
            "budget",
            [0.2868, 0.1336],
        ),
    ],
)
def test_the_small_corpora(over, texts, query, expected):
    reranker = over(texts)
    for policy in ("lucene(k1=1.5, k1_plus_one=true, unmatched=true)", "bm25s(k1_plus_one=true)"):
        assert scores(reranker.search(query, policy)) == pytest.approx(expected, abs=5e-5)


def test_a_term_in_exactly_half_the_documents(over, engine):
    reranker = over("oak elm | oak fir | oak elm ash | yew box")
    for policy in ("raw", "clipped", "epsilon"):
        ranking = reranker.search("elm", policy)
        assert [(hit.id, hit.score) for hit in ranking] == [("0", 0), ("2", 0)]
        assert [hit.engine_score for hit in ranking] == engine(0.330070, 0.277259)
    assert "exactly half" in str(reranker.compare("elm"))


def test_epsilon_itself_may_be_negative(over):
    reranker = over("oak oak elm | oak fir ash")
    ranking = reranker.search("oak", "rank_bm25")
    assert ranking.mean_idf["text"].value == pytest.approx(-0.402359, abs=1e-6)
    assert scores(ranking) == library(-0.143700, -0.100590)
    assert "negative" in str(reranker.compare("oak", ["epsilon"]))


def test_matches_below_zero_are_kept(over):
    reranker = over("oak oak | oak elm | oak elm | elm fir")
    matches = reranker.search("oak", "rank_bm25", unmatched=False)
    assert scores(matches) == library(-0.100869, -0.070608, -0.070608)
    first = reranker.search("oak", "rank_bm25")[0]
    assert (first.id, first.score) == ("3", 0)


@pytest.mark.parametrize("texts", [[], ["", ""]])
def test_an_empty_corpus_gives_an_empty_result(over, texts):
    reranker = over(texts)
    for policy in ("lucene", "raw", "clipped", "epsilon", "tfidf", "rank_bm25", "bm25s", "fts5"):
        assert not reranker.search("oak", policy, unmatched=False)
    assert reranker.compare("oak").summary["raw"].changed == 0
    assert reranker.audit("text").fields[0].saturated == []


def test_empty_documents_count_for_a_library_only(over, engine):
    for suffix, texts, expected in [("a", "", 0.510826), ("b", "| |", 0.845086)]:
        reranker = over(f"oak elm | fir ash | yew box {texts}", suffix)
        best = reranker.search("oak", "rank_bm25")[0]
        assert ([best.score], [best.engine_score]) == (library(expected), engine(0.445831))


def test_a_repeated_query_term(over, engine):
    ranking = over("oak ash | elm ash | fir box | yew box | bay fig").search("oak oak elm", "raw")
    assert [hit.engine_score for hit in ranking] == engine(1.260268, 0.630134)
    assert ranking[0].score == pytest.approx(2 * ranking[1].score)


def test_tiny_scores_keep_their_digits(over):
    reranker = over("oak oak elm | oak fir ash")
    assert scores(reranker.search("oak", "fts5")) == pytest.approx([1.375e-06, 1e-06], rel=1e-6)


def test_identical_documents_on_different_shards(client, index_name, over, engine):
    probe = make_index(client, f"{index_name}-probe", [], shards=2)
    routes = {
        client.search_shards(index=probe, routing=route)["shards"][0][0]["shard"]: route
        for route in "abcdefgh"
    }
    reranker = over("oak | oak | oak", shards=2, routing=lambda id: routes[id == "2"])
    response = client.search(
        index=index_name, body={"query": {"match": {"text": "oak"}}, "explain": True}
    )
    assert scores(rerank(response, "lucene")) == engine(0.082873, 0.082873, 0.130765)
    assert scores(reranker.search("oak", "lucene")) == engine(0.060696, 0.060696, 0.060696)


def test_the_explained_length_is_not_the_token_count(over, engine):
    reranker = over(
        [" ".join(["oak", *FILLERS]), " ".join(["oak", *FILLERS[1:]]), "elm", "fir", "ash"]
    )
    assert scores(reranker.search("oak", "lucene")) == engine(0.254286, 0.254286)
    assert scores(reranker.search("oak", "lucene(lengths=exact)")) == engine(0.250389, 0.254286)


def test_a_synonym_borrows_another_terms_count(over, engine):
    analysis = {
        "filter": {"s": {"type": "synonym_graph", "synonyms": ["car, auto"]}},
        "analyzer": {"synonyms": {"tokenizer": "whitespace", "filter": ["s"]}},
    }
    text = {"type": "text", "analyzer": "whitespace", "search_analyzer": "synonyms"}
    ranking = over("car | car | auto | elm", properties={"text": text}, analysis=analysis).search(
        "auto", "raw"
    )
    assert scores(ranking) == [0, 0, 0]
    assert [hit.engine_score for hit in ranking] == engine(0.315067, 0.315067, 0.315067)


def test_a_nested_score_counts_the_children_that_its_explanation_hides(client, index_name, over):
    parents = {"1": ["oak", "oak fir ash"], "2": ["oak elm", "yew"]}
    documents = {id: {"parts": [{"text": text} for text in texts]} for id, texts in parents.items()}
    nested = {"type": "nested", "properties": {"text": {"type": "text"}}}
    reranker = over(documents, properties={"parts": nested})

    def query(word):
        return {
            "nested": {"path": "parts", "query": {"match": {"parts.text": word}}, "inner_hits": {}}
        }

    factor, both = 2.2 if has_factor(client) else 1, reranker.search(query("oak"), "lucene")
    assert (both[0].id, both[0].score) == ("1", pytest.approx(0.161028 * factor, rel=1e-5))
    # `oak` is in three of the four children: Lucene's IDF is 0.356675, and the raw one -0.847298.
    last = reranker.search(query("oak"), "raw")[-1]
    assert (last.id, last.score) == (
        "1",
        pytest.approx(both[0].score * -0.847298 / 0.356675, rel=1e-5),
    )
    response = client.search(index=index_name, body={"query": query("oak"), "explain": True})
    with pytest.raises(UnsupportedError, match=r"2 child docs.*only one of the nested"):
        rerank(response, "raw")
    assert reranker.rerank(response, "raw", query=query("oak"))[-1].score == pytest.approx(
        last.score
    )
    hit = reranker.search(query("yew"), "raw").to_response()["hits"]["hits"][0]
    assert hit["_score"] == pytest.approx(
        0.847298 * 0.551181 * (2.2 if has_factor(client) else 1), rel=1e-5
    )
    assert hit["inner_hits"]["parts"]["hits"]["hits"][0]["_source"] == {"text": "yew"}


def test_a_wrapper_is_not_a_term(over, engine):
    reranker = over({word: {"text": word, "stars": 3} for word in ("oak", "elm", "fir")})
    query = {
        "function_score": {
            "query": {"match": {"text": "oak"}},
            "field_value_factor": {"field": "stars"},
        }
    }
    hit = reranker.search(query, "raw")[0]
    assert [hit.engine_score, hit.score] == engine(3 * 0.445831, 3 * 0.510826 / 2.2)
