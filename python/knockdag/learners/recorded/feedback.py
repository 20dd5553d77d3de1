"""Loops fitted as loops.

Feedback correlates a node's noise with its own parents, which separate regressions can only take
for hidden causes. Where a joint fit needs none and agrees with the means, it replaces them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from knockdag.learners.recorded.candidates import Candidates
from knockdag.learners.recorded.fit import Fit, Role
from knockdag.learners.recorded.joint_fit import JointFit, Solution
from knockdag.learners.recorded.problem import Problem
from knockdag.support.normal import z_for

_MOST_TARGETS, _MOST_SOURCES = 40, 100
_ROWS_PER_SOURCE = 10
_UNLIKE = 4.0  # A z-score.
_STRICTNESS = 0.01  # The chance that the means reject a right fit.


class Loop(NamedTuple):
    """The joint fit of the nodes on and around a loop, which are the first of `sources`."""

    sources: np.ndarray
    solution: Solution

    @property
    def targets(self) -> np.ndarray:
        return self.sources[: len(self.solution.arcs)]

    def ends(self, pairs: np.ndarray) -> np.ndarray:
        """A mask of targets × sources, as rows of (source, target)."""
        return self.sources[np.argwhere(pairs)[:, ::-1]]

    def write_into(self, fit: Fit) -> None:
        solution = self.solution
        place = fit.candidates.find(*self.ends(np.ones_like(solution.arcs)).T)
        fit.effect[place[place >= 0]] = solution.effect.ravel()[place >= 0]
        fit.stderr[place[place >= 0]] = solution.stderr.ravel()[place >= 0]
        into = np.isin(fit.candidates.target, self.targets)
        fit.roles[into] &= np.uint8(Role.CAUSE)
        fit.bias[into] = 0
        fit.noise[self.targets] = solution.noise


def fit_loops(problem: Problem, fit: Fit) -> list[Loop]:
    scatter, arcs = problem.scatter, fit.candidates[fit.selected]
    labels = arcs.loops()
    looped = np.bincount(labels)[labels] > 1
    if not looped.any() or not scatter.has_rows or scatter.has_gaps or scatter.mixed.any():
        return []
    # A link that seems confounded may be part of the loop, either way round.
    odd = fit.candidates[fit.roles > Role.CAUSE]
    labels = arcs.plus(odd.source, odd.target).plus(odd.target, odd.source).loops()
    parts = (np.flatnonzero(labels == label) for label in np.unique(labels[looped]))
    loops = (_fit_loop(problem, fit, part) for part in parts if len(part) <= _MOST_TARGETS)
    return [loop for loop in loops if loop]


def _fit_loop(problem: Problem, fit: Fit, targets: np.ndarray) -> Loop | None:
    shifts, candidates = problem.shifts, fit.candidates
    graph = candidates[fit.selected].matrix()
    later = np.isfinite(csgraph.dijkstra(graph, indices=targets, min_only=True))
    into = np.isin(candidates.target, targets)
    outside = np.unique(candidates.source[into & ~later[candidates.source]])
    targets, outside = (part[np.argsort(candidates.rank[part])] for part in (targets, outside))
    sources = np.append(targets, outside)
    most = min(_MOST_SOURCES, problem.scatter.df[targets].min() / _ROWS_PER_SOURCE)
    if len(sources) > most:
        return None

    def table(values: np.ndarray) -> np.ndarray:
        return candidates.matrix(values * 1.0)[sources][:, targets].toarray().T

    def mask(arcs: np.ndarray) -> np.ndarray:
        listed = Candidates.of(arcs, candidates.rank, shifts.nmeasured)
        return listed.matrix()[sources][:, targets].toarray().T > 0

    free = ~shifts.targeted[targets]
    rows = shifts.counts[targets] * free
    means = (
        shifts.shift[sources] - (rows @ shifts.shift[sources].T / rows.sum(1)[:, None])[..., None]
    )
    means *= np.sqrt(rows)[:, None, :]
    between = means @ means.transpose(0, 2, 1)
    df = 1 + np.bincount(shifts.regime_of_group, (shifts.screen.sizes() - 1).clip(0))
    weights, selected = table(fit.effect * fit.selected), table(fit.selected) > 0
    own = _own_scatter(problem, candidates.rank, sources, len(targets))
    within = problem.scatter.pooled[np.ix_(sources, sources)] - own
    shifted = _only_shifted(problem, targets, weights, own, within)
    within[shifted] += own[shifted]
    patterns, pattern = np.unique(free.T | shifted, axis=0, return_inverse=True)
    joint = JointFit(
        scatter=within + between,
        free=patterns,
        nrows=np.bincount(pattern.ravel(), df),
        allowed=~mask(problem.forbidden) & (targets[:, None] != sources),
        required=mask(problem.known),
        price=problem.price() + 2 * np.log(2),  # A pair may now have an arc each way.
    )
    either_way = table(fit.roles != Role.ABSENT) > 0
    either_way[:, : len(targets)] |= either_way[:, : len(targets)].T
    solutions = (joint.search(start, weights) for start in (selected, either_way))
    best = min(solutions, key=lambda solution: solution.cost)

    # Arcs that stand in for a hidden cause predict shifts that did not happen.
    terms = np.eye(*weights.shape) - best.effect * best.arcs
    spread = np.sqrt(np.einsum("jaa->ja", between) * best.noise[:, None]).clip(1e-100)
    z = (np.einsum("jab,jb->ja", between, terms) / spread)[best.arcs]
    nterms = fit.selected[into].sum() + (fit.roles[into] > Role.CAUSE).sum()
    agrees = (np.abs(z) < z_for(_STRICTNESS, len(z))).all()
    return Loop(sources, best) if agrees and len(z) < nterms else None


def _only_shifted(
    problem: Problem, targets: np.ndarray, weights: np.ndarray, own: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """The targets that vary in their own regimes as elsewhere, so that the loop stays closed."""
    own_df, df = problem.scatter.targeted_df[targets].clip(1), problem.scatter.df[targets]
    forms = np.array([np.eye(*weights.shape), np.eye(*weights.shape) - weights])
    here, elsewhere = (
        np.einsum("fja,jab,fjb->fj", forms, scatter, forms).clip(1e-100) for scatter in (own, other)
    )
    gap = np.abs(np.log(here / own_df) - np.log(elsewhere / df))
    return (gap < _UNLIKE * np.sqrt(2 / own_df + 2 / df)).all(axis=0)


def _own_scatter(problem: Problem, rank: np.ndarray, sources: np.ndarray, count: int) -> np.ndarray:
    """For each of the first `count` sources, the scatter of all where it is a target."""
    target, source = np.nonzero(~np.eye(count, len(sources), dtype=bool))
    pairs = Candidates(sources[source], sources[target], rank, problem.shifts.nmeasured)
    own = problem.scatter.targeted(pairs)
    slots = np.zeros((count, len(sources)), dtype=np.intp)
    slots[target, source] = pairs.slots[pairs.find(sources[source], sources[target])]
    cells = slots[:, :, None] * len(sources) + slots[:, None, :]
    cells += pairs.starts[sources[:count], None, None]
    return own[cells]
