"""The engine's own answer, by rank and score alone, for a search that is not all BM25."""

from collections.abc import Sequence
from itertools import groupby

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.comparison.evidence import ENGINE, Column, Document, Missing, Place, QueryEvidence
from reranker.comparison.gather.excerpts import shown
from reranker.comparison.merging import Side
from reranker.query.body import Query, Search, as_json
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.documents import TITLES, fetched
from reranker.stats.snapshot import Snapshot

_BELOW_THE_TOP = 90  # further hits, to show ties at the cut and where other columns' hits stand


def plain_side(
    id_: str,
    text: str,
    query: Query,
    settings: Search,
    columns: Sequence[Column],
    snapshot: Snapshot,
) -> Plan[Side]:
    layout, size = snapshot.layout, settings.size
    if isinstance(query, str):
        query = {"match": {layout.text_field(settings.field): query}}
    is_clause = len(query) == 1 and not query.keys() & {"query", "retriever"}
    body = as_json({"query": query} if is_clause else query)
    depth = min(size + _BELOW_THE_TOP, layout.most_hits)
    asked = body | {"size": depth, "from": 0, "_source": False}
    lists = yield from together(
        [snapshot.hits(asked, index_wide=column.name != ENGINE) for column in columns]
    )
    places = {column.name: _places(hits) for column, hits in zip(columns, lists, strict=True)}
    keys = {key: None for listed in places.values() for key in listed}
    position = {key: at for at, key in enumerate(keys)}
    tops = {name: list(listed)[:size] for name, listed in places.items()}
    paths = [layout.fields[name].path for name in layout.text_fields()]
    paths = [path for path in dict.fromkeys(paths) if path not in TITLES]
    wanted = list({key for top in tops.values() for key in top})
    sources = yield from fetched(snapshot, wanted, None, {"_source": [*TITLES, *paths]})
    missing: Missing | None = "unlisted" if max(map(len, lists)) == depth else None
    documents = [
        Document(
            *key,
            *shown(sources.get(key, {}).get("_source"), paths, []),
            [],
            {name: of.get(key, Place(None, missing=missing)) for name, of in places.items()},
        )
        for key in keys
    ]
    top = {name: [position[key] for key in top] for name, top in tops.items()}
    evidence = QueryEvidence(id_, text, body.get("query", body), [], documents, top)
    return Side(evidence, {name: name for name in places}, missing)


def _places(hits: list[Json]) -> dict[Key, Place]:
    places: dict[Key, Place] = {}
    for _, group in groupby(
        enumerate(hits, 1), lambda pair: pair[1].get("sort", pair[1]["_score"])
    ):
        tied = list(group)
        tie = (tied[0][0], tied[-1][0]) if len(tied) > 1 else None
        places |= {key_of(hit): Place(hit["_score"], rank, tie) for rank, hit in tied}
    return places
