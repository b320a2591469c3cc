"""A call to `search`, checked and sorted into what each step needs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import msgspec

from reranker.cluster.plan import Json
from reranker.errors import InputError, LimitError, suggestion
from reranker.inputs.json_rows import check_depth
from reranker.inputs.queries import check_length
from reranker.limits import MAX_RANK
from reranker.query import dsl
from reranker.stats.snapshot import EVERYTHING, IndexChanged, Snapshot

Query: TypeAlias = str | Mapping[str, Any]

BUDGET = 20_000

_RENAMED = {"from_": "from", "source": "_source", "aggregations": "aggs"}
_DETAILS = (
    "_source",
    "fields",
    "docvalue_fields",
    "stored_fields",
    "script_fields",
    "version",
    "seq_no_primary_term",
)
_CHOOSERS = ("rescore", "knn", "collapse", "min_score", "terminate_after", "retriever", "rank")
_SUMMARIES = ("aggs", "track_total_hits")
_OTHERS = (
    "query",
    "size",
    "from",
    "sort",
    "explain",
    "highlight",
    "post_filter",
    "indices_boost",
    "timeout",
)
_KNOWN = (*_DETAILS, *_CHOOSERS, *_SUMMARIES, *_OTHERS)
_SURROGATE = re.compile("[\ud800-\udfff]")
_BY_SCORE = ("_score", {"_score": "desc"}, {"_score": {"order": "desc"}})


@dataclass(frozen=True)
class Search:
    query: Query
    body: Json  # the rest of a search's body
    field: str | None = None
    window: int | None = None
    budget: int = BUDGET

    @staticmethod
    def of(
        query: Query, options: Mapping[str, Any], name: str | None, window: int | None, budget: int
    ) -> "Search":
        """`query` is text, a clause or a whole body, and `options` are further keys of the body."""
        check_depth([query, dict(options)], "search")
        query, options = _as_json([query, dict(options)])
        if not isinstance(query, str | dict):
            raise InputError(f"A query is text or a DSL clause, not {type(query).__name__}.")
        if isinstance(query, dict) and ("query" in query or len(query) > 1):
            options, query = query | options, query.get("query", EVERYTHING)
        for text in _strings(query):
            check_length(len(text), "search")
            if not text.isascii() and _SURROGATE.search(text):
                raise InputError("The query is not valid Unicode. Check its encoding.")
        search = Search(query, _checked_body(options), name, window, budget)
        search._check_numbers()
        return search

    def _check_numbers(self) -> None:
        window = self.window
        given = {
            "size": self.size,
            "from": self.offset,
            "window": window or 0,
            "budget": self.budget,
        }
        for key, number in given.items():
            if type(number) is not int or number < 0:
                raise InputError(f"{key} must be a whole number, 0 or more, not {number!r}.")
        if max(self.end, window or 0) > MAX_RANK:
            raise LimitError(f"from + size, and window, can each be at most {MAX_RANK:,}.")
        if window is not None and window < self.end:
            raise InputError(f"A window of {window} cannot fill {self.end} ranks. Widen it.")

    @property
    def size(self) -> int:
        size: int = self.body.get("size", 10)
        return size

    @property
    def offset(self) -> int:
        offset: int = self.body.get("from", 0)
        return offset

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def has_choosers(self) -> bool:
        return bool(self.part(_CHOOSERS))

    @cached_property
    def has_inner_hits(self) -> bool:
        return "inner_hits" in str([self.query, self.body.get("post_filter")])

    def resized(self, size: int) -> "Search":
        return replace(self, body=self.body | {"size": size, "from": 0})

    def part(self, keys: tuple[str, ...]) -> Json:
        return {key: self.body[key] for key in keys if key in self.body}

    @property
    def details(self) -> Json:
        return {"_source": True} | self.part(_DETAILS)

    @property
    def summaries(self) -> Json:
        return {key: value for key, value in self.part(_SUMMARIES).items() if value}

    def clause(self, snapshot: Snapshot) -> Json:
        """The user's query as a clause."""
        try:
            if isinstance(self.query, str):
                return {"match": {snapshot.layout.text_field(self.field): self.query}}
            kind, body = dsl.unpacked(self.query)
            if kind in ("match", "match_phrase", "term") and len(body) == 1:
                name = next(iter(body))
                if not (name.startswith("_") or snapshot.layout.may_have(name)):
                    raise snapshot.layout.no_field(name)
            return dict(self.query)
        except InputError:
            if snapshot.fresh:
                raise
            raise IndexChanged from None  # the mapping may be newer than our copy

    def windowed(self, snapshot: Snapshot) -> Json:
        """The body of the user's own search."""
        rest = self.part((*_CHOOSERS, "post_filter", "indices_boost"))
        return {
            "query": dsl.counted_everywhere(self.clause(snapshot), snapshot.layout),
            "size": self.window,
        } | rest

    def ranking_query(self, snapshot: Snapshot) -> Json:
        """One clause that matches and scores as the whole body does."""
        for name in self.part(_CHOOSERS):
            raise dsl.chosen_by_old_score(name)
        dsl.refuse_unprovable(self.clause(snapshot))
        return self.scoring_query(snapshot)

    def scoring_query(self, snapshot: Snapshot) -> Json:
        query = self.clause(snapshot)
        if "post_filter" in self.body:
            query = {"bool": {"must": query, "filter": self.body["post_filter"]}}
        if self.body.get("indices_boost"):
            query = dsl.with_indices_boost(query, self.body["indices_boost"])
        if self.has_inner_hits:
            query = dsl.without_inner_hits(query)
        return dsl.counted_everywhere(query, snapshot.layout)


def _checked_body(options: Mapping[str, Any]) -> Json:
    body = {_RENAMED.get(key, key): value for key, value in options.items() if value is not None}
    for key in body.keys() - _KNOWN:
        raise InputError(f"search has no option {key!r}.{suggestion(key, _KNOWN)}")
    if any(order not in _BY_SCORE for order in dsl.listed(body.get("sort"))):
        raise InputError("A sort would replace the policy's order. Drop it.")
    if "_none_" in dsl.listed(body.get("stored_fields")):
        raise InputError("stored_fields=_none_ would drop the hits' ids. Use source=False.")
    return body


def _as_json(value: Any) -> Any:
    """The clients also accept numpy's values, and objects of their own DSL."""

    def convert(other: Any) -> Any:
        for method in ("tolist", "to_dict"):
            if hasattr(other, method):
                return getattr(other, method)()
        if isinstance(other, Mapping):
            return dict(other)
        raise InputError(f"A query cannot hold a value of type {type(other).__name__}.")

    return msgspec.to_builtins(value, enc_hook=convert)


def _strings(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    children = value.values() if isinstance(value, Mapping) else dsl.listed(value)
    return [
        s for child in children if isinstance(child, str | list | Mapping) for s in _strings(child)
    ]
