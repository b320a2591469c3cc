import math
import uuid

import pytest

from tests.support.browser import browser, visit
from tests.support.serving import serving

__all__ = ["browser", "visit"]

# `oak` is in five of seven, so `raw` turns the engine's order nearly upside down.
TEXTS = {
    "a": "elm oak oak oak",
    "b": "elm fir bay box ash yew",
    "c": "oak oak oak",
    "d": "oak yew",
    "e": "oak",
    "f": "oak oak fir fir fir",
    "g": "ash",
}
MATCH = {"match": {"text": "oak elm"}}


def by_hand(idf, k1=1.2, b=0.75):
    """The ids that match MATCH, best first."""
    words = {id: text.split() for id, text in TEXTS.items()}
    mean = sum(map(len, words.values())) / len(words)

    def score(id):
        norm = k1 * (1 - b + b * len(words[id]) / mean)
        counts = {5: words[id].count("oak"), 2: words[id].count("elm")}
        return sum(idf(n) * freq / (freq + norm) for n, freq in counts.items() if freq)

    return sorted("abcdef", key=score, reverse=True)


def raw_idf(n):
    return math.log((7 - n + 0.5) / (n + 0.5))


RAW = by_hand(raw_idf)
ENGINE = by_hand(lambda n: math.log(1 + (7 - n + 0.5) / (n + 0.5)))
assert RAW != ENGINE


def ids(reply):
    assert "hits" in reply, str(reply)
    return [hit["_id"] for hit in reply["hits"]["hits"]]


def fill(client, name, texts=TEXTS):
    properties = {"text": {"type": "text"}, "kind": {"type": "keyword"}, "at": {"type": "long"}}
    client.indices.create(index=name, body={"mappings": {"properties": properties}})
    for at, (id, text) in enumerate(texts.items()):
        client.index(index=name, id=id, body={"text": text, "kind": "xy"[at % 2], "at": at})
    client.indices.refresh(index=name)


@pytest.fixture(scope="session")
def trees(client):
    name = f"test-{uuid.uuid4().hex[:12]}"
    fill(client, name)
    yield name
    client.indices.delete(index=name)


@pytest.fixture(scope="session")
def server(engine_url):
    with serving(engine_url, "--policy", "raw") as started:
        yield started
