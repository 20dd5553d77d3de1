"""Hidden states that act on many nodes at once, such as cell types or the cell cycle.

Left in the scatter, one of them joins all its nodes by edges. It is taken out where its loadings
are fewer parameters than the edges that they replace.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from knockdag.support.strips import strips

_MOST_STATES = 16
_MOST_ALTERNATIONS, _FACTOR_STEPS = 16, 8
_SETTLED = 0.98  # The share of the edges that two more alternations leave, once they do little.
_HOPELESS = 1.1  # A share of the edges to beat, beyond which no more alternations are tried.
_LEAST_UNIQUENESS = 0.2  # A state that is more of one node than this leaves is that node.
_LOADING_COST = 0.4  # At most, in edges, which also pay for being chosen among all pairs.
_LEAST_SAVING = 2.5  # In loadings for each node: with fewer edges to spare, no state is tried.

# From loadings to each node's slopes on earlier nodes in what they leave, as sources × targets.
Regressions = Callable[[np.ndarray], sparse.csr_array]


class States(NamedTuple):
    loadings: np.ndarray  # States × nodes.
    nedges: int  # Of the graph that they leave.
    nplain: int  # The edges with no states.


class _Correlation(NamedTuple):
    """It is only ever multiplied by a few vectors, since a copy of it takes longer than that."""

    scatter: np.ndarray
    df: float
    loudest: np.ndarray  # The nodes, those that are most correlated with others first.

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors.T @ self.scatter).T / self.df

    def variances(self, weights: sparse.csr_array) -> np.ndarray:
        """Of the sums of nodes that have a row of weights each."""
        parts = (weights[some] for some in strips(*weights.shape))
        sums = [part.multiply(part @ self.scatter).sum(axis=1) for part in parts]
        return np.concatenate(sums) / self.df

    def first_basis(self, count: int) -> np.ndarray:
        return np.equal.outer(np.arange(len(self.scatter)), self.loudest[:count]).astype(float)


def hidden_states(
    scatter: np.ndarray,
    regress: Regressions,
    df: float,
    penalty: float,
    guess: np.ndarray | None = None,
) -> States:
    """Those for which `scatter / df - loadings.T @ loadings` has a sparse graph.

    The scatter is that of standardised nodes. A loading costs the logarithm of `df`, as in the BIC,
    where an edge costs `penalty`. For as many states as a `guess` at the loadings has, the search
    starts from the slopes that it leaves.
    """
    nnodes = len(scatter)
    none = np.zeros((0, nnodes))
    nplain = regress(none).nnz
    best, least, nstates = States(none, nplain, nplain), float(nplain), 1
    correlation = _Correlation(scatter, df, np.argsort(-np.einsum("ij,ij->i", scatter, scatter)))
    worse, each = 0, min(np.log(df) / penalty, _LOADING_COST) * nnodes
    # Few rows show no more edges for two states than for one, so the edges fall only at the last.
    expected = _count_spikes(correlation) if df < nnodes and least > _LEAST_SAVING * each else 0
    while nstates <= min(_MOST_STATES, nnodes // 5) and (worse < 2 or nstates <= expected):
        cost = each * nstates
        if cost + _LEAST_SAVING * each * (nstates > expected) > least:
            break
        start = sparse.csr_array(scatter.shape)
        if guess is not None and len(guess) == nstates:
            start = regress(guess)
        loadings, nedges = _alternate(correlation, regress, start, nstates, least)
        worse = 0 if cost + nedges < least else worse + 1
        if not worse:
            best, least = States(loadings, nedges, nplain), cost + nedges
        step = (nstates + 1) // 2
        nstates += min(step, expected - nstates) if nstates < expected else step
    return best


def _count_spikes(correlation: _Correlation) -> int:
    """The leading eigenvalues that are over twice the greatest that chance would give."""
    scatter, df = correlation.scatter, correlation.df
    basis = correlation.first_basis(2 * _MOST_STATES)
    for _ in range(4):
        basis = np.linalg.qr(correlation.times(basis))[0]
    values = np.linalg.eigvalsh(basis.T @ correlation.times(basis))[::-1]
    # What the stronger ones leave of the variance sets the level of chance for each.
    left = 1 - (values.cumsum() - values) * df / scatter.trace()
    return int(np.cumprod(values > 2 * left * (1 + np.sqrt(len(scatter) / df)) ** 2).sum())


def _alternate(
    correlation: _Correlation,
    regress: Regressions,
    slopes: sparse.csr_array,
    nstates: int,
    to_beat: float,
) -> tuple[np.ndarray, int]:
    """Factor analysis of what the slopes leave, in turn with slopes on what the factors leave."""
    identity, nedges = sparse.eye_array(slopes.shape[0]), [np.inf] * 2
    for _ in range(_MOST_ALTERNATIONS):
        whitening = sparse.csr_array((identity - slopes).T)
        direct = _factors(correlation, whitening, nstates)
        loadings = spsolve(whitening, direct).reshape(direct.shape).T
        slopes = regress(loadings)
        if slopes.nnz >= min(_HOPELESS * to_beat, _SETTLED * nedges[-2]):
            break
        nedges.append(slopes.nnz)
    return loadings, slopes.nnz


def _factors(correlation: _Correlation, whitening: sparse.csr_array, nstates: int) -> np.ndarray:
    """Maximum-likelihood loadings of what `whitening` makes of the nodes, as nodes × states.

    What they leave is positive definite.
    """
    variance, transposed = correlation.variances(whitening).clip(1e-100), whitening.T

    def covariance_times(vectors: np.ndarray) -> np.ndarray:
        return whitening @ correlation.times(transposed @ vectors)

    uniqueness = variance
    product = covariance_times(correlation.first_basis(2 * nstates + 4))
    product = covariance_times(product / variance[:, None])
    for _ in range(_FACTOR_STEPS):
        root = np.sqrt(uniqueness)[:, None]
        basis = np.linalg.qr(product / root)[0]
        product = covariance_times(basis / root)
        values, vectors = np.linalg.eigh((basis / root).T @ product)
        # Nyström's form. With `basis` for `product`, an inexact vector could take too much.
        values = values[-nstates:].clip(1)
        factors = product @ vectors[:, -nstates:] * (np.sqrt(values - 1) / values)
        uniqueness = (variance - (factors**2).sum(axis=1)).clip(_LEAST_UNIQUENESS * variance)
    return factors
