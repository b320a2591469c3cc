"""Reading the profile of a rewritten query, in which terms are printed with no escapes."""

import pytest

from reranker.query import lucene
from reranker.query.tree import NOTHING, Constant, Leaf, to_dsl


def node(kind, description, *children):
    return {"type": kind, "description": description, "children": list(children)}


def term(text):
    return node("TermQuery", text)


def read(root, patterns=False):
    def leaf(text):
        field, _, token = text.partition(":")
        return Leaf(field, (token,))

    def printed(text, scoring):
        return Leaf("f", (), clause={"printed": text}) if scoring else Constant({"printed": text})

    return lucene.Reader(leaf, printed, patterns).read(root)


def tokens(leaves):
    return [leaf.tokens[0] for leaf in leaves]


def test_children_and_not_syntax_say_where_a_term_ends():
    two = node("BooleanQuery", "k:x k:y k:z", term("k:x k:y"), term("k:z"))
    assert tokens(read(two).should) == ["x k:y", "z"]
    odd = node("BooleanQuery", "+k:-a -k:+b #k:(c)~2", term("k:-a"), term("k:+b"), term("k:(c)~2"))
    found = read(odd)
    assert [tokens(role) for role in (found.must, found.must_not, found.filter)] == [
        ["-a"],
        ["+b"],
        ["(c)~2"],
    ]


def test_boosts_go_down_to_the_leaves_through_a_node_of_hidden_type():
    inner = node("BoostQuery", "(t:a)^2.0")
    best = node("BoostQuery", "((f:a | (t:a)^2.0)~0.3)^1.5", term("f:a"), inner)
    root = node("BooleanQuery", f"({best['description']} f:b)~2", best, term("f:b"))
    found = read(root)
    assert found.options == {"minimum_should_match": 2}
    assert found.should[0].tie_breaker == 0.3
    assert [leaf.boost for leaf in (*found.should[0].children, found.should[1])] == [1.5, 3, 1]


@pytest.mark.parametrize(
    ("text", "patterns", "kind", "tokens_"),
    [
        ("Synonym(f:a f:b)", False, Leaf, ()),
        ('f:"a b"~2', False, Leaf, ()),
        ('f:"quoted"', False, Leaf, ('"quoted"',)),
        ("f:why?", False, Leaf, ("why?",)),
        ("f:wh*", True, Constant, None),
        ("FieldExistsQuery [field=f]", False, Constant, None),
    ],
)
def test_a_boosted_leaf_is_known_by_its_text(text, patterns, kind, tokens_):
    found = read(node("BoostQuery", f"({text})^2.0"), patterns)
    assert (type(found), getattr(found, "tokens", None), found.boost) == (kind, tokens_, 2)


def test_a_clause_that_cannot_match_is_nothing():
    none = node("MatchNoDocsWithoutRewriteQuery", "None()")
    assert read(node("BooleanQuery", "+f:a +None()", term("f:a"), none)) is NOTHING


@pytest.mark.parametrize(
    "root",
    [
        node("APluginsQuery", "plugin(f:a)", term("f:a")),
        node("BooleanQuery", "f:a f:b", term("f:a")),
    ],
)
def test_what_is_not_understood_is_never_passed_over(root):
    with pytest.raises(lucene.Unreadable):
        read(root)


def test_the_clause_is_found_among_the_filters_that_the_engine_adds():
    ours = node("DisjunctionMaxQuery", "(...)", term("_routing:reranker"), term("f:a"))
    alias = node("DisjunctionMaxQuery", "(...)", term("team:a"), term("team:b"))
    roots = [term("f:extra"), node("BooleanQuery", "...", alias, ours)]
    assert to_dsl(read(lucene.unmarked(roots))) == {"term": {"f": {"boost": 1.0, "value": "a"}}}
