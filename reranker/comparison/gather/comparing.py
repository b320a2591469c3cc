"""Runs a comparison's queries, in batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan, Request
from reranker.comparison.evidence import Curve, Evidence, Failure, FieldStatistics, QueryEvidence
from reranker.comparison.gather.columns import Columns, columns_for
from reranker.comparison.gather.query_evidence import QueryGatherer, Statistics
from reranker.errors import EngineError, InputError, RerankerError
from reranker.query.body import CONTEXT, Query, Search
from reranker.scoring.policy import Policy
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.consistency import with_consistent_stats
from reranker.stats.index_cache import IndexCache
from reranker.stats.layout import Layout
from reranker.stats.snapshot import Snapshot
from reranker.topk.search import rendered

BATCH_HITS = 250  # queries times k, for one batch
DEEP_RANKS_UP_TO = 10  # queries; with more, a document that left the top k just shows as below it
_IDS_PER_REQUEST = 1_000


@dataclass(frozen=True)
class Comparing:
    index_cache: IndexCache
    policies: Sequence[Policy]
    request: Callable[[Query], Search]
    routing: str | None

    def evidence(
        self,
        queries: Mapping[str, Query],
        named: Sequence[str],
        judged: Iterable[str],
        progress: Callable[[int], None],
    ) -> Plan[Evidence]:
        if not queries:
            raise InputError("Give at least one query to compare.")
        layout = (yield from self.index_cache.state(fresh=True)).layout
        columns, settings = columns_for(self.policies, layout.shards), self.request("any")
        if not settings.size:
            raise InputError("size must be at least 1.")
        wanted = list(dict.fromkeys([*named, *judged]))
        present = yield from with_consistent_stats(
            self.index_cache, partial(_present, ids=wanted), self.routing
        )
        followed = [key for key in present if key[1] in named]
        statistics = Statistics()
        gatherer = partial(
            QueryGatherer, columns, followed, len(queries) <= DEEP_RANKS_UP_TO, statistics
        )
        pairs, step = list(queries.items()), max(BATCH_HITS // settings.size, 1)
        outcomes: list[QueryEvidence | RerankerError] = []
        for start in range(0, len(pairs), step):
            outcomes += yield from together(
                [self._one(gatherer, *p) for p in pairs[start : start + step]]
            )
            progress(len(outcomes))
        errors = {
            id_: e for id_, e in zip(queries, outcomes, strict=True) if isinstance(e, RerankerError)
        }
        if len(errors) == len(queries):
            raise next(iter(errors.values()))
        fields = _fields(statistics, layout)
        return Evidence(
            engine=(yield from engine_name()),
            index=self.index_cache.name,
            shards=layout.shards,
            size=settings.size,
            columns=list(columns),
            fields=fields,
            curves=_curves(columns, fields),
            queries=[outcome for outcome in outcomes if isinstance(outcome, QueryEvidence)],
            failures=[Failure(id_, _text(queries[id_]), str(e)) for id_, e in errors.items()],
            settings={
                "field": settings.field,
                "budget": settings.budget,
                "window": settings.window,
                "routing": self.routing,
            },
            absent=sorted(set(wanted) - {id_ for _, id_ in present}),
        )

    def _one(
        self, gatherer: Callable[[Snapshot, Search], QueryGatherer], id_: str, query: Query
    ) -> Plan[QueryEvidence | RerankerError]:
        try:
            request = self.request((yield from rendered(query)))
            return (
                yield from with_consistent_stats(
                    self.index_cache,
                    lambda snapshot: gatherer(snapshot, request).run(id_, _text(query)),
                    self.routing,
                    context=request.part(CONTEXT),
                )
            )
        except RerankerError as error:
            if isinstance(error, EngineError) and not (
                isinstance(error, InputError) or error.status in (400, 500)
            ):
                raise  # the cluster's fault, not this query's
            return error


def engine_name() -> Plan[str]:
    try:
        version = (yield Request("GET", ""))["version"]
    except EngineError as error:
        if error.status not in (403, 404):  # it needs a cluster privilege, and serverless lacks it
            raise
        return "engine of unknown version"
    name = "OpenSearch" if version.get("distribution") == "opensearch" else "Elasticsearch"
    return f"{name} {version['number'].removesuffix('-SNAPSHOT')}"


def _text(query: Query) -> str:
    try:
        return (
            query if isinstance(query, str) else msgspec.json.encode(query, enc_hook=repr).decode()
        )
    except (RecursionError, TypeError, ValueError):
        return "(a query that cannot be written as JSON)"


def _present(snapshot: Snapshot, ids: list[str]) -> Plan[list[Key]]:
    step = max(min(_IDS_PER_REQUEST, snapshot.layout.most_hits // len(snapshot.layout.indices)), 1)
    keys = []
    for start in range(0, len(ids), step):
        body = {"query": {"ids": {"values": ids[start : start + step]}}, "_source": False}
        size = step * len(snapshot.layout.indices)
        keys += (yield from snapshot.search(body | {"size": size}, index_wide=False))["hits"][
            "hits"
        ]
    places = {id_: at for at, id_ in enumerate(ids)}
    return sorted(map(key_of, keys), key=lambda key: places[key[1]])


def _fields(statistics: Statistics, layout: Layout) -> dict[str, FieldStatistics]:
    fields = {}
    for name, (documents, average) in sorted(statistics.totals.items()):
        mean, mapped = statistics.means.get(name), layout.fields.get(name)
        value, exact = (mean.value, mean.exact) if mean else (None, None)
        kind = mapped.type if mapped else "text"
        fields[name] = FieldStatistics(documents, average, value, exact, kind)
    return fields


def _curves(columns: Columns, fields: dict[str, FieldStatistics]) -> list[Curve]:
    curves = []
    for field, statistics in fields.items():
        total = statistics.documents
        steps = [
            *np.geomspace(1, total, 24),
            *np.linspace(1, total, 60),
            total // 2,
            total // 2 + 1,
        ]
        n = np.unique(np.clip(np.round(steps), 1, total))
        mean = np.nan if statistics.mean_idf is None else statistics.mean_idf
        for column, policy in columns.items():
            try:
                idfs = policy.idf(n, np.full_like(n, total), mean)
            except InputError:
                continue  # a user's function need only be defined for the counts that occur
            known = ~np.isnan(idfs)
            points = zip((n[known] / total).tolist(), idfs[known].tolist(), strict=True)
            curves.append(Curve(column.name, field, list(points)))
    return curves
