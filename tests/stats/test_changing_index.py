"""A long-lived `Reranker` answers as a new one would, whatever has happened to its index."""

import math
import time

import pytest

from reranker import Reranker, index_documents
from reranker.cluster.connect import connect
from reranker.stats.index_cache import LEASE_SECONDS
from tests.support.brute_force import BruteForce, Rule, assert_same
from tests.support.corpora import has_factor, make_index
from tests.support.proxy import proxy
from tests.support.twins import mean_idf

SHOES = ["running shoes for roads", "red shoes", "running late today"]
SHOES += [f"filler{number} words" for number in range(50)]
STEMMED = {"text": {"type": "text", "analyzer": "english"}}


@pytest.fixture(autouse=True)
def _within_one_lease(monkeypatch):
    """So the replies alone must show each change."""
    monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", 600)


def ids(ranking):
    return sorted(hit.id for hit in ranking)


def test_an_alias_moves_to_an_index_with_another_analyzer(client, index_name):
    old = make_index(client, f"{index_name}-old", SHOES)
    new = make_index(client, f"{index_name}-new", SHOES, STEMMED)
    client.indices.put_alias(index=old, name=index_name)
    reranker = Reranker(client, index_name)
    assert ids(reranker.search("running shoes")) == ["0", "1", "2"]
    swap = [
        {"remove": {"index": old, "alias": index_name}},
        {"add": {"index": new, "alias": index_name}},
    ]
    client.indices.update_aliases(body={"actions": swap})
    for query in ("running shoes", "red running shoes"):
        ranking = reranker.search(query)
        assert (ids(ranking), {hit.index for hit in ranking}) == (["0", "1", "2"], {new})


def test_an_index_is_replaced(client, index_name):
    index_documents(client, index_name, SHOES)
    reranker = Reranker(client, index_name)
    assert len(reranker.search("running shoes")) == 3
    index_documents(client, index_name, SHOES, analyzer="english", replace=True)
    assert len(reranker.search("running shoes")) == 3


@pytest.mark.parametrize("query", ["RUNNING SHOES", "red RUNNING SHOES"])
def test_a_field_gets_a_new_search_analyzer(client, index_name, query):
    reranker = Reranker(client, make_index(client, index_name, SHOES))
    assert len(reranker.search(query)) == query.count("red")
    text = {"type": "text", "analyzer": "whitespace", "search_analyzer": "standard"}
    client.indices.put_mapping(index=index_name, body={"properties": {"text": text}})
    assert ids(reranker.search(query)) == ["0", "1", "2"]


def test_a_change_that_no_hit_shows_is_seen_within_a_second(client, index_name, monkeypatch):
    monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", LEASE_SECONDS)
    reranker = Reranker(client, make_index(client, index_name, SHOES))
    assert ids(reranker.search("red LATE")) == ["1"]
    text = {"type": "text", "analyzer": "whitespace", "search_analyzer": "standard"}
    client.indices.put_mapping(index=index_name, body={"properties": {"text": text}})
    time.sleep(1)
    assert ids(reranker.search("red LATE")) == ["1", "2"]


def test_the_tokens_of_an_analyzer_that_can_be_reloaded_are_not_kept(
    client, index_name, engine_url, monkeypatch
):
    synonyms = {"type": "synonym", "synonyms": ["crimson => red"], "updateable": True}
    analysis = {
        "filter": {"s": synonyms},
        "analyzer": {"a": {"tokenizer": "whitespace", "filter": ["s"]}},
    }
    text = {"type": "text", "analyzer": "whitespace", "search_analyzer": "a"}
    make_index(client, index_name, SHOES, {"text": text}, analysis=analysis)
    with proxy(engine_url) as front, connect(front.url) as watched:
        reranker = Reranker(watched, index_name)
        assert ids(reranker.search("crimson")) == ["1"]
        monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", 0)
        front.calls.clear()
        assert ids(reranker.search("crimson")) == ["1"]
    assert any(b"crimson" in call.body and b'"doc"' in call.body for call in front.calls)


def test_a_rebuilt_index_has_the_same_totals_and_a_new_word(client, index_name):
    def rebuild(word):
        texts = ["rye loaf"] * 60 + [f"{word} pad"] + ["plain pad"] * 539
        client.indices.delete(index=index_name, ignore_unavailable=True)
        make_index(client, index_name, texts)

    reranker = Reranker(client, index_name)
    rebuild("plain")
    assert reranker.search("rye loaf spelt", "classic")[0].id == "0"
    rebuild("spelt")
    assert reranker.search("rye loaf spelt", "classic")[0].id == "60"


