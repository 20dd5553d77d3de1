"""Whether the effect of a category or a quantity passes through the rate behind a count.

A count is a noisy reading of its rate, and arcs between counts are often unresolved. Either leaves
part of such an effect to look direct. So each arc is weighed against the routes through every set
of the counts that go with its target, whose slopes are corrected for noise (errors in variables).
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from knockdag.learners.recorded.mechanisms.count import log_reading
from knockdag.learners.recorded.mechanisms.family import PENALTY, chance_gain
from knockdag.learners.recorded.mechanisms.order import changes
from knockdag.learners.recorded.mechanisms.sample import Sample

_MOST_MEDIATORS = 6
_ARC_ODDS = -2.0  # The log of the prior odds of an arc.
_SLOPE_ERROR = 0.1  # What the correction leaves, as a share of the slope.
# Noise beyond Poisson's, as a share of the usual variance of a log rate. The arcs choose one.
_MORE_NOISE = np.array([0, 0.15, 0.3, 0.45])
_FEWEST_FOR_A_DEPTH, _ENOUGH_FOR_A_DEPTH = 8, 200


class _Readings(NamedTuple):
    """A line for each node; a count's is its log rate, read with noise."""

    counts: np.ndarray  # A mask.
    lines: np.ndarray
    noise: np.ndarray  # Its variance, for each of `_MORE_NOISE` and each node.
    depth: np.ndarray  # The error of the size factors adds these of both nodes to a covariance.

    @classmethod
    def of(cls, sample: Sample, counts: np.ndarray, categorical: np.ndarray) -> _Readings:
        lines, (noise, variance, depth) = sample.codes.copy(), np.zeros((3, sample.nnodes))
        within = np.empty((counts.sum(), sample.nrows), np.float32)
        for place, node in enumerate(np.flatnonzero(counts).tolist()):
            prior, within[place], noise[node], variance[node] = log_reading(
                sample, node, categorical
            )
            lines[node] = prior + within[place]
        if len(within) >= _FEWEST_FOR_A_DEPTH:
            # Most pairs have nothing else in common: a median polish.
            within -= within.mean(axis=1, keepdims=True)
            precise = np.argsort(noise[counts], kind="stable")[:_ENOUGH_FOR_A_DEPTH]
            covariance = within @ within[precise].T / sample.nrows
            own = np.median(covariance, axis=1)
            own = np.median(covariance - own[precise], axis=1) + np.median(own[precise])
            depth[counts] = own - np.median(own[precise]) / 2
        return cls(counts, lines, noise + _MORE_NOISE[:, None] * np.median(variance[counts]), depth)


def chances_of_mediation(
    sample: Sample, arcs: np.ndarray, counts: np.ndarray, barred: np.ndarray
) -> np.ndarray:
    """For each of the `arcs`. `counts` is a mask, and `barred` a matrix of forbidden arcs."""
    source, target = arcs.T
    categorical = np.array([variable.categorical for variable in sample.variables])
    asked = ~counts[source] & ~categorical[target]
    if not asked.any() or not counts.any():
        return np.zeros(len(arcs))
    readings = _Readings.of(sample, counts, categorical)
    barred = barred | (changes(sample).T > 0)  # What a node's experiment changed comes after it.
    densities = np.zeros((len(arcs), 2, len(_MORE_NOISE)))
    weighed = np.zeros(len(arcs), bool)
    for node in np.unique(target[asked]).tolist():
        own = np.flatnonzero(asked & (target == node))
        regressions = _Regressions(sample, readings, node, source[own])
        allowed = counts & ~barred[:, node] & (np.arange(sample.nnodes) != node)
        if mediators := regressions.neighbours(allowed):
            slopes = regressions.slopes(mediators)
            for arc in own:
                effects = regressions.effects(source[arc], [*mediators, node])
                densities[arc] = _densities(effects, slopes)
                # The arc of a smooth node may lie in its spread, of which this says nothing.
                gain = effects[:, -1] @ effects[:, -1] / slopes.left[0, 0] / 2
                weighed[arc] = counts[node] or gain > chance_gain(len(effects), PENALTY)
    mediated, direct = densities[:, 0], densities[:, 1] + _ARC_ODDS
    weights = softmax(np.logaddexp(mediated, direct)[weighed].sum(axis=0))
    return weighed * (expit(mediated - direct) @ weights)


class _Slopes(NamedTuple):
    """For each of `_MORE_NOISE` and each set of mediators, of which the first is empty."""

    mean: np.ndarray
    covariance: np.ndarray
    left: np.ndarray  # The variance of the residuals.


