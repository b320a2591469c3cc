"""What an analyzer's definition tells us, without running it."""

from reranker.cluster.analyzers import ANALYZERS, analysis_settings
from reranker.cluster.plan import Json

_LANGUAGES = """
arabic armenian basque bengali brazilian bulgarian catalan cjk czech danish dutch english estonian
finnish french galician german greek hindi hungarian indonesian irish italian latvian lithuanian
norwegian persian portuguese romanian russian sorani spanish swedish turkish
"""
_BY_WORD = {"standard", "simple", "whitespace", "stop", *_LANGUAGES.split()}
_TOKENIZERS = {"standard", "whitespace", "letter", "lowercase", "classic", "uax_url_email"}
_FILTERS = {
    *("apostrophe", "asciifolding", "decimal_digit", "elision", "keyword_marker", "kstem"),
    *("length", "lowercase", "porter_stem", "snowball", "stemmer", "stemmer_override", "stop"),
    *("trim", "truncate", "uppercase", "german_normalization", "scandinavian_folding"),
}
_SYNONYMS = {"synonym", "synonym_graph"}


def is_defined(name: str, analysis: Json) -> bool:
    return name in _BY_WORD or name == "keyword" or name in analysis.get("analyzer", {})


def takes_words_singly(name: str, analysis: Json) -> bool:
    """Whether a text's tokens are sure to be those of its space-separated words, in turn."""
    definition = analysis.get("analyzer", {}).get(name)
    if definition is None or can_be_reloaded(name, analysis):
        return definition is None and name in _BY_WORD
    if name in ANALYZERS and _is_ours(name, analysis):
        return True
    if "tokenizer" not in definition:
        return definition.get("type") in _BY_WORD
    return _has_only(_FILTERS, definition, analysis)


def adds_only_synonyms(name: str, analysis: Json) -> bool:
    """Whether it would take words singly, but for its synonyms."""
    definition = analysis.get("analyzer", {}).get(name, {})
    return "tokenizer" in definition and _has_only(_FILTERS | _SYNONYMS, definition, analysis)


def can_be_reloaded(name: str, analysis: Json) -> bool:
    """Whether it reads a file or a synonym set, which can change while the settings do not."""
    definition = analysis.get("analyzer", {}).get(name, {})
    kinds = ("char_filter", "tokenizer", "filter")
    parts = [definition, *(part for kind in kinds for part in _parts(definition, kind, analysis))]
    outside = ("_path", "_set", "updateable", "dictionary", "rule_files", "locale")
    return any(key.endswith(outside) for part in parts for key in part)


def _has_only(allowed: set[str], definition: Json, analysis: Json) -> bool:
    (tokenizer,), filters = (_parts(definition, kind, analysis) for kind in ("tokenizer", "filter"))
    plain = all(part.get("type") in allowed and "remove_trailing" not in part for part in filters)
    return plain and tokenizer.get("type") in _TOKENIZERS and not definition.get("char_filter")


def _parts(definition: Json, kind: str, analysis: Json) -> list[Json]:
    names = definition.get(kind, [])
    names = [names] if isinstance(names, str) else names
    return [analysis.get(kind, {}).get(name, {"type": name}) for name in names]


def _is_ours(name: str, analysis: Json) -> bool:
    """The engine gives every setting back as text."""

    def as_text(value: object) -> object:
        if isinstance(value, dict):
            return {key: as_text(item) for key, item in value.items() if item != []}
        return [*map(as_text, value)] if isinstance(value, list) else str(value)

    return all(
        as_text(analysis.get(kind, {}).get(part, {})) == as_text(definition)
        for kind, parts in analysis_settings(name).items()
        for part, definition in parts.items()
    )
