"""Other indices, templates, tokenizers and runs as columns, on a real engine."""

import random

import pytest
from rank_bm25 import BM25Okapi

from reranker import InputError, Reranker, UnsupportedError, Variant
from reranker.cluster.indexing import index_documents
from reranker.comparison.thresholds import Threshold
from reranker.inputs.demo import DOCUMENTS
from reranker.reports.report import FORMATS
from tests.support.corpora import make_index

QUERIES = {"1": "sourdough rye", "2": "baking loaves", "3": "feeding the starters"}


def fields(*names):
    return {"multi_match": {"query": "{{query}}", "fields": list(names), "type": "most_fields"}}


def top(report, column, position=0):
    query = report.comparison.evidence.queries[position]
    return [query.documents[at] for at in query.top[column]]


def scores(report, column, position=0):
    return pytest.approx([d.places[column].score for d in top(report, column, position)], rel=1e-5)


def engine_scores(client, index, query):
    reply = client.search(index=index, body={"query": query}, search_type="dfs_query_then_fetch")
    return [hit["_score"] for hit in reply["hits"]["hits"]]


@pytest.fixture
def notes(client, index_name):
    index_documents(client, index_name, DOCUMENTS, shards=2)
    return Reranker(client, index_name)


def test_another_analyzer_is_the_other_indexs_own_order(client, notes):
    english = f"{notes.index}-en"
    index_documents(client, english, DOCUMENTS, analyzer="english", shards=3)
    columns = [Variant("en", index=english), Variant("both", index=english, policy="clipped")]
    report = notes.compare(QUERIES, columns, documents=["deli"])
    for at, text in enumerate(QUERIES.values()):
        assert engine_scores(client, english, {"match": {"text": text}}) == scores(report, "en", at)
        ranking = Reranker(client, english).search(text, "clipped")
        assert [hit.score for hit in ranking] == scores(report, "both", at)
    assert "one-sided" in report.summary["en"].causes
    assert not {"unknown", "absent", "field-weight"} & report.summary["en"].causes.keys()
    assert [step.change for step in report.summary["both"].steps] == ["tokens", "idf"]
    assert report.summary["en"].against == "index-wide"


def test_other_shards_alone_change_nothing(client, notes):
    index_documents(client, f"{notes.index}-one", DOCUMENTS)
    report = notes.compare(QUERIES, Variant("one", index=f"{notes.index}-one"))
    assert report.summary["one"].changed == 0 < report.summary["index-wide"].changed


def test_a_boost_and_a_further_field_are_told_apart(notes):
    columns = [
        Variant("boosted", template=fields("title^5", "text")),
        Variant("narrow", field="text"),
        Variant("named", policy="raw"),
    ]
    report = notes.compare(QUERIES, columns, template=fields("title", "text"))
    assert report.summary["boosted"].causes.keys() == {"field-weight"}
    assert report.summary["narrow"].causes.keys() == {"field"}
    for move in report.diff("1", "boosted").moves:
        assert "`title` weighs more" in move.causes[0].text
    same = notes.compare(QUERIES, "raw", template=fields("title", "text"))
    assert report.diff("1", "named").agreement == same.diff("1", "raw").agreement


def test_a_gate_against_a_saved_report_sees_a_change_and_its_cause(client, notes, tmp_path):
    notes.compare(QUERIES, "clipped").save(tmp_path / "old.json")
    saved = Variant("old", run=tmp_path / "old.json")
    assert Threshold.parse("changed>0").breaches(notes.compare(QUERIES, saved).comparison) == []
    client.delete(index=notes.index, id="deli", refresh=True)
    report = notes.compare(QUERIES, saved)
    assert Threshold.parse("changed>0").breaches(report.comparison)
    (move,) = (move for move in report.diff("1", "old").moves if move.id == "deli")
    assert move.causes[0].code == "absent"


@pytest.mark.parametrize("similarity", ["DFI", "LMDirichlet"])
def test_an_index_that_is_not_bm25_is_compared_by_rank(client, notes, similarity):
    other = f"{notes.index}-other"
    settings = {"type": similarity, "independence_measure": "standardized"}
    settings = settings if similarity == "DFI" else {"type": similarity}
    client.indices.create(index=other, body={"settings": {"similarity": {"default": settings}}})
    client.reindex(body={"source": {"index": notes.index}, "dest": {"index": other}}, refresh=True)
    expected = engine_scores(client, other, {"match": {"text": QUERIES["1"]}})
    report = notes.compare(QUERIES, Variant("other", index=other))
    assert expected == scores(report, "other")
    assert report.summary["other"].causes.keys() == {"unknown"}
    assert all(document.title for document in top(report, "other"))
    reverse = Reranker(client, other).compare(QUERIES, Variant("bm25", index=notes.index))
    assert reverse.summary["bm25"].overlap == pytest.approx(report.summary["other"].overlap)
    with pytest.raises(UnsupportedError):
        notes.compare(QUERIES, Variant("other", index=other, policy="clipped"))


