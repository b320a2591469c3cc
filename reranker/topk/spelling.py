"""Finds DSL for the parts of a rewritten query that are not terms.

No clause takes a synonym group or a range as Lucene prints it. But some piece of the user's own
text gave rise to it, and the engine can confirm which.
"""

import re
from collections.abc import Iterator
from itertools import product

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import InputError
from reranker.query import lucene
from reranker.query.tree import Constant, Leaf, Node, Text, to_dsl, without
from reranker.scoring.labels import label
from reranker.stats.layout import Layout
from reranker.stats.probes import asked
from reranker.stats.snapshot import Snapshot

MOST_PIECES = 200

_ONE_FIELD = ("match", "match_bool_prefix", "match_phrase", "match_phrase_prefix")
_MANY_FIELDS = ("multi_match", "query_string", "simple_query_string", "combined_fields")
_PLAIN_PHRASE = re.compile(r'"([^()?"]+)"(?:~(\d+))?')
_PLAIN_PREFIX = re.compile(r"[^*?\\]+\*")
_FIELD = re.compile(r"(?:field=)([^\s\]]+)|([^\s(\[=,]+):")
_PIECE = re.compile(
    r'[+!-]?(?:[^\s:()"+-][^\s:()"]*:)?(?:"[^"]*"(?:~\d+)?|[\[{][^\]}]*[\]}]|[^\s()|^]+)'
)


def options_of(text: Text) -> Json:
    """A clause's options, whether they stand under its field's name or at its top."""
    if text.kind in _MANY_FIELDS or len(text.body) != 1:
        return text.body
    (options,) = text.body.values()
    return options if isinstance(options, dict) else {"query": options}


def profiled(snapshot: Snapshot, clause: Json) -> Plan[list[tuple[tuple[str, int], Json]]]:
    """Each shard's index and number, and the query that it makes of the clause."""
    body = {"query": lucene.marked(clause), "size": 1, "profile": True, "terminate_after": 1}
    reply = yield from asked(snapshot, body, index_wide=False)
    return [
        ((index, int(number)), lucene.unmarked(shard["searches"][0]["query"]))
        for shard in reply["profile"]["shards"]
        for _, index, number in [shard["id"].rstrip("]").rsplit("][", 2)]
        if shard["searches"]
    ]


def term_leaf(layout: Layout, term: str) -> Leaf | None:
    """The leaf for `field:token`, if a term query can stand for it."""
    name, token, _ = label(term, 0, 0, layout.colon_fields)
    field = layout.fields.get(name)
    if not (field and field.has_terms and term.startswith(f"{name}:")):
        return None
    return Leaf(
        name, (token,), clause=layout.term_query(name, token) if field.type == "boolean" else None
    )


def group_leaf(layout: Layout, printed: str, clause: Json) -> Leaf:
    """The leaf for a phrase or a group that the engine prints so, and that this clause scores."""
    name = label(printed, 0, 0, layout.colon_fields).field
    members = _members(name, printed)
    plain = all(member.isalnum() for member in members)
    return Leaf(name, (), clause=clause, synonyms=tuple(members) if plain else ())


def _members(name: str, printed: str) -> list[str]:
    listed = printed[len("Synonym(") : -1] if printed.startswith("Synonym(") else ""
    return [member.strip() for member in listed.split(f"{name}:")[1:]]


def spellings(snapshot: Snapshot, text: Text, printed: dict[str, bool]) -> Plan[dict[str, Node]]:
    """A node for each printed part, given whether BM25 scores it."""
    found = yield from together([_spelling(snapshot, text, *part) for part in printed.items()])
    return dict(zip(printed, found, strict=True))


