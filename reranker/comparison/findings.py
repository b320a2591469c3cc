"""What a comparison concludes from its evidence. Sentences put terms and ids in backticks."""

from typing import Literal

from msgspec import Struct

from reranker.comparison.evidence import ENGINE, Change, Evidence

CauseCode = Literal[
    "shards",
    "saturated-loses",
    "saturated-gains",
    "saturated-flips",
    "reweighted",
    "negative-factor",
    "passed",
    "let-up",
    "tf-idf",
    "delta",
    "k1-b",
    "lengths",
    "counts",
    "stop-words",
    "unmatched",
    "one-sided",
    "field",
    "field-weight",
    "frequency",
    "length",
    "term-idf",
    "other-score",
    "absent",
    "unknown",
]
MoveKind = Literal["entered", "left", "up", "down"]


class Cause(Struct, frozen=True, gc=False):
    code: CauseCode
    column: str  # the step at which it acts
    text: str
    term: int | None = None  # position in QueryEvidence.terms of the term that decides it


class Move(Struct, frozen=True):
    """A document whose range of ranks in a column lies wholly apart from that in its baseline."""

    document: int  # position in QueryEvidence.documents
    id: str
    kind: MoveKind
    causes: list[Cause]  # the one that moves it furthest comes first


class Agreement(Struct, frozen=True):
    """How alike two top k's are, with ties settled in favour of agreement."""

    changed: bool
    overlap: float
    rbo: float
    tau: float


class Diff(Struct, frozen=True):
    """One query in one column, against that column's baseline."""

    agreement: Agreement
    moves: list[Move]  # named documents, then those that entered or left, then the rest
    term: int | None  # the term that decides the most movement


class Note(Struct, frozen=True):
    """Something that a reader needs in order to trust, or not to misread, the figures."""

    code: str
    text: str
    warning: bool = False


class QueryFindings(Struct, frozen=True):
    id: str
    diffs: dict[str, Diff]  # by column, as in Comparison.summaries
    notes: list[Note]


class Culprit(Struct, frozen=True):
    """A term, and the number of changed queries in which it decides the most movement."""

    term: str
    share: float
    saturated: bool
    engine_idf: float
    idf: float
    queries: int


class Step(Struct, frozen=True):
    """One part of the gap between a column and its baseline, measured against the part before."""

    column: str
    change: Change
    changed: int
    overlap: float
    moves: int  # of the column's moves, those that this step contributes most to


class Survival(Struct, frozen=True):
    """How much of what a column changes in the lexical legs' top k is left after fusion."""

    lexical_changed: int  # queries
    still_changed: int  # those of them whose fused top k changes too
    lexical_replaced: int  # documents that enter a top k
    fused_replaced: int  # can be more, since a leg's hits below k take part too


class Summary(Struct, frozen=True):
    """One column over all queries. The means are None when no query was compared."""

    queries: int
    changed: int
    changed_by_policy: int  # the same, leaving out what shards or another search do
    overlap: float | None
    rbo: float | None
    tau: float | None
    worst: list[int]  # positions of the changed queries, least alike first
    causes: dict[CauseCode, int]  # moves by their first cause, commonest first
    culprits: list[Culprit]
    steps: list[Step]  # empty when the column is one step from its baseline
    against: str = ENGINE  # its baseline
    survival: Survival | None = None  # over the hybrid queries


class Difference(Struct, frozen=True):
    """A column's measure less its baseline's, over the judged queries."""

    mean: float
    wins: int
    losses: int
    interval: tuple[float, float] | None  # None with a single query
    p: float | None
    significant: bool


class Effectiveness(Struct, frozen=True):
    """One column against the judgements."""

    means: dict[str, float]  # by measure
    per_query: dict[str, dict[str, float]]  # by measure, then by query id
    unjudged: float  # the share of its hits that have no judgement
    differences: dict[str, Difference]  # by measure; empty for the engine


class Evaluation(Struct, frozen=True):
    queries: int
    measures: dict[str, str]  # from our name to ir_measures': ndcg to nDCG@10
    columns: dict[str, Effectiveness]
    grades: dict[str, dict[str, int]]  # by query id, for the documents in the evidence
    method: str
    verdict: str
    best: str | None = None  # of the columns that could be shipped
    ship: bool = False  # whether that one is shown to be better than what there is


class Comparison(Struct, frozen=True):
    verdict: list[str]  # sentences: what to do, what changes, where, and because of which term
    summaries: dict[str, Summary]  # by column, after INDEX_WIDE if that differs from the engine
    evaluation: Evaluation | None
    notes: list[Note]
    worst: list[int]  # positions of all queries, least alike in any column first
    queries: list[QueryFindings]  # in the order of evidence.queries
    evidence: Evidence

    @property
    def policies(self) -> list[str]:
        """The columns that were asked for: policies, variants and runs."""
        return compared_names(self.evidence)

    @property
    def shown(self) -> list[str]:
        """The columns that stand side by side."""
        return [ENGINE, *self.summaries]

    def against(self, name: str) -> str:
        """The column that this one is measured from."""
        return self.summaries[name].against


def compared_names(evidence: Evidence) -> list[str]:
    derived = ("engine", "index-wide", "step")
    return [column.name for column in evidence.columns if column.kind not in derived]
