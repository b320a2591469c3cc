"""`compare`, presets and `sweep`, against doing the same with bm25s, rank_bm25 or `_msearch`."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import bm25s
import ir_measures
import numpy as np
from opensearchpy.helpers import scan
from rank_bm25 import BM25Okapi

from benchmarks.corpora import Corpus, tokens
from benchmarks.timing import RERANKER, interleaved, milliseconds, process, ratios, seconds, table
from reranker import Reranker
from reranker.inputs.template import Template
from reranker.operations.tuning import BS, K1S, SWEPT

BACK_ENDS = [
    {"backend": "numpy", "csc_backend": "scipy", "auto_compile": False},
    {"backend": "numpy", "csc_backend": "numpy"},
    {"backend": "numba", "csc_backend": "numpy"},
]
_tokenize = partial(bm25s.tokenize, token_pattern="[a-z0-9]+", stopwords=None, show_progress=False)


def exported(corpus: Corpus) -> tuple[list[str], object]:
    hits = scan(corpus.client, index=corpus.index, query={"_source": ["text"]}, size=5000)
    ids, texts = zip(*((hit["_id"], hit["_source"]["text"]) for hit in hits), strict=True)
    return list(ids), _tokenize(list(texts))


def build_and_run(documents: object, queries: list[list[str]], **settings: object) -> np.ndarray:
    model = bm25s.BM25(**settings)
    model.index(documents, show_progress=False)
    return model.retrieve(queries, k=10, show_progress=False).documents


def fastest_back_end(documents: object, queries: list[list[str]]) -> dict:
    """Each runs once untimed, so that numba's compiling is not held against it."""

    def warm(back_end: dict) -> float:
        run = partial(build_and_run, documents, queries, **back_end)
        return min(seconds(run), seconds(run))

    return min(BACK_ENDS, key=warm)


def comparing(corpus: Corpus) -> None:
    texts = corpus.generated(200, seed=5)
    (file := corpus.folder / "queries.txt").write_text("\n".join(texts))
    queries = [tokens(text) for text in texts]
    back_end = fastest_back_end(exported(corpus)[1], queries)

    def theirs(_: int) -> None:
        documents = exported(corpus)[1]
        for method in ("lucene", "robertson", "atire"):  # it has no raw or epsilon; they cost alike
            build_and_run(documents, queries, method=method, **back_end)

    options = ["--url", corpus.url, "--index", corpus.index, "--queries", file]
    ways = {
        "bm25s": theirs,
        "`Reranker.compare`": lambda _: Reranker(corpus.client, corpus.index).compare(texts),
        "`reranker compare`, a new process": lambda _: process(RERANKER, "compare", *options),
    }
    each = interleaved(ways, range(5))
    times = {way: np.median(each[way]) for way in [*ways, "`Reranker.compare` requests"]}
    rows = [[way, f"{t:.2f}", f"{times['bm25s'] / t:.1f}"] for way, t in times.items()]
    title = f"`compare` of 200 queries and three policies on {corpus.label}, from a cold start"
    table(title, ["way", "seconds", "times faster"], rows)


def presets(corpus: Corpus) -> None:
    library = BM25Okapi([tokens(text) for text in corpus.texts])
    reranker = Reranker(corpus.client, corpus.index)
    ways = {
        "library": lambda text: np.argpartition(-library.get_scores(tokens(text)), 10)[:10],
        **{name: partial(reranker.search, policy=name) for name in ("rank_bm25", "bm25s", "fts5")},
    }
    interleaved(ways, corpus.generated(30, seed=2))
    times = interleaved(ways, corpus.generated(100, seed=6))
    rows = [[way, milliseconds(times[way]), ratios(times["library"], times[way])] for way in ways]
    table(
        f"`search` under a preset on {corpus.label}, against rank_bm25",
        ["way", "ms", "times faster"],
        rows,
    )


def sweeping(corpora: Sequence[Corpus]) -> None:
    def rows() -> Iterator[list[object]]:
        for corpus in corpora:
            texts, judgements = _judged(corpus)
            ours, theirs = _sweeps(corpus, texts, judgements)
            yield [corpus.label, len(texts), f"{theirs:.1f}", f"{ours:.2f}", f"{theirs / ours:.1f}"]

    header = ["corpus", "queries", "bm25s, s", "`sweep`, s", "times faster"]
    table(
        "`sweep` of 100 settings, against one bm25s build, run and evaluation each", header, rows()
    )


