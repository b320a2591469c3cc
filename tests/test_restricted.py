"""Where a cluster forbids something, the answer is the same, or one line says what is missing."""

import uuid

import pytest

from reranker import Reranker, UnsupportedError, rerank
from reranker.cluster.connect import connect
from reranker.cluster.indexing import delete_index, index_documents
from tests.support import faults, services, vectors
from tests.support.corpora import make_index
from tests.support.proxy import all_of, proxy
from tests.test_deployed import DOCUMENTS, QUERY, READING, scores

ROWS = [{"id": id} | source for id, source in DOCUMENTS.items()]
OPERATIONS = READING | {"raw": lambda papers: scores(papers.search(QUERY, "raw"))}


@pytest.fixture(scope="module", params=[1, 3], ids=["one shard", "three shards"])
def index(request, client):
    name = f"test-{uuid.uuid4().hex[:12]}"
    index_documents(client, name, ROWS, shards=request.param)
    yield name
    delete_index(client, name)


@pytest.mark.parametrize(
    "restriction", ["no_profile", "no_scripts", "no_scroll", "no_root", "elastic_serverless"]
)
def test_a_restriction_changes_no_answer(engine_url, client, index, restriction):
    with proxy(engine_url, getattr(services, restriction)) as front, connect(front.url) as limited:
        for what, operation in OPERATIONS.items():
            assert operation(Reranker(limited, index)) == operation(Reranker(client, index)), what


def test_scripts_may_be_refused_to_a_whole_batch_or_at_a_point_in_time(engine_url, client, index):
    texts = ["oak elm", "oak yew", "elm oak yew"]
    expected = [*map(scores, Reranker(client, index).search_many(texts, "raw"))]
    for intercept in (services.no_scripts, all_of(services.no_scripts, faults.unsteady)):
        with proxy(engine_url, intercept) as front, connect(front.url) as limited:
            assert [*map(scores, Reranker(limited, index).search_many(texts, "raw"))] == expected


def test_elastic_serverless_can_be_indexed(engine_url, client, index_name):
    with proxy(engine_url, services.elastic_serverless) as front, connect(front.url) as limited:
        index_documents(limited, index_name, ROWS)
    assert client.count(index=index_name)["count"] == len(ROWS)


def test_amazon_serverless_says_what_it_lacks(engine_url, client, index, index_name):
    with proxy(engine_url, services.amazon_serverless) as front, connect(front.url) as limited:
        with pytest.raises(UnsupportedError, match="no _refresh"):
            index_documents(limited, index_name, ROWS)
        with pytest.raises(UnsupportedError, match="no term vectors API"):
            Reranker(limited, index).search(QUERY)
        windowed = Reranker(limited, index).search(QUERY, window=40)
    assert {hit.id: hit.score for hit in windowed} == scores(Reranker(client, index).search(QUERY))
    assert client.indices.get_alias(index=f"{index_name}*") == {}


def test_an_index_without_sequence_numbers(client, index_name):
    if not client.info()["version"]["number"].startswith("9."):
        pytest.xfail("only Elasticsearch 9 can switch them off")
    off = {"disable_sequence_numbers": True, "seq_no.index_options": "doc_values_only"}
    numbered = make_index(client, f"{index_name}-on", DOCUMENTS)
    make_index(client, index_name, DOCUMENTS, **off)
    for what in ("search", "the mean", "live counts", "compare", "sweep"):
        operation = OPERATIONS[what]
        ours, expected = (operation(Reranker(client, name)) for name in (index_name, numbered))
        assert repr(ours).replace(index_name, numbered) == repr(expected), what
    assert Reranker(client, index_name).audit("text").fields[0].saturated[0].text == "oak"
    sampled = Reranker(client, index_name, exact_tokens=10).search(QUERY, "epsilon")
    assert sampled.mean_idf["text"].value > 2


def test_a_standard_retriever_is_a_plain_query(client, index):
    papers, team = Reranker(client, index), {"term": {"team": "a"}}
    body = {"retriever": {"standard": {"query": QUERY, "filter": team}}}
    expected = scores(papers.search({"bool": {"must": QUERY, "filter": team}}))
    for options in ({}, {"window": 40}):
        assert {hit.id: hit.score for hit in papers.search(body, **options)} == expected


def test_match_only_text_scores_a_constant(client, index_name):
    sources = {id: source | {"brief": source["text"]} for id, source in DOCUMENTS.items()}
    make_index(client, index_name, sources, {"brief": {"type": "match_only_text"}})
    query = {"bool": {"should": [QUERY, {"match": {"brief": "oak elm"}}]}}
    everything = client.search(index=index_name, body={"query": query, "size": 40, "explain": True})
    found = Reranker(client, index_name, budget=30).search(query, "classic", size=3)
    assert {hit.id: hit.score for hit in found} == scores(rerank(everything, "classic")[:3])


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("kind", ["match_phrase", "match_phrase_prefix"])
def test_phrases_and_prefixes_that_the_engine_indexes_itself(client, index_name, kind, shards):
    text = {"type": "text", "index_phrases": True, "index_prefixes": {}}
    make_index(client, index_name, DOCUMENTS, {"text": text}, shards)
    query = {kind: {"text": "oak elm"}}
    body = {"query": query, "size": 40, "explain": True}
    reply = client.search(index=index_name, body=body, search_type="dfs_query_then_fetch")
    found = Reranker(client, index_name).search(query, "classic", size=3)
    assert {hit.id: hit.score for hit in found} == scores(rerank(reply, "classic")[:3]) != {}


def test_a_script_that_reads_term_statistics_is_refused(client, index):
    script = {"source": "_termStats.docFreq().getAverage()"}
    with pytest.raises(UnsupportedError, match="_termStats"):
        Reranker(client, index).search({"script_score": {"query": QUERY, "script": script}})


def test_sparse_chunks_beside_a_match_are_a_constant(client, index_name):
    """As a sparse semantic_text field stores them."""
    kind = "rank_features" if vectors.is_opensearch(client) else "sparse_vector"
    chunks = {"type": "nested", "properties": {"weights": {"type": kind}}}
    sources = {
        id: source | {"chunks": [{"weights": {"tree": 1 + n % 5}}, {"weights": {"tree": 0.5}}]}
        for n, (id, source) in enumerate(DOCUMENTS.items())
    }
    make_index(client, index_name, sources, {"chunks": chunks})
    sparse = {"term": {"chunks.weights": "tree"}}
    if kind == "rank_features":
        sparse = {"rank_feature": {"field": "chunks.weights.tree", "linear": {}}}
    nested = {"nested": {"path": "chunks", "query": sparse, "score_mode": "max"}}
    papers = Reranker(client, index_name)
    expected = {id: 1.0 + n % 5 for n, id in enumerate(DOCUMENTS)}
    for hit in papers.search(QUERY, "classic", size=40):
        expected[hit.id] += hit.score
    query = {"bool": {"should": [QUERY, nested]}}
    reply = client.search(index=index_name, body={"query": query, "explain": True})
    for ranking in (papers.search(query, "classic"), rerank(reply, "classic")):
        assert {hit.id: expected[hit.id] for hit in ranking} == scores(ranking)
