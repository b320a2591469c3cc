"""Scores from an explanation's own arithmetic, and a body's last steps in plain Python.

They are the oracle where scores go below zero, which a twin's similarity may not.
"""

import math

from tests.support.brute_force import many

MODES = {
    "total": sum,
    "multiply": math.prod,
    "avg": lambda pair: sum(pair) / 2,
    "max": max,
    "min": min,
}


def by_hand(node, idf):
    """The explanation's value with each IDF swapped. Recursive, and slow."""
    text, children = node["description"], node["details"]
    if text.startswith("idf, computed"):
        return idf(children[0]["value"], children[1]["value"])
    if not _has_idf(node) or text.startswith(("match on required", "script score")):
        return node["value"]
    values = [by_hand(child, idf) for child in children]
    if text.startswith("max"):
        share = float(text.split()[2]) if "plus" in text else 0
        return max(values) + share * (sum(values) - max(values))
    if text.startswith(("min of", "avg of")):
        return min(values) if text.startswith("min") else sum(values) / len(values)
    return sum(values) if "sum of" in text else math.prod(values)


def _has_idf(node):
    return node["description"].startswith("idf, computed") or any(map(_has_idf, node["details"]))


def rescored(scores, shards, stages, seconds):
    """`seconds` are the scores of each stage's query. None if a tie lies across a window's edge."""
    final = {}
    for shard in set(shards.values()):
        own = {id: score for id, score in scores.items() if shards[id] == shard}
        for stage, second in zip(many(stages), seconds, strict=True):
            options, window = stage["query"], stage["window_size"]
            order = sorted(own, key=own.get, reverse=True)
            if len(order) > window and own[order[window - 1]] - own[order[window]] < 1e-4:
                return None
            for rank, id in enumerate(order):
                own[id] *= options.get("query_weight", 1)
                if rank < window and id in second:
                    pair = own[id], options.get("rescore_query_weight", 1) * second[id]
                    own[id] = MODES[options.get("score_mode", "total")](pair)
        # A page that fits in the window is drawn from the window alone.
        final |= own | dict.fromkeys(order[window:], -math.inf)
    return final


def finished(body, scores, documents):
    """The ids that the body gives, in order, and how many match."""
    ids = [id for id in scores if scores[id] >= body.get("min_score", -math.inf)]
    if "post_filter" in body:
        ids = [id for id in ids if documents[id]["stock"] <= 1]
    total = len(ids)
    for key in reversed(body.get("sort", ["_score"])):
        field, order = (key, "asc") if isinstance(key, str) else next(iter(key.items()))
        if field == "_score":
            ids.sort(key=scores.get, reverse=True)
        else:
            ids.sort(key=lambda id: documents[id][field], reverse=order == "desc")
    if "search_after" in body:  # of a sort by stock and then by score, both descending
        ids = [id for id in ids if [documents[id]["stock"], scores[id]] < body["search_after"][:2]]
    if "collapse" in body:
        ids = list({documents[id]["brand"]: id for id in reversed(ids)}.values())
        ids.sort(key=scores.get, reverse=True)
    return ids[body.get("from", 0) :][: body.get("size", 10)], total
