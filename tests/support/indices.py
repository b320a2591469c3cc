"""Indices that many tests read, built once for each engine."""

import uuid
from dataclasses import dataclass

import pytest

from reranker.cluster.indexing import delete_index, index_documents
from reranker.inputs.corpus import read_corpus
from tests.support.brute_force import BruteForce
from tests.support.corpora import brute_force, forest, make_forest


@dataclass
class Forests:
    """The same documents, laid out in four ways."""

    one: str
    five: str
    alias: str  # of two indices, of one shard and of two
    foreign: str  # with no token counts, as an index that we did not build
    truth: BruteForce


@pytest.fixture(scope="session")
def forests(client):
    name, documents = f"test-{uuid.uuid4().hex[:12]}", forest()
    rows = list(documents.items())
    made = [
        make_forest(client, f"{name}-one", documents),
        make_forest(client, f"{name}-five", documents, shards=5),
        make_forest(client, f"{name}-foreign", documents, lengths=False),
        make_forest(client, f"{name}-old", dict(rows[:150])),
        make_forest(client, f"{name}-new", dict(rows[150:]), shards=2),
    ]
    client.indices.put_alias(index=",".join(made[3:]), name=f"{name}-alias")
    yield Forests(*made[:2], f"{name}-alias", made[2], brute_force(client, documents))
    client.indices.delete(index=",".join(made))


@pytest.fixture(scope="session")
def public_index(client, data):
    """`public_index("cranfield", "bm25s")` gives the name of that corpus under that analyzer."""
    made = {}

    def indexed(corpus, analyzer):
        if (corpus, analyzer) not in made:
            name = f"test-{uuid.uuid4().hex[:12]}"
            index_documents(client, name, read_corpus(data / corpus), analyzer=analyzer)
            made[corpus, analyzer] = name
        return made[corpus, analyzer]

    yield indexed
    for name in made.values():
        delete_index(client, name)
