"""The terms of the clauses that are just words in fields, from the text's tokens alone.

That takes no search, and often no request at all. Any other clause is left to `rewritten`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.query.parser import listed, number
from reranker.query.tree import NOTHING, Bool, Constant, DisMax, Leaf, Node, Text, to_dsl, without
from reranker.stats import analyzers, tokens
from reranker.stats.layout import Layout
from reranker.stats.snapshot import Snapshot

_SHARED = {"boost", "_name", "query", "analyzer", "zero_terms_query"}
_MATCH = {
    *("operator", "minimum_should_match", "lenient", "auto_generate_synonyms_phrase_query"),
    *("prefix_length", "max_expansions", "fuzzy_transpositions"),  # idle without a fuzziness
}
_OPTIONS = {
    "term": {"boost", "_name", "value"},
    "match": _SHARED | _MATCH | {"fuzziness"},
    "match_phrase": _SHARED | {"slop"},
}
# By type of multi_match: the clause for each field, the options that it takes, the tie breaker.
_PER_FIELD = {
    "best_fields": ("match", _MATCH | {"fuzziness", "fuzzy_rewrite"}, 0.0),
    "most_fields": ("match", _MATCH | {"fuzziness", "fuzzy_rewrite"}, 1.0),
    "phrase": ("match_phrase", {"slop"}, 0.0),
    "phrase_prefix": ("match_phrase_prefix", {"slop", "max_expansions"}, 0.0),
}
_ACROSS = {
    *("query", "fields", "type", "boost", "_name"),
    *("operator", "minimum_should_match", "tie_breaker"),
}
_STRING_MODES = {"query_string": "best_fields", "simple_query_string": "most_fields"}
_WORDS = re.compile(r"(?!.*\b(?:AND|OR|NOT)\b) *\w[\w ,.']*")


def per_field(text: Text, layout: Layout) -> Node:
    """A multi_match as the dis_max or sum that the engine makes of it. Other clauses stay."""
    body = text.body if text.kind == "multi_match" else _as_multi_match(text, layout)
    mode = body and body.get("type", "best_fields")
    if not (isinstance(mode, str) and mode in _PER_FIELD):
        return text
    kind, allowed, tie_breaker = _PER_FIELD[mode]
    options = without(body, "fields", "type", "tie_breaker", "boost", "_name")
    boosts = _field_boosts(body, layout)
    if not boosts or options.keys() - allowed - _SHARED:
        return text
    whole = number(body.get("boost", 1), "The boost of multi_match")
    tie_breaker = number(body.get("tie_breaker", tie_breaker), "tie_breaker")
    fields = tuple(Text(kind, {f: options | {"boost": whole * own}}) for f, own in boosts.items())
    if len(fields) == 1:
        return fields[0]
    return Bool(should=fields) if tie_breaker == 1 else DisMax(fields, tie_breaker)


def _field_boosts(body: Json, layout: Layout) -> dict[str, float]:
    """Empty unless each field is named once, and its terms follow from its tokens."""
    boosts: dict[str, float] = {}
    for entry in listed(body.get("fields")):
        pattern, _, boost = str(entry).partition("^")
        names = (
            [n for n in layout.fields if fnmatchcase(n, pattern)] if "*" in pattern else [pattern]
        )
        if pattern == "*" or boosts.keys() & set(names):
            return {}
        boosts |= dict.fromkeys(names, number(boost or 1, f"The boost of {pattern}"))
    return boosts if all(map(layout.predictable, boosts)) else {}


def _analyzer_by_word(name: str, layout: Layout) -> str | None:
    """A text field's search analyzer, if it takes words singly."""
    field = layout.fields[name]
    analyzer = field.search_analyzers[0] if field.search_analyzers else ""
    return analyzer if field.type == "text" and layout.takes_words_singly(name, analyzer) else None


def _as_multi_match(text: Text, layout: Layout) -> Json:
    """What a query string stands for if it has only words, as most that people type do."""
    words = text.body.get("query")
    if not (text.kind in _STRING_MODES and isinstance(words, str) and _WORDS.fullmatch(words)):
        return {}
    by_word = all(_analyzer_by_word(name, layout) for name in _field_boosts(text.body, layout))
    operator = str(text.body.get("default_operator", "or")).lower()
    # A simple_query_string requires each word in some field, which no type of multi_match does.
    known = operator == "or" or (operator == "and" and text.kind == "query_string")
    body = without(text.body, "default_operator")
    if not (by_word and known) or body.keys() - {"query", "fields", "boost", "_name"}:
        return {}
    return body | {"type": _STRING_MODES[text.kind], "operator": operator}


