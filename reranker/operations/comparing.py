"""`compare` and `explain`."""

from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

from reranker.cluster.plan import Plan
from reranker.errors import InputError
from reranker.operations.arguments import POLICIES, Queries, Target, as_policies, by_id, listed
from reranker.query.body import Query, Search
from reranker.scoring.policy import PolicyLike

if TYPE_CHECKING:  # reports load Rich, so they are imported where they are made
    from reranker.comparison.analysis.evaluation import Judgements
    from reranker.comparison.variant import TemplateLike
    from reranker.explain import Explanation
    from reranker.reports.report import Report


def compare(
    target: Target,
    queries: Queries,
    policies: Iterable[PolicyLike] = POLICIES,
    *,
    template: "TemplateLike | None" = None,
    size: int = 10,
    judgements: "Judgements | None" = None,
    documents: Iterable[str] = (),
    unmatched: bool | None = None,
    window: int | None = None,
    routing: str | None = None,
    progress: Callable[[int], None] = lambda done: None,
) -> Plan["Report"]:
    """The engine's top `size` beside each policy's, with the cause of every move.

    `queries` maps ids to queries; a plain list is numbered from 1. `documents` are ids whose
    exact ranks the report gives, however deep.
    """
    from reranker.comparison.analysis.analyse import analyse
    from reranker.comparison.analysis.evaluation import checked_grades
    from reranker.comparison.gather.comparing import Comparing
    from reranker.comparison.variant import as_template
    from reranker.inputs.joining import joined
    from reranker.reports.report import Report

    if not callable(progress):
        raise InputError(f"progress must be a function of the queries done, not {progress!r}.")
    if not isinstance(routing, str | None):
        raise InputError(f"routing must be text, not {routing!r}.")
    named = by_id(queries)
    if judgements is not None:
        judgements = {q: checked_grades(q, g) for q, g in joined(named, judgements).items()}
    wrapper = None if template is None else as_template(template)

    def request(query: Query) -> Search:
        filled = wrapper.fill(query) if wrapper and isinstance(query, str) else query
        return target.request(filled, {"size": size}, window)

    comparing = Comparing(target.index_cache, as_policies(policies, unmatched), request, routing)
    judged = [id_ for query in named for id_ in (judgements or {}).get(query, ())]
    followed = [_document_id(id_) for id_ in listed(documents)]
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
    from reranker.comparison.gather.comparing import Comparing
    from reranker.explain import explanation

    request = partial(target.request, options={"size": 1})
    comparing = Comparing(target.index_cache, as_policies(policies, unmatched), request, None)
    evidence = yield from comparing.evidence({"": query}, [_document_id(id)], [], lambda done: None)
    return explanation(evidence, str(id))


def _document_id(id_: object) -> str:
    if not isinstance(id_, str | Integral) or id_ == "":
        raise InputError(f"A document's id is text or a whole number, not {id_!r}.")
    return str(id_)
