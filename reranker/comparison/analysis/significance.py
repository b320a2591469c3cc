"""A paired t-test, with Bonferroni's correction for several policies."""

import math
from collections.abc import Sequence
from statistics import fmean

from reranker.comparison.findings import Difference

ALPHA = 0.05
_NOISE = 1e-9  # a measure's sum depends on the order of its addends


def paired_difference(
    baseline: Sequence[float], values: Sequence[float], comparisons: int
) -> Difference:
    """Test `values` against `baseline`, as one of so many comparisons.

    Bonferroni's correction widens the interval as it raises p, so the two always agree.
    """
    from scipy.special import stdtr, stdtrit  # scipy.stats takes seconds to import

    pairs = zip(baseline, values, strict=True)
    gains = [new - old if abs(new - old) > _NOISE else 0.0 for old, new in pairs]
    mean, freedom = fmean(gains), len(gains) - 1
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    if not freedom:
        return Difference(mean, wins, losses, interval=None, p=None, significant=False)
    error = math.sqrt(sum((gain - mean) ** 2 for gain in gains) / freedom / len(gains))
    if error > _NOISE:
        p = 2 * float(stdtr(freedom, -abs(mean) / error))
    elif mean:
        # Equal gains have no spread to make an interval of; the sign test still applies.
        p = min(0.5**freedom * comparisons, 1.0)
        return Difference(mean, wins, losses, interval=None, p=p, significant=p < ALPHA)
    else:
        p = 1.0
    p = min(p * comparisons, 1.0)
    margin = error * float(stdtrit(freedom, 1 - ALPHA / comparisons / 2))
    interval = max(mean - margin, -1.0), min(mean + margin, 1.0)  # measures lie from 0 to 1
    return Difference(mean, wins, losses, interval, p, p < ALPHA)
