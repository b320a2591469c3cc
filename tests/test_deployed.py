"""Clusters as they are deployed: two nodes, replicas, roles and document-level security."""

import re
import uuid
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import pytest
from opensearchpy.helpers import bulk

from reranker import EngineError, Reranker, rerank
from reranker.cluster.connect import connect
from reranker.cluster.indexing import index_documents
from tests.support import faults
from tests.support.brute_force import raw
from tests.support.corpora import make_index
from tests.support.proxy import proxy, unchanged
from tests.support.servers.security import user

QUERY = {"match": {"text": "oak elm yew"}}
DOCUMENTS = {
    f"d{n}": {
        "text": "oak " * (n % 4) + "elm " * (n % 3 == 0) + "yew " * (n % 7 == 0) + f"w{n} " * n,
        "team": "ab"[n % 2],
    }
    for n in range(1, 41)
}
TEXTS = {"1": "oak yew", "2": "elm oak"}
JUDGEMENTS = {"1": {"d7": 1, "d21": 2}, "2": {"d3": 1}}


@pytest.fixture(scope="module")
def admin(secured_url):
    with connect(secured_url) as client:
        yield client


@pytest.fixture
def name(admin):
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    for index in admin.indices.get_alias(index=f"{name}*"):
        admin.indices.delete(index=index)


@pytest.fixture(params=[1, 3], ids=["one shard", "three shards"])
def index(request, admin, name):
    rows = [{"id": id} | source for id, source in DOCUMENTS.items()]
    index_documents(admin, name, rows, shards=request.param)
    return name


def scores(ranking):
    return {hit.id: pytest.approx(hit.score, rel=1e-5) for hit in ranking}


def documented(admin, *rows):
    """The index and the cluster privileges in these rows of the docs' table."""
    page = (Path(__file__).parents[1] / "docs/clusters.md").read_text()
    column = 3 if "OpenSearch" in admin.info()["tagline"] else 2
    granted = {"index": [], "cluster": []}
    for row in rows:
        (line,) = re.findall(rf"^\| {re.escape(row)}.*", page, re.MULTILINE)
        for scope, names in re.findall(r"(index|cluster) (`[^;]*`)", line.split("|")[column]):
            granted[scope] += re.findall("`(.*?)`", names)
    return granted["index"], granted["cluster"]


@pytest.fixture
def signed_in(admin, secured_url, name):
    """A client with just the privileges of some rows. `.refused` lists what they did not cover."""

    @contextmanager
    def client(*rows, only=None, intercept=unchanged):
        def watch(call, forward):
            reply = intercept(call, forward)
            if b"security_exception" in reply.body:
                refused.append(f"{call.method} {call.path}")
            return reply

        refused = []
        with (
            user(admin, [f"{name}*"], *documented(admin, *rows), only=only) as credentials,
            proxy(secured_url, watch) as front,
            connect(front.url.replace("//", f"//{credentials}@")) as limited,
        ):
            limited.refused = refused
            yield limited

    return client


def open_contexts(admin, index):
    return admin.indices.stats(index=index)["_all"]["total"]["search"]["open_contexts"]


def tops(report):
    return [query.top for query in report.comparison.evidence.queries]


READING = {
    "search": lambda papers: scores(papers.search(QUERY, "clipped")),
    "the mean": lambda papers: scores(papers.search(QUERY, "epsilon")),
    "query_string": lambda papers: scores(
        papers.search({"query_string": {"query": "oak +elm yew~1", "fields": ["text"]}}, "classic")
    ),
    "live counts": lambda papers: scores(papers.search(QUERY, "clipped(counts=live)")),
    "compare": lambda papers: tops(papers.compare(["oak elm", "yew oak"], ["clipped", "atire"])),
    "explain": lambda papers: papers.explain(QUERY, "d5", ["clipped"]).places,
    "audit": lambda papers: papers.audit("text").fields,
    "sweep": lambda papers: papers.sweep(TEXTS, JUDGEMENTS, ["clipped"], k1=[1.2], b=[0.5]),
    "export": lambda papers: papers.export("epsilon", QUERY),
}


def test_the_reading_role_gives_the_administrators_answers(admin, index, signed_in):
    with signed_in("Everything that reads") as reader:
        for what, operation in READING.items():
            assert operation(Reranker(reader, index)) == operation(Reranker(admin, index)), what
    assert set(reader.refused) <= {"GET /", f"GET /{index}/_stats/docs"}  # which it does without


def test_the_reading_role_opens_and_closes_a_point_in_time(admin, index, signed_in):
    """The OpenSearch here is in its compatibility mode, where it claims to be Elasticsearch."""
    with signed_in("Everything that reads", intercept=faults.unsteady) as reader:
        found = Reranker(reader, index).search(QUERY)
    assert {hit.id: hit.score for hit in found} == scores(Reranker(admin, index).search(QUERY))
    assert reader.refused == [] and open_contexts(admin, index) == 0


def test_a_report_names_the_engine(admin, index):
    product = "OpenSearch" if "OpenSearch" in admin.info()["tagline"] else "Elasticsearch 8."
    engine = Reranker(admin, index).compare(["oak"], ["clipped"]).comparison.evidence.engine
    assert engine.startswith(product) and "7.10" not in engine


def test_a_missing_privilege_is_one_line(admin, index, secured_url):
    with user(admin, [f"{index}*"], ["read"]) as credentials:
        reader = connect(secured_url.replace("//", f"//{credentials}@"))
        with pytest.raises(EngineError, match=r"lacks a privilege; docs/clusters\.md") as refusal:
            Reranker(reader, index).search(QUERY)
    assert credentials.partition(":")[2] not in str(refusal.value)