def _judged(corpus: Corpus) -> tuple[dict[str, str], dict]:
    if corpus.name != "gcide":
        return corpus.own_queries(), corpus.judgements()
    # It has no judgements. Arbitrary ones cost as much to evaluate as real ones.
    texts = {str(at): text for at, text in enumerate(corpus.generated(200, seed=7))}
    return texts, {id_: {f"0-{id_}": 1} for id_ in texts}


def _sweeps(corpus: Corpus, texts: dict[str, str], judgements: dict) -> tuple[float, float]:
    queries = [tokens(text) for text in texts.values()]
    ids, documents = exported(corpus)
    back_end = fastest_back_end(documents, queries)
    evaluator = ir_measures.evaluator([ir_measures.nDCG @ 10], judgements)

    def theirs() -> None:
        for method, k1, b in product(["lucene", "robertson", "atire", "lucene"], K1S, BS):
            found = build_and_run(documents, queries, method=method, k1=k1, b=b, **back_end)
            run = {
                q: {ids[d]: -float(rank) for rank, d in enumerate(top)}
                for q, top in zip(texts, found, strict=True)
            }
            evaluator.calc_aggregate(run)

    def ours() -> None:
        Reranker(corpus.client, corpus.index).sweep(texts, judgements)

    ours()  # as theirs has been, it is warmed up; each run has a new `Reranker` and no cache
    rounds = range(1 if corpus.name == "gcide" else 5)
    times = interleaved({"ours": lambda _: ours(), "theirs": lambda _: theirs()}, rounds)
    return np.median(times["ours"]), np.median(times["theirs"])


def sweeping_templates(corpora: Sequence[Corpus]) -> None:
    """The engine cannot vary k1 or b by request, so its side repeats each combination of params."""
    fields = ["title^{{title}}", "text"]
    clause = {"multi_match": {"query": "{{query}}", "fields": fields, "tie_breaker": "{{tie}}"}}
    grids = {
        "500 of params": (["clipped"], [1.2], [0.75], np.arange(1, 26) / 4, np.arange(20) / 20),
        "20 of params x 25 of k1 and b": (["clipped"], K1S, BS, [1, 2, 3, 5, 8], [0, 0.1, 0.3, 1]),
        "5 of params x 100 of policy, k1 and b": (SWEPT, K1S, BS, [1, 2, 3, 5, 8], [0.3]),
    }

    def rows() -> Iterator[list[object]]:
        for corpus, (name, grid) in product(corpora, grids.items()):
            ours, theirs = _template_sweeps(corpus, Template(clause), *grid)
            yield [corpus.label, name, f"{theirs:.1f}", f"{ours:.2f}", f"{theirs / ours:.1f}"]

    header = ["corpus", "settings", "`_msearch`, s", "`sweep`, s", "times faster"]
    table("`sweep` of 500 settings of a `multi_match`, against one `_msearch` each", header, rows())


def _template_sweeps(
    corpus: Corpus, template: Template, policies: Sequence[str], *lists: Sequence[float]
) -> tuple[float, float]:
    k1, b, titles, ties = lists
    texts, judgements = _judged(corpus)
    params = {"title": [*map(float, titles)], "tie": [*map(float, ties)]}

    def theirs() -> float:
        """Only the requests are timed: not writing them, and no evaluation."""
        total = 0.0
        for title, tie in product(*params.values()):
            bound, body = template.bind({"title": title, "tie": tie}), []
            for text in texts.values():
                body += [
                    {},
                    {"query": bound.fill(text), "_source": False, "track_total_hits": False},
                ]
            lines = "".join(json.dumps(line) + "\n" for line in body)
            send = partial(corpus.client.msearch, body=lines, index=corpus.index)
            total += sum(seconds(send) for _ in product(policies, k1, b))
        return total

    def ours() -> None:
        reranker = Reranker(corpus.client, corpus.index)
        reranker.sweep(texts, judgements, policies, k1=k1, b=b, template=template, params=params)

    before, between, after = seconds(ours), theirs(), seconds(ours)
    return (before + after) / 2, between
