"""Neighbours that may only stand in for a parent that the search did not see."""

from __future__ import annotations

import numpy as np

from knockdag.learners.augmented.partial import PartialTests

_IDLE = 2.0  # A t statistic below which a neighbour adds nothing.


def stand_ins(
    correlation: np.ndarray,
    tests: PartialTests,
    node: int,
    neighbours: np.ndarray,
    below: np.ndarray,
) -> np.ndarray:
    """Mark each neighbour that says nothing about the node once a rival is given, which does.

    A common child can cancel a parent's dependence given all others, and its relatives then look
    like parents. `below` holds the node and its known descendants, which are no rivals.
    """
    nnodes = len(tests.indicated)
    rivals = np.ones(nnodes, bool)
    rivals[below] = rivals[neighbours] = False
    clear = tests.critical / np.sqrt(tests.df)
    idle = clear if tests.exact else _IDLE / np.sqrt(tests.df)
    marked = np.zeros(len(neighbours), bool)
    for place, neighbour in enumerate(neighbours.tolist()):
        others = np.delete(neighbours, place)
        # A neighbour without an indicator may be a child, so the test is also made without these.
        for given in (others, others[tests.indicated[others]]):
            ends, across = [node, neighbour], correlation[given, :nnodes]
            slopes = np.linalg.solve(across[:, given], across)
            rest = correlation[ends, :nnodes] - slopes[:, ends].T @ across
            sd = np.sqrt(np.maximum(1 - (slopes * across).sum(axis=0), 1e-200))
            between = rest[0, neighbour] / sd[ends].prod()
            with_node, with_neighbour = rest[:, rivals] / sd[ends, None] / sd[rivals]
            left = _partial(between, with_node, with_neighbour)
            marked[place] |= (
                (left < idle) & (_partial(with_node, between, with_neighbour) > clear)
            ).any()
    return marked


def _partial(direct: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The size of a correlation given a third variable, with which the two have these."""
    return abs(direct - first * second) / np.sqrt(
        np.maximum((1 - first**2) * (1 - second**2), 1e-200)
    )
