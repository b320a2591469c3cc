"""Does the IDF policy still matter after fusion? SciFact, with BM25 and real embeddings.

pip install onnxruntime "tokenizers>=1" huggingface_hub
python docs/examples/scifact_hybrid.py URL FOLDER

FOLDER has SciFact in BEIR's layout. The index `scifact-hybrid` is built once, and then reused.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from opensearchpy.helpers import bulk
from tokenizers import Tokenizer

from reranker import Reranker
from reranker.cluster.connect import connect
from reranker.inputs.corpus import read_corpus
from reranker.inputs.judgements import read_judgements
from reranker.inputs.queries import read_queries

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2 in ONNX form
POLICIES = ["raw", "clipped", "epsilon", "classic"]


def embed(texts):
    """The mean of the first 256 tokens' vectors, at unit length, as the model was trained."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    encode = tokenizer.compile().encode
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    for text in texts:
        *tokens, end = map(int, encode(text).ids)
        ids = np.array([[*tokens[:255], end]])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = model.run(None, inputs)[0][0].mean(axis=0)
        yield (vector / np.linalg.norm(vector)).tolist()


def build(client, index, folder):
    settings = {"number_of_replicas": 0}
    vector = {"type": "dense_vector", "dims": 384, "index_options": {"type": "flat"}}
    if "OpenSearch" in client.info()["tagline"]:
        settings["knn"] = True
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        vector = {"type": "knn_vector", "dimension": 384, "method": method}
    mappings = {"properties": {"text": {"type": "text"}, "vector": vector}}
    client.indices.create(index=index, body={"settings": settings, "mappings": mappings})
    texts = {paper.id: f"{paper.title} {paper.text}" for paper in read_corpus(folder)}
    rows = zip(texts, texts.values(), embed(texts.values()), strict=True)
    bulk(client, ({"_id": i, "text": t, "vector": v} for i, t, v in rows), index=index)
    client.indices.refresh(index=index)


def hybrid(text, vector):
    lexical = {"standard": {"query": {"match": {"text": text}}}}
    nearest = {"knn": {"field": "vector", "query_vector": vector, "k": 50, "num_candidates": 200}}
    return {"retriever": {"rrf": {"retrievers": [lexical, nearest], "rank_window_size": 50}}}


def compare(client, index, folder, policies=POLICIES):
    if not client.indices.exists(index=index):
        build(client, index, folder)
    claims = read_queries(folder / "queries.jsonl")
    queries = dict(zip(claims, map(hybrid, claims.values(), embed(claims.values())), strict=True))
    judgements = read_judgements(folder / "qrels.tsv")
    return Reranker(client, index).compare(queries, policies, judgements=judgements)


if __name__ == "__main__":
    print(compare(connect(sys.argv[1]), "scifact-hybrid", Path(sys.argv[2])))
