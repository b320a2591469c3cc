"""`export`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, get_args

from reranker.cluster.plan import Plan
from reranker.errors import InputError, suggestion
from reranker.export import Export, Way
from reranker.operations.arguments import Target, listed
from reranker.query.body import CONTEXT, Query
from reranker.scoring.policy import PolicyLike, as_policy
from reranker.stats.consistency import with_consistent_stats
from reranker.topk.search import rendered

if TYPE_CHECKING:
    from reranker.comparison.variant import TemplateLike

ANY_QUERIES = ("--queries", "queries.tsv")


def export(
    target: Target,
    policy: PolicyLike,
    query: Query | None = None,
    *,
    fields: Iterable[str] = (),
    template: "TemplateLike | None" = None,
    way: Way = "reindex",
    compare_flags: Sequence[str] = ANY_QUERIES,
    size: int | None = None,
    unmatched: bool | None = None,
) -> Plan[Export]:
    """The requests that make the engine run the policy alone. It sends none of them.

    With a query, they are that query with its terms weighted. Without, they set up a similarity
    for `fields`, or for those that `template` scores on, in one `way`. `compare_flags` go into
    the commands that predict and verify the outcome.
    """
    from reranker.comparison.variant import as_template
    from reranker.export.deploying import Deploying
    from reranker.export.weighted_query import weighted_query

    chosen, names = as_policy(policy, unmatched=unmatched), listed(fields)
    wrapper = None if template is None else as_template(template)
    for what, values in (("fields", names), ("compare_flags", listed(compare_flags))):
        if not all(isinstance(value, str) for value in values):
            raise InputError(f"{what} must be a list of texts, not {values!r}.")
    if way not in get_args(Way):
        raise InputError(f"There is no way {way!r}.{suggestion(str(way), get_args(Way))}")
    if query is not None and (names or way != "reindex"):
        raise InputError(
            "Several fields, or a way, are for a similarity. For a weighted query, put the fields "
            "in a template."
        )
    text = "any words" if query is None else query
    filled = wrapper.fill(text) if wrapper and isinstance(text, str) else text
    request = target.request((yield from rendered(filled)), {"size": size})
    deploying = Deploying(chosen, names, wrapper, request, way, listed(compare_flags))
    return (
        yield from with_consistent_stats(
            target.index_cache,
            deploying.export
            if query is None
            else lambda snapshot: weighted_query(snapshot, request, chosen),
            context=request.part(CONTEXT),
        )
    )
