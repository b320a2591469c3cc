"""A hybrid search as a tree of legs, and Elasticsearch's ways to write one."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from reranker.cluster.plan import Json
from reranker.errors import InputError, LimitError, UnsupportedError
from reranker.limits import MAX_RANK
from reranker.stats.layout import Layout
from reranker.topk import fusion
from reranker.topk.fusion import Fusion

S = TypeVar("S")
Count = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0)]
_NORMALIZERS = {"none": fusion.unchanged, "minmax": fusion.minmax, "l2_norm": fusion.l2_norm}
_Normalizer = Literal["none", "minmax", "l2_norm"]


@dataclass(frozen=True, eq=False)
class Leg:
    """A search of its own: a body with a `query`, or with a `knn`."""

    body: Json
    name: str = ""


@dataclass(frozen=True, eq=False)
class Fused:
    """Legs and their fusion. `reach` says which of a leg's hits take part:

    index: its top `window`, and the fused list is cut there too.
    shard: its top `window` on each shard.
    all: every match of a query, and the top k of a knn. Only the top `window` is wanted.
    """

    parts: tuple["Leg | Fused", ...]
    fusion: Fusion
    words: str
    window: int
    reach: Literal["index", "shard", "all"] = "index"
    min_score: float | None = None

    def __post_init__(self) -> None:
        if self.window > MAX_RANK:
            raise LimitError(f"A fusion's window can be at most {MAX_RANK:,}.")

    @property
    def shape(self) -> Hashable:
        """What searches share that differ only in their legs."""
        inner = tuple(
            part.shape if isinstance(part, Fused) else (*part.body,) for part in self.parts
        )
        return self.fusion, self.reach, inner

    def pools(self, layout: Layout) -> int:
        """How many windows of each leg take part."""
        return layout.shards if self.reach == "shard" else 1

    def legs(self) -> Iterator[tuple[Leg, "Fused"]]:
        """Each leg however deep, with the fusion that takes its hits."""
        for part in self.parts:
            yield from part.legs() if isinstance(part, Fused) else [(part, self)]


class Options(Struct, forbid_unknown_fields=True, kw_only=True):
    """Part of a request, which `checked` reads."""


def checked(given: Any, shape: type[S], what: str) -> S:
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{what} is malformed: {error}.") from None


class _Part(Options):
    retriever: Json
    weight: Weight = 1.0
    normalizer: _Normalizer | None = None


class _Compound(Options):
    retrievers: Annotated[list[Json], Meta(min_length=1)]
    rank_window_size: Count | None = None
    filter: list[Json] | Json = msgspec.field(default_factory=list)
    min_score: float | None = None
    name: str = msgspec.field(default="", name="_name")


class _Rrf(_Compound):
    rank_constant: Count = 60


class _Linear(_Compound):
    normalizer: _Normalizer = "none"


def from_elasticsearch(body: Json, end: int) -> Fused:
    """A body with `retriever`, `knn` or `rank`, of which the top `end` is wanted."""
    if "retriever" in body:
        for key in body.keys() & {"query", "knn", "rank"}:
            raise InputError(f"A body has a {key} or a retriever, not both.")
        found = _retriever(body["retriever"], [], max(end, 10))
        return found if isinstance(found, Fused) else _summed([found], end)
    nearest = checked(_listed(body.get("knn", [])), list[Json], "knn")
    if "rank" in body:
        options = checked(body["rank"], dict[Literal["rrf"], Json], "rank").get("rrf", {})
        parts = [{"standard": {"query": body["query"]}}] if "query" in body else []
        parts += [{"knn": {"k": end} | knn} for knn in nearest]
        options = {key.replace("rank_w", "w"): value for key, value in options.items()}
        window = {"rank_window_size": options.pop("window_size", None)}  # its name until 8.15
        return _compound("rrf", options | window | {"retrievers": parts}, [], max(end, 10))
    legs = [Leg({"query": body["query"]})] if "query" in body else []
    return _summed([*legs, *(_knn({"k": body.get("size", 10)} | k, []) for k in nearest)], end)


def _summed(legs: list[Leg], end: int) -> Fused:
    if not legs:
        raise InputError("knn takes one search for nearest neighbours, or a list of them.")
    total = Fusion((fusion.unchanged,) * len(legs), (1.0,) * len(legs), fusion.weighted_sum)
    return Fused(tuple(legs), total, "the sum of the scores", end, "all")


def _retriever(given: Json, filters: list[Json], window: int) -> Leg | Fused:
    if len(given) != 1 or not isinstance(options := next(iter(given.values())), dict):
        raise InputError(f"A retriever is an object with one key, its kind, not {given!r:.80}.")
    (kind,) = given
    match kind:
        case "standard":
            return _standard(dict(options), filters)
        case "knn":
            return _knn(dict(options), filters)
        case "rrf" | "linear":
            return _compound(kind, options, filters, window)
    raise UnsupportedError(
        f"The retriever {kind!r} cannot be followed; standard, knn, rrf and linear can. "
        "Search with the retriever inside it."
    )


def _standard(body: Json, filters: list[Json]) -> Leg:
    if filters := [*_listed(body.pop("filter", [])), *filters]:
        must = {"must": body["query"]} if "query" in body else {}
        body["query"] = {"bool": must | {"filter": filters}}
    name = str(body.pop("_name", ""))
    return Leg({"query": {"match_all": {}}} | body, name)


def _knn(options: Json, filters: list[Json]) -> Leg:
    options["k"] = checked(options.get("k", 10), Count, "The k of a knn")
    if filters := [*_listed(options.pop("filter", [])), *filters]:
        options["filter"] = filters
    least = {"min_score": options.pop("min_score")} if "min_score" in options else {}
    return Leg({"knn": options} | least, str(options.pop("_name", "")))


def _compound(kind: str, given: Json, filters: list[Json], window: int) -> Fused:
    if "query" in given:
        raise UnsupportedError(
            f"The short form of {kind}, with query and fields, leaves its legs to the engine. "
            "Write them out under retrievers."
        )
    options = checked(given, _Rrf, kind) if kind == "rrf" else checked(given, _Linear, kind)
    window = options.rank_window_size or window
    parts = [
        checked(part if "retriever" in part else {"retriever": part}, _Part, f"A part of {kind}")
        for part in options.retrievers
    ]
    normalizers: list[fusion.Normalizer]
    if isinstance(options, _Rrf):
        normalizers = [fusion.ReciprocalRank(options.rank_constant)] * len(parts)
        words = f"reciprocal rank fusion with a constant of {options.rank_constant}"
    else:
        names = [part.normalizer or options.normalizer for part in parts]
        normalizers = [_NORMALIZERS[name] for name in names]
        words = f"a linear fusion (normalizer {', '.join(dict.fromkeys(names))})"
    filters = [*_listed(options.filter), *filters]
    return Fused(
        tuple(_retriever(part.retriever, filters, 10) for part in parts),
        Fusion(tuple(normalizers), tuple(part.weight for part in parts), fusion.weighted_sum),
        f"{words} of each leg's top {window:,}",
        window,
        min_score=options.min_score,
    )


def _listed(one_or_more: Any) -> list[Any]:
    return one_or_more if isinstance(one_or_more, list) else [one_or_more]