def test_the_mean_follows_deletions(client, index_name):
    common = ["oak elm", "oak fir", "oak elm fir", "oak", "elm fir", "oak elm"] * 4
    unique = [" ".join(f"w{doc}x{word}" for word in range(20)) for doc in range(3)]
    reranker = Reranker(client, make_index(client, index_name, common + unique))
    before = reranker.search("oak", "epsilon").mean_idf["text"]
    assert before.value == pytest.approx(mean_idf(common + unique))
    for id in range(24, 27):
        client.delete(index=index_name, id=str(id), refresh=True)
    used, new = (r.search("oak", "epsilon") for r in (reranker, Reranker(client, index_name)))
    # The engine still counts the deleted documents in N, but no search can find their words.
    left = [math.log((27 - n + 0.5) / (n + 0.5)) for n in (20, 16, 12)]
    assert used.mean_idf["text"].value == pytest.approx(sum(left) / 3)
    assert (used[:], used.exact) == (new[:], True)


def test_the_mean_follows_a_few_new_documents(client, data, index_name):
    from reranker import read_corpus

    index_documents(client, index_name, read_corpus(data / "vaswani"))
    reranker, queries = Reranker(client, index_name), ["of the circuit", "the design of filters"]
    before = reranker.search_many(queries, "epsilon")
    rows = [
        line
        for doc in range(100)
        for line in ({"index": {}}, {"text": " ".join(f"w{doc}x{word}" for word in range(40))})
    ]
    client.bulk(index=index_name, body=rows, refresh=True)
    for query, old in zip(queries, before, strict=True):
        used, new = (r.search(query, "epsilon") for r in (reranker, Reranker(client, index_name)))
        assert used.mean_idf == new.mean_idf != old.mean_idf
        assert (used[:], used.exact) == (new[:], True)


def writing_before_each_request(client, index, documents):
    moments = [dict(documents)]

    def intercept(call, forward):
        id = f"new{len(documents)}"
        documents[id] = {"text": f"oak box {id}"}
        client.index(index=index, id=id, body=documents[id], refresh=True)
        moments.append(dict(documents))
        return forward(call)

    return intercept, moments


def test_the_mean_during_writes_is_that_of_the_answers_moment(engine_url, client, index_name):
    documents = {str(at): {"text": f"oak {'box ' * (at % 3)}w{at % 7}"} for at in range(30)}
    make_index(client, index_name, documents)
    intercept, moments = writing_before_each_request(client, index_name, documents)
    with proxy(engine_url, intercept) as front, connect(front.url) as busy:
        ranking = Reranker(busy, index_name).search("oak w3", "epsilon")
    truths = [BruteForce(moment, ["text"], has_factor(client)) for moment in moments]
    mean = ranking.mean_idf["text"]
    (truth,) = [t for t in truths if t.mean["text"] == pytest.approx(mean.value, rel=1e-9)]
    assert ranking.exact and mean.exact
    assert_same(ranking, truth.ranking({"match": {"text": "oak w3"}}, Rule("epsilon")))


def test_a_mean_that_writes_outrun_is_not_exact_until_they_stop(
    engine_url, client, index_name, monkeypatch
):
    monkeypatch.setattr("reranker.stats.vocabulary.PROBED_TOKENS", 0)  # as on a large index
    monkeypatch.setattr("reranker.stats.index_cache.LEASE_SECONDS", LEASE_SECONDS)
    documents = {str(at): {"text": f"{'oak ' * (1 + at % 4)}w{at % 7}"} for at in range(30)}
    make_index(client, index_name, documents | {"x": {"text": "w3 w3"}})
    documents["x"] = {"text": "w3 w3"}
    write, _ = writing_before_each_request(client, index_name, documents)
    writing = [True]
    with proxy(
        engine_url, lambda call, forward: write(call, forward) if writing else forward(call)
    ) as front:
        reranker = Reranker(connect(front.url), index_name)
        during = reranker.search("oak w3", "epsilon")
        assert not (during.exact or during.mean_idf["text"].exact)
        assert reranker.search("oak w3", "epsilon(mean=3)").exact
        writing.clear()
        time.sleep(1)
        after = reranker.search("oak w3", "epsilon")
    truth = BruteForce(documents, ["text"], has_factor(client))
    assert after.exact
    assert_same(after, truth.ranking({"match": {"text": "oak w3"}}, Rule("epsilon")))


@pytest.mark.parametrize("expression", ["{0}-a,{0}-b", "{0}-a*,{0}-b*"])
def test_a_point_in_time_keeps_every_filtered_alias(engine_url, client, index_name, expression):
    documents = {str(at): {"text": "oak" + " pad" * at, "team": "abc"[at % 3]} for at in range(9)}
    make_index(client, index_name, documents, {"team": {"type": "keyword"}})
    for team in "ab":
        only = {"filter": {"term": {"team": team}}}
        client.indices.put_alias(index=index_name, name=f"{index_name}-{team}", body=only)
    intercept, _ = writing_before_each_request(client, index_name, documents)
    with proxy(engine_url, intercept) as front, connect(front.url) as busy:
        ranking = Reranker(busy, expression.format(index_name)).search("oak", "classic")
        assert any(b'"pit"' in call.body for call in front.calls)
    assert ids(ranking) == ["0", "1", "3", "4", "6", "7"]
