"""Real clients and retrievers, unchanged, and the examples of docs/serve.md."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import pytest
from elasticsearch import AsyncElasticsearch, BadRequestError, Elasticsearch
from opensearchpy import AsyncOpenSearch, OpenSearch, RequestError, Search, helpers

from tests.serve.conftest import ENGINE, MATCH, RAW, TEXTS, ids
from tests.support.processes import run
from tests.support.serving import serving

DOCS = Path(__file__).parents[2] / "docs/serve.md"
JAVASCRIPT = Path(__file__).with_name("javascript")
SEARCH = {"query": MATCH}


@pytest.fixture(scope="module")
def url(elasticsearch_url):
    """In front of an engine that Elastic's clients accept too."""
    with serving(elasticsearch_url, "--policy", "raw") as server:
        yield server.url


def example(marker, url, index):
    """These need a server, so they are fenced as `py`, which tests/test_docs.py leaves alone."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", DOCS.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    (block,) = [block for block in blocks if marker in block]
    for shown, real in [("http://localhost:9201", url), ("papers", index)]:
        block = block.replace(shown, real)
    return block.replace("sourdough rye", "oak elm")


def found_by(code):
    exec(code, names := {})
    return names["found"]


@pytest.mark.parametrize("package", ["opensearchpy", "elasticsearch"])
def test_the_python_examples(url, trees, package):
    assert ids(found_by(example(f"from {package} ", url, trees))) == RAW


def test_opensearch_py(url, trees):
    with OpenSearch(url, http_compress=True) as client:
        assert [hit.meta.id for hit in Search(using=client, index=trees).query(MATCH)] == RAW
        assert ids(client.msearch(index=trees, body=[{}, SEARCH])["responses"][0]) == RAW
        assert ids(client.search(index=trees, body=SEARCH, params={"policy": "lucene"})) == ENGINE
        assert len(list(helpers.scan(client, SEARCH, index=trees, size=2))) == 6
        with pytest.raises(RequestError, match="reranker_unsupported_exception"):
            client.search(index=trees, body=SEARCH, scroll="1m")


def test_elasticsearch_py(url, trees):
    with Elasticsearch(url, http_compress=True) as client:
        reply = client.search(index=trees, query=MATCH)
        assert reply.meta.headers["content-type"].startswith("application/vnd.elasticsearch+json")
        assert ids(client.msearch(index=trees, searches=[{}, SEARCH])["responses"][0]) == RAW
        assert ids(client.search_template(index=trees, source=json.dumps(SEARCH))) == RAW
        assert client.count(index=trees)["count"] == len(TEXTS)
        with pytest.raises(BadRequestError, match="scroll cannot be ranked"):
            client.search(index=trees, query=MATCH, scroll="1m")


@pytest.mark.parametrize("kind", [AsyncOpenSearch, AsyncElasticsearch])
def test_async_clients_at_once(url, trees, kind):
    async def replies():
        async with kind(url) as client:
            return await asyncio.gather(
                *(client.search(index=trees, body=SEARCH) for _ in range(50))
            )

    assert [ids(reply) for reply in asyncio.run(replies())] == [RAW] * 50


@pytest.mark.clients
def test_javascript(url, trees):
    if not (shutil.which("node") and (JAVASCRIPT / "node_modules").is_dir()):
        pytest.skip("needs Node, and `npm ci --prefix tests/serve/javascript`")
    script = f"""{example("@elastic/elasticsearch", url, trees)}
        import opensearch from "@opensearch-project/opensearch";
        const [index, body] = {json.dumps([trees, SEARCH])};
        const other = new opensearch.Client({{ node: "{url}", compression: "gzip" }});
        console.log(JSON.stringify([
            found,
            (await client.msearch({{ index, searches: [{{}}, body] }})).responses[0],
            (await other.search({{ index, body }})).body,
        ]));"""
    printed = run("node", "--input-type=module", "--eval", script, cwd=JAVASCRIPT).stdout
    assert [ids(reply) for reply in json.loads(printed)] == [RAW] * 3


@pytest.mark.clients
def test_langchain(url, trees, index_name):
    langchain = pytest.importorskip("langchain_elasticsearch")
    found = found_by(example("langchain_elasticsearch", url, trees))
    assert [document.metadata["_id"] for document in found] == RAW

    store = langchain.ElasticsearchStore(index_name, es_url=url, strategy=langchain.BM25Strategy())
    store.add_texts(list(TEXTS.values()), ids=list(TEXTS))
    found = store.as_retriever(search_kwargs={"k": 6}).invoke("oak elm")
    assert [document.page_content for document in found] == [TEXTS[id] for id in RAW]


@pytest.mark.clients
def test_haystack(url, client, index_name, monkeypatch):
    monkeypatch.setenv("HAYSTACK_TELEMETRY_ENABLED", "False")
    haystack = pytest.importorskip("haystack")
    from haystack_integrations.components.retrievers import elasticsearch
    from haystack_integrations.document_stores.elasticsearch import ElasticsearchDocumentStore
    from haystack_integrations.document_stores.opensearch import OpenSearchDocumentStore

    # Its default mapping has a vector field, which needs a plugin.
    mappings = {"properties": {"content": {"type": "text"}, "id": {"type": "keyword"}}}
    client.indices.create(index=index_name, body={"mappings": mappings})
    store = OpenSearchDocumentStore(hosts=url, index=index_name)
    store.write_documents([haystack.Document(id=id, content=text) for id, text in TEXTS.items()])
    assert len(store.filter_documents()) == len(TEXTS)
    found = found_by(example("haystack_integrations", url, index_name))
    assert [document.id for document in found] == RAW

    store = ElasticsearchDocumentStore(hosts=url, index=index_name)
    found = elasticsearch.ElasticsearchBM25Retriever(document_store=store).run("oak elm")
    assert [document.id for document in found["documents"]] == RAW
