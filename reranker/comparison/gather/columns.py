"""The orders that a comparison needs: the engine's, the policies, and the steps between."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Change, Column, SearchChange
from reranker.errors import InputError
from reranker.scoring import tf
from reranker.scoring.policy import LUCENE, Policy

Columns: TypeAlias = dict[Column, Policy]

_SETTINGS: dict[Change, tuple[str, ...]] = {
    "k1-b": ("k1", "b", "k1_plus_one"),
    "lengths": ("lengths",),
    "counts": ("counts",),
    "stop-words": ("stop",),
    "unmatched": ("unmatched",),
}


def baseline_for(shards: int) -> str:
    return INDEX_WIDE if shards > 1 else ENGINE


def base_columns(
    policies: Sequence[tuple[str, Policy]], shards: int, taken: Sequence[str]
) -> Columns:
    """The engine's order and each named policy's. Policies share the steps that they can.

    `taken` are the names of the comparison's other columns.
    """
    columns = {ENGINE: (Column(ENGINE, "engine", None, "none"), LUCENE)}
    if shards > 1:
        columns[INDEX_WIDE] = Column(INDEX_WIDE, "index-wide", ENGINE, "shards"), LUCENE
    asked = dict(policies)
    for name, policy in asked.items():
        previous = baseline_for(shards)
        steps: list[tuple[Change, Policy]] = list(_steps(policy)) or [("none", policy)]
        *earlier, (last, _) = steps
        for change, step in earlier:
            free = asked.get(str(step), step) == step and str(step) not in taken
            step_name = str(step) if free else f"{step}, as a step"
            columns.setdefault(step_name, (Column(step_name, "step", previous, change), step))
            previous = step_name
        columns[name] = Column(name, "policy", previous, last, policy.is_preset), policy
    return dict(columns.values())


def variant_columns(
    name: str, policy: Policy, baseline: str, first: SearchChange, source: str, preset: bool
) -> Columns:
    """The other search as the engine scores it, and then the steps to the variant's policy."""
    steps: list[tuple[Change, Policy]] = [(first, LUCENE), *_steps(policy)]
    *earlier, (last, _) = steps
    columns, previous = {}, baseline
    for change, step in earlier:
        columns[Column(f"{name}: {step}", "step", previous, change)] = step
        previous = f"{name}: {step}"
    return columns | {Column(name, "variant", previous, last, preset, source): policy}


def check_names(names: Sequence[str]) -> None:
    if not names:
        raise InputError("Name at least one policy to compare.")
    for name in names:
        if [ENGINE, INDEX_WIDE, *names].count(name) > 1:
            raise InputError(
                f"Two columns have the same name, {name!r}. Give each function or variant its own."
            )


def _steps(policy: Policy) -> Iterator[tuple[Change, Policy]]:
    """From `lucene` towards the policy, one kind of change at a time."""
    current = policy.formula
    if not current.scores_as_engine:
        changes: dict[type, Change] = {tf.Bm25: "idf", tf.Linear: "tf-idf"}
        yield changes.get(type(current.tf), "delta"), current
    for change, keys in _SETTINGS.items():
        changed = replace(current, **{key: getattr(policy, key) for key in keys})
        if changed != current:
            yield change, (current := changed)
