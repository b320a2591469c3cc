"""`compare` and `explain` on whole search bodies, held to `search` and to the engine."""

import json
import random
from itertools import combinations

import pytest

from reranker import Reranker, Variant

MATCH = {"match": {"text": "{{query}}"}}
SCRIPT = {"source": "_score * (1 + doc['group'].value)"}
BODIES = {
    "sort": {"query": MATCH, "sort": [{"stock": "desc"}, "_score"]},
    "tie-breaker": {"query": MATCH, "sort": ["_score", {"serial": "desc"}]},
    "collapse": {"query": MATCH, "collapse": {"field": "group"}},
    "min_score": {"query": MATCH, "min_score": 0.55},
    "rescore": {
        "query": MATCH,
        "rescore": {"window_size": 8, "query": {"rescore_query": {"match": {"text": "fir"}}}},
    },
    "nested": {"nested": {"path": "parts", "query": {"match": {"parts.text": "{{query}}"}}}},
    "script": {"script_score": {"query": MATCH, "script": SCRIPT}},
}
TEXT = "oak elm yew"


@pytest.fixture(scope="module")
def shop(client):
    rng, name = random.Random(3), f"test-bodies-{id(client):x}"

    def text():
        words = ["oak", "elm", "fir", "yew", "ash", "box"]
        return " ".join(rng.choices(words, [9, 4, 2, 1, 2, 2], k=rng.randint(1, 7)))

    mappings = {"properties": {"parts": {"type": "nested"}}}
    client.indices.create(index=name, body={"mappings": mappings})
    lines = []
    for serial in range(80):
        facts = {"stock": rng.random() < 0.06, "group": serial % 25, "serial": serial}
        parts = [{"text": text()} for _ in range(3)]
        lines += [{"index": {"_id": str(serial)}}, facts | {"text": text(), "parts": parts}]
    client.bulk(index=name, body=lines, refresh=True)
    yield Reranker(client, name)
    client.indices.delete(index=name)


def filled(kind):
    return json.loads(json.dumps(BODIES[kind]).replace("{{query}}", TEXT))


def listed(report, column):
    (query,) = report.comparison.evidence.queries
    return [query.documents[at] for at in query.top[column]]


@pytest.mark.parametrize("kind", BODIES)
def test_a_report_follows_the_bodys_own_order(client, shop, kind):
    body, policy = filled(kind), "clipped"
    report = shop.compare({"q": TEXT}, ["lucene", policy, "bm25+"], template=BODIES[kind])
    whole = body if "query" in body else {"query": body}
    native = [hit["_id"] for hit in client.search(index=shop.index, body=whole)["hits"]["hits"]]
    ours = [hit.id for hit in shop.search(body, policy)]
    assert [document.id for document in listed(report, "engine")] == native
    assert [document.id for document in listed(report, policy)] == ours
    assert report.summary["lucene"].changed == 0

    def above(first, second, column):
        one, other = first.places[column], second.places[column]
        return one.rank < other.rank and not (one.tie and one.tie == other.tie)

    both = [document for document in listed(report, "engine") if document.id in ours]
    swapped = any(above(a, b, "engine") and above(b, a, policy) for a, b in combinations(both, 2))
    assert report.summary[policy].changed >= swapped
    if not any(document.places[policy].tie for document in listed(report, policy)):
        assert report.summary[policy].changed == (native != ours)
    for move in report.diff("q", policy).moves:
        if move.id in native and move.id in ours:
            assert (move.kind == "up") == (ours.index(move.id) < native.index(move.id))
    assert shop.explain(body, ours[-1], policy).places[policy].rank == len(ours)


def test_a_sort_alone_is_a_change_though_no_score_differs(shop):
    report = shop.compare({"q": TEXT}, Variant("sorted", template=BODIES["sort"]))
    assert report.summary["sorted"].changed == 1
    assert report.summary["sorted"].causes.keys() == {"unknown"}


def test_a_stored_search_template(client, shop):
    source = {"query": {"match": {"text": "{{words}}"}}, "collapse": {"field": "group"}}
    client.put_script(id=shop.index, body={"script": {"lang": "mustache", "source": source}})
    try:
        stored = {"id": shop.index, "params": {"words": "{{query}}"}}
        report = shop.compare(
            [f'{TEXT} "'], Variant("stored", template=stored), template=BODIES["collapse"]
        )
    finally:
        client.delete_script(id=shop.index)
    assert listed(report, "stored") == listed(report, "engine") != []


def test_delta_is_not_told_as_a_change_of_idf(shop):
    assert shop.compare([TEXT], "bm25+").summary["bm25+"].causes.keys() == {"delta"}


def test_deep_ranks_can_be_spared(shop):
    def unranked(**options):
        (query,) = shop.compare([TEXT], "raw", **options).comparison.evidence.queries
        return sum(document.places["raw"].rank is None for document in query.documents)

    assert unranked() == 0 < unranked(deep_ranks=False)
