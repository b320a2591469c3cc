"""Start-up, each command's time and memory, and the cost of making a report."""

import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.corpora import Corpus
from benchmarks.timing import RERANKER, process, ratios, seconds, table
from reranker import Report, Reranker
from reranker.comparison.analysis.analyse import analyse
from reranker.reports.report import FORMATS


def start_up() -> None:
    programs = ["import numpy", "import reranker", "from reranker import rerank"]
    commands = {program: [sys.executable, "-c", program] for program in programs}
    commands["reranker --help"] = [RERANKER, "--help"]
    times = np.array([[process(*command)[0] for command in commands.values()] for _ in range(20)]).T
    rows = [
        [f"`{name}`", f"{np.median(t) * 1000:.0f}", ratios(t, times[0])]
        for name, t in zip(commands, times, strict=True)
    ]
    table("Start-up", ["what", "ms", "times `import numpy`"], rows)


def commands(corpora: Sequence[Corpus]) -> None:
    def row(corpus: Corpus) -> list[object]:
        texts, where = corpus.generated(200, seed=5), ["--url", corpus.url, "--index", corpus.index]
        (file := corpus.folder / "queries.txt").write_text("\n".join(texts))
        some = Reranker(corpus.client, corpus.index).search(texts[0], "lucene", from_=500, size=1)[
            0
        ]
        runs = [
            ["search", texts[0], "--policy", "clipped"],
            ["explain", texts[0], some.id],
            ["audit", "--field", "text"],
            ["export", "--policy", "epsilon"],
            ["compare", "--queries", file, "-o", corpus.folder / "report.html"],
        ]
        measured = [corpus.indexing, *(process(RERANKER, *run, *where) for run in runs)]
        return [
            corpus.label,
            *("{:.1f} s, {:.0f} MB".format(*m) if m else "kept" for m in measured),
        ]

    header = ["corpus", "`index`", "`search`", "`explain`", "`audit`", "`export`", "`compare`, 200"]
    table("Each command in a new process: time and peak memory", header, map(row, corpora))


def reports(corpora: Sequence[Corpus]) -> None:
    def rows() -> Iterator[list[object]]:
        for corpus in corpora:
            own = corpus.name != "gcide"
            queries = corpus.own_queries() if own else corpus.generated(1000, seed=8)
            judgements = corpus.judgements() if own else None
            start = time.perf_counter()
            report = Reranker(corpus.client, corpus.index).compare(queries, judgements=judgements)
            whole = time.perf_counter() - start
            analysis = seconds(analyse, report.comparison.evidence, judgements)
            rendered = [seconds(Report(report.comparison).render, form) for form in FORMATS]
            yield [
                corpus.label,
                f"{len(queries):,}",
                *(f"{t:.2f}" for t in [whole - analysis, analysis, *rendered]),
            ]

    header = ["corpus", "queries", "running them", "analysis", *FORMATS]
    table("Making a report, in seconds", header, rows())
