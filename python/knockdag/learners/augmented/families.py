"""Regressions of a node on its candidate parents."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag.learners.augmented.joint import Joint

_LEAST_DF = 10


class Fit(NamedTuple):
    weights: np.ndarray  # In standard deviations.
    stderr: np.ndarray
    df: float


class Family:
    """A node and its candidate parents, free of the interventions on that node."""

    def __init__(self, joint: Joint, node: int, candidates: np.ndarray, df: float) -> None:
        members = np.append(candidates, node)
        own = np.flatnonzero(joint.targets == node)
        self._df = df + len(joint.sd) - 1
        self._scatter = joint.correlation[np.ix_(members, members)]
        if not len(own):
            return
        if joint.columns is not None and joint.untouched is not None:
            # These rows follow the node's own equation, whatever the intervention does.
            rows = joint.columns[members].compress(joint.untouched[own[0]], axis=1)
            if rows.shape[1] > len(members) + _LEAST_DF:
                rows -= rows.mean(axis=1, keepdims=True)
                scatter = rows @ rows.T / rows.shape[1]
                if np.linalg.eigvalsh(scatter)[0] > 1e-14:
                    self._scatter, self._df = scatter, rows.shape[1] - 1
                    return
        with_indicator = joint.correlation[len(joint.nodes) + own[0], members]
        self._scatter -= np.outer(with_indicator, with_indicator)
        self._df -= 1

    def fit(self, chosen: np.ndarray) -> Fit:
        """The regression on the candidates under this mask."""
        members = np.append(chosen, True)
        inverse = np.linalg.inv(self._scatter[np.ix_(members, members)])
        variance, df = 1 / inverse[-1, -1], self._df - chosen.sum()
        weights = -inverse[:-1, -1] * variance
        spread = np.maximum(inverse.diagonal()[:-1] * variance - weights**2, 1e-300)
        return Fit(weights, np.sqrt(spread / df), df)
