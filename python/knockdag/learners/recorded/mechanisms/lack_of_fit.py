"""Score tests of each node's line, against bends and changes of spread."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockdag.learners.recorded.mechanisms.family import PENALTY, chance_gain

_BENT_BACKWARDS = 0.05  # What a line with skewed noise can show, read from child to parent.
_NODES_AT_ONCE = 512
_MOST_EFFECTS = 8
_MARGIN = 2.0  # A true curve can show this much less from its effect's side.


@dataclass(frozen=True, eq=False)
class Lines:
    """A line of standard scores for each node, and the edges of the linear fit.

    Gains are in log-likelihood for each row, beyond chance.
    """

    values: np.ndarray
    usual: np.ndarray  # The values that follow their mechanism. The others are 0.
    counts: np.ndarray
    shapes: list[np.ndarray]
    source: np.ndarray
    target: np.ndarray

    @classmethod
    def of(
        cls, rows: np.ndarray, usual: np.ndarray, source: np.ndarray, target: np.ndarray
    ) -> Lines:
        """`rows` are centred within regimes: a hidden cause bends only the pooled rows."""
        counts = usual.sum(axis=1).clip(1)
        values = _standard(np.where(usual, rows, 0).astype(np.float32), usual, counts)
        return cls(values, usual, counts, _shapes(values, usual, counts), source, target)

    def lack_of_fit(self) -> np.ndarray:
        """What each node's regression on its parents lacks.

        The alternatives are a bend or a wave in any node or in the fitted value, and a spread that
        depends on the fitted value or on a parent.
        """
        source, target, nnodes = self.source, self.target, len(self.values)
        fitted = np.zeros_like(self.values)
        for node in np.unique(target):
            fitted[node] = self._fitted(node, self._parents[node])
        errors, spread, own = self._residuals(slice(None), fitted)
        by_arc = self._spread_gains(spread[target], source)
        best, backward = np.zeros(nnodes), np.zeros(len(source))
        for first in range(0, nnodes, _NODES_AT_ONCE):
            part = slice(first, first + _NODES_AT_ONCE)
            table = self._bend_gains(errors[part])
            here = (target >= first) & (target < first + _NODES_AT_ONCE)
            table[target[here] - first, source[here]] += by_arc[here]
            np.fill_diagonal(table[:, first:], 0)  # Skewed noise is no curve.
            below = (source >= first) & (source < first + _NODES_AT_ONCE)
            backward[below] = table[source[below] - first, target[below]]
            table[source[below] - first, target[below]] = 0
            best[part] = table.max(axis=1)
        # A curve may lie behind an arc that points the wrong way.
        np.maximum.at(best, source, backward - _BENT_BACKWARDS * self.counts[source])
        return ((own + best - self._chance) / self.counts).clip(0)

    def lack_as_a_cause(self, node: int, keep_parents: bool) -> float:
        """The least that is left, if the nodes in which this one bends may be its linear effects.

        What a line on its cause leaves of such an effect is independent of the cause's noise,
        whatever the shape of that noise, as in DirectLiNGAM. A curve leaves a dependence.
        """
        parents, effects = self._parents[node], [node]
        dependence, least = 0.0, np.inf
        for _ in range(_MOST_EFFECTS):
            errors, spread, own = self._residuals([node], self._fitted(node, parents)[None])
            gains = self._bend_gains(errors)[0]
            gains[parents] += self._spread_gains(spread.repeat(len(parents), axis=0), parents)
            gains[effects] = 0
            least = min(least, max(dependence, own[0] + gains.max()))
            effects.append(other := int(gains.argmax()))
            if gains[other] == 0 or (keep_parents and other in parents):
                break
            parents = parents[parents != other]
            dependence = max(dependence, _MARGIN * self._dependence(node, other, parents))
        return float((least - self._chance) / self.counts[node])

    @cached_property
    def _parents(self) -> list[np.ndarray]:
        stops = np.bincount(self.target, minlength=len(self.values)).cumsum()
        return np.split(self.source[np.argsort(self.target, kind="stable")], stops)

    @property
    def _chance(self) -> float:
        return float(chance_gain(7, PENALTY + 2 * np.log(len(self.values))))

    def _fitted(self, node: int, parents: np.ndarray, rows: np.ndarray | bool = True) -> np.ndarray:
        design = self.values[parents] * (self.usual[node] & rows)
        scatter = design @ design.T + 1e-5 * design.shape[1] * np.eye(len(design), dtype=np.float32)
        return np.linalg.solve(scatter, design @ self.values[node]) @ design

    def _residuals(
        self, nodes: slice | list[int], fitted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of these nodes, their sizes, and what both gain from the fitted values."""
        masks = self.usual[nodes], self.counts[nodes]
        errors = _standard(self.values[nodes] - fitted, *masks).clip(-4, 4)
        spread, fitted = _standard(np.abs(errors), *masks), _standard(fitted, *masks)
        own = sum(_gains(errors, shape) for shape in _shapes(fitted, *masks))
        return errors, spread, own + _gains(spread, fitted)

    def _bend_gains(self, errors: np.ndarray) -> np.ndarray:
        """For each line of errors and each node."""
        even, odd = (errors @ shape.T for shape in self.shapes)
        return (even**2 + odd**2) / (2 * errors.shape[1])

    def _spread_gains(self, spread: np.ndarray, sources: np.ndarray) -> np.ndarray:
        return _gains(spread, self.values[sources]) + _gains(spread, self.shapes[0][sources])

    def _dependence(self, cause: int, effect: int, parents: np.ndarray) -> float:
        """Between the noise of a cause with these parents and that of its effect, as a gain."""
        both = self.usual[cause] & self.usual[effect]
        given = {cause: parents, effect: np.append(parents, cause)}
        noise = np.array([self.values[n] - self._fitted(n, own, both) for n, own in given.items()])
        masks = both[None], np.full(2, max(both.sum(), 1))
        noise = _standard(_standard(noise, *masks).clip(-4, 4), *masks)
        terms = np.array([noise, *_shapes(noise, *masks)])
        correlations = terms[:, 0] @ terms[:, 1].T / masks[1][0]
        return float(np.square(correlations).sum() * self.counts[cause] / 2)


def _gains(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right) ** 2 / (2 * left.shape[1])


def _standard(lines: np.ndarray, usual: np.ndarray, counts: np.ndarray) -> np.ndarray:
    sizes = counts.astype(np.float32)[:, None]
    lines = lines * usual
    lines -= lines.sum(axis=1, keepdims=True) / sizes
    lines *= usual
    lines /= np.sqrt(np.einsum("ij,ij->i", lines, lines)[:, None] / sizes + np.float32(1e-20))
    return lines


def _shapes(values: np.ndarray, usual: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """An even and an odd function of each line, less their regression on it."""
    shapes = []
    for shape in (np.abs(values), values.clip(-1, 1)):
        slope = np.einsum("ij,ij->i", shape, values) / counts.astype(np.float32)
        shapes.append(_standard(shape - slope[:, None] * values, usual, counts))
    return shapes
