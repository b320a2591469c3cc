"""`compare` and `explain`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

from reranker.cluster.plan import Plan
from reranker.errors import InputError
from reranker.operations.arguments import POLICIES, Queries, Target, by_id, listed
from reranker.operations.garbage import collecting_rarely
from reranker.query.body import Query
from reranker.scoring.policy import PolicyLike, as_policy
from reranker.topk.search import rendered

if TYPE_CHECKING:  # a program that only searches need not load these
    from reranker.comparison.analysis.evaluation import Judgements
    from reranker.comparison.gather.comparing import Comparing
    from reranker.comparison.gather.sources import Setup
    from reranker.comparison.variant import TemplateLike, Variant
    from reranker.explain import Explanation
    from reranker.reports.report import Report

DEEP_RANKS_UP_TO = 10  # queries; with more, a document that left the top k just shows as below it


def compare(
    target: Target,
    queries: Queries,
    policies: "Iterable[PolicyLike | Variant]" = POLICIES,
    *,
    template: "TemplateLike | None" = None,
    size: int = 10,
    judgements: "Judgements | None" = None,
    documents: Iterable[str] = (),
    unmatched: bool | None = None,
    window: int | None = None,
    routing: str | None = None,
    deep_ranks: bool | None = None,
    marks: bool = True,
    progress: Callable[[int], None] = lambda done: None,
) -> Plan["Report"]:
    """The engine's top `size` beside each policy's or variant's, with the cause of every move.

    `queries` maps ids to queries; a plain list is numbered from 1. Text goes into `template`.
    `documents` are ids whose exact ranks the report gives, however deep. `deep_ranks` gives those
    of all documents that leave a top; by default it does so for up to ten queries. `marks=False`
    spares the request for the words that an HTML report marks.
    """
    from reranker.comparison.analysis.analyse import analyse
    from reranker.comparison.analysis.evaluation import checked_grades
    from reranker.comparison.gather.sources import Setup
    from reranker.comparison.variant import as_template
    from reranker.inputs.joining import joined
    from reranker.reports.report import Report

    if not callable(progress):
        raise InputError(f"progress must be a function of the queries done, not {progress!r}.")
    if not isinstance(routing, str | None):
        raise InputError(f"routing must be text, not {routing!r}.")
    if not (named := by_id(queries)):
        raise InputError("Give at least one query to compare.")
    if not (size := target.request("any", {"size": size}, window).size):
        raise InputError("size must be at least 1.")
    if judgements is not None:
        judgements = {q: checked_grades(q, g) for q, g in joined(named, judgements).items()}
    wrapper = None if template is None else as_template(template)
    deep = len(named) <= DEEP_RANKS_UP_TO if deep_ranks is None else deep_ranks
    base = Setup(
        target.index_cache, target.field, wrapper, size, window, target.budget, routing, deep, marks
    )
    judged = [id_ for query in named for id_ in (judgements or {}).get(query, ())]
    followed = [_document_id(id_) for id_ in listed(documents)]
    comparing = _comparing(base, policies, unmatched, named)
    with collecting_rarely():
        evidence = yield from comparing.evidence(named, followed, judged, progress)
        return Report(analyse(evidence, judgements))


def explain(
    target: Target,
    query: Query,
    id: str,
    policies: Iterable[PolicyLike] = POLICIES,
    *,
    unmatched: bool | None = None,
) -> Plan["Explanation"]:
    """One document's score, term by term, and its exact rank under each policy."""
    from reranker.comparison.gather.sources import Setup
    from reranker.explain import explanation

    request = target.request((yield from rendered(query)), {})
    size = max(request.size, 1) if request.rescorers else 1  # a rescored order may depend on it
    base = Setup(target.index_cache, target.field, None, size, None, target.budget)
    comparing = _comparing(base, [*map(as_policy, listed(policies))], unmatched, {})
    evidence = yield from comparing.evidence({"": query}, [_document_id(id)])
    return explanation(evidence, str(id))


def _comparing(
    base: "Setup",
    columns: "Iterable[PolicyLike | Variant]",
    unmatched: bool | None,
    queries: Mapping[str, Query],
) -> "Comparing":
    """Sorts the columns into policies on the base, other searches and runs."""
    from reranker.comparison.gather.comparing import Comparing
    from reranker.comparison.variant import Variant
    from reranker.reports.runs import open_run

    policies, variants, runs = [], [], []
    for column in listed(columns):
        if not isinstance(column, Variant):
            policy = as_policy(column, unmatched=unmatched)
            policies.append((str(policy), policy))
        elif column.run is not None:
            runs.append(open_run(column.name, column.run, queries, base.size))
        elif column.policy is None:
            variants.append(column)
        else:
            policy = as_policy(column.policy, unmatched=unmatched)
            if column == Variant(column.name, policy=column.policy):
                policies.append((column.name, policy))
            else:
                variants.append(replace(column, policy=policy))
    return Comparing(base, list(dict.fromkeys(policies)), variants, runs)


def _document_id(id_: object) -> str:
    if not isinstance(id_, str | Integral) or id_ == "":
        raise InputError(f"A document's id is text or a whole number, not {id_!r}.")
    return str(id_)
