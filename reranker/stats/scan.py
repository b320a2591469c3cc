"""The one scan of a field's text: it reads `_source`, and has the engine tokenize it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from reranker.cluster.plan import Json, Plan
from reranker.errors import UnsupportedError
from reranker.stats import analyzers
from reranker.stats.consistency import at_point_in_time
from reranker.stats.documents import values_at
from reranker.stats.index_cache import FieldStats
from reranker.stats.layout import Field
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import Ask, Shard, shards_of, term_vectors

TOKENS_PER_PAGE = 250_000


def readable(snapshot: Snapshot, name: str, purpose: str) -> list[str]:
    """The paths of `_source` that hold the field's text."""
    if name not in snapshot.layout.fields:
        raise UnsupportedError(f"No mapping lists the field {name!r}, so we cannot read {purpose}.")
    fields = [
        f for index in snapshot.layout.indices if (f := _field_of(snapshot, index.name, name))
    ]
    problem = "" if fields else f"is {snapshot.layout.fields[name].type}"
    for field in fields:
        if not field.in_source:
            problem = "has text that is not in _source"
        elif field.nested and field.engine_made:
            problem = "is made by the engine inside nested documents"
    if problem:
        raise UnsupportedError(f"The field {name!r} {problem}, so we cannot read {purpose}.")
    return sorted({path for field in fields for path in field.sources})


def scan(
    snapshot: Snapshot,
    query: Json,
    paths: list[str],
    totals: FieldStats,
    handle: Callable[[list[Json]], Plan[None]],
    tokens_per_page: int = TOKENS_PER_PAGE,
) -> Plan[None]:
    """Hands every document that matches to `handle`, in pages of a moderate size."""
    size = int(tokens_per_page / max(totals.average, 1))
    size = min(max(size, 1), 6_000, snapshot.layout.most_hits)
    body = {"query": query, "size": size, "_source": paths}

    # Not a scroll: some services have none, and with OpenSearch 3.5's k-NN plugin, clearing one
    # leaves the shard unable to read any source.
    pages = partial(Snapshot.each_page, body=body, handle=handle, index_wide=False)
    stable = snapshot.pit or snapshot.layout.numbered
    yield from pages(snapshot) if stable else at_point_in_time(replace(snapshot), pages)


def tokenized(
    snapshot: Snapshot, hits: Sequence[Json], name: str, *, places: bool = False
) -> Plan[list[Json]]:
    """Each hit's terms in a field that is not nested, as its index analyzed them."""
    asks = {}
    for at, hit in enumerate(hits):
        field = _field_of(snapshot, hit["_index"], name)
        if field and (values := _values_of(hit, field)):
            asks[at] = Ask(Shard(hit["_index"], 0, "0"), field, values)
    vectors = yield from term_vectors(snapshot, list(asks.values()), places=places)
    found = dict(zip(asks, vectors, strict=True))
    return [found[at]["terms"] if at in found else {} for at in range(len(hits))]


def distinct_tokens(
    snapshot: Snapshot, groups: Sequence[Sequence[Json]], name: str, *, counts: bool
) -> Plan[list[dict[str, int]]]:
    """The terms of each group of hits. Some that several groups have are in a last entry instead.

    Each has its n on one shard, if `counts` asks for that. A group goes to the engine as one large
    document, which costs far less than many small ones.
    """
    found: list[dict[str, int]] = [{} for _ in range(len(groups) + 1)]
    asks: list[tuple[int, Ask]] = []
    for index in snapshot.layout.indices:
        if not (field := _field_of(snapshot, index.name, name)):
            continue
        shard = (yield from shards_of(snapshot, index))[0] if counts else Shard(index.name, 0, "0")
        own = ([hit for hit in hits if hit["_index"] == index.name] for hits in groups)
        texts = [[_as_text(v) for hit in hits for v in _values_of(hit, field)] for hits in own]
        for at, some in enumerate(_each_word_once(texts) if _by_word(field) else texts):
            if not field.nested:
                asks += [(at, Ask(shard, field, some))] if some else []
            elif field.type == "keyword":
                found[at] |= dict.fromkeys(some, 0)
            else:
                asks += [(at, Ask(shard, field, text)) for text in set(some) if text.strip()]
    vectors = yield from term_vectors(snapshot, [ask for _, ask in asks], counts=counts)
    for (at, _), vector in zip(asks, vectors, strict=True):
        found[at] |= {token: term.get("doc_freq", 0) for token, term in vector["terms"].items()}
    return found


def _each_word_once(groups: list[list[str]]) -> list[list[str]]:
    """Each group's own words as one text, and then those that several have."""
    words = [set(" ".join(texts).split(" ")) for texts in groups]
    seen, shared = set[str](), set[str]()
    for some in words:
        shared |= seen & some
        seen |= some
    return [[" ".join(some)] if some else [] for some in (*(w - shared for w in words), shared)]


def _by_word(field: Field) -> bool:
    plain = field.type != "keyword" and not field.engine_made
    return plain and analyzers.takes_words_singly(field.analyzer, field.analysis)


def _as_text(value: Any) -> str:
    return str(value).lower() if type(value) is bool else str(value)


def _values_of(hit: Json, field: Field) -> list[Any]:
    return [value for path in field.sources for value in values_at(hit.get("_source"), path)]


def _field_of(snapshot: Snapshot, index: str, name: str) -> Field | None:
    field = next((i.fields.get(name) for i in snapshot.layout.indices if i.name == index), None)
    return field if field and field.has_terms else None
