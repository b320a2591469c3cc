"""Reranks one search reply."""

import json
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from reranker.cluster.plan import Json
from reranker.cluster.replies import complete
from reranker.errors import InputError
from reranker.scoring import sorting
from reranker.scoring.idf import Floats
from reranker.scoring.policy import Policy, PolicyLike, as_policy
from reranker.scoring.policy_stats import MeanIdf, PolicyStats
from reranker.scoring.ranking import Ranking
from reranker.scoring.rescoring import ANY_FIELD, Verified, best_first


def rerank(
    response: Any, policy: PolicyLike, *, mean_idf: float | Mapping[str, float] | None = None
) -> Ranking:
    """Reorders a search response that has explanations. It does no I/O and changes nothing.

    `mean_idf` is the vocabulary's mean raw IDF, as one number or by field. Only `epsilon` needs
    it, and only for a term in over half the documents.
    """
    policy = as_policy(policy)
    if (policy.lengths, policy.counts, policy.k1_plus_one) != ("stored", "engine", None):
        raise InputError(
            f"A reply alone lacks the statistics for {policy}. Use Reranker(client, index).rerank."
        )
    if policy.unmatched:
        raise InputError("A reply holds no unmatched documents. Use Reranker.search.")
    reply, hits = opened(response)
    means = {} if mean_idf is None else _checked_means(mean_idf)
    verified = Verified.of(hits, tuple(field for field in means if ":" in field))
    return ranked(reply, verified, verified.scores(policy, PolicyStats(means)), policy, means)


def opened(response: Any) -> tuple[Json, list[Json]]:
    """The body and hits of either client's response, or of its JSON."""
    body = getattr(response, "body", response)
    if hasattr(body, "to_dict"):  # a Response of either client's DSL
        body = body.to_dict()
    if isinstance(body, str | bytes):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The response is not JSON: {error}") from error
    if isinstance(body, dict):
        complete(body, "")
        if "explanation" in body:  # from _explain, so one document
            hit = {key: body.get(key) for key in ("_index", "_id")}
            hit |= {"_score": body["explanation"].get("value"), "_explanation": body["explanation"]}
            return {}, [hit] if body.get("matched", True) else []
        if isinstance(body.get("hits"), dict) and isinstance(body["hits"].get("hits"), list):
            return body, body["hits"]["hits"]
    raise InputError("Expected one search response, with its hits under hits.hits.")


def ranked(
    reply: Json,
    verified: Verified,
    scores: Floats,
    policy: Policy,
    means: Mapping[str, MeanIdf],
    descending: Sequence[bool] = (),
) -> Ranking:
    """The reply under new scores. `descending` has the directions of its sort, where known."""
    hits = verified.hits
    envelope = {key: value for key, value in reply.get("hits", {}).items() if key != "max_score"}
    if not (hits and "sort" in hits[0]):
        order = best_first(scores, verified.engine_scores).tolist()
    elif (position := sorting.score_position(hits)) is None:
        order = list(range(len(hits)))
    else:
        new = scores.tolist()
        order = sorting.sorted_again(hits, new, position, descending)
        hits = [
            hit | {"sort": [*hit["sort"][:position], score, *hit["sort"][position + 1 :]]}
            for hit, score in zip(hits, new, strict=True)
        ]
    places = np.array(order, dtype=np.intp)
    return Ranking(
        policy,
        False,
        means,
        reply | {"hits": envelope},
        [hits[i] for i in order],
        scores[places].tolist(),
        verified.engine_scores[places].tolist(),
        (places + 1).tolist(),
    )


def _checked_means(given: Any) -> dict[str, MeanIdf]:
    means: dict[str, MeanIdf] = {}
    for field, mean in (given if isinstance(given, Mapping) else {ANY_FIELD: given}).items():
        if isinstance(mean, Real) and math.isfinite(mean):
            means[field] = MeanIdf(float(mean), exact=True)
        elif isinstance(mean, MeanIdf):
            means[field] = mean
        else:
            raise InputError(f"mean_idf must be a finite number, not {mean!r}.")
    return means
