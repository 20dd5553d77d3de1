"""The fitted mechanisms of all nodes, which can be sampled under any intervention."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from knockdag.learners.recorded.mechanisms.family import Mechanism, Parents, WithNoise
from knockdag.learners.recorded.mechanisms.variables import Variable

# From the values that a node's own mechanism drew, and a generator, to those that it takes.
Setting = Callable[[np.ndarray, np.random.Generator], np.ndarray]
_GRID = 25
_STEP = 0.25  # Standard deviations to either side, over which a slope is taken.


@dataclass(frozen=True, eq=False)
class Model:
    """Nodes are the columns of the data, and values are in its units.

    The `parents` past the last node are the nodes' noises, which stand for hidden causes.
    """

    variables: tuple[Variable, ...]
    parents: tuple[Parents, ...]
    mechanisms: tuple[Mechanism, ...]
    reference: np.ndarray  # The codes of some of the rows, with a line for each node and noise.
    seeds: np.ndarray  # Of each node's noise, so that the order of the columns does not matter.

    def levels(self, node: int) -> np.ndarray:
        """The node's categories in rising order; none for a quantity."""
        return np.sort(self.variables[node].levels)

    def sample(self, nsamples: int, settings: Mapping[int, Setting], seed: int) -> np.ndarray:
        nnodes, taken = len(self.variables), set(itertools.chain(*self.parents))
        codes, values = np.empty((2 * nnodes, nsamples), np.float32), np.empty((nnodes, nsamples))
        earlier = {node: [n % nnodes for n in own] for node, own in enumerate(self.parents)}
        for node in TopologicalSorter(earlier).static_order():
            variable, rng = self.variables[node], np.random.default_rng([seed, self.seeds[node]])
            mechanism, parents = self.mechanisms[node], codes[list(self.parents[node])]
            drawn = mechanism.draw(parents, rng)
            if nnodes + node in taken:  # The hidden cause goes on, whatever the node is set to.
                assert isinstance(mechanism, WithNoise)
                codes[nnodes + node] = mechanism.noise(parents, drawn)
            values[node] = variable.decode(drawn)
            if node in settings:
                values[node] = settings[node](values[node], rng)
            codes[node] = variable.code(values[node])
        return values.T

    def response(self, source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
        """Values of the source, and the target under each, with its other parents as they were.

        For each value there is a line: the chances of the target's categories, or its mean and
        the quantiles at 10% and 90%.
        """
        cause, effect = self.variables[source], self.variables[target]
        grid = self.levels(source)
        if not cause.categorical:
            low, high = np.quantile(self.reference[source], [0.01, 0.99])
            grid = cause.decode(np.linspace(low, high, _GRID))
            grid[np.abs(grid) < 1e-6 * cause.scale] = 0  # Codes have single precision.
        mechanism, lines = self.mechanisms[target], []
        for code in cause.code(grid):
            parents = self._with(source, target, code)
            if effect.categorical:
                lines.append(mechanism.mean(parents).mean(axis=1)[np.argsort(effect.levels)])
            else:
                drawn = mechanism.draw(np.tile(parents, 4), np.random.default_rng(0))
                summary = [mechanism.mean(parents).mean(), *np.quantile(drawn, [0.1, 0.9])]
                lines.append(effect.decode(np.array(summary)))
        return grid, np.array(lines)

    def slopes(self, source: int, target: int) -> np.ndarray:
        """The change in the target's mean for a unit of the source, in each reference row."""
        cause, effect = self.variables[source], self.variables[target]
        low, high = (
            self.mechanisms[target].mean(self._with(source, target, self.reference[source] + step))
            for step in (-_STEP, _STEP)
        )
        return (high - low).astype(np.float64) / (2 * _STEP) * effect.scale / cause.scale

    def table(self, node: int) -> np.ndarray:
        """A categorical node's chances, with an axis for each parent and a last one for itself."""
        axes = [self.variables[parent].code(self.levels(parent)) for parent in self.parents[node]]
        cells = np.array(list(itertools.product(*axes)), np.float32).T
        chances = self.mechanisms[node].mean(cells)[np.argsort(self.variables[node].levels)]
        chances = chances.T.astype(np.float64).reshape(*map(len, axes), -1)
        return chances / chances.sum(axis=-1, keepdims=True)

    def _with(self, source: int, target: int, codes: np.ndarray) -> np.ndarray:
        parents = self.reference[list(self.parents[target])]
        parents[self.parents[target].index(source)] = codes
        return parents
