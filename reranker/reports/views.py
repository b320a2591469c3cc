"""A ranking, an explanation, an audit and an export, for a terminal."""

import json
import math
from collections.abc import Iterator

from reranker.audit.findings import Audit, FieldAudit
from reranker.comparison.wording import listing, quote
from reranker.explain import Explanation, TermScore
from reranker.export import Export
from reranker.reports.hybrid import leg_rank, leg_score
from reranker.reports.outline import Block, Paragraph
from reranker.reports.tables import Grid
from reranker.reports.text import count, percent, printable, rank_text, shorten, significant
from reranker.scoring.ranking import Ranking
from reranker.stats.documents import title_of

_SPLIT_TERMS = 20


def ranking_blocks(ranking: Ranking) -> Iterator[Block]:
    rows = [
        [
            f"{hit.rank:,}",
            hit.id,
            title_of(hit.source),
            significant(hit.score),
            "n/a" if math.isnan(hit.engine_score) else significant(hit.engine_score),
        ]
        for hit in ranking
    ]
    scope = "the whole index" if ranking.exact else "a window of the engine's hits (approximate)"
    title = f"The top of {scope} under {ranking.policy}"
    yield Grid(title, ["rank", "id", "title", "score", "engine"], rows, labels=3)
    if not rows:
        yield Paragraph("No document matches.", "note")
    for field, mean in ranking.mean_idf.items():
        how = "exact" if mean.exact else "estimated"
        yield Paragraph(f"The mean IDF of {quote(field)} is {mean.value:.4f} ({how}).", "aside")


def explanation_blocks(explanation: Explanation) -> Iterator[Block]:
    terms, places = explanation.terms, explanation.places
    several = len({term.field for term in terms}) > 1
    names = [f"{term.field}:{term.term}" if several else term.term for term in terms]
    yield Paragraph(f"{explanation.id}  {shorten(explanation.title, 200)}", "heading")
    counts = [[name, *_counts(term)] for name, term in zip(names, terms, strict=True)]
    yield Grid("Counts", ["term", "freq", "length", "n", "N"], counts)
    idfs = [
        [n, *(significant(t.idf[p], 5) for p in places)] for n, t in zip(names, terms, strict=True)
    ]
    yield Grid("IDF", ["term", *places], idfs)
    rows = [
        [n, *(significant(t.contribution[p], 5) for p in places)]
        for n, t in zip(names, terms, strict=True)
    ]
    rest = {p: (at.score or 0) - sum(t.contribution[p] for t in terms) for p, at in places.items()}
    if explanation.legs:  # the terms add up to the lexical legs' scores, not to the fused one
        rows += [
            [f"  {leg} {what}", *(cell(at[p]) for p in places)]
            for leg, at in explanation.legs.items()
            for what, cell in {"score": leg_score, "rank": leg_rank}.items()
        ]
    elif any(abs(value) > 1e-5 * max(abs(places[p].score or 0), 1) for p, value in rest.items()):
        rows.append(["(not BM25)", *(significant(value, 5) for value in rest.values())])
    scores = ["none" if at.score is None else significant(at.score, 5) for at in places.values()]
    rows += [["= score", *scores], ["  rank", *(rank_text(at, 1) for at in places.values())]]
    yield Grid("Contribution", ["term", *places], rows)
    if explanation.lacks:
        yield Paragraph(f"It lacks {listing([*map(quote, explanation.lacks)], 10)}.", "note")


def _counts(term: TermScore) -> list[str]:
    length = f"{term.length:,g}"
    if term.exact_length not in (None, term.length):
        length += f" (exact {term.exact_length:,})"
    counts = [f"{number:,}" for number in (term.n, term.N)]
    if term.shard_counts:
        counts = [
            f"{all} (shard {own:,})" for all, own in zip(counts, term.shard_counts, strict=True)
        ]
    return [f"{term.freq:,.6g}", length, *counts]


def audit_blocks(audit: Audit) -> Iterator[Block]:
    yield Paragraph("What to try", "heading")
    yield from (Paragraph(line, "aside") for line in audit.advice)
    rows = [
        [
            field.field,
            f"{field.documents:,}",
            f"{field.average_length:,.2f}",
            f"{field.mean_idf.value:.4f}{'' if field.mean_idf.exact else ' (estimated)'}",
            f"{len(field.saturated):,}",
        ]
        for field in audit.fields
    ]
    yield Grid("Fields", ["field", "documents", "mean length", "mean IDF", "saturated"], rows)
    if audit.varied:
        names = listing([*map(quote, audit.varied)], 10)
        yield Paragraph(f"No value comes near half the documents in {names}.", "aside")
    yield from (Paragraph(reason, "warning") for reason in audit.skipped.values())
    shown: dict[str, set[tuple[str, int]]] = {}
    for field in audit.fields:
        yield from _field_blocks(field, shown.setdefault(field.copy_of or field.field, set()))


def _field_blocks(field: FieldAudit, shown: set[tuple[str, int]]) -> Iterator[Block]:
    """`shown` has the terms and counts that a field with the same text has already given."""
    saturated, split = (
        [term for term in terms if (term.text, term.n) not in shown]
        for terms in (field.saturated, field.split)
    )
    shown.update((term.text, term.n) for term in saturated + split)
    if saturated or split or field.topics:
        terms = count(
            len(saturated), "further saturated term" if field.copy_of else "saturated term"
        )
        yield Paragraph(f"Field {quote(field.field)}: {terms}", "heading")
    policies = list(field.saturated[0].idf) if field.saturated else []
    rows = [
        [
            term.text + " (boilerplate)" * term.boilerplate,
            f"{term.n:,}",
            percent(term.share),
            *(significant(v) for v in term.idf.values()),
        ]
        for term in saturated
    ]
    yield Grid(
        "IDF of the terms in half the documents or more", ["term", "n", "share", *policies], rows
    )
    rows = [
        [term.text, percent(term.share), percent(min(shares)), percent(max(shares))]
        for term in split[:_SPLIT_TERMS]
        for shares in [[shard.n / shard.N for shard in term.shards if shard.N]]
    ]
    title = f"{count(len(split), 'term')} whose raw IDF changes sign between shards"
    yield Grid(title, ["term", "share", "lowest shard", "highest shard"], rows)
    for topic in field.topics:
        title = f"Without {topic.term}: {count(topic.lacking, 'document')}"
        title += f", the first {len(topic.strays)}" * (topic.lacking > len(topic.strays))
        yield Grid(title, ["id", "title"], [[s.id, s.title] for s in topic.strays], labels=2)


def console_script(export: Export) -> str:
    """Requests as Kibana's and OpenSearch Dashboards' consoles take them."""

    def comment(*lines: str | None) -> str:
        return "".join(f"# {printable(line)}\n" for line in lines if line)

    parts = [comment(*export.notes)]
    if export.predict:
        parts.append(
            comment("First, in a shell, save the expected ranking:", f"  {export.predict}")
        )
    for step in export.steps:
        body = "" if step.body is None else json.dumps(step.body, indent=2) + "\n"
        parts.append(f"{comment(step.purpose + '.')}{step.method} {printable(step.path)}\n{body}")
    if export.template:
        parts.append(comment(f"Search {export.index} with:", f"  {json.dumps(export.template)}"))
    if export.verify:
        parts.append(comment("Last, verify the deployment:", f"  {export.verify}"))
    return "\n".join(parts).rstrip()
