"""Reads a field's text back from `_source`, and has the engine tokenize it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from reranker.cluster.plan import Json, Plan, Request
from reranker.errors import UnsupportedError
from reranker.stats.layout import Field
from reranker.stats.snapshot import KEEP_ALIVE, Snapshot, freeing
from reranker.stats.term_vectors import Ask, Shard, term_vectors

TOKENS_PER_PAGE = 200_000
TITLES = ("title", "headline", "name", "subject")


def readable(snapshot: Snapshot, name: str, purpose: str) -> list[str]:
    """The paths of `_source` that hold the field's text."""
    fields = [index.fields[name] for index in snapshot.layout.indices if name in index.fields]
    if not fields:
        raise snapshot.layout.no_field(name)
    for field in fields:
        if field.type not in ("text", "keyword"):
            raise UnsupportedError(
                f"The field {name!r} is {field.type}, so we cannot read {purpose}. "
                "If it only selects documents, move its clause to a filter."
            )
        if field.nested or not field.in_source:
            why = "is nested" if field.nested else "has text that is not in _source"
            raise UnsupportedError(f"The field {name!r} {why}, so we cannot read {purpose}.")
    return sorted({path for field in fields for path in field.sources})


def page_size(snapshot: Snapshot, documents: int, tokens: int) -> int:
    """As many documents as make a moderate reply."""
    return min(
        max(TOKENS_PER_PAGE * documents // max(tokens, 1), 1), 4_000, snapshot.layout.most_hits
    )


def scroll(
    index: str, body: Json, handle: Callable[[list[Json]], Plan[None]], params: Json | None = None
) -> Plan[None]:
    """Hands every page of a search to `handle`."""
    params = {"scroll": KEEP_ALIVE} | (params or {})
    reply = yield Request("POST", "_search", index, {"sort": "_doc"} | body, params)

    def pages() -> Plan[None]:
        nonlocal reply
        while hits := reply["hits"]["hits"]:
            yield from handle(hits)
            more = {"scroll_id": reply["_scroll_id"], "scroll": KEEP_ALIVE}
            reply = yield Request("POST", "_search/scroll", body=more)

    yield from freeing(pages(), lambda: _closing(reply))


def _closing(reply: Json) -> Request | None:
    if "_scroll_id" not in reply:
        return None
    return Request("DELETE", "_search/scroll", body={"scroll_id": [reply["_scroll_id"]]})


def values_of(hit: Json, field: Field) -> list[Any]:
    return [value for path in field.sources for value in values_at(hit.get("_source"), path)]


def values_at(source: Any, path: str) -> Iterator[Any]:
    """The scalars at a dotted path, through lists and through keys that hold dots."""
    if isinstance(source, list):
        for item in source:
            yield from values_at(item, path)
    elif isinstance(source, dict):
        for key, value in source.items():
            if path == key or path.startswith(f"{key}."):
                yield from values_at(value, path[len(key) + 1 :])
    elif source is not None and not path:
        yield source


def title_of(source: Json | None, fallbacks: Sequence[str] = ("text",)) -> str:
    """A line that tells a reader which document this is."""
    values = (value for path in (*TITLES, *fallbacks) for value in values_at(source, path))
    return str(next(filter(None, values), ""))[:200]


def tokenized(
    snapshot: Snapshot, hits: Sequence[Json], name: str, *, positions: bool = False
) -> Plan[list[Json]]:
    """Each hit's terms in the field, as its index analyzed them."""
    asks = {}
    for at, hit in enumerate(hits):
        field = field_of(snapshot, hit["_index"], name)
        if field and (values := values_of(hit, field)):
            asks[at] = Ask(Shard(hit["_index"], 0, str(at)), field, values)
    vectors = yield from term_vectors(snapshot, list(asks.values()), positions=positions)
    found = dict(zip(asks, vectors, strict=True))
    return [found[at]["terms"] if at in found else {} for at in range(len(hits))]


def distinct_tokens(snapshot: Snapshot, hits: Sequence[Json], name: str) -> Plan[set[str]]:
    """The terms of all the hits. One large document costs far less than many small ones."""
    asks = []
    for index in snapshot.layout.indices:
        if field := index.fields.get(name):
            values = [
                v for hit in hits if hit["_index"] == index.name for v in values_of(hit, field)
            ]
            asks += [Ask(Shard(index.name, 0, "0"), field, values)] if values else []
    return {
        token for vector in (yield from term_vectors(snapshot, asks)) for token in vector["terms"]
    }


def field_of(snapshot: Snapshot, index: str, name: str) -> Field | None:
    return next((i.fields.get(name) for i in snapshot.layout.indices if i.name == index), None)
