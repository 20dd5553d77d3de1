"""Screens of awkward shapes. Each grows in one respect, and takes that size and a seed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from benchmarks import mechanism_systems
from benchmarks.learn_data import Case
from benchmarks.screens_counts import Bulk, Cells
from benchmarks.screens_graphs import random_weights
from benchmarks.screens_linear import Linear, pooled

ROWS = 60


class Recorded(NamedTuple):
    """The arguments of `read_screen`."""

    values: np.ndarray
    targets: list
    options: dict[str, Any]

    @classmethod
    def of(cls, case: Case, **options: Any) -> Recorded:
        if case.labels is not None:
            options = {
                "guide": case.labels.get("guide"),
                "batch": case.labels.get("lane"),
            } | options
        return cls(case.values, case.targets, {"nodes": case.nodes, **options})


def _shifted(
    weights: np.ndarray, seed: int, regimes: Iterable[set] | None = None, nrows: int = ROWS
) -> Recorded:
    """Controls, and regimes that lower the inputs of some nodes: by default of each in turn."""
    regimes = [set(), *(({node} for node in range(len(weights))) if regimes is None else regimes)]
    inputs = np.random.default_rng(seed).normal(size=(len(regimes), nrows, len(weights)))
    for rows, regime in zip(inputs, regimes, strict=True):
        rows[:, list(regime)] -= 3
    values = np.vstack(inputs) @ np.linalg.inv(np.eye(len(weights)) - weights)
    return Recorded(values, [regime for regime in regimes for _ in range(nrows)], {})


def _sparse(nnodes: int, seed: int) -> np.ndarray:
    return random_weights(nnodes, 2 * nnodes, np.random.default_rng(seed))


def _star(nnodes: int) -> np.ndarray:
    return 0.5 * np.outer(np.arange(nnodes) == 0, np.arange(nnodes) > 0)


def _in_batches(nbatches: int, seed: int) -> Recorded:
    rng, (values, targets, _) = (
        np.random.default_rng(seed),
        _shifted(_sparse(50, seed), seed, nrows=400),
    )
    batch = rng.integers(nbatches, size=len(values))
    return Recorded(values + rng.normal(size=(nbatches, 50))[batch], targets, {"batch": batch})


def _with_covariates(count: int, seed: int) -> Recorded:
    case = Cells(100, 100, 100)(seed)
    covariates = np.random.default_rng(seed).normal(size=(len(case.values), count))
    return Recorded.of(case, covariates=covariates)


def _with_guides(count: int, seed: int) -> Recorded:
    values, targets, _ = _shifted(_sparse(50, seed), seed, nrows=500)
    return Recorded(values, targets, {"guide": np.arange(len(values)) % count})


def _with_gaps(nnodes: int, seed: int) -> Recorded:
    found = _shifted(_sparse(nnodes, seed), seed)
    found.values[np.random.default_rng(seed).random(found.values.shape) < 0.05] = np.nan
    return found


def _with_states(ngenes: int, seed: int) -> Recorded:
    rng, (counts, targets, options) = np.random.default_rng(seed), Recorded.of(Bulk(ngenes)(seed))
    states = rng.normal(size=(len(counts), 3)) @ rng.normal(0, 0.2, (3, ngenes))
    return Recorded(rng.poisson(counts * np.exp(states)), targets, options)


def _unmeasured(ntargets: int, seed: int) -> Recorded:
    hit = np.random.default_rng(seed).integers(30, size=ntargets).tolist()
    values = _shifted(_sparse(30, seed), seed, ({node} for node in hit)).values
    regimes = [set(), *({f"drug {number}"} for number in range(ntargets))]
    return Recorded(values, [r for r in regimes for _ in range(ROWS)], {})


def _pairs(npairs: int, seed: int) -> Recorded:
    pairs = np.random.default_rng(seed).permutation(list(itertools.combinations(range(80), 2)))
    regimes = [*({node} for node in range(80)), *map(set, pairs[:npairs].tolist())]
    return _shifted(_sparse(80, seed), seed, regimes, 20)


def _curved(kind: str) -> Callable[[int, int], Recorded]:
    def make(nnodes: int, seed: int) -> Recorded:
        values, target, _ = mechanism_systems.simulate(kind, nnodes, 2 * nnodes, seed, rows=200)
        return Recorded(values, [{node} - {-1} for node in target.tolist()], {})

    return make


Make = Callable[[int, int], Recorded]

# By name: the smaller size, and what makes a screen of a size.
SHAPES: dict[str, tuple[int, Make]] = {
    "a quarter of all pairs joined; nodes": (
        15,
        lambda n, seed: Recorded.of(Linear(n, n * n // 8, nrows=ROWS, damped=True)(seed)),
    ),
    "one parent of all; nodes": (40, lambda n, seed: _shifted(_star(n), seed)),
    "one child of all; nodes": (40, lambda n, seed: _shifted(_star(n).T, seed)),
    "a chain; nodes": (40, lambda n, seed: _shifted(0.95 * np.eye(n, k=1), seed)),
    "many loops; nodes": (
        30,
        lambda n, seed: Recorded.of(Linear(n, 2 * n, nrows=ROWS, loops=1)(seed)),
    ),
    "skewed values; nodes": (
        30,
        lambda n, seed: Recorded.of(Linear(n, n, nrows=ROWS, skewed=True)(seed)),
    ),
    "5% missing; nodes": (30, _with_gaps),
    "no intervention; nodes": (100, lambda n, seed: _shifted(_sparse(n, seed), seed, [], 2000)),
    "one row a regime; nodes": (100, lambda n, seed: _shifted(_sparse(n, seed), seed, nrows=1)),
    "10 nodes; rows a regime": (10_000, lambda n, seed: _shifted(_sparse(10, seed), seed, nrows=n)),
    "50 nodes; batches": (100, _in_batches),
    "50 nodes; guides a target": (10, _with_guides),
    "80 nodes; double knockouts": (300, _pairs),
    "30 nodes; unmeasured targets": (100, _unmeasured),
    "5 targets a row; nodes": (60, lambda n, seed: Recorded.of(pooled(seed, n, 20_000))),
    "cells; lanes": (30, lambda n, seed: Recorded.of(Cells(100, 100, 100, lanes=n)(seed))),
    "cells; covariates": (2, _with_covariates),
    "bulk, 66 rows; genes": (2000, lambda n, seed: Recorded.of(Bulk(n)(seed))),
    "bulk with hidden states; genes": (2000, _with_states),
    "curved; nodes": (6, _curved("additive")),
    "categories; nodes": (6, _curved("table")),
}
