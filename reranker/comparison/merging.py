"""Joins what several searches show of one query, so that their columns stand side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from reranker.comparison.evidence import Document, Mark, Match, Missing, Place, QueryEvidence, Term


@dataclass(frozen=True)
class Side:
    """One query in one index, run or saved report."""

    query: QueryEvidence
    columns: Mapping[str, str]  # those to keep, and their names in the comparison
    missing: Missing | None  # what it means that a document is not here; None: it does not match
    average_lengths: Mapping[str, float] = field(default_factory=dict)

    def top(self, column: str, size: int) -> list[Document]:
        return [self.query.documents[position] for position in self.query.top[column][:size]]

    def top_ids(self, size: int) -> list[str]:
        return [document.id for column in self.columns for document in self.top(column, size)]

    def renamed(self, values: Mapping[str, float]) -> dict[str, float]:
        return {new: values[old] for old, new in self.columns.items() if old in values}


def merged(sides: Sequence[Side], size: int, named: Sequence[str] = ()) -> QueryEvidence:
    """The first side gives the query's id and text."""
    terms, positions = _terms(sides)
    rows: dict[tuple[str, int], dict[int, Document]] = {}
    keys = [list(_keys(side.query.documents, sides[0].query.documents)) for side in sides]
    for number, side in enumerate(sides):
        for key, document in zip(keys[number], side.query.documents, strict=True):
            rows.setdefault(key, {})[number] = document
    tops = {
        name: [keys[number][position] for position in side.query.top[column][:size]]
        for number, side in enumerate(sides)
        for column, name in side.columns.items()
    }
    listed = [*(key for top in tops.values() for key in top), *(k for k in rows if k[0] in named)]
    kept = {key: position for position, key in enumerate(dict.fromkeys(listed))}
    return replace(
        sides[0].query,
        terms=terms,
        provable=all(side.query.provable for side in sides),
        documents=[_document(sides, rows[key], positions, key[0] in named) for key in kept],
        top={name: [kept[key] for key in top] for name, top in tops.items()},
    )


def _keys(documents: list[Document], base: list[Document]) -> Iterator[tuple[str, int]]:
    """A document is known by its id, and by a number where several indices hold that id."""
    homes: dict[str, list[str]] = {}
    for document in base:
        homes.setdefault(document.id, []).append(document.index)
    for document in documents:
        if document.index not in (indices := homes.setdefault(document.id, [])):
            # Another index's document stands for the first of the base's that is not spoken for.
            own = {other.index for other in documents if other.id == document.id} if indices else ()
            free = next((at for at, index in enumerate(indices) if index not in own), len(indices))
            indices[free : free + 1] = [document.index]
        yield document.id, indices.index(document.index)


def _terms(sides: Sequence[Side]) -> tuple[list[Term], list[list[int]]]:
    """All terms, and where each side's went. Sides share a term whose statistics are the same."""
    terms: list[Term] = []
    known: dict[tuple[object, ...], int] = {}
    positions: list[list[int]] = [[] for _ in sides]
    for side, found in zip(sides, positions, strict=True):
        for term in side.query.terms:
            average = term.average_length or side.average_lengths.get(term.field)
            at = known.setdefault((term.field, term.text, term.n, term.N, average), len(terms))
            if at == len(terms):
                terms.append(replace(term, idf={}, average_length=average))
            terms[at].idf.update(side.renamed(term.idf))
            found.append(at)
    searched = [at for at, term in enumerate(terms) if term.idf]  # by a column that is kept
    numbers = {at: number for number, at in enumerate(searched)}
    return [terms[at] for at in searched], [[numbers.get(at, -1) for at in p] for p in positions]


def _document(
    sides: Sequence[Side], found: dict[int, Document], positions: list[list[int]], named: bool
) -> Document:
    places: dict[str, Place] = {}
    matches: dict[tuple[int, float, float], Match] = {}
    for number, side in enumerate(sides):
        if number not in found:
            places |= dict.fromkeys(side.columns.values(), Place(None, missing=side.missing))
            continue
        places |= {new: found[number].places[old] for old, new in side.columns.items()}
        for match in found[number].matches:
            if contribution := side.renamed(match.contribution):
                term = positions[number][match.term]
                same = matches.get((term, match.freq, match.length))
                matches[term, match.freq, match.length] = replace(
                    same or match,
                    term=term,
                    contribution=(same.contribution if same else {}) | contribution,
                    exact_length=match.exact_length or (same.exact_length if same else None),
                )
    number = next((number for number in found if found[number].title), next(iter(found)))
    shown = found[number]
    return replace(
        shown,
        matches=list(matches.values()),
        places=places,
        named=named,
        title_marks=_marks(shown.title_marks, positions[number]),
        excerpt_marks=_marks(shown.excerpt_marks, positions[number]),
    )


def _marks(marks: list[Mark] | None, positions: list[int]) -> list[Mark] | None:
    return marks and [replace(m, term=positions[m.term]) for m in marks if positions[m.term] >= 0]
