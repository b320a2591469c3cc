"""A report's first words: whether the policy matters, where, and because of which term."""

from collections.abc import Iterator

from reranker.comparison.evidence import INDEX_WIDE, Evidence
from reranker.comparison.findings import Summary, policy_names
from reranker.comparison.wording import CAUSES, count, from_to, percent, quote

_TERMLESS = ("tf-idf", "k1-b", "lengths", "counts", "unmatched")


def verdict(evidence: Evidence, summaries: dict[str, Summary]) -> list[str]:
    """Sentences on the policy that changes the most queries."""
    policies = policy_names(evidence)
    if not any(query.documents for query in evidence.queries) or not policies:
        return ["No query matched a document." if evidence.queries else "No query was compared."]
    name = min(policies, key=lambda p: (-summaries[p].changed_by_policy, summaries[p].rbo))
    summary, shards = summaries[name], summaries.get(INDEX_WIDE)
    total, by_shards = summary.queries, shards.changed if shards else 0

    def tops(changed: int) -> str:
        share = {0: "any of the", total: "all" if total > 2 else "the"}.get(
            changed, f"{changed:,} of"
        )
        return f"the top {evidence.size:,} of " + (
            f"{share} {total:,} queries" if total > 1 else "this query"
        )

    if not summary.changed_by_policy and not by_shards:
        return [f"No policy changes {tops(0)}."]
    if not summary.changed_by_policy:
        return [f"Per-shard statistics change {tops(by_shards)}, and no policy adds to that."]
    if not summary.changed:
        return [f"{quote(name)} only undoes what per-shard statistics change."]

    kept = percent(summary.overlap) if summary.overlap else "none"
    extent = "in order only" if summary.overlap == 1 else f"and keeps {kept} of the engine's hits"
    sentences = [f"{quote(name)} changes {tops(summary.changed)}, {extent}."]
    if by_shards:
        sentences.append(
            f"Per-shard statistics alone change {count(by_shards, 'query', 'queries')}, and the "
            f"policy alone changes {summary.changed_by_policy:,}."
        )
    if total > 1:
        sentences.append(
            f"The biggest change is in {quote(evidence.queries[summary.worst[0]].text)}."
        )
    return [*sentences, *_reasons(summary)]


def _reasons(summary: Summary) -> Iterator[str]:
    for culprit in summary.culprits[:1]:
        role = "moves the most"
        if summary.queries > 1:
            role = f"decides most often ({count(culprit.queries, 'query', 'queries')})"
        yield (
            f"The term that {role} is {quote(culprit.term)}, which is in {percent(culprit.share)} "
            f"of documents: its IDF goes {from_to(culprit.engine_idf, culprit.idf)}."
        )
    commonest = next((code for code in summary.causes if code != "shards"), None)
    if commonest in _TERMLESS:
        yield f"The commonest cause of a move is {CAUSES[commonest]}."
