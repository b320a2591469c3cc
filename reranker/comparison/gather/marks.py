"""Where a query's terms stand in the titles and excerpts that a report shows.

The engine analyzes that text as an artificial document, which needs only read privileges. Unlike
its highlighter, this names the term behind each mark, and costs the same however long a document.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from msgspec.structs import replace

from reranker.cluster.plan import Json, Plan, Request
from reranker.comparison.evidence import Document, Mark, Term
from reranker.errors import EngineError

_IN_PHRASE = re.compile(r'(\S+) in "(.*)"(?:~(\d+))?', re.DOTALL)
_BETWEEN_TOKENS = re.compile(r"[\s()\[\],|]+")
_SPECIAL = re.compile(r"\W+")  # in a filter_path, such as the dot
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def with_marks(
    documents: Sequence[Document],
    terms: Sequence[Term],
    paths: Mapping[str, str],
    routing: str | None = None,
) -> Plan[list[Document]]:
    """The documents with their marks. `paths` says where a source holds each field's text."""
    marked = list(documents)
    for index in dict.fromkeys(document.index for document in documents if document.matches):
        positions = [at for at, document in enumerate(documents) if document.index == index]
        found = yield from _in_index([documents[at] for at in positions], terms, paths, routing)
        for at, document in zip(positions, found, strict=True):
            marked[at] = document
    return marked


def _in_index(
    documents: list[Document], terms: Sequence[Term], paths: Mapping[str, str], routing: str | None
) -> Plan[list[Document]]:
    searched = {name for term in terms for name in _fields(term, paths)}
    if not searched:
        return documents
    texts = [text for document in documents for text in (document.title, document.excerpt)]
    joined = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", "\n".join(texts))
    artificial = {
        "_index": documents[0].index,
        "routing": routing or "0",
        "doc": {paths[name]: joined for name in searched},
        "fields": sorted(searched),
        "field_statistics": False,
        "payloads": False,
    }
    # All the other words' vectors would take longer to read than the rest of a comparison.
    words = (word for term in terms for word in _words(term.text))
    needs = (
        "docs._index",
        "docs.found",
        *(f"docs.*.*.*.{_SPECIAL.sub('*', word)}" for word in words),
    )
    try:
        reply = yield Request("POST", "_mtermvectors", "", {"docs": [artificial]}, needs=needs)
    except EngineError:
        return documents  # no figure depends on a mark
    if not reply["docs"][0].get("found"):
        return documents
    vectors = reply["docs"][0].get("term_vectors", {})

    # The engine counts in UTF-16, where a character past U+FFFF takes two places.
    pairs = [found.start() + before for before, found in enumerate(_ASTRAL.finditer(joined))]
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    held = [{match.term for match in document.matches} for document in documents]
    marks: list[set[Mark]] = [set() for _ in texts]
    for number, term in enumerate(terms):
        for name in _fields(term, paths):
            for token in _occurrences(term.text, vectors.get(name, {}).get("terms", {})):
                offsets = token["start_offset"], token["end_offset"]
                start, end = (offset - bisect_left(pairs, offset) for offset in offsets)
                at = bisect_right(starts, start) - 1
                if number in held[at // 2] and end < starts[at + 1]:
                    marks[at].add(Mark(start - starts[at], end - starts[at], number))
    ordered = [sorted(found, key=lambda m: (m.start, m.end, m.term)) for found in marks]
    return [
        replace(document, title_marks=ordered[2 * at], excerpt_marks=ordered[2 * at + 1])
        for at, document in enumerate(documents)
    ]


def _fields(term: Term, paths: Mapping[str, str]) -> list[str]:
    """A term of `combined_fields` has a list of fields, such as `text title^2.0`."""
    listed = [term.field, *(name.partition("^")[0] for name in term.field.split())]
    return [name for name in dict.fromkeys(listed) if name in paths]


def _words(text: str) -> list[str]:
    """The tokens that `_occurrences` may look for."""
    phrase = _IN_PHRASE.fullmatch(text)
    words = phrase[2].split(" ") if phrase else _BETWEEN_TOKENS.split(text)
    return [word for word in (text, *words) if word not in ("", "?")]


def _occurrences(text: str, vector: Json) -> Iterator[Json]:
    """The tokens that make a term: itself, a phrase's word in its phrase, or any synonym."""

    def tokens(word: str) -> list[Json]:
        return [*vector.get(word, {}).get("tokens", ())]

    if text in vector:
        yield from tokens(text)
    elif phrase := _IN_PHRASE.fullmatch(text):
        word, words, slop = phrase[1], phrase[2].split(" "), int(phrase[3] or 0)
        for token in tokens(word):
            starts = [token["position"] - at for at, other in enumerate(words) if other == word]
            if any(
                all(
                    any(abs(near["position"] - start - at) <= slop for near in tokens(other))
                    for at, other in enumerate(words)
                    if other != "?"  # where a stop word was
                )
                for start in starts
            ):
                yield token
    else:
        for word in _BETWEEN_TOKENS.split(text):
            yield from tokens(word)
