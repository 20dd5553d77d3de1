"""Simulated screens of linear systems, with the faults of real data in any combination."""

from __future__ import annotations

from dataclasses import dataclass

import networkx as nx
import numpy as np

from benchmarks.learn_data import Case, arcs_of
from benchmarks.screens_graphs import random_weights

_NOISE, _STRESSED_NODES = 0.5, 6


@dataclass(frozen=True)
class Linear:
    """Controls, and a regime for each target. Each node has an input of `level` ± 0.5."""

    nnodes: int = 30
    narcs: int = 45
    ntargets: int | None = None  # By default, every node.
    nrows: int = 100
    control_wells: int = 10  # Each has as many rows as a regime. No label tells them apart.
    level: float = 1.0
    setting: float = -1.5  # Where a knockout puts its node.
    spread: float = 0.0  # How far the rows of a knockout differ from `setting`.
    shifts: bool = False  # In place of knockouts, inputs are raised by one standard deviation.

    hubs: bool = False
    loops: float = 0.0
    damped: bool = False  # No node's weights have a norm above 1, so that dense graphs stay tame.

    stray_regimes: int = 0  # How many regimes also hit nodes that their labels do not name,
    stray_nodes: int = 1  # and how many nodes each.
    swapped: bool = False  # Two regimes have each other's labels.
    stress: float = 0.0  # The share of regimes that also move six nodes, each to its own degree.
    wells: float = 0.0  # The standard deviation of each well's offset on each node.
    trend: float = 0.0  # That of how far each node's reading moves from the first row to the last.
    replicates: int = 1  # How often each sample is read, with an error of 0.05.
    skewed: bool = False  # The exponential of each value is recorded.
    missing: float = 0.0  # The share of the values that are recorded as -999.

    def __call__(self, seed: int) -> Case:
        rng, nodes = np.random.default_rng(seed), list(range(self.nnodes))
        weights = random_weights(self.nnodes, self.narcs, rng, hubs=self.hubs, loops=self.loops)
        if self.damped:
            weights /= np.linalg.norm(weights, axis=0).clip(1)
        labels = rng.permutation(self.nnodes)[: self.ntargets].tolist()
        hits = [[]] * self.control_wells + self._hits(labels, rng)
        response = rng.uniform(0.5, 1, self.nnodes) * rng.choice([-1, 1], self.nnodes)
        response *= rng.permutation(self.nnodes) < _STRESSED_NODES
        degrees = rng.uniform(0.3, 1.2, len(hits)) * (rng.random(len(hits)) < self.stress)
        degrees[: self.control_wells] = 0
        wells = [
            self._well(weights, hit, degree * response, rng)
            for hit, degree in zip(hits, degrees, strict=True)
        ]
        regimes = [set()] * self.control_wells + [{label} for label in labels]
        targets = [regime for regime in regimes for _ in range(self.nrows * self.replicates)]
        return Case(self._recorded(np.vstack(wells), rng), targets, nodes, arcs_of(weights, nodes))

    def _hits(self, labels: list[int], rng: np.random.Generator) -> list[list[int]]:
        hits = [[label] for label in labels]
        for hit in hits[: self.stray_regimes]:
            hit += [node for node in rng.permutation(self.nnodes) if node != hit[0]]
            del hit[1 + self.stray_nodes :]
        if self.swapped:
            hits[-1], hits[-2] = hits[-2], hits[-1]
        return hits

    def _well(
        self, weights: np.ndarray, hit: list[int], stress: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        inputs = rng.normal(self.level + stress, _NOISE, (self.nrows, self.nnodes))
        system = np.eye(self.nnodes) - weights
        if self.shifts:
            inputs[:, hit] += _NOISE
        else:
            system[:, hit] = np.eye(self.nnodes)[:, hit]
            inputs[:, hit] = rng.normal(self.setting, self.spread, (self.nrows, len(hit)))
        values = np.linalg.solve(system.T, inputs.T).T
        if not self.shifts:
            values[:, hit] = inputs[:, hit]  # Without the rounding of the solver.
        return values + rng.normal(0, self.wells, self.nnodes)

    def _recorded(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.replicates > 1:
            values = rng.normal(values.repeat(self.replicates, axis=0), 0.05)
        values += np.linspace(0, rng.normal(0, self.trend, self.nnodes), len(values))
        if self.skewed:
            values = np.exp(values)
        values[rng.random(values.shape) < self.missing] = -999
        return np.ascontiguousarray(values)


def pooled(seed: int, nnodes: int = 300, nrows: int = 30_000, ntargets: int = 5) -> Case:
    """A twentieth of controls. Every other row has about `ntargets` knockouts of its own."""
    rng, nodes = np.random.default_rng(seed), list(range(nnodes))
    weights = random_weights(nnodes, 2 * nnodes, rng)
    knocked = rng.random((nnodes, nrows)) < ntargets / nnodes * (np.arange(nrows) >= nrows / 20)
    values = rng.normal(3, _NOISE, knocked.shape)
    for node in nx.topological_sort(nx.DiGraph(weights)):
        parents = np.flatnonzero(weights[:, node])
        values[node] = np.where(
            knocked[node], 0, values[node] + weights[parents, node] @ values[parents]
        )
    targets = [frozenset(np.flatnonzero(row).tolist()) for row in knocked.T]
    return Case(np.ascontiguousarray(values.T), targets, nodes, arcs_of(weights, nodes))
