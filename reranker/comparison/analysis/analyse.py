"""From evidence to findings: what changes, where, because of which term, and is it better?"""

from collections import Counter
from statistics import fmean
from typing import get_args

from reranker.comparison.analysis.evaluation import Judgements, evaluate, tested
from reranker.comparison.analysis.hybrid import survival
from reranker.comparison.analysis.moves import QueryDiffer
from reranker.comparison.analysis.notes import query_notes, report_notes
from reranker.comparison.analysis.orders import own_steps, shards_matter
from reranker.comparison.analysis.terms import idf_in, is_saturated, labels, share
from reranker.comparison.analysis.verdict import verdict
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Column, Evidence, SearchChange
from reranker.comparison.findings import (
    Agreement,
    Comparison,
    Culprit,
    Diff,
    Evaluation,
    Note,
    QueryFindings,
    Step,
    Summary,
    compared_names,
)

_CULPRITS = 5


def analyse(evidence: Evidence, judgements: Judgements | None = None) -> Comparison:
    """Compare each column with its baseline.

    `judgements` maps a query id to the relevance grade of each document id.
    """
    sharded = shards_matter(evidence)
    if judgements is None:
        return findings(evidence, sharded, None, [])
    columns = [ENGINE, *_baselines(evidence, sharded)]
    return findings(evidence, sharded, *evaluate(evidence, columns, judgements))


def findings(
    evidence: Evidence, sharded: bool, evaluation: Evaluation | None, notes: list[Note]
) -> Comparison:
    """`evaluation` is tested here. With `sharded`, INDEX_WIDE is shown, and is the baseline."""
    baselines = _baselines(evidence, sharded)
    tallies = {name: _Tally(own_steps(evidence, name), base) for name, base in baselines.items()}
    for query in evidence.queries:
        differ = QueryDiffer(query, evidence.columns)
        for tally in tallies.values():
            tally.add(differ)

    compared = compared_names(evidence)
    queries = [
        QueryFindings(
            query.id,
            {name: tally.diffs[position] for name, tally in tallies.items()},
            query_notes(evidence, query),
        )
        for position, query in enumerate(evidence.queries)
    ]
    worst = sorted(
        range(len(queries)),
        key=lambda position: sorted(_likeness(queries[position].diffs[name]) for name in compared),
    )
    summaries = {name: tally.summary(evidence, worst) for name, tally in tallies.items()}
    evaluation = evaluation and tested(evaluation, evidence, baselines)
    notes = list(dict.fromkeys([*report_notes(evidence, summaries), *notes]))
    return Comparison(
        verdict=verdict(evidence, summaries, evaluation),
        summaries=summaries,
        evaluation=evaluation,
        notes=sorted(notes, key=lambda note: not note.warning),
        worst=worst,
        queries=queries,
        evidence=evidence,
    )


def _baselines(evidence: Evidence, sharded: bool) -> dict[str, str]:
    """What each column is measured from, so that none gets the credit for what shards do."""
    names = compared_names(evidence)
    if not sharded:
        return dict.fromkeys(names, ENGINE)
    return {name: own_steps(evidence, name)[0].previous or ENGINE for name in [INDEX_WIDE, *names]}


class _Tally:
    """One column's findings, query by query. `path` leads to it from its baseline."""

    def __init__(self, path: list[Column], against: str) -> None:
        self.path = path
        self.against = against
        self.name = path[-1].name
        self.diffs: list[Diff] = []
        self.changed_by_policy = 0
        self.steps: dict[Column, list[Agreement]] = {step: [] for step in path if len(path) > 1}

    def add(self, differ: QueryDiffer) -> None:
        self.diffs.append(differ.diff(self.path))
        first = self.path[0]
        if first.change in ("shards", *get_args(SearchChange)):
            self.changed_by_policy += differ.agreement(first.name, self.name).changed
        else:
            self.changed_by_policy += self.diffs[-1].agreement.changed
        for step, agreements in self.steps.items():
            agreements.append(differ.agreement(step.previous or ENGINE, step.name))

    def summary(self, evidence: Evidence, worst: list[int]) -> Summary:
        """`worst` orders the queries that this column changes equally."""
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
            against=self.against,
            survival=survival(evidence.queries, diffs, self.against, self.name),
        )


def _likeness(diff: Diff) -> tuple[float, float, bool]:
    return diff.agreement.rbo, diff.agreement.overlap, not diff.agreement.changed


def _culprits(evidence: Evidence, name: str, diffs: list[Diff]) -> list[Culprit]:
    blamed = [
        (labels(query)[diff.term], (query, query.terms[diff.term]))
        for query, diff in zip(evidence.queries, diffs, strict=True)
        if diff.term is not None
    ]
    examples = dict(blamed)
    return [
        Culprit(
            term=label,
            share=share(term),
            saturated=is_saturated(term),
            engine_idf=idf_in(query, term, ENGINE),
            idf=idf_in(query, term, name),
            queries=queries,
        )
        for label, queries in Counter(label for label, _ in blamed).most_common(_CULPRITS)
        for query, term in [examples[label]]
    ]
