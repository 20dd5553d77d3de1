"""One fit of every node's equation by the core."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.learners.recorded.candidates import Candidates
from knockdag.learners.recorded.problem import Problem


class Role(IntEnum):
    """As in the core. A confounded link has no effect; a biased one has, but not its slope."""

    ABSENT = 0
    CAUSE = 1
    CONFOUNDED = 2
    BIASED_CAUSE = 3


class WithinEvidence(NamedTuple):
    """The links, their blocks of the scatter, and each one's prior variance of bias over noise."""

    links: Candidates
    blocks: np.ndarray
    df: np.ndarray
    bias_scale: np.ndarray


class BetweenEvidence(NamedTuple):
    """Nodes × regimes: the shifts less their noise, and each mean's worth in rows."""

    signal: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """The roles of the candidates and their estimates, standardised.

    `contrasts` has, for each candidate and role, minus twice a log-likelihood before its price.
    `effect` is what a candidate has, or would have as a cause. `information` is what the regimes
    know of it, in rows. `residuals` and `leverages` are those of the means, as nodes × regimes.
    """

    candidates: Candidates
    is_link: np.ndarray
    roles: np.ndarray
    contrasts: np.ndarray
    effect: np.ndarray
    stderr: np.ndarray
    bias: np.ndarray
    information: np.ndarray
    noise: np.ndarray
    residuals: np.ndarray
    leverages: np.ndarray

    @property
    def selected(self) -> np.ndarray:
        return (self.roles & Role.CAUSE).astype(bool)

    @property
    def has_false_slopes(self) -> bool:
        """Whether more links are confounded or biased than chance would make so."""
        return int((self.roles > Role.CAUSE).sum()) > 0.005 * len(self.roles)

    def equations(self, values: np.ndarray) -> sparse.csr_array:
        """One value for each candidate, as measured targets × sources."""
        offsets, sources = self.candidates.lists
        shape = len(self.noise), len(self.candidates.rank)
        return sparse.csr_array((values, sources, offsets), shape)


def fit_equations(
    problem: Problem,
    within: WithinEvidence,
    between: BetweenEvidence,
    candidates: Candidates,
    prices: np.ndarray,
    roles: np.ndarray,
) -> Fit:
    """Choose the cheapest roles, starting from `roles`."""
    is_link = within.links.find(candidates.source, candidates.target) >= 0
    roles, contrasts, estimates, noise, residuals, leverages = _core.fit_equations(
        candidates.lists,
        candidates.blocks_from(within.blocks, within.links),
        problem.losses(within.df),
        problem.shifts.shift,
        *between,
        ~is_link,
        1 / candidates.carried(within.bias_scale, within.links, 1),
        prices,
        roles,
        bool((roles == Role.CONFOUNDED).any()),
        problem.threads,
    )
    effect, variance, bias, information = estimates.reshape(-1, 4).T
    tables = (table.reshape(between.weights.shape) for table in (residuals, leverages))
    estimated = effect, np.sqrt(variance.clip(0)), bias, information
    return Fit(candidates, is_link, roles, contrasts.reshape(-1, 4), *estimated, noise, *tables)
