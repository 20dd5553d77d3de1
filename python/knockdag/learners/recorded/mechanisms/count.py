"""A negative binomial count, whose parents' effects add on the logarithm of its mean.

A category has an effect for each of its levels, a quantity acts through a broken line, and another
count through the logarithm of its rate. That rate is not seen. The count in its place would pass on
only part of a category's effect, and the rest would make an arc; so the fit takes the rate's
expected value (regression calibration).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import digamma, gammaln, polygamma

from knockdag.learners.recorded.mechanisms.family import (
    Fit,
    Parents,
    no_gain,
    on_likely_parents,
    residual_gains,
)
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.variables import Variable

_RIDGE = 0.5  # The precision of the weights' prior, without which a level of zeros has no fit.
_LOG_SHAPES = (-4.0, 9.0)  # From very lumpy to Poisson.
_ROWS_FOR_A_SHAPE = 5000
_MOST_STEPS, _FARTHEST = 25, 8.0  # The second is in logs, from the node's mean.


@dataclass(frozen=True, eq=False)
class LogLinear:
    own: Variable
    inputs: tuple[Variable, ...]
    counted: tuple[bool, ...]  # Which of the inputs are counts.
    weights: np.ndarray  # The intercept comes last.
    shape: float

    def mean(self, parents: np.ndarray) -> np.ndarray:
        return (self.rate(parents) - self.own.centre) / self.own.scale

    def draw(self, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        counts = rng.poisson(rng.gamma(self.shape, self.rate(parents) / self.shape))
        return self.own.code(counts)

    def rate(self, parents: np.ndarray) -> np.ndarray:
        blocks = (
            _log_fold(variable, line) if counted else variable.features(line)
            for variable, counted, line in zip(self.inputs, self.counted, parents, strict=True)
        )
        return _rate(self.own, self.weights @ np.vstack([*blocks, np.ones(parents.shape[1])]))


promise = residual_gains
noise_gain = no_gain


def refit(
    sample: Sample, node: int, parents: Parents, near: Fit | None = None, thorough: bool = False
) -> Fit:
    """The counts are over their size factors, so they need not be whole."""
    usual, own = sample.usual(node), sample.variables[node]
    counts = own.decode(sample.codes[node, usual]).clip(0)
    inputs = tuple(sample.variables[parent] for parent in parents)
    counted = tuple(parent in sample.log_rates for parent in parents)
    blocks = [sample.log_rates.get(parent, sample.block(parent)) for parent in parents]
    design = np.vstack([*blocks, np.ones(sample.nrows)])[:, usual]
    start = _rate(own, np.zeros(len(counts)))
    shape = _shape(counts, start) if near is None else _model(near).shape
    weights, rate = _regression(own, counts, design, shape)
    shape = _shape(counts, rate)
    likelihood, residuals = np.zeros((2, sample.nrows), np.float32)
    nrows = max(len(counts), 1)
    each = _likelihood(counts, rate, shape) - gammaln(counts + 1)
    likelihood[usual] = each = each - len(design) * np.log(nrows) / nrows / 2  # Schwarz's.
    residuals[usual] = (counts - rate) / np.sqrt(rate + rate**2 / shape)
    if any(counted) and len(counts):
        # Predictions go by the parents' counts, which can stand for the first line of a rate only.
        blocks = [b[:1] if first else b for b, first in zip(blocks, counted, strict=True)]
        design = np.vstack([*blocks, np.ones(sample.nrows)])[:, usual]
        weights = _regression(own, counts, design, shape)[0]
        seen = LogLinear(own, inputs, counted, weights, shape).rate(sample.codes[list(parents)])
        weights[-1] += np.log(rate.mean() / seen[usual].mean())
    model = LogLinear(own, inputs, counted, weights, shape)
    return Fit(parents, model, float(each.sum()), likelihood, residuals[None])


first = on_likely_parents(refit)


def _regression(
    own: Variable, counts: np.ndarray, design: np.ndarray, shape: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and each row's mean, by Fisher scoring."""
    weights, prior = np.zeros(len(design)), _RIDGE * np.eye(len(design))
    rate = _rate(own, weights @ design)
    for _ in range(_MOST_STEPS):
        damping = 1 / (1 + rate / shape)
        slope = design @ ((counts - rate) * damping) - _RIDGE * weights
        step = np.linalg.solve((design * (rate * damping)) @ design.T + prior, slope)
        # Far from the fit, a whole step can overshoot.
        weights += step / max(np.abs(step @ design).max(initial=0) / 2, 1)
        rate = _rate(own, weights @ design)
        if step @ slope < 0.05:
            break
    return weights, rate


