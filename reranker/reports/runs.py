"""Opens what a variant's `run` names: `FILE`, or `FILE:COLUMN` for one of several."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reranker.comparison.evidence import ENGINE
from reranker.comparison.runs import ListedRun, SavedRun
from reranker.comparison.variant import RunLike
from reranker.errors import InputError, suggestion
from reranker.inputs.files import open_text
from reranker.inputs.json_rows import parse_json
from reranker.inputs.runs import as_ranks, read_trec
from reranker.reports import json_format
from reranker.scoring.policy import Policy


def open_run(
    name: str, run: RunLike, queries: Mapping[str, Any], size: int
) -> ListedRun | SavedRun:
    if not isinstance(run, str | os.PathLike):
        return ListedRun(name, "the given mapping", "", as_ranks(run, name), queries)
    path, column = _split(os.fspath(run))
    origin = Path(path).name
    with open_text(path) as file:
        text = "".join(iter(file.piece, "")) if file.start().startswith("{") else None
        tagged = {} if text else read_trec(file)
    if text and json_format.is_report(text.encode()):
        saved = json_format.parse(text.encode(), path).evidence
        if column not in [each.name for each in saved.columns]:
            with suppress(InputError):  # a policy can be written in several ways
                column = str(Policy.parse(column))
        return SavedRun(name, origin, column or ENGINE, saved, size)
    if text:
        tagged = {"": as_ranks(parse_json(text, path), path)}
    tag = column or (next(iter(tagged)) if len(tagged) == 1 else None)
    if tag is None or tag not in tagged:
        raise InputError(f"Name a run in {path}, as FILE:TAG.{suggestion(column, tagged)}")
    return ListedRun(name, origin, tag, tagged[tag], queries)


def _split(text: str) -> tuple[str, str]:
    """Both a path and a column's name may hold colons, so the file is the part that exists."""
    for end in [len(text), *(at for at, character in enumerate(text) if character == ":")]:
        if os.path.isfile(text[:end]):  # noqa: PTH113 (Path's raises for a name that is too long)
            return text[:end], text[end + 1 :]
    return text, ""
