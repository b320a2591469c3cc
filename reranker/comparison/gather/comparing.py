"""Runs a comparison's queries, in batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan, Request
from reranker.comparison.evidence import Curve, Evidence, Failure, FieldStatistics, QueryEvidence
from reranker.comparison.gather.columns import Columns, base_columns, baseline_for, check_names
from reranker.comparison.gather.query_evidence import Statistics
from reranker.comparison.gather.searcher import label
from reranker.comparison.gather.sources import Setup, Source, source_for
from reranker.comparison.merging import Side, merged
from reranker.comparison.runs import ListedRun, SavedRun
from reranker.comparison.variant import Variant
from reranker.errors import EngineError, InputError, RerankerError
from reranker.query.body import Query
from reranker.scoring.policy import Policy
from reranker.stats.layout import Layout

BATCH_HITS = 150  # queries times k, for one batch


@dataclass(frozen=True)
class Comparing:
    base: Setup
    policies: Sequence[tuple[str, Policy]]  # on the base, each with its column's name
    variants: Sequence[Variant] = ()  # other searches
    runs: Sequence[ListedRun | SavedRun] = ()

    def evidence(
        self,
        queries: Mapping[str, Query],
        named: Sequence[str],
        judged: Sequence[str] = (),
        progress: Callable[[int], None] = lambda done: None,
    ) -> Plan[Evidence]:
        base = self.base
        others = [*(variant.name for variant in self.variants), *(run.name for run in self.runs)]
        check_names([*(name for name, _ in self.policies), *others])
        layout = (yield from base.index_cache.state(fresh=True)).layout
        baseline = baseline_for(layout.shards)
        searcher = base.searcher(base_columns(self.policies, layout.shards, others))
        present = yield from searcher.follow(named, judged)
        sources: list[Source] = [searcher]
        for variant in self.variants:
            sources.append((yield from source_for(variant, base, baseline, queries, named)))
        pairs, step = list(queries.items()), max(BATCH_HITS // base.size, 1)
        outcomes: list[QueryEvidence | RerankerError] = []
        for start in range(0, len(pairs), step):
            outcomes += yield from together(
                [self._outcome(sources, named, *pair) for pair in pairs[start : start + step]]
            )
            progress(len(outcomes))
        errors = {
            id_: e for id_, e in zip(queries, outcomes, strict=True) if isinstance(e, RerankerError)
        }
        if len(errors) == len(queries):
            raise next(iter(errors.values()))
        fields = _fields(searcher.statistics, layout)
        return Evidence(
            engine=(yield from engine_name()),
            index=base.index_cache.name,
            shards=layout.shards,
            size=base.size,
            columns=[
                *(column for source in sources for column in source.columns),
                *(run.column(baseline) for run in self.runs),
            ],
            fields=fields,
            curves=_curves(searcher.columns, fields),
            queries=[outcome for outcome in outcomes if isinstance(outcome, QueryEvidence)],
            failures=[Failure(id_, label(queries[id_]), str(e)) for id_, e in errors.items()],
            settings={
                "field": base.field,
                "template": base.template and base.template.clause,
                "budget": base.budget,
                "window": base.window,
                "routing": base.routing,
            },
            absent=sorted({*named, *judged} - present),
        )

    def _outcome(
        self, sources: list[Source], named: Sequence[str], id_: str, query: Query
    ) -> Plan[QueryEvidence | RerankerError]:
        try:
            sides = yield from self._sides(sources, named, id_, query)
        except RerankerError as error:
            if isinstance(error, EngineError) and not (
                isinstance(error, InputError) or error.status in (400, 500)
            ):
                raise  # the cluster's fault, not this query's
            return error
        return merged(sides, self.base.size, named) if len(sides) > 1 else sides[0].query

    def _sides(
        self, sources: list[Source], named: Sequence[str], id_: str, query: Query
    ) -> Plan[list[Side]]:
        """Every source scores every other's top, so that a move can be seen from both sides."""
        listed = [run.side(id_, label(query)) for run in self.runs]
        wanted = dict.fromkeys(id_ for side in listed for id_ in side.top_ids(self.base.size))
        wanted |= dict.fromkeys(named if self.variants else ())
        sides: dict[int, Side] = {}
        known: dict[int, int] = {}  # how many of the wanted documents each source has scored
        # The base goes last, when all is known, since it tends to have the most columns.
        for at in [*reversed(range(len(sources))), *range(1, len(sources))]:
            if known.get(at) != len(wanted):
                sides[at] = yield from sources[at].side(id_, query, list(wanted))
                wanted |= dict.fromkeys(sides[at].top_ids(self.base.size))
                known[at] = len(wanted)
        return [*(sides[at] for at in range(len(sources))), *listed]


def engine_name() -> Plan[str]:
    try:
        about = yield Request("GET", "")
    except EngineError as error:
        if error.status not in (403, 404):  # it needs a cluster privilege, and serverless lacks it
            raise
        return "engine of unknown version"
    version = about["version"]
    name = "OpenSearch" if "OpenSearch" in about.get("tagline", "") else "Elasticsearch"
    if name == "OpenSearch" and "distribution" not in version:
        return name  # in its compatibility mode, the number is Elasticsearch's
    return f"{name} {version['number'].removesuffix('-SNAPSHOT')}"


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
