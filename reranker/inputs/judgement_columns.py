"""Which columns of a table hold the query, the document and the grade."""

from collections.abc import Collection
from typing import NamedTuple

from reranker.errors import InputError
from reranker.inputs.names import (
    DOC_ID,
    ITEM_ID,
    Names,
    find_column,
    listed,
    looks_like_id,
    plain,
    vocabulary,
)

JUDGED_QUERY_ID = ("query_id qid q_id topic_id", "topic")
_QUERY_TEXT = ("query query_text", "search_term keyword keywords question")
_DOCUMENT = (f"{DOC_ID} did", ITEM_ID)
_VAGUE_DOCUMENT = ("doc document", "_id id")  # these may as well be the text, or the row's own id
_GRADE = (
    "relevance rel grade rating judgement judgment label esci_label gain",
    "score",
    "relevant",
)
JUDGEMENT_COLUMNS = vocabulary(JUDGED_QUERY_ID, _QUERY_TEXT, _DOCUMENT, _VAGUE_DOCUMENT, _GRADE)
_NEVER_DOCUMENT = vocabulary(["iteration iter q0 _index title text note notes comment comments"])


class JudgementColumns(NamedTuple):
    query: str  # its id or, with no such column, its text
    by_text: bool
    text: str | None  # the query's, where it stands beside an id
    document: str
    grade: str
    by_assessment: bool  # a row is one judge's view, so a pair may come again


def rates_documents(columns: Collection[str]) -> bool:
    names = set(map(plain, columns))
    return bool(names & vocabulary(_DOCUMENT) and names & vocabulary(_GRADE))


def choose(columns: Collection[str], file: str) -> JudgementColumns:
    def find(names: Names, role: str) -> str | None:
        return find_column(columns, names, role=f"{file}: the {role}", fix="rename one")

    def missing(role: str) -> InputError:
        return InputError(f"{file}: none of {listed(columns)} is the {role}; name one `{role}`")

    names = set(map(plain, columns))
    if {"rank", "score"} <= names:
        raise InputError(f"{file} has ranks and scores, so it is a run; give the judgements")
    id_, text = find(JUDGED_QUERY_ID, "query_id"), find(_QUERY_TEXT, "query")
    if (query := id_ or text) is None:
        raise missing("query_id")
    if (grade := find(_GRADE, "relevance")) is None:
        raise missing("relevance")
    document = find(_DOCUMENT, "doc_id")
    if document is None:
        rest = [
            c for c in columns if c not in (id_, text, grade) and plain(c) not in _NEVER_DOCUMENT
        ]
        document = find(_VAGUE_DOCUMENT, "doc_id") or next(filter(looks_like_id, rest), None)
        if document is None:
            raise missing("doc_id")
        if len(rest) > 1:
            raise InputError(
                f"{file}: the document could be {listed(rest, ' or ')}; name it `doc_id`"
            )
    others = names - {plain(document)}
    by_assessment = not others.isdisjoint(["id", "exampleid", "unrateable", "judge", "assessor"])
    return JudgementColumns(query, not id_, text if id_ else None, document, grade, by_assessment)
