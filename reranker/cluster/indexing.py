"""Builds an index aside, then gives it its name in one step.

The name is an alias of `NAME-v<8 hex digits>`. Until the swap, that index has only the alias
`NAME-v<digits>-unfinished`, by which a later run knows what a killed one left.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from typing import Any

from msgspec import Struct

from reranker.cluster import bulk
from reranker.cluster.analyzers import ANALYZERS, analysis_settings
from reranker.cluster.mapping import Fields
from reranker.cluster.plan import Json, Request
from reranker.cluster.transport import Transport
from reranker.errors import EngineError, InputError, UnsupportedError, suggestion
from reranker.inputs.documents import Document, DocumentLike, as_documents, look_ahead
from reranker.inputs.files import Problem

_NAME = re.compile(r'(?![-_+.])[^\\/*?"<>|,#:\s]+')
_REFUSED_SETTING = re.compile(r"merge\.policy|serverless")
_LONGEST_NAME_BYTES = 255 - len("-v01234567-unfinished")

# Ties come back in index order, which only a policy that merges neighbouring segments keeps.
# OpenSearch and Elasticsearch name it differently, and older versions have none.
_MERGING_IN_ORDER: list[Json] = [
    {"index.merge.policy": "log_byte_size"},
    {"index.merge.policy.type": "time_based"},
    {},
]


class Indexed(Struct, frozen=True):
    index: str
    documents: int
    skipped: int
    replaced: bool
    unindexed: dict[str, int]  # by column: the documents that keep it, but cannot be filtered on it


def index_documents(
    client: Any,
    name: str,
    documents: Iterable[DocumentLike | Problem],
    *,
    analyzer: str = "standard",
    shards: int = 1,
    replace: bool = False,
    text_fields: Sequence[str] = (),
    on_problem: Callable[[Problem], None] | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Indexed:
    """Indexes texts, mappings or `read_corpus` output, ready to search when this returns.

    A broken row, a repeated id or a rejected document is an error, unless `on_problem` is given:
    then it is told of each, and the rest are indexed. `on_progress` is told the count so far.
    After any error, the cluster is as it was.
    """
    _check_name(name)
    if shards < 1:
        raise InputError(f"an index needs at least one shard, not {shards}")
    transport = Transport(client)
    fields = Fields(analyzer, text_fields)
    _vacate(transport, name, replace)  # refuses before the work, not after
    first, stream = look_ahead(as_documents(documents))
    mappings = fields.mappings(item for item in first if isinstance(item, Document))
    build = f"{name}-v{secrets.token_hex(4)}"
    unfinished = f"{build}-unfinished"
    indexed = skipped = 0
    try:
        _create(transport, build, unfinished, analyzer, shards, mappings)
        _check_refresh(transport, build)
        with closing(bulk.load(client, unfinished, stream, fields)) as batches:
            for batch in batches:
                for problem in batch.problems:
                    if on_problem is None:
                        raise InputError(f"{problem}; fix it, or leave it out with --skip-bad")
                    on_problem(problem)
                indexed, skipped = indexed + batch.indexed, skipped + len(batch.problems)
                on_progress(indexed)
        if skipped and not indexed:
            raise InputError("every row was skipped, so nothing was indexed")
        _finish(transport, build, indexed)
        old = _vacate(transport, name, replace)
        if old and not indexed:
            raise InputError(f"{name!r} is kept, as there is nothing to replace it with")
        swap = [
            *old,
            *({"remove_index": {"index": i}} for i in _unfinished(transport, name) if i != build),
            {"remove": {"index": build, "alias": unfinished}},
            {"add": {"index": build, "alias": name}},
        ]
        transport.send(Request("POST", "_aliases", body={"actions": swap}))
    except BaseException as error:
        # Ctrl-C can come just after the swap, when the new index is the only one.
        with suppress(EngineError):
            if build in _unfinished(transport, name):
                transport.send(Request("DELETE", "", build))
        if isinstance(error, EngineError) and error.status == 404 and _lost(transport, name, build):
            raise EngineError(
                f"Another run replaced the index {name!r} first, and removed this one's "
                "unfinished work. Run it again if you want these documents."
            ) from error
        raise
    return Indexed(name, indexed, skipped, bool(old), fields.unindexed)


def delete_index(client: Any, name: str) -> None:
    """Removes what `index_documents` made under `name`, if anything."""
    _check_name(name)
    transport = Transport(client)
    if actions := _vacate(transport, name, replace=True):
        transport.send(Request("POST", "_aliases", body={"actions": actions}))


def _check_name(name: str) -> None:
    usable = _NAME.fullmatch(name) and name.isprintable() and name == name.lower()
    if not usable or len(name.encode()) > _LONGEST_NAME_BYTES:
        raise InputError(
            f"{name[:60]!r} cannot name an index; use lower-case letters, digits, - and _, "
            f"start with a letter or digit, and keep it under {_LONGEST_NAME_BYTES} bytes"
        )


def _vacate(transport: Transport, name: str, replace: bool) -> list[Json]:
    """The alias actions that free `name`. Indices behind someone else's alias are kept."""
    holders = transport.send(Request("GET", "_alias", name, params={"ignore_unavailable": "true"}))
    if holders and not replace:
        raise InputError(f"the index {name!r} exists; choose another name, or pass --replace")
    return [
        {"remove_index": {"index": index}}
        if index == name or (_is_build(index, name) and [*entry["aliases"]] == [name])
        else {"remove": {"index": index, "alias": name}}
        for index, entry in holders.items()
    ]


