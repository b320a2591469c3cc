"""The terms of any clause, from the query that each shard rewrites it to."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from reranker.cluster.plan import Json, Plan
from reranker.errors import EngineError
from reranker.query import lucene
from reranker.query.tree import (
    NOTHING,
    Bool,
    Constant,
    Cover,
    DisMax,
    Leaf,
    Node,
    Opaque,
    Text,
    leaves_of,
    rebuilt,
    to_dsl,
    walk,
    without,
)
from reranker.stats import probes
from reranker.stats.snapshot import Snapshot
from reranker.topk.lumping import with_zeros_joined
from reranker.topk.spelling import group_leaf, options_of, profiled, spellings, term_leaf
from reranker.topk.uncounted import Term, dropped_terms, fixed_words

_FUZZY_WORD = re.compile(r'(?<!")~')  # after a quote, it is a phrase's slop
_EXPANSIONS = 50  # the most terms that a fuzzy word or a prefix becomes on a shard, by default


class Rewritten(NamedTuple):
    tree: Node
    blended: Mapping[tuple[str, int], set[Term]] = {}  # if so, each shard's terms
    groups: tuple[str, ...] = ()  # the synonym groups and phrases that all shards print alike
    uncounted: Collection[Term] = ()  # that some shard counts only if it is asked to


def rewritten(snapshot: Snapshot, text: Text) -> Plan[Rewritten]:
    clause = to_dsl(text)
    try:
        shards = yield from profiled(snapshot, clause)
        return (yield from _read(snapshot, text, shards))
    except lucene.Unreadable:
        return Rewritten(Opaque(clause))
    except EngineError as error:
        if "profil" not in str(error).lower():  # it is refused under document-level security
            raise
        return Rewritten(Opaque(clause))


def _read(
    snapshot: Snapshot, text: Text, shards: list[tuple[tuple[str, int], Json]]
) -> Plan[Rewritten]:
    clause, layout, patterns = to_dsl(text), snapshot.layout, _has_patterns(text)
    printed: dict[str, bool] = {}

    def placeholder(description: str, scoring: bool) -> Node:
        printed[description] = scoring
        return group_leaf(layout, description, clause) if scoring else Constant(clause)

    reader = lucene.Reader(lambda term: term_leaf(layout, term), placeholder, patterns)
    read = [reader.read(root) for _, root in shards]
    roots = [tree for tree in read if tree is not NOTHING]
    leaves = [leaf for root in roots for leaf in leaves_of(root)]
    alike = len({root["description"] for _, root in shards} - {""}) == 1
    groups = tuple(filter(printed.get, printed)) if alike else ()
    differ = len({root["description"] for _, root in shards}) > 1
    uncounted = fixed_words(layout, filter(printed.get, printed)) if differ else set()
    lone = all(isinstance(root, Leaf) and not root.tokens for root in roots)
    if lone and len({leaf.field for leaf in leaves}) == 1:
        synonyms = leaves[0].synonyms if alike else ()
        leaf = Leaf(leaves[0].field, (), clause=clause, synonyms=synonyms)
        return Rewritten(leaf, {}, groups, uncounted)
    anonymous = {part: False for part in printed if lucene.is_anonymous(part)}
    spelled: dict[str, Node] = {}
    if leaves or patterns:  # a boosted pattern may turn out to be a term
        spelled = yield from spellings(snapshot, text, without(printed, *anonymous))
    if not leaves and not any(isinstance(node, Leaf) for node in spelled.values()):
        return Rewritten(Constant(clause))
    if any(root["description"].count(part) > 1 for _, root in shards for part in anonymous):
        raise lucene.Unreadable
    spelled |= yield from spellings(snapshot, text, anonymous)
    reader = lucene.Reader(reader.term, lambda description, _: spelled[description], patterns)
    trees: dict[str, list[Node]] = {index.name: [] for index in layout.indices}
    blended = {}
    for (shard, root), own in zip(shards, read, strict=True):
        own = reader.read(root) if printed else own
        trees[shard[0]].append(own)
        if may_blend(text):
            blended[shard] = {
                (leaf.field, token) for leaf in leaves_of(own) for token in leaf.tokens
            }
    if blended and differ:  # the terms of any other clause are all counted anyway
        every = [tree for some in trees.values() for tree in some]
        uncounted |= dropped_terms(every, lambda tree: _may_be_cut_short(tree, text))
    merged = {index: _merged(some, text) for index, some in trees.items()}
    tree = next(iter(merged.values()))
    if len(merged) > 1 and len(_distinct(merged.values())) > 1:
        tree = Bool(should=tuple(_only_in(index, tree) for index, tree in merged.items()))
    tree = yield from _with_keywords_scored(snapshot, with_zeros_joined(tree))
    return Rewritten(tree, blended, groups, uncounted)


def _with_keywords_scored(snapshot: Snapshot, tree: Node) -> Plan[Node]:
    """Its terms are scored with BM25, also in a field whose `term` queries are constants."""
    fields, keywords = snapshot.layout.fields, dict[str, list[str]]()
    for leaf in leaves_of(tree) if snapshot.layout.is_opensearch else ():
        if leaf.tokens and fields[leaf.field].type == "keyword":
            keywords.setdefault(leaf.field, []).extend(leaf.tokens)
    for field, tokens in keywords.items():
        yield from probes.similarity_when_expanded(snapshot, field, tokens)

    def scored(node: Node) -> Node:
        if isinstance(node, Leaf) and node.tokens and node.field in snapshot.state.when_expanded:
            return msgspec.structs.replace(
                node, clause=probes.as_expanded(node.field, *node.tokens)
            )
        return rebuilt(node, scored)

    return scored(tree) if keywords else tree


def _merged(trees: list[Node], text: Text) -> Node:
    """One tree for all of an index's shards, whose fuzzy words have expanded to different terms."""
    chooses = text.kind == "more_like_this"  # it picks terms by each shard's own counts
    trees = [tree for tree in trees if chooses or tree is not NOTHING]
    trees = _distinct(trees) if len(trees) > 1 else trees
    if len(trees) < 2:
        return trees[0] if trees else NOTHING
    # A term is then missing from a shard's tree only if none of its documents has it.
    whole = not chooses and not any(_may_be_cut_short(t, text) for t in trees)
    sums = [_terms_of_sum(tree) for tree in trees]
    boosts: dict[tuple[str, tuple[str, ...]], list[Leaf]] = {}
    for leaf in (leaf for leaves in sums for leaf in leaves or ()):
        boosts.setdefault((leaf.field, leaf.tokens), []).append(leaf)
    if None in sums or any(len({leaf.boost for leaf in same}) > 1 for same in boosts.values()):
        plain = all(n.tokens[1:] == () and n.tokens for t in trees for n in leaves_of(t))
        return Cover(DisMax(tuple(trees)), to_dsl(text), tight=whole and plain)
    union = Bool(
        should=tuple(
            msgspec.structs.replace(same[0], uncertain=not whole and len(same) < len(trees))
            for same in boosts.values()
        )
    )
    return union if whole else Cover(union, to_dsl(text), tight=False)


