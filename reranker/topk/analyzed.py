"""The terms of `term`, `match` and `match_phrase`, from the text's tokens alone.

That takes no search, and often no request at all. Any other clause is left to `rewritten`.
"""

from collections import Counter
from fnmatch import fnmatchcase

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


def per_field(text: Text, layout: Layout) -> Node:
    """A multi_match as the dis_max that the engine makes of it. Other clauses stay as they are."""
    body = text.body
    mode = body.get("type", "best_fields") if text.kind == "multi_match" else None
    if not (isinstance(mode, str) and mode in _PER_FIELD):
        return text
    kind, allowed, tie_breaker = _PER_FIELD[mode]
    options = without(body, "fields", "type", "tie_breaker", "boost", "_name")
    boosts: dict[str, float] = {}
    for entry in listed(body.get("fields")):
        pattern, _, boost = str(entry).partition("^")
        names = (
            [n for n in layout.fields if fnmatchcase(n, pattern)] if "*" in pattern else [pattern]
        )
        if pattern == "*" or boosts.keys() & set(names):
            return text
        boosts |= dict.fromkeys(names, number(boost or 1, f"The boost of {pattern}"))
    if not boosts or options.keys() - allowed - _SHARED or not all(map(layout.predictable, boosts)):
        return text
    return DisMax(
        tuple(Text(kind, {name: options | {"boost": boost}}) for name, boost in boosts.items()),
        number(body.get("tie_breaker", tie_breaker), "tie_breaker"),
        {"boost": number(body.get("boost", 1), "The boost of multi_match")},
    )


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
    if not found.plain or (field.type == "keyword" and analyzer != "keyword"):
        return None
    if not found.tokens:
        return None if "zero_terms_query" in options else NOTHING
    boost = number(options.get("boost", 1), f"The boost of {kind}")
    if str(options.get("fuzziness", 0)) != "0":
        return _fuzzy_words(name, found.tokens, boost, options) if field.type == "text" else None
    if len(found.tokens) == 1:
        return Leaf(name, found.tokens, boost)
    if kind == "match_phrase":
        return Leaf(name, found.tokens, boost, {kind: {name: without(options, "boost", "_name")}})
    return _any_or_all(name, found.tokens, boost, options)


def _any_or_all(field: str, words: tuple[str, ...], boost: float, options: Json) -> Bool:
    minimum = options.get("minimum_should_match")
    # A repeated word is one term with a boost, unless repeats count towards a minimum.
    times = Counter(words).items() if minimum is None else [(word, 1) for word in words]
    leaves = tuple(Leaf(field, (word,), boost * count) for word, count in times)
    return _joined(leaves, options)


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
