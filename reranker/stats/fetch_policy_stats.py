"""Fetches what a policy needs and a reply lacks."""

from reranker.cluster.plan import Plan
from reranker.errors import UnsupportedError
from reranker.scoring.bm25 import stored_length
from reranker.scoring.forest import Terms
from reranker.scoring.labels import Label
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import Key, Verified, counts_of
from reranker.stats import live_counts, scan, term_stats, vocabulary
from reranker.stats.documents import fetched
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.term_stats import Text


def for_terms(
    snapshot: Snapshot, policy: Policy, terms: Terms, policy_stats: PolicyStats
) -> Plan[None]:
    """Adds what it takes to weigh these terms."""
    labels = terms.labels
    if policy.counts == "live" or policy.k1_plus_one is not None:
        _refuse_groups(labels, policy)
    fields = {label.field: None for label in labels}
    for field in fields:
        if policy.counts == "live" and field not in policy_stats.live_counts:
            policy_stats.live_counts[field] = yield from live_counts.census(snapshot, field)
        if policy.k1_plus_one is not None and field not in policy_stats.has_k1_plus_one:
            tokens = [label.text for label in labels if label.field == field]
            similarity = yield from term_stats.similarity(snapshot, field, tokens)
            if similarity is None:
                raise IndexChanged
            policy_stats.has_k1_plus_one[field] = similarity.factor != 1
        if policy.lengths == "exact":
            _refuse_unmeasured(snapshot, field)
        if policy.stop and field not in policy_stats.stop_tokens:
            policy_stats.stop_tokens[field] = yield from stop_tokens(snapshot, policy, field)
    if policy.uses_mean and not fields.keys() <= policy_stats.means.keys():
        n, N = counts_of(terms, policy, policy_stats)
        for label, negative in zip(labels, (2 * n > N).tolist(), strict=True):
            if negative and label.field not in policy_stats.means:
                live = policy_stats.live_counts.get(label.field)
                mean = yield from vocabulary.mean_idf(snapshot, label.field, live)
                policy_stats.means[label.field] = mean


def for_hits(
    snapshot: Snapshot, policy: Policy, verified: Verified, policy_stats: PolicyStats
) -> Plan[None]:
    """Adds what it takes to score these hits."""
    terms = verified.forest.terms
    yield from for_terms(snapshot, policy, terms, policy_stats)
    if policy.lengths != "exact":
        return
    rounded = verified.rounded_lengths()
    unknown: dict[str, set[Key]] = {}
    for index, id_, field in rounded.values():
        if (index, id_, field) not in policy_stats.lengths:
            unknown.setdefault(field, set()).add((index, id_))
    for field, keys in unknown.items():
        for key, length in (yield from _lengths(snapshot, field, sorted(keys))).items():
            policy_stats.lengths[*key, field] = length
    for row, place in rounded.items():
        if stored_length(policy_stats.lengths.get(place, 0)) != terms.length[row]:
            raise IndexChanged


def stop_tokens(snapshot: Snapshot, policy: Policy, field: str) -> Plan[set[str]]:
    """The stop words as typed, and as the field's search analyzer makes them."""
    mapped = snapshot.layout.predictable(field)
    if not (mapped and mapped.analyzers):
        return set(policy.stop)
    words = Text(field, policy.stop, mapped.analyzers[0])
    return {*policy.stop, *(yield from term_stats.analyses(snapshot, [words]))[words].doc_freq}


def _lengths(snapshot: Snapshot, field: str, keys: list[Key]) -> Plan[dict[Key, int]]:
    if counter := (yield from term_stats.length_field(snapshot, field)):
        found = yield from fetched(snapshot, keys, None, {"docvalue_fields": [counter]})
        return {key: sum(hit.get("fields", {}).get(counter, [])) for key, hit in found.items()}
    paths = scan.readable(snapshot, field, "exact lengths. Add lengths=stored to the policy")
    lengths = {}
    for start in range(0, len(keys), 100):
        found = yield from fetched(snapshot, keys[start : start + 100], None, {"_source": paths})
        vectors = yield from scan.tokenized(snapshot, list(found.values()), field, positions=True)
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


def _refuse_unmeasured(snapshot: Snapshot, field: str) -> None:
    mapped = snapshot.layout.fields.get(field)
    if mapped is None or (mapped.type == "text" and not mapped.measures_length):
        raise UnsupportedError(
            f"The engine keeps no token count for {field!r}, so it has no exact lengths. "
            "Add lengths=stored to the policy."
        )
