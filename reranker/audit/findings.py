"""What an audit finds."""

from msgspec import Struct

from reranker.scoring.policy_stats import MeanIdf


class ShardCount(Struct, frozen=True):
    index: str
    shard: int
    n: int
    N: int


class CommonTerm(Struct, frozen=True):
    text: str
    n: int
    share: float
    function_word: bool
    idf: dict[str, float]  # by policy
    shards: list[ShardCount]
    boilerplate: bool = False  # it is common only through text that the documents repeat


class Stray(Struct, frozen=True):
    index: str
    id: str
    title: str


class Topic(Struct, frozen=True):
    """A term that nearly every document should have, and the first few that lack it."""

    term: str
    lacking: int
    strays: list[Stray]


class FieldAudit(Struct, frozen=True):
    field: str
    documents: int
    average_length: float
    mean_idf: MeanIdf
    saturated: list[CommonTerm]
    split: list[CommonTerm]  # their raw IDF is negative on some shards and positive on others
    topics: list[Topic]
    advice: list[str]  # a point that concerns several fields stands with the first
    type: str = "text"
    copy_of: str | None = None  # an audited field that holds the same text


class Audit(Struct, frozen=True):
    index: str
    fields: list[FieldAudit]
    skipped: dict[str, str]  # the fields that could not be read, and why
    varied: list[str] = []  # keyword fields in which no value comes near half the documents

    @property
    def advice(self) -> list[str]:
        return [line for field in self.fields for line in field.advice]
