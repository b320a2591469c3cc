"""The tables and labels that the terminal, Markdown and HTML reports share, as plain cells."""

from dataclasses import dataclass

from reranker.comparison.analysis.evaluation import MAIN_MEASURE
from reranker.comparison.analysis.orders import own_steps, path_to
from reranker.comparison.analysis.terms import is_saturated, labels, share
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Document, Evidence, QueryEvidence
from reranker.comparison.findings import (
    Cause,
    Comparison,
    Difference,
    Evaluation,
    Move,
    MoveKind,
)
from reranker.comparison.wording import CHANGES, count, listing, percent, rank_text, significant

MARKS: dict[MoveKind, str] = {"entered": "+", "left": "-", "up": "↑", "down": "↓"}


@dataclass(frozen=True, slots=True)
class Grid:
    """A table whose first `labels` columns are other people's text, and the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1


def subtitle(evidence: Evidence) -> str:
    facts = [evidence.engine, count(evidence.shards, "shard")]
    if evidence.fields:
        facts.append(count(max(field.documents for field in evidence.fields.values()), "document"))
    facts += [count(len(evidence.queries), "query", "queries"), f"top {evidence.size:,}"]
    return " · ".join(facts)


def ratio(value: float | None) -> str:
    """A measure of agreement, which reads as 1.00 only when it is."""
    if value is None:
        return "n/a"
    return ">0.99" if 0.995 <= value < 1 else f"{value:.2f}"


def summary_grid(comparison: Comparison) -> Grid:
    rows = [
        [
            name,
            ", ".join(culprit.term for culprit in summary.culprits[:3]),
            f"{summary.changed:,} of {summary.queries:,}",
            *map(ratio, (summary.overlap, summary.rbo, summary.tau)),
        ]
        for name, summary in comparison.summaries.items()
    ]
    header = [_heading(comparison), "deciding terms", "changed", "overlap", "RBO", "tau"]
    return Grid(f"Against {_baselines(comparison)}", header, rows, labels=2)


def _heading(comparison: Comparison) -> str:
    return "column" if any(column.source for column in comparison.evidence.columns) else "policy"


def _baselines(comparison: Comparison) -> str:
    direct = [name for name in comparison.summaries if comparison.against(name) == ENGINE]
    if len(direct) == len(comparison.summaries):
        return "the engine's order"
    return f"the {INDEX_WIDE} order (for {listing(direct)}, the engine's)"


def steps_grid(comparison: Comparison) -> Grid:
    """Each column's gap from its baseline, split into its causes."""
    rows = [
        [
            "" if at else name,
            CHANGES[step.change],
            f"{step.changed:,}",
            ratio(step.overlap),
            f"{step.moves:,}",
        ]
        for name, summary in comparison.summaries.items()
        for at, step in enumerate(summary.steps)
    ]
    header = [_heading(comparison), "step", "queries changed", "overlap", "moves caused"]
    return Grid("The gap by cause, each step against the one before", header, rows, labels=2)


def measures_grid(evaluation: Evaluation) -> Grid:
    rows = [
        [name, *(f"{mean:.4f}" for mean in result.means.values()), percent(result.unjudged)]
        for name, result in evaluation.columns.items()
    ]
    header = ["order", *map(measure_label, evaluation.measures.values()), "unjudged"]
    return Grid(
        f"Relevance over {count(evaluation.queries, 'judged query', 'judged queries')}",
        header,
        rows,
    )


def measure_label(measure: str) -> str:
    """ir_measures' name for one query's value, as people know its mean."""
    name, cutoff = measure.split("@")
    return {"RR": "MRR", "AP": "MAP", "R": "recall"}.get(name, name) + "@" + cutoff


def tests_grid(evaluation: Evaluation, measure: str = MAIN_MEASURE) -> Grid:
    rows = [
        [name, *_test_cells(result.differences[measure])]
        for name, result in evaluation.columns.items()
        if result.differences
    ]
    header = ["order", "change", "interval", "p", "wins", "losses", "significant"]
    base = "its baseline" if INDEX_WIDE in evaluation.columns else "the engine"
    label = measure_label(evaluation.measures[measure])
    return Grid(f"{label} of each order against {base}", header, rows)


def _test_cells(difference: Difference) -> list[str]:
    interval, p = difference.interval, difference.p
    return [
        f"{difference.mean:+.4f}",
        f"{interval[0]:+.4f} to {interval[1]:+.4f}" if interval else "n/a",
        "n/a" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
        f"{difference.wins:,}",
        f"{difference.losses:,}",
        "yes" if difference.significant else "no",
    ]


