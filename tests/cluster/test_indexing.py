import datetime
import json
import random

import pytest

from reranker.cluster import bulk
from reranker.cluster.connect import connect
from reranker.cluster.indexing import delete_index, index_documents
from reranker.errors import EngineError, InputError, LimitError
from reranker.inputs.corpus import read_corpus
from reranker.inputs.documents import Document
from tests.support.proxy import Reply, proxy
from tests.support.vectors import is_opensearch


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(bulk, "BATCH_DOCUMENTS", 50)
    monkeypatch.setattr(bulk, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def sources(client, index_name):
    def sources(query=None):
        body = {"query": query or {"match_all": {}}, "size": 5000}
        hits = client.search(index=index_name, body=body)["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}

    return sources


@pytest.fixture
def indices(client, index_name):
    return lambda: client.indices.get_alias(index=f"{index_name}*")


def numbered(count):
    return (Document(str(number), "rye") for number in range(count))


def test_text_holds_the_title_too(any_client, index_name, sources):
    rows = [{"id": "007", "title": "Rye", "text": "dark"}, {"id": 7, "text": "pale", "year": 1}]
    assert index_documents(any_client, index_name, rows).documents == 2
    assert sources() == {
        "007": {"title": "Rye", "text": "Rye dark"},
        "7": {"text": "pale", "year": 1},
    }


def test_clustrec_covid_has_its_known_statistics(client, index_name, data, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH_DOCUMENTS", 1000)
    index_documents(client, index_name, read_corpus(data / "clustrec-covid"), analyzer="alnum")
    body = {"size": 0, "aggs": {"length": {"stats": {"field": "text.length"}}}}
    lengths = client.search(index=index_name, body=body)["aggregations"]["length"]
    assert (lengths["count"], lengths["sum"]) == (2284, 426_947)
    covid = client.count(index=index_name, body={"query": {"term": {"text": "covid"}}})
    assert covid["count"] == 1764


def test_no_documents_make_an_empty_index(client, index_name, sources):
    assert index_documents(client, index_name, []).documents == 0
    assert sources() == {}


def test_an_index_is_replaced_only_when_told(any_client, client, index_name, sources, indices):
    client.index(index=index_name, id="old", body={"text": "oat"}, refresh=True)
    for text in "rye", "spelt":
        before = sources()
        with pytest.raises(InputError, match="exists"):
            index_documents(any_client, index_name, [text])
        with pytest.raises(InputError, match="nothing to replace it with"):
            index_documents(any_client, index_name, [], replace=True)
        assert sources() == before
        assert index_documents(any_client, index_name, [text], replace=True).replaced
        assert sources() == {"1": {"text": text}}
        assert len(indices()) == 1
    delete_index(any_client, index_name)
    assert indices() == {}


def test_replacing_someone_s_alias_keeps_their_index(client, index_name, indices):
    client.indices.create(index=f"{index_name}-2024", body={"aliases": {index_name: {}}})
    index_documents(client, index_name, ["rye"], replace=True)
    assert indices()[f"{index_name}-2024"] == {"aliases": {}}


@pytest.mark.parametrize("suffix", ["*", ",other", "/a", " a", "A", "x" * 250])
def test_a_name_that_is_not_one_index_is_refused(client, index_name, suffix):
    with pytest.raises(InputError, match="cannot name an index"):
        index_documents(client, index_name + suffix, ["rye"], replace=True)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, InputError])
def test_a_failed_run_leaves_the_cluster_as_it_was(client, index_name, sources, indices, fault):
    def failing():
        yield from numbered(400)
        assert sources() == {"1": {"text": "old"}}
        raise fault

    index_documents(client, index_name, ["old"])
    before = indices()
    with pytest.raises(fault):
        index_documents(client, index_name, failing(), replace=True)
    assert (indices(), sources()) == (before, {"1": {"text": "old"}})


def test_of_two_runs_at_once_the_first_to_finish_stands(client, index_name, sources, indices):
    def overtaken():
        for document in numbered(400):
            if document.id == "300":
                index_documents(client, index_name, ["quick"])
            yield document

    with pytest.raises(EngineError):
        index_documents(client, index_name, overtaken())
    assert (len(indices()), sources()) == (1, {"1": {"text": "quick"}})


def test_each_bad_row_is_reported_with_its_line(any_client, index_name, sources, tmp_path):
    rows = [{"id": number, "text": f"first {number}"} for number in range(60)]
    rows += [{"id": 3, "text": "x"}, {"id": 59, "text": "x"}]  # in another batch, and the same
    rows += [{"id": "x" * 513, "text": "x"}, {"id": "half", "text": "\ud83d"}]
    rows += [{"id": "immense", "text": "x" * 40_000}]
    path = tmp_path / "a.jsonl"
    path.write_text("\n".join([*map(json.dumps, rows), "{"]))
    with pytest.raises(InputError, match=r"a\.jsonl, line 61: the id '3' repeats"):
        index_documents(any_client, index_name, read_corpus(path), analyzer="keyword")

    problems = []
    result = index_documents(
        any_client, index_name, read_corpus(path), analyzer="keyword", on_problem=problems.append
    )
    assert [problem.where for problem in problems] == [f"{path}, line {n}" for n in range(61, 67)]
    reasons = ["repeats", "repeats", "512 bytes", "surrogate", "immense term", "not valid JSON"]
    assert all(reason in problem.reason for reason, problem in zip(reasons, problems, strict=True))
    assert (result.documents, result.skipped) == (60, 6)
    assert sources() == {str(number): {"text": f"first {number}"} for number in range(60)}


def test_a_document_past_the_limit_is_refused(client, index_name, indices):
    with pytest.raises(LimitError, match="32 MiB"):
        index_documents(client, index_name, ["é" * 2**24])
    assert indices() == {}


def test_an_unknown_analyzer_gets_the_nearest_name(client, index_name):
    with pytest.raises(InputError, match="Did you mean 'rank_bm25'"):
        index_documents(client, index_name, ["rye"], analyzer="rank-bm25")


def busy_item(call):
    ids = [json.loads(line)["create"]["_id"] for line in call.body.splitlines()[::2]]
    error = {"type": "rejected_execution_exception", "reason": "queue full"}
    return Reply.of({"items": [{"create": {"_id": i, "status": 429, "error": error}} for i in ids]})


def busy_request(call):
    return Reply.of({"error": {"type": "circuit_breaking_exception", "reason": "heap"}}, 429)


@pytest.mark.parametrize("busy", [busy_item, busy_request])
def test_429_is_retried_within_a_bound(engine_url, index_name, sources, busy):
    refusals = iter([False, True, True, False, True, False] + [True] * 100)

    def intercept(call, forward):
        return busy(call) if call.path.endswith("_bulk") and next(refusals) else forward(call)

    with proxy(engine_url, intercept) as front, connect(front.url) as client:
        index_documents(client, index_name, numbered(120))
        with pytest.raises(EngineError, match="429"):
            index_documents(client, index_name, numbered(9), replace=True, on_problem=print)
    assert list(sources()) == [str(number) for number in range(120)]


def test_file_order_survives_merges(client, index_name, sources):
    sizes = random.Random(1)
    documents = [Document(str(n), "rye " * sizes.choice([1, 2000])) for n in range(1500)]

    def new_segment(_):
        if not is_opensearch(client):  # it would wait for 32 segments
            client.indices.put_settings(
                index=f"{index_name}*", body={"merge.policy.merge_factor": 3}
            )
        client.indices.refresh(index=f"{index_name}*")

    index_documents(client, index_name, documents, on_progress=new_segment)
    assert client.indices.stats(index=index_name)["_all"]["primaries"]["merges"]["total"] > 0
    assert list(sources()) == [document.id for document in documents]


def test_other_columns_filter_and_search(client, index_name, sources):
    rows = [
        {"text": "", "n": "9", "zip": "007", "by": "Daily Crumb", "meta": {"ok": True}, "b": "A b"},
        {"text": "", "n": "10", "zip": "7", "day": datetime.date(2024, 1, 2), "tags": ["x", "y"]},
    ]
    index_documents(client, index_name, rows, text_fields=["b"])
    for query, expected in [
        ({"range": {"n": {"gt": 9}}}, "2"),
        ({"term": {"zip": "007"}}, "1"),
        ({"term": {"by": "Daily Crumb"}}, "1"),
        ({"term": {"meta.ok": True}}, "1"),
        ({"range": {"day": {"gte": "2024-01-01"}}}, "2"),
        ({"term": {"tags": "y"}}, "2"),
        ({"match": {"b": "a"}}, "1"),
    ]:
        assert list(sources(query)) == [expected]


NAMES = [*"abc", "a.b", "a.", ".", "", " ", "_id", "_source", "text", "title.x", "unindexed", "*"]
SCALARS = [None, True, 1, 2**70, -1.5, 1e308, "", "7", "NaN", "2024-01-02", "x", "é" * 20_000]


def any_value(rng, depth=0):
    kind = rng.random() + depth / 5
    if kind < 0.3:
        return {name: any_value(rng, depth + 1) for name in rng.sample(NAMES, rng.randrange(3))}
    if kind < 0.5:
        return [any_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return rng.choice(SCALARS)


@pytest.mark.parametrize("seed", range(4))
def test_other_columns_are_kept_and_never_fail_a_document(client, index_name, sources, seed):
    rng = random.Random(seed)
    extras = [{name: any_value(rng) for name in rng.sample(NAMES, 3)} for _ in range(400)]
    extras.append({f"wide {number}": number for number in range(1200)})
    extras.append(json.loads('{"deep":' * 30 + "1" + "}" * 30))
    documents = [Document(str(n), "rye", extra=extra) for n, extra in enumerate(extras)]
    assert index_documents(client, index_name, documents).unindexed
    for extra, source in zip(extras, sources().values(), strict=True):
        assert source.pop("text") == "rye"
        aside = source.pop("unindexed", {})
        assert source | aside == extra
