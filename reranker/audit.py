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
from reranker.scoring.policy_stats import MeanIdf, PolicyStats
from reranker.scoring.rescoring import idfs_of
from reranker.stats import fetch_policy_stats, vocabulary
from reranker.stats.documents import TITLES, title_of
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import Ask, shards_with, term_vectors
from reranker.stats.tokens import Text, analyze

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
    snapshot: Snapshot, field: str | None, policies: Sequence[Policy], topic: str | None
) -> Plan[Audit]:
    layout = snapshot.layout
    names = layout.text_fields() if field is None else [layout.text_field(field)]
    fields, skipped = [], {}
    for name in names or [layout.text_field(None)]:
        try:
            fields.append((yield from _audit(snapshot, name, [LUCENE, *policies], topic)))
        except UnsupportedError as error:
            if field:
                raise
            skipped[name] = str(error)
    return Audit(layout.name, sorted(fields, key=lambda found: -found.average_length), skipped)


def _audit(
    snapshot: Snapshot, field: str, policies: list[Policy], topic: str | None
) -> Plan[FieldAudit]:
    found = yield from vocabulary.vocabulary(snapshot, field, snapshot.index_cache.exact_tokens)
    total = found.totals.documents
    doc_freq = {word: sum(n for n, _ in shards.values()) for word, shards in found.common.items()}
    words = sorted(doc_freq, key=lambda word: (-doc_freq[word], word))
    terms = Terms.of(
        [Label(field, word) for word in words], n=[doc_freq[w] for w in words], N=total
    )
    idfs = {}
    for policy in policies:
        policy_stats = PolicyStats()
        yield from fetch_policy_stats.for_terms(snapshot, policy, terms, policy_stats)
        idfs[str(policy)] = idfs_of(terms, policy, policy_stats).tolist()
    function_words = yield from _function_words(
        snapshot, field, [w for w in words if 2 * doc_freq[w] >= total]
    )
    common = [
        CommonTerm(
            word,
            doc_freq[word],
            doc_freq[word] / total,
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
        chosen = yield from _tokens(snapshot, field, topic)
    topics = yield from together([_topic(snapshot, field, term) for term in chosen])
    mean = yield from vocabulary.mean_idf(snapshot, field)
    advice = _advice(saturated, split, mean)
    return FieldAudit(field, total, found.totals.average, mean, saturated, split, topics, advice)


def _function_words(snapshot: Snapshot, field: str, words: list[str]) -> Plan[set[str]]:
    """The words that are stop words in the language whose analyzer drops the most of them."""
    shard, mapped = (yield from shards_with(snapshot, field))[0]
    pairs = [(language, word) for language in _LANGUAGES for word in words[:300]]
    vectors = yield from term_vectors(snapshot, [Ask(shard, mapped, w, lang) for lang, w in pairs])
    dropped: dict[str, set[str]] = {language: set() for language in _LANGUAGES}
    dropped["english"] |= set(_MORE_ENGLISH.split()).intersection(words)
    for (language, word), vector in zip(pairs, vectors, strict=True):
        if not vector["terms"]:
            dropped[language].add(word)
    return max(dropped.values(), key=len)


def _tokens(snapshot: Snapshot, field: str, topic: str) -> Plan[list[str]]:
    text = Text(field, topic, snapshot.layout.fields[field].analyzer)
    tokens = list(dict.fromkeys((yield from analyze(snapshot, text)).tokens))
    if not tokens:
        raise InputError(f"The analyzer of {field!r} leaves nothing of the topic {topic!r}.")
    return tokens


def _topic(snapshot: Snapshot, field: str, term: str) -> Plan[Topic]:
    paths = [*TITLES, *snapshot.layout.fields[field].sources]
    query = {"bool": {"filter": {"exists": {"field": field}}, "must_not": {"term": {field: term}}}}
    body = {"query": query, "size": STRAYS, "_source": paths, "track_total_hits": True}
    found = (yield from snapshot.search(body, index_wide=False))["hits"]
    strays = [
        Stray(h["_index"], h["_id"], title_of(h.get("_source"), paths)) for h in found["hits"]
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
