"""An index with text and vectors on any engine, and an independent fusion to check ours."""

import random
from itertools import product

from tests.support.corpora import make_index

DIMENSIONS = 4


def vector(seed):
    rng = random.Random(seed)
    return [round(rng.uniform(-1, 1), 3) for _ in range(DIMENSIONS)]


def documents(count=120):
    """No two have the same counts of `oak`, `elm` and `yew` and the same length, so none tie."""
    rng = random.Random(3)
    shapes = list(product([0, 1, 2, 3, 5], [0, 1, 2], [0, 0, 0, 1, 2], range(10, 41, 3)))
    chosen = list(dict.fromkeys(rng.sample(shapes, 2 * count)))[:count]
    return {
        f"d{n}": {
            "text": "oak " * oak
            + "elm " * elm
            + "yew " * yew
            + "pad " * (length - oak - elm - yew),
            "vector": vector(n),
            "near": rng.random(),  # stands in for a similarity on an engine with no vectors
            "year": 1900 + n,
        }
        for n, (oak, elm, yew, length) in enumerate(chosen)
    }


def is_opensearch(client):
    return "OpenSearch" in client.info()["tagline"]


def has_plugin(client, name):
    return any(name in row["component"] for row in client.cat.plugins(format="json"))


def has_vectors(client):
    return not is_opensearch(client) or has_plugin(client, "knn")


def make_vector_index(client, name, sources, shards=1):
    field, settings = {"type": "float"}, {}
    if not is_opensearch(client):
        field = {"type": "dense_vector", "similarity": "l2_norm", "index_options": {"type": "hnsw"}}
    elif has_vectors(client):
        method = {"name": "hnsw", "engine": "lucene", "space_type": "l2"}
        field, settings = (
            {"type": "knn_vector", "dimension": DIMENSIONS, "method": method},
            {"knn": True},
        )
    return make_index(client, name, sources, {"vector": field}, shards, **settings)


def nearest(sources, query, k):
    """Both engines score 1 / (1 + the squared distance)."""
    scores = {
        id: 1 / (1 + sum((a - b) ** 2 for a, b in zip(source["vector"], query, strict=True)))
        for id, source in sources.items()
    }
    return dict(sorted(scores.items(), key=lambda pair: -pair[1])[:k])


def rrf(legs, constant=60):
    fused = {}
    for leg in legs:
        for rank, id in enumerate(leg, 1):
            fused[id] = fused.get(id, 0) + 1 / (constant + rank)
    return fused


def min_max_sum(legs, weights, least=0.0):
    fused = {}
    for leg, weight in zip(legs, weights, strict=True):
        low, high = min(leg.values()), max(leg.values())
        for id, score in leg.items():
            scaled = (score - low) / (high - low) if high > low else 1
            fused[id] = fused.get(id, 0) + weight * (scaled or least)
    return fused
