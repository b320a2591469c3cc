"""Reads the explanations of a reply's hits into a forest."""

import struct
from collections.abc import Sequence
from math import nan

import numpy as np

from reranker.cluster.plan import Json
from reranker.errors import InputError, LimitError, UnsupportedError
from reranker.limits import MAX_DEPTH
from reranker.scoring.clause_kinds import FILTER, hides_inputs, obstacle, operation
from reranker.scoring.forest import Forest, Nodes, Op, Terms
from reranker.scoring.idf import Floats

_TERM, _NODE, _ROOT = map(struct.Struct, ("13d", "5d", "d"))  # a row of each
_TF = "tf, computed as freq / (freq + k1 * (1 - b + b * dl / avgdl)) from:"


class HiddenInputsError(UnsupportedError):
    """A script or a nested node does not show how its score follows from its terms."""

    def __init__(self, message: str, clause: str = "") -> None:
        super().__init__(message)
        self.clause = clause


def name_of(hit: Json) -> str:
    return f"hit {hit.get('_id')!r} of index {hit.get('_index')!r}"


def shortened(description: str) -> str:
    text = " ".join(description.split())
    return repr(text if len(text) <= 200 else f"{text[:200]}...")


def read(
    hits: Sequence[Json], colon_fields: tuple[str, ...] = (), *, opaque: bool = False
) -> Forest:
    reader = _Reader(len(hits), opaque)
    place = 0
    try:
        for place, hit in enumerate(hits):
            root = hit["_explanation"]
            if not place:
                # A decoder reuses one string for each key, and a lookup by that very one is faster.
                reader.keys = [next((k for k in root if k == key), key) for key in reader.keys]
            reader.roots += _ROOT.pack(root["value"])
            reader.read(root["details"] if root["description"] == "sum of:" else (root,), place)
    except _Obstacle as found:
        (clause, advice), hit = found.args, hits[place]
        message = f"Cannot rescore {shortened(clause)} in {name_of(hit)}: {advice}."
        if hides_inputs(clause):
            raise HiddenInputsError(message, shortened(clause)) from None
        raise UnsupportedError(message) from None
    except RecursionError:
        raise LimitError(f"An explanation is nested more than {MAX_DEPTH} deep.") from None
    except struct.error as error:
        raise InputError("An explanation holds a value that is not a number.") from error
    except (KeyError, TypeError, AttributeError) as error:
        hit = hits[place]
        if isinstance(hit, dict) and "_explanation" not in hit:
            raise InputError(
                f"There is no explanation in {name_of(hit)}. Search with explain=True, "
                "or pass the query to Reranker.rerank."
            ) from None
        raise InputError(f"The explanation of hit {place + 1} is incomplete: {error!r}.") from error
    return reader.forest(colon_fields)


class _Obstacle(Exception):
    pass


