"""Reads the explanations of a reply's hits into a forest."""

import struct
from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from reranker.cluster.plan import Json
from reranker.errors import InputError, LimitError, UnsupportedError
from reranker.limits import MAX_DEPTH
from reranker.scoring.clause_kinds import FILTER, obstacle, operation
from reranker.scoring.forest import Forest, Nodes, Op, Terms
from reranker.scoring.idf import Floats

_TF = "tf, computed as freq / (freq + k1 * (1 - b + b * dl / avgdl)) from:"


def name_of(hit: Json) -> str:
    return f"hit {hit.get('_id')!r} of index {hit.get('_index')!r}"


def shortened(description: str) -> str:
    text = " ".join(description.split())
    return repr(text if len(text) <= 200 else f"{text[:200]}...")


def read(hits: Sequence[Json], colon_fields: tuple[str, ...] = ()) -> Forest:
    reader = _Reader(hits)
    place = 0
    try:
        for place, hit in enumerate(hits):
            root = hit["_explanation"]
            reader.read(root["details"] if root["description"] == "sum of:" else (root,), place)
    except _Opaque as opaque:
        (clause, advice), hit = opaque.args, hits[place]
        raise UnsupportedError(
            f"Cannot rescore {shortened(clause)} in {name_of(hit)}: {advice}."
        ) from None
    except RecursionError:
        raise LimitError(f"An explanation is nested more than {MAX_DEPTH} deep.") from None
    except (KeyError, TypeError, AttributeError) as error:
        hit = hits[place]
        if isinstance(hit, dict) and "_explanation" not in hit:
            raise InputError(
                f"There is no explanation in {name_of(hit)}. Search with explain=True, "
                "or pass the query to Reranker.rerank."
            ) from None
        raise InputError(f"The explanation of hit {place + 1} is incomplete: {error!r}.") from error
    return reader.forest(colon_fields)


class _Opaque(Exception):
    pass


class _Reader:
    """Collects rows in flat lists: this loop is most of what `rerank` costs."""

    def __init__(self, hits: Sequence[Json]) -> None:
        self.hits = len(hits)
        self.terms: list[Any] = []
        self.term_descriptions: list[str] = []
        self.members: dict[int, tuple[int, int]] = {}
        self.nodes: list[Any] = []
        self.node_descriptions: list[str] = []

    def read(self, nodes: Sequence[Json], parent: int, depth: int = 1, adds: bool = True) -> None:
        """Reads a place's children. `adds` says that the place is a sum."""
        for node in nodes:
            description = node["description"]
            if description[:7] == "weight(":
                try:
                    parts = node["details"][0]["details"]
                    tf, idf = parts[-1], parts[-2]
                    if tf["description"] == _TF:
                        freq, k1, b, length, average = tf["details"]
                        boost = parts[0]["value"] if len(parts) == 3 else 1.0
                        counts = idf["details"]
                        if counts[0].get("details"):
                            self._phrase(node, parent, depth, boost, counts, tf["details"])
                            continue
                        n, N = counts
                        self.terms += (
                            parent,
                            node["value"],
                            boost,
                            n["value"],
                            N["value"],
                            freq["value"],
                            k1["value"],
                            b["value"],
                            length["value"],
                            average["value"],
                        )
                        self.term_descriptions.append(description)
                        continue
                except (LookupError, ValueError):
                    pass  # not a BM25 leaf after all
            if adds and description == "sum of:":
                self.read(node["details"], parent, depth)
            elif description != FILTER:
                self._other(node, parent, depth)

    def _other(self, node: Json, parent: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise RecursionError
        children = node.get("details")
        combines = operation(node["description"]) if children else None
        if children and combines:
            place = self._node(node, parent, depth, *combines)
            self.read(children, place, depth + 1, combines[0] is Op.SUM)
        elif found := obstacle(node):
            raise _Opaque(*found)
        else:
            self._node(node, parent, depth, Op.CONSTANT)

    def _phrase(
        self, node: Json, parent: int, depth: int, boost: float, idfs: list[Json], tf: list[Json]
    ) -> None:
        shared = [part["value"] for part in tf]
        counts = [(n["value"], N["value"]) for n, N in (idf["details"] for idf in idfs)]
        place = self._node(node, parent, depth, Op.SUM)
        for member, (n, N) in enumerate(counts):
            self.members[len(self.term_descriptions)] = member, len(counts)
            self.terms += (place, nan, boost, n, N, *shared)
            self.term_descriptions.append(node["description"])

    def _node(self, node: Json, parent: int, depth: int, op: Op, tie_breaker: float = 0) -> int:
        self.nodes += (parent, depth, op, tie_breaker, node["value"])
        self.node_descriptions.append(node["description"])
        return self.hits + len(self.node_descriptions) - 1

    def forest(self, colon_fields: tuple[str, ...]) -> Forest:
        parent, value, boost, n, N, freq, k1, b, length, average = _columns(self.terms, 10)
        terms = Terms(
            parent.astype(np.intp),
            *(value, boost, n, N, freq, k1, b, length, average),
            self.term_descriptions,
            self.members,
            colon_fields,
        )
        if not self.nodes:
            return Forest(self.hits, terms, None)
        columns = _columns(self.nodes, 5)
        parent, depth, op = columns[:3].astype(np.intp)
        nodes = Nodes(parent, depth, op, columns[3], columns[4], self.node_descriptions)
        return Forest(self.hits, terms, nodes)


def _columns(rows: list[Any], width: int) -> Floats:
    try:
        packed = struct.pack(f"{len(rows)}d", *rows)  # twice as fast as np.array on a mixed list
    except struct.error as error:
        raise InputError("An explanation holds a value that is not a number.") from error
    return np.frombuffer(packed).reshape(-1, width).T
