"""Reads a field's text once, so that it can be scored on a library's own tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reranker.cluster.plan import Json, Plan
from reranker.comparison.gather.columns import Columns
from reranker.comparison.merging import Side
from reranker.comparison.tokenized import TokenizedField
from reranker.comparison.variant import Tokenizer
from reranker.errors import InputError, LimitError, UnsupportedError
from reranker.query.body import Query
from reranker.query.tree import MATCH_ALL
from reranker.scoring.policy import Policy
from reranker.stats import probes, scan, vocabulary
from reranker.stats.documents import values_at
from reranker.stats.snapshot import Snapshot

MOST_DOCUMENTS = 1_000_000


@dataclass(frozen=True)
class Library:
    columns: Columns
    field: TokenizedField
    engine: probes.Similarity
    size: int

    def side(self, id_: str, query: Query, also: Sequence[str]) -> Plan[Side]:
        yield from ()
        if not isinstance(query, str):
            raise InputError("A tokenizer takes text, and this query is DSL.")
        policies = {column.name: self._settled(policy) for column, policy in self.columns.items()}
        return self.field.side(query, policies, self.size, also)

    def _settled(self, policy: Policy) -> Policy:
        """What a policy leaves out stays as the engine has it."""
        if not policy.tf.normalizes_length:
            return policy
        k1 = self.engine.k1 if policy.k1 is None else policy.k1
        return replace(policy, k1=k1, b=self.engine.b if policy.b is None else policy.b)


def read_library(
    columns: Columns,
    field: str | None,
    tokenize: Tokenizer,
    texts: Sequence[str],
    size: int,
    snapshot: Snapshot,
) -> Plan[Library]:
    name = snapshot.layout.text_field(field)
    paths = scan.readable(snapshot, name, "it for another tokenizer")
    if (yield from snapshot.count(MATCH_ALL, index_wide=False)) > MOST_DOCUMENTS:
        raise LimitError(
            f"A tokenizer takes up to {MOST_DOCUMENTS:,} documents. Index them with the library's "
            "--analyzer, and compare that index."
        )
    sample = yield from vocabulary.vocabulary(snapshot, name, 0)
    engine = yield from probes.similarity(snapshot, name, sample.examples)
    if engine is None or engine is probes.NO_IDF:
        raise UnsupportedError(f"The field {name!r} has no documents that BM25 scores.")
    tokenized = TokenizedField(name, tokenize, texts)

    def add(hits: list[Json]) -> Plan[None]:
        yield from ()
        for hit in hits:
            values = (value for path in paths for value in values_at(hit.get("_source"), path))
            tokenized.add(hit["_index"], hit["_id"], " ".join(map(str, values)))

    yield from scan.scan(snapshot, MATCH_ALL, paths, sample.totals, add)
    return Library(columns, tokenized, engine, size)