def caused_by_categories(sample: Sample, counts: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """At [i, c]: whether i is a count, c a category, and no experiment suggests that i acts on c.

    One does if it moved c, and either set i, or moved an i that no experiment set.
    """
    categorical = np.array([variable.categorical for variable in sample.variables])
    unset, changed = np.array([not len(rows) for rows in sample.targeted]), moved > 0
    suggested = changed[:, categorical] | unset[:, None] & (changed.T @ changed[:, categorical])
    found = np.zeros_like(changed)
    found[:, categorical] = counts[:, None] & ~suggested
    return found


def with_log_rates(sample: Sample, counts: np.ndarray, causes: np.ndarray) -> Sample:
    """The sample, with the expected log rates of the `counts`, with and without a half added.

    Its prior is a gamma law, about a product of factors for the row's regime and for the categories
    in its line of `causes`. These must not be its descendants, which the rate would give away.
    """
    log_rates = {}
    for node in np.flatnonzero(counts).tolist():
        logs = _expected_logs(sample, node, causes[node])[0]
        softened = np.log((np.exp(logs) + 0.5) / (sample.variables[node].centre + 0.5))
        log_rates[node] = np.array([softened, logs - logs.mean()], np.float32)
    return replace(sample, log_rates=log_rates)


class LogReading(NamedTuple):
    """A count as its log rate plus noise: in each row, the prior mean plus a departure from it."""

    prior: np.ndarray
    departure: np.ndarray
    noise: float  # The variance that counting adds to the departures,
    variance: float  # and that of the log rate itself.


def log_reading(sample: Sample, node: int, causes: np.ndarray) -> LogReading:
    """The expected log rate is drawn towards its prior by the count's reliability; this is not."""
    logs, rate, shape = _expected_logs(sample, node, causes)
    prior, variance = np.log(rate / shape) + digamma(shape), float(polygamma(1, shape))
    reliability = max(float(np.var(logs - prior)) / variance, 1e-12)
    noise = variance * max(1 / reliability - 1, 0)
    return LogReading(prior, (logs - prior) / reliability, noise, variance)


def _expected_logs(
    sample: Sample, node: int, causes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Those of the rate in each row, and the mean and the shape of its prior."""
    own = sample.variables[node]
    seen, rate = own.decode(sample.codes[node]).clip(0), _rate(own, np.zeros(sample.nrows))
    for level in [sample.regime, *sample.codes[causes].astype(np.intp)] * 3:
        rate *= ((np.bincount(level, seen) + 1) / (np.bincount(level, rate) + 1))[level]
    shape = _shape(seen[:_ROWS_FOR_A_SHAPE], rate[:_ROWS_FOR_A_SHAPE])
    return digamma(shape + seen) - np.log1p(shape / rate), rate, shape


def _log_fold(variable: Variable, codes: np.ndarray) -> np.ndarray:
    return np.log((variable.decode(codes).clip(0) + 0.5) / (variable.centre + 0.5))


def _model(fit: Fit) -> LogLinear:
    assert isinstance(fit.mechanism, LogLinear)
    return fit.mechanism


def _rate(own: Variable, logs: np.ndarray) -> np.ndarray:
    return max(own.centre, 1e-9) * np.exp(logs.clip(-_FARTHEST, _FARTHEST))


def _likelihood(counts: np.ndarray, rate: np.ndarray, shape: float) -> np.ndarray:
    """Without the factorial of the count."""
    mixing = gammaln(counts + shape) - gammaln(shape) - shape * np.log1p(rate / shape)
    return mixing + counts * np.log(rate / (rate + shape))


def _shape(counts: np.ndarray, rate: np.ndarray) -> float:
    found = minimize_scalar(
        lambda log_shape: -_likelihood(counts, rate, np.exp(log_shape)).sum(),
        bounds=_LOG_SHAPES,
        options={"xatol": 0.01},
    )
    return float(np.exp(found.x))