def analyzed(snapshot: Snapshot, text: Text) -> Plan[Node | None]:
    """The clause's tree, or None if only the engine can tell. Fuzzy words stay `Text`."""
    kind, layout = text.kind, snapshot.layout
    if kind not in _OPTIONS or len(text.body) != 1:
        return None
    ((name, options),) = text.body.items()
    key = "value" if kind == "term" else "query"
    options = options if isinstance(options, dict) else {key: options}
    if layout.has_no_idf(name):
        return Constant(to_dsl(text))
    field, value = layout.predictable(name), options.get(key)
    if not (field and field.search_analyzers) or type(value) not in (str, int):
        return None
    analyzer = options.get("analyzer", field.search_analyzers[kind == "match_phrase"])
    operator = options.get("operator", "or")
    unusual = options.keys() - _OPTIONS[kind] or operator not in ("or", "OR", "and", "AND")
    if unusual or not (
        isinstance(analyzer, str) and analyzers.is_defined(analyzer, field.analysis)
    ):
        return None
    if kind == "match_phrase" and field.definition.get("index_phrases"):
        return None
    found = tokens.Tokens((str(value),))
    if kind != "term" and analyzer != "keyword":
        found = yield from tokens.analyze(snapshot, tokens.Text(name, str(value), analyzer))
    if field.type == "keyword" and analyzer != "keyword":
        return None
    boost = number(options.get("boost", 1), f"The boost of {kind}")
    fuzzy = str(options.get("fuzziness", 0)) != "0"
    if not found.plain:
        known = kind == "match" and not fuzzy and found.stacks and snapshot.trusts_cache
        if not (known and analyzers.adds_only_synonyms(analyzer, field.analysis)):
            return None
        words = tuple(_stacked(name, stack, boost, analyzer) for stack in found.stacks)
        return words[0] if len(words) == 1 else _joined(words, options)
    if not found.tokens:
        return None if "zero_terms_query" in options else NOTHING
    if fuzzy:
        return _fuzzy_words(name, found.tokens, boost, options) if field.type == "text" else None
    if len(found.tokens) == 1:
        return Leaf(name, found.tokens, boost)
    if kind == "match_phrase":
        return Leaf(name, found.tokens, boost, {kind: {name: without(options, "boost", "_name")}})
    return _any_or_all(name, found.tokens, boost, options)


def across_fields(snapshot: Snapshot, text: Text) -> Plan[Node | None]:
    """The tree of a cross_fields clause, if its fields make the same tokens of each word."""
    body, layout = text.body, snapshot.layout
    if text.kind != "multi_match" or body.get("type") != "cross_fields":
        return None
    boosts, words = _field_boosts(body, layout), body.get("query")
    shared = {_analyzer_by_word(name, layout) for name in boosts}
    known = str(body.get("operator", "or")).lower() in ("or", "and") and isinstance(words, str)
    if len(shared) != 1 or not (analyzer := shared.pop()) or not known or body.keys() - _ACROSS:
        return None
    asked = (tokens.Text(name, str(words), analyzer) for name in boosts)
    found, *_ = yield from together([tokens.analyze(snapshot, one) for one in asked])
    if not (found.plain and found.tokens):
        return None
    boost = number(body.get("boost", 1), "The boost of multi_match")
    tie_breaker = number(body.get("tie_breaker", 0), "tie_breaker")
    groups = tuple(
        DisMax(
            tuple(Leaf(f, (word,), boost * own * times) for f, own in boosts.items()), tie_breaker
        )
        for word, times in _repeats(found.tokens, body)
    )
    return groups[0] if len(found.tokens) == 1 else _joined(groups, body)


def _stacked(field: str, stack: tokens.Stack, boost: float, analyzer: str) -> Leaf:
    """No clause takes a group of synonyms, but the word that gave rise to it does so again."""
    if len(stack.tokens) == 1:
        return Leaf(field, stack.tokens, boost)
    clause = {"match": {field: {"query": stack.word, "analyzer": analyzer}}}
    return Leaf(field, (), boost, clause, synonyms=stack.tokens)


def _any_or_all(field: str, words: tuple[str, ...], boost: float, options: Json) -> Bool:
    leaves = [Leaf(field, (word,), boost * times) for word, times in _repeats(words, options)]
    return _joined(tuple(leaves), options)


def _repeats(words: tuple[str, ...], options: Json) -> Iterable[tuple[str, int]]:
    """A repeated word is one term with a boost, unless repeats count towards a minimum."""
    if options.get("minimum_should_match") is not None or len({*words}) == len(words):
        return [(word, 1) for word in words]
    return Counter(words).items()


def _fuzzy_words(field: str, words: tuple[str, ...], boost: float, options: Json) -> Node:
    """A fuzzy clause for each word, so that the engine's expansions come back word by word."""
    kept: Json = {
        key: options[key]
        for key in ("fuzziness", "prefix_length", "max_expansions")
        if key in options
    }
    kept |= {"boost": boost, "transpositions": options.get("fuzzy_transpositions", True)}
    clauses = tuple(Text("fuzzy", {field: kept | {"value": word}}) for word in words)
    return clauses[0] if len(clauses) == 1 else _joined(clauses, options)


def _joined(words: tuple[Node, ...], options: Json) -> Bool:
    minimum = options.get("minimum_should_match")
    rest = {} if minimum is None else {"minimum_should_match": minimum}
    if options.get("operator", "or").lower() == "and":
        return Bool(must=words, options=rest)
    return Bool(should=words, options=rest)
