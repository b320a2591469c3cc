"""The JSON report: the whole comparison, from which every other format can be made."""

import re

import msgspec

from reranker.comparison.findings import Comparison
from reranker.errors import InputError
from reranker.reports.text import UNICODE_CONTROLS

FORMAT = "reranker-comparison"
VERSION = 1

_CONTROLS = re.compile(f"[{UNICODE_CONTROLS}]")


class _Header(msgspec.Struct):
    format: str
    version: int


def render(comparison: Comparison) -> str:
    fields = {"format": FORMAT, "version": VERSION, **msgspec.structs.asdict(comparison)}
    text = msgspec.json.encode(fields).decode()
    # JSON allows these as they are, but a terminal would act on them.
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def parse(data: bytes, source: str) -> Comparison:
    """Read a saved report. `source` names it in errors."""
    foreign = f"{source} is not a whole JSON report. Save one with `reranker compare -o FILE.json`."
    try:
        header = msgspec.json.decode(data, type=_Header)
    except (ValueError, RecursionError) as error:
        raise InputError(foreign) from error
    if header.format != FORMAT:
        raise InputError(foreign)
    if header.version != VERSION:
        raise InputError(
            f"{source} has report format {header.version}, and this reranker reads format "
            f"{VERSION}. Upgrade reranker, or run the comparison again."
        )
    try:
        return msgspec.json.decode(data, type=Comparison)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is damaged ({error}). Run the comparison again.") from error
