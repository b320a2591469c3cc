"""The orders that a comparison needs: the engine's, the policies, and the steps between."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Change, Column
from reranker.errors import InputError
from reranker.scoring.policy import LUCENE, Policy

Columns: TypeAlias = dict[Column, Policy]

_SETTINGS: dict[Change, tuple[str, ...]] = {
    "k1-b": ("k1", "b", "k1_plus_one"),
    "lengths": ("lengths",),
    "counts": ("counts",),
    "stop-words": ("stop",),
    "unmatched": ("unmatched",),
}


def columns_for(policies: Sequence[Policy], shards: int) -> Columns:
    asked = {str(policy): policy for policy in policies}
    if len(asked) < len(set(policies)) or {ENGINE, INDEX_WIDE} & asked.keys():
        raise InputError("Two policies have the same name. Give each function a name of its own.")
    if not asked:
        raise InputError("Name at least one policy to compare.")
    columns = {ENGINE: (Column(ENGINE, "engine", None, "none"), LUCENE)}
    if shards > 1:
        columns[INDEX_WIDE] = Column(INDEX_WIDE, "index-wide", ENGINE, "shards"), LUCENE
    baseline = INDEX_WIDE if shards > 1 else ENGINE
    for policy in asked.values():
        previous = baseline
        for change, step in _steps(policy):
            name = str(step)
            column = Column(
                name, "policy" if name in asked else "step", previous, change, step.is_preset
            )
            columns.setdefault(name, (column, step))
            previous = name
    return dict(columns.values())


def _steps(policy: Policy) -> list[tuple[Change, Policy]]:
    """From `lucene` to the policy, one kind of change at a time."""
    current = policy.formula
    steps: list[tuple[Change, Policy]] = [] if current == LUCENE else [("idf", current)]
    for change, keys in _SETTINGS.items():
        changed = replace(current, **{key: getattr(policy, key) for key in keys})
        if changed != current:
            steps.append((change, current := changed))
    return [*steps[:-1], (steps[-1][0] if steps else "none", policy)]
