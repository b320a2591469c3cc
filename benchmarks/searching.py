"""`rerank` and `search`, against decoding the reply, the plain query, and windows."""

import asyncio
import gc
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from opensearchpy import AsyncOpenSearch

from benchmarks.corpora import Corpus
from benchmarks.timing import interleaved, milliseconds, ratios, record, seconds, table
from reranker import AsyncReranker, Reranker, rerank
from reranker.operations.arguments import POLICIES

QUERIES = 150
WINDOW_QUERIES = 50
WARM_UP = 300


def match(text: str) -> dict:
    return {"match": {"text": text}}


def reordered(text: str) -> str:
    """A new text, whose words have all been seen."""
    return " ".join(reversed(text.split()))


def reranking(corpora: Sequence[Corpus]) -> None:
    def rows() -> Iterator[list[object]]:
        for corpus in corpora:
            fields = {"multi_match": {"fields": ["text", "title^2"], "tie_breaker": 0.3}}
            texts = corpus.generated(20)
            kinds = {"match": [match(text) for text in texts]}
            if corpus.name != "gcide":
                kinds["multi_match"] = [
                    {"multi_match": fields["multi_match"] | {"query": t}} for t in texts
                ]
            for kind, queries in kinds.items():
                bodies = ({"query": query, "size": 1000, "explain": True} for query in queries)
                found = (corpus.client.search(index=corpus.index, body=body) for body in bodies)
                replies = (
                    json.dumps(r, separators=",:") for r in found if len(r["hits"]["hits"]) == 1000
                )
                ways = {
                    "loads": lambda pair: json.loads(pair[0]),
                    "rerank": lambda pair: rerank(pair[1], "clipped"),
                    "hits": lambda pair: list(rerank(pair[1], "clipped")),
                }
                pairs = ((reply, json.loads(reply)) for reply in replies for _ in range(3))
                gc.disable()  # collections would fall on json.loads, and flatter us
                times = interleaved(ways, pairs)
                gc.enable()
                against = (ratios(times[way], times["loads"]) for way in ("rerank", "hits"))
                yield [corpus.label, kind, milliseconds(times["loads"]), *against]

    header = ["corpus", "query", "`json.loads`, ms", "`rerank`", "`rerank`, then every `Hit` made"]
    table("`rerank` on 1,000 hits, as a share of `json.loads`", header, rows())


def searching(corpora: Sequence[Corpus]) -> None:
    runs = {}
    for corpus in corpora:
        runs[f"{corpus.label}, generated"] = _searches(corpus, corpus.generated(QUERIES))
        if corpus.name != "gcide":
            own = list(dict.fromkeys(corpus.own_queries().values()))[:QUERIES]
            runs[f"{corpus.label}, own"] = _searches(corpus, own)
    columns = [
        (policy, seen) for seen in ("new", "seen") for policy in ("clipped", "epsilon", "raw")
    ]
    columns += [("clipped", "new requests"), ("clipped", "seen requests")]
    table(
        "`search`, as a multiple of the plain query",
        ["queries", "plain, ms", *(f"`{policy}`, {seen}" for policy, seen in columns)],
        (
            [
                name,
                milliseconds(t["plain"]),
                *(ratios(t[f"{p} {s}"], t["plain"]) for p, s in columns),
            ]
            for name, t in runs.items()
        ),
    )
    columns = [
        ("clipped", 100),
        ("epsilon", 100),
        ("clipped", 1000),
        ("epsilon", 1000),
        ("raw", 1000),
    ]
    table(
        "How many times faster `search` on new text is than `explain` on a window, then `rerank`",
        ["queries", *(f"`{policy}`, {size:,}" for policy, size in columns)],
        (
            [name, *(ratios(t[f"window {w}"], t[f"{p} new"][:WINDOW_QUERIES]) for p, w in columns)]
            for name, t in runs.items()
        ),
    )


def _searches(corpus: Corpus, texts: list[str]) -> dict[str, np.ndarray]:
    """A `Reranker` for each policy, so that a text is new to each."""
    client, index = corpus.client, corpus.index
    rerankers = {policy: Reranker(client, index) for policy in POLICIES}

    def plain(text: str, **body: object) -> dict:
        return client.search(index=index, body={"query": match(text)} | body)

    def search(policy: str, text: str) -> object:
        return list(rerankers[policy].search(match(text), policy))

    def window(size: int, text: str) -> object:
        return rerank(plain(text, size=size, explain=True), "clipped")[:10]

    ways = {"plain": plain} | {policy: partial(search, policy) for policy in POLICIES}
    interleaved(ways, (f"{text} " for text in corpus.generated(WARM_UP, seed=2)))
    times: dict[str, list[float]] = defaultdict(list)
    for number, text in enumerate(texts):
        plain(text)  # so that no way pays for reading the terms' postings from disk
        for seen in ("new", "seen"):
            words = text if seen == "new" else reordered(text)
            for way in random.Random(f"{number}{seen}").sample(list(ways), len(ways)):
                key = way if way == "plain" else f"{way} {seen}"
                record(times, key, ways[way], words)
        for size in (100, 1000) if number < WINDOW_QUERIES else ():
            times[f"window {size}"].append(seconds(window, size, text))
    return {key: np.array(values) for key, values in times.items()}


def interfaces(corpora: Sequence[Corpus]) -> None:
    """The async client one query at a time, and batches on the blocking one."""

    def row(corpus: Corpus) -> list[object]:
        index, texts = corpus.index, corpus.generated(QUERIES, seed=3)
        with asyncio.Runner() as loop:
            client = AsyncOpenSearch(corpus.url)
            awaited, batched = AsyncReranker(client, index), Reranker(corpus.client, index)
            ways = {
                "plain": lambda text: loop.run(
                    client.search(index=index, body={"query": match(text)})
                ),
                "ours": lambda text: loop.run(awaited.search(text, "clipped")),
            }
            interleaved(ways, corpus.generated(50, seed=2))
            one_by_one = interleaved(ways, texts)
            loop.run(client.close())
        ways = {
            "plain": lambda some: corpus.client.msearch(
                index=index, body=[line for text in some for line in ({}, {"query": match(text)})]
            ),
            "ours": lambda some: batched.search_many(some, "clipped"),
        }
        texts = corpus.generated(1000, seed=4)
        batches = interleaved(ways, (texts[at : at + 50] for at in range(0, 1000, 50)))
        pairs = [(one_by_one, "ours"), (batches, "ours"), (batches, "ours requests")]
        return [corpus.label, *(ratios(times[way], times["plain"]) for times, way in pairs)]

    header = [
        "corpus",
        "`AsyncReranker.search`",
        "`search_many` of 50, against `_msearch`",
        "its requests",
    ]
    table(
        "Other interfaces, `clipped` on new text, as a multiple of the plain query",
        header,
        map(row, corpora),
    )
