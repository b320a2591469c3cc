"""A field's text as a library holds it: split by the library's tokenizer, and scored in memory."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reranker.comparison.evidence import Document, Match, Place, QueryEvidence, Term
from reranker.comparison.merging import Side
from reranker.comparison.variant import Tokenizer
from reranker.errors import InputError, suggestion
from reranker.scoring import idf
from reranker.scoring.bm25 import stored_length
from reranker.scoring.idf import Floats
from reranker.scoring.policy import Policy

# Named as the analyzers are that give an index the same tokens.
TOKENIZERS: dict[str, Tokenizer] = {
    "whitespace": str.split,  # LangChain's BM25Retriever
    "rank_bm25": lambda text: text.lower().split(),
    "alnum": lambda text: re.findall("[a-z0-9]+", text.lower()),
}


def as_tokenizer(tokens: str | Tokenizer) -> Tokenizer:
    if callable(tokens):
        return tokens
    if str(tokens) not in TOKENIZERS:
        raise InputError(f"There is no tokenizer {tokens!r}.{suggestion(str(tokens), TOKENIZERS)}")
    return TOKENIZERS[tokens]


class _Scored(NamedTuple):
    idfs: Floats  # by term
    parts: Floats  # by term and document
    scores: Floats  # by document; minus infinity where it is not ranked


class TokenizedField:
    """Keeps every term's document count, and the frequencies of the queries' terms only."""

    def __init__(self, name: str, tokenize: Tokenizer, texts: Iterable[str]) -> None:
        self.name, self._tokenize = name, tokenize
        self._keys: list[tuple[str, str]] = []
        self._lengths: list[int] = []
        self._doc_freqs: Counter[str] = Counter()
        self._postings: dict[str, dict[int, int]] = {
            token: {} for text in texts for token in self._tokens(text)
        }

    def _tokens(self, text: str) -> Counter[str]:
        try:
            tokens = self._tokenize(text)
            if isinstance(tokens, str | Mapping) or tokens is None:
                raise TypeError(f"it gave a {type(tokens).__name__}, not a list of tokens")
            return Counter(map(str, tokens))
        except Exception as error:
            raise InputError(f"The tokenizer failed on {text[:40]!r}: {error!r}.") from error

    def add(self, index: str, id_: str, text: str) -> None:
        tokens = self._tokens(text)
        for token in tokens.keys() & self._postings.keys():
            self._postings[token][len(self._keys)] = tokens[token]
        self._doc_freqs.update(tokens.keys())
        self._keys.append((index, id_))
        self._lengths.append(tokens.total())

    @cached_property
    def _stored_lengths(self) -> Floats:
        return np.array([stored_length(length) for length in self._lengths], dtype=float)

    def side(
        self, text: str, policies: Mapping[str, Policy], size: int, also: Sequence[str]
    ) -> Side:
        """Each policy needs its k1 and b. The first one's order settles the others' ties."""
        asked = {token: n for token, n in self._tokens(text).items() if self._postings[token]}
        lengths = np.array(self._lengths, dtype=float)
        freqs = np.zeros((len(asked), len(lengths)))
        for row, token in zip(freqs, asked, strict=True):
            row[list(self._postings[token])] = list(self._postings[token].values())
        scored = {name: self._scored(p, asked, freqs, lengths) for name, p in policies.items()}
        first = next(iter(scored.values())).scores
        orders = {name: np.lexsort((-first, -each.scores)) for name, each in scored.items()}
        tops = {
            name: [at for at in order[:size].tolist() if scored[name].scores[at] > -np.inf]
            for name, order in orders.items()
        }
        wanted = {*also}
        others = [at for at, (_, id_) in enumerate(self._keys) if id_ in wanted]
        shown = list(dict.fromkeys([*(at for top in tops.values() for at in top), *others]))
        places = {name: _places(scored[name].scores, orders[name], shown) for name in scored}
        filled, stored = int(np.count_nonzero(lengths)), self._stored_lengths
        terms = [
            Term(
                self.name,
                token,
                self._doc_freqs[token],
                filled,
                {name: float(each.idfs[row]) for name, each in scored.items()},
                float(lengths.sum() / filled),
            )
            for row, token in enumerate(asked)
        ]

        def match(row: int, at: int) -> Match:
            parts = {name: float(each.parts[row, at]) for name, each in scored.items()}
            return Match(row, float(freqs[row, at]), float(stored[at]), parts, self._lengths[at])

        documents = [
            Document(
                *self._keys[at],
                "",
                "",
                [match(row, at) for row in np.flatnonzero(freqs[:, at]).tolist()],
                {name: places[name][position] for name in scored},
            )
            for position, at in enumerate(shown)
        ]
        top = {name: [shown.index(at) for at in top] for name, top in tops.items()}
        query = QueryEvidence("", text, {}, terms, documents, top)
        return Side(query, {name: name for name in policies}, "absent")

    def _scored(
        self, policy: Policy, asked: Mapping[str, int], freqs: Floats, lengths: Floats
    ) -> _Scored:
        k1, b = policy.k1 or 0.0, policy.b or 0.0  # TF-IDF has neither
        total = len(lengths) if policy.counts == "live" else np.count_nonzero(lengths)
        mean = np.nan
        if policy.idf.needs_mean and self._doc_freqs:
            every = np.fromiter(self._doc_freqs.values(), float)
            mean = idf.raw(every, np.full_like(every, total)).mean()
        n = np.array([self._doc_freqs[token] for token in asked], dtype=float)
        idfs = policy.idf(n, np.full_like(n, total), mean)
        stop = {token for word in policy.stop for token in self._tokens(word)}
        repeats = np.array([0 if token in stop else times for token, times in asked.items()])
        weights = idfs * repeats * (k1 + 1 if policy.k1_plus_one else 1)
        seen = lengths if policy.lengths == "exact" else self._stored_lengths
        rows, held = np.nonzero(freqs * repeats[:, None])
        parts = np.zeros_like(freqs)
        parts[rows, held] = weights[rows] * policy.tf.of(
            freqs[rows, held], seen[held], lengths.sum() / max(total, 1), k1, b
        )
        scores = parts.sum(axis=0) + weights.sum() * policy.tf.paid_to_all(k1)
        if not policy.unmatched:
            scores[np.bincount(held, minlength=len(scores)) == 0] = -np.inf
        return _Scored(idfs, parts, scores)


def _places(scores: Floats, order: np.ndarray, documents: list[int]) -> list[Place]:
    ranks, descending = np.argsort(order) + 1, -scores[order]

    def place(at: int) -> Place:
        if scores[at] == -np.inf:
            return Place(None)
        first = int(np.searchsorted(descending, -scores[at], "left")) + 1
        last = int(np.searchsorted(descending, -scores[at], "right"))
        return Place(float(scores[at]), int(ranks[at]), (first, last) if last > first else None)

    return [place(at) for at in documents]
