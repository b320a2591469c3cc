"""A call to `search`, checked, and parsed once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypedDict

import msgspec
from msgspec.structs import replace

from reranker.cluster.plan import Json
from reranker.errors import InputError, LimitError, UnsupportedError, suggestion
from reranker.inputs.json_rows import check_depth
from reranker.inputs.queries import check_length
from reranker.limits import MAX_DEPTH, MAX_QUERY_CHARACTERS, MAX_RANK
from reranker.query.parser import listed, number, objects, parse, reads_score
from reranker.query.tree import MATCH_ALL, Node, Wrapper, without

Query: TypeAlias = str | Mapping[str, Any]
_Object: TypeAlias = Mapping[str, Any]

BUDGET = 20_000
WINDOW_ADVICE = "Ask for an approximate answer with window= (--window), or use rerank."


class BodyOptions(TypedDict, total=False):
    """The keys of a search body, as keyword arguments."""

    size: int | None
    from_: int | None
    source: bool | str | Sequence[str] | _Object | None
    _source: bool | str | Sequence[str] | _Object | None
    fields: Sequence[str | _Object] | None
    docvalue_fields: Sequence[str | _Object] | None
    stored_fields: str | Sequence[str] | None
    script_fields: _Object | None
    version: bool | None
    seq_no_primary_term: bool | None
    highlight: _Object | None
    post_filter: _Object | None
    indices_boost: Sequence[_Object] | _Object | None
    min_score: float | None
    sort: str | _Object | Sequence[str | _Object] | None
    search_after: Sequence[Any] | None
    track_scores: bool | None
    collapse: _Object | None
    rescore: _Object | Sequence[_Object] | None
    aggs: _Object | None
    aggregations: _Object | None
    suggest: _Object | None
    track_total_hits: bool | int | None
    runtime_mappings: _Object | None
    derived: _Object | None
    stats: Sequence[str] | None
    timeout: str | None
    pit: _Object | None
    ext: _Object | None
    typed_keys: bool | None
    explain: bool | None
    profile: bool | None
    include_named_queries_score: bool | None
    terminate_after: int | None
    knn: _Object | Sequence[_Object] | None
    retriever: _Object | None
    rank: _Object | None
    search_pipeline: str | _Object | None


_RENAMED = {"from_": "from", "source": "_source", "aggregations": "aggs"}
_KNOWN = {"query", *(_RENAMED.get(key, key) for key in BodyOptions.__annotations__)}
_NO_CLAUSES = (_KNOWN | _RENAMED.keys()) - {"knn"}  # which is a clause as well as a key of the body
DETAILS = (  # what each hit holds
    *("_source", "fields", "docvalue_fields", "stored_fields", "script_fields"),
    *("version", "seq_no_primary_term"),
)
CONTEXT = ("runtime_mappings", "derived", "timeout")  # what every request of a search needs
CHOOSERS = ("knn", "terminate_after", "retriever", "rank")  # the old score picks the candidates
TEMPLATE_KEYS = ("id", "source", "params")  # what the engine renders a body from
_SKIPPING = ("collapse", "search_after")
_MODES = ("total", "multiply", "avg", "max", "min")
_OBJECTS = (
    *("highlight", "collapse", "aggs", "suggest", "retriever", "pit"),
    *("runtime_mappings", "derived"),
)
_FLAGS = {"true": True, "false": False}


class SortKey(NamedTuple):
    field: str
    descending: bool


BY_SCORE = SortKey("_score", descending=True)


class Rescorer(NamedTuple):
    query: Node
    window: int
    query_weight: float
    rescore_query_weight: float
    mode: str


class Search(msgspec.Struct, frozen=True):
    query: Node | str  # text is a match on `field`
    body: Json  # all but the query
    field: str | None
    window: int | None
    budget: int
    size: int
    offset: int
    post_filter: Node | None = None
    sort: tuple[SortKey, ...] = ()
    rescorers: tuple[Rescorer, ...] = ()
    min_score: float | None = None

    @staticmethod
    def of(
        query: Query, options: Mapping[str, Any], field: str | None, window: int | None, budget: int
    ) -> "Search":
        """`query` is text, a clause or a whole body, and `options` are further keys of the body."""
        query, options = as_json([query, options])
        if not isinstance(query, str | dict):
            raise InputError(f"A query is text or a DSL clause, not {type(query).__name__}.")
        body = _checked_body((query if _is_body(query) else {"query": query}), options)
        clause = body.pop("query", MATCH_ALL)
        tree = clause if isinstance(clause, str) else _lifting_min_score(parse(clause), body)
        search = Search(
            tree,
            body,
            field,
            window,
            budget,
            body.get("size", 10),
            body.get("from", 0),
            parse(body["post_filter"]) if "post_filter" in body else None,
            tuple(map(_sort_key, listed(body["sort"]))) if "sort" in body else (),
            rescorers_of(body["rescore"]) if "rescore" in body else (),
            number(body["min_score"], "min_score", -math.inf) if "min_score" in body else None,
        )
        search._check()
        return search

    def _check(self) -> None:
        window = self.window
        numbers = self.size, self.offset, window or 0, self.budget
        for key, given in zip(("size", "from", "window", "budget"), numbers, strict=True):
            if type(given) is not int or given < 0:
                raise InputError(f"{key} must be a whole number, 0 or more, not {given!r}.")
        if max(self.end, window or 0) > MAX_RANK:
            raise LimitError(f"from + size, and window, can each be at most {MAX_RANK:,}.")
        if window is not None and window < self.end:
            raise InputError(f"A window of {window} cannot fill {self.end} ranks. Widen it.")
        if self.rescorers and self.sort not in ((), (BY_SCORE,)):
            raise InputError("The engine takes no sort beside a rescore. Drop one of them.")
        after = self.body.get("search_after")
        if after is not None and not (self.sort and isinstance(after, list)):
            raise InputError("search_after takes a list with a value for each key of a sort.")

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def by_score_alone(self) -> bool:
        """Whether the hits are simply the best ones: no field sorts, groups or skips them."""
        return self.sort in ((), (BY_SCORE,)) and self.body.keys().isdisjoint(_SKIPPING)

    @property
    def is_finished_by_engine(self) -> bool:
        """Whether it sorts, groups, skips or rescores the best hits."""
        return bool(self.rescorers) or not self.by_score_alone

    @property
    def has_choosers(self) -> bool:
        return bool(self.part(CHOOSERS))

    @property
    def details(self) -> Json:
        return {"_source": True} | self.part(DETAILS)

    @property
    def indices_boost(self) -> list[tuple[str, float]]:
        entries = objects(self.body.get("indices_boost"), "indices_boost")
        return [(name, number(b, "An index's boost")) for e in entries for name, b in e.items()]

    def resized(self, size: int) -> "Search":
        return replace(self, body=self.body | {"size": size, "from": 0}, size=size, offset=0)

    def without_post_filter(self) -> "Search":
        """Its query is then the one that aggregations see. The body keeps the key."""
        return replace(self, post_filter=None)

    def part(self, keys: tuple[str, ...]) -> Json:
        body = self.body
        return {} if body.keys().isdisjoint(keys) else {k: body[k] for k in keys if k in body}


def rescorers_of(rescore: Any) -> tuple[Rescorer, ...]:
    return tuple(map(_rescorer, objects(rescore, "rescore")))


def sorts_by_score(sort: Any) -> bool:
    """Whether the score has a part in the order that a body's `sort` gives."""
    fields = [_sort_key(key).field for key in listed(sort)]
    return not fields or "_score" in fields or sorts_by_script_over_score(sort)


