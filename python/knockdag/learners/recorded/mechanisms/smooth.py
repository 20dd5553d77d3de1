"""Any smooth function of the parents, with Student's noise whose scale depends on them too.

A network with one hidden layer gives both. It is never fitted exactly, so each fit carries an
estimate of what an idle parent would gain from the part that is left.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, stdtrit

from knockdag import _core
from knockdag.learners.recorded.mechanisms.family import (
    BIN_EDGES,
    Fit,
    Parents,
    as_noise,
    plain_features,
    quantiles,
    residual_gains,
    shape_gain,
)
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.variables import Variable

_UNITS = _core.NETWORK_UNITS
_TAILS = 8.0  # Degrees of freedom.
_DECAY = 20.0  # The precision of the weights' prior.
_FIRST, _SHORT = (2000, 0.025), (400, 0.012)  # Steps, and the first rate.
# The same for the stages of a thorough fit, each with the gain for a row that earns the next.
_LONGER = ((800, 0.025, 0.004), (2000, 0.025, 0.05), (4000, 0.017, 0.05), (8000, 0.011, 0.0))
_SPARE_ROWS = 4000  # With few rows, more training gains by fitting their noise.
_CROWD = 4  # So many idle inputs can hide another.
_GLANCE = 2000  # Rows that are enough to see which inputs a network leans on.
_FELT = 0.02  # A loss, for each row, that shows it.
_OPTIMISM = 5.0  # What an idle input gains by fitting noise.
# Its gain beyond that: a constant, a part for each row, and a part of the disagreement between two
# fits. These were set on the systems of benchmarks/mechanism_systems.py.
_SLACK = (4.5, 1e-4, 0.055)

# A long fit with many inputs learns noise by heart. The luckiest idle one then gains this much for
# each input beyond the first three, up to a limit.
_OVERFIT, _MOST_OVERFIT = 25.0, 100.0


@dataclass(frozen=True, eq=False)
class Network:
    inputs: tuple[Variable, ...]
    weights: np.ndarray  # As cpp/mechanisms/network.hpp lays them out.
    errors: np.ndarray  # Quantiles of the residuals, over their fitted scale.

    def mean(self, parents: np.ndarray) -> np.ndarray:
        centre, precision = self._run(parents)
        return centre + self.errors.mean() / precision

    def draw(self, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        centre, precision = self._run(parents)
        return centre + rng.choice(self.errors, len(centre)) / precision

    def noise(self, parents: np.ndarray, codes: np.ndarray) -> np.ndarray:
        centre, precision = self._run(parents)
        return as_noise((codes - centre) * precision, self.errors)

    def _run(self, parents: np.ndarray) -> np.ndarray:
        return _core.run_network(plain_features(self.inputs, parents), self.weights)


promise = residual_gains


def first(sample: Sample, node: int, likely: Parents, allowed: Parents) -> Fit:
    """Every allowed node is an input at first, since parents may act only together."""
    weights = _trained(sample, node, allowed, _random(sample, allowed, likely), _FIRST)
    parents, needed = allowed, _leant_on(sample, node, allowed, weights)
    for _ in range(2):
        weights = _carried(sample, parents, needed, weights)
        fit = _settled(sample, node, _assessed(sample, node, needed, weights, 0))
        if len(parents) - len(needed) < _CROWD:
            break
        parents, weights = needed, _weights(fit)
        if (needed := _leant_on(sample, node, parents, weights)) == parents:
            break
    return fit


def refit(sample: Sample, node: int, parents: Parents, near: Fit, thorough: bool = False) -> Fit:
    weights = _carried(sample, near.parents, parents, _weights(near))
    # At zero, the weights of a new input would feel nothing of an effect that is even.
    new = np.flatnonzero(~np.isin(_owners(sample, parents), near.parents))
    weights[new] += np.random.default_rng(0).normal(0, 0.2 * _pace(near) ** 2, (len(new), _UNITS))
    weights = _trained(sample, node, parents, weights, (_SHORT[0], _SHORT[1] * _pace(near)))
    fit = _assessed(sample, node, parents, weights, near.slack)
    return _settled(sample, node, fit) if thorough else fit


def noise_gain(sample: Sample, node: int, fit: Fit) -> np.ndarray:
    centre, precision = _core.run_network(sample.plain(fit.parents), _weights(fit))
    errors = (sample.codes[node] - centre) * precision
    return shape_gain(sample, node, errors, stdtrit(_TAILS, BIN_EDGES))


def _settled(sample: Sample, node: int, fit: Fit) -> Fit:
    """Train for longer and longer while it pays."""
    nrows = sample.nrows - len(sample.excluded[node])
    for steps, rate, enough in _LONGER:
        plan = steps, rate * np.sqrt(_pace(fit))
        weights = _trained(sample, node, fit.parents, _weights(fit), plan)
        longer = _assessed(sample, node, fit.parents, weights, 0)
        gain = longer.score - fit.score
        disagreement = min(float(np.square(longer.likelihood - fit.likelihood).sum()) / 2, nrows)
        fit = longer if gain > 0 else fit
        if gain < enough * (nrows + _SPARE_ROWS):
            break
    # Where little noise is left, much of it is lack of fit, which successive fits have in common.
    return replace(fit, slack=float(np.dot(_SLACK, (1, nrows, disagreement / _pace(fit) ** 0.5))))


def _weights(fit: Fit) -> np.ndarray:
    assert isinstance(fit.mechanism, Network)
    return fit.mechanism.weights


def _pace(fit: Fit) -> float:
    """The less noise is left, the smaller a step must be."""
    return min(1.0, 1.25 * float(np.exp(-fit.likelihood.mean() / 2)))


def _owners(sample: Sample, parents: Parents) -> np.ndarray:
    """The parent behind each input."""
    return np.repeat(np.array(parents, np.intp), [sample.variable(p).nplain for p in parents])


def _random(sample: Sample, parents: Parents, likely: Parents) -> np.ndarray:
    favoured = np.isin(_owners(sample, parents), likely)
    sizes = np.where(favoured, 1.2, 0.3) / np.sqrt(favoured.sum() + 1)
    sizes = np.append(sizes, [0.7, 0.05, 0.01, 0])
    return np.random.default_rng(0).normal(size=(len(sizes), _UNITS)) * sizes[:, None]


def _leant_on(sample: Sample, node: int, parents: Parents, weights: np.ndarray) -> Parents:
    """The parents whose loss the network feels, if it is given their regression on the rest."""
    rows, owners = np.flatnonzero(sample.usual(node))[:_GLANCE], _owners(sample, parents)
    inputs = sample.plain(parents)[:, rows]
    inverse = np.linalg.inv(inputs.astype(float) @ inputs.T + np.eye(len(inputs)))
    own_parts, response = inverse @ inputs / inverse.diagonal()[:, None], sample.codes[node, rows]

    def fit_without(parent: int) -> float:
        changed = inputs.copy()
        changed[owners == parent] -= own_parts[owners == parent]
        centre, precision = _core.run_network(changed, weights)
        return float(_likelihood((response - centre) * precision, precision).sum())

    whole = fit_without(-1)
    return tuple(p for p in parents if whole - fit_without(p) > _FELT * len(rows))


def _carried(sample: Sample, old: Parents, new: Parents, weights: np.ndarray) -> np.ndarray:
    """Weights for other inputs: one that goes is replaced by its regression on the rest."""
    after, stays = _owners(sample, new), np.isin(_owners(sample, old), new)
    carried = np.vstack([np.zeros((len(after), _UNITS)), weights[-4:]])
    carried[np.flatnonzero(np.isin(after, old))] = weights[:-4][stays]
    if len(after) and not stays.all():
        leaving = [parent for parent in old if parent not in new]
        kept, gone = (sample.plain(some)[:, :_GLANCE].astype(float) for some in (new, leaving))
        slopes = np.linalg.solve(kept @ kept.T + np.eye(len(kept)), kept @ gone.T)
        carried[:-4] += slopes @ weights[:-4][~stays]
    return carried


def _trained(
    sample: Sample,
    node: int,
    parents: Parents,
    weights: np.ndarray,
    plan: tuple[int, float],
) -> np.ndarray:
    rows, lines = np.flatnonzero(sample.usual(node)), sample.plain(parents)
    steps, decay = plan[0] if parents else _SHORT[0], _DECAY / max(len(rows), 1)
    return _core.train_network(
        lines, sample.codes[node], rows, weights, steps, plan[1], decay, _TAILS
    ).reshape(-1, _UNITS)


def _likelihood(errors: np.ndarray, precision: np.ndarray) -> np.ndarray:
    constant = float(np.log(_TAILS) / 2 + betaln(_TAILS / 2, 0.5))
    return np.log(precision) - (_TAILS + 1) / 2 * np.log(1 + errors**2 / _TAILS) - constant


def _assessed(
    sample: Sample, node: int, parents: Parents, weights: np.ndarray, slack: float
) -> Fit:
    usual, lines = sample.usual(node), sample.plain(parents)
    centre, precision = _core.run_network(lines, weights)
    errors = (sample.codes[node] - centre) * precision
    optimism = _OPTIMISM * len(lines) / max(int(np.count_nonzero(usual)), 1)
    likelihood = usual * (_likelihood(errors, precision) - optimism)
    pull = (_TAILS + 1) * errors / (_TAILS + errors**2)
    residuals = usual * np.array([pull * precision, pull * errors - 1])
    inputs = tuple(map(sample.variable, parents))
    network = Network(inputs, weights, quantiles(errors[usual]))
    score = float(likelihood.sum(dtype=np.float64))
    overfit = min(_OVERFIT * max(len(lines) - 3, 0), _MOST_OVERFIT)
    return Fit(parents, network, score, likelihood, residuals, slack, overfit)
