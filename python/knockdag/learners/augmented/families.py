"""Regressions of a node on its candidate parents."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag.learners.augmented.joint import Joint

_LEAST_DF = 10
_LEAST_EIGENVALUE = 1e-14


class Fit(NamedTuple):
    weights: np.ndarray  # In standard deviations; 0 for a candidate that was not chosen.
    stderr: np.ndarray
    df: float

    @property
    def statistic(self) -> np.ndarray:
        return abs(self.weights) / self.stderr

    def take(self, chosen: np.ndarray) -> Fit:
        return Fit(self.weights[chosen], self.stderr[chosen], self.df)


class Family:
    """A node and some other variables, free of the interventions on that node."""

    def __init__(self, joint: Joint, node: int, candidates: np.ndarray, df: float) -> None:
        members, own = np.append(candidates, node), joint.indicator_of(node)
        self._df = df + len(joint.sd) - 1
        self._scatter = joint.correlation[members[:, None], members]
        if not len(own):
            return
        if joint.columns is not None and joint.untouched is not None:
            # These rows follow the node's own equation, whatever the intervention does.
            rows = joint.columns[members].compress(joint.untouched[own[0] - len(joint.nodes)], 1)
            if rows.shape[1] > len(members) + _LEAST_DF:
                rows -= rows.mean(axis=1, keepdims=True)
                scatter = rows @ rows.T / rows.shape[1]
                if np.linalg.eigvalsh(scatter)[0] > _LEAST_EIGENVALUE:
                    self._scatter, self._df = scatter, rows.shape[1] - 1
                    return
        with_indicator = joint.correlation[own[0], members]
        self._scatter -= np.outer(with_indicator, with_indicator)
        self._df -= 1

    def fit(self, chosen: np.ndarray | None = None) -> Fit:
        """The regression on the candidates under a mask, or one for each row of masks."""
        if chosen is None:
            chosen = np.ones(len(self._scatter) - 1, bool)
        members = np.ones((*chosen.shape[:-1], len(self._scatter)), np.bool_)
        members[..., :-1] = chosen
        inside = members[..., :, None] & members[..., None, :]
        inverse = np.linalg.inv(np.where(inside, self._scatter, np.eye(len(self._scatter))))
        variance, df = 1 / inverse[..., -1, -1:], self._df + 1 - members.sum(axis=-1).max()
        weights = -inverse[..., :-1, -1] * variance
        spread = np.diagonal(inverse, axis1=-2, axis2=-1)[..., :-1] * variance - weights**2
        return Fit(weights, np.sqrt(np.maximum(spread, 1e-200) / df), df)
