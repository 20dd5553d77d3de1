"""Hidden states that act on many nodes at once, such as cell types or the cell cycle.

Left in the scatter, one of them joins all its nodes by edges. It is taken out where its loadings
are fewer parameters than the edges that they replace.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve

_MOST_STATES = 16
_MOST_ALTERNATIONS, _FACTOR_STEPS = 16, 8
_SETTLED = 0.98  # The share of the edges that two more alternations leave, once they do little.
_HOPELESS = 1.1  # A share of the edges to beat, beyond which no more alternations are tried.
_LEAST_UNIQUENESS = 0.2  # A state that is more of one node than this leaves is that node.
_LOADING_COST = 0.4  # At most, in edges, which also pay for being chosen among all pairs.
_LEAST_SAVING = 2.5  # In loadings for each node: with fewer edges to spare, no state is tried.

# Each node's slopes on earlier nodes under a correlation matrix, as sources × targets.
Regressions = Callable[[np.ndarray], sparse.csr_array]


def hidden_loadings(
    correlation: np.ndarray,
    regress: Regressions,
    df: float,
    penalty: float,
    guess: np.ndarray | None = None,
) -> np.ndarray:
    """States × nodes, such that `correlation - loadings.T @ loadings` has a sparse graph.

    A loading costs the logarithm of `df`, as in the BIC, where an edge costs `penalty`. For as
    many states as a `guess` at the loadings has, the search starts from the slopes that it leaves.
    """
    nnodes = len(correlation)
    best, least, nstates = np.zeros((0, nnodes)), float(regress(correlation).nnz), 1
    worse, each = 0, min(np.log(df) / penalty, _LOADING_COST) * nnodes
    # Few rows show no more edges for two states than for one, so the edges fall only at the last.
    expected = _count_spikes(correlation, df) if df < nnodes and least > _LEAST_SAVING * each else 0
    while nstates <= min(_MOST_STATES, nnodes // 5) and (worse < 2 or nstates <= expected):
        cost = each * nstates
        if cost + _LEAST_SAVING * each * (nstates > expected) > least:
            break
        start = sparse.csr_array(correlation.shape)
        if guess is not None and len(guess) == nstates:
            start = regress(correlation - guess.T @ guess)
        loadings, nedges = _alternate(correlation, regress, start, nstates, least)
        worse = 0 if cost + nedges < least else worse + 1
        if not worse:
            best, least = loadings, cost + nedges
        step = (nstates + 1) // 2
        nstates += min(step, expected - nstates) if nstates < expected else step
    return best


def _count_spikes(correlation: np.ndarray, df: float) -> int:
    """The leading eigenvalues that are over twice the greatest that chance would give."""
    basis = correlation[:, np.argsort(-np.abs(correlation).sum(axis=0))[: 2 * _MOST_STATES]]
    for _ in range(3):
        basis = linalg.qr(correlation @ basis, mode="economic")[0]
    values = linalg.eigvalsh(basis.T @ correlation @ basis)[::-1]
    # What the stronger ones leave of the variance sets the level of chance for each.
    left = 1 - (values.cumsum() - values) / correlation.trace()
    return int(np.cumprod(values > 2 * left * (1 + np.sqrt(len(correlation) / df)) ** 2).sum())


def _alternate(
    correlation: np.ndarray,
    regress: Regressions,
    slopes: sparse.csr_array,
    nstates: int,
    to_beat: float,
) -> tuple[np.ndarray, int]:
    """Factor analysis of what the slopes leave, in turn with slopes on what the factors leave."""
    identity, nedges = sparse.eye_array(len(correlation)), [np.inf] * 2
    for _ in range(_MOST_ALTERNATIONS):
        whitening = sparse.csc_array(identity - slopes)
        direct = _factors(whitening.T @ (whitening.T @ correlation).T, nstates)
        loadings = spsolve(whitening.T, direct).reshape(direct.shape).T
        slopes = regress(correlation - loadings.T @ loadings)
        if slopes.nnz >= min(_HOPELESS * to_beat, _SETTLED * nedges[-2]):
            break
        nedges.append(slopes.nnz)
    return loadings, slopes.nnz


def _factors(covariance: np.ndarray, nstates: int) -> np.ndarray:
    """Maximum-likelihood loadings, as nodes × states. What they leave is positive definite."""
    variance = covariance.diagonal().clip(1e-100)
    uniqueness = variance
    basis = covariance[:, np.argsort(-np.abs(covariance).sum(axis=0))[: 2 * nstates + 4]]
    for _ in range(_FACTOR_STEPS):
        root = np.sqrt(uniqueness)[:, None]
        basis = linalg.qr(covariance @ (basis / root) / root, mode="economic")[0]
        values, vectors = linalg.eigh((basis / root).T @ covariance @ (basis / root))
        factors = root * (basis @ vectors[:, -nstates:]) * np.sqrt((values[-nstates:] - 1).clip(0))
        uniqueness = (variance - (factors**2).sum(axis=1)).clip(_LEAST_UNIQUENESS * variance)
    return factors
