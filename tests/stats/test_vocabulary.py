"""The vocabulary's mean IDF: when it is read, from where, and how well it is estimated."""

import math
import random
from collections import Counter
from statistics import fmean, stdev

import pytest

from reranker import Reranker, UnsupportedError
from reranker.cluster.connect import connect
from tests.support.corpora import make_index, public_corpus
from tests.support.proxy import proxy

TEXTS = ["oak elm", "oak fir", "oak ash box", "yew"]


def mean_of(texts):
    n = Counter(token for text in texts for token in set(text.split()))
    return sum(math.log((len(texts) - count + 0.5) / (count + 0.5)) for count in n.values()) / len(
        n
    )


def mean(reranker, field="text"):
    return reranker.search({"match": {field: "oak"}}, "epsilon").mean_idf[field]


def test_it_is_read_when_needed_then_kept_then_renewed(engine_url, client, index_name):
    make_index(client, index_name, TEXTS)
    with proxy(engine_url) as front, connect(front.url) as watched:

        def scans():
            return sum(b'"sort":["_seq_no"]' in call.body for call in front.calls)

        reranker = Reranker(watched, index_name)
        assert (reranker.search("elm", "epsilon").mean_idf, scans()) == ({}, 0)
        assert mean(reranker).value == mean(reranker).value == pytest.approx(mean_of(TEXTS))
        assert (mean(reranker).exact, scans()) == (True, 1)
        client.index(index=index_name, body={"text": "oak bay fig"}, refresh=True)
        assert mean(reranker).value == pytest.approx(mean_of([*TEXTS, "oak bay fig"]))
        assert scans() == 2


def test_it_follows_copy_to_multi_fields_objects_and_lists(client, index_name):
    documents = {
        str(at): {"a": {"b": text.split()[:1]}, "c": text.split()[1:]}
        for at, text in enumerate(TEXTS)
    }
    part = {"type": "keyword", "copy_to": "all"}
    properties = {
        "a": {"properties": {"b": part}},
        "c": part,
        "all": {"type": "text", "fields": {"sub": {"type": "text"}}},
    }
    reranker = Reranker(client, make_index(client, index_name, documents, properties, shards=3))
    for field in ("all", "all.sub"):
        assert mean(reranker, field).value == pytest.approx(mean_of(TEXTS))


@pytest.mark.parametrize("source", [{"excludes": ["te*"]}, {"enabled": False}, {"includes": ["x"]}])
def test_text_that_is_not_stored_is_refused(client, index_name, source):
    reranker = Reranker(client, make_index(client, index_name, TEXTS, _source=source))
    with pytest.raises(UnsupportedError, match=r"not in _source.*mean="):
        mean(reranker)
    assert len(reranker.search("oak", "clipped")) == 3


def test_past_the_limit_it_is_a_seeded_estimate(client, public_index):
    index = public_index("clustrec-covid", "alnum")
    exact, first, second = (
        Reranker(client, index, exact_tokens=limit).search("covid", "epsilon").mean_idf["text"]
        for limit in (426_947, 426_946, 1_000)
    )
    assert (0.25 * exact.value, exact.exact) == (pytest.approx(1.5954, abs=5e-5), True)
    assert (first, first.exact) == (second, False)
    assert first.value != exact.value
    assert first.value == pytest.approx(exact.value, rel=0.01)


@pytest.mark.parametrize("corpus", ["clustrec-covid", "cranfield", "scifact"])
def test_an_estimate_is_within_its_error_and_exact_only_where_that_cannot_matter(
    client, data, public_index, corpus
):
    index = public_index(corpus, "alnum")
    whole, sampled = Reranker(client, index), Reranker(client, index, exact_tokens=0)
    texts = list(public_corpus(data, corpus).values())[:40]
    queries = [" ".join(["the", *text.split()[2:5]]) for text in texts]
    estimates = [sampled.search(query, "epsilon") for query in queries]
    mean, truth = estimates[0].mean_idf["text"], whole.search("the", "epsilon").mean_idf["text"]
    assert 0 < abs(mean.value - truth.value) < mean.error < 0.02 * truth.value
    for query, estimate in zip(queries, estimates, strict=True):
        ends = (f"epsilon(mean={mean.value + side * mean.error})" for side in (-1, 1))
        orders = [[hit.id for hit in whole.search(query, policy)] for policy in ends]
        assert estimate.exact == (orders[0] == orders[1] == [hit.id for hit in estimate])
    assert sum(estimate.exact for estimate in estimates) > 20


@pytest.mark.parametrize("tokenizer", ["whitespace", "pattern"])
def test_the_error_allows_for_terms_that_come_together(client, index_name, monkeypatch, tokenizer):
    """One document in ten has all the rare terms. Samples drawn here show how far means spread."""
    monkeypatch.setattr("reranker.stats.vocabulary.SAMPLE_TOKENS", 0)
    monkeypatch.setattr("reranker.stats.vocabulary.LEAST_SAMPLE", 1_000)
    rng = random.Random(4)
    texts = [
        ["the", *(f"w{word}" for word in rng.sample(range(3_000), 20))]
        + [f"rare{at}x{word}" for word in range(30 * (at % 10 == 0))]
        for at in range(2_000)
    ]
    n = Counter(word for text in texts for word in text)

    def estimate():
        drawn = {word for text in texts if rng.random() < 0.5 for word in text}
        idfs = [math.log((2_000 - n[word] + 0.5) / (n[word] + 0.5)) for word in drawn]
        return fmean(idfs, [1 / (1 - 0.5 ** n[word]) for word in drawn])

    spread = stdev(estimate() for _ in range(100))
    field = {"type": "text", "analyzer": "own"}
    analysis = {"analyzer": {"own": {"tokenizer": tokenizer}}}
    make_index(client, index_name, [*map(" ".join, texts)], {"text": field}, analysis=analysis)
    mean = Reranker(client, index_name, exact_tokens=0).search("the", "epsilon").mean_idf["text"]
    assert 0.5 < mean.error / (6 * spread) < 2


def test_a_pinned_mean_reads_nothing(client, index_name):
    reranker = Reranker(client, make_index(client, index_name, TEXTS, _source={"enabled": False}))
    ranking = reranker.search("oak", "epsilon(0.5, mean=10.7)")
    engine = math.log(5 / 3.5)
    assert (ranking.exact, ranking.mean_idf) == (True, {})
    assert [hit.score for hit in ranking] == pytest.approx(
        [h.engine_score * 5.35 / engine for h in ranking]
    )
