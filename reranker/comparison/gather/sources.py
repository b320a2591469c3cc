"""Where each column of a comparison comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.comparison.evidence import SearchChange
from reranker.comparison.gather.columns import Columns, variant_columns
from reranker.comparison.gather.library import read_library
from reranker.comparison.gather.searcher import Searcher
from reranker.comparison.merging import Side
from reranker.comparison.tokenized import as_tokenizer
from reranker.comparison.variant import Variant, as_template
from reranker.errors import InputError
from reranker.inputs.template import Template
from reranker.query.body import Query, Search
from reranker.query.tree import MATCH_ALL
from reranker.scoring.policy import LUCENE, as_policy
from reranker.stats.consistency import with_consistent_stats
from reranker.stats.index_cache import IndexCache
from reranker.stats.snapshot import Snapshot


class Source(Protocol):
    """Ranks a query, and scores whichever other documents it is asked for."""

    @property
    def columns(self) -> Columns: ...

    def side(self, id_: str, query: Query, also: Sequence[str]) -> Plan[Side]: ...


@dataclass(frozen=True)
class Setup:
    """What is searched, and how. A variant's is the base's with some of it replaced."""

    index_cache: IndexCache
    field: str | None
    template: Template | None
    size: int
    window: int | None
    budget: int
    routing: str | None = None
    deep: bool = True  # also find the exact ranks of the documents that left a top
    marks: bool = False  # also find the matched words in the text that a page shows
    text_only: bool = False  # DSL would go past the very thing that sets it apart

    def request(self, query: Query) -> Search:
        return Search.of(query, {"size": self.size}, self.field, self.window, self.budget)

    def fill(self, query: Query) -> Query:
        if isinstance(query, str):
            return self.template.fill(query) if self.template else query
        if self.text_only:
            raise InputError("A variant's template or field takes text, and this query is DSL.")
        return query

    def searcher(self, columns: Columns) -> Searcher:
        return Searcher(
            self.index_cache, columns, self.fill, self.request, self.routing, self.deep, self.marks
        )


def source_for(
    variant: Variant,
    base: Setup,
    baseline: str,
    queries: Mapping[str, Query],
    named: Sequence[str],
) -> Plan[Source]:
    setup = base
    if variant.index is not None:
        setup = replace(setup, index_cache=IndexCache(variant.index, base.index_cache.exact_tokens))
    if variant.template is not None or variant.field is not None:
        template = None if variant.template is None else as_template(variant.template)
        setup = replace(setup, template=template, field=variant.field, text_only=True)
    policy = LUCENE if variant.policy is None else as_policy(variant.policy)
    change = yield from _change(variant, base, setup)
    preset = policy.is_preset and variant.tokens is None
    columns = variant_columns(variant.name, policy, baseline, change, _in_words(variant), preset)
    if variant.tokens is not None:
        texts = [query for query in queries.values() if isinstance(query, str)]
        tokenize = as_tokenizer(variant.tokens)
        attempt = partial(read_library, columns, setup.field, tokenize, texts, setup.size)
        return (yield from with_consistent_stats(setup.index_cache, attempt, setup.routing))
    searcher = setup.searcher(columns)
    yield from searcher.follow(named)
    return searcher


def _change(variant: Variant, base: Setup, setup: Setup) -> Plan[SearchChange]:
    """Tokens get the blame only where nothing else is seen to differ."""
    same_query = not (setup.text_only or (variant.tokens and base.template))
    if variant.index is None:
        return "tokens" if same_query else "template"
    ours, theirs = yield from together(
        [with_consistent_stats(side.index_cache, _contents, side.routing) for side in (base, setup)]
    )
    analyzed_apart = variant.tokens or ours[1] != theirs[1]
    return "tokens" if same_query and ours[0] == theirs[0] and analyzed_apart else "index"


def _contents(snapshot: Snapshot) -> Plan[tuple[object, object]]:
    """What the index holds and how it scores that; and how it analyzes it."""
    fields = [snapshot.layout.fields[name] for name in sorted(snapshot.layout.text_fields())]
    documents = yield from snapshot.count(MATCH_ALL, index_wide=False)
    scoring = [(f.name, f.sources, f.similarity, f.definition.get("similarity")) for f in fields]
    return (documents, scoring), [(f.analyzer, f.search_analyzers, f.analysis) for f in fields]


def _in_words(variant: Variant) -> str:
    tokens = getattr(variant.tokens, "__name__", variant.tokens)
    parts = {
        f"the index {variant.index}": variant.index,
        f"the field {variant.field}": variant.field,
        "another template": variant.template,
        f"on {tokens} tokens": variant.tokens,
        f"under {as_policy(variant.policy or LUCENE)}": variant.policy,
    }
    return ", ".join(text for text, given in parts.items() if given is not None)