def _unfinished(transport: Transport, name: str) -> list[str]:
    found = transport.send(Request("GET", "_alias", f"{name}-v*"))
    return [
        index
        for index, entry in found.items()
        if _is_build(index, name) and [*entry["aliases"]] == [f"{index}-unfinished"]
    ]


def _lost(transport: Transport, name: str, build: str) -> bool:
    """Whether another run's index has the name."""
    holders = transport.send(Request("GET", "_alias", name, params={"ignore_unavailable": "true"}))
    return any(index != build and _is_build(index, name) for index in holders)


def _is_build(index: str, name: str) -> bool:
    return bool(re.fullmatch(re.escape(name) + "-v[0-9a-f]{8}", index))


def _create(
    transport: Transport, build: str, alias: str, analyzer: str, shards: int, mappings: Json
) -> None:
    settings = {"refresh_interval": "-1", "analysis": analysis_settings(analyzer)}
    sharding = {"number_of_shards": shards, "number_of_replicas": 0}
    # A serverless service chooses shards and merges itself, and refuses to be told.
    for storage in [*(sharding | merging for merging in _MERGING_IN_ORDER), {}]:
        body = {"settings": settings | storage, "mappings": mappings, "aliases": {alias: {}}}
        try:
            transport.send(Request("PUT", "", build, body))
            return
        except EngineError as error:
            if f"analyzer [{analyzer}]" in str(error).lower():
                names = ["standard", "english", "german", "french", "russian", "cjk", *ANALYZERS]
                hint = suggestion(analyzer, names)
                raise InputError(f"there is no analyzer named {analyzer!r}.{hint}") from error
            if storage == sharding and shards > 1:
                raise
            if not (storage and _REFUSED_SETTING.search(str(error))):
                raise


def _check_refresh(transport: Transport, build: str) -> None:
    try:
        transport.send(Request("POST", "_refresh", build))
    except EngineError as error:
        if error.status == 404 and error.kind != "index_not_found_exception":
            raise UnsupportedError(
                "This service has no _refresh, so we cannot tell when an index is ready. "
                "Load the documents with its own tools."
            ) from error
        raise


def _finish(transport: Transport, build: str, expected: int) -> None:
    transport.send(Request("PUT", "_settings", build, {"refresh_interval": None}))
    transport.send(Request("POST", "_refresh", build))
    try:
        count = transport.send(Request("GET", "_count", build))["count"]
    except EngineError as error:
        if error.status != 403:
            raise
        return  # a role that only writes; the engine has acknowledged each document anyway
    if count != expected:
        raise EngineError(f"the engine holds {count:,} of {expected:,} documents; index them again")
