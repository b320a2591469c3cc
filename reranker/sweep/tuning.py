"""Picks the best setting on some queries, and tests it on the others."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from reranker.comparison.analysis.significance import paired_difference
from reranker.comparison.evidence import ENGINE, INDEX_WIDE
from reranker.comparison.findings import Difference
from reranker.comparison.wording import baseline_text, code, count
from reranker.scoring.idf import Floats
from reranker.scoring.policy import LUCENE
from reranker.sweep.grid import Grid, Params


class Cell(Struct, frozen=True):
    """One setting's mean over the tuning queries, and over the held-out ones."""

    policy: str
    k1: float | None
    b: float | None
    setting: str  # the text of the whole policy
    tuning: float
    held_out: float
    params: Params = {}  # the numbers in the template's slots


class Sweep(Struct, frozen=True):
    index: str
    measure: str
    tuning_queries: list[str]
    held_out_queries: list[str]
    engine: Cell  # its own order, with each slot's first value
    baseline: Cell  # the same on index-wide statistics
    cells: list[Cell]
    winner: Cell  # the best on the tuning queries
    difference: Difference  # of the winner from the baseline, on the held-out queries
    recommended: Cell | None  # the winner, if that difference is a significant gain
    verdict: str
    shard_effect: Difference | None  # of the baseline from the engine, if they differ
    template: dict[str, Any] | None
    window: int | None
    notes: list[str]


def params_text(params: Params) -> str:
    return ", ".join(f"{slot}={value:g}" for slot, value in params.items())


def tuned(
    index: str,
    measure: str,
    grid: Grid,
    values: dict[str, Floats],
    native: Sequence[float] | None,
    k1_and_b: tuple[float, float] | None,
    holdout: float,
    window: int | None,
    notes: list[str],
) -> Sweep:
    """`values` are as in `Measured`. `native` has each query's in the engine's own order."""
    ids, table = np.array(list(values)), np.array(list(values.values()))
    held = _held_out(list(values), holdout)
    means = np.stack([table[~held].mean(axis=0), table[held].mean(axis=0)], axis=-1).tolist()
    names = {setting: (at, str(setting)) for at, setting in enumerate(grid.distinct_settings, 1)}
    places, cells = [], []
    for row, params in enumerate(grid.combinations):
        for policy, settings in grid.settings.items():
            name = str(policy)
            for setting in settings:
                column, text = names[setting]
                tuning, held_out = means[row][column]
                places.append((row, column))
                cells.append(Cell(name, setting.k1, setting.b, text, tuning, held_out, params))

    def unchanged(own: Floats) -> Cell:
        k1, b = (round(value, 6) for value in k1_and_b) if k1_and_b else (None, None)
        tuning, held_out = float(own[~held].mean()), float(own[held].mean())
        return Cell(str(LUCENE), k1, b, str(LUCENE), tuning, held_out, grid.combinations[0])

    base = table[:, 0, 0]
    engines = base if native is None else np.array(native)
    shard_effect = None
    if not np.allclose(base, engines, rtol=0, atol=1e-9):
        shard_effect = paired_difference(engines.tolist(), base.tolist(), 1)
        notes = [_shard_note(shard_effect, measure), *notes]
    best = max(range(len(cells)), key=lambda at: round(cells[at].tuning, 12))
    winner, baseline = cells[best], unchanged(base)
    difference = paired_difference(base[held].tolist(), table[held, *places[best]].tolist(), 1)
    holds = difference.significant and difference.mean > 0 and winner.tuning > baseline.tuning
    against = baseline_text(INDEX_WIDE if shard_effect else ENGINE)
    best_setting = code(winner.setting)
    if grid.params:
        against += f" with {code(params_text(baseline.params))}"
        best_setting += f" with {code(params_text(winner.params))}"
    evidence = (
        f"on {count(int(held.sum()), 'held-out query', 'held-out queries')} its {measure} is "
        f"{winner.held_out:.4f}, against {baseline.held_out:.4f} for {against}: {_gain(difference)}"
    )
    verdict = (
        f"Use {best_setting}. It is best on the tuning queries, and {evidence}."
        if holds
        else f"Keep what you have. {best_setting} is best on the tuning queries, but {evidence}."
    )
    return Sweep(
        index=index,
        measure=measure,
        tuning_queries=ids[~held].tolist(),
        held_out_queries=ids[held].tolist(),
        engine=unchanged(engines),
        baseline=baseline,
        cells=cells,
        winner=winner,
        difference=difference,
        recommended=winner if holds else None,
        verdict=verdict,
        shard_effect=shard_effect,
        template=grid.template.clause if grid.template else None,
        window=window,
        notes=notes,
    )


def _gain(difference: Difference) -> str:
    interval = difference.interval and " (95% interval {:+.4f} to {:+.4f})".format(
        *difference.interval
    )
    significance = "significant" if difference.significant else "not significant"
    return f"{difference.mean:+.4f}{interval or ''}, which is {significance}"


def _shard_note(effect: Difference, measure: str) -> str:
    return (
        f"Each shard scores with its own statistics. Index-wide ones alone change {measure} over "
        f"all the queries by {_gain(effect)}. To get them, search with `dfs_query_then_fetch`."
    )


def _held_out(ids: list[str], share: float) -> np.ndarray:
    """By a hash of the id, so that the split is the same in every run and any file order."""
    ranks = np.argsort(np.argsort([hashlib.sha256(id_.encode()).hexdigest() for id_ in ids]))
    held: np.ndarray = ranks < min(max(round(share * len(ids)), 1), len(ids) - 1)
    return held
