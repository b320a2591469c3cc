"""A query with every BM25 term in sight, and the statistics that each is scored with."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import LimitError
from reranker.limits import MAX_TEXT_CLAUSES
from reranker.query.index_wide import NEVER, counting
from reranker.query.tree import (
    NOTHING,
    Bool,
    Constant,
    DisMax,
    Leaf,
    Lump,
    Node,
    Opaque,
    Text,
    Wrapper,
    children,
    leaf_dsl,
    leaves_of,
    rebuilt,
    to_dsl,
    walk,
    without,
)
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk import leaf_stats, lumping
from reranker.topk.analyzed import across_fields, analyzed, per_field
from reranker.topk.blending import Blend, blended
from reranker.topk.counters import Counters, counters_for, term_counters
from reranker.topk.leaf_stats import LeafStats
from reranker.topk.rewritten import Rewritten, may_blend, may_drop_terms, rewritten
from reranker.topk.scoring_query import has_names, named_field_counters
from reranker.topk.uncounted import is_droppable, terms_of_leaves


class Expansion(Struct, frozen=True):
    """It is the same under every policy."""

    source: Node  # as the user wrote it
    counters: Counters
    original: Json  # the two as DSL, whose explanation a policy rescores
    tree: Node  # with no `Text` left, and boosts pushed down to the leaves
    nested_paths: list[str]  # of the index
    leaves: dict[Leaf, LeafStats] = {}  # those that BM25 scores
    counted: list[Json] = []  # what every shard must count for `tree`
    by_engine: bool = False  # some terms come from the engine's rewritten query
    index_wide: bool = True  # no shard scores with statistics of its own
    blends: bool = False  # some term may borrow another's n
    short_counts: set[str] = set()  # the parts that a hit has shown some shard not to count

    @staticmethod
    def whole(snapshot: Snapshot, source: Node, counters: Counters) -> "Expansion":
        original = counters.around(to_dsl(source))
        return Expansion(source, counters, original, Opaque(original), snapshot.layout.nested_paths)

    @property
    def named_clauses(self) -> list[Json]:
        """What a search must hold for its hits to report the user's own `_name`s."""
        return [self.original] if has_names(self.original) else []

    def at_least(self, query: Json, least: float) -> Json:
        """A filter for the documents that the query gives at least that score."""
        if least <= 0:
            return query
        if self.nested_paths:  # a filter is also tried on children, where a function may fail
            children = {"terms": {"_nested_path": self.nested_paths}}
            query = {"bool": {"must": query, "must_not": children}}
        return {"function_score": {"query": query, "min_score": least}}

    def dsl(self, query: Json) -> Json:
        """A query that was written from the tree, ready to send."""
        return counting(query, self.counted)


def expand(snapshot: Snapshot, source: Node) -> Plan[Expansion]:
    split, found = yield from _read(snapshot, source)
    counters = counters_for(snapshot, split, found)
    while True:
        try:
            return (yield from _with_stats(snapshot, source, split, found, counters))
        except _Unwritable as unwritable:
            found |= {text: Rewritten(Opaque(to_dsl(text))) for text in unwritable.args}


def unweighted(snapshot: Snapshot, source: Node) -> Plan[Expansion]:
    """For when the engine's own scores choose the hits."""
    layout = snapshot.layout
    counters = Counters(named_field_counters(source, layout))
    if layout.shards > 1 and any(map(may_drop_terms, _texts(source))):
        counters = counters_for(snapshot, *(yield from _read(snapshot, source)))
    return Expansion.whole(snapshot, source, counters)


def _read(snapshot: Snapshot, source: Node) -> Plan[tuple[Node, dict[Text, Rewritten]]]:
    """The tree with the terms that follow from tokens, and those of each text that is left."""
    layout = snapshot.layout
    split = _each_text(source, lambda text: per_field(text, layout))
    texts = _texts(split)
    if len(texts) > MAX_TEXT_CLAUSES:
        raise LimitError(f"A query can have at most {MAX_TEXT_CLAUSES:,} scoring text clauses.")
    known = dict(
        zip(texts, (yield from together([analyzed(snapshot, t) for t in texts])), strict=True)
    )
    split, found = _each_text(split, lambda text: known[text] or text), {}
    if texts := _texts(split):
        plans = [_terms_of(snapshot, text) for text in texts]
        found = dict(zip(texts, (yield from together(plans)), strict=True))
    return split, found


def _terms_of(snapshot: Snapshot, text: Text) -> Plan[Rewritten]:
    if not (tree := (yield from across_fields(snapshot, text))):
        return (yield from rewritten(snapshot, text))
    terms = {(leaf.field, token) for leaf in leaves_of(tree) for token in leaf.tokens}
    shards = ((index.name, at) for index in snapshot.layout.indices for at in range(index.shards))
    return Rewritten(tree, dict.fromkeys(shards, terms))


class _Unwritable(Exception):
    """These clauses must stay whole."""


