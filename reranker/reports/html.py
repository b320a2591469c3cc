"""The HTML report. The summary is plain HTML, and scripts draw the queries."""

import base64
import zlib

import msgspec
from markupsafe import Markup

from reranker.comparison.analysis.agreement import METHOD
from reranker.comparison.analysis.evaluation import MAIN_MEASURE
from reranker.comparison.findings import Comparison
from reranker.comparison.wording import CAUSES
from reranker.reports import tables
from reranker.reports.hybrid import survival_grid
from reranker.reports.page_data import PageData
from reranker.reports.pages import COMPONENTS, embedded, render_page


def render(comparison: Comparison) -> str:
    evidence, evaluation = comparison.evidence, comparison.evaluation
    data = PageData(comparison)
    return render_page(
        "report.html",
        f"Ranking comparison: {evidence.index}",
        (*COMPONENTS, "queries.js", "report.js"),
        comparison=comparison,
        evidence=evidence,
        evaluation=evaluation,
        subtitle=tables.subtitle(evidence),
        series=data.series,
        causes=CAUSES,
        method=METHOD,
        main_measure=MAIN_MEASURE,
        survival=survival_grid(comparison),
        steps=tables.steps_grid(comparison),
        failures=tables.failures_grid(evidence, len(evidence.failures)),
        measures=evaluation and tables.measures_grid(evaluation),
        tests=evaluation and [tables.tests_grid(evaluation, name) for name in evaluation.measures],
        overview=embedded(data.overview()),
        details=(_packed(data.detail(position)) for position in range(len(evidence.queries))),
    )


def _packed(value: object) -> Markup:
    return Markup(base64.b64encode(zlib.compress(msgspec.json.encode(value), 1)).decode())
