"""Counts whose rows differ in depth, among too few variables to normalise by their total."""

from __future__ import annotations

import operator

import numpy as np

from knockdag.learners.recorded.problem import Problem
from knockdag.learners.recorded.shifts import CLEAR
from knockdag.screen import Chunk

_FEWEST_NODES, _MOST_NODES = 5, 200
_LEAST_SHARE = 0.6  # Of the pairs, which one depth must account for.


def pairs_due_to_depth(problem: Problem) -> np.ndarray:
    """The pairs that covary no more than depth makes every pair, as rows of (source, target).

    A depth adds to each covariance the same multiple of the product of the two means.
    """
    shifts, none = problem.shifts, np.zeros((0, 2), dtype=np.intp)
    nodes = np.flatnonzero(problem.scatter.pooled.diagonal() > 0)
    if not _FEWEST_NODES <= len(nodes) <= _MOST_NODES:
        return none
    moments, scatter = shifts.screen.moments(), problem.scatter.pooled[np.ix_(nodes, nodes)]
    df = (moments.count[:, nodes] - 1).clip(0) * ~problem.scatter.mixed[:, None]
    means = moments.mean[:, nodes] / shifts.unit[nodes] * np.sqrt(df)
    products, apart = means.T @ means, ~np.eye(len(nodes), dtype=bool)
    if means.min() < 0 or not products.all():
        return none
    expected = np.median((scatter / products)[apart]) * products
    squares = np.outer(scatter.diagonal(), scatter.diagonal()) + scatter**2
    stderr = np.sqrt(squares / df.sum(axis=0).mean())
    z = np.abs(scatter - expected) / stderr
    evident = np.median((expected / stderr)[apart]) > CLEAR
    if not evident or (z[apart] < CLEAR).mean() < _LEAST_SHARE:
        return none
    if not shifts.screen.reduce_rows(_are_counts, operator.and_):
        return none
    return nodes[np.argwhere(apart & (z**2 < 2 * problem.price()))]


def _are_counts(chunk: Chunk) -> bool:
    return not (np.floor(np.abs(chunk.values)) != chunk.values)[~np.isnan(chunk.values)].any()
