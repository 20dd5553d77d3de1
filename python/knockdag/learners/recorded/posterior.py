"""What the fit of the model leaves: each pair's odds and effect, and the estimated priors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse, special

from knockdag.learners.priors import among, pair_keys
from knockdag.learners.recorded.attenuation import Attenuation
from knockdag.learners.recorded.edge_types import EdgeTypes
from knockdag.learners.recorded.hyperparameters import Slab
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.skeleton import Skeleton
from knockdag.support.strips import strips

if TYPE_CHECKING:
    from knockdag.learners.recorded.confounding import Confounding


class WeighedPairs(NamedTuple):
    """Columns. `score` and `information` are the means' likelihood for the effect.

    For an arc, `overlap` is how much of a shift of its source looks like one of its target.
    """

    source: np.ndarray
    target: np.ndarray
    chosen: np.ndarray
    log_odds: np.ndarray
    given_bayes: np.ndarray
    slab_bayes: np.ndarray
    effect: np.ndarray
    variance: np.ndarray
    overlap: np.ndarray
    score: np.ndarray
    information: np.ndarray

    @property
    def probability(self) -> np.ndarray:
        return special.expit(self.log_odds)

    def take(self, entries: np.ndarray) -> WeighedPairs:
        return WeighedPairs(*(column[entries] for column in self))

    def find(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The place of each pair, or -1."""
        return places(pair_keys(source, target), pair_keys(self.source, self.target))


class PairLikelihoods(NamedTuple):
    """The means' likelihood for any pair. Of a source that nothing moved they say nothing."""

    table: np.ndarray  # Measured nodes × sources that moved × (score, information).
    column: np.ndarray  # Of each source, or -1.
    background: np.ndarray  # For each measured node, the variance of a slope that is no arc.

    @property
    def nnodes(self) -> int:
        return len(self.table)

    def clear_share(self, information: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The share of a score and its information that the background leaves for an arc."""
        return 1 / (1 + information * self.background[target])

    def of(self, source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        told = (self.column[source] >= 0) & (target < len(self.table))
        found = np.zeros((len(source), 2), self.table.dtype)
        found[told] = self.table[target[told], self.column[source[told]]]
        return found[:, 0], found[:, 1]


@dataclass(frozen=True, eq=False)
class Posterior:
    """The nodes are those of `means.index` and then the programs; the unit is `means.scale`."""

    means: Means
    skeleton: Skeleton
    pairs: WeighedPairs  # Every edge both ways, and any other pair with more than slight odds.
    off_targets: WeighedPairs  # The sources are units.
    edges: EdgeTypes
    confounding: Confounding
    attenuation: Attenuation
    is_exact: np.ndarray  # For each of `pairs`: its effect is the slope of its edge.
    is_vouched: np.ndarray  # Those exact pairs whose slopes no measurement noise has blurred.
    may_pass_unseen: np.ndarray  # For each of `pairs`: a route too weak to show could carry it.
    slab: Slab
    base_odds: np.ndarray  # For each source: the prior log-odds of an arc that shows no edge.
    unseen_share: np.ndarray  # Of each source's arcs, those that show no edge.
    likelihoods: PairLikelihoods
    shift: sparse.csr_array  # Nodes × units: the fitted true shifts.
    residual: np.ndarray  # Measured nodes × units.
    own_variance: np.ndarray  # For each of `means.own_node`, as is `dead`.
    dead: np.ndarray
    silent: np.ndarray  # The targets whose recorded level does not show what was done to them.
    program_targets: np.ndarray  # How many targets clearly start each program.
    run_effect: np.ndarray
    is_responsive: np.ndarray  # The measured nodes that most targets move beyond what edges carry.
    lack_of_fit: float
    converged: bool

    @property
    def nnodes(self) -> int:
        return self.shift.shape[0]

    @property
    def nprograms(self) -> int:
        return self.nnodes - len(self.means.index)

    @cached_property
    def own_shift(self) -> np.ndarray:
        """For each of `means.own_node`."""
        node, unit = self.means.own_node, self.means.own_unit
        return self.shift[node, unit] if len(node) else np.zeros(0)

    @cached_property
    def has_clean_unit(self) -> np.ndarray:
        """The nodes that some unit targets without seeming to hit another."""
        hits, means = self.off_targets, self.means
        clean = ~np.isin(means.own_unit, hits.source[hits.probability > 0.5])
        return np.bincount(means.own_node, clean, self.nnodes) > 0

    @cached_property
    def is_hit(self) -> np.ndarray:
        """For each of `pairs`: a unit that targets its source seems to hit its target too."""
        hits, means = self.off_targets.take(self.off_targets.chosen), self.means
        own, struck = (
            sparse.csr_array((np.ones(len(unit)), (unit, node)), (means.nunits, self.nnodes))
            for unit, node in ((means.own_unit, means.own_node), hits[:2])
        )
        ends = np.column_stack((own.T @ struck).nonzero())
        return among(self.pairs.source, self.pairs.target, ends)

    @cached_property
    def on_program(self) -> np.ndarray:
        """The nodes that a program moves directly."""
        pairs = self.pairs
        moved = pairs.target[pairs.chosen & (pairs.source >= len(self.means.index))]
        return np.bincount(moved, minlength=self.nnodes) > 0

    @cached_property
    def levels(self) -> np.ndarray:
        """Programs × units."""
        return self.shift[len(self.means.index) :].toarray()

    def innovations(self) -> Iterator[tuple[slice, np.ndarray]]:
        """What the edges leave of the residuals, for a few nodes at a time."""
        whitening = sparse.csr_array(self.skeleton.whitening.T)
        for nodes in strips(self.means.nunits, self.means.nmeasured):
            yield nodes, whitening[nodes] @ self.residual

    @cached_property
    def edge_of(self) -> np.ndarray:
        """For each of `pairs`, the place of its edge in the skeleton, either way round, or -1."""
        edges = pair_keys(self.skeleton.source, self.skeleton.target)
        ends = self.pairs.source, self.pairs.target
        return np.maximum(places(pair_keys(*ends), edges), places(pair_keys(*ends[::-1]), edges))


def places(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The place of each key among the known ones, or -1."""
    order = np.argsort(known)
    place = np.append(order, -1)[np.searchsorted(known[order], keys)]
    return np.where(np.append(known, -1)[place] == keys, place, -1)
