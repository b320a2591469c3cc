"""From evidence to findings: does the policy matter, where, and because of which term?"""

from collections import Counter
from statistics import fmean

from reranker.comparison.analysis.evaluation import Judgements, evaluate
from reranker.comparison.analysis.moves import QueryDiffer
from reranker.comparison.analysis.notes import query_notes, report_notes
from reranker.comparison.analysis.orders import path_to
from reranker.comparison.analysis.terms import is_saturated, labels, share
from reranker.comparison.analysis.verdict import verdict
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

_CULPRITS = 5


def analyse(evidence: Evidence, judgements: Judgements | None = None) -> Comparison:
    """Compare each policy with the engine's native order.

    `judgements` maps a query id to the relevance grade of each document id.
    """
    tallies = {
        column.name: _Tally(path_to(evidence, column.name))
        for column in evidence.columns
        if column.kind in ("index-wide", "policy")
    }
    for query in evidence.queries:
        differ = QueryDiffer(query, evidence.columns)
        for tally in tallies.values():
            tally.add(differ)
    if INDEX_WIDE in tallies and not any(diff.moves for diff in tallies[INDEX_WIDE].diffs):
        del tallies[INDEX_WIDE]

    policies = policy_names(evidence)
    queries = [
        QueryFindings(
            query.id,
            {name: tally.diffs[position] for name, tally in tallies.items()},
            query_notes(query, policies),
        )
        for position, query in enumerate(evidence.queries)
    ]
    worst = sorted(
        range(len(queries)),
        key=lambda position: sorted(_likeness(queries[position].diffs[name]) for name in policies),
    )
    summaries = {name: tally.summary(evidence, worst) for name, tally in tallies.items()}
    evaluation, judgement_notes = (
        (None, []) if judgements is None else evaluate(evidence, [ENGINE, *tallies], judgements)
    )
    notes = [*report_notes(evidence, summaries), *judgement_notes]
    return Comparison(
        verdict=verdict(evidence, summaries),
        summaries=summaries,
        evaluation=evaluation,
        notes=sorted(notes, key=lambda note: not note.warning),
        worst=worst,
        queries=queries,
        evidence=evidence,
    )


class _Tally:
    """One policy's findings, query by query. `path` leads to it from the engine's order."""

    def __init__(self, path: list[Column]) -> None:
        self.path = path
        self.name = path[-1].name
        self.diffs: list[Diff] = []
        self.changed_by_policy = 0
        self.steps: dict[Column, list[Agreement]] = {step: [] for step in path if len(path) > 1}

    def add(self, differ: QueryDiffer) -> None:
        self.diffs.append(differ.diff(self.path))
        baseline = INDEX_WIDE if self.path[0].name == INDEX_WIDE else ENGINE
        self.changed_by_policy += differ.agreement(baseline, self.name).changed
        for step, agreements in self.steps.items():
            agreements.append(differ.agreement(step.previous or ENGINE, step.name))

    def summary(self, evidence: Evidence, worst: list[int]) -> Summary:
        """`worst` orders the queries that this policy changes equally."""
        diffs = self.diffs
        agreements = [diff.agreement for diff in diffs]
        changed = [position for position in worst if agreements[position].changed]
        causes = [move.causes[0] for diff in diffs for move in diff.moves]
        moves = Counter(cause.column for cause in causes)
        return Summary(
            queries=len(diffs),
            changed=len(changed),
            changed_by_policy=self.changed_by_policy,
            overlap=fmean(agreement.overlap for agreement in agreements) if diffs else None,
            rbo=fmean(agreement.rbo for agreement in agreements) if diffs else None,
            tau=fmean(agreement.tau for agreement in agreements) if diffs else None,
            worst=sorted(changed, key=lambda position: _likeness(diffs[position])),
            causes=dict(Counter(cause.code for cause in causes).most_common()),
            culprits=_culprits(evidence, self.name, diffs),
            steps=[
                Step(
                    column=step.name,
                    change=step.change,
                    changed=sum(agreement.changed for agreement in at_step),
                    overlap=fmean(agreement.overlap for agreement in at_step),
                    moves=moves[step.name],
                )
                for step, at_step in self.steps.items()
                if at_step
            ],
        )


def _likeness(diff: Diff) -> tuple[float, float, bool]:
    return diff.agreement.rbo, diff.agreement.overlap, not diff.agreement.changed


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
