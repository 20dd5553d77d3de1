"""Edges that a hidden cause would give, as the edges around them show.

If m and j share a hidden cause, then j's regression takes m, and with it each parent of m at just
the slope that undoes the route through m. Among arcs that would be a coincidence.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from knockdag.learners.priors import pair_keys
from knockdag.learners.recorded.posterior import places
from knockdag.learners.recorded.skeleton import Skeleton

_TRIANGLE = 0.2  # The chance of an arc beside a route of two.
_DENSITY = 0.5  # Of such an arc's slope, in standard deviations.
_ROUGHNESS = 0.05  # The share by which other edges disturb a cancellation.
_OVERLOOKED = 0.05  # The chance that the search misses an edge that it could have shown.


class Confounding(NamedTuple):
    """Log Bayes factors against each edge as an arc, at least 0."""

    own: np.ndarray  # That its ends share a hidden cause.
    cancelling: np.ndarray  # That it only undoes the route through such an edge.


def confounding_bayes(skeleton: Skeleton, noise: np.ndarray) -> Confounding:
    """`noise` is each node's variance within regimes."""
    source, target, slope = skeleton.source, skeleton.target, skeleton.slope
    nedges, variance = len(slope), skeleton.variance
    if not nedges:
        return Confounding(np.zeros(0), np.zeros(0))
    ends = [
        sparse.csr_array((np.ones(nedges), (np.arange(nedges), end)), (nedges, len(noise)))
        for end in (target, source)
    ]
    first, second = (ends[0] @ ends[1].T).nonzero()
    parent, child = source[first], target[second]
    third = places(pair_keys(parent, child), pair_keys(source, target))
    route = slope[first] * slope[second]
    error = variance[third] + slope[first] ** 2 * variance[second]
    error += slope[second] ** 2 * variance[first] + (_ROUGHNESS * route) ** 2
    # The other routes of two steps may be undone by the same edge, or be real.
    every = np.bincount(third + 1, route)[third + 1]
    fit = sum(np.exp(-((slope[third] + undone) ** 2) / error / 2) for undone in (route, every))
    density = fit / 2 / np.sqrt(2 * np.pi * error * noise[parent] / noise[child])
    cancelled = np.log1p(density * (1 - _TRIANGLE) / _TRIANGLE / _DENSITY)
    z = np.abs(route) * np.sqrt(skeleton.df * noise[parent] / skeleton.noise[child] / 2)
    missed = np.log(special.ndtr(skeleton.least_z - z).clip(_OVERLOOKED))
    own = np.bincount(second, np.where(third >= 0, cancelled, missed), nedges).clip(0)
    cancelling = np.zeros(nedges + 1)
    np.maximum.at(cancelling, third, np.minimum(own[second], cancelled))
    return Confounding(own, cancelling[:-1])
