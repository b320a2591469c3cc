"""The remarks that keep a reader from misreading the figures."""

import math
from collections import defaultdict
from collections.abc import Iterator

from reranker.comparison.analysis.hybrid import fusion_notes
from reranker.comparison.analysis.terms import labels
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Evidence, QueryEvidence
from reranker.comparison.findings import Note, Summary, compared_names
from reranker.comparison.wording import (
    code,
    count,
    listing,
    quote,
    rank_range,
    significant,
)

_TEXT_TYPES = ("text", "search_as_you_type", "match_only_text")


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
    if unproved := [quote(query.id) for query in evidence.queries if not query.provable]:
        text = (
            f"Approximate for {count(len(unproved), 'query', 'queries')} ({listing(unproved)}): "
            "a group of synonyms, or a clause that hides its terms, is scored with the counts of "
            "only some shards. One shard would be exact."
        )
        yield Note("per-shard-synonyms", text, warning=True)
    for column in evidence.columns:
        short = [
            quote(query.id)
            for query in evidence.queries
            if column.kind == "run" and len(query.top[column.name]) < len(query.top[ENGINE])
        ]
        if short:
            text = (
                f"{quote(column.name)} lists fewer hits than the engine, or none, for "
                f"{count(len(short), 'query', 'queries')} ({listing(short)}). They count as listed."
            )
            yield Note("short-run", text, warning=True)
    if evidence.absent:
        text = (
            f"The index lacks {count(len(evidence.absent), 'named or judged document')}: "
            f"{listing([quote(id) for id in evidence.absent])}."
        )
        yield Note("absent", text, warning=True)


def _remarks(evidence: Evidence, summaries: dict[str, Summary]) -> Iterator[Note]:
    if INDEX_WIDE in summaries:
        yield Note(
            "shards",
            f"The engine scores with each shard's own statistics. {quote(INDEX_WIDE)} is its "
            f"formula on those of all {evidence.shards:,} shards. The other columns use "
            "them too, and are measured against it.",
        )
    if presets := [quote(c.name) for c in evidence.columns if c.preset and c.kind != "step"]:
        yield Note(
            "preset",
            f"The ranking for {listing(presets, len(presets))} assumes the index's tokens. A "
            "library that is given other tokens ranks differently: to measure that too, name "
            "yours, as in `--tokens whitespace` for LangChain's.",
        )
    yield from fusion_notes(evidence.queries)
    yield from _sources(evidence)
    for field, statistics in evidence.fields.items():
        if statistics.mean_idf is None:
            continue
        mean = f"The mean IDF of {quote(field)}, {significant(statistics.mean_idf)},"
        if statistics.mean_idf < 0:
            text = f"{mean} is negative, so `epsilon` gives saturated terms a negative weight too."
            yield Note("negative-epsilon", text)
        if statistics.mean_idf_exact is False:
            yield Note("estimated-mean", f"{mean} is estimated from a sample of documents.")
    yield from _non_text_fields(evidence)
    if empty := [quote(query.id) for query in evidence.queries if not query.documents]:
        text = f"{count(len(empty), 'query', 'queries')} matched nothing: {listing(empty)}."
        yield Note("no-hits", text)
    yield from _equal_columns(evidence.queries, _policies(evidence))


def _policies(evidence: Evidence) -> list[str]:
    return [column.name for column in evidence.columns if column.kind == "policy"]


def _sources(evidence: Evidence) -> Iterator[Note]:
    """What each other column is, and which columns can tell no causes."""
    columns = [column for column in evidence.columns if column.kind != "step"]
    if sources := [f"{quote(c.name)} is {c.source}" for c in columns if c.source]:
        yield Note("sources", f"{'; '.join(sources)}.")
    explained = {name for query in evidence.queries for term in query.terms for name in term.idf}
    listed = {name for query in evidence.queries for name, top in query.top.items() if top}
    if sources and (bare := [quote(c.name) for c in columns if c.name in listed - explained]):
        yield Note(
            "ranks-only",
            f"For {listing(bare, len(bare))} only ranks are known, and no BM25 terms, so most "
            "moves have no known cause.",
        )


def _non_text_fields(evidence: Evidence) -> Iterator[Note]:
    """A clause on a keyword or a flag is usually meant as a fixed boost, but it has an IDF too."""
    texts = [name for name, field in evidence.fields.items() if field.type in _TEXT_TYPES]
    for name, field in evidence.fields.items():
        if name in texts:
            continue
        terms = [term for query in evidence.queries for term in query.terms if term.field == name]
        policies = [
            policy
            for policy in _policies(evidence)
            if any(
                not math.isclose(term.idf.get(policy, 0), term.idf.get(ENGINE, 0)) for term in terms
            )
        ]
        if not policies:
            continue
        text = (
            f"The clause on the {field.type} field {quote(name)} is reweighted by "
            f"{listing([quote(policy) for policy in policies])}."
        )
        if texts:
            limited = _with_setting(policies[0], f'fields="{" ".join(texts)}"')
            text += f" To keep its weight, limit the policy to the text: {code(limited)}."
        yield Note("non-text-field", text)


def _with_setting(policy: str, setting: str) -> str:
    return f"{policy[:-1]}, {setting})" if policy.endswith(")") else f"{policy}({setting})"


def query_notes(evidence: Evidence, query: QueryEvidence) -> list[Note]:
    policies = _policies(evidence)
    notes = list(_equal_columns([query], policies))
    if query.window is not None:
        text = f"Approximate: only the engine's first {query.window:,} hits were reranked."
        notes.insert(0, Note("window", text, warning=True))
    for position, term in enumerate(query.terms):
        if 2 * term.n != term.N:
            continue
        if zeros := [quote(name) for name in policies if term.idf.get(name) == 0]:
            text = (
                f"{quote(labels(query)[position])} is in exactly half the documents ({term.n:,} of "
                f"{term.N:,}), so its raw IDF is 0 and it adds nothing under {listing(zeros)}."
            )
            notes.append(Note("half", text))
    return [*notes, *_ties_at_the_cut(query, compared_names(evidence))]


def _ties_at_the_cut(query: QueryEvidence, policies: list[str]) -> Iterator[Note]:
    ties = []
    for name in policies:
        for last in query.top[name][-1:]:
            place = query.documents[last].places[name]
            if place.tie and place.tie[1] > len(query.top[name]):
                ranks, score = rank_range(*place.tie), significant(place.score or 0)
                ties.append(f"under {quote(name)}, ranks {ranks} tie at {score}")
    if ties:
        yield Note(
            "tie", f"The engine's order decides which tied documents are listed: {'; '.join(ties)}."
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
        groups[*(term.idf.get(name) for term in terms), *scores].append(quote(name))
    for names in groups.values():
        if len(names) > 1:
            reason = "they give every query term the same IDF"
            if not any(2 * term.n > term.N for term in terms):
                reason = "no query term has a negative raw IDF (is in over half the documents)"
            yield Note("equal-columns", f"{listing(names, len(names))} agree because {reason}.")
