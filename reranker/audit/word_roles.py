"""Why a term is common, where it is not the corpus's topic: grammar, or boilerplate."""

import re
from collections import Counter
from collections.abc import Iterator

from reranker.cluster.plan import Plan
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import Ask, shards_with, term_vectors

_LANGUAGES = ("english", "german", "french", "spanish", "italian", "portuguese", "dutch", "russian")
# Common enough to saturate, and missing from the engine's short English list.
_MORE_ENGLISH = """
about all also an any been between both can do does from had has have he her his how i its may more
must my one only other our s she should so some t than them those we were what when which who would
you your
"""
_BREAK = re.compile(r"[\n\r\t.,;:!?|()\[\]{}<>\u3001\u3002]")
_RUN = 5  # words in a row that writers seldom share by chance
_RECURRING_SHARE, _RECURRING_LEAST = 0.1, 5  # of the texts


def function_words(snapshot: Snapshot, field: str, words: list[str]) -> Plan[set[str]]:
    """The words that are stop words in the language whose analyzer drops the most of them."""
    shard, mapped = (yield from shards_with(snapshot, field))[0]
    singles = list(dict.fromkeys(part for word in words for part in word.split()))[:300]
    pairs = [(language, word) for language in _LANGUAGES for word in singles]
    vectors = yield from term_vectors(snapshot, [Ask(shard, mapped, w, lang) for lang, w in pairs])
    dropped: dict[str, set[str]] = {language: set() for language in _LANGUAGES}
    dropped["english"] |= set(_MORE_ENGLISH.split()).intersection(singles)
    for (language, word), vector in zip(pairs, vectors, strict=True):
        if not vector["terms"]:
            dropped[language].add(word)
    stop = max(dropped.values(), key=len)
    return {word for word in words if stop.issuperset(word.split())}


def boilerplate(
    snapshot: Snapshot, field: str, texts: list[str], words: list[str]
) -> Plan[set[str]]:
    """The words that most of their documents lose along with the passages that recur.

    A topic turns up in sentences that differ, and a credit line or a footer in the same one.
    """
    stripped = without_recurring(texts)
    if stripped == texts:
        return set()
    shard, mapped = (yield from shards_with(snapshot, field))[0]
    holding = []
    for some in texts, stripped:
        vectors = yield from term_vectors(
            snapshot, [Ask(shard, mapped, t) for t in some if t.strip()]
        )
        holding.append(Counter(term for vector in vectors for term in vector["terms"]))
    before, after = holding
    return {word for word in words if 3 * after[word] < before[word]}


def without_recurring(texts: list[str]) -> list[str]:
    """Each text less the clauses, runs of words, openings and endings that many of them share."""
    clauses = [[part.split() for part in _BREAK.split(text)] for text in texts]
    passages = [list(_passages(each)) for each in clauses]
    counts = Counter(key for each in passages for key in {key for key, _ in each})
    least = max(_RECURRING_SHARE * len(texts), _RECURRING_LEAST)
    result = []
    for text, own, found in zip(texts, clauses, passages, strict=True):
        words = [word for clause in own for word in clause]
        gone = {at for key, places in found if counts[key] >= least for at in places}
        kept = [word for at, word in enumerate(words) if at not in gone]
        result.append(" ".join(kept) if gone and kept else text)  # a duplicate is no boilerplate
    return result


def _passages(clauses: list[list[str]]) -> Iterator[tuple[tuple[str, ...], range]]:
    """Each passage's words and their places. An empty word marks where one must begin or end."""
    words = [word.casefold() for clause in clauses for word in clause]
    start = 0
    for clause in filter(None, clauses):
        yield ("", *words[start : start + len(clause)], ""), range(start, start + len(clause))
        start += len(clause)
    for at in range(len(words) - _RUN + 1):
        yield tuple(words[at : at + _RUN]), range(at, at + _RUN)
    if len(words) > _RUN:
        yield ("", *words[:2]), range(2)
        yield (*words[-2:], ""), range(len(words) - 2, len(words))
