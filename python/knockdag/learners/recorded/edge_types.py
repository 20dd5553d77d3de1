"""How far correlation is borne out: the prior on what each skeleton edge stands for.

An edge is chance, or an association without an arc, or an arc. The arc's effect is the edge's
slope (`exact`), or has only its sign (`along`), or runs the other way (`against`). The shares of
these are learned from the edges that the means could check, and from nothing else.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.skeleton import Skeleton

# The log-odds that a real edge is an arc: a level, a slope on the log of its partial correlation,
# and a discount if it has another explanation. The last row stands for a screen in which nothing
# is hidden.
_LINES = np.array([*itertools.product(range(-6, 7), [0, 1.5, 3, 6], [0, -2, -4]), (12, 0, 0)])
_TYPICAL_CORRELATION, _LEAST_RELIABILITY = 0.2, 0.02
# Among the arcs, the shares that are exact, along and against.
_SHARES = np.array(
    [
        [0.9998, 0.0001, 0.0001],
        [0.98, 0.015, 0.005],
        [0.83, 0.12, 0.05],
        [0.45, 0.43, 0.12],
        [0.04, 0.86, 0.1],
        [0.03, 0.55, 0.42],
    ]
)
_SUFFICIENT = 0.2  # The prior chance that nothing is hidden, and every real edge is an exact arc.
_MOST_CHECKS = 400
_DECISIVE = 15.0  # No one edge counts for more, as a log Bayes factor.


def _hyperprior() -> np.ndarray:
    """Sceptical: with nothing checked, an edge is more likely not an arc."""
    lines = np.exp(-np.abs(_LINES[:, 0] + 2) / 2.5 - _LINES[:, 1] / 3)
    lines[-1] = 0
    prior = np.outer(lines / lines.sum(), np.full(len(_SHARES), (1 - _SUFFICIENT) / len(_SHARES)))
    prior[-1, 0] = _SUFFICIENT
    return prior


class EdgeTypes(NamedTuple):
    """The prior chances of each edge's three kinds of arc, as edges × 3."""

    chances: np.ndarray
    real: np.ndarray  # The chance that the edge is not one of chance.
    nchecked: int
    arc_share: float  # The share of the real edges that are expected to be arcs.


def unchecked(real: np.ndarray) -> EdgeTypes:
    """As if nothing were hidden."""
    return EdgeTypes(np.outer(real * special.expit(_LINES[-1, 0]), _SHARES[0]), real, 0, 1.0)


def chance_of_being_real(skeleton: Skeleton) -> np.ndarray:
    """The two-groups model: z is normal in most pairs, and gamma in the real edges."""
    z, npairs = skeleton.z, special.comb(skeleton.covered.sum(), 2)
    by_chance = np.log(2 * npairs / np.sqrt(2 * np.pi) + 1e-9) - z**2 / 2
    real = special.expit(-by_chance - 3)
    for _ in range(5 if len(z) else 0):
        count = real.sum()
        size = (real @ z + 10) / (count + 1)
        shape = max(size**2 * (count + 2) / (real @ (z - size) ** 2 + 2 * size**2), 1)
        rate = shape / size
        gamma = shape * np.log(rate * z) - rate * z - special.gammaln(shape) - np.log(z)
        density = np.logaddexp(gamma + np.log(0.8), np.log(0.2 / size) - z / size)
        real = special.expit(np.log(count + 0.5) + density - by_chance)
    return real


def reliabilities(means: Means, skeleton: Skeleton) -> np.ndarray:
    """The share of each node's variance that neither counting nor a hidden state accounts for."""
    counting = means.shifts.fit.noise.poisson
    own = 1 - counting - (skeleton.states**2).sum(axis=0) / means.noise
    # A rare count cannot show its own share, and varies at least half as much as common ones do.
    usual = np.median((own * means.noise)[counting <= np.quantile(counting, 0.25)])
    own = np.maximum(own, usual / 2 / means.noise).clip(_LEAST_RELIABILITY, 1)
    return np.where(counting > 0, own, 1)


def learn_edge_types(
    skeleton: Skeleton,
    real: np.ndarray,
    reliability: np.ndarray,
    redundant: np.ndarray,
    bayes: np.ndarray,
    attenuated: float,
) -> EdgeTypes:
    """`bayes` is the means' log Bayes factor for each kind of arc, as edges × 3.

    `redundant` marks the edges that a common cause or a mediator, measured with noise, would give,
    and `attenuated` is the chance of such noise. Correlations are corrected for `reliability`.
    """
    correlation = skeleton.z / np.sqrt(skeleton.z**2 + skeleton.df)
    correlation /= np.sqrt(reliability[skeleton.source] * reliability[skeleton.target])
    strength = np.log(correlation.clip(max=1) / _TYPICAL_CORRELATION)
    arc_chance = special.expit(np.column_stack([strength**0, strength, redundant]) @ _LINES.T)
    posterior = _hyperprior()
    posterior[_LINES[:, 2] == 0] *= 1 - attenuated + 1e-9
    checked = np.flatnonzero(np.abs(bayes).max(axis=1, initial=0) > 1)
    used = checked[np.argsort(strength[checked])][:: len(checked) // _MOST_CHECKS + 1]
    # Every kind of arc is scaled alike, so that the cap keeps the odds between them.
    excess = (bayes[used].max(axis=1, keepdims=True, initial=0) - _DECISIVE).clip(0)
    factors = np.exp(bayes[used] - excess) @ _SHARES.T
    arc = (real[used, None] * arc_chance[used])[:, :, None]
    terms = 1 - arc + arc * factors[:, None, :]
    # Logarithms are slow, and a product of this many terms is far from overflowing.
    groups = (terms[first : first + 16] for first in range(0, len(terms), 16))
    likelihood = sum((np.log(group.prod(axis=0)) for group in groups), np.zeros(posterior.shape))
    likelihood[posterior == 0] = -np.inf
    posterior *= np.exp(likelihood - likelihood.max())
    chances = real[:, None] * (arc_chance @ (posterior / posterior.sum() @ _SHARES))
    nchecked = int(np.count_nonzero(real[checked] > 0.5))
    return EdgeTypes(chances, real, nchecked, float(chances.sum() / max(real.sum(), 1e-9)))
