"""A whole sweep: from postings where they serve, and otherwise by a search for each setting."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from reranker.cluster.plan import Plan
from reranker.comparison.analysis.evaluation import checked_grades
from reranker.comparison.wording import count
from reranker.errors import InputError, LimitError
from reranker.inputs.joining import joined
from reranker.query.body import Query, Search
from reranker.query.tree import to_dsl
from reranker.scoring.idf import Floats
from reranker.scoring.policy import LUCENE, Policy
from reranker.stats.consistency import with_consistent_stats
from reranker.stats.index_cache import IndexCache
from reranker.stats.snapshot import Snapshot
from reranker.sweep.grid import Grid, Params
from reranker.sweep.measures import Judge
from reranker.sweep.runner import Requests, Runner, in_turns
from reranker.sweep.tuning import Sweep, tuned
from reranker.topk.scoring_query import user_tree
from reranker.topk.search import search

MOST_SEARCHES = 200_000


def sweep(
    index_cache: IndexCache,
    as_search: Callable[[Query], Search],
    queries: Mapping[str, Query],
    judgements: Mapping[str, Mapping[str, int]],
    grid: Grid,
    *,
    measure: str,
    holdout: float,
    progress: Callable[[int], None],
) -> Plan[Sweep]:
    if not (isinstance(holdout, int | float) and 0 < holdout < 1):
        raise InputError(f"holdout is a share between 0 and 1, not {holdout!r}.")
    judgements = joined(queries, judgements)
    qrels = {id_: checked_grades(id_, judgements[id_]) for id_ in queries if judgements.get(id_)}
    if len(qrels) < 2:
        raise InputError(
            "A sweep needs judgements for at least two of the queries. Check their ids."
        )

    def request(id_: str, params: Params) -> Search:
        is_first = params == grid.combinations[0]
        return firsts[id_] if is_first else as_search(grid.query(queries[id_], params))

    firsts = {id_: as_search(grid.query(queries[id_], grid.combinations[0])) for id_ in qrels}
    texts = [query for id_ in qrels if isinstance(query := queries[id_], str)]
    first = next(iter(firsts.values()))
    judge, window = Judge(qrels, measure, first.size), first.window
    measured = yield from with_consistent_stats(
        index_cache,
        lambda snapshot: Runner(snapshot, grid, request, texts, judge, window, progress).run(),
    )
    if measured.found == set():
        raise InputError("No judgement matches a document. Check that they use the index's ids.")
    searches = len(measured.left) * len(grid.combinations) * (len(grid.distinct_settings) + 1)
    notes = [
        f"Each setting took a search for {count(n, 'query', 'queries')}, because {why}."
        for why, n in Counter(measured.left.values()).items()
    ]
    if searches > MOST_SEARCHES:
        raise LimitError(
            f"This sweep would take {searches:,} searches, past the limit of {MOST_SEARCHES:,}, "
            f"because {next(iter(measured.left.values()))}. Try fewer settings or queries."
        )
    values = dict(measured.values)
    for id_ in measured.left:
        values[id_] = yield from _searched(index_cache, id_, request, grid, judge)
        progress(len(values))
    if measured.found is None and not any(each.any() for each in values.values()):
        raise InputError("No setting finds a relevant document. Check the judgements' ids.")
    native = yield from with_consistent_stats(index_cache, partial(_native, firsts, judge))
    left_out = {
        "without judgements": len(queries) - len(qrels),
        "judged but not among the queries": len(judgements.keys() - queries.keys()),
    }
    notes += [
        f"Left out: {count(n, 'query', 'queries')} {why}." for why, n in left_out.items() if n
    ]
    if measured.found and (absent := judge.documents - measured.found):
        notes.append(f"Judged but not in the index: {count(len(absent), 'document')}.")
    if window is not None:
        notes.append(f"Approximate: only documents in some query's top {window:,} were scored.")
    values = {id_: values[id_] for id_ in qrels}
    name, k1_and_b = index_cache.name, measured.k1_and_b
    return tuned(name, str(judge), grid, values, native, k1_and_b, holdout, window, notes)


def _searched(
    index_cache: IndexCache, id_: str, request: Requests, grid: Grid, judge: Judge
) -> Plan[Floats]:
    def one(asked: Search, policy: Policy) -> Plan[float]:
        ranking = yield from with_consistent_stats(
            index_cache, partial(search, request=asked, policy=policy, batched=True)
        )
        return judge.of_ids(id_, (hit.id for hit in ranking))

    searches = [request(id_, params) for params in grid.combinations]
    plans = [
        one(asked, policy) for asked in searches for policy in [LUCENE, *grid.distinct_settings]
    ]
    return np.array((yield from in_turns(plans))).reshape(len(searches), -1)


def _native(
    searches: dict[str, Search], judge: Judge, snapshot: Snapshot
) -> Plan[list[float] | None]:
    """Each query's measure in the engine's own order. On one shard that is the baseline's."""
    if snapshot.layout.shards == 1:
        return None
    bodies = (s.body | {"query": to_dsl(user_tree(s, snapshot.layout))} for s in searches.values())
    found = yield from in_turns([snapshot.hits(body, index_wide=False) for body in bodies])
    return [
        judge.of_ids(id_, (hit["_id"] for hit in hits))
        for id_, hits in zip(searches, found, strict=True)
    ]
