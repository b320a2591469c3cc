"""A document, and which columns of a row make it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from reranker.errors import InputError, suggestion
from reranker.inputs.files import Problem, Row, Rows
from reranker.inputs.names import (
    DOC_ID,
    ITEM_ID,
    as_id,
    as_text,
    find_column,
    listed,
    looks_like_id,
    plain,
    vocabulary,
)

T = TypeVar("T")

ID = ("_id", f"id {DOC_ID}", "uid cord_uid pmid uuid", ITEM_ID)
TITLE = ("title", "headline heading subject", "product_title product_name")
TEXT = (
    "text",
    "contents content body abstract description passage document article full_text "
    "sentences sentence paragraph",
    "summary snippet",
    "product_description",
)


class Document(Struct, frozen=True):
    id: str
    text: str  # without the title
    title: str = ""
    extra: dict[str, Any] = {}  # the other columns
    where: str = ""  # its file and line


DocumentLike: TypeAlias = Document | Mapping[str, Any] | str


@dataclass(frozen=True)
class Columns:
    """The columns that the user names. Those left out are chosen by their names."""

    id: str | None = None  # "" numbers the rows
    title: str | None = None  # "" takes none
    text: Sequence[str] = ()  # several are joined by spaces
    keep: Sequence[str] = ()  # stay among the other columns, even when taken as title or text

    @property
    def known(self) -> set[str]:
        """The names by which a header is recognised."""
        return vocabulary(ID, TITLE, TEXT) | {
            plain(name) for name in (self.id, self.title, *self.text, *self.keep) if name
        }


@dataclass(frozen=True)
class Choice:
    """The columns that one file's documents are made from."""

    id: str | None
    title: str | None
    text: list[str]
    other: list[str]

    def __str__(self) -> str:
        parts = [
            f"id = {listed([self.id]) if self.id else 'the row number'}",
            f"title = {listed([self.title]) if self.title else 'none'}",
            f"text = {listed(self.text, ' + ') or 'the title alone'}",
        ]
        return ", ".join(parts) + (f"; also kept: {listed(self.other)}" if self.other else "")


def choose(columns: Sequence[str], given: Columns, sample: Sequence[Row] = ()) -> Choice:
    id_, title = (name and _existing(name, columns) for name in (given.id, given.title))
    text = [_existing(name, columns) for name in given.text]
    for name in given.keep:
        if name not in columns:
            raise _no_column(name, columns)

    def free() -> list[str]:
        return [name for name in columns if name not in (id_, title, *text)]

    if id_ is None:
        id_ = find_column(free(), ID, role="the id", fix="name it with --id-column")
        id_ = id_ or _unusual_id(free(), sample)
    if title is None:
        title = find_column(free(), TITLE, role="the title", fix="name it with --title-column")
    if not text:
        fix = "name one or more with --text-column"
        if found := find_column(free(), TEXT, role="the text", fix=fix):
            text = [found]
        elif len(free()) == 1 and id_ and not title:
            text = free()
        elif free() or not title:
            if given.known.isdisjoint(map(plain, columns)):  # they may be a first document
                fix = f"add a header such as `id,text`, or if those are the column names, {fix}"
            raise InputError(f"none of {listed(columns)} is clearly the text; {fix}")
    return Choice(id_ or None, title or None, text, free())


def _unusual_id(columns: Sequence[str], sample: Sequence[Row]) -> str | None:
    """A name such as `movie_id` is the id where it leads the row and no value repeats.

    Further along it may as well point to something else, and row numbers would match the wrong
    judgements, so the user is asked.
    """
    found = [
        name
        for name in filter(looks_like_id, columns)
        if len({str(row.cells.get(name)) for row in sample} - {"", "None"}) == len(sample) > 0
    ]
    if found and found[0] != columns[0]:
        raise InputError(
            f"the id could be {listed(found, ' or ')}; name it with --id-column, "
            "or number the rows with --id-column ''"
        )
    return found[0] if found else None


def documents_of(
    name: str,
    rows: Rows,
    given: Columns,
    numbers: Iterator[int],
    announce: Callable[[str, Choice], None] | None = None,
) -> Iterator[Document | Problem]:
    """Chooses the columns from the first rows, then makes a document of each row.

    With nobody to `announce` the choice to, only the usual names count.
    """
    first, rows = look_ahead(rows)
    sample = [row for row in first if isinstance(row, Row)]
    seen = dict.fromkeys(key for row in sample for key in row.cells)
    if not seen:
        raise InputError(str(first[0]) if first and isinstance(first[0], Problem) else _empty(name))
    try:
        choice = choose(list(seen), given, sample if announce else ())
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if announce:
        announce(name, choice)
    # JSON rows may leave out an empty title, so the first title can come late.
    title = choice.title or ("title" if given.title is None and "title" not in seen else None)
    content = {title, *choice.text}
    taken = {choice.id, *content} - set(given.keep)
    for row, number in zip(rows, numbers, strict=False):
        if isinstance(row, Problem):
            yield row
            continue
        cells = row.cells
        try:
            if content.isdisjoint(cells):
                raise ValueError(f"the row has no {listed(choice.text or [str(title)], ' or ')}")
            yield Document(
                as_id(cells.get(choice.id)) if choice.id else str(number),
                " ".join(filter(None, [as_text(cells.get(column)) for column in choice.text])),
                as_text(cells.get(title, "")) if title else "",
                {key: value for key, value in cells.items() if key not in taken},
                row.where,
            )
        except ValueError as error:
            yield Problem(row.where, str(error))


def as_documents(items: Iterable[DocumentLike | Problem]) -> Iterator[Document | Problem]:
    """Documents as they are, or from plain texts and mappings with the usual column names."""
    if isinstance(items, str | Mapping):
        raise InputError("give the documents as a list of texts, mappings or Documents")
    first, rest = look_ahead(iter(items))
    if all(isinstance(item, Document | Problem) for item in first):
        return rest  # type: ignore[return-value]
    rows = (_as_row(item, f"document {number}") for number, item in enumerate(rest, 1))
    return documents_of("the documents", rows, Columns(), count(1))


def look_ahead(items: Iterator[T]) -> tuple[list[T], Iterator[T]]:
    """The first 200 items or megabyte, and all the items again."""
    first: list[T] = []
    size = 0
    for item in items:
        first.append(item)
        size += len(repr(item))
        if len(first) == 200 or size > 2**20:
            break
    return first, chain(first, items)


def _as_row(item: object, where: str) -> Row | Problem:
    if isinstance(item, Mapping):
        return Row(where, {str(key): value for key, value in item.items()})
    if isinstance(item, str):
        return Row(where, {"text": item})
    return Problem(where, f"a {type(item).__name__} among texts or mappings")


def _existing(name: str, columns: Sequence[str]) -> str:
    alike = [column for column in columns if plain(column) == plain(name)]
    if name in columns or len(alike) == 1:
        return name if name in columns else alike[0]
    raise _no_column(name, columns)


def _no_column(name: str, columns: Sequence[str]) -> InputError:
    return InputError(f"no column is named {name!r}.{suggestion(name, columns)}")


def _empty(name: str) -> str:
    return f"{name} holds no documents"
