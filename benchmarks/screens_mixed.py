"""Screens drawn at random from every kind of graph, noise, reading, design and fault at once."""

from __future__ import annotations

from typing import NamedTuple

import networkx as nx
import numpy as np

from benchmarks.learn_data import Case, arcs_of

_CONTROL_UNITS, _FAULT_CHANCE = 4, 0.2


def _modules(nnodes: int, rng: np.random.Generator) -> nx.Graph:
    return nx.planted_partition_graph(nnodes // 8, 8, 0.35, 0.6 / nnodes, seed=rng)


def _regulons(nnodes: int, rng: np.random.Generator) -> nx.Graph:
    """A fifth of the nodes are regulators, and each node has one or two of them as parents."""
    regulators = nnodes // 5
    return nx.Graph(
        (parent, node)
        for node in range(1, nnodes)
        for parent in rng.integers(min(node, regulators), size=rng.integers(1, 3))
    )


def _cascades(nnodes: int, rng: np.random.Generator) -> nx.Graph:
    """Long paths: a node's parents are among the five before it."""
    return nx.Graph(
        (max(node - step, 0), node)
        for node in range(1, nnodes)
        for step in rng.integers(1, 6, size=rng.integers(1, 3))
    )


def _duplicated(nnodes: int, rng: np.random.Generator) -> nx.Graph:
    return nx.duplication_divergence_graph(nnodes, 0.35, seed=rng)


# An edge points from the lower number to the higher.
GRAPHS = {make.__name__[1:]: make for make in (_modules, _regulons, _cascades, _duplicated)}
NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "gamma": lambda rng, shape: (rng.gamma(2, size=shape) - 2) / 2**0.5,
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
}
READINGS = {
    "exact": lambda rng, values: values,
    "blurred": lambda rng, values: rng.normal(values, rng.uniform(0.2, 0.9, values.shape[1])),
    "intensities": lambda rng, values: np.exp(0.35 * values + rng.normal(5, 1, values.shape[1])),
    "counts": lambda rng, values: rng.poisson(
        np.exp(0.35 * values + rng.normal(2, 1, values.shape[1]))
        * rng.lognormal(0, 0.3, (len(values), 1))
    ).astype(float),
}
FAULTS = (
    *("loops", "cell state", "hidden causes", "wells", "batches", "stress"),
    *("off-targets", "dead guides", "escapes", "noisy wells", "gaps"),
)


class Recipe(NamedTuple):
    graph: str
    nnodes: int
    noise: str
    reading: str
    knockouts: bool  # Or else the targets' inputs are lowered.
    targeted: float  # The share of the nodes.
    guides: int  # For each target.
    rows: int  # For each target.
    faults: frozenset[str]

    @classmethod
    def drawn(cls, seed: int) -> Recipe:
        rng = np.random.default_rng(seed)
        choices = GRAPHS, (24, 48), NOISES, READINGS, (True, False), (1, 0.5), (1, 3), (12, 60, 240)
        faults = frozenset(fault for fault in FAULTS if rng.random() < _FAULT_CHANCE)
        return cls(*(list(some)[rng.integers(len(some))] for some in choices), faults)

    def __call__(self, seed: int) -> Case:
        rng, nnodes = np.random.default_rng([seed, 1]), self.nnodes
        weights = self._weights(rng)
        genes = rng.permutation(nnodes)[: int(self.targeted * nnodes)].repeat(self.guides)
        target = np.pad(genes, (_CONTROL_UNITS * self.guides, 0), constant_values=-1)
        sizes = rng.gamma(6, self.rows / self.guides / 6, len(target)).round().clip(2).astype(int)
        unit = np.repeat(np.arange(len(target)), sizes)
        steps = self._steps(target, rng)[unit]
        if "escapes" in self.faults:
            steps *= rng.random((len(unit), 1)) > 0.25
        values = self._equilibrium(weights, self._inputs(unit, target, rng), steps)

        reading: dict[str, object] = {}
        if "wells" in self.faults:
            values += rng.normal(0, 0.15, (len(target), nnodes))[unit]
        if "batches" in self.faults:
            reading["batch"] = batch = (unit + rng.binomial(2, 0.3, len(unit))) % 3
            values += rng.normal(0, 0.7, (3, nnodes))[batch]
        if self.guides > 1:
            reading["guide"] = np.char.add("g", unit.astype(str))
        values = READINGS[self.reading](rng, values)
        if "gaps" in self.faults:
            values[rng.random(values.shape) < 0.02] = np.nan
        nodes, targets = list(range(nnodes)), [{node} - {-1} for node in target[unit].tolist()]
        return Case(values, targets, nodes, arcs_of(weights, nodes), reading=reading)

    def _weights(self, rng: np.random.Generator) -> np.ndarray:
        ends = np.sort(list(GRAPHS[self.graph](self.nnodes, rng).edges), axis=1)
        ends = rng.permutation(self.nnodes)[ends]
        if "loops" in self.faults:
            ends = np.where(rng.random((len(ends), 1)) < 0.15, ends[:, ::-1], ends)
        weights = np.zeros((self.nnodes,) * 2)
        weights[*ends.T] = rng.uniform(0.3, 0.9, len(ends)) * rng.choice([-1, 1, 1], len(ends))
        weights /= np.linalg.norm(weights, axis=0).clip(1)
        return weights * min(0.7 / max(np.abs(np.linalg.eigvals(weights)).max(), 1e-9), 1)

    def _steps(self, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Units × nodes: how far each is pushed, or where it is set. 0 leaves it alone."""
        steps, hit = np.zeros((len(target), self.nnodes)), np.flatnonzero(target >= 0)
        alive = rng.random(len(hit)) >= 0.2 * ("dead guides" in self.faults)
        steps[hit, target[hit]] = -rng.uniform(2, 4, len(hit)) * alive
        astray = hit[rng.random(len(hit)) < 0.08 * ("off-targets" in self.faults)]
        steps[astray, rng.integers(self.nnodes, size=len(astray))] = -2.5
        return steps

    def _inputs(self, unit: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        nnodes, nunits = self.nnodes, len(target)

        def loadings(count: int, reach: float, size: float) -> np.ndarray:
            return rng.normal(0, size, (count, nnodes)) * (rng.random((count, nnodes)) < reach)

        inputs = NOISES[self.noise](rng, (len(unit), nnodes)) * rng.uniform(0.6, 1.2, nnodes)
        if "noisy wells" in self.faults:
            inputs *= rng.lognormal(0, 0.4, (nunits, 1))[unit]
        if "cell state" in self.faults:
            inputs += rng.normal(size=(len(unit), 2)) @ loadings(2, 0.7, 0.6)
        if "hidden causes" in self.faults:
            inputs += rng.normal(size=(len(unit), 6)) @ loadings(6, 3 / nnodes, 0.9)
        if "stress" in self.faults:
            degree = rng.uniform(0, 1.2, nnodes)[target] * (target >= 0)
            inputs += degree[unit, None] * loadings(1, 0.25, 1.2)
        return inputs

    def _equilibrium(
        self, weights: np.ndarray, inputs: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        held = (steps != 0) & self.knockouts
        inputs, values = np.where(held, 0.3 * inputs, inputs) + steps, inputs
        for _ in range(self.nnodes):
            values = inputs + values @ weights * ~held
        return values


def mixed(seed: int) -> Case:
    return Recipe.drawn(seed)(seed)
