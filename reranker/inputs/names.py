"""Finding a column by its name, and reading ids and text from cells."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from reranker.errors import InputError

# The usual names of a column, in tiers. A name outranks those of later tiers; two columns of one
# tier are an ambiguity.
Names: TypeAlias = Sequence[str]

DOC_ID = "doc_id document_id docno corpus_id passage_id pid"
ITEM_ID = "product_id item_id article_id paper_id page_id asin sku"


def plain(name: str) -> str:
    """`Doc ID`, `doc_id` and `docId` are one name. `_id` is not `id`."""
    name = name.strip().casefold()
    return name if name == "_id" else re.sub(r"[\W_]+", "", name)


def vocabulary(*roles: Names) -> set[str]:
    return {plain(name) for tiers in roles for tier in tiers for name in tier.split()}


def find_column(columns: Iterable[str], names: Names, *, role: str, fix: str) -> str | None:
    columns = list(columns)
    for tier in names:
        wanted = vocabulary([tier])
        found = [column for column in columns if plain(column) in wanted]
        if len(found) > 1:
            raise InputError(f"{role} could be {listed(found, ' or ')}; {fix}")
        if found:
            return found[0]
    return None


def looks_like_id(name: str) -> bool:
    """`movie_id`, `Movie ID` and `movieId`, but not `valid`."""
    return bool(re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", name))


def listed(names: Iterable[str], separator: str = ", ") -> str:
    shown = [repr(name[:40]) for name in names]
    return separator.join(shown[:20]) + (f" and {len(shown) - 20} more" if shown[20:] else "")


def as_id(value: Any) -> str:
    """Raises ValueError for a value that has no one spelling."""
    if isinstance(value, str) and (text := value.strip()):
        return text
    if value is None or isinstance(value, str):
        raise ValueError("the id is missing")
    # pandas turns a column of integers into floats when one is missing.
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53):
        return str(int(value))
    raise ValueError(f"the id {str(value)[:40]} is not a string or a whole number; quote it")


def as_text(value: Any) -> str:
    """A list, such as a document's sentences, is joined by spaces."""
    if isinstance(value, str):
        return value
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, dict | list | bytes) for part in parts):
        raise ValueError("nested or binary data stands where text belongs")
    return " ".join(str(part) for part in parts if part is not None)
