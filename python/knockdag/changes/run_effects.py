"""Widen the errors of comparisons by the variation between runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag.changes.pairing import Pairings
from knockdag.changes.runs import RunScreen
from knockdag.screen import Screen


class RunEffects(NamedTuple):
    """For comparisons × nodes: the difference due to trend, the variance that runs add, and the
    variance of that estimate. `weight` is the number of single runs' variances in a comparison."""

    offset: np.ndarray | float
    variance: np.ndarray
    doubt: np.ndarray | float
    weight: np.ndarray

    def capped(self, z: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """|z| of a ratio to an error of this total variance, part of which is only estimated."""
        if not np.any(self.doubt):
            return z
        with np.errstate(divide="ignore", invalid="ignore"):
            df = np.clip(np.nan_to_num(2 * variance**2 / self.doubt, nan=np.inf), 1, 1e9)
        return np.minimum(_student_z(z, df), z)


def _student_z(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Wallace's approximation of the normal score of Student's t, which has no underflow."""
    return np.sqrt(df * np.log1p(t * t / df)) * (8 * df + 1) / (8 * df + 3)


def run_effects(screen: Screen, pairings: Pairings) -> RunEffects | None:
    """None if the runs of this screen do not vary."""
    if not isinstance(screen, RunScreen) or screen.variation is None:
        if screen.run_variance is None or not screen.run_variance.any():
            return None
        share = np.ones(len(screen)) if screen.runs is None else 1 / np.maximum(screen.runs, 1)
        weight = pairings.mean(share[pairings.first] + share[pairings.second])[:, None]
        return RunEffects(0.0, weight * screen.run_variance, 0.0, weight)
    used, pairs = pairings.compacted()
    groups, varied = screen.groups, screen.variation
    of_group = screen.log.weights([groups[at] for at in used])
    share = (of_group * of_group).sum(axis=1)
    weight = pairs.mean(share[pairs.first] + share[pairs.second])[:, None]
    offset, of_trend = np.zeros((2, 1, 1))
    if varied.trend is not None:
        gaps = (of_group[pairs.second] - of_group[pairs.first]).toarray()
        offset, of_trend = varied.trend.between(pairs.mean(gaps))
        if screen.log.cells is not None:
            # A chance does not wander by the same amount in every regime, as a level does.
            of_trend = of_trend + screen.log.cells.discrete * offset**2
    doubt = 2 * (weight * varied.mean_square + of_trend) ** 2 / varied.df
    return RunEffects(offset, weight * varied.variance + of_trend, doubt, weight)