def _spelling(snapshot: Snapshot, text: Text, printed: str, scoring: bool) -> Plan[Node]:
    layout, state = snapshot.layout, snapshot.state
    words = str(options_of(text).get("query", ""))
    name, rest, _ = label(printed, 0, 0, layout.colon_fields)
    if text.kind not in (*_ONE_FIELD, *_MANY_FIELDS):
        if scoring:
            raise lucene.Unreadable
        return Constant(to_dsl(text))  # terms_set
    if obvious := _obvious(layout, name, rest, words, scoring=scoring):
        return obvious
    is_group = printed.startswith("Synonym(")
    cache = (state.leased_analysis if layout.can_be_reloaded else state.analysis).spellings
    if is_group and not snapshot.fresh and (known := cache.get(printed)):
        return group_leaf(layout, printed, known)
    field = name if scoring else next(filter(None, next(iter(_FIELD.findall(printed)), ())), "")
    if field.endswith("._keyed"):  # a flattened field's terms start with their key
        field = field.removesuffix("_keyed") + rest.partition("\0")[0]
    pieces = [words, *(piece.lstrip("+-!") for piece in _PIECE.findall(words))]
    for some in _members(name, printed)[:2], pieces[:MOST_PIECES]:
        candidates = list(_clauses(layout, text, field, some))
        kinds = yield from together([_kind_if_printed(snapshot, c, printed) for c in candidates])
        fitting = {kind: c for kind, c in zip(kinds, candidates, strict=True) if kind}
        if len({lucene.scores_with_bm25(kind) for kind in fitting}) != 1:
            continue
        kind, clause = fitting.popitem()
        # Any pattern fits an anonymous one, so there must be no other.
        if lucene.is_anonymous(printed) and not (
            sum(map(bool, kinds)) == 1 and _whole(clause, words)
        ):
            break
        if is_group:
            cache.put(printed, clause)
        if kind == "TermQuery" and (term := term_leaf(layout, printed)):
            return term  # a word with a question mark in it, say, and no wildcard
        scores = lucene.scores_with_bm25(kind)
        return group_leaf(layout, printed, clause) if scores else Constant(clause)
    raise lucene.Unreadable


def _whole(clause: Json, words: str) -> bool:
    """Whether its text is surely no fragment of a pattern that goes on past a space or a bar."""
    piece = options_of(Text(*next(iter(clause.items()))))["query"]
    return all(piece.count(sign) == words.count(sign) for sign in "\\/|")


def _obvious(layout: Layout, name: str, rest: str, words: str, *, scoring: bool) -> Node | None:
    """A prefix, or a phrase of tokens that hold no spaces, needs no confirming."""
    field = layout.fields.get(name)
    if not field or field.engine_made or field.type != "text":
        return None
    if not scoring and _PLAIN_PREFIX.fullmatch(rest) and "\\" not in words:
        return Constant({"prefix": {name: rest[:-1]}})
    phrase = _PLAIN_PHRASE.fullmatch(rest) if scoring else None
    if phrase and layout.takes_words_singly(name, field.analyzer) and layout.predictable(name):
        options = {"query": phrase[1], "slop": int(phrase[2] or 0), "analyzer": "whitespace"}
        if not field.definition.get("index_phrases"):
            return Leaf(name, tuple(phrase[1].split(" ")), clause={"match_phrase": {name: options}})
    return None


def _clauses(layout: Layout, text: Text, name: str, pieces: list[str]) -> Iterator[Json]:
    """The user's clause, for each piece of text alone and in the one field."""
    options = without(options_of(text), "boost", "_name", "minimum_should_match")
    ways = [options]
    if text.kind in _MANY_FIELDS and text.kind != "combined_fields":
        # A subfield that the engine has made is reached through its parent, or by a pattern.
        names = dict.fromkeys(
            [name.removesuffix("._index_prefix").removesuffix("._index_phrase"), name]
        )
        general = without(options, "default_field")
        ways = [general | {"fields": [one]} for one in names if layout.may_have(one)] or ways
    for piece, way in product(filter(None, dict.fromkeys(pieces)), ways):
        body = way | {"query": piece}
        yield {text.kind: {next(iter(text.body)): body} if text.kind in _ONE_FIELD else body}


def _kind_if_printed(snapshot: Snapshot, clause: Json, printed: str) -> Plan[str | None]:
    try:
        roots = [root for _, root in (yield from profiled(snapshot, clause))]
    except InputError:
        return None  # this piece is no query on its own
    same = printed, f"ConstantScore({printed})"
    return next((root["type"] for root in roots if root["description"] in same), None)
