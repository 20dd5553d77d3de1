"""First guesses at the run effects. From below, one is found only after arcs have taken it up."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from knockdag.contrasts import critical_z
from knockdag.learners.recorded.background import MEDIAN_SQUARE
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.programs import LEAST_TARGETS
from knockdag.learners.recorded.skeleton import LEVEL, Skeleton

_AMPLE_MEANS, _ENOUGH_MEANS = 40, 1 << 22
_LOG_MEDIAN_ERROR = 2.33  # Of the log of a median of n squared normals, times the root of n.
_FEW_UNSEEN = 0.1


def first_run_effects(
    means: Means, skeleton: Skeleton, residual: np.ndarray, unseen_share: float
) -> tuple[float, np.ndarray]:
    """The run effect of all nodes, and what each *responsive* node has beyond it; 0 for the others.

    A responsive node is moved by most targets, each to its own degree, and no edges account for
    that. `residual` is what the edges, taken as arcs, leave of the means, and `unseen_share` is
    that of the arcs that would show no edge.
    """
    if not len(skeleton.slope):
        return 0.0, np.zeros(means.nmeasured)
    units = np.flatnonzero(~means.is_control)
    units = units[np.argsort(means.sampling[units], kind="stable")]
    units = units[: _ENOUGH_MEANS // means.nmeasured + 1]
    white = skeleton.whitening.T @ residual[:, units] / np.sqrt(skeleton.noise[:, None])
    excess = (white**2 / MEDIAN_SQUARE - means.sampling[units])[~means.constant]
    usual = max(float(np.median(excess)), 0.0) if excess.size >= _AMPLE_MEANS else 0.0
    if unseen_share > _FEW_UNSEEN:  # Any node far downstream would seem responsive.
        return usual, np.zeros(means.nmeasured)
    return usual, _beyond_usual(means, units, white, means.sampling[units] + usual)


def _beyond_usual(
    means: Means, units: np.ndarray, white: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    # One arc moves a node in all the doses and pools of its source, so each target has one vote.
    alone = np.flatnonzero(np.bincount(means.own_unit, minlength=means.nunits)[units] == 1)
    target_of = np.zeros(means.nunits, dtype=np.intp)
    target_of[means.own_unit] = means.own_node
    targets, target = np.unique(target_of[units[alone]], return_inverse=True)
    if len(targets) < LEAST_TARGETS:
        return np.zeros(len(white))
    weight = 1 / variance[alone]
    total = np.bincount(target, weight)
    shares = sparse.csr_array((weight / total[target], (alone, target)), (len(units), len(total)))
    pooled = white @ shares
    # What all targets share is the intercept's, and includes the error of the controls.
    pooled -= np.median(pooled, axis=1, keepdims=True)
    ratio = np.median(pooled**2 * total, axis=1) / MEDIAN_SQUARE
    # In real cells nodes differ in this by more than chance, so the null is an empirical one.
    low, middle = np.log(np.quantile(ratio[~means.constant], [0.16, 0.5]).clip(1e-100))
    spread = max(middle - low, _LOG_MEDIAN_ERROR / np.sqrt(len(targets)))
    stands_out = np.log(ratio.clip(1)) > max(middle, 0) + spread * critical_z(LEVEL, len(ratio))
    return stands_out * (ratio - 1) / np.median(total)
