"""Equations with feedback and independent noises, fitted together by maximum likelihood."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_MOST_STEPS = 25
_MOST_HALVINGS = 20
_CONVERGED = 0.01


class Solution(NamedTuple):
    """Targets × sources. For a pair that is no arc, the estimates are those that it would get."""

    arcs: np.ndarray
    effect: np.ndarray
    stderr: np.ndarray
    noise: np.ndarray
    cost: float


@dataclass(frozen=True, eq=False)
class JointFit:
    """The targets are the first sources. `scatter` has a matrix of the sources for each target.

    Each row of `free` says which targets follow their equations in `nrows` of the rows.
    """

    scatter: np.ndarray
    free: np.ndarray
    nrows: np.ndarray
    allowed: np.ndarray
    required: np.ndarray
    price: float

    def search(self, arcs: np.ndarray, weights: np.ndarray) -> Solution:
        """From these arcs, drop or add one at a time for as long as that is worth the price."""
        arcs, seen = arcs & self.allowed | self.required, set()
        while True:
            seen.add(arcs.tobytes())
            weights = self._minimise(arcs, weights * arcs)
            effect, stderr = self._estimates(arcs, weights)
            squares = (effect / stderr) ** 2
            weakest = np.where(arcs & ~self.required, squares, np.inf)
            strongest = np.where(self.allowed & ~arcs, squares, 0)
            changed = arcs.copy()
            if weakest.min() < self.price:
                changed.flat[weakest.argmin()] = False
            elif strongest.max() > self.price:
                changed.flat[strongest.argmax()] = True
            if changed.tobytes() in seen or len(seen) > 4 * sum(arcs.shape) + arcs.sum():
                cost = 2 * self._loss(weights) + self.price * arcs.sum()
                return Solution(arcs, effect, stderr, self._residuals(weights)[1] / self._df, cost)
            arcs = changed

    @property
    def _df(self) -> np.ndarray:
        return self.nrows @ self.free

    def _residuals(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each residual's products with the sources, and with itself."""
        terms = np.eye(*weights.shape) - weights
        shared = np.einsum("jab,jb->ja", self.scatter, terms)
        return shared, (shared * terms).sum(axis=1).clip(1e-100)

    def _systems(self, weights: np.ndarray) -> np.ndarray:
        size = len(weights)
        return np.eye(size) - self.free[:, :, None] * weights[:, :size]

    def _loss(self, weights: np.ndarray) -> float:
        """Minus the log-likelihood. Without a loop every determinant is 1."""
        sign, logdet = np.linalg.slogdet(self._systems(weights))
        loss = self._df @ np.log(self._residuals(weights)[1]) / 2 - self.nrows @ logdet
        return float(loss) if (sign > 0).all() else np.inf

    def _derivatives(
        self, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradient, the Hessian's diagonal, and its block for two masks of pairs."""
        size, (shared, rss) = len(weights), self._residuals(weights)
        # How the noise of each target, on the last axis, reaches each source.
        reach = np.zeros((len(self.free), *weights.shape[::-1]))
        reach[:, :size] = np.linalg.inv(self._systems(weights)) * self.free[:, None, :]
        precision = (self._df / rss)[:, None]
        gradient = np.tensordot(self.nrows, reach, 1).T - precision * shared
        curve = self.scatter - 2 * shared[:, :, None] * (shared / rss[:, None])[:, None, :]
        curve *= precision[:, :, None]
        diagonal = np.einsum("jaa->ja", curve) + np.tensordot(self.nrows, reach**2, 1).T
        (target, source), (other, its_source) = np.nonzero(rows), np.nonzero(columns)
        loops = (reach[:, :, other].T * self.nrows) @ reach[:, its_source].transpose(1, 0, 2)
        block = loops[:, source, target].T
        block += curve[target[:, None], source[:, None], its_source] * (target[:, None] == other)
        return gradient, diagonal, block

    def _minimise(self, arcs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if np.isinf(loss := self._loss(weights)):
            weights = np.zeros(weights.shape)
            loss = self._loss(weights)
        for _ in range(_MOST_STEPS):
            gradient, _, hessian = self._derivatives(weights, arcs, arcs)
            step = np.zeros(weights.shape)
            step[arcs] = _inverse(hessian) @ gradient[arcs]
            if (step * gradient).sum() < _CONVERGED:
                break
            for _ in range(_MOST_HALVINGS):
                if (lower := self._loss(weights - step)) < loss:
                    break
                step /= 2
            else:
                break
            weights, loss = weights - step, lower
        return weights

    def _estimates(self, arcs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, diagonal, cross = self._derivatives(weights, np.ones_like(arcs), arcs)
        inverse = _inverse(cross[arcs.ravel()])
        left = diagonal - ((cross @ inverse) * cross).sum(axis=1).reshape(arcs.shape)
        slope = gradient - (cross @ (inverse @ gradient[arcs])).reshape(arcs.shape)
        variance = 1 / np.maximum(np.abs(left), 1e-6 * np.abs(diagonal) + 1e-100)
        variance[arcs] = inverse.diagonal()
        return np.where(arcs, weights, -slope * variance), np.sqrt(variance)


def _inverse(hessian: np.ndarray) -> np.ndarray:
    """With every curvature made positive, so that Newton's step leads downhill."""
    values, vectors = np.linalg.eigh(hessian)
    return (vectors / np.abs(values).clip(1e-6)) @ vectors.T
