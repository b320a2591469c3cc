"""Each column against relevance judgements, through ir_measures."""

from collections.abc import Iterator, Mapping
from numbers import Real
from statistics import fmean
from typing import TypeAlias

from msgspec.structs import replace

from reranker.comparison.analysis.significance import ALPHA, paired_difference
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Evidence, QueryEvidence
from reranker.comparison.findings import Difference, Effectiveness, Evaluation, Note, compared_names
from reranker.comparison.wording import baseline_text, count, listing, percent, quote
from reranker.errors import InputError
from reranker.limits import MAX_GRADE

Judgements: TypeAlias = Mapping[str, Mapping[str, int]]

MEASURES = {"ndcg": "nDCG", "mrr": "RR", "map": "AP", "recall": "R"}
MAIN_MEASURE = "ndcg"
_GRADES = range(-MAX_GRADE, MAX_GRADE + 1)


def run_scores(query: QueryEvidence, column: str) -> dict[str, float]:
    """A column's top k by id, with strictly decreasing scores, since evaluators reorder ties."""
    ids = dict.fromkeys(query.documents[position].id for position in query.top[column])
    return {id: float(len(ids) - rank) for rank, id in enumerate(ids)}


def evaluate(
    evidence: Evidence, columns: list[str], judgements: Judgements
) -> tuple[Evaluation | None, list[Note]]:
    """Score the columns on the judged queries, and say which judgements match nothing."""
    queries = [query for query in evidence.queries if judgements.get(query.id)]
    qrels = {query.id: checked_grades(query.id, judgements[query.id]) for query in queries}
    notes = list(_mismatches(evidence, judgements, qrels))
    if not {id for grades in qrels.values() for id in grades} - {*evidence.absent}:
        wrong = "document" if queries else "query"
        text = (
            f"Relevance is not measured, because no judgement matches a {wrong}. Check that the "
            f"judgements use the same {wrong} ids."
        )
        return None, [Note("not-evaluated", text, warning=True), *notes]

    measures = {name: f"{label}@{evidence.size}" for name, label in MEASURES.items()}
    scores = _measure(queries, columns, measures, qrels)
    results = {
        column: Effectiveness(
            means={name: fmean(values.values()) for name, values in scores[column].items()},
            per_query=scores[column],
            unjudged=_unjudged(queries, column, qrels),
            differences={},
        )
        for column in columns
    }
    grades = {
        query.id: {d.id: qrels[query.id][d.id] for d in query.documents if d.id in qrels[query.id]}
        for query in queries
    }
    return Evaluation(len(queries), measures, results, grades, method="", verdict=""), notes


def tested(evaluation: Evaluation, evidence: Evidence, baselines: dict[str, str]) -> Evaluation:
    """With each column tested against its baseline, and the best one picked."""
    compared, results = compared_names(evidence), dict(evaluation.columns)
    for name, base in baselines.items():
        differences = {
            measure: paired_difference(
                [results[base].per_query[measure][id] for id in values],
                [*values.values()],
                1 if name == INDEX_WIDE else len(compared),
            )
            for measure, values in results[name].per_query.items()
        }
        results[name] = replace(results[name], differences=differences)
    gains = {name: results[name].differences[MAIN_MEASURE] for name in compared}

    def worth_shipping(name: str) -> bool:
        # Per-shard statistics can happen to do better than the index-wide baseline.
        today = results[ENGINE].means[MAIN_MEASURE]
        ahead = gains[name].mean > 0 and results[name].means[MAIN_MEASURE] > today
        return ahead and gains[name].significant

    candidates = [c.name for c in evidence.columns if c.name in gains and c.kind != "saved"]
    best = max(candidates, key=lambda name: (worth_shipping(name), gains[name].mean), default=None)
    method = f"Paired t-test, with {percent(1 - ALPHA)} intervals"
    if len(compared) > 1:
        method += f", Bonferroni-corrected for {len(compared)} columns"
    return replace(
        evaluation,
        columns=results,
        method=f"{method}. An unjudged hit counts as not relevant.",
        verdict=_verdict(evaluation, gains, baselines),
        best=best,
        ship=best is not None and worth_shipping(best),
    )


def checked_grades(query: str, grades: Mapping[str, int]) -> dict[str, int]:
    if not isinstance(grades, Mapping) or not all(
        isinstance(grade, Real) and grade in _GRADES for grade in grades.values()
    ):
        raise InputError(
            f"The judgements for query {query!r} must map document ids to whole numbers from "
            f"{min(_GRADES):,} to {max(_GRADES):,}."
        )
    return {str(id): int(grade) for id, grade in grades.items()}


def _measure(
    queries: list[QueryEvidence], columns: list[str], measures: dict[str, str], qrels: Judgements
) -> dict[str, dict[str, dict[str, float]]]:
    """Values by column, measure and query. A query with no hits keeps its 0."""
    import ir_measures

    names = {ir_measures.parse_measure(label): name for name, label in measures.items()}
    evaluator = ir_measures.evaluator(list(names), qrels)
    scores = {}
    for column in columns:
        scores[column] = {name: dict.fromkeys(qrels, 0.0) for name in measures}
        run = {query.id: run_scores(query, column) for query in queries if query.top[column]}
        for metric in evaluator.iter_calc(run):
            scores[column][names[metric.measure]][metric.query_id] = float(metric.value)
    return scores


def _unjudged(queries: list[QueryEvidence], column: str, qrels: Judgements) -> float:
    hits = [id not in qrels[query.id] for query in queries for id in run_scores(query, column)]
    return fmean(hits) if hits else 0.0


def _mismatches(evidence: Evidence, judgements: Judgements, qrels: Judgements) -> Iterator[Note]:
    asked = {query.id for query in evidence.queries} | {failure.id for failure in evidence.failures}
    absent = {*evidence.absent}
    relevant = {
        query: {id for id, grade in grades.items() if grade > 0} for query, grades in qrels.items()
    }
    kinds = {
        ("unknown-queries", "Judged but not among the queries, and left out of the measures"): [
            str(id) for id in judgements if id not in asked
        ],
        ("unjudged-queries", "Without judgements, and left out of the measures"): [
            query.id for query in evidence.queries if query.id not in qrels
        ],
        ("unanswerable", "With no relevant document in the index, and so scored 0 throughout"): [
            query for query, ids in relevant.items() if ids <= absent
        ],
    }
    for (code, text), ids in kinds.items():
        if ids:
            which = f"{count(len(ids), 'query', 'queries')} ({listing([quote(id) for id in ids])})"
            yield Note(code, f"{text}: {which}.", warning=True)


def _verdict(
    evaluation: Evaluation, gains: dict[str, Difference], baselines: dict[str, str]
) -> str:
    measure = evaluation.measures[MAIN_MEASURE]
    if evaluation.queries == 1:
        return f"One judged query is too few to test a difference in {measure}."
    findings = [
        f"{quote(name)} is significantly {'better' if gain.mean > 0 else 'worse'} than "
        f"{baseline_text(baselines[name])} ({gain.mean:+.4f})"
        for name, gain in gains.items()
        if gain.significant
    ]
    if unclear := [quote(name) for name, gain in gains.items() if not gain.significant]:
        findings.append(f"the difference for {listing(unclear, len(unclear))} is not significant")
    return f"In {measure} over {evaluation.queries:,} judged queries, {'; '.join(findings)}."