def worst_grid(comparison: Comparison, limit: int) -> Grid:
    """The queries that change most, with their overlap under each policy."""
    rows = []
    for position in changed_queries(comparison)[:limit]:
        query, diffs = comparison.evidence.queries[position], comparison.queries[position].diffs
        term = deciding_term(comparison, position)
        figures = [ratio(diffs[name].agreement.rbo) for name in comparison.policies]
        rows.append([query_label(query), "" if term is None else labels(query)[term], *figures])
    header = ["query", "deciding term", *comparison.policies]
    return Grid("The queries that change most, by RBO", header, rows, labels=2)


def deciding_term(comparison: Comparison, position: int) -> int | None:
    """The term that moves the most in a query, under the policy that changes it most."""
    diffs = [comparison.queries[position].diffs[name] for name in comparison.policies]
    return min(diffs, key=lambda diff: diff.agreement.rbo).term if diffs else None


def failures_grid(evidence: Evidence, limit: int) -> Grid:
    rows = [[failure.id, failure.error] for failure in evidence.failures[:limit]]
    title = "Failed queries" + (f", the first {limit}" if len(evidence.failures) > limit else "")
    return Grid(title, ["query", "error"], rows, labels=2)


def terms_grid(comparison: Comparison, query: QueryEvidence, deciding: set[int | None]) -> Grid:
    """A query's saturated and deciding terms, or all terms of a short query."""
    names, searched = labels(query), {column for term in query.terms for column in term.idf}
    columns = [column for column in [ENGINE, *comparison.policies] if column in searched]
    idfs: dict[tuple[str, str], dict[str, float]] = {}  # two indices' twins of a term share a row
    for position, term in sorted(enumerate(query.terms), key=lambda item: -share(item[1])):
        if len({*names}) <= 5 or is_saturated(term) or position in deciding:
            held = percent(share(term)) + (" saturated" if is_saturated(term) else "")
            idfs.setdefault((names[position], held), {}).update(term.idf)
    rows = [
        [*heads, *(significant(idf[column], 5) if column in idf else "" for column in columns)]
        for heads, idf in idfs.items()
    ]
    return Grid("IDF", ["term", "in documents", *columns], rows)


def named_grids(comparison: Comparison, query: QueryEvidence) -> list[Grid]:
    """The named documents' ranks in every column, steps included, a few documents to a table."""
    evidence = comparison.evidence
    named = [document for document in query.documents if document.named]
    columns = column_labels(evidence)
    return [
        Grid(
            "Ranks of the named documents",
            ["order", *(document.id for document in group)],
            [
                [label, *(rank_text(document.places[name], evidence.size) for document in group)]
                for name, label in columns.items()
            ],
        )
        for group in (named[start : start + 3] for start in range(0, len(named), 3))
    ]


def column_labels(evidence: Evidence) -> dict[str, str]:
    """A label for every column, with each policy after the steps that lead to it."""
    names = {ENGINE: ENGINE}
    for column in evidence.columns:
        if column.kind == "step":
            continue
        for step in path_to(evidence, column.name):
            partial = f"{column.name}, up to {CHANGES[step.change]}"
            names.setdefault(step.name, partial if step.kind == "step" else step.name)
    return names


def changed_queries(comparison: Comparison) -> list[int]:
    """Positions of the queries that some policy changes, the worst first."""
    changed = {query for name in comparison.policies for query in comparison.summaries[name].worst}
    return [position for position in comparison.worst if position in changed]


def query_label(query: QueryEvidence) -> str:
    return query.text if query.id == query.text else f"{query.id}: {query.text}"


def journey(document: Document, before: str, after: str, size: int) -> str:
    return " → ".join(rank_text(document.places[column], size) for column in (before, after))


def reasons(evidence: Evidence, query: QueryEvidence, policy: str, move: Move) -> list[str]:
    """A move's causes, each led by the ranks of its step unless that step is the whole move."""
    document, steps = query.documents[move.document], own_steps(evidence, policy)
    starts = {step.name: step.previous or ENGINE for step in steps}
    whole = journey(document, starts[steps[0].name], policy, evidence.size)

    def reason(cause: Cause) -> str:
        step = journey(document, starts[cause.column], cause.column, evidence.size)
        return cause.text if step == whole else f"{step}: {cause.text}"

    return [reason(cause) for cause in move.causes]
