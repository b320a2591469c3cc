"""What a hit holds beside its score: its source, highlights and inner hits."""

from msgspec.structs import replace

from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.query.body import Search
from reranker.query.tree import (
    MATCH_ALL,
    Node,
    Wrapper,
    children,
    to_dsl,
    walk,
    wrapper_dsl,
)
from reranker.scoring.rescoring import key_of
from reranker.stats import term_stats
from reranker.stats.documents import fetched
from reranker.stats.layout import Layout
from reranker.stats.snapshot import IndexChanged
from reranker.topk import scoring_query
from reranker.topk.expansion import expand
from reranker.topk.finishing import Scale
from reranker.topk.scorer import Scorer
from reranker.topk.weighted_query import weighted


def details_of(request: Search, layout: Layout) -> Json:
    """The keys that ask for them. Highlights come from the user's query, whatever query is sent."""
    if "highlight" not in request.body:
        return request.details
    query = scoring_query.without_inner_hits(scoring_query.user_tree(request, layout))
    highlight = {"highlight_query": to_dsl(query)} | request.body["highlight"]
    return request.details | {"highlight": highlight}


def with_inner_hits(request: Search) -> list[Wrapper]:
    """The outermost clauses that ask for inner hits."""
    found = []
    nodes = [
        tree for tree in (request.query, request.post_filter) if not isinstance(tree, str | None)
    ]
    for node in nodes:
        if isinstance(node, Wrapper) and "inner_hits" in node.options:
            found.append(node)
        else:
            nodes += children(node, filters=True)
    return found


def detailed(scorer: Scorer, request: Search, hits: list[Json]) -> Plan[list[Json]]:
    """The hits with their details, from a search of their own."""
    snapshot, clauses, scales = scorer.snapshot, [], {}
    for holder in with_inner_hits(request):
        clause, shift = yield from weighted_inner_hits(scorer, holder)
        options = holder.options["inner_hits"]
        default = (holder.options.get(key) for key in ("path", "type", "parent_type"))
        scales[options.get("name") or next(filter(None, default))] = shift, options.get("sort")
        clauses.append(clause)
    always = {"bool": {"must": MATCH_ALL, "should": clauses}}  # unmatched documents too
    always = scoring_query.with_names_of(scorer.query.expansion.original, always)
    keys = [key_of(hit) for hit in hits]
    found = yield from fetched(snapshot, keys, always, details_of(request, snapshot.layout))
    if len(found) < len(keys):
        raise IndexChanged
    results = []
    for hit in hits:
        more = {key: value for key, value in found[key_of(hit)].items() if key != "_score"}
        inner = {
            name: {"hits": Scale.shifted(scales[name][0]).hits(group["hits"], scales[name][1])}
            for name, group in more.get("inner_hits", {}).items()
        }
        for key, own in ("inner_hits", inner), ("fields", more.get("fields", {})):
            if merged := hit.get(key, {}) | own:  # collapse has added some of its own
                more[key] = merged
        results.append(hit | more)
    return results


def weighted_inner_hits(scorer: Scorer, holder: Wrapper) -> Plan[tuple[Json, float]]:
    """The clause with its inner query weighted, and the shift of its inner hits' scores."""
    snapshot, policy = scorer.snapshot, scorer.policy
    if not isinstance(holder.options["inner_hits"], dict):
        raise UnsupportedError(f"The inner_hits of {holder.kind} must be an object.")
    if policy.scores_as_engine:
        return to_dsl(holder), 0.0
    # As a nested max, the clause passes its child's shift through, even where it is a filter.
    tree = holder.child
    if holder.kind == "nested":
        tree = replace(holder, options=holder.options | {"score_mode": "max"}, scores=True)
    expansion = yield from expand(snapshot, scoring_query.index_wide(tree, snapshot.layout))
    for field in {field for field, _ in snapshot.guessed}:
        tokens = [token for name, token in snapshot.guessed if name == field]
        yield from term_stats.recount(snapshot, field, tokens)
    query = yield from weighted(snapshot, policy, expansion, scorer.query.stats)
    bound = query.bound
    deeper = any(n is not holder and "inner_hits" in n.options for n in _wrappers(holder))
    if not bound.tight or (bound.shift and deeper):
        raise UnsupportedError(
            f"No query scores the inner_hits of {holder.kind} just as {policy} does. Drop them."
        )
    clause = bound.query if holder.kind == "nested" else wrapper_dsl(holder, bound.query)
    return clause, bound.shift


def _wrappers(node: Node) -> list[Wrapper]:
    return [found for found in walk(node, filters=True) if isinstance(found, Wrapper)]
