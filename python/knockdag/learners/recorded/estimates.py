"""The effect of each pair, with its error, from the evidence that its probability rests on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.posterior import Posterior

_SURE_ENOUGH = 100.0  # A source's error may widen an interval, but not as far as 0.


class Estimates(NamedTuple):
    """Slopes in the scale of the means, if the pair is an arc. NaN where nothing is known."""

    slope: np.ndarray
    stderr: np.ndarray
    by_edge: np.ndarray  # The rows gave it, and not the means alone.


def from_means(score: np.ndarray, information: np.ndarray) -> Estimates:
    known = np.where(information > 1e-6, information, np.nan).astype(float)
    return Estimates(score / known, known**-0.5, np.zeros(len(known), dtype=bool))


def estimates_of(posterior: Posterior) -> Estimates:
    pairs, skeleton, edge = posterior.pairs, posterior.skeleton, posterior.edge_of
    slope, stderr, _ = from_means(pairs.score, pairs.information)
    # The fit's own error allows for lack of fit; that of the source's shifts is added to it.
    means = posterior.means
    moved = posterior.own_shift**2 * means.is_read
    sureness = np.bincount(
        means.own_node, moved / posterior.own_variance.clip(1e-100), posterior.nnodes
    )
    relative = np.where(sureness > 1, 1 / sureness.clip(_SURE_ENOUGH), 0)[pairs.source]
    stderr = np.sqrt(np.fmax(stderr**2, pairs.variance * pairs.chosen) + relative * slope**2)
    if not len(skeleton.slope):
        return Estimates(slope, stderr, edge >= 0)
    within, noise = skeleton.slope[edge], skeleton.noise
    against = pairs.source != skeleton.source[edge]
    turned = within * noise[skeleton.source[edge]]
    turned /= within * turned + noise[skeleton.target[edge]]
    within = np.where(against, turned, within)
    exact = posterior.is_exact & pairs.chosen
    means_tell = (np.abs(slope) > 2 * stderr) | (stderr < np.abs(within) / 3)
    by_edge = (edge >= 0) & ~means_tell
    by_edge |= against & (edge >= 0) & ~pairs.chosen & ~(stderr < np.abs(within) / 3)
    return Estimates(
        np.select([exact, by_edge], [pairs.effect, within], slope),
        np.select(
            [exact, by_edge], [pairs.variance**0.5, np.abs(within) / skeleton.z[edge]], stderr
        ),
        exact | by_edge,
    )


class Scales(NamedTuple):
    """Turns slopes into effects as users see them."""

    means: Means
    step: np.ndarray  # For each source: a usual shift, over which a curved scale is read.
    per_step: np.ndarray  # That shift in the source's own units.

    @classmethod
    def of(cls, posterior: Posterior) -> Scales:
        means, nnodes = posterior.means, posterior.nnodes
        shift = posterior.own_shift
        weight = np.abs(shift)
        total, direction = (
            np.bincount(means.own_node, weight * x, nnodes) for x in (shift, means.direction)
        )
        step = total / np.bincount(means.own_node, weight, nnodes).clip(1e-100)
        step = np.where(np.abs(step) > 1e-3, step, 1e-3)
        # An intervention on a node that was not measured moves it by one unit, by definition.
        per_step = np.where(direction > 0, 1.0, -1.0)
        measured = np.arange(means.nmeasured)
        per_step[measured] = means.on_users_scale(measured, step[measured])
        return cls(means, step, per_step)

    def effect(self, source: np.ndarray, target: np.ndarray, slope: np.ndarray) -> np.ndarray:
        target = target.clip(max=self.means.nmeasured - 1)
        return self.means.on_users_scale(target, slope * self.step[source]) / self.per_step[source]