def _with_stats(
    snapshot: Snapshot, source: Node, split: Node, found: dict[Text, Rewritten], counters: Counters
) -> Plan[Expansion]:
    layout = snapshot.layout
    boosts: dict[Text, float] = {}
    pushed: dict[Text, Node] = {}

    def terms_of(text: Text, boost: float) -> Node:
        boosts[text], pushed[text] = boost, _boosts_pushed_down(found[text].tree, boost, terms_of)
        return pushed[text]

    tree = _boosts_pushed_down(split, 1.0, terms_of)
    leaves = leaves_of(tree)
    if found and not lumping.can_fit(tree, snapshot.most_leaves):
        sizes = {text: len(leaves_of(own)) for text, own in pushed.items()}
        if sizes[largest := max(sizes, key=sizes.__getitem__)]:
            raise _Unwritable(largest)
    opaque = any(isinstance(result.tree, Opaque) for result in found.values())
    if opaque and any(map(may_blend, found)):
        # A term's places may come to share one n, so the unseen ones cast doubt on every leaf.
        return replace(Expansion.whole(snapshot, source, counters), by_engine=True)
    blends, original = [], counters.around(to_dsl(source))
    for text, own in pushed.items():
        if by_shard := found[text].blended:
            terms = [leaf for leaf in leaves_of(own) if len(leaf.tokens) == 1]
            dropped = term_counters(snapshot, sorted(found[text].uncounted))
            blends.append(Blend(text, boosts[text], own, terms, by_shard, dropped))
    try:
        stats = yield from leaf_stats.of(snapshot, leaves, counters.first)
        if blends:
            stats |= yield from blended(snapshot, stats, blends, original, counters.first)
    except leaf_stats.Unmeasured as error:
        owners = [text for text, own in pushed.items() if error.leaf in leaves_of(own)]
        # With no owner it is a group that we read from tokens. A fresh attempt asks the engine.
        raise _Unwritable(*owners) if owners else IndexChanged from None
    index_wide = True
    if layout.shards > 1:
        groups = [group for result in found.values() for group in result.groups]
        index_wide = yield from leaf_stats.are_index_wide(snapshot, stats, groups)
    if len(stats) < len(leaves):
        tree = _as_constants(tree, set(leaves) - stats.keys())
    droppable = layout.shards > 1 and (
        any(leaf.clause for leaf in leaves) or any(map(is_droppable, pushed.values()))
    )
    if found:  # a term that is counted too takes two clauses
        tree = lumping.with_rarest_lumped(tree, stats, snapshot.most_leaves // (1 + droppable))
    counted = counters.first + (_counters_of(snapshot, tree, leaves) if droppable else [])
    paths = layout.nested_paths
    return Expansion(
        source,
        counters,
        original,
        tree,
        paths,
        stats,
        counted,
        bool(found),
        index_wide,
        bool(blends),
    )


def _texts(tree: Node) -> list[Text]:
    return [node for node in walk(tree) if isinstance(node, Text)]


def _each_text(node: Node, change: Callable[[Text], Node]) -> Node:
    if isinstance(node, Text):
        return change(node)
    return rebuilt(node, lambda child: _each_text(child, change))


def _boosts_pushed_down(node: Node, boost: float, terms_of: Callable[[Text, float], Node]) -> Node:
    """The tree with its texts replaced by their terms."""
    if isinstance(node, Leaf) and boost == 1 and node.boost:
        return node
    if isinstance(node, Text):
        return terms_of(node, boost)
    if node is NEVER or node is NOTHING:
        return node
    if isinstance(node, Leaf) and node.boost * boost == 0:
        return Constant(leaf_dsl(node, 1.0), 0.0)
    if isinstance(node, Leaf | Constant | Opaque):
        return node if boost == 1 else replace(node, boost=node.boost * boost)
    if not children(node):
        return Constant(to_dsl(node), boost)
    if isinstance(node, Bool | DisMax | Wrapper):
        boost *= node.options.get("boost", 1.0)
        options = without(node.options, "boost", "_name")
        if isinstance(node, Wrapper) and node.kind in ("boosting", "script_score"):
            options["boost"], boost = boost, 1.0  # the engine applies it to their result
        node = replace(node, options=options)
    return rebuilt(node, lambda child: _boosts_pushed_down(child, boost, terms_of))


def _as_constants(node: Node, leaves: set[Leaf]) -> Node:
    if isinstance(node, Leaf) and node in leaves:
        return Constant(leaf_dsl(node, 1.0), node.boost)
    return rebuilt(node, lambda child: _as_constants(child, leaves))


def _counters_of(snapshot: Snapshot, tree: Node, leaves: list[Leaf]) -> list[Json]:
    """For a query of our own, in which nothing is blended and a lump needs no statistics."""
    lumped = {leaf for node in walk(tree) if isinstance(node, Lump) for leaf in node.leaves}
    terms = terms_of_leaves(leaf for leaf in leaves if leaf not in lumped)
    return leaf_stats.field_counters(snapshot.layout, leaves) + term_counters(snapshot, terms)
