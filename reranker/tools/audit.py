"""A text field's saturated terms, found with no queries."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.comparison.wording import count, listing, percent, quote, significant
from reranker.errors import InputError, UnsupportedError
from reranker.scoring.forest import Terms
from reranker.scoring.labels import Label
from reranker.scoring.policy import LUCENE, Policy
from reranker.scoring.rescoring import idfs_of
from reranker.scoring.supplement import MeanIdf, Supplement
from reranker.search import statistics, supplements, texts, vocabulary
from reranker.search.statistics import Text
from reranker.search.vectors import Ask, Shard, shards_with, term_vectors
from reranker.search.view import View

STRAYS = 10
TOPICS = 3
_LANGUAGES = ("english", "german", "french", "spanish", "italian", "portuguese", "dutch", "russian")
# Common enough to saturate, and missing from the engine's short English list.
_MORE_ENGLISH = """
about all also an any been between both can do does from had has have he her his how i its may more
must my one only other our s she should so some t than them those we were what when which who would
you your
"""


class ShardCount(Struct, frozen=True):
    index: str
    shard: int
    n: int
    N: int


class CommonTerm(Struct, frozen=True):
    text: str
    n: int
    share: float
    function_word: bool
    idf: dict[str, float]  # by policy
    shards: list[ShardCount]


class Stray(Struct, frozen=True):
    index: str
    id: str
    title: str


class Topic(Struct, frozen=True):
    """A term that nearly every document should have, and the first few that lack it."""

    term: str
    lacking: int
    strays: list[Stray]


class FieldAudit(Struct, frozen=True):
    field: str
    documents: int
    average_length: float
    mean_idf: MeanIdf
    saturated: list[CommonTerm]
    split: list[CommonTerm]  # their raw IDF is negative on some shards and positive on others
    topics: list[Topic]
    advice: list[str]


class Audit(Struct, frozen=True):
    index: str
    fields: list[FieldAudit]
    skipped: dict[str, str]  # the fields that could not be read, and why


def audit(
    view: View, field: str | None, policies: Sequence[Policy], topic: str | None
) -> Plan[Audit]:
    layout = view.layout
    names = layout.text_fields() if field is None else [layout.text_field(field)]
    fields, skipped = [], {}
    for name in names or [layout.text_field(None)]:
        try:
            fields.append((yield from _audit(view, name, [LUCENE, *policies], topic)))
        except UnsupportedError as error:
            if field:
                raise
            skipped[name] = str(error)
    return Audit(layout.name, sorted(fields, key=lambda found: -found.average_length), skipped)


def _audit(view: View, field: str, policies: list[Policy], topic: str | None) -> Plan[FieldAudit]:
    found, _ = yield from vocabulary.vocabulary(view, field, view.catalog.exact_tokens)
    total = found.documents
    holding = {word: sum(n for n, _ in shards.values()) for word, shards in found.common.items()}
    words = sorted(holding, key=lambda word: (-holding[word], word))
    terms = Terms.of([Label(field, word) for word in words], n=[holding[w] for w in words], N=total)
    idfs = {}
    for policy in policies:
        supplement = Supplement()
        yield from supplements.for_terms(view, policy, terms, supplement)
        idfs[str(policy)] = idfs_of(terms, policy, supplement).tolist()
    function_words = yield from _function_words(
        view, field, [w for w in words if 2 * holding[w] >= total]
    )
    common = [
        CommonTerm(
            word,
            holding[word],
            holding[word] / total,
            word in function_words,
            {name: values[at] for name, values in idfs.items()},
            [ShardCount(s.index, s.number, *counts) for s, counts in found.common[word].items()],
        )
        for at, word in enumerate(words)
    ]
    saturated = [term for term in common if 2 * term.n >= total]
    split = [t for t in common if {-1, 1} <= {np.sign(s.N - 2 * s.n) for s in t.shards}]
    subjects = [term.text for term in saturated if not term.function_word]
    chosen = ([text for text in subjects if not text.isdigit()] or subjects)[:TOPICS]
    if topic is not None:
        chosen = yield from _tokens(view, field, topic)
    topics = yield from together([_topic(view, field, term) for term in chosen])
    mean = yield from vocabulary.mean_idf(view, field)
    advice = _advice(saturated, split, mean)
    return FieldAudit(
        field, total, found.tokens / max(total, 1), mean, saturated, split, topics, advice
    )


def _function_words(view: View, field: str, words: list[str]) -> Plan[set[str]]:
    """The words that are stop words in the language whose analyzer drops the most of them."""
    shard: Shard = (yield from shards_with(view, field))[0]
    mapped = texts.field_of(view, shard.index, field) or view.layout.fields[field]
    pairs = [(language, word) for language in _LANGUAGES for word in words[:300]]
    vectors = yield from term_vectors(view, [Ask(shard, mapped, w, lang) for lang, w in pairs])
    dropped: dict[str, set[str]] = {language: set() for language in _LANGUAGES}
    dropped["english"] |= set(_MORE_ENGLISH.split()).intersection(words)
    for (language, word), vector in zip(pairs, vectors, strict=True):
        if not vector["terms"]:
            dropped[language].add(word)
    return max(dropped.values(), key=len)


def _tokens(view: View, field: str, topic: str) -> Plan[list[str]]:
    text = Text(field, topic, None)
    tokens = list((yield from statistics.analyses(view, [text]))[text].holding)
    if not tokens:
        raise InputError(f"The analyzer of {field!r} leaves nothing of the topic {topic!r}.")
    return tokens


def _topic(view: View, field: str, term: str) -> Plan[Topic]:
    paths = [*texts.TITLES, *view.layout.fields[field].sources]
    query = {"bool": {"filter": {"exists": {"field": field}}, "must_not": {"term": {field: term}}}}
    body = {"query": query, "size": STRAYS, "_source": paths, "track_total_hits": True}
    found = (yield from view.search(body, index_wide=False))["hits"]
    strays = [
        Stray(h["_index"], h["_id"], texts.title_of(h.get("_source"), paths)) for h in found["hits"]
    ]
    return Topic(term, found["total"]["value"], strays)


def _advice(saturated: list[CommonTerm], split: list[CommonTerm], mean: MeanIdf) -> list[str]:
    advice = []
    if stop := [term.text for term in saturated if term.function_word]:
        advice.append(
            f"Try stop words for {listing([*map(quote, stop)], 6)}. Such a word says nothing of a "
            f"document, yet `epsilon` gives it an IDF of {significant(0.25 * mean.value, 3)} and "
            f"`raw` a negative one. The policy `{Policy('lucene', stop=tuple(stop))}` shows the "
            "effect with no reindexing."
        )
    if topics := [term for term in saturated if not term.function_word]:
        named = listing([f"{quote(term.text)} ({percent(term.share)})" for term in topics])
        advice.append(
            f"Try a policy on queries with {named}. The engine gives such a term little weight, "
            "`clipped` none, and `raw` lifts the documents that lack it. To hold those down, try "
            "`epsilon` or `floor(1)` with `reranker compare`."
        )
    if split:
        advice.append(
            f"Search with `dfs_query_then_fetch` before you rerank: the raw IDF of "
            f"{count(len(split), 'term')} changes sign between shards."
        )
    return advice or [
        "Nothing to try: no term is in half the documents, so `raw`, `clipped` and `epsilon` agree."
    ]
