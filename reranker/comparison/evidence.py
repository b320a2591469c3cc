"""What a comparison learns from the engine. All else in a report is derived from it."""

from typing import Any, Literal

from msgspec import Struct

ENGINE = "engine"
INDEX_WIDE = "index-wide"

# What sets a column apart from the one before: the search itself, or how its matches are scored.
SearchChange = Literal["index", "template", "tokens", "run"]
FormulaChange = Literal["idf", "tf-idf", "delta", "k1-b"]
Change = Literal[
    SearchChange, FormulaChange, "none", "shards", "lengths", "counts", "stop-words", "unmatched"
]
Kind = Literal["engine", "index-wide", "step", "policy", "variant", "run", "saved"]
Missing = Literal["absent", "unlisted"]


class Column(Struct, frozen=True):
    """One way to order the documents.

    The first is ENGINE, the native order. INDEX_WIDE, `lucene` on index-wide statistics, follows
    when the index has several shards. A policy or a variant that makes several changes is reached
    in steps, one change each. A `run` is an outside system's, and `saved` is from a report.
    """

    name: str
    kind: Kind
    previous: str | None  # the column that this one differs from by `change`
    change: Change
    preset: bool = False  # stands for a library, on the assumption of the index's tokens
    source: str = ""  # in words: the index, template or file, when it is not the base's


class Term(Struct, frozen=True):
    """A scoring term of a query, with index-wide counts."""

    field: str
    text: str  # a token; for a phrase or a synonym group, the engine's text for it
    n: int
    N: int
    idf: dict[str, float]  # by column, for those that search for it
    average_length: float | None = None  # of its field, when columns come from several searches


class Match(Struct, frozen=True, gc=False):
    """A term in one document."""

    term: int  # position in QueryEvidence.terms
    freq: float
    length: float  # as the engine stores it
    contribution: dict[str, float]  # by column that has this match; 0 when it loses a dis_max
    exact_length: int | None = None  # when a column uses it
    shard_counts: tuple[int, int] | None = None  # n and N on its shard, when not index-wide


class Place(Struct, frozen=True, gc=False):
    """A document's standing in one column."""

    score: float | None  # None: it does not match, or only ranks are known
    rank: int | None = None  # from 1; None: it does not match, or is somewhere below the top k
    tie: tuple[int, int] | None = None  # first and last rank of those with this score, if several
    missing: Missing | None = None  # not in the column's index, or not in all that it lists


class Mark(Struct, frozen=True, array_like=True, gc=False):
    """A stretch of shown text that the engine's analyzer turns into a term that matched."""

    start: int  # in characters
    end: int
    term: int  # position in QueryEvidence.terms


class Document(Struct, frozen=True):
    """A document that is in some column's top k, or that the user named."""

    index: str
    id: str
    title: str
    excerpt: str
    matches: list[Match]
    places: dict[str, Place]  # by column; a score less its matches' contributions is not BM25
    factor: float = 1.0  # what function_score or boosting multiplies its term scores by
    named: bool = False
    title_marks: list[Mark] | None = None  # None: the engine was not asked, or would not say
    excerpt_marks: list[Mark] | None = None
    legs: dict[str, list[Place]] = {}  # of a hybrid query, by column: its place in each leg


class Leg(Struct, frozen=True):
    """One of the searches that a hybrid query fuses."""

    name: str
    lexical: bool  # only these follow the policy
    top: dict[str, list[tuple[str, str]]]  # by column: the index and id of its own top k


class Hybrid(Struct, frozen=True):
    fusion: str  # in words
    proved: bool  # the engine can fuse these legs itself, and our fusion reproduced its result
    legs: list[Leg]


class QueryEvidence(Struct, frozen=True):
    id: str
    text: str  # what the user typed, or the DSL as compact JSON
    query: dict[str, Any]
    terms: list[Term]
    documents: list[Document]
    top: dict[str, list[int]]  # by column: positions in `documents`, best first
    window: int | None = None  # set when only so many of the engine's hits were reranked
    provable: bool = True  # False where some shards are missing from a count
    hybrid: Hybrid | None = None  # then places are fused, and matches make up the lexical score


class Failure(Struct, frozen=True):
    """A query that could not be compared."""

    id: str
    text: str
    error: str


class FieldStatistics(Struct, frozen=True):
    documents: int
    average_length: float
    mean_idf: float | None = None  # of the whole vocabulary, when a policy needed it
    mean_idf_exact: bool | None = None
    type: str = "text"  # in the mapping


class Curve(Struct, frozen=True):
    """A policy's IDF in one field, sampled for drawing."""

    column: str
    field: str
    points: list[tuple[float, float]]  # (share of documents that hold a term, IDF)


class Evidence(Struct, frozen=True):
    engine: str  # such as "OpenSearch 3.5.0"
    index: str
    shards: int
    size: int  # k
    columns: list[Column]
    fields: dict[str, FieldStatistics]
    curves: list[Curve]
    queries: list[QueryEvidence]
    failures: list[Failure]
    settings: dict[str, Any]  # such as the budget and the window
    absent: list[str] = []  # judged or named ids that the index does not hold
