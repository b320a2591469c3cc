"""OpenSearch's `hybrid` query, whose fusion is in a search pipeline."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from reranker.cluster.plan import Json
from reranker.errors import InputError, UnsupportedError
from reranker.topk import fusion
from reranker.topk.fusion import Bound, Fusion
from reranker.topk.retrievers import Count, Fused, Leg, Options, Weight, checked

_COMBINERS = {
    "arithmetic_mean": fusion.arithmetic_mean,
    "geometric_mean": fusion.geometric_mean,
    "harmonic_mean": fusion.harmonic_mean,
    "rrf": fusion.weighted_sum,
}
_HARMLESS = {"hybrid_score_explanation", "neural_query_enricher"}  # they change no score
_FILTERS_FIRST = ("knn", "neural")  # their k nearest are chosen from what passes a filter


class _Hybrid(Options):
    queries: Annotated[list[Json], Meta(min_length=1, max_length=5)]
    filter: Json | None = None
    pagination_depth: Count | None = None
    name: str = field(default="", name="_name")


class _Bound(Options):
    mode: Literal["apply", "clip", "ignore"] = "apply"
    min_score: float = 0.0
    max_score: float = 1.0


class _Parameters(Options):
    weights: tuple[Weight, ...] = ()
    lower_bounds: tuple[_Bound, ...] = ()
    upper_bounds: tuple[_Bound, ...] = ()
    rank_constant: Count = 60


class _Normalization(Options):
    technique: Literal["min_max", "l2", "z_score"] = "min_max"
    parameters: _Parameters = field(default_factory=_Parameters)


class _Combination(Options):
    technique: Literal["arithmetic_mean", "geometric_mean", "harmonic_mean", "rrf"] | None = None
    rank_constant: Count | None = None
    parameters: _Parameters = field(default_factory=_Parameters)


class _Processor(Struct):
    normalization: _Normalization = field(default_factory=_Normalization)
    combination: _Combination = field(default_factory=_Combination)


class _Pipeline(Struct):
    request_processors: list[dict[str, Any]] = []
    phase_results_processors: list[dict[str, _Processor]] = []
    response_processors: list[dict[str, Any]] = []


def from_opensearch(query: Any, definition: Any, end: int) -> Fused:
    """`query` is what stands under `hybrid`, and `definition` is the pipeline's."""
    hybrid = checked(query, _Hybrid, "hybrid")
    pipeline = checked(definition, _Pipeline, "The search pipeline")
    for processor in [*pipeline.request_processors, *pipeline.response_processors]:
        for kind in processor.keys() - _HARMLESS:
            raise UnsupportedError(
                f"The search pipeline's {kind} processor changes the search in a way that "
                "cannot be followed. Give a pipeline with just the fusion."
            )
    processors = [pair for each in pipeline.phase_results_processors for pair in each.items()]
    if [kind for kind, _ in processors] not in (
        ["normalization-processor"],
        ["score-ranker-processor"],
    ):
        raise InputError(
            "A hybrid query needs a search pipeline with one normalization-processor or "
            "score-ranker-processor. Give its name or its definition as search_pipeline."
        )
    fused, words = _fusion(*processors[0], len(hybrid.queries))
    depth = hybrid.pagination_depth or end
    before = {"request_processors": pipeline.request_processors}
    rest = {"search_pipeline": before} if pipeline.request_processors else {}
    legs = tuple(Leg({"query": _filtered(q, hybrid.filter)} | rest) for q in hybrid.queries)
    return Fused(legs, fused, f"{words} of each leg's top {depth:,} a shard", depth, "shard")


def _fusion(kind: str, processor: _Processor, legs: int) -> tuple[Fusion, str]:
    normalization, combination = processor.normalization, processor.combination
    weights = _for_each_leg(combination.parameters.weights, 1.0, legs, "weights")
    normalizers: list[fusion.Normalizer]
    if kind == "score-ranker-processor":
        constant = combination.rank_constant or combination.parameters.rank_constant
        normalizers = [fusion.ReciprocalRank(constant, decimals=10)] * legs
        words = f"reciprocal rank fusion with a constant of {constant}"
        return Fusion(tuple(normalizers), weights, fusion.weighted_sum), words
    if normalization.technique == "min_max":
        bounds = normalization.parameters
        lower = [Bound(bound.mode, bound.min_score) for bound in bounds.lower_bounds]
        upper = [Bound(bound.mode, bound.max_score) for bound in bounds.upper_bounds]
        both = (_for_each_leg(some, fusion.NO_BOUND, legs, "bounds") for some in (lower, upper))
        normalizers = [*map(fusion.MinMax, *both)]
    else:
        normalizers = [fusion.l2 if normalization.technique == "l2" else fusion.z_score] * legs
    mean = combination.technique or "arithmetic_mean"
    words = f"the {mean.replace('_', ' ')}, after {normalization.technique},"
    return Fusion(tuple(normalizers), weights, _COMBINERS[mean]), words


def _for_each_leg(given: Sequence[Any], default: Any, legs: int, what: str) -> tuple[Any, ...]:
    if len(given) not in (0, legs):
        raise InputError(f"The search pipeline has {len(given)} {what} for {legs} hybrid queries.")
    return tuple(given or [default] * legs)


def _filtered(query: Json, passing: Json | None) -> Json:
    """The hybrid query's filter goes into each leg, where the engine puts it."""
    if not passing:
        return query
    match list(query.items()):
        case [("bool", dict(roles))]:
            own = roles.get("filter", [])
            return {
                "bool": roles | {"filter": [*(own if isinstance(own, list) else [own]), passing]}
            }
        case [(kind, dict(fields))] if kind in _FILTERS_FIRST:
            by_field = checked(fields, dict[str, Json], kind)
            return {kind: {name: _with_filter(each, passing) for name, each in by_field.items()}}
    return {"bool": {"must": query, "filter": passing}}


def _with_filter(options: Json, passing: Json) -> Json:
    both = {"bool": {"filter": [options["filter"], passing]}} if "filter" in options else passing
    return options | {"filter": both}