def sorts_by_script_over_score(sort: Any) -> bool:
    keys = (key for key in listed(sort) if isinstance(key, dict))
    scripts = (holder for key in keys for holder in objects(key.get("_script"), "_script"))
    return any(reads_score(holder.get("script")) for holder in scripts)


def is_template(query: object) -> bool:
    """Whether this is the body of a search template, which only the engine can render."""
    if not (isinstance(query, Mapping) and ("id" in query or "source" in query)):
        return False
    return query.keys() <= {*TEMPLATE_KEYS, "explain", "profile"}


def chosen_by_old_score(name: str) -> UnsupportedError:
    if name in ("hybrid", "rank", "retriever"):
        return UnsupportedError(
            f"With {name}, a score depends on the other hits. Give the whole body to search or "
            f"compare, with {name} at its top."
        )
    return UnsupportedError(
        f"With {name}, the engine's own order chooses the candidates, so no policy has an exact "
        f"top. {WINDOW_ADVICE}"
    )


def as_json(value: Any) -> Any:
    """A checked copy. The clients also accept numpy's values, and objects of their own DSL."""
    try:
        encoded = _ENCODER.encode(value)
        value = msgspec.json.decode(encoded)
    except RecursionError:
        raise LimitError(f"The search is nested more than {MAX_DEPTH} levels deep.") from None
    except UnicodeError:
        raise InputError("The query is not valid Unicode. Check its encoding.") from None
    except (TypeError, OverflowError, msgspec.MsgspecError) as error:
        raise InputError(f"The query cannot be written as JSON: {error}.") from None
    if encoded.count(b"{") + encoded.count(b"[") > MAX_DEPTH:
        check_depth(value, "search")
    if len(encoded) > MAX_QUERY_CHARACTERS:
        check_length(_longest_text(value), "search")
    return value


