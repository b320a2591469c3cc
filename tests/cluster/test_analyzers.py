"""Our analyzers give the tokens that the libraries themselves give."""

import re
import sqlite3
import sys
from contextlib import closing

import bm25s
import pytest

from reranker.cluster.analyzers import ANALYZERS, LONGEST_TOKEN, analysis_settings
from reranker.cluster.indexing import index_documents
from reranker.inputs.corpus import read_corpus


def fts5(text):
    with closing(sqlite3.connect(":memory:")) as db:
        db.text_factory = lambda data: data.decode(errors="ignore")  # it cuts long tokens anywhere
        db.execute("create virtual table t using fts5(x)")
        db.execute("create virtual table v using fts5vocab(t, instance)")
        db.execute("insert into t values (?)", [text])
        return [term for (term,) in db.execute("select term from v order by offset")]


LIBRARIES = {
    "alnum": lambda text: re.findall("[a-z0-9]+", text.lower()),
    "whitespace": str.split,
    "rank_bm25": lambda text: text.lower().split(),
    "bm25s": lambda text: bm25s.tokenize([text], return_ids=False, show_progress=False)[0],
    "fts5": fts5,
}
AWKWARD = [
    "İSTANBUL ıI ΟΔΟΣ ΟΔΟΣ. Σ ΑΣ'Α ΑΣΑ οδος Straße ẞ 5\u212a µg ſ ǅ ﬁn ＡＢ１",  # noqa: RUF001
    "cafe\u0301 CAFÉ Ộ ǖ ø й \u0301a x² ½½ Ⅷx a_b __ हिन्दी 黑豹队，防守 𐐀𐐀 a😀b a🤔b 5₽",  # noqa: RUF001
    "a\u200bb a\ufeffb co\u00adop a\u180eb don't U.S.A. 3.14 COVID-19 The AND a",
    "".join(f"ab{chr(code)}" for code in range(sys.maxunicode) if chr(code).isspace()),
    " ".join(bm25s.stopwords.STOPWORDS_EN_PLUS),
    "x" * 256 + " " + "Я" * 5000,
]


@pytest.fixture(params=ANALYZERS)
def analyzer(request):
    return request.param


@pytest.fixture
def analyze(client, index_name, analyzer):
    settings = {"analysis": analysis_settings(analyzer), "analyze.max_token_count": 10**6}
    client.indices.create(index=index_name, body={"settings": settings})

    def analyze(text):
        body = {"analyzer": analyzer, "text": text}
        reply = client.indices.analyze(index=index_name, body=body, filter_path="tokens.token")
        return [token["token"] for token in reply["tokens"]]

    return analyze


@pytest.fixture(scope="module")
def corpus_words(data):
    """No token spans a space, so one word of each shape stands for all the text of the corpora."""
    words = set()
    for folder in data.iterdir():
        for document in read_corpus(folder):
            words.update(f"{document.title} {document.text}".replace("\n", " ").split(" "))
    shapes = {re.sub("[A-Za-z0-9]{2,}", "aa", word): word for word in sorted(words)}
    return " ".join(shapes.values())


def test_awkward_text(analyze, analyzer):
    for text in AWKWARD:
        assert analyze(text) == LIBRARIES[analyzer](text)


def test_every_corpus(analyze, analyzer, corpus_words):
    assert analyze(corpus_words) == LIBRARIES[analyzer](corpus_words)


def test_lengths_are_the_library_s(client, index_name, analyzer):
    texts = [*AWKWARD, "", "the of", "rye " + "队" * (LONGEST_TOKEN + 9) + " " + "x" * 40_000]
    index_documents(client, index_name, texts, analyzer=analyzer)
    hits = client.search(index=index_name, body={"docvalue_fields": ["text.length"]})["hits"][
        "hits"
    ]
    lengths = [hit["fields"]["text.length"][0] for hit in hits]
    assert lengths == [len(LIBRARIES[analyzer](text)) for text in texts]
