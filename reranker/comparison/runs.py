"""Columns whose results are already there: an outside system's run, or a saved report's column."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from reranker.comparison.evidence import ENGINE, Column, Document, Evidence, Place, QueryEvidence
from reranker.comparison.merging import Side
from reranker.errors import InputError, suggestion
from reranker.inputs.joining import joined
from reranker.inputs.runs import Ranks


class ListedRun:
    """Ranks alone. A query that it leaves out has no hits, as evaluators have it."""

    def __init__(
        self, name: str, origin: str, tag: str, ranks: Ranks, queries: Mapping[str, Any]
    ) -> None:
        self.name, self.origin, self.tag = name, origin, tag
        # Our own runs percent-encode the white space in an id.
        decoded = {unquote(id_) if unquote(id_) in queries else id_: ranks[id_] for id_ in ranks}
        self.ranks = joined(queries, decoded)
        if not self.ranks.keys() & queries.keys():
            raise InputError(
                f"No query id in {origin}, such as {next(iter(ranks))[:40]!r}, is among the "
                f"queries', such as {next(iter(queries), '')[:40]!r}. Give them the same ids."
            )

    def column(self, baseline: str) -> Column:
        previous = ENGINE if self.tag == ENGINE else baseline
        return Column(self.name, "run", previous, "run", source=f"the run in {self.origin}")

    def side(self, id_: str, text: str) -> Side:
        documents = [
            Document("", document, "", "", [], {self.name: Place(None, rank)})
            for document, rank in self.ranks.get(id_, {}).items()
        ]
        top = {self.name: list(range(len(documents)))}
        query = QueryEvidence(id_, text, {}, [], documents, top)
        return Side(query, {self.name: self.name}, "unlisted")


class SavedRun:
    """A report's column, with the terms and ties that the report holds."""

    def __init__(self, name: str, origin: str, column: str, saved: Evidence, size: int) -> None:
        self.name, self.origin, self.saved_name = name, origin, column
        if column not in (names := [column.name for column in saved.columns]):
            raise InputError(f"{origin} has no column {column!r}.{suggestion(column, names)}")
        if saved.size < size:
            raise InputError(
                f"{origin} holds the top {saved.size:,}, not {size:,}. Pass --size {saved.size}."
            )
        self.queries = {query.id: query for query in saved.queries}
        self.lengths = {name: field.average_length for name, field in saved.fields.items()}

    def column(self, baseline: str) -> Column:
        """Like stands against like: a per-shard order against today's per-shard order."""
        previous = ENGINE if self.saved_name == ENGINE else baseline
        source = f"the column {self.saved_name} of {self.origin}"
        return Column(self.name, "saved", previous, "run", source=source)

    def side(self, id_: str, text: str) -> Side:
        query = self.queries.get(id_)
        if query is None:
            raise InputError(f"{self.origin} has no query with the id {id_!r}. Save it anew.")
        # DSL may well differ from the saved DSL, since that is what a gate is there to test.
        if query.text != text and "{" not in (query.text[:1], text[:1]):
            raise InputError(
                f"In {self.origin}, the query {id_!r} is {query.text[:60]!r}. Use the same queries."
            )
        return Side(query, {self.saved_name: self.name}, "unlisted", self.lengths)
