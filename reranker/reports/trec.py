"""TREC runs, one for each column."""

import re
from urllib.parse import quote

from reranker.comparison.analysis.evaluation import run_scores
from reranker.comparison.findings import Comparison


def runs(comparison: Comparison) -> dict[str, str]:
    """Each column's run by its tag, which is fit for a file name."""
    result: dict[str, str] = {}
    for column in comparison.evidence.columns:
        tag = re.sub(r"[^a-z0-9_.]+", "-", column.name.lower()).strip("-.")[:80] or "run"
        while tag in result:
            tag += "_"
        result[tag] = "".join(
            f"{_token(query.id)} Q0 {_token(id)} {rank} {score:.0f} {tag}\n"
            for query in comparison.evidence.queries
            for rank, (id, score) in enumerate(run_scores(query, column.name).items(), 1)
        )
    return result


def render(comparison: Comparison) -> str:
    return "".join(runs(comparison).values())


def _token(id: str) -> str:
    """The id as one field: white space would split it, so that is percent-encoded."""
    if id.isprintable():
        return id.replace(" ", "%20") or "%00"
    return "".join(c if c.isprintable() and c != " " else quote(c, errors="replace") for c in id)