class _Reader:
    """Packs each row while its numbers are at hand: this loop is most of what `rerank` costs."""

    def __init__(self, hits: int, opaque: bool) -> None:
        self.hits, self.opaque = hits, opaque
        self.keys = ["value", "details"]
        self.roots = bytearray()
        self.terms = bytearray()
        self.term_descriptions: list[str] = []
        self.members: dict[int, tuple[int, int]] = {}
        self.nodes = bytearray()
        self.node_descriptions: list[str] = []

    def read(self, nodes: Sequence[Json], parent: int, depth: int = 1) -> None:
        """Reads a place's children."""
        value, details = self.keys
        for node in nodes:
            description = node["description"]
            if description[:7] == "weight(":
                try:
                    formula = node[details][0]
                    parts = formula[details]
                    tf, idf = parts[-1], parts[-2]
                    if tf["description"] == _TF:
                        freq, k1, b, length, average = tf[details]
                        boost = parts[0][value] if len(parts) == 3 else 1.0
                        counts = idf[details]
                        if counts[0].get(details):
                            self._phrase(node, parent, depth, boost, idf, tf)
                            continue
                        n, N = counts
                        self.terms += _TERM.pack(
                            parent,
                            node[value],
                            formula[value],
                            idf[value],
                            tf[value],
                            boost,
                            n[value],
                            N[value],
                            freq[value],
                            k1[value],
                            b[value],
                            length[value],
                            average[value],
                        )
                        self.term_descriptions.append(description)
                        continue
                except (LookupError, ValueError):
                    pass  # not a BM25 leaf after all
            if description != FILTER or node[value]:
                self._other(node, parent, depth)

    def _other(self, node: Json, parent: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise RecursionError
        children = node.get("details")
        combines = operation(node["description"]) if children else None
        if children and combines:
            place = self._node(node, parent, depth, *combines)
            self.read(children, place, depth + 1)
        elif found := obstacle(node):
            if not (self.opaque and hides_inputs(node["description"])):
                raise _Obstacle(*found)
            self._scaled_inputs(node, parent, depth)
        else:
            self._node(node, parent, depth, Op.CONSTANT)

    def _scaled_inputs(self, node: Json, parent: int, depth: int) -> None:
        """Takes a script or a nested node for a multiple of the inputs that it shows.

        That lets their terms be checked and reported. It says nothing of the node under a policy.
        """
        inputs = [
            shown
            for child in node["details"]
            for shown in (child["details"] if child["description"] == "_score: " else [child])
        ]
        total = sum(shown["value"] for shown in inputs)
        if not total:
            self._node(node, parent, depth, Op.CONSTANT)
            return
        place = self._node(node, parent, depth, Op.PRODUCT)
        self._node(node | {"value": node["value"] / total}, place, depth + 1, Op.CONSTANT)
        self.read(inputs, self._node(node | {"value": total}, place, depth + 1, Op.SUM), depth + 2)

    def _phrase(
        self, node: Json, parent: int, depth: int, boost: float, idf: Json, tf: Json
    ) -> None:
        """The leaf and its formula become nodes, over a row for each term's part of the IDF."""
        shared = [part["value"] for part in tf["details"]]
        rows = [(each["value"], *(c["value"] for c in each["details"])) for each in idf["details"]]
        place = self._node(node, parent, depth, Op.SUM)
        place = self._node(node["details"][0], place, depth + 1, Op.SUM)
        claimed = idf | {"value": boost * idf["value"] * tf["value"]}
        place = self._node(claimed, place, depth + 2, Op.SUM)
        for member, (own_idf, n, N) in enumerate(rows):
            self.members[len(self.term_descriptions)] = member, len(rows)
            self.terms += _TERM.pack(place, nan, nan, own_idf, tf["value"], boost, n, N, *shared)
            self.term_descriptions.append(node["description"])

    def _node(self, node: Json, parent: int, depth: int, op: Op, tie_breaker: float = 0) -> int:
        self.nodes += _NODE.pack(parent, depth, op, tie_breaker, node["value"])
        self.node_descriptions.append(node["description"])
        return self.hits + len(self.node_descriptions) - 1

    def forest(self, colon_fields: tuple[str, ...]) -> Forest:
        table, roots = _columns(self.terms, _TERM), np.frombuffer(self.roots)
        boost, n, N, freq, k1, b, length, average = table[5:]
        terms = Terms(
            table[0].astype(np.intp),
            *(table[1:5], boost, n, N, freq, k1, b, length, average),
            self.term_descriptions,
            self.members,
            colon_fields,
        )
        if not self.nodes:
            return Forest(self.hits, terms, None, roots)
        columns = _columns(self.nodes, _NODE)
        parent, depth, op = columns[:3].astype(np.intp)
        nodes = Nodes(parent, depth, op, columns[3], columns[4], self.node_descriptions)
        return Forest(self.hits, terms, nodes, roots)


def _columns(rows: bytearray, row: struct.Struct) -> Floats:
    return np.frombuffer(rows).reshape(-1, row.size // 8).T
