"""Documents into an index, in order, through the client's bulk helper."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from reranker import limits
from reranker.cluster.mapping import Fields
from reranker.cluster.replies import from_exception, refusal
from reranker.errors import LimitError
from reranker.inputs.documents import Document
from reranker.inputs.files import Problem

BATCH_DOCUMENTS = 4000
BATCH_BYTES = 2 * 2**20
RETRIES = 8
FIRST_PAUSE_SECONDS = 0.25  # doubles with each retry, so that they span about a minute
_TIMEOUT_SECONDS = 300
_LONGEST_ID_BYTES = 512

_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass
class Batch:
    actions: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    places: dict[str, tuple[int, str]] = field(default_factory=dict)  # by id: position, and line
    faults: dict[int, Problem] = field(default_factory=dict)  # by position
    rows: int = 0

    @property
    def problems(self) -> list[Problem]:
        return [self.faults[position] for position in sorted(self.faults)]

    @property
    def indexed(self) -> int:
        return self.rows - len(self.faults)


def load(
    client: Any, alias: str, documents: Iterable[Document | Problem], fields: Fields
) -> Generator[Batch, None, None]:
    """Yields each batch once the engine has it.

    One request is in flight while the next is read, which keeps the documents in order.
    """
    with ThreadPoolExecutor(max_workers=1) as sender:
        sent: Future[Batch] | None = None
        for batch in _batches(documents, fields):
            done = sent and sent.result()
            sent = sender.submit(_send, client, alias, batch)
            if done:
                yield done
        if sent:
            yield sent.result()


def _batches(documents: Iterable[Document | Problem], fields: Fields) -> Iterator[Batch]:
    batch, size = Batch(), 0
    for document in documents:
        if isinstance(document, Problem):
            batch.faults[batch.rows] = document
        else:
            size += _add(batch, document, fields)
        batch.rows += 1
        if size >= BATCH_BYTES or batch.rows >= BATCH_DOCUMENTS:
            yield batch
            batch, size = Batch(), 0
    yield batch


def _add(batch: Batch, document: Document, fields: Fields) -> int:
    """Returns the bytes added."""
    where = document.where or f"the document {document.id[:40]!r}"
    try:
        source = _encode(fields.source(document))
        if not 0 < len(document.id.encode()) <= _LONGEST_ID_BYTES:
            raise ValueError(f"an id takes 1 to {_LONGEST_ID_BYTES} bytes")
        if document.id in batch.places:
            raise ValueError(_repeated(document.id))
    except UnicodeEncodeError:
        batch.faults[batch.rows] = Problem(where, "half of a surrogate pair is not text")
    except (ValueError, TypeError, RecursionError) as error:
        batch.faults[batch.rows] = Problem(where, str(error))
    else:
        if len(source) > limits.MAX_DOCUMENT_BYTES:
            limit = limits.MAX_DOCUMENT_BYTES >> 20
            raise LimitError(f"{where}: the document is past the limit of {limit} MiB; split it")
        # `create` makes the engine refuse a repeated id, so that we need not remember them all.
        batch.actions.append(({"create": {"_id": document.id}}, source.decode()))
        batch.places[document.id] = batch.rows, where
        return len(source)
    return 0


def _send(client: Any, alias: str, batch: Batch) -> Batch:
    send = _bulk_helper(client)
    try:
        refusals = list(
            send(
                batch.actions,
                index=alias,
                require_alias=True,  # or the engine would make anew an index that was removed
                chunk_size=BATCH_DOCUMENTS,
                expand_action_callback=lambda action: action,
                raise_on_error=False,
                yield_ok=False,
                max_retries=RETRIES,
                initial_backoff=FIRST_PAUSE_SECONDS,
                filter_path="items.*._id,items.*.status,items.*.error",
            )
        )
    except Exception as error:
        raise from_exception(error, alias) from error
    for _, item in refusals:
        position, where = batch.places[item["create"]["_id"]]
        batch.faults[position] = Problem(where, _reason(item["create"], alias))
    return batch


def _bulk_helper(client: Any) -> Any:
    if any(kind.__module__.startswith("opensearchpy") for kind in type(client).__mro__):
        import opensearchpy.helpers

        return partial(
            opensearchpy.helpers.streaming_bulk, client, request_timeout=_TIMEOUT_SECONDS
        )
    import elasticsearch.helpers

    if hasattr(client, "options"):  # from version 8
        client = client.options(request_timeout=_TIMEOUT_SECONDS)
    return partial(elasticsearch.helpers.streaming_bulk, client)


def _reason(item: dict[str, Any], alias: str) -> str:
    if item["status"] == 409:
        return _repeated(item["_id"])
    error = refusal(item["error"], item["status"], alias)
    if item["status"] != 400:  # the engine's trouble, which skipping documents would hide
        raise error
    return str(error).rstrip(".")


def _repeated(id_: str) -> str:
    return f"the id {id_[:60]!r} repeats an earlier document's"
