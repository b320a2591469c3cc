"""How each hit's score was made: one tree a hit, all kept in flat arrays."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reranker.scoring import idf
from reranker.scoring.bm25 import term_score
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label, clause_of, label

Ints = NDArray[np.intp]


class Op(IntEnum):
    SUM = 0
    MAX = 1  # plus a tie breaker times the others
    MIN = 2
    PRODUCT = 3
    AVERAGE = 4
    CONSTANT = 5


@dataclass(frozen=True)
class Terms:
    """The BM25 leaves. A phrase has a row for each of its terms, since its IDFs add up."""

    parent: Ints
    claims: Floats  # the engine's leaf, formula, IDF and TF; a phrase's nodes have the first two
    boost: Floats
    n: Floats
    N: Floats
    freq: Floats
    k1: Floats
    b: Floats
    length: Floats
    average: Floats
    descriptions: list[str]
    members: dict[int, tuple[int, int]]  # row: its place in its phrase, and the phrase's size
    colon_fields: tuple[str, ...] = ()  # names that a leaf's `field:term` would not reveal
    known_labels: list[Label] | None = None

    @staticmethod
    def of(labels: list[Label], **columns: ArrayLike) -> "Terms":
        """Terms that come from statistics, not from hits. A column that is left out is 1."""
        names = ("claims", "boost", "n", "N", "freq", "k1", "b", "length", "average")
        table = np.ones((len(names), len(labels)))
        for name, column in columns.items():
            table[names.index(name)] = column
        claims, boost, n, N, freq, k1, b, length, average = table
        parent = np.zeros(len(labels), np.intp)
        return Terms(parent, claims, boost, n, N, freq, k1, b, length, average, [], {}, (), labels)

    def __len__(self) -> int:
        return len(self.n)

    @cached_property
    def labels(self) -> list[Label]:
        if self.known_labels is not None:
            return self.known_labels
        members, colon_fields = self.members, self.colon_fields
        return [
            label(clause_of(description), *members.get(row, (0, 0)), colon_fields)
            for row, description in enumerate(self.descriptions)
        ]

    def engine_scores(self) -> NDArray[np.float32]:
        scores: NDArray[np.float32] = self.engine_parts()[0]
        return scores

    def engine_parts(self) -> NDArray[np.float32]:
        """Three rows: each term's score, IDF and TF, as the engine works them out."""
        weights = [self.boost, idf.lucene(self.n, self.N)]
        columns = [*weights, self.freq, self.length, self.average, self.k1, self.b]
        boost, idfs, *rest = np.array(columns, dtype=np.float32)
        scores, tfs = term_score(np.array([boost * idfs, np.ones_like(idfs)]), *rest)
        return np.array([scores, idfs, tfs])


@dataclass(frozen=True)
class Nodes:
    """What stands between the leaves and the hits. Node i has the place `hits + i`."""

    parent: Ints
    depth: Ints
    op: Ints
    tie_breaker: Floats
    value: Floats  # the engine's
    descriptions: list[str]


@dataclass(frozen=True)
class Forest:
    """Places 0 to `hits - 1` are the hits, each the sum of what has it as parent."""

    hits: int
    terms: Terms
    nodes: Nodes | None
    roots: Floats  # what the top of each explanation claims

    def evaluate(self, term_scores: NDArray[np.floating]) -> Floats:
        """The value at every place, given the score of every term."""
        nodes = self.nodes
        if nodes is None:
            return np.bincount(self.terms.parent, term_scores, self.hits).astype(float)
        values = np.zeros(self.hits + len(nodes.op))
        fold = _Fold(len(values), nodes)
        fold.add(self.terms.parent, term_scores.astype(float))
        for depth in range(int(nodes.depth.max()), 0, -1):
            level = np.flatnonzero(nodes.depth == depth)
            values[level + self.hits] = found = fold.result(level, level + self.hits)
            fold.add(nodes.parent[level], found)
        values[: self.hits] = fold.total[: self.hits]
        return values

    @cached_property
    def owners(self) -> Ints:
        """The hit that each term belongs to."""
        owners = self.terms.parent.copy()
        while self.nodes is not None and (inner := owners >= self.hits).any():
            owners[inner] = self.nodes.parent[owners[inner] - self.hits]
        return owners

    def influence(self, term_scores: Floats) -> tuple[Floats, Floats]:
        """What each term's score is multiplied by on the way up: in all, and by products alone."""
        nodes, terms = self.nodes, len(self.terms)
        if nodes is None:
            return np.ones(terms), np.ones(terms)
        values = [*self.evaluate(term_scores).tolist(), *term_scores.tolist()]
        children: dict[int, list[int]] = {}
        for child, parent in enumerate([*nodes.parent, *self.terms.parent], self.hits):
            children.setdefault(int(parent), []).append(child)
        constant = {self.hits + int(i) for i in np.flatnonzero(nodes.op == Op.CONSTANT)}
        whole, factors = np.ones(len(values)), np.ones(len(values))
        for place, below in sorted(children.items()):  # a parent's place precedes its children's
            if place < self.hits:
                continue
            op, tie_breaker = nodes.op[place - self.hits], nodes.tie_breaker[place - self.hits]
            winner = (max if op == Op.MAX else min)(below, key=values.__getitem__)
            for child in below:
                share = factor = 1.0
                if op == Op.PRODUCT:
                    factor = float(np.prod([values[other] for other in below if other != child]))
                    share = factor / max(len(set(below) - constant), 1)
                elif op == Op.AVERAGE:
                    share = 1 / len(below)
                elif op != Op.SUM and child != winner:
                    share = tie_breaker
                whole[child], factors[child] = whole[place] * share, factors[place] * factor
        return whole[len(values) - terms :], factors[len(values) - terms :]


class _Fold:
    """Running sums, extremes and products of each place's children."""

    def __init__(self, places: int, nodes: Nodes) -> None:
        self.nodes = nodes
        self.total = np.zeros(places)
        starts = {Op.MAX: -np.inf, Op.MIN: np.inf, Op.PRODUCT: 1.0, Op.AVERAGE: 0.0}
        used = np.bincount(nodes.op, minlength=len(Op))
        self.folds = {op: np.full(places, start) for op, start in starts.items() if used[op]}

    def add(self, parents: Ints, values: Floats) -> None:
        self.total += np.bincount(parents, values, len(self.total))
        for op, fold in self.folds.items():
            if op == Op.AVERAGE:
                np.add.at(fold, parents, 1.0)
            else:
                with np.errstate(over="ignore", invalid="ignore"):  # at places of another op
                    _UFUNCS[op].at(fold, parents, values)

    def result(self, level: Ints, places: Ints) -> Floats:
        ops, total = self.nodes.op[level], self.total[places]
        values = np.where(ops == Op.CONSTANT, self.nodes.value[level], total)
        for op, fold in self.folds.items():
            chosen = ops == op
            found = fold[places[chosen]]
            if op == Op.MAX:
                found += self.nodes.tie_breaker[level[chosen]] * (total[chosen] - found)
            values[chosen] = total[chosen] / found if op == Op.AVERAGE else found
        return values


_UFUNCS: dict[Op, np.ufunc] = {Op.MAX: np.maximum, Op.MIN: np.minimum, Op.PRODUCT: np.multiply}
