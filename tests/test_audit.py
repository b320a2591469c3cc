import math
import re
from collections import Counter

import pytest

from reranker import InputError, Reranker
from tests.support.corpora import make_index, public_corpus


def test_clustrec_covid_has_fourteen_saturated_terms(client, data, public_index):
    texts = public_corpus(data, "clustrec-covid")
    tokens = {id: set(re.findall("[a-z0-9]+", text.lower())) for id, text in texts.items()}
    n = Counter(token for some in tokens.values() for token in some)
    (field,) = Reranker(client, public_index("clustrec-covid", "alnum")).audit("text").fields
    assert {t.text: t.n for t in field.saturated} == {t: c for t, c in n.items() if c >= 1142}
    assert len(field.saturated) == 14
    covid = next(term for term in field.saturated if term.text == "covid")
    expected = {"lucene": 0.2585, "raw": -1.2208, "clipped": 0, "epsilon": 1.5954}
    assert covid.idf == pytest.approx(expected, abs=5e-5)
    topic = field.topics[0]
    assert (topic.term, topic.lacking, len(topic.strays)) == ("covid", 520, 10)
    assert not any("covid" in tokens[stray.id] for stray in topic.strays)
    stop_words, policy = field.advice
    assert "stop words for `of`, `the`" in stop_words
    assert "a policy on queries with `19` (78%), `covid` (77%)" in policy


def test_function_words_are_known_in_other_languages(client, public_index):
    (field,) = Reranker(client, public_index("covid-faq-de", "fts5")).audit("text").fields
    assert {"die", "und"} <= {term.text for term in field.saturated if term.function_word}


def test_terms_whose_sign_differs_between_shards(client, index_name):
    make_index(client, f"{index_name}-a", ["oak elm", "oak elm", "elm"])
    make_index(client, f"{index_name}-b", ["oak elm", "fir elm", "yew elm", "box"])
    (field,) = Reranker(client, f"{index_name}-*").audit(topic="fir").fields
    assert [(t.text, [(s.n, s.N) for s in t.shards]) for t in field.split] == [
        ("oak", [(2, 3), (1, 4)])
    ]
    assert [term.text for term in field.saturated] == ["elm"]
    assert [(topic.term, topic.lacking) for topic in field.topics] == [("fir", 6)]
    assert "dfs_query_then_fetch" in field.advice[-1]


def test_an_index_with_no_saturated_term_needs_nothing(client, index_name):
    audit = Reranker(client, make_index(client, index_name, ["oak", "elm", "fir"])).audit()
    assert audit.fields[0].advice[0].startswith("Nothing to try")


def test_explain_gives_each_terms_part(client, public_index):
    reranker = Reranker(client, public_index("clustrec-covid", "alnum"))
    found = reranker.explain("covid mrna", "uqfygev4", ["raw", "rank_bm25"])
    (term,) = found.terms
    assert (term.term, term.freq, term.n, term.N, found.lacks) == (
        "covid",
        18,
        1764,
        2284,
        ["mrna"],
    )
    assert term.idf["raw"] == pytest.approx(math.log(520.5 / 1764.5))
    assert term.contribution["rank_bm25"] == pytest.approx(3.5115, abs=5e-5)
    assert {name: at.rank for name, at in found.places.items()} == {
        "engine": 10,
        "raw": 1768,
        "rank_bm25": 9,
    }
    with pytest.raises(InputError, match="'nowhere' is not in the index"):
        reranker.explain("covid", "nowhere")
