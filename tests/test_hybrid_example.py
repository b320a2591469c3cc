"""The docs' SciFact example, with real embeddings, against a fusion that shares no code with ours.

It takes 25 claims and 200 abstracts. RERANKER_TEST_SCIFACT=all takes the whole corpus.
"""

import gzip
import json
import math
import os
from collections import Counter
from statistics import fmean

import ir_measures
import pytest

from reranker.inputs.judgements import read_judgements
from tests.support import vectors
from tests.support.brute_force import IDFS, raw, stored

pytestmark = pytest.mark.embeddings


@pytest.fixture
def folder(data, tmp_path):
    whole = data / "scifact"
    if os.environ.get("RERANKER_TEST_SCIFACT") == "all":
        return whole
    claims = (whole / "queries.jsonl").read_text().splitlines()[:25]
    judged = read_judgements(whole / "qrels.tsv")
    relevant = {id for claim in claims for id in judged[json.loads(claim)["_id"]]}
    papers = gzip.decompress((whole / "corpus.jsonl.gz").read_bytes()).splitlines()
    papers.sort(key=lambda line: json.loads(line)["_id"] not in relevant)
    (tmp_path / "corpus.jsonl").write_bytes(b"\n".join(papers[:200]))
    (tmp_path / "queries.jsonl").write_text("\n".join(claims))
    (tmp_path / "qrels.tsv").write_text((whole / "qrels.tsv").read_text())
    return tmp_path


class Bm25:
    """Over the engine's tokens."""

    def __init__(self, tokens):
        self.counts = {id: Counter(some) for id, some in tokens.items()}
        self.n = Counter(token for counts in self.counts.values() for token in counts)
        self.mean = fmean(raw(n, len(tokens)) for n in self.n.values())
        average = fmean(map(len, tokens.values()))
        self.norms = {id: 0.3 + 0.9 * stored(len(some)) / average for id, some in tokens.items()}

    def scores(self, words, idf):
        weights = [
            (w, IDFS[idf](self.n[w], len(self.counts), self.mean)) for w in words if self.n[w]
        ]
        return {
            id: math.fsum(weight * f[w] / (f[w] + self.norms[id]) for w, weight in weights)
            for id, f in self.counts.items()
            if any(f[w] for w in words)
        }


def test_the_examples_metrics_are_those_of_an_independent_fusion(client, index_name, folder):
    pytest.importorskip("onnxruntime")
    from docs.examples import scifact_hybrid as example

    if not vectors.has_vectors(client):
        pytest.xfail("needs the k-NN plugin")
    # `raw` needs Painless for long queries, which Elastic does not publish.
    policies = [p for p in example.POLICIES if p != "raw" or vectors.is_opensearch(client)]
    report = example.compare(client, index_name, folder, policies)

    def tokens(text):
        return [t["token"] for t in client.indices.analyze(body={"text": text})["tokens"]]

    def nearest(vector):
        body = {"knn": {"field": "vector", "query_vector": vector, "k": 50, "num_candidates": 200}}
        if vectors.is_opensearch(client):
            options = {"vector": vector, "k": 50, "method_parameters": {"ef_search": 200}}
            body = {"query": {"knn": {"vector": options}}}
        found = client.search(index=index_name, body=body | {"size": 50, "_source": False})
        return [hit["_id"] for hit in found["hits"]["hits"]]

    bm25 = Bm25({p.id: tokens(f"{p.title} {p.text}") for p in example.read_corpus(folder)})
    claims = example.read_queries(folder / "queries.jsonl")
    runs = {column: {} for column in ["engine", *policies]}
    for (id, text), vector in zip(claims.items(), example.embed(claims.values()), strict=True):
        words, semantic = tokens(text), nearest(vector)
        engine = bm25.scores(words, "lucene")
        for column, run in runs.items():
            scores = engine if column == "engine" else bm25.scores(words, column)
            lexical = sorted(scores, key=lambda d: (-round(scores[d], 9), -engine[d]))[:50]
            fused = vectors.rrf([lexical, semantic])
            best = sorted(fused, key=lambda d: -round(fused[d], 9))[:10]
            run[id] = {document: -rank for rank, document in enumerate(best)}
    judged = {
        id: grades for id, grades in read_judgements(folder / "qrels.tsv").items() if id in claims
    }
    evaluation = report.comparison.evaluation
    for column, run in runs.items():
        for name, measure in evaluation.measures.items():
            expected = ir_measures.parse_measure(measure).calc_aggregate(judged, run)
            assert evaluation.columns[column].means[name] == pytest.approx(expected, abs=1e-9)
    assert evaluation.columns["engine"].means["ndcg"] > 0.65
