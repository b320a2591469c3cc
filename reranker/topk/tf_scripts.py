"""Scores a leaf under another TF, by a script that works back from the engine's score."""

import math

from reranker.cluster.plan import Json
from reranker.query.tree import Leaf, constant_score, leaf_dsl
from reranker.scoring import tf
from reranker.topk.bounding_query import Unbounded, Written
from reranker.topk.weights import TfChange, Weight

# The engine's score is `top * x`, where x = c / (c + k1), so x gives back c.
_ENGINES_C = """
double x = Math.min(_score / params.top, 1.0);
double c = params.engineK1 * x / Math.max(1 - x, 1e-9);
double k1 = params.k1;
"""
# With the length at hand, c gives back the frequency, and any norm can follow.
_BY_LENGTH = """
int exact = 0;
for (def part : doc[params.field]) { exact += (int) part; }
int spare = (int) Math.max(exact - 24, 0);
int stored = exact - spare % (1 << (int) Math.max(28 - Integer.numberOfLeadingZeros(spare), 0));
double freq = c * (params.base + params.slope * stored);
if (params.whole) { freq = Math.max(Math.rint(freq), 1); }
c = freq / (params.ourBase + params.ourSlope * (params.exact ? exact : stored));
"""
_BY_RATIO = "c = Math.max(c * params.ratio, 1e-30);\n"
_HUGE = 1e30


def under_other_tf(leaf: Leaf, weight: Weight, change: TfChange, *, scripts: bool) -> Written:
    """A query that scores the leaf at least as the policy does. A shift keeps it above zero."""
    ours = leaf.boost * weight.policy
    least, most = change.norm_ratios()
    ceiling = change.tf.bounds(change.k1)[1]
    known_length = change.length_field and change.engine_k1 and weight.tight
    if ceiling == math.inf and (ours < 0 or not scripts or (most == math.inf and not known_length)):
        raise Unbounded
    if not (scripts and change.engine_k1):  # with k1 = 0, a score tells nothing of the frequency
        return Written(_without_a_script(leaf, weight, change, most), tight=False)
    shift = max(-ours * ceiling, 0.0) if ours < 0 else 0.0
    params: Json = {"top": weight.sent, "engineK1": change.engine_k1, "k1": change.k1}
    params |= {"weight": ours, "shift": shift}
    if known_length:
        middle, tight = _BY_LENGTH, True
        params |= {"field": change.length_field, "exact": change.exact_lengths}
        params |= {"base": change.engine_norm.base, "slope": change.engine_norm.slope}
        params |= {"ourBase": change.norm.base, "ourSlope": change.norm.slope}
        params["whole"] = not leaf.clause  # a sloppy phrase has a fractional frequency
    else:
        middle, tight = _BY_RATIO, weight.tight and most <= least * (1 + 1e-7)
        params["ratio"] = min(most if ours > 0 else least, _HUGE)
    last = f"return Math.max(params.shift + params.weight * ({change.tf.painless()}), 0.0);"
    script = {"source": _ENGINES_C + middle + last, "params": params}
    return Written({"script_score": {"query": leaf_dsl(leaf, 1.0), "script": script}}, shift, tight)


def _without_a_script(leaf: Leaf, weight: Weight, change: TfChange, most: float) -> Json:
    ours = max(leaf.boost * weight.policy, 0.0)
    if change.tf == tf.bm25 and change.k1 and change.engine_k1 and most < math.inf:
        return leaf_dsl(leaf, ours / weight.sent * max(most * change.engine_k1 / change.k1, 1.0))
    if (ceiling := change.tf.bounds(change.k1)[1]) == math.inf:
        raise Unbounded
    return constant_score(leaf_dsl(leaf, 1.0), ours * ceiling)