def _terms_of_sum(tree: Node) -> list[Leaf] | None:
    """The terms, if the tree is just a choice of different ones."""
    is_choice = isinstance(tree, Bool) and not (tree.must or tree.filter or tree.must_not)
    nodes = tree.should if isinstance(tree, Bool) and is_choice and not tree.options else (tree,)
    terms = [node for node in nodes if isinstance(node, Leaf) and len(node.tokens) == 1]
    return terms if len({(leaf.field, leaf.tokens) for leaf in terms}) == len(nodes) else None


def _may_be_cut_short(tree: Node, text: Text) -> bool:
    options = options_of(text)
    most = options.get("max_expansions") or options.get("fuzzy_max_expansions") or _EXPANSIONS
    nodes = [node for node in walk(tree, filters=True) if isinstance(node, Leaf | Constant)]
    by_field = Counter(node.field for node in nodes if isinstance(node, Leaf))
    constants = len(nodes) - by_field.total()
    rewrites = options.keys() & {"rewrite", "fuzzy_rewrite"}
    return bool(rewrites) or max(by_field.values(), default=0) + constants >= int(most)


def _has_patterns(text: Text) -> bool:
    """Whether it may hold a prefix, a wildcard or a range."""
    options = options_of(text)
    signs = text.kind.endswith("query_string") and set(str(options.get("query"))) & set("*?[{/<>")
    return bool(signs) or "prefix" in f"{text.kind} {options.get('type')}"


def may_drop_terms(text: Text) -> bool:
    """Whether some shard may find that a part cannot match, before it has counted the rest."""
    return text.kind.endswith("query_string") or may_blend(text) or _has_patterns(text)


def may_blend(text: Text) -> bool:
    options = options_of(text)
    fuzzy = text.kind == "fuzzy" or str(options.get("fuzziness", 0)) != "0"
    if text.kind.endswith("query_string"):  # there, `fuzziness` only says what a bare ~ means
        fuzzy = bool(_FUZZY_WORD.search(str(options.get("query"))))
    return fuzzy or options.get("type") == "cross_fields" or "rewrite" in options


def _only_in(index: str, tree: Node) -> Node:
    return Bool(must=(tree,), filter=(Constant({"term": {"_index": index}}),))


def _distinct(trees: Iterable[Node]) -> list[Node]:
    return list({msgspec.json.encode(to_dsl(tree)): tree for tree in trees}.values())