class _Regressions:
    """Of all lines on some sources of a node, in the rows that leave the node alone."""

    def __init__(self, sample: Sample, readings: _Readings, node: int, sources: np.ndarray) -> None:
        self.readings, self.node, self.usual = readings, node, sample.usual(node)
        self.nrows = max(int(self.usual.sum()), 1)
        blocks = [sample.block(source) for source in sources]
        self.owner = np.repeat([*sources, -1], [*map(len, blocks), 1])
        self.design = np.vstack([*blocks, np.ones(sample.nrows, np.float32)]) * self.usual
        scatter = self.design.astype(float) @ self.design.T
        self.inverse = np.linalg.inv(scatter + 1e-6 * self.nrows * np.eye(len(scatter)))
        self.products = self.design @ readings.lines.T
        self.weights = self.inverse @ self.products
        self._covariances: dict[int, np.ndarray] = {}

    def effects(self, source: int, nodes: list[int]) -> np.ndarray:
        """A column for each node, in units in which its entries vary as one residual does."""
        own = np.flatnonzero(self.owner == source)
        root = np.linalg.cholesky(self.inverse[np.ix_(own, own)])
        return np.linalg.solve(root, self.weights[own][:, nodes])

    def covariances(self, node: int) -> np.ndarray:
        """Of this node's residuals with those of every node."""
        if node not in self._covariances:
            counts, lines, _, depth = self.readings
            errors = lines[node] * self.usual - self.weights[:, node] @ self.design
            found = lines @ errors.astype(np.float32) / self.nrows
            self._covariances[node] = found - (depth + depth[node]) * counts * counts[node]
        return self._covariances[node]

    def neighbours(self, allowed: np.ndarray) -> list[int]:
        """Those that predict the node, by forward selection."""
        _, lines, _, depth = self.readings
        squares = np.einsum("ij,ij,j->i", lines, lines, self.usual.astype(np.float32))
        room = (squares - (self.weights * self.products).sum(axis=0)) / self.nrows - 2 * depth
        across, factors = self.covariances(self.node), np.empty((0, len(lines)))
        found: list[int] = []
        while len(found) < _MOST_MEDIATORS and across[self.node] > 0:
            usable = allowed & (room > 1e-6)
            gain = usable * self.nrows / 2 * across**2 / room.clip(1e-6) / across[self.node]
            if gain[best := int(gain.argmax())] < PENALTY:
                break
            factor = (self.covariances(best) - factors[:, best] @ factors) / np.sqrt(room[best])
            across, room = across - factor * factor[self.node], room - factor**2
            room[best] = 0
            found, factors = [*found, best], np.vstack([factors, factor])
        return found

    def slopes(self, mediators: list[int]) -> _Slopes:
        """Those of the node on the mediators' log rates, under a standard normal prior."""
        nodes, unit = [*mediators, self.node], np.eye(len(mediators))
        whole = np.array([self.covariances(node)[nodes] for node in nodes])
        sets = np.array(list(itertools.product([0, 1], repeat=len(mediators))))
        inside = sets[:, :, None] * sets[:, None]
        seen = whole[:-1, :-1] * inside + unit * (1 - inside)
        noise = self.readings.noise[:, None, None, mediators] * unit
        true = (whole[:-1, :-1] - noise) * inside
        pull = np.linalg.solve(seen, true).mT * self.nrows / whole[-1, -1]
        covariance = np.linalg.inv(pull @ true + unit) * inside
        mean = covariance @ pull @ whole[:-1, -1]
        left = whole[-1, -1] + (mean * (mean @ whole[:-1, :-1] - 2 * whole[-1, :-1])).sum(axis=-1)
        covariance += (_SLOPE_ERROR * mean[..., None]) ** 2 * unit
        return _Slopes(mean, covariance, left.clip(1e-3 * whole[-1, -1]))


def _densities(effects: np.ndarray, slopes: _Slopes) -> np.ndarray:
    """The log density of the node's `effects`, without an arc and with one as large as they are."""
    total, through, unit = effects[:, -1], effects[:, :-1], np.eye(len(effects))
    direct = total - slopes.mean @ through.T
    spread = through @ slopes.covariance @ through.T + slopes.left[..., None, None] * unit
    slab = max(total @ total / len(total), slopes.left[0, 0])
    spread = np.array([spread, spread + slab * unit])
    squares = (direct * np.linalg.solve(spread, direct[None, ..., None])[..., 0]).sum(axis=-1)
    return logsumexp(-(squares + np.linalg.slogdet(spread)[1]) / 2, axis=-1)
