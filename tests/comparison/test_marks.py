"""Marks are where the engine's analyzer finds the terms that matched."""

import pytest

from reranker import Reranker
from reranker.cluster.batch import together
from reranker.cluster.transport import Transport
from reranker.comparison.evidence import Document, Match, Term
from reranker.comparison.gather.marks import with_marks


def marked(client, index, terms, texts):
    terms = [Term("text", text, 1, 2, {}) for text in terms]
    matches = [Match(at, 1, 1, {}) for at in range(len(terms))]
    documents = [Document(index, "1", title, excerpt, matches, {}) for title, excerpt in texts]
    plans = [with_marks(documents, terms, {"text": "text"}) for _ in range(3)]
    alone, batched = Transport(client).run(plans[0]), Transport(client).run(together(plans[1:]))
    assert batched == [alone, alone]  # a batch has the engine cut its reply
    return alone


@pytest.mark.parametrize(
    ("analyzer", "terms", "text", "expected"),
    [
        ("standard", ["cancer"], "Cancer, cancers", ["Cancer"]),
        ("english", ["run", "studi"], "Running studies ran", ["Running", "studies"]),
        ("cjk", ["nasuwt", "超级", "级碗"], "或NASUWT等超级碗", ["NASUWT", "超级", "级碗"]),
        ("standard", ["oak"], "😀😀 oak \ud83d 😀 OAK", ["oak", "OAK"]),
        ("standard", ['oak in "oak table"'], "table oak, Oak table", ["Oak"]),
        ("standard", ['oak in "oak table"~1'], "Oak side table, oak", ["Oak"]),
        ("standard", ["Synonym(television tv)"], "TV or television", ["TV", "television"]),
        ("whitespace", ["u.s.", "a,b", "-*"], "u.s. us a,b -* a", ["u.s.", "a,b", "-*"]),
        ("standard", [f"word{n}" for n in range(400)], "word7 word", ["word7"]),
    ],
    ids=["whole words", "stems", "bigrams", "emoji", "phrase", "slop", "synonyms", "signs", "many"],
)
def test_marks(client, index_name, analyzer, terms, text, expected):
    mappings = {"properties": {"text": {"type": "text", "analyzer": analyzer}}}
    client.indices.create(index=index_name, body={"mappings": mappings})
    first, second = marked(client, index_name, terms, [(text, "😀 x y z"), ("x y z", text)])
    for marks in (first.title_marks, second.excerpt_marks):
        assert [text[mark.start : mark.end] for mark in marks] == expected
    assert first.excerpt_marks == second.title_marks == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("oak", ["oak", "Oak"]),
        ({"match_phrase": {"text": "oak table"}}, ["Oak", "table"]),
        ({"match": {"text.english": "tabled"}}, ["Tables", "table"]),
        ({"fuzzy": {"text": "tablr"}}, ["table"]),
    ],
)
def test_a_comparison_has_them(client, index_name, query, expected):
    english = {"english": {"type": "text", "analyzer": "english"}}
    mappings = {"properties": {"text": {"type": "text", "fields": english}}}
    client.indices.create(index=index_name, body={"mappings": mappings})
    client.index(index=index_name, body={"text": "Tables of oak. Oak table"}, refresh=True)
    report = Reranker(client, index_name).compare([query], ["raw"])
    (document,) = report.comparison.evidence.queries[0].documents
    assert [document.excerpt[mark.start : mark.end] for mark in document.excerpt_marks] == expected


def test_an_engine_that_will_not_say_leaves_the_marks_open(client, index_name):
    (document,) = marked(client, index_name, ["oak"], [("oak", "oak")])
    assert document.title_marks is None
