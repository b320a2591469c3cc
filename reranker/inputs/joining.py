"""Matching judgements to queries: by id, by an id that is padded with zeros, or by text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from reranker.errors import InputError

_Matches = dict[str, list[str]]  # the ids of the queries that each judged key stands for


class JudgementList(dict[str, dict[str, int]]):
    """Grades by query and document, with the queries' texts where the file has those too."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}


def joined(
    queries: Mapping[str, Any],
    judgements: Mapping[str, Mapping[str, int]],
    tell: Callable[[str], None] = lambda _: None,
) -> dict[str, dict[str, int]]:
    """The judgements under the queries' ids. Those that match no query keep their own."""
    if not isinstance(judgements, Mapping) or not all(
        isinstance(grades, Mapping) for grades in judgements.values()
    ):
        raise InputError("The judgements must map each query's id to its grades by document id.")
    judged = {str(key): dict(grades) for key, grades in judgements.items()}
    texts = judgements.texts if isinstance(judgements, JudgementList) else {}
    by_id = _match({key: key for key in judged}, {id_: id_ for id_ in queries}, _unpadded)
    asked = {id_: query for id_, query in queries.items() if isinstance(query, str)}
    by_text = _match(texts or {key: key for key in judged}, asked, _folded)
    # Ids that are only line numbers can coincide, so texts outrank the ids that they contradict.
    agreed = {key: ids for key, ids in by_id.items() if ids[0] in by_text.get(key, ())}
    use_text = len(by_text) > (2 * len(agreed) if texts else len(by_id))
    matches = by_text | agreed if use_text else by_id
    result: dict[str, dict[str, int]] = {}
    for key, ids in matches.items():
        for id_ in ids:
            if result.setdefault(id_, judged[key]) != judged[key]:
                raise InputError(
                    f"Two sets of judgements have the text of the query {id_[:40]!r}. "
                    "Give the queries the judgements' ids."
                )
    if moved := [key for key, ids in matches.items() if ids != [key]]:
        how = "their text" if use_text else f"taking {moved[0]!r} for {matches[moved[0]][0]!r}"
        tell(f"matched to the queries by {how}" + ("" if use_text else ", and so on"))
    for key in judged:
        if key not in matches:  # where its id is some other query's, it must not pass for that
            result[f"{key} ({texts.get(key, 'judged')})" if key in queries else key] = judged[key]
    return result


def _match(
    judged: Mapping[str, str], asked: Mapping[str, str], loosely: Callable[[str], str]
) -> _Matches:
    """Equal values match. Loosely equal ones do where each side has just one such spelling."""
    exact = _grouped((value, id_) for id_, value in asked.items())
    ours, theirs = (
        _grouped((loosely(value), value) for value in values)
        for values in (exact, dict.fromkeys(judged.values()))
    )
    matches = {}
    for key, value in judged.items():
        near = ours.get(loosely(value), [])
        if value in exact:
            matches[key] = exact[value]
        elif len(near) == len(theirs[loosely(value)]) == 1:
            matches[key] = exact[near[0]]
    return matches


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def _unpadded(id_: str) -> str:
    """`051` is `51`, and `MB007` is `MB7`. `1.05` is not `1.5`."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", id_)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
