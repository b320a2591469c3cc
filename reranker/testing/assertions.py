"""Assertions about rankings. A failure shows the orders side by side, with each move's cause."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from reranker.errors import InputError

if TYPE_CHECKING:
    from reranker.api import Reranker
    from reranker.comparison.variant import Variant
    from reranker.query.body import Query
    from reranker.reports.report import Report
    from reranker.scoring.policy import PolicyLike


def assert_same_top(
    index: Reranker, *queries: Query, policies: Sequence[PolicyLike | Variant], size: int = 10
) -> None:
    """Each query's top `size` has the engine's documents in the engine's order, under each policy.

    Documents that a policy ties may come in any order. On several shards, the engine's order is
    the one on index-wide statistics, here and in `assert_overlap`.
    """
    __tracebackhide__ = True
    report = _compare(index, queries, policies, size)
    changed = [name for name in report.comparison.policies if report.summary[name].changed]
    if changed:
        raise _failure(f"The top {size} changes under {', '.join(changed)}.", report)


def assert_overlap(
    index: Reranker,
    *queries: Query,
    policies: Sequence[PolicyLike | Variant],
    at_least: float,
    size: int = 10,
) -> None:
    """Each query keeps this share of the engine's top `size`, in any order, under each policy."""
    __tracebackhide__ = True
    if not 0 < at_least <= 1:
        raise InputError("at_least is a share: give a number above 0 and at most 1.")
    report = _compare(index, queries, policies, size)
    overlap, policy = min(
        (query.diffs[name].agreement.overlap, name)
        for query in report.comparison.queries
        for name in report.comparison.policies
    )
    if overlap < at_least:
        kept = f"Under {policy}, a query keeps {overlap:.0%} of its top {size}"
        raise _failure(f"{kept}, which is less than {at_least:.0%}.", report)


def assert_top(
    index: Reranker, query: Query, ids: Sequence[str], *, policy: PolicyLike = "lucene"
) -> None:
    """Under the policy, the first hits are these documents, in this order."""
    __tracebackhide__ = True
    if not ids or isinstance(ids, str):
        raise InputError("Give the expected documents as a list of one or more ids.")
    report = _compare(index, [query], [policy], max(len(ids), 10))
    (name,), (evidence,) = report.comparison.policies, report.comparison.evidence.queries
    found = [evidence.documents[position].id for position in evidence.top[name][: len(ids)]]
    if found != list(ids):
        raise _failure(f"Under {name}, the first hits are {found}, not {list(ids)}.", report)


def _compare(
    index: Reranker, queries: Sequence[Query], policies: Sequence[PolicyLike | Variant], size: int
) -> Report:
    """A comparison that no assertion can pass for want of something to compare."""
    __tracebackhide__ = True
    if not queries:
        raise InputError("Give one or more queries, each a text or a query clause.")
    if not policies:
        raise InputError("Give one or more policies.")
    report = index.compare(queries, policies=policies, size=size, marks=False)
    evidence = report.comparison.evidence
    problems = [f"The query {bad.text!r} failed: {bad.error}" for bad in evidence.failures]
    problems += [
        f"The query {q.text!r} matches nothing." for q in evidence.queries if not q.documents
    ]
    if problems:
        raise AssertionError("\n".join(problems))
    return report


def _failure(headline: str, report: Report) -> AssertionError:
    return AssertionError(f"{headline}\n\n{report.render('terminal')}")