@pytest.mark.parametrize("seed", range(3))
def test_a_librarys_tokens_give_the_librarys_scores(client, index_name, seed):
    rng = random.Random(seed)
    words = ["oak", "oak", "oak", "Oak", "oak,", "elm", "Elm.", "fir", "ash-yew", "ash", "box"]
    texts = [" ".join(rng.choices(words, k=rng.choice([0, 2, 5, 9, 70]))) for _ in range(40)]
    queries = [" ".join(rng.choices(words, k=3)) for _ in range(5)]
    make_index(client, index_name, {str(at): {"text": text} for at, text in enumerate(texts)})
    variant = Variant("theirs", tokens="whitespace", policy="rank_bm25")
    report = Reranker(client, index_name).compare(queries, variant)
    library = BM25Okapi([text.split() for text in texts])
    for at, query in enumerate(queries):
        expected = library.get_scores(query.split())
        assert sorted(expected, reverse=True)[:10] == scores(report, "theirs", at)
        assert [expected[int(d.id)] for d in top(report, "theirs", at)] == scores(
            report, "theirs", at
        )
    assert [step.change for step in report.summary["theirs"].steps][:2] == ["tokens", "idf"]
    assert any(line.startswith("Tokens cause") for line in report.comparison.verdict)


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_columns_gives_a_whole_report(client, index_name, seed):
    rng = random.Random(seed)
    words = ["oak", "oak", "oaks", "Oak,", "elm", "elms", "the", "fir", "firs", "ash-yew", "box"]

    def text(most):
        return " ".join(rng.choices(words, k=rng.randint(1, most)))

    documents = [{"id": f"d{at}", "title": text(3), "text": text(50)} for at in range(50)]
    index_documents(client, index_name, documents, shards=rng.randint(1, 2))
    index_documents(client, f"{index_name}-en", documents[5:], analyzer="english")
    queries = {str(at): text(4) for at in range(4)}
    run = {id: [f"d{at}" for at in rng.sample(range(55), 5)] for id in queries}
    policies = ["raw", "rank_bm25", "tfidf", "bm25s(bm25l)", "clipped(stop=oak, b=0.2)", "epsilon"]
    changes = [{"index": f"{index_name}-en"}, {"tokens": "whitespace"}, {"field": "title"}]
    columns = [
        *(Variant(str(at), policy=rng.choice(policies), **each) for at, each in enumerate(changes)),
        Variant("run", run=run),
        rng.choice(policies),
    ]
    report = Reranker(client, index_name).compare(queries, columns, size=5, documents=["d0", "d9"])
    assert report.comparison.evidence.failures == []
    assert all(report.render(format) for format in FORMATS)
    for query, found in zip(
        report.comparison.evidence.queries, report.comparison.queries, strict=True
    ):
        for name, diff in found.diffs.items():
            lists = query.top[report.comparison.against(name)], query.top[name]
            assert diff.agreement.overlap >= len({*lists[0]} & {*lists[1]}) / max(
                1, *map(len, lists)
            )
            assert lists[0] != lists[1] or not diff.agreement.changed


def test_the_indexs_own_tokens_cause_nothing(client, index_name):
    index_documents(client, index_name, DOCUMENTS, analyzer="alnum")
    columns = ["rank_bm25", Variant("same", tokens="alnum", policy="rank_bm25")]
    report = Reranker(client, index_name).compare(QUERIES, columns)
    tokens, *rest = report.summary["same"].steps
    assert tokens.changed == 0
    assert [s.changed for s in rest] == [s.changed for s in report.summary["rank_bm25"].steps]


@pytest.mark.parametrize(
    "template",
    [
        fields("titel^2", "text"),
        {"bool": {"should": [{"match": {"titel": "{{query}}"}}, fields("text")]}},
        {"bool": {"must": fields("text"), "filter": {"term": {"titel": "rye"}}}},
        {"query_string": {"query": "{{query}}", "default_field": "titel"}},
    ],
)
def test_a_field_that_the_index_lacks_is_named(notes, template):
    with pytest.raises(InputError, match=r"no field 'titel'\. Did you mean 'title'"):
        notes.compare(QUERIES, "clipped", template=template)


@pytest.mark.parametrize(
    "columns",
    [
        lambda: Variant("a"),
        lambda: Variant("", index="a"),
        lambda: Variant("a", index=["a"]),
        lambda: Variant("a", template=5),
        lambda: Variant("a", run=5),
        lambda: Variant("a", run={"1": ["deli"]}, policy="raw"),
        lambda: Variant("a", tokens="words"),
        lambda: Variant("a", tokens=str.lower),
        lambda: Variant("a", tokens="alnum", template=fields("text")),
        lambda: Variant("engine", field="title"),
        lambda: ["raw", Variant("raw", field="title")],
    ],
)
def test_a_malformed_variant_is_an_input_error(client, forests, columns):
    with pytest.raises(InputError):
        Reranker(client, forests.one).compare(QUERIES, columns())
