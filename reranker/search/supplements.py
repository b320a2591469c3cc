"""Fetches what a policy needs and a reply lacks."""

from reranker.cluster.plan import Plan
from reranker.errors import UnsupportedError
from reranker.scoring.bm25 import stored_length
from reranker.scoring.forest import Terms
from reranker.scoring.labels import Label
from reranker.scoring.policy import Policy
from reranker.scoring.rescoring import Key, Verified, counts_of
from reranker.scoring.supplement import Supplement
from reranker.search import census, statistics, texts, vocabulary
from reranker.search.documents import fetched
from reranker.search.statistics import Text
from reranker.search.view import Moved, View


def for_terms(view: View, policy: Policy, terms: Terms, supplement: Supplement) -> Plan[None]:
    """Adds what it takes to weigh these terms."""
    labels = terms.labels
    if policy.counts == "live" or policy.k1_plus_one is not None:
        _refuse_groups(labels, policy)
    fields = {label.field: None for label in labels}
    for field in fields:
        if policy.counts == "live" and field not in supplement.censuses:
            supplement.censuses[field] = yield from census.census(view, field)
        if policy.k1_plus_one is not None and field not in supplement.has_k1_plus_one:
            tokens = [label.text for label in labels if label.field == field]
            similarity = yield from statistics.similarity(view, field, tokens)
            if similarity is None:
                raise Moved
            supplement.has_k1_plus_one[field] = similarity.factor != 1
        if policy.lengths == "exact":
            _refuse_unmeasured(view, field)
        if policy.stop and field not in supplement.stop_tokens:
            supplement.stop_tokens[field] = yield from stop_tokens(view, policy, field)
    if policy.uses_mean and not fields.keys() <= supplement.means.keys():
        n, N = counts_of(terms, policy, supplement)
        for label, negative in zip(labels, (2 * n > N).tolist(), strict=True):
            if negative and label.field not in supplement.means:
                live = supplement.censuses.get(label.field)
                mean = yield from vocabulary.mean_idf(view, label.field, live)
                supplement.means[label.field] = mean


def for_hits(view: View, policy: Policy, verified: Verified, supplement: Supplement) -> Plan[None]:
    """Adds what it takes to score these hits."""
    terms = verified.forest.terms
    yield from for_terms(view, policy, terms, supplement)
    if policy.lengths != "exact":
        return
    rounded = verified.rounded_lengths()
    unknown: dict[str, set[Key]] = {}
    for index, id_, field in rounded.values():
        if (index, id_, field) not in supplement.lengths:
            unknown.setdefault(field, set()).add((index, id_))
    for field, keys in unknown.items():
        for key, length in (yield from _lengths(view, field, sorted(keys))).items():
            supplement.lengths[*key, field] = length
    for row, place in rounded.items():
        if stored_length(supplement.lengths.get(place, 0)) != terms.length[row]:
            raise Moved


def stop_tokens(view: View, policy: Policy, field: str) -> Plan[set[str]]:
    """The stop words as typed, and as the field's search analyzer makes them."""
    mapped = view.layout.predictable(field)
    if not (mapped and mapped.analyzers):
        return set(policy.stop)
    words = Text(field, policy.stop, mapped.analyzers[0])
    return {*policy.stop, *(yield from statistics.analyses(view, [words]))[words].holding}


def _lengths(view: View, field: str, keys: list[Key]) -> Plan[dict[Key, int]]:
    if counter := (yield from statistics.length_field(view, field)):
        found = yield from fetched(view, keys, None, {"docvalue_fields": [counter]})
        return {key: sum(hit.get("fields", {}).get(counter, [])) for key, hit in found.items()}
    paths = texts.readable(view, field, "exact lengths. Add lengths=stored to the policy")
    lengths = {}
    for start in range(0, len(keys), 100):
        found = yield from fetched(view, keys[start : start + 100], None, {"_source": paths})
        vectors = yield from texts.tokenized(view, list(found.values()), field, positions=True)
        for key, terms in zip(found, vectors, strict=True):
            # Tokens that share a position count once.
            lengths[key] = len({at["position"] for term in terms.values() for at in term["tokens"]})
    return lengths


def _refuse_groups(labels: list[Label], policy: Policy) -> None:
    for label in labels:
        if not label.plain:
            raise UnsupportedError(
                f"{policy} scores single terms only, and {label.text!r} is not one. "
                f"Use {policy.formula} instead, or a query without phrases and synonyms."
            )


def _refuse_unmeasured(view: View, field: str) -> None:
    mapped = view.layout.fields.get(field)
    if mapped is None or (mapped.type == "text" and not mapped.measures_length):
        raise UnsupportedError(
            f"The engine keeps no token count for {field!r}, so it has no exact lengths. "
            "Add lengths=stored to the policy."
        )
