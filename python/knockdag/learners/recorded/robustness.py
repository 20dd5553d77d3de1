"""Standard errors for links whose rows are far from normal, or whose slope varies by regime."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from knockdag.learners.recorded.candidates import Candidates
from knockdag.learners.recorded.problem import Problem

_FEWEST_GROUPS = 20
_FEWEST_ROWS = 100


def design_effects(problem: Problem, links: Candidates, within: np.ndarray) -> np.ndarray:
    """The factor, at least 1, by which each slope varies more than least squares supposes.

    It is the larger of two sandwich estimates: over rows and, given enough, over groups.
    """
    slopes, residuals, expected = _linear_forms(links, within, problem.scatter.df)
    squares, sums = problem.scatter.influence(residuals, slopes, links.target)
    ngroups = np.count_nonzero(sums, axis=1)
    by_group = np.einsum("lg,lg->l", sums, sums) * (ngroups >= _FEWEST_GROUPS)
    # A sum over groups is noisy, so it counts only beyond what chance would give.
    by_group /= 1 + 2 * np.sqrt(2 / ngroups.clip(1))
    factor = np.divide(
        np.maximum(squares, by_group), expected, np.ones(len(links)), where=expected > 0
    )
    return np.where(problem.scatter.df[links.target] >= _FEWEST_ROWS, factor.clip(1), 1)


def has_heavy_tails(problem: Problem) -> bool:
    """Whether some node's rows are clearly further from normal than a slope's error forgives."""
    moments = problem.shifts.screen.moments()
    weights = (moments.count - 3).clip(0) * (moments.variance > 0)
    excess = moments.kurtosis - 3 * (moments.count - 1) / (moments.count + 1)
    total = weights.sum(axis=0).clip(1)
    return bool(((weights * excess).sum(axis=0) / total > 0.5 + 5 * np.sqrt(24 / total)).any())


def _linear_forms(
    links: Candidates, within: np.ndarray, df: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
    """Each slope and each residual as weights on the nodes, and each slope's usual variance."""
    size, offsets = links.nmeasured, links.lists[0]
    cells, values = [np.zeros((2, 0), dtype=np.intp)], [np.zeros(0)]
    slope, variance = np.zeros((2, len(links)))
    for side in np.unique(links.sides[links.sides > 1]).tolist():
        nodes = np.flatnonzero(links.sides == side)
        blocks = within[links.starts[nodes, None] + np.arange(side**2)].reshape(-1, side, side)
        inverse = np.linalg.pinv(blocks[:, 1:, 1:], hermitian=True)
        places = offsets[nodes, None] + np.arange(side - 1)
        slope[places] = np.einsum("nab,nb->na", inverse, blocks[:, 0, 1:])
        rss = blocks[:, 0, 0] - np.einsum("na,na->n", slope[places], blocks[:, 0, 1:])
        variance[places] = np.einsum("naa,n->na", inverse, rss / df[nodes].clip(1))
        ends = np.broadcast_arrays(places[:, :, None], links.source[places][:, None, :])
        cells.append(np.reshape(ends, (2, -1)))
        values.append(inverse.ravel())
    slopes = sparse.csr_array((np.concatenate(values), np.hstack(cells)), (len(links), size))
    residuals = sparse.eye_array(size) - links.matrix(slope)[:size, :size].T
    return slopes.astype(np.float32), residuals.tocsr().astype(np.float32), variance
