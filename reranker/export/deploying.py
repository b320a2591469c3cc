"""A policy as an index's similarity: the steps, and the commands that check their outcome."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from reranker.cluster.plan import Json, Plan, Request
from reranker.comparison.wording import listing
from reranker.errors import InputError, UnsupportedError
from reranker.export import Export, Way
from reranker.export.similarity import FieldSimilarity, refuse_inexpressible, similarity_for
from reranker.export.ways import COSTS, Deployment, deployment
from reranker.inputs.template import Template
from reranker.query.body import Search
from reranker.query.tree import Bool, DisMax, Node, Text, Wrapper, walk
from reranker.scoring.policy import Policy
from reranker.stats.layout import Layout
from reranker.stats.snapshot import Snapshot
from reranker.topk.named_fields import check_fields
from reranker.topk.scoring_query import fields_named, user_tree

_PREDICTION = "predicted.json"
_ALL_BM25 = ("match", "match_phrase", "multi_match", "combined_fields", "term")


@dataclass(frozen=True)
class Deploying:
    policy: Policy
    fields: Sequence[str]  # as named; with none, those that the search scores on
    template: Template | None
    search: Search  # as the template or the default field makes it of some text
    way: Way
    compare_flags: Sequence[str]

    def export(self, snapshot: Snapshot) -> Plan[Export]:
        layout = snapshot.layout
        refuse_inexpressible(self.policy)
        if len(layout.indices) > 1:
            raise InputError(f"{layout.name!r} names several indices. Export one at a time.")
        searched = self._searched(layout)
        covered = [field for field in self.fields or searched if self.policy.covers(field)]
        found = yield from self._similarities(snapshot, covered)
        native = self._can_be_native(layout, found)
        scale = next(iter(found.values())).scale if native else 1.0
        plan = yield from self._deployment(layout, found, native)
        spared = [field for field in searched if field not in covered]
        if reached := [field for field in spared if field in plan.reached]:
            raise UnsupportedError(
                f"The similarity would also reach {listing(reached)}, which is searched. Cover "
                "that too" + ("." if self.way == "reindex" else ", or export with --way reindex.")
            )
        # The prediction must leave alone the fields that the deployment does.
        policy = str(replace(self.policy, fields=(*found,)) if spared else self.policy)
        flags = [*self._search_flags(searched), *self.compare_flags]
        predict = ["--index", layout.name, *flags, "--policy", policy, "-o", _PREDICTION]
        gate = ["--run", f"{_PREDICTION}:{policy}", "--fail-if", "changed>0", "-o", "verified.json"]
        return Export(
            policy,
            "similarity",
            plan.steps,
            [*self._notes(layout, plan, [*found]), *_caveats(found, scale), *plan.notes],
            scale=scale,
            index=plan.index,
            template=self.template.clause if self.template else None,
            predict=shlex.join(["reranker", "compare", *predict]),
            verify=shlex.join(["reranker", "compare", "--index", plan.index, *flags, *gate]),
        )

    def _similarities(
        self, snapshot: Snapshot, fields: list[str]
    ) -> Plan[dict[str, FieldSimilarity]]:
        found = {}
        for field in fields:
            if similarity := (yield from similarity_for(snapshot, field, self.policy)):
                found[field] = similarity
            elif field in self.fields:
                raise UnsupportedError(f"The field {field!r} has no documents that BM25 scores.")
        if not found:
            raise UnsupportedError(
                f"No field that is searched, and that {self.policy} covers, has documents which "
                "BM25 scores."
            )
        return found

    def _deployment(
        self, layout: Layout, found: Mapping[str, FieldSimilarity], native: bool
    ) -> Plan[Deployment]:
        if self.template and all(each.as_today for each in found.values()):
            return Deployment([], layout.name, [], ["Only the query changes, and not the index."])
        ((source, described),) = layout.described.items()
        stem = layout.name if layout.name in described["aliases"] else source
        target = f"{stem}-{self.policy.formula.name}"
        # A console goes on after a failed clone, and would close and change what has that name.
        if self.way == "clone" and (yield from _exists(target)):
            raise InputError(f"The copy would be {target!r}, which exists. Delete that first.")
        wanted = {field: (native and each.native) or each.scripted for field, each in found.items()}
        return deployment(layout, self.way, target, wanted)

    def _searched(self, layout: Layout) -> list[str]:
        """The fields whose terms count towards the score."""
        for field in self.fields:
            if field not in layout.fields:
                raise layout.no_field(field)
            if not layout.fields[field].has_terms:
                raise InputError(f"The field {field!r} is {layout.fields[field].type}, not text.")
        if self.template is None and (self.fields or self.policy.fields):
            texts = layout.text_fields()
            return [*self.fields] or [field for field in texts if self.policy.covers(field)]
        check_fields(self.search, layout)
        named = {field for node in self._clauses(layout) for field in fields_named(node, layout)}
        return [
            name
            for name, field in layout.fields.items()
            if field.has_terms
            and (name in named or (field.engine_made and name.rpartition(".")[0] in named))
        ]

    def _clauses(self, layout: Layout) -> list[Node]:
        trees = [user_tree(self.search, layout), *(each.query for each in self.search.rescorers)]
        return [node for tree in trees for node in walk(tree)]

    def _can_be_native(self, layout: Layout, found: Mapping[str, FieldSimilarity]) -> bool:
        """Native BM25 may scale a field's scores, which keeps the order only if it scales all."""
        scales = {each.scale for each in found.values()}
        if len(scales) > 1 or not all(each.native for each in found.values()):
            return False
        if scales == {1} or self.template is None:
            return True
        return self.search.min_score is None and all(
            _scales(node) and {*fields_named(node, layout)} <= found.keys()
            for node in self._clauses(layout)
        )

    def _search_flags(self, searched: list[str]) -> list[str]:
        if self.template is None and len(searched) == 1:
            return ["--field", searched[0]]
        any_field: Json = {"multi_match": {"query": "{{query}}", "fields": searched}}
        return ["--template", json.dumps(self.template.clause if self.template else any_field)]

    def _notes(self, layout: Layout, plan: Deployment, covered: list[str]) -> list[str]:
        notes = []
        if layout.shards > 1:
            notes.append(
                f"The index has {layout.shards} shards, so searches need "
                "search_type=dfs_query_then_fetch. Without it they will not rank as predicted."
            )
        if plan.steps:
            notes.append(f"This gives {self.policy} to {listing(covered, len(covered))}.")
            if reached := [field for field in plan.reached if field in layout.text_fields()]:
                notes.append(f"It also reaches {listing(reached, 10)}, by a shared similarity.")
            notes.append(f"This way, {self.way}, {COSTS[self.way]}")
            notes += [f"--way {way} {cost}" for way, cost in COSTS.items() if way != self.way]
            if self.way != "in-place":
                filtered = ", with the same filter" * layout.filtered
                notes.append(f"Then search {plan.index}, or point your alias at it{filtered}.")
        return notes


def _caveats(found: Mapping[str, FieldSimilarity], scale: float) -> Iterator[str]:
    means = {field: each.mean for field, each in found.items() if each.mean is not None}
    if means:
        figures = listing([f"{mean:.4f} for {field}" for field, mean in means.items()], 10)
        yield f"The mean IDF is today's: {figures}. Export again as it drifts."
    if scale != 1:
        yield (
            f"This engine multiplies by k1 + 1, so its scores will be {scale:.4g} times those "
            "predicted. If your query adds other scores to them, export with its --template."
        )


def _exists(index: str) -> Plan[bool]:
    return bool((yield Request("GET", "", index, params={"ignore_unavailable": "true"})))


def _scales(node: Node) -> bool:
    """Whether the clause's score is in proportion to its terms'."""
    match node:
        case Text():
            return node.kind in _ALL_BM25 and node.body.get("type") != "bool_prefix"
        case Wrapper():
            multiplies = node.options.get("boost_mode", "multiply") == "multiply"
            return multiplies and node.scores and not node.scripted
    return isinstance(node, Bool | DisMax)
