"""Fetches what a policy needs and a reply lacks."""

from fnmatch import fnmatchcase

from reranker.cluster.plan import Plan
from reranker.errors import UnsupportedError
from reranker.scoring.bm25 import stored_length
from reranker.scoring.forest import Terms
from reranker.scoring.labels import Label
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import Key, Verified, needing_mean
from reranker.stats import probes, scan, term_stats, vocabulary
from reranker.stats.documents import fetched
from reranker.stats.layout import TEXT_TYPES, Layout
from reranker.stats.live_counts import live_counts
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.tokens import Text, analyze


def check_fields(layout: Layout, policy: Policy) -> None:
    """A misspelt name would leave the policy with nothing to change."""
    for pattern in policy.fields:
        if not (layout.may_have(pattern) or any(fnmatchcase(f, pattern) for f in layout.fields)):
            raise layout.no_field(pattern)


def for_terms(snapshot: Snapshot, policy: Policy, terms: Terms, stats: PolicyStats) -> Plan[None]:
    """Adds what it takes to weigh these terms."""
    check_fields(snapshot.layout, policy)
    if (
        policy.counts == "live"
        or policy.k1_plus_one is not None
        or policy.lengths == "exact"
        or policy.stop
    ):
        by_field: dict[str, list[Label]] = {}
        for label in terms.labels:
            by_field.setdefault(label.field, []).append(label)
        for field in filter(policy.covers, by_field):
            yield from _for_field(snapshot, policy, field, by_field[field], stats)
    for row in needing_mean(terms, policy, stats) if policy.idf.needs_mean else ():
        if (field := terms.labels[row].field) not in stats.means:
            live = stats.live_counts.get(field)
            stats.means[field] = yield from vocabulary.mean_idf(snapshot, field, live)


def for_hits(
    snapshot: Snapshot, policy: Policy, verified: Verified, stats: PolicyStats
) -> Plan[None]:
    """Adds what it takes to score these hits."""
    terms = verified.forest.terms
    yield from for_terms(snapshot, policy, terms, stats)
    if policy.lengths != "exact":
        return
    rounded = verified.rounded_lengths(policy)
    unknown: dict[str, set[Key]] = {}
    for index, id_, field in rounded.values():
        if (index, id_, field) not in stats.lengths:
            unknown.setdefault(field, set()).add((index, id_))
    for field, keys in unknown.items():
        for key, length in (yield from _lengths(snapshot, field, sorted(keys))).items():
            stats.lengths[*key, field] = length
    for row, place in rounded.items():
        if stored_length(stats.lengths.get(place, 0)) != terms.length[row]:
            raise IndexChanged


def stop_tokens(snapshot: Snapshot, policy: Policy, field: str) -> Plan[set[str]]:
    """The stop words as typed, and as the field's search analyzer makes them."""
    mapped = snapshot.layout.predictable(field)
    if not (mapped and mapped.search_analyzers):
        return set(policy.stop)
    words = Text(field, " ".join(policy.stop), mapped.search_analyzers[0])
    return {*policy.stop, *(yield from analyze(snapshot, words)).tokens}


def _for_field(
    snapshot: Snapshot, policy: Policy, field: str, labels: list[Label], stats: PolicyStats
) -> Plan[None]:
    if policy.counts == "live" or policy.k1_plus_one is not None:
        _refuse_groups(labels, policy)
    if policy.counts == "live" and field not in stats.live_counts:
        stats.live_counts[field] = yield from live_counts(snapshot, field)
    if policy.k1_plus_one is not None and field not in stats.has_k1_plus_one:
        tokens = [label.text for label in labels]
        similarity = yield from probes.similarity_when_expanded(snapshot, field, tokens)
        if similarity is None:
            raise IndexChanged
        stats.has_k1_plus_one[field] = similarity.factor != 1
    if policy.lengths == "exact":
        _refuse_unmeasured(snapshot, field)
    if policy.stop and field not in stats.stop_tokens:
        stats.stop_tokens[field] = yield from stop_tokens(snapshot, policy, field)


def _lengths(snapshot: Snapshot, field: str, keys: list[Key]) -> Plan[dict[Key, int]]:
    if counter := (yield from term_stats.length_field(snapshot, field)):
        found = yield from fetched(snapshot, keys, None, {"docvalue_fields": [counter]})
        return {key: sum(hit.get("fields", {}).get(counter, [])) for key, hit in found.items()}
    paths = scan.readable(snapshot, field, "exact lengths. Add lengths=stored to the policy")
    lengths = {}
    for start in range(0, len(keys), 100):
        found = yield from fetched(snapshot, keys[start : start + 100], None, {"_source": paths})
        vectors = yield from scan.tokenized(snapshot, list(found.values()), field, places=True)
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
    if not mapped or (mapped.type in TEXT_TYPES and (mapped.nested or not mapped.measures_length)):
        raise UnsupportedError(
            f"We cannot count the tokens that the engine has for {field!r}, so it has no exact "
            "lengths. Add lengths=stored to the policy."
        )
