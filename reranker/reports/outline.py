"""What a linear report says, in order. The terminal and Markdown differ only in how it looks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from reranker.comparison.analysis.agreement import METHOD
from reranker.comparison.evidence import INDEX_WIDE, Document, QueryEvidence
from reranker.comparison.findings import Comparison, Diff, MoveKind, Note
from reranker.comparison.wording import count, quote, rank_text
from reranker.reports import tables
from reranker.reports.hybrid import legs_grids, survival_grid
from reranker.reports.tables import Grid

_WORST = 10
_FAILURES = 10


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    tone: Literal["verdict", "heading", "note", "warning", "aside"]


@dataclass(frozen=True, slots=True)
class Entry:
    """A document in a list, or in a move."""

    document: Document
    rank: str
    kind: MoveKind | None


@dataclass(frozen=True, slots=True)
class Lists:
    """Each column's top k, to stand side by side."""

    columns: dict[str, list[Entry]]


@dataclass(frozen=True, slots=True)
class Reasons:
    """Moves, each with its causes."""

    moves: list[tuple[Entry, list[str]]]


Block: TypeAlias = Paragraph | Grid | Lists | Reasons


def overview(comparison: Comparison) -> Iterator[Block]:
    evaluation = comparison.evaluation
    sentences, shards = list(comparison.verdict), comparison.summaries.get(INDEX_WIDE)
    advice = [sentences.pop(0), evaluation.verdict] if evaluation else []
    of_shards = [sentences.pop()] if shards and shards.changed else []
    for paragraph in filter(None, (advice, sentences, of_shards)):
        yield Paragraph(" ".join(paragraph), "verdict")
    if comparison.queries:
        yield tables.summary_grid(comparison)
        yield Paragraph(METHOD, "aside")
    yield from map(_note, comparison.notes)
    yield tables.failures_grid(comparison.evidence, _FAILURES)
    yield survival_grid(comparison)
    yield tables.steps_grid(comparison)
    if evaluation:
        yield tables.measures_grid(evaluation)
        yield tables.tests_grid(evaluation)
        yield Paragraph(evaluation.method, "aside")
    if len(comparison.queries) > 1:
        yield tables.worst_grid(comparison, _WORST)


def query_detail(
    comparison: Comparison, position: int, *, ranks: int, moves: int
) -> Iterator[Block]:
    """One query, with at most so many ranks in a list and so many moves for a policy."""
    query, findings = comparison.evidence.queries[position], comparison.queries[position]
    if not query.documents:
        yield Paragraph("No document matches.", "note")
        return
    yield tables.terms_grid(comparison, query, {diff.term for diff in findings.diffs.values()})
    yield Lists({name: _entries(comparison, position, name)[:ranks] for name in comparison.shown})
    if max(len(query.top[name]) for name in comparison.shown) > ranks:
        yield Paragraph(f"The lists are cut at rank {ranks}.", "aside")
    yield from legs_grids(comparison, query, ranks)
    yield from tables.named_grids(comparison, query)
    said = {note.code for note in comparison.notes}
    yield from (_note(note) for note in findings.notes if note.warning or note.code not in said)
    told: dict[tuple[tuple[int, str], ...], str] = {}
    for name, diff in findings.diffs.items():
        story = tuple((move.document, move.causes[0].text) for move in diff.moves)
        if diff.moves and (twin := told.setdefault(story, name)) != name:
            yield Paragraph(f"{quote(name)}: the same moves as {quote(twin)}", "heading")
        elif diff.moves or name != INDEX_WIDE:
            yield from _moves(comparison, query, name, diff, moves)


def featured(comparison: Comparison) -> list[int]:
    """The queries worth showing in full, the worst first."""
    changed = {*tables.changed_queries(comparison)}
    return [
        position
        for position in comparison.worst
        if position in changed
        or len(comparison.worst) <= 3
        or any(document.named for document in comparison.evidence.queries[position].documents)
    ]


def _note(note: Note) -> Paragraph:
    return Paragraph(note.text, "warning" if note.warning else "note")


def _entries(comparison: Comparison, position: int, column: str) -> list[Entry]:
    query, diff = (
        comparison.evidence.queries[position],
        comparison.queries[position].diffs.get(column),
    )
    kinds = {move.document: move.kind for move in diff.moves} if diff else {}
    return [
        Entry(
            query.documents[at],
            rank_text(query.documents[at].places[column], comparison.evidence.size),
            kinds.get(at),
        )
        for at in query.top[column]
    ]


def _moves(
    comparison: Comparison, query: QueryEvidence, name: str, diff: Diff, limit: int
) -> Iterator[Block]:
    evidence = comparison.evidence
    kinds = [move.kind for move in diff.moves]
    tally = [f"{kinds.count(kind):,} {kind}" for kind in tables.MARKS if kind in kinds]
    yield Paragraph(f"{quote(name)}: {', '.join(tally) or 'nothing moves'}", "heading")
    limit += sum(query.documents[move.document].named for move in diff.moves)
    shown = []
    for move in diff.moves[:limit]:
        document = query.documents[move.document]
        journey = tables.journey(document, comparison.against(name), name, evidence.size)
        shown.append(
            (Entry(document, journey, move.kind), tables.reasons(evidence, query, name, move))
        )
    if shown:
        yield Reasons(shown)
    if len(diff.moves) > limit:
        yield Paragraph(f"… and {count(len(diff.moves) - limit, 'more move')}", "aside")
