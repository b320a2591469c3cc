import math
import subprocess
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reranker import InputError, Policy
from reranker.scoring.bm25 import stored_length
from reranker.scoring.policy import NAMES
from tests.support.brute_force import IDFS, stored

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def idf(text, n, N, mean=6.0):
    return Policy.parse(text).idf(np.array([n], float), np.array([N], float), mean)[0]


@pytest.mark.parametrize(
    ("policy", "n", "expected"),
    [
        ("raw", 900, -2.1928),
        ("clipped", 900, 0),
        ("lucene", 900, 0.1058),
        ("plus-one", 900, 0.1058),
        ("raw", 500, 0),
        ("epsilon", 500, 0),
        ("epsilon", 501, 1.5),
        ("epsilon(0.5)", 900, 3),
        ("floor(0.2)", 900, 0.2),
        ("classic", 99, 3.3026),
        ("atire", 100, 2.3026),
    ],
)
def test_known_idfs_among_a_thousand_documents(policy, n, expected):
    assert idf(policy, n, 1000) == pytest.approx(expected, abs=5e-5)


@seeded
@given(st.integers(1, 2**31), st.floats(0, 1), st.sampled_from(sorted(IDFS)))
def test_every_idf_is_finite_and_as_defined(N, share, name):
    n = max(round(N * share), 1)
    assert idf(name, n, N) == pytest.approx(IDFS[name](n, N, 6.0), abs=1e-9)
    assert idf("raw", n, N) <= idf("clipped", n, N) <= idf("lucene", n, N)


@seeded
@given(st.integers(0, 2**31 - 1) | st.integers(0, 2_000))
def test_the_stored_length_is_lucenes(length):
    assert stored_length(length) == stored(length)
    assert length <= stored_length(length) * 9 / 8


@seeded
@given(
    st.sampled_from([name for name in NAMES if "tf" not in name]),
    st.fixed_dictionaries(
        {},
        optional={
            "k1": st.floats(0, 100),
            "b": st.floats(0, 1),
            "lengths": st.sampled_from(["stored", "exact"]),
            "counts": st.sampled_from(["engine", "live"]),
            "k1_plus_one": st.booleans(),
            "unmatched": st.booleans(),
            "stop": st.lists(st.text(min_size=1), max_size=3),
        },
    ),
)
def test_a_policys_text_parses_back(name, options):
    policy = Policy(name, **options)
    assert Policy.parse(str(policy)) == policy
    assert hash(Policy.parse(str(policy))) == hash(policy)


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        (" epsilon( 0.25 ) ", "epsilon"),
        ("floor(1e-6)", "floor(1e-06)"),
        ("raw(b=0,k1=2)", "raw(k1=2.0, b=0.0)"),
        ("lucene(stop=the of)", 'lucene(stop="of the")'),
        ("rank_bm25(k1=1.5)", "rank_bm25"),
        ("bm25s(atire, unmatched=False)", "bm25s(atire, unmatched=false)"),
    ],
)
def test_a_policy_has_one_spelling(typed, printed):
    assert str(Policy.parse(typed)) == printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cliped", "Did you mean 'clipped'"),
        ("Epsilon", "Did you mean 'epsilon'"),
        ("rank-bm25", "Did you mean 'rank_bm25'"),
        ("bm25s(robertsen)", "Did you mean 'robertson'"),
        ("raw(lenghts=exact)", "Did you mean 'lengths'"),
        ("raw(3)", "takes no argument"),
        ("raw(b=2)", "b must be a number from 0 to 1"),
        ("raw(k1=nan)", "k1 must be a number"),
        ("raw(k1=1, k1=2)", "more than one k1"),
        ("epsilon(0,25)", "more than one argument"),
        ("tfidf(b=0.5)", "no k1, b or lengths"),
        ("raw(", "Cannot read"),
        ("raw(k1==2)", "Cannot read"),
        ("", "Cannot read"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        Policy.parse(text)


def test_a_policy_is_immutable():
    with pytest.raises(FrozenInstanceError):
        Policy("raw").k1 = 2


@pytest.mark.parametrize("function", [lambda n, N: math.log(N - n), lambda n, N: math.inf])
def test_a_function_that_fails_is_named_with_its_counts(function):
    with pytest.raises(InputError, match="at n = 3, N = 3"):
        Policy(function).idf(np.array([3.0]), np.array([3.0]))


def test_a_package_registers_a_policy_through_an_entry_point(tmp_path):
    (tmp_path / "mine.py").write_text("def ratio(n, N):\n    return N / n\n")
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[reranker.policies]\nratio = mine:ratio\n")
    program = (
        "import numpy as np; from reranker import Policy; p = Policy.parse('ratio(k1=2)');"
        "print(p, p.idf(np.array([2.0]), np.array([10.0]))[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed == "ratio(k1=2.0) 5.0\n"
