"""What the screen says of its arcs, guides and noise at large, estimated between the sweeps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_PRIOR_ARCS = 3.0  # The weight of the first guess at the sizes of effects.
_WIDE_SHARE = 0.1


class Slab(NamedTuple):
    """The sizes of effects: normal about `size` or `-size`, or now and then wide about 0."""

    size: float = 0.5
    spread: float = 0.3
    wide: float = 2.0
    positive_share: float = 0.5
    wide_share: float = _WIDE_SHARE


def fit_slab(effect: np.ndarray, variance: np.ndarray, probability: np.ndarray) -> Slab:
    first = Slab()
    sizes = np.append(np.abs(effect), first.size + first.spread * np.array([-1, 0, 1]))
    weights = np.append(probability, np.full(3, _PRIOR_ARCS / 3))
    low, size, high = np.quantile(sizes, [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf")
    doubt = probability @ variance.clip(max=size**2) / weights.sum()
    spread = np.clip(np.sqrt(((high - low) / 2) ** 2 + doubt), size / 4, size)
    wide = max(2 * np.sqrt(weights @ sizes**2 / weights.sum()), 2 * size)
    positive = (probability @ (effect > 0) + _PRIOR_ARCS) / (probability.sum() + 2 * _PRIOR_ARCS)
    return Slab(float(size), float(spread), float(wide), float(positive))


def propensities(count: np.ndarray, exposure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each source's rate of arcs over the mean rate, as the two sides of a gamma posterior.

    Where sources do not differ it is 1; where a few hubs have all the arcs, each speaks for itself.
    """
    expected = exposure * count.sum() / max(exposure.sum(), 1e-9)
    excess = ((count - expected) ** 2 - count).sum() / (expected @ expected + 1)
    shape = 1 / np.clip(excess, 0.01, 5)
    return count + shape, expected + shape


def shrunk_variances(
    current: np.ndarray, score: np.ndarray, information: np.ndarray, apart: np.ndarray
) -> np.ndarray:
    """One step of Fisher scoring for a variance of each node, drawn towards that of all nodes.

    The nodes that are `apart` are not drawn down.
    """
    told = information > 0
    if not told.any():
        return current
    estimate, error = current[told] + score[told] / information[told], 1 / information[told]
    centre, spread = np.median(estimate), 0.0
    for _ in range(4):
        weights = 1 / (error + spread)
        centre = weights @ estimate / weights.sum()
        spread = max(weights @ ((estimate - centre) ** 2 - error) / weights.sum(), 0.0)
    shrunk = np.full(len(current), centre)
    shrunk[told] += (estimate - centre) * spread / (spread + error)
    shrunk[told & apart] = np.maximum(shrunk[told], estimate)[apart[told]]
    return shrunk.clip(0)


class Strengths(NamedTuple):
    """How far guides move their targets in the intended direction, and the share that do not."""

    mean: float
    variance: float
    dead_share: float

    @property
    def size(self) -> float:
        return float(np.sqrt(self.mean**2 + self.variance))


def fit_strengths(
    step: np.ndarray, variance: np.ndarray, dead: np.ndarray, first_size: float
) -> Strengths:
    """`step` and `variance` are the posterior moments of each guide's, dead or not."""
    alive = (1 - dead).sum() + 0.5
    mean = (step.sum() + 0.5 * first_size) / alive
    squares = (step @ step + variance.sum() + first_size**2) / alive
    spread = max(squares - mean**2, mean**2 / 100)
    return Strengths(mean, spread, float((dead.sum() + 0.5) / (len(dead) + 5)))
