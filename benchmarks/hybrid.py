"""A hybrid `search` against its legs sent plain in one `_msearch`.

`python -m benchmarks.hybrid URL [POLICY ...]` needs an engine with vectors, and the `embeddings`
extra. It builds the index of docs/examples/scifact_hybrid.py there.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

from opensearchpy import OpenSearch

from benchmarks.corpora import DATA
from benchmarks.searching import reordered
from benchmarks.timing import TimedTransport, interleaved, milliseconds, ratios, table
from docs.examples.scifact_hybrid import build, embed
from reranker import Reranker
from reranker.inputs.queries import read_queries

INDEX = "scifact-hybrid"
POLICIES = ("clipped", "epsilon", "raw")
WARM_UP = 150
DETAILS = {"_source": ["text"]}


def rows(client: OpenSearch, policies: Sequence[str]) -> Iterator[list[str]]:
    texts = list(read_queries(DATA / "scifact" / "queries.jsonl").values())
    claims = list(zip(texts, embed(texts), strict=True))
    opensearch = "OpenSearch" in client.info()["tagline"]

    def legs(window: int, claim: tuple[str, list[float]]) -> tuple[dict, dict]:
        knn = {"field": "vector", "query_vector": claim[1], "k": window, "num_candidates": 100}
        return {"query": {"match": {"text": claim[0]}}}, {"knn": knn}

    def plain(window: int, claim: tuple[str, list[float]]) -> None:
        lexical, nearest = legs(window, claim)
        if opensearch:
            knn = {"vector": claim[1], "k": window, "method_parameters": {"ef_search": 100}}
            nearest = {"query": {"knn": {"vector": knn}}}
        size = DETAILS | {"size": window}
        client.msearch(index=INDEX, body=[{}, lexical | size, {}, nearest | size])

    def ours(papers: Reranker, policy: str, form: str, window: int, claim: tuple) -> None:
        lexical, nearest = legs(window, claim)
        fusion = {"retrievers": [{"standard": lexical}, nearest], "rank_window_size": window}
        body = {"retriever": {"rrf": fusion}} if form == "rrf" else lexical | nearest
        papers.search(body | DETAILS, policy)

    for form, window in [("rrf", 10), ("rrf", 50), ("rrf", 100), ("knn", 10), ("knn", 50)]:
        ways = {p: partial(ours, Reranker(client, INDEX), p, form, window) for p in policies}
        ways["plain"] = partial(plain, window)
        interleaved(ways, claims[:WARM_UP])
        times = interleaved(ways, claims[WARM_UP:])
        seen = interleaved(ways, [(reordered(text), vector) for text, vector in claims[WARM_UP:]])
        against = [ratios(t[policy], t["plain"]) for t in (times, seen) for policy in policies]
        alone = ratios(times[f"{policies[0]} requests"], times["plain"])
        yield [f"`{form}`", str(window), milliseconds(times["plain"]), *against, alone]


if __name__ == "__main__":
    policies = sys.argv[2:] or POLICIES
    engine = OpenSearch(sys.argv[1], timeout=600, transport_class=TimedTransport)
    if not engine.indices.exists(index=INDEX):
        build(engine, INDEX, DATA / "scifact")
    columns = (f"`{policy}`, {words}" for words in ("new", "seen") for policy in policies)
    header = ["form", "window", "legs, ms", *columns, f"`{policies[0]}`, new requests"]
    table("A hybrid `search`, as a multiple of its legs", header, rows(engine, policies))
