"""A weighted query scores as the policy does, plus its shift, and never below zero. No engine.

A few lines here run the DSL on made-up documents, each of which is a TF for each term.
"""

import random

import pytest

from reranker import UnsupportedError
from reranker.query.tree import (
    Bool,
    Constant,
    DisMax,
    Leaf,
    Opaque,
    Wrapper,
    constant_score,
    to_dsl,
    walk,
)
from reranker.topk.bounding_query import Unbounded
from reranker.topk.rewriter import TINY, Rewriter
from reranker.topk.weights import Weight
from tests.support.brute_force import many

ENGINE = {"oak": 0.1, "elm": 0.4, "fir": 0.8, "yew": 2.5}
OURS = {"oak": -2.2, "elm": -0.6, "fir": 0.0, "yew": 2.4}
MOST_FACTOR = 4
MODES = {
    "multiply": lambda score, factor: score * factor,
    "sum": lambda score, factor: score + factor,
    "avg": lambda score, factor: (score + factor) / 2,
    "max": max,
    "min": min,
}
SCRIPTS = {
    "Math.max(params.x - _score, 0.0)": lambda x, score: max(x - score, 0),
    "Math.max(_score - params.x, 0.0)": lambda x, score: max(score - x, 0),
    "Math.min(_score, params.x)": min,
}


def run(query, document, idfs):
    """The document's score, or None if it does not match."""
    ((kind, body),) = query.items()

    def each(clauses):
        return [run(clause, document, idfs) for clause in many(clauses)]

    if kind == "term":
        tf = document.get(body["f"]["value"])
        score = tf and tf * idfs[body["f"]["value"]] * body["f"]["boost"]
    elif kind == "match_all":
        score = 1
    elif kind == "constant_score":
        score = None if each(body["filter"]) == [None] else body["boost"]
    elif kind == "bool":
        must, required = each(body.get("must")), each(body.get("must")) + each(body.get("filter"))
        should = [found for found in each(body.get("should")) if found is not None]
        least = max(body.get("minimum_should_match", 0), "should" in body and not required)
        excluded = any(found is not None for found in each(body.get("must_not")))
        fails = None in required or len(should) < least or excluded
        score = None if fails else sum(must + should) * body.get("boost", 1)
    elif kind == "dis_max":
        some = [found for found in each(body["queries"]) if found is not None]
        score = max(some) + body["tie_breaker"] * (sum(some) - max(some)) if some else None
    elif (score := run(body["query"], document, idfs)) is not None and kind == "function_score":
        score = MODES[body["boost_mode"]](score, document["factor"])
    elif score is not None:
        score = SCRIPTS[body["script"]["source"]](body["script"]["params"]["x"], score)
    assert idfs is OURS or score is None or score >= 0
    return score


def tree(rng, depth=0):
    def some(least=0):
        return tuple(tree(rng, depth + 1) for _ in range(rng.randint(least, 2)))

    kind = rng.choice(
        ["leaf"] * (1 + 2 * depth) + ["constant", "bool", "bool", "dis_max", "wrapper"]
    )
    if kind == "leaf" or depth > 2:
        return Leaf("f", (rng.choice(list(ENGINE)),), rng.choice([1, 1, 0.5, 3]))
    if kind == "constant":
        return Constant(constant_score(to_dsl(Leaf("f", ("fir",))), 0.7), rng.choice([1, 2]))
    if kind == "bool":
        options = rng.choice([{}, {}, {"minimum_should_match": 1}])
        return Bool(some()[:1], some(1), options=options)
    if kind == "dis_max":
        return DisMax(some(1), rng.choice([0, 0.3, 1]))
    options = {"field_value_factor": {}, "boost_mode": rng.choice(list(MODES))}
    return Wrapper("function_score", tree(rng, depth + 1), options)


def rewriter(root, **options):
    leaves = [node for node in walk(root) if isinstance(node, Leaf)]
    weights = {n: Weight(ENGINE[t], ENGINE[t], OURS[t], True, 1) for n in leaves for t in n.tokens}
    factors = {node: MOST_FACTOR for node in walk(root) if isinstance(node, Wrapper)}
    return Rewriter(weights, most_factors=factors, **options)


def documents(rng):
    for _ in range(12):
        terms = {term: rng.random() for term in ENGINE if rng.random() < 0.6}
        yield terms | {"factor": rng.uniform(0, MOST_FACTOR)}


@pytest.mark.parametrize("seed", range(60))
def test_it_scores_as_the_policy_does_plus_its_shift(seed):
    rng = random.Random(seed)
    root = tree(rng)
    query, shift, tight = rewriter(root).write(root)
    assert tight
    for document in documents(rng):
        expected, found = run(to_dsl(root), document, OURS), run(query, document, ENGINE)
        assert found == (None if expected is None else pytest.approx(expected + shift, abs=1e-9))


@pytest.mark.parametrize("seed", range(30))
def test_without_scripts_it_scores_at_least_as_the_policy_does(seed):
    rng = random.Random(seed)
    root = tree(rng)
    query, shift, tight = rewriter(root, scripts=False).write(root)
    negative = any(OURS[n.tokens[0]] < 0 for n in walk(root) if isinstance(n, Leaf))
    assert (shift, tight) == (0, not negative)
    for document in documents(rng):
        expected, found = run(to_dsl(root), document, OURS), run(query, document, ENGINE)
        assert found is None if expected is None else found >= expected - 1e-9


def test_a_term_that_counts_for_nothing_can_keep_the_engines_order():
    leaf = Leaf("f", ("fir",), 3)
    assert run(rewriter(leaf, zero=TINY).write(leaf).query, {"fir": 0.5}, ENGINE) == TINY * (
        0.5 * 0.8 * 3
    )


def test_hidden_terms_are_bounded_only_by_a_policy_below_the_engine():
    hidden = Opaque({"a_plugins_query": {}})
    assert Rewriter({}, below_engine=True).write(hidden) == (hidden.clause, 0, False)
    with pytest.raises(Unbounded):
        Rewriter({}).write(hidden)


def test_a_script_is_not_given_a_shifted_score():
    script = Wrapper("script_score", Leaf("f", ("oak",)), {"script": "_score"}, scripted=True)
    with pytest.raises(UnsupportedError, match="script_score would be given a negative _score"):
        rewriter(script).write(script)
