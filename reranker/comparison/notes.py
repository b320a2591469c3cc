"""The verdict, and the remarks that keep a reader from misreading the figures."""

from collections import defaultdict
from collections.abc import Iterator

from reranker.comparison.evidence import INDEX_WIDE, Evidence, QueryEvidence
from reranker.comparison.findings import Note, Summary, policy_names
from reranker.comparison.terms import labels
from reranker.comparison.wording import (
    count,
    from_to,
    listing,
    percent,
    quote,
    rank_range,
    significant,
)


def verdict(evidence: Evidence, summaries: dict[str, Summary]) -> list[str]:
    """Whether the policy matters, where, and because of which term."""
    policies = policy_names(evidence)
    if not any(query.documents for query in evidence.queries) or not policies:
        return ["No query matched a document." if evidence.queries else "No query was compared."]
    top = f"top {evidence.size:,}"
    name = min(policies, key=lambda name: (-summaries[name].changed, summaries[name].rbo))
    summary = summaries[name]
    single = summary.queries == 1
    if not summary.changed:
        scope = "this query" if single else f"any of the {summary.queries:,} queries"
        return [f"No policy changes the {top} of {scope}."]
    if not any(_beyond_shards(summaries[policy]) for policy in policies):
        return [f"No policy changes a {top} by itself: every move comes from per-shard statistics."]

    scope = "this query" if single else f"{summary.changed:,} of {summary.queries:,} queries"
    extent = f"and keeps {percent(summary.overlap or 0)} of the engine's hits"
    if summary.overlap == 1:
        extent = "in order only"
    sentences = [f"{quote(name)} changes the {top} of {scope}, {extent}."]
    if not single:
        sentences.append(f"It changes {quote(evidence.queries[summary.worst[0]].text)} most.")
    if summary.culprits:
        culprit = summary.culprits[0]
        role = (
            "moves the most"
            if single
            else f"decides most often ({count(culprit.queries, 'query', 'queries')})"
        )
        sentences.append(
            f"The term that {role} is {quote(culprit.term)}, which is in {percent(culprit.share)} "
            f"of documents: its IDF goes {from_to(culprit.engine_idf, culprit.idf)}."
        )
    return sentences


def _beyond_shards(summary: Summary) -> bool:
    if summary.steps:
        return any(step.changed for step in summary.steps if step.change != "shards")
    return summary.changed > 0


def report_notes(evidence: Evidence, summaries: dict[str, Summary]) -> list[Note]:
    return [*_warnings(evidence), *_remarks(evidence, summaries)]


def _warnings(evidence: Evidence) -> Iterator[Note]:
    if evidence.failures:
        failed, total = len(evidence.failures), len(evidence.failures) + len(evidence.queries)
        text = f"{failed:,} of {count(total, 'query', 'queries')} failed; no figure includes them."
        yield Note("failed", text, warning=True)
    if windows := [query.window for query in evidence.queries if query.window is not None]:
        text = (
            f"Approximate for {count(len(windows), 'query', 'queries')}: only the engine's first "
            f"{max(windows):,} hits were reranked, and a policy may prefer a document below them."
        )
        yield Note("window", text, warning=True)
    if evidence.absent:
        text = (
            f"The index lacks {count(len(evidence.absent), 'named or judged document')}: "
            f"{listing([quote(id) for id in evidence.absent])}."
        )
        yield Note("absent", text, warning=True)


def _remarks(evidence: Evidence, summaries: dict[str, Summary]) -> Iterator[Note]:
    if (shards := summaries.get(INDEX_WIDE)) and shards.changed:
        yield Note(
            "shards",
            f"Per-shard statistics alone change the top {evidence.size:,} of {shards.changed:,} of "
            f"{count(shards.queries, 'query', 'queries')}. {quote(INDEX_WIDE)} is the engine's "
            f"formula on the statistics of all {evidence.shards:,} shards, which policies use too.",
        )
    if presets := [quote(c.name) for c in evidence.columns if c.preset and c.kind == "policy"]:
        yield Note(
            "preset",
            f"The ranking for {listing(presets, len(presets))} assumes the index's tokens. A "
            "library that is given other tokens ranks differently.",
        )
    for field, statistics in evidence.fields.items():
        if statistics.mean_idf is None:
            continue
        mean = f"The mean IDF of {quote(field)}, {significant(statistics.mean_idf)},"
        if statistics.mean_idf < 0:
            text = f"{mean} is negative, so `epsilon` gives saturated terms a negative weight too."
            yield Note("negative-epsilon", text)
        if statistics.mean_idf_exact is False:
            yield Note("estimated-mean", f"{mean} is estimated from a sample of documents.")
    if empty := [quote(query.id) for query in evidence.queries if not query.documents]:
        text = f"{count(len(empty), 'query', 'queries')} matched nothing: {listing(empty)}."
        yield Note("no-hits", text)
    yield from _equal_columns(evidence.queries, policy_names(evidence))


def query_notes(query: QueryEvidence, policies: list[str]) -> list[Note]:
    notes = list(_equal_columns([query], policies))
    if query.window is not None:
        text = f"Approximate: only the engine's first {query.window:,} hits were reranked."
        notes.insert(0, Note("window", text, warning=True))
    for position, term in enumerate(query.terms):
        if 2 * term.n != term.N:
            continue
        if zeros := [quote(name) for name in policies if term.idf[name] == 0]:
            text = (
                f"{quote(labels(query)[position])} is in exactly half the documents ({term.n:,} of "
                f"{term.N:,}), so its raw IDF is 0 and it adds nothing under {listing(zeros)}."
            )
            notes.append(Note("half", text))
    return [*notes, *_ties_at_the_cut(query, policies)]


def _ties_at_the_cut(query: QueryEvidence, policies: list[str]) -> Iterator[Note]:
    for name in policies:
        if not (top := query.top[name]):
            continue
        place = query.documents[top[-1]].places[name]
        if place.tie and place.tie[1] > len(top) and place.score is not None:
            yield Note(
                "tie",
                f"Under {quote(name)}, ranks {rank_range(*place.tie)} tie at "
                f"{significant(place.score)}; the engine's order decides which of them are listed.",
            )


def _equal_columns(queries: list[QueryEvidence], policies: list[str]) -> Iterator[Note]:
    """Policies that give every term the same IDF and every document the same score."""
    terms = [term for query in queries for term in query.terms]
    if not terms:
        return
    documents = [document for query in queries for document in query.documents]
    groups: defaultdict[tuple[float | None, ...], list[str]] = defaultdict(list)
    for name in policies:
        scores = [document.places[name].score for document in documents]
        groups[*(term.idf[name] for term in terms), *scores].append(quote(name))
    for names in groups.values():
        if len(names) > 1:
            reason = "they give every query term the same IDF"
            if not any(2 * term.n > term.N for term in terms):
                reason = "no query term has a negative raw IDF (is in over half the documents)"
            yield Note("equal-columns", f"{listing(names, len(names))} agree because {reason}.")
