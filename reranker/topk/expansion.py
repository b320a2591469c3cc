"""A query with every BM25 term in sight, and the statistics that each is scored with."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import LimitError
from reranker.limits import MAX_TEXT_CLAUSES
from reranker.query.index_wide import NEVER, NO_TERM, counting
from reranker.query.tree import (
    NOTHING,
    Bool,
    Constant,
    DisMax,
    Leaf,
    Node,
    Opaque,
    Text,
    Wrapper,
    children,
    leaf_dsl,
    rebuilt,
    to_dsl,
    walk,
    without,
)
from reranker.stats.snapshot import Snapshot
from reranker.topk import leaf_stats
from reranker.topk.analyzed import analyzed, per_field
from reranker.topk.leaf_stats import LeafStats
from reranker.topk.rewritten import Rewritten, rewritten
from reranker.topk.scoring_query import counting_every_field


@dataclass(frozen=True)
class Expansion:
    """It is the same under every policy."""

    source: Node  # as the user wrote it
    original: Json  # the same as DSL, whose explanation a policy rescores
    tree: Node  # with no `Text` left, and boosts pushed down to the leaves
    leaves: dict[Leaf, LeafStats] = field(default_factory=dict)  # those that BM25 scores
    counted: list[Json] = field(default_factory=list)  # what every shard must count for `tree`
    by_engine: bool = False  # some terms come from the engine's rewritten query
    index_wide: bool = True  # no shard scores with statistics of its own

    @staticmethod
    def skipped(snapshot: Snapshot, source: Node) -> "Expansion":
        """For when the engine's own scores choose the hits."""
        original = counting_every_field(source, snapshot.layout)
        return Expansion(source, original, Opaque(original))

    def dsl(self, query: Json) -> Json:
        """A query that was written from the tree, ready to send."""
        return counting(query, self.counted)


def expand(snapshot: Snapshot, source: Node) -> Plan[Expansion]:
    layout = snapshot.layout
    split = _each_text(source, lambda text: per_field(text, layout))
    texts = [node for node in walk(split) if isinstance(node, Text)]
    if len(texts) > MAX_TEXT_CLAUSES:
        raise LimitError(f"A query can have at most {MAX_TEXT_CLAUSES:,} scoring text clauses.")
    found = dict(
        zip(texts, (yield from together([_terms(snapshot, t) for t in texts])), strict=True)
    )
    while True:
        trees: dict[Text, Node] = {}
        tree = _boosts_pushed_down(split, 1.0, {t: r.tree for t, (r, _) in found.items()}, trees)
        leaves = {t: [n for n in walk(trees[t]) if isinstance(n, Leaf)] for t in trees}
        blending = (text for text in leaves if found[text][0].blended)
        blended = {text: [n for n in leaves[text] if len(n.tokens) == 1] for text in blending}
        every = [leaf for some in leaves.values() for leaf in some]
        by_engine = any(asked for _, asked in found.values())
        original, counted = to_dsl(source), []
        if layout.shards > 1 and (by_engine or any(leaf.clause for leaf in every)):
            # Counting a term as itself would take the place of its blended count.
            taken = {(leaf.field, *leaf.tokens) for some in blended.values() for leaf in some}
            unblended = [n for n in every if not any((n.field, t) in taken for t in n.tokens)]
            counted = _to_count(snapshot, every, every)
            original = counting(original, _to_count(snapshot, every, unblended))
        if any(isinstance(result.tree, Opaque) for result, _ in found.values()):
            original = counting_every_field(source, layout)
        try:
            stats = yield from leaf_stats.of(snapshot, every, blended, original)
            break
        except leaf_stats.Unmeasured as unmeasured:
            for text in (text for text in leaves if unmeasured.leaf in leaves[text]):
                found[text] = Rewritten(Opaque(to_dsl(text))), True
    groups = [group for result, _ in found.values() for group in result.groups]
    index_wide = yield from leaf_stats.are_index_wide(snapshot, stats, groups)
    if constants := {leaf for leaf in every if leaf not in stats}:
        tree = _as_constants(tree, constants)
    return Expansion(source, original, tree, stats, counted, by_engine, index_wide)


def _terms(snapshot: Snapshot, text: Text) -> Plan[tuple[Rewritten, bool]]:
    """The clause's tree, and whether the engine had to be asked for it."""
    if (tree := (yield from analyzed(snapshot, text))) is not None:
        return Rewritten(tree), False
    return (yield from rewritten(snapshot, text)), True


def _each_text(node: Node, change: Callable[[Text], Node]) -> Node:
    if isinstance(node, Text):
        return change(node)
    return rebuilt(node, lambda child: _each_text(child, change))


def _boosts_pushed_down(
    node: Node, boost: float, terms: dict[Text, Node], pushed: dict[Text, Node]
) -> Node:
    """The tree with `terms` in the place of its texts. `pushed` gets what each has become."""
    if isinstance(node, Text):
        pushed[node] = _boosts_pushed_down(terms[node], boost, terms, pushed)
        return pushed[node]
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
    return rebuilt(node, lambda child: _boosts_pushed_down(child, boost, terms, pushed))


def _as_constants(node: Node, leaves: set[Leaf]) -> Node:
    if isinstance(node, Leaf) and node in leaves:
        return Constant(leaf_dsl(node, 1.0), node.boost)
    return rebuilt(node, lambda child: _as_constants(child, leaves))


def _to_count(snapshot: Snapshot, fields_of: list[Leaf], terms_of: list[Leaf]) -> list[Json]:
    """A shard counts no N for a phrase that it lacks, and no n for a clause that it rules out."""
    layout = snapshot.layout
    terms = [(name, NO_TERM) for leaf in fields_of for name in layout.fields_behind(leaf.field)]
    terms += [(leaf.field, token) for leaf in terms_of for token in leaf.tokens]
    return [layout.term_query(*term) for term in dict.fromkeys(terms)]
