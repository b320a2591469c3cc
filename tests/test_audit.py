import math
import random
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


def dictionary(ending):
    rng = random.Random(1)

    def words(count):
        return " ".join(f"w{rng.randrange(900)}" for _ in range(count))

    return [f"{words(3)} bread {words(rng.randint(3, 9))}{ending}" for _ in range(120)]


@pytest.mark.parametrize(
    "ending", [". [1913 Webster] w1", " 1913 Webster", " taken from Webster with kind leave"]
)
def test_boilerplate_is_no_topic(client, index_name, ending):
    make_index(client, index_name, dictionary(ending), {"text": {"type": "text"}})
    (field,) = Reranker(client, index_name).audit().fields
    roles = {term.text: term.boilerplate for term in field.saturated}
    assert (roles["webster"], roles["bread"]) == (True, False)
    assert [topic.term for topic in field.topics] == ["bread"]


def test_every_field_that_scores_is_covered_and_each_point_made_once(client, index_name):
    english = {"type": "text", "analyzer": "english"}
    properties = {
        "text": {"type": "text", "fields": {"english": english}},
        "typed": {"type": "search_as_you_type"},
        "senses": {"type": "nested", "properties": {"gloss": {"type": "text"}}},
        "in_stock": {"type": "boolean"},
        "language": {"type": "keyword"},
        "code": {"type": "keyword"},
        "unsearched": {"type": "text", "index": False},
    }
    documents = {
        str(n): {"text": text, "typed": text, "senses": [{"gloss": text}] * 2, "unsearched": text}
        | {"in_stock": n % 10 > 0, "language": "en", "code": f"c{n}"}
        for n, text in enumerate(dictionary(" [1913 Webster]"))
    }
    audit = Reranker(client, make_index(client, index_name, documents, properties)).audit()
    counts = {f.field: {term.text: term.n for term in f.saturated} for f in audit.fields}
    words = {"bread": 120, "1913": 120, "webster": 120}
    assert counts == {
        **dict.fromkeys(["text", "text.english", "typed"], words),
        "typed._2gram": {"1913 webster": 120},
        "typed._3gram": {},
        "senses.gloss": dict.fromkeys(words, 240),
        "in_stock": {"true": 108},
        "language": {"en": 120},
    }
    assert (audit.varied, audit.skipped) == (["code"], {})
    boilerplate, topic, boosts = audit.advice
    assert ("`webster`" in boilerplate, "webster" in topic, "`bread`" in topic) == (
        True,
        False,
        True,
    )
    assert "`in_stock:true` (90%)" in boosts
    assert [topic.term for field in audit.fields for topic in field.topics] == ["bread"]


def test_an_index_whose_only_text_is_search_as_you_type(client, index_name):
    properties = {"text": {"type": "search_as_you_type"}}
    audit = Reranker(client, make_index(client, index_name, ["oak elm", "oak", "fir"], properties))
    assert [term.text for term in audit.audit("text").fields[0].saturated] == ["oak"]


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
