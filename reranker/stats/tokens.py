"""The tokens that a query's text becomes. One request gives them along with their counts."""

from bisect import bisect
from itertools import accumulate
from typing import NamedTuple

from reranker.cluster.plan import Json, Plan
from reranker.errors import EngineError
from reranker.stats import term_stats
from reranker.stats.snapshot import Snapshot
from reranker.stats.term_vectors import Ask, shards_with, term_vectors


class Text(NamedTuple):
    field: str
    text: str
    analyzer: str


class Tokens(NamedTuple):
    tokens: tuple[str, ...]  # in order
    plain: bool = True  # no two share a position, as synonyms do


def analyze(snapshot: Snapshot, text: Text) -> Plan[Tokens]:
    """Where the analyzer takes words singly they are remembered so, and new text is seldom new."""
    field, analyzer, state = text.field, text.analyzer, snapshot.state
    singly = state.layout.takes_words_singly(field, analyzer)
    lasting = singly or not state.layout.can_be_reloaded
    cache = (state.analysis if lasting else state.leased_analysis).tokens
    pieces = [word for word in text.text.split(" ") if word] if singly else [text.text]
    found: dict[str, Tokens] = {}
    for piece in () if snapshot.fresh else pieces:
        known = cache.get(Text(field, piece, analyzer))
        if known and (
            snapshot.partial or all(term_stats.recall(snapshot, field, t) for t in known.tokens)
        ):
            found[piece] = known
    if missing := [piece for piece in dict.fromkeys(pieces) if piece not in found]:
        for piece, tokens in zip(missing, (yield from _read(snapshot, text, missing)), strict=True):
            found[piece] = tokens
            cache.put(Text(field, piece, analyzer), tokens)
    whole = tuple(token for piece in pieces for token in found[piece].tokens)
    return Tokens(whole, all(tokens.plain for tokens in found.values()))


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
    if counts:
        n = {t: sum(v["terms"].get(t, {}).get("doc_freq", 0) for v in vectors) for t in terms}
        term_stats.remember(snapshot, text.field, n, term_stats.totals_of(vectors) if n else None)
    ends = list(accumulate(len(piece.encode("utf-16-le")) // 2 + 1 for piece in pieces))
    placed: list[list[tuple[int, str]]] = [[] for _ in pieces]
    for token, term in terms.items():
        for place in term["tokens"]:
            piece = min(bisect(ends, place["start_offset"]), len(pieces) - 1)
            placed[piece].append((place["position"], token))
    return [
        Tokens(tuple(token for _, token in sorted(some)), len(dict(some)) == len(some))
        for some in placed
    ]
