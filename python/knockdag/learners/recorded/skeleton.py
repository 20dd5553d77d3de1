"""The edges that the rows show, with the order in which the nodes are regressed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from knockdag.contrasts import critical_z
from knockdag.learners.recorded.means import Means, student_inflation
from knockdag.support.strips import strips

MOST_PARENTS = 100
LEVEL = 0.05  # The chance of any false parent in the search, which `alpha` does not change.
_LEAST_OWN_NOISE = 0.1


class Precision(NamedTuple):
    """The matrix `local - shared.T @ shared`. The hidden states would make it dense."""

    local: sparse.csr_array
    shared: np.ndarray


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Each node's regression within regimes on the nodes before it, in the scale of the means."""

    rank: np.ndarray
    source: np.ndarray
    target: np.ndarray
    slope: np.ndarray
    variance: np.ndarray
    margin: np.ndarray  # What turning each edge round would cost; NaN for a weak edge.
    noise: np.ndarray
    states: np.ndarray  # Hidden states × nodes: their loadings, which the regressions leave out.
    covered: np.ndarray  # A mask of the nodes among which edges were sought.
    df: float = 0.0
    least_z: float = np.inf  # A slope with a smaller z-score makes no edge.
    stopped_early: bool = False
    most_parents: int = MOST_PARENTS
    covered_share: float = 1.0  # Of the pairs of nodes that moved, those with both ends covered.

    @classmethod
    def empty(cls, means: Means) -> Skeleton:
        nothing, numbers = np.zeros(0, dtype=np.intp), np.zeros(0)
        states = np.zeros((0, means.nmeasured))
        rank, every = rank_by_changes(means), np.ones(means.nmeasured, dtype=bool)
        return cls(rank, nothing, nothing, numbers, numbers, numbers, means.noise, states, every)

    @cached_property
    def z(self) -> np.ndarray:
        """The normal scores of the slopes' t statistics."""
        squares = self.slope**2 / self.variance * student_inflation(self.df + 1)
        return np.sqrt((self.df - 1) * np.log1p(squares / (self.df + 1)))

    @cached_property
    def slopes(self) -> sparse.csr_array:
        return sparse.csr_array((self.slope, (self.source, self.target)), (len(self.rank),) * 2)

    @cached_property
    def whitening(self) -> sparse.csr_array:
        """A row times this is what the slopes leave of it."""
        return sparse.csr_array(sparse.eye_array(len(self.rank)) - self.slopes)

    @cached_property
    def is_weakest_side(self) -> np.ndarray:
        """The edges whose two ends both have stronger edges to some third node."""
        ends = np.append(self.source, self.target), np.append(self.target, self.source)
        strength = sparse.csr_array((np.tile(self.z, 2), ends), (len(self.rank),) * 2)
        both = strength[self.source].minimum(strength[self.target])
        return both.max(axis=1).toarray() > self.z if len(self.z) else np.zeros(0, dtype=bool)

    @cached_property
    def state_noise(self) -> np.ndarray:
        """The variance that the hidden states add to what the slopes leave of each node."""
        return ((self.states @ self.whitening) ** 2).sum(axis=0)

    def precision(self, *, independent: bool = False) -> Precision:
        """The inverse of the covariance of a row that these regressions imply.

        With `independent`, what the hidden states add to each node counts as its own noise.
        """
        direct = self.state_noise
        # Estimated loadings can take all of a node's noise (a Heywood case).
        noise = np.maximum(self.noise + independent * direct, _LEAST_OWN_NOISE * direct)
        root = self.whitening * noise**-0.5
        local = sparse.csr_array(root @ root.T)
        if independent or not len(self.states):
            return Precision(local, self.states[:0])
        shared = self.states @ local
        inner = linalg.cholesky(np.eye(len(shared)) + shared @ self.states.T, lower=True)
        return Precision(local, linalg.solve_triangular(inner, shared, lower=True))


def rank_by_changes(means: Means, tie_break: np.ndarray | None = None) -> np.ndarray:
    """A first order: by how many targets change a node, less how many nodes it changes."""
    nnodes, critical = len(means.index), critical_z(LEVEL, means.shift.size) ** 2
    repeats = np.bincount(means.own_node, minlength=nnodes).clip(1)
    shares = np.bincount(means.own_unit, 1 / repeats[means.own_node], means.nunits)
    (depth, total), changed = np.zeros((2, means.nmeasured)), np.zeros(means.nunits)
    for some in strips(means.nunits, means.nmeasured):
        squares = means.z[some] ** 2
        own = means.is_read & (means.own_node >= some.start) & (means.own_node < some.stop)
        squares[means.own_node[own] - some.start, means.own_unit[own]] = 0
        votes = 1 / (1 + np.square(np.square(critical / squares.clip(1))))
        depth[some], total[some] = votes @ shares, squares.sum(axis=1)
        changed += votes.sum(axis=0)
    effects = np.bincount(means.own_node, changed[means.own_unit], nnodes)
    depth -= (effects / repeats)[: means.nmeasured]
    ties = total if tie_break is None else tie_break
    return np.argsort(np.lexsort((ties.round(9), depth.round(1))))
