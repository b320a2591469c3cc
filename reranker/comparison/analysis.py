"""From evidence to findings: does the policy matter, where, and because of which term?"""

from collections import Counter
from statistics import fmean

from reranker.comparison.evaluation import Judgements, evaluate
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Column, Evidence
from reranker.comparison.findings import (
    Agreement,
    Comparison,
    Culprit,
    Diff,
    QueryFindings,
    Step,
    Summary,
    policy_names,
)
from reranker.comparison.moves import QueryDiffer
from reranker.comparison.notes import query_notes, report_notes, verdict
from reranker.comparison.orders import path_to
from reranker.comparison.terms import is_saturated, labels, share

_CULPRITS = 5


def analyse(evidence: Evidence, judgements: Judgements | None = None) -> Comparison:
    """Compare each policy with the engine's native order.

    `judgements` maps a query id to the relevance grade of each document id.
    """
    paths = {
        column.name: path_to(evidence, column.name)
        for column in evidence.columns
        if column.kind in ("index-wide", "policy")
    }
    diffs: dict[str, list[Diff]] = {name: [] for name in paths}
    steps: dict[Column, list[Agreement]] = {
        step: [] for path in paths.values() if len(path) > 1 for step in path
    }
    for query in evidence.queries:
        differ = QueryDiffer(query, evidence.columns)
        for name, path in paths.items():
            diffs[name].append(differ.diff(path))
        for step, agreements in steps.items():
            agreements.append(differ.step_agreement(step))
    if not any(diff.moves for diff in diffs.get(INDEX_WIDE, [])):
        diffs.pop(INDEX_WIDE, None)

    summaries = {
        name: _summarize(evidence, name, diffs[name], _steps(paths[name], steps, diffs[name]))
        for name in diffs
    }
    policies = policy_names(evidence)
    queries = [
        QueryFindings(
            query.id,
            {name: diffs[name][position] for name in diffs},
            query_notes(query, policies),
        )
        for position, query in enumerate(evidence.queries)
    ]
    evaluation, judgement_notes = (
        (None, []) if judgements is None else evaluate(evidence, [ENGINE, *diffs], judgements)
    )
    notes = [*report_notes(evidence, summaries), *judgement_notes]
    return Comparison(
        verdict=verdict(evidence, summaries),
        summaries=summaries,
        evaluation=evaluation,
        notes=sorted(notes, key=lambda note: not note.warning),
        worst=sorted(
            range(len(queries)),
            key=lambda q: sorted(_likeness(diffs[name][q]) for name in policies),
        ),
        queries=queries,
        evidence=evidence,
    )


def _likeness(diff: Diff) -> tuple[float, float, bool]:
    return diff.agreement.rbo, diff.agreement.overlap, not diff.agreement.changed


def _summarize(evidence: Evidence, name: str, diffs: list[Diff], steps: list[Step]) -> Summary:
    agreements = [diff.agreement for diff in diffs]
    changed = [position for position, agreement in enumerate(agreements) if agreement.changed]
    causes = Counter(move.causes[0].code for diff in diffs for move in diff.moves)
    return Summary(
        queries=len(diffs),
        changed=len(changed),
        overlap=fmean(agreement.overlap for agreement in agreements) if diffs else None,
        rbo=fmean(agreement.rbo for agreement in agreements) if diffs else None,
        tau=fmean(agreement.tau for agreement in agreements) if diffs else None,
        worst=sorted(changed, key=lambda position: _likeness(diffs[position])),
        causes=dict(causes.most_common()),
        culprits=_culprits(evidence, name, diffs),
        steps=steps,
    )


def _culprits(evidence: Evidence, name: str, diffs: list[Diff]) -> list[Culprit]:
    blamed = [
        (labels(query)[diff.term], query.terms[diff.term])
        for query, diff in zip(evidence.queries, diffs, strict=True)
        if diff.term is not None
    ]
    terms = dict(blamed)
    return [
        Culprit(
            term=label,
            share=share(terms[label]),
            saturated=is_saturated(terms[label]),
            engine_idf=terms[label].idf[ENGINE],
            idf=terms[label].idf[name],
            queries=queries,
        )
        for label, queries in Counter(label for label, _ in blamed).most_common(_CULPRITS)
    ]


def _steps(
    path: list[Column], agreements: dict[Column, list[Agreement]], diffs: list[Diff]
) -> list[Step]:
    if len(path) == 1 or not diffs:
        return []
    moves = Counter(move.causes[0].column for diff in diffs for move in diff.moves)
    return [
        Step(
            column=step.name,
            change=step.change,
            changed=sum(agreement.changed for agreement in agreements[step]),
            overlap=fmean(agreement.overlap for agreement in agreements[step]),
            moves=moves[step.name],
        )
        for step in path
    ]
