"""Every IDF and TF keeps to its own bounds, and its Painless is its NumPy. No engine."""

import math
import random
import re
from types import SimpleNamespace

import numpy as np
import pytest

from reranker import InputError, Policy
from reranker.scoring.policy import NAMES

POLICIES = [
    *NAMES,
    "bm25s(bm25l)",
    "bm25s(bm25+)",
    "epsilon(0.5, mean=-2)",
    "floor(3)",
    "bm25l(delta=0)",
]


def painless(source, **values):
    """These expressions are Python too, but for the conditional."""
    source = re.sub(r"^\((.*) \? (.*) : (.*)\)$", r"\2 if \1 else \3", source)
    return eval(source, {"Math": SimpleNamespace(log=math.log, max=max)}, values)


@pytest.mark.parametrize("text", POLICIES)
def test_an_idf_on_random_and_extreme_counts(text):
    idf, rng = Policy.parse(text).idf, random.Random(text)
    for N in (1, 2, 3, 1000, 1001, 2**31, rng.randrange(1, 10**7)):
        counts = sorted({1, N, max(N // 2, 1), N // 2 + 1, *(rng.randint(1, N) for _ in range(30))})
        n, mean = np.array(counts, dtype=float), rng.uniform(-1, 12)
        values, (least, most) = idf(n, np.full_like(n, N), mean), idf.bounds(N, mean)
        assert np.isfinite(values).all()
        assert (least, most) == (values.min(), values.max())
        expected = [painless(idf.painless(mean), n=float(count), N=float(N)) for count in counts]
        assert values.tolist() == pytest.approx(expected, abs=1e-12)
        assert [idf(float(c), float(N), mean) for c in counts] == pytest.approx(expected, abs=1e-12)
        assert not idf.below_lucene or (values <= np.log((N + 1) / (n + 0.5)) + 1e-12).all()
        assert (np.diff(values[2 * n <= N]) <= 0).all()


@pytest.mark.parametrize("text", POLICIES)
def test_a_tf_on_random_and_extreme_frequencies(text):
    tf, rng = Policy.parse(text).tf, random.Random(text)
    c = np.array(sorted([1e-9, 1, 1e9, *(rng.lognormvariate(0, 3) for _ in range(30))]))
    for k1 in (0.0, 0.01, 1.2, 100.0):
        values, (least, most) = tf(c, k1), tf.bounds(k1)
        assert (np.diff(values) >= -1e-15).all()
        assert least - 1e-12 <= values[0] and values[-1] <= most + 1e-12
        expected = [painless(tf.painless(), c=value, k1=k1) for value in c.tolist()]
        assert values.tolist() == pytest.approx(expected, abs=1e-12)


def test_lv_and_zhais_formulas_by_hand():
    """f = 3, a length of twice the mean, k1 = 1.2 and b = 0.75, so c = 3 / 1.75."""
    args = np.array([3.0]), np.array([20.0]), 10.0, 1.2, 0.75
    assert 2.2 * Policy("bm25l").tf.of(*args)[0] == pytest.approx(1.426778, abs=1e-6)
    assert 2.2 * Policy("bm25+").tf.of(*args)[0] == pytest.approx(1.294118 + 1, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    ["bm25+(delta=0.3)", 'epsilon(mean=10.7, fields="body title")', "bm25s(bm25+, delta=1.0)"],
)
def test_the_new_settings_are_written_as_they_are_read(text):
    assert str(Policy.parse(text)) == text


@pytest.mark.parametrize(
    "text", ["clipped(mean=3)", "raw(delta=1)", "bm25l(0.5)", "epsilon(mean=x)"]
)
def test_a_setting_that_a_policy_lacks_is_refused(text):
    with pytest.raises(InputError):
        Policy.parse(text)
