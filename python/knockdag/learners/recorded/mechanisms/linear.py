"""A weighted sum of the parents, with Gaussian noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from knockdag.learners.recorded.mechanisms.family import (
    BIN_EDGES,
    Fit,
    Parents,
    as_noise,
    on_likely_parents,
    plain_features,
    quantiles,
    residual_gains,
    shape_gain,
)
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.variables import Variable


@dataclass(frozen=True, eq=False)
class Line:
    inputs: tuple[Variable, ...]
    weights: np.ndarray  # The intercept comes last.
    errors: np.ndarray  # Quantiles of the residuals.

    def mean(self, parents: np.ndarray) -> np.ndarray:
        return self.weights[:-1] @ plain_features(self.inputs, parents) + self.weights[-1]

    def draw(self, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.mean(parents) + rng.choice(self.errors, parents.shape[1])

    def noise(self, parents: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return as_noise(codes - self.mean(parents), self.errors)


promise = residual_gains


def noise_gain(sample: Sample, node: int, fit: Fit) -> np.ndarray:
    return shape_gain(sample, node, fit.residuals[0], ndtri(BIN_EDGES))


def refit(
    sample: Sample, node: int, parents: Parents, near: Fit | None = None, thorough: bool = False
) -> Fit:
    usual = sample.usual(node)
    design = np.vstack([sample.plain(parents), np.ones(sample.nrows)])
    design *= usual
    response, nrows = sample.codes[node] * usual, max(int(usual.sum()), 1)
    weights = np.linalg.solve(design @ design.T + 1e-6 * np.eye(len(design)), design @ response)
    errors = response - weights @ design
    spread = max(float(np.sqrt(errors @ errors / nrows)), 1e-3)
    errors /= spread
    penalty = len(design) * np.log(nrows) / nrows  # Schwarz's.
    likelihood = usual * -(np.log(2 * np.pi * spread**2) + errors**2 + penalty) / 2
    inputs = tuple(map(sample.variable, parents))
    line = Line(inputs, weights, quantiles(spread * errors[usual]))
    residuals = errors[None].astype(np.float32)
    return Fit(parents, line, float(likelihood.sum()), likelihood.astype(np.float32), residuals)


first = on_likely_parents(refit)
