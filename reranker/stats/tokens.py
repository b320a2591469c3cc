"""The tokens that a query's text becomes. One request gives them along with their counts."""

from bisect import bisect
from collections.abc import Iterable
from itertools import accumulate, filterfalse, pairwise

from msgspec import Struct

from reranker.cluster.plan import Json, Plan
from reranker.errors import EngineError
from reranker.stats import term_stats
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import Ask, shards_with, term_vectors


class Text(Struct, frozen=True):
    field: str
    text: str
    analyzer: str


class Stack(Struct, frozen=True):
    """The tokens at one position, and the text that they all come from."""

    word: str
    tokens: tuple[str, ...]


class Tokens(Struct, frozen=True):
    tokens: tuple[str, ...]  # in order
    plain: bool = True  # no two share a position, as synonyms do
    stacks: tuple[Stack, ...] = ()  # where some do, unless a synonym has several words


def analyze(snapshot: Snapshot, text: Text) -> Plan[Tokens]:
    """Where the analyzer takes words singly they are remembered so, and new text is seldom new."""
    field, analyzer, state = text.field, text.analyzer, snapshot.state
    singly = state.layout.takes_words_singly(field, analyzer)
    lasting = singly or not state.layout.can_be_reloaded
    cache = (state.analysis if lasting else state.leased_analysis).tokens
    pieces = [*filter(None, text.text.split(" "))] if singly else [text.text]
    found: dict[str, Tokens] = {}
    for piece in () if snapshot.fresh else pieces:
        if known := cache.get((field, analyzer, piece)):
            found[piece] = known
    whole = _joined(map(found.get, pieces))
    if not snapshot.partial and (
        uncounted := set(term_stats.recall(snapshot, field, whole.tokens))
    ):
        found = {
            piece: known for piece, known in found.items() if uncounted.isdisjoint(known.tokens)
        }
    if missing := [*filterfalse(found.__contains__, dict.fromkeys(pieces))]:
        for piece, tokens in zip(missing, (yield from _read(snapshot, text, missing)), strict=True):
            found[piece] = tokens
            cache.put((field, analyzer, piece), tokens)
        whole = _joined(map(found.get, pieces))
    return whole if singly else found[text.text]


def _joined(pieces: Iterable[Tokens | None]) -> Tokens:
    tokens: list[str] = []
    plain = True
    for piece in filter(None, pieces):
        tokens += piece.tokens
        plain &= piece.plain
    return Tokens(tuple(tokens), plain)


def _read(snapshot: Snapshot, text: Text, pieces: list[str]) -> Plan[list[Tokens]]:
    shards = yield from shards_with(snapshot, text.field)
    counts = not snapshot.partial
    asks = [Ask(shard, field, " ".join(pieces), text.analyzer) for shard, field in shards]
    try:
        vectors = yield from term_vectors(
            snapshot, asks if counts else asks[:1], counts=counts, places=True, guess=True
        )
    except EngineError as error:
        if "pars" not in error.kind and error.kind != "illegal_argument_exception":
            raise
        return [Tokens((), plain=False)] * len(pieces)  # text that the field could not index
    terms: Json = vectors[0]["terms"]
    if counts and terms:
        term_stats.remember(snapshot, text.field, terms, term_stats.counts_in(asks, vectors, terms))
    ends = list(accumulate(len(piece.encode("utf-16-le")) // 2 + 1 for piece in pieces))
    placed: list[list[tuple[int, str]]] = [[] for _ in pieces]
    for token, term in terms.items():
        for place in term["tokens"]:
            piece = min(bisect(ends, place["start_offset"]), len(pieces) - 1)
            placed[piece].append((place["position"], token))
    found = [
        Tokens(tuple(token for _, token in sorted(some)), len(dict(some)) == len(some))
        for some in placed
    ]
    if len(found) == 1 and not found[0].plain:
        return [Tokens(found[0].tokens, False, _stacks(pieces[0], terms))]
    return found


def _stacks(text: str, terms: Json) -> tuple[Stack, ...]:
    """None unless each position has one stretch of the text to itself."""
    tokens: dict[tuple[int, int, int], list[str]] = {}
    for token, term in terms.items():
        for at in term["tokens"]:
            tokens.setdefault((at["position"], at["start_offset"], at["end_offset"]), []).append(
                token
            )
    places, units = sorted(tokens), text.encode("utf-16-le")  # which the engine's offsets count
    if any(left[0] == right[0] or left[2] > right[1] for left, right in pairwise(places)):
        return ()
    return tuple(
        Stack(
            units[2 * start : 2 * end].decode("utf-16-le", "replace"), tuple(tokens[at, start, end])
        )
        for at, start, end in places
    )
