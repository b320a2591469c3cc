"""Finds what some shard would leave out of a clause's statistics.

A shard drops a whole conjunction if one required part has no terms there, as a rare fuzzy word may
not. It then counts none of the other parts' terms, and a saturated one looks rare.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.query.tree import NOTHING, Bool, Leaf, Node, Text, children, leaves_of, walk
from reranker.scoring.forest import Terms
from reranker.scoring.labels import clause_of, label
from reranker.stats import term_stats
from reranker.stats.layout import Layout
from reranker.stats.snapshot import Snapshot

Term = tuple[str, str]  # a field and a token
_EXPANSIONS = re.compile(r'\([^()]*\)(?=")')  # of a phrase's prefix, which are each shard's own
_WORD = re.compile(r'[^\s()\[\]",]+')


def terms_of_leaves(leaves: Iterable[Leaf]) -> list[Term]:
    return [(leaf.field, token) for leaf in leaves for token in leaf.tokens]


def words_of(layout: Layout, group: str) -> list[Term]:
    """The terms in a printed term, phrase or group, and maybe some words of its syntax."""
    field, text, plain = label(group, 0, 0, layout.colon_fields)
    words = [text] if plain and text[:1] != '"' else _WORD.findall(text)
    return [(name, word) for name in layout.fields_behind(field) for word in words]


def fixed_words(layout: Layout, groups: Iterable[str]) -> set[Term]:
    return {term for group in groups for term in words_of(layout, _EXPANSIONS.sub("", group))}


def dropped_terms(trees: Sequence[Node], is_cut_short: Callable[[Node], bool]) -> set[Term]:
    """From each shard's tree: the terms of any conjunction that another shard may lack.

    Where a shard has cut a fuzzy word short, a missing term alone does not show that.
    """
    conjunctions = [node for tree in trees for node in _conjunctions(tree)]
    dropped: set[Term] = set()
    for tree in trees if conjunctions else ():
        kept, cut_short = _terms(tree), is_cut_short(tree)
        for node in conjunctions:
            if not (cut_short and _can_match(node, kept)):
                dropped |= _terms(node) - kept
    return dropped


def dropped_words(split: Node, by_shard: Mapping[Text, Collection[Collection[Term]]]) -> list[Text]:
    """The fuzzy words of any `match` that needs one for which some shard may have no terms."""
    dropped = []
    for match in _conjunctions(split):
        words = [n for n in children(match) if isinstance(n, Text) and n.kind == "fuzzy"]
        if not all(by_shard[word] and all(by_shard[word]) for word in words):
            dropped += words
    return dropped


def is_droppable(tree: Node) -> bool:
    """Whether a shard may drop terms from a query that we write from this tree."""
    return any(map(_may_be_ruled_out, (tree, *_conjunctions(tree))))


def short_counts(snapshot: Snapshot, terms: Terms) -> Plan[list[str]]:
    """For a clause that hides its terms until it has hits: the parts with too small an n."""
    shown: dict[str, set[float]] = {}
    for description, n in zip(terms.descriptions, terms.n.tolist(), strict=True):
        shown.setdefault(clause_of(description), set()).add(n)
    words = {part: words_of(snapshot.layout, part) for part in shown}
    tokens: dict[str, list[str]] = {}
    for field, token in chain.from_iterable(words.values()):
        tokens.setdefault(field, []).append(token)
    yield from together([term_stats.doc_freqs(snapshot, *pair) for pair in tokens.items()])

    def is_short(part: str) -> bool:
        true, n = {snapshot.doc_freqs[term] for term in words[part]} - {0}, shown[part]
        # With no count of our own, as in a subfield that Elasticsearch hides, nothing is proved.
        return not true or min(n) < min(true) or max(n) < max(true)

    return [*filter(is_short, shown)]


def _conjunctions(tree: Node) -> list[Bool]:
    return [node for node in walk(tree) if isinstance(node, Bool) and node.has_conditions]


def _may_be_ruled_out(node: Node) -> bool:
    """A shard cannot tell that it lacks a term before it has counted it."""
    if not (parts := children(node, filters=True)):
        return not (isinstance(node, Leaf) or node is NOTHING)
    needs_each = isinstance(node, Bool) and node.has_conditions
    return (any if needs_each else all)(map(_may_be_ruled_out, parts))


def _can_match(node: Bool, kept: set[Term]) -> bool:
    def is_left(part: Node) -> bool:
        known = [_terms(leaf) for leaf in leaves_of(part) if leaf.tokens]
        return not known or any(map(kept.issuperset, known))

    enough = sum(map(is_left, node.should)) >= node.options.get("minimum_should_match", 0)
    return enough and all(map(is_left, (node, *node.must)))


def _terms(node: Node) -> set[Term]:
    return set(terms_of_leaves(leaves_of(node)))
