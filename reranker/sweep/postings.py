"""What a sweep knows of the index: each source's frequencies, and each clause's scores."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from reranker.cluster.plan import Plan
from reranker.errors import EngineError, LimitError, RejectedQueryError
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.stats import term_stats
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import shards_with
from reranker.stats.vocabulary import LIBRARY_MULTIPLE
from reranker.sweep.formula import Compiler, NoFormula, Source
from reranker.sweep.shard_readers import ScriptReader, ShardPostings, TextReader, Wanted

NO_POSTINGS = np.zeros(0, np.intp), np.zeros(0, np.intp)


@dataclass(frozen=True)
class Postings:
    """Documents are numbered in the index's order.

    A posting's kind is its field, frequency and length. There are few kinds, so each setting's TF
    is worked out once for each. Kind 0 stands for no posting.
    """

    documents: int
    terms: list[tuple[Ints, Ints]]  # by source: documents and their kinds
    clauses: list[tuple[Ints, Floats]]  # documents and their scores
    kinds: dict[str, tuple[Floats, Floats]]  # by field, in order from 1: frequency and exact length
    numbers: dict[str, int]  # of the judged ids


def read_postings(
    snapshot: Snapshot,
    compiler: Compiler,
    judged: Collection[str],
    only: list[str] | None,
    progress: Callable[[int], None],
) -> Plan[Postings]:
    """Of the documents with the ids `only`, or else of all."""
    sources, similarities = list(compiler.sources), compiler.similarities
    clauses = [msgspec.json.decode(clause) for clause in compiler.clauses]
    most = snapshot.index_cache.exact_tokens * LIBRARY_MULTIPLE
    counters, shards = {}, set()
    for name in similarities:
        if name not in snapshot.layout.fields:
            raise NoFormula("it scores several fields as one")
        shards |= {shard for shard, _ in (yield from shards_with(snapshot, name))}
        if snapshot.layout.fields[name].measures_length:
            counters[name] = yield from term_stats.length_field(snapshot, name)
    wanted = Wanted(sources, clauses, similarities, counters, judged, only)

    def read(reader: type[ScriptReader | TextReader]) -> Plan[Postings]:
        parts = []
        for shard in sorted(shards, key=lambda each: (each.number, each.index)):  # as ties fall
            parts.append((yield from reader(snapshot, shard, wanted).read()))
            progress(sum(part.documents for part in parts))
        return _merged(parts, sources)

    postings = sum(min(n for _, n in source.words) for source in sources if source.words)
    solvable = all(counters.values()) and all(each.k1 for each in similarities.values())
    if only is None and solvable and snapshot.layout.numbered and postings <= most:
        try:
            return (yield from read(ScriptReader))
        except EngineError as error:
            if error.status != 400:  # else this cluster forbids scripted aggregations
                raise
    tokens = sum(snapshot.totals[name].tokens for name in counters)
    if only is None and tokens > most:
        raise LimitError(
            f"A sweep would read all {tokens:,.0f} tokens of {' and '.join(map(repr, counters))}. "
            "Raise exact_tokens, or ask for an approximate answer with window= (--window)."
        )
    try:
        return (yield from read(TextReader))
    except RejectedQueryError as error:  # a function may fail on documents that no query matches
        raise NoFormula("one of its clauses cannot be run alone") from error


def _merged(parts: list[ShardPostings], sources: Sequence[Source]) -> Postings:
    starts = np.cumsum([0, *(part.documents for part in parts)]).tolist()
    placed = list(zip(parts, starts, strict=False))
    numbers = {id_: start + at for part, start in placed for id_, at in part.numbers.items()}
    if len(numbers) < sum(len(part.numbers) for part in parts):
        raise NoFormula("documents share an id")
    terms: dict[int, tuple[Ints, Ints]] = {}
    kinds: dict[str, tuple[Floats, Floats]] = {}
    for field in parts[0].lengths:
        own = [at for at, source in enumerate(sources) if source.field == field]
        lists = [(part.terms[at], start) for at in own for part, start in placed]
        documents = np.concatenate([found + start for (found, _), start in lists])
        freq = np.concatenate([freq for (_, freq), _ in lists]).astype(np.float32)
        lengths = np.concatenate([part.lengths[field] for part in parts]).astype(np.int64)
        packed = freq.view(np.int32).astype(np.int64) << 32 | lengths[documents]
        distinct, places = np.unique(packed, return_inverse=True)
        places += 1 + sum(len(known) for known, _ in kinds.values())
        frequencies = (distinct >> 32).astype(np.int32).view(np.float32)
        kinds[field] = frequencies.astype(float), (distinct & 2**32 - 1).astype(float)
        ends = np.cumsum([len(found) for (found, _), _ in lists])[len(parts) - 1 :: len(parts)]
        for at, start, end in zip(own, [0, *ends], ends, strict=False):
            terms[at] = documents[start:end], places[start:end]
    clauses = [
        (
            np.concatenate([part.clauses[at][0] + start for part, start in placed]),
            np.concatenate([part.clauses[at][1] for part in parts]),
        )
        for at in range(len(parts[0].clauses))
    ]
    return Postings(
        starts[-1],
        [terms.get(at, NO_POSTINGS) for at in range(len(sources))],
        clauses,
        kinds,
        numbers,
    )
