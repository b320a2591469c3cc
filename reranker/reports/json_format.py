"""The JSON report: the whole comparison, from which every other format can be made."""

import json
import re

import msgspec
from msgspec.structs import replace

from reranker.comparison.evidence import INDEX_WIDE
from reranker.comparison.findings import Comparison, Note
from reranker.errors import InputError
from reranker.reports.text import UNICODE_CONTROLS

FORMAT = "reranker-comparison"
VERSION = 2

_CONTROLS = re.compile(f"[{UNICODE_CONTROLS}]")


class _Header(msgspec.Struct):
    format: str
    version: int


def render(comparison: Comparison) -> str:
    fields = {"format": FORMAT, "version": VERSION, **msgspec.structs.asdict(comparison)}
    try:
        text = msgspec.json.encode(fields).decode()
    except UnicodeEncodeError:
        # Engines store half an emoji where a title was cut through one. It is saved as "?".
        text = json.dumps(msgspec.to_builtins(fields), ensure_ascii=False)
        text = text.encode(errors="replace").decode()
    # JSON allows these as they are, but a terminal would act on them.
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def is_report(data: bytes) -> bool:
    return _header(data) is not None


def _header(data: bytes) -> _Header | None:
    try:
        header = msgspec.json.decode(data, type=_Header)
    except (ValueError, RecursionError):
        return None
    return header if header.format == FORMAT else None


def parse(data: bytes, source: str) -> Comparison:
    """Read a saved report. `source` names it in errors."""
    if (header := _header(data)) is None:
        raise InputError(
            f"{source} is not a whole JSON report. Save one with `reranker compare -o FILE.json`."
        )
    if header.version not in (1, VERSION):
        raise InputError(
            f"{source} has report format {header.version}, and this reranker reads formats "
            f"up to {VERSION}. Upgrade reranker, or run the comparison again."
        )
    try:
        comparison = msgspec.json.decode(data, type=Comparison)
        _check_references(comparison)
        if header.version == 1:
            comparison = _from_version_1(comparison)
    except (ValueError, LookupError, RecursionError) as error:
        raise InputError(f"{source} is damaged ({error}). Run the comparison again.") from error
    return comparison


def _from_version_1(old: Comparison) -> Comparison:
    """Format 1 measured policies against the per-shard order. Its evidence is analysed anew."""
    from reranker.comparison.analysis.analyse import findings

    sharded = INDEX_WIDE in old.summaries
    notes = [note for note in old.notes if note.warning]
    if sharded:
        said = " ".join([*old.verdict, *([old.evaluation.verdict] if old.evaluation else [])])
        text = f"As first saved, with what shards do counted towards each policy, it said: {said}"
        notes.append(Note("format-1", text))
    columns = [
        replace(column, change="tf-idf")
        if column.change == "idf" and column.name.partition("(")[0] == "tfidf"
        else column
        for column in old.evidence.columns
    ]
    return findings(replace(old.evidence, columns=columns), sharded, old.evaluation, notes)


def _check_references(comparison: Comparison) -> None:
    """Types cannot tell that someone has cut a query or a column from one part only."""
    evidence = comparison.evidence
    columns = {column.name for column in evidence.columns}
    ids = [query.id for query in evidence.queries]
    if ids != [query.id for query in comparison.queries] or len(ids) != len(comparison.worst):
        raise ValueError("its parts list different queries")
    if not {*comparison.policies} <= {*comparison.shown} <= columns:
        raise ValueError("its parts list different columns")
    for query in evidence.queries:
        listed = (position for top in query.top.values() for position in top)
        if query.top.keys() != columns or max(listed, default=-1) >= len(query.documents):
            raise ValueError(f"query {query.id!r} lacks a column or a document")