def test_the_indexing_role_builds_and_replaces_an_index(admin, name, signed_in):
    with signed_in("`index`") as writer:
        index_documents(writer, name, ["oak", "elm"])
        assert index_documents(writer, name, ["oak", "elm", "yew"], replace=True).replaced
    assert admin.count(index=name)["count"] == 3


@pytest.mark.parametrize("policy", ["lucene", "clipped", "classic"])
@pytest.mark.parametrize(
    "query",
    [QUERY, {"simple_query_string": {"query": "oak elm yew", "fields": ["text"]}}],
    ids=["match", "simple_query_string"],
)
def test_document_level_security_hides_hits_and_keeps_their_scores(
    admin, index, signed_in, policy, query
):
    """The engine counts the hidden documents too."""
    body = {"query": query, "size": 40, "explain": True}
    everything = admin.search(index=index, body=body, search_type="dfs_query_then_fetch")
    visible = [hit for hit in rerank(everything, policy) if hit.source["team"] == "a"]
    with signed_in("Everything that reads", only={"term": {"team": "a"}}) as reader:
        ranking = Reranker(reader, index).search(query, policy, size=5)
        report = Reranker(reader, index).compare([query], [policy], size=5)
    assert ranking.exact and [hit.id for hit in ranking] == [hit.id for hit in visible[:5]]
    assert {hit.id: hit.score for hit in ranking} == scores(visible[:5])
    (compared,) = report.comparison.evidence.queries
    assert [compared.documents[at].id for at in compared.top[policy]] == [h.id for h in ranking]
    assert {DOCUMENTS[document.id]["team"] for document in compared.documents} == {"a"}


@pytest.mark.parametrize(
    "options",
    [
        {"min_score": 1.2},
        {"sort": ["_score", "team"], "search_after": [1.5, "a"]},
        {"rescore": {"window_size": 40, "query": {"rescore_query": {"match": {"text": "yew"}}}}},
        {"collapse": {"field": "team", "inner_hits": {"name": "more", "size": 2}}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_document_level_security_acts_as_a_filter_does(admin, index, signed_in, options):
    def found(client, query):
        hits = Reranker(client, index).search(query, "classic", **options).to_response()["hits"]
        groups = [hit["inner_hits"]["more"]["hits"] for hit in hits["hits"] if "inner_hits" in hit]
        return [[(h["_id"], round(h["_score"], 4)) for h in g["hits"]] for g in [hits, *groups]]

    team = {"term": {"team": "a"}}
    expected = found(admin, {"bool": {"must": QUERY, "filter": team}})
    with signed_in("Everything that reads", only=team) as reader:
        assert found(reader, QUERY) == expected != [[]]


def test_under_document_level_security_the_mean_is_of_the_visible_words(index, signed_in):
    held = Counter(word for source in DOCUMENTS.values() for word in set(source["text"].split()))
    visible = {w for s in DOCUMENTS.values() if s["team"] == "a" for w in s["text"].split()}
    with signed_in("Everything that reads", only={"term": {"team": "a"}}) as reader:
        mean = Reranker(reader, index).search(QUERY, "epsilon").mean_idf["text"]
    assert mean.value == pytest.approx(fmean(raw(held[word], len(DOCUMENTS)) for word in visible))


@pytest.fixture
def copies(admin, name):
    """Each copy's explained hits, of a shard whose copies differ in their deleted documents.

    A document that Lucene gives up on half way stays as a deleted one, on the primary alone.
    """
    make_index(
        admin, name, {}, {"whole": {"type": "text", "analyzer": "keyword"}}, refresh_interval=-1
    )
    admin.indices.put_settings(index=name, body={"number_of_replicas": 1})
    admin.cluster.health(index=name, wait_for_status="green")
    rows = [{"_id": id} | source for id, source in DOCUMENTS.items()]
    rows[20:20] = [{"text": "yew gone", "whole": "x" * 40_000}] * 6
    bulk(admin, rows, index=name, refresh=True, raise_on_error=False)
    body = {"query": QUERY, "size": 40, "explain": True}
    replies = [admin.search(index=name, body=body, preference=f"_only_nodes:node{n}") for n in "01"]
    assert scores(rerank(replies[0], "lucene")) != scores(rerank(replies[1], "lucene"))
    return replies


def test_each_search_rests_on_one_copy_and_needs_no_point_in_time(secured_url, name, copies):
    expected = [scores(rerank(reply, "classic")[:10]) for reply in copies]
    seen = set()
    with proxy(secured_url) as front, connect(front.url) as client:
        for _ in range(24):
            found = Reranker(client, name).search(QUERY, "classic")
            seen.add(expected.index({hit.id: hit.score for hit in found}))
    assert seen == {0, 1}
    assert [call.path for call in front.calls if re.search("_pit|point_in_time", call.path)] == []


@pytest.mark.parametrize("operation", ["the mean", "audit", "sweep", "export"])
def test_whatever_reads_counts_reads_those_of_one_copy(admin, name, copies, operation):
    """The two copies give two answers, and a mixture of them would give a third."""
    by_copy = {}
    for _ in range(16):
        papers = Reranker(admin, name)
        copy = papers.explain(QUERY, "d7", ["lucene"]).terms[0].N
        answer = READING[operation](papers)
        assert by_copy.setdefault(copy, answer) == answer
    assert len(by_copy) == 2