def _convert(other: Any) -> Any:
    for method in ("tolist", "to_dict"):
        if hasattr(other, method):
            return getattr(other, method)()
    if isinstance(other, Mapping):
        return dict(other)
    raise InputError(f"A query cannot hold a value of type {type(other).__name__}.")


_ENCODER = msgspec.json.Encoder(enc_hook=_convert)


def _longest_text(value: Any) -> int:
    if isinstance(value, list | dict):
        return max(
            map(_longest_text, value.values() if isinstance(value, dict) else value), default=0
        )
    return len(value) if isinstance(value, str) else 0


def _is_body(query: str | Json) -> bool:
    return not isinstance(query, str) and (len(query) != 1 or not _NO_CLAUSES.isdisjoint(query))


def _checked_body(*parts: Any) -> Json:
    body = {_RENAMED.get(k, k): v for part in parts for k, v in part.items() if v is not None}
    if body.keys() == {"query"}:
        return body
    for key in body.keys() - _KNOWN:
        raise InputError(f"search has no option {key!r}.{suggestion(key, sorted(_KNOWN))}")
    for key in _OBJECTS:
        if key in body and not isinstance(body[key], dict):
            raise InputError(f"{key} takes an object, not {body[key]!r:.80}.")
    for key in body.keys() & {"size", "from", "track_total_hits"}:
        if isinstance(quoted := body[key], str):  # as a rendered template has it
            body[key] = int(quoted) if quoted.isdecimal() else _FLAGS.get(quoted, quoted)
    if not isinstance(counted := body.get("track_total_hits", True), int):
        raise InputError(f"track_total_hits takes true, false or a number, not {counted!r:.80}.")
    if "_none_" in listed(body.get("stored_fields")):
        raise InputError("stored_fields=_none_ would drop the hits' ids. Use source=False.")
    if "standard" in body.get("retriever", ()):
        return _checked_body(_standard_retriever(body))
    return body


def _standard_retriever(body: Json) -> Json:
    """The same search as a plain body."""
    if "query" in body:
        raise InputError("A body has a query or a retriever, not both.")
    (standard,) = objects([body["retriever"]["standard"]], "standard")
    query = standard.get("query", MATCH_ALL)
    if "filter" in standard:
        must = {"must": query} if "query" in standard else {}
        query = {"bool": must | {"filter": standard["filter"]}}
    return without(body, "retriever") | without(standard, "filter", "_name") | {"query": query}


def _lifting_min_score(tree: Node, body: Json) -> Node:
    """At the top of a query, a function_score's min_score is the body's."""
    if not (isinstance(tree, Wrapper) and tree.kind == "function_score" and tree.scores):
        return tree
    if "min_score" not in tree.options or body.get("indices_boost"):
        return tree
    given = (holder["min_score"] for holder in (tree.options, body) if "min_score" in holder)
    body["min_score"] = max(number(least, "min_score", -math.inf) for least in given)
    return replace(tree, options=without(tree.options, "min_score"))


def _sort_key(key: Any) -> SortKey:
    if isinstance(key, str):
        return SortKey(key, descending=key == "_score")
    if not (isinstance(key, dict) and len(key) == 1):
        raise InputError(f"A sort key is a field, or an object with one key, not {key!r:.80}.")
    ((field, order),) = key.items()
    if isinstance(order, dict):
        order = order.get("order", "desc" if field == "_score" else "asc")
    return SortKey(field, descending=str(order).lower() == "desc")


def _rescorer(given: Json) -> Rescorer:
    for kind in given.keys() - {"query", "window_size"}:
        raise UnsupportedError(f"The rescorer {kind} hides how it scores. Search without it.")
    (options,) = objects([given.get("query")], "A rescore's query")
    mode = str(options.get("score_mode", "total")).lower()
    if mode not in _MODES:
        raise InputError(f"A rescore has no score_mode {mode!r}.{suggestion(mode, _MODES)}")
    return Rescorer(
        parse(options.get("rescore_query")),
        int(number(given.get("window_size", 10), "window_size")),
        number(options.get("query_weight", 1), "query_weight", -math.inf),
        number(options.get("rescore_query_weight", 1), "rescore_query_weight", -math.inf),
        mode,
    )
