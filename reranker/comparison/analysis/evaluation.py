"""Each column against relevance judgements, through ir_measures."""

from collections.abc import Iterator, Mapping
from numbers import Real
from statistics import fmean
from typing import TypeAlias

from reranker.comparison.analysis.significance import ALPHA, paired_difference
from reranker.comparison.evidence import ENGINE, Evidence, QueryEvidence
from reranker.comparison.findings import Effectiveness, Evaluation, Note, policy_names
from reranker.comparison.wording import count, listing, percent, quote
from reranker.errors import InputError

Judgements: TypeAlias = Mapping[str, Mapping[str, int]]

MEASURES = {"ndcg": "nDCG", "mrr": "RR", "map": "AP", "recall": "R"}
MAIN_MEASURE = "ndcg"
_GRADES = range(-10_000, 10_001)  # trec_eval allocates a counter for every grade up to the highest


def run_scores(query: QueryEvidence, column: str) -> dict[str, float]:
    """A column's top k by id, with strictly decreasing scores, since evaluators reorder ties."""
    ids = dict.fromkeys(query.documents[position].id for position in query.top[column])
    return {id: float(len(ids) - rank) for rank, id in enumerate(ids)}


def evaluate(
    evidence: Evidence, columns: list[str], judgements: Judgements
) -> tuple[Evaluation | None, list[Note]]:
    """Score the columns on the judged queries, and say which judgements match nothing."""
    judgements = checked_judgements(judgements)
    queries = [query for query in evidence.queries if judgements.get(query.id)]
    qrels = {query.id: judgements[query.id] for query in queries}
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
    policies = policy_names(evidence)
    results = {
        column: Effectiveness(
            means={name: fmean(values.values()) for name, values in scores[column].items()},
            per_query=scores[column],
            unjudged=_unjudged(queries, column, qrels),
            differences={
                name: paired_difference(
                    [*scores[ENGINE][name].values()], [*values.values()], len(policies)
                )
                for name, values in scores[column].items()
                if column in policies
            },
        )
        for column in columns
    }
    grades = {
        query.id: {d.id: qrels[query.id][d.id] for d in query.documents if d.id in qrels[query.id]}
        for query in queries
    }
    method = f"Paired t-test against the engine, with {percent(1 - ALPHA)} intervals"
    if len(policies) > 1:
        method += f", Bonferroni-corrected for {len(policies)} policies"
    method += ". An unjudged hit counts as not relevant."
    verdict = _verdict({name: results[name] for name in policies}, measures, len(queries))
    return Evaluation(len(queries), measures, results, grades, method, verdict), notes


def checked_judgements(judgements: Judgements) -> Judgements:
    """The same judgements, with ids as text and grades as whole numbers."""
    if not isinstance(judgements, Mapping):
        raise InputError(
            "judgements must map each query id to its documents' grades, as in "
            f"{{'q1': {{'d1': 1}}}}, not be a {type(judgements).__name__}."
        )
    return {str(query): checked_grades(query, grades) for query, grades in judgements.items()}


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


def _verdict(results: dict[str, Effectiveness], measures: dict[str, str], queries: int) -> str:
    measure = measures[MAIN_MEASURE]
    if queries == 1:
        return f"One judged query is too few to test a difference in {measure}."
    differences = {name: result.differences[MAIN_MEASURE] for name, result in results.items()}
    findings = [
        f"{quote(name)} is significantly {'better' if difference.mean > 0 else 'worse'} than the "
        f"engine ({difference.mean:+.4f})"
        for name, difference in differences.items()
        if difference.significant
    ]
    if unclear := [quote(name) for name in differences if not differences[name].significant]:
        findings.append(f"the difference for {listing(unclear, len(unclear))} is not significant")
    return f"In {measure} over {queries:,} judged queries, {'; '.join(findings)}."
