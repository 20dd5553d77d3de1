"""A causal order: begun from the changes, and improved by search under a regression score."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from knockdag import _core
from knockdag.learners.recorded.candidates import MOST_CANDIDATES, Candidates, as_lists, strongest
from knockdag.learners.recorded.misfit import Misfit
from knockdag.learners.recorded.problem import Problem

MOST_PARENTS = 100
_BLOCK_VALUES = 1 << 23
_ALL_PAIRS_UP_TO = 24
_MOST_ROUNDS = 6
_PROPOSAL_SHARE = 0.7  # Of the price of an arc: what a candidate needs.
_REQUIRED = 1e12
_TAILS = 6  # Degrees of freedom of a z-score, so that no one change outweighs the rest.
_DECISIVE = 2.0  # Minus twice a log-likelihood ratio: odds of about 3 to 1.


@dataclass(frozen=True, eq=False)
class Ordering:
    """The place of each node, and the earlier nodes that its regression keeps.

    `within` holds their blocks of the scatter within the regimes that leave the node alone.
    """

    rank: np.ndarray
    neighbours: Candidates
    within: np.ndarray
    close_calls: np.ndarray  # The arcs that fit about as well the other way round.
    crowded: np.ndarray  # The nodes that had more likely parents than there was room for.


class OrderSearch:
    """Alternates between proposing candidate parents for an order and reordering the nodes."""

    def __init__(self, problem: Problem, weights: np.ndarray, misfit: Misfit) -> None:
        """`weights` are the regimes' worth in rows."""
        self.problem, shifts = problem, problem.shifts
        centred = shifts.shift - (shifts.shift @ weights / weights.sum())[:, None]
        between = np.ascontiguousarray(centred.T) * np.sqrt(weights)[:, None]
        total = between.T @ between
        total += problem.scatter.pooled
        node, regime = np.nonzero(shifts.targeted[: shifts.nmeasured])
        own = as_lists(node, regime, shifts.nmeasured)
        self.pooled = total, between, weights, own
        # Regimes that drift also differ in their covariances, which would sway the directions.
        # One scatter for all nodes gives equivalent graphs the same score within regimes.
        self.drifts = misfit.drift > 0
        self.losses = problem.losses(problem.scatter.df + self.drifts * problem.scatter.targeted_df)
        self.precedences = self._precedences(misfit.lever_z(shifts))
        self.most = int(np.clip((_BLOCK_VALUES / shifts.nmeasured) ** 0.5, 32, MOST_CANDIDATES))

    def run(self) -> Ordering:
        problem, nmeasured = self.problem, self.problem.shifts.nmeasured
        rank = self._first_rank()
        candidates = self._first_candidates(rank)
        price = problem.price()
        # The rows are read again only once the pooled scatter proposes nothing new.
        exact = nmeasured <= _ALL_PAIRS_UP_TO
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            exact |= not rounds_left
            blank = np.zeros(candidates.starts[-1])
            targeted = problem.scatter.targeted(candidates) if exact else blank
            rank, chosen = self._search(candidates, targeted, rank, price)
            price = problem.price(len(chosen))
            if exact:
                break
            source, target = self._propose(rank, price)
            exact = int((candidates.find(source, target) < 0).sum()) <= 0.1 * len(chosen)
            proposed = np.concatenate([(source, target), _near_triangles(chosen)], axis=1)
            candidates = self._widened(candidates, chosen, *proposed)
        if nmeasured <= _ALL_PAIRS_UP_TO:
            rank, chosen = self._search(candidates, targeted, rank, price)
        within = chosen.blocks_of(problem.scatter.pooled) - chosen.blocks_from(targeted, candidates)
        return Ordering(rank, chosen, within, self._close_calls, self._crowded)

    def _precedences(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A lever's source belongs before what it changed, and a known arc's before its target."""
        shifts, known = self.problem.shifts, self.problem.known
        z = np.abs(z)
        threshold = shifts.threshold(self.problem.alpha)
        usable = shifts.levers.isolates & (shifts.levers.source < shifts.nmeasured)
        # Where regimes drift the regressions say little of direction, so every change has a vote.
        lever, later = np.nonzero((z > (0 if self.drifts else threshold)) & usable[:, None])
        cost = (_TAILS + 1) * np.log1p(z[lever, later] ** 2 / _TAILS)
        known = known[known[:, 0] < shifts.nmeasured]
        return (
            np.append(shifts.levers.source[lever], known[:, 0]),
            np.append(later, known[:, 1]),
            np.append(cost, np.full(len(known), _REQUIRED)),
        )

    def _first_rank(self) -> np.ndarray:
        """Nodes by how many levers change them, then by how much they share with the others."""
        shifts, total = self.problem.shifts, self.pooled[0]
        earlier, later, cost = self.precedences
        votes = np.where(cost < _REQUIRED, np.minimum(cost / _TAILS, 1), shifts.nnodes)
        causes, effects = (np.bincount(ends, votes, shifts.nnodes) for ends in (later, earlier))
        depth = causes - effects / shifts.nnodes
        depth[shifts.nmeasured :] = -np.inf
        inverse = 1 / total.diagonal().clip(1e-100)
        shared = np.einsum("ij,ij,j->i", total, total, inverse) * inverse
        return np.argsort(np.lexsort((shared.round(9), depth)))

    def _first_candidates(self, rank: np.ndarray) -> Candidates:
        shifts = self.problem.shifts
        empty = Candidates.of(self.problem.known, rank, shifts.nmeasured)
        if shifts.nmeasured <= _ALL_PAIRS_UP_TO:
            pairs = np.nonzero(~np.eye(shifts.nmeasured, dtype=bool))
            empty = empty.plus(*pairs)
        price = self.problem.price()
        blanket, earlier = self._propose(rank[:0], price), self._propose(rank, price)
        return self._widened(empty, empty, *np.concatenate([blanket, earlier], axis=1))

    def _propose(self, rank: np.ndarray, price: float) -> tuple[np.ndarray, np.ndarray]:
        most = min(self.most // 2, MOST_PARENTS)
        options = rank, _PROPOSAL_SHARE * price, most, self.problem.threads
        source, target = _core.propose_parents(*self.pooled, self.losses, *options)
        self._crowded = np.bincount(target, minlength=len(self.losses)) >= most
        return source, target

    def _widened(
        self, candidates: Candidates, chosen: Candidates, source: np.ndarray, target: np.ndarray
    ) -> Candidates:
        """The candidates with these arcs, both ways round, as far as there is room."""
        measured = source < candidates.nmeasured
        wide = candidates.plus(source, target).plus(target[measured], source[measured])
        wide = wide[~wide.among(self.problem.forbidden)]
        if wide.sides.max() <= self.most:
            return wide
        total = self.pooled[0]
        spread = np.sqrt(total.diagonal().clip(1e-100))
        merit = np.abs(total[wide.source, wide.target]) / spread[wide.source] / spread[wide.target]
        merit += 2 * wide.among(np.column_stack([source, target]))
        merit += 4 * (chosen.find(wide.source, wide.target) >= 0)
        merit += 8 * wide.among(self.problem.known)
        return wide[strongest(wide.target, merit, self.most)]

    def _search(
        self, candidates: Candidates, targeted: np.ndarray, rank: np.ndarray, price: float
    ) -> tuple[np.ndarray, Candidates]:
        problem, nmeasured = self.problem, candidates.nmeasured
        targeted = targeted * (not self.drifts)
        total = _core.total_blocks(*self.pooled, candidates.lists, problem.threads) - targeted
        order, margins = _core.search_order(
            candidates.lists,
            total,
            targeted,
            problem.scatter.targeted_df,
            candidates.among(problem.known),
            self.losses,
            price,
            np.argsort(rank[:nmeasured]),
            *self.precedences,
        )
        rank = rank.copy()
        rank[order] = np.arange(len(rank) - nmeasured, len(rank))
        chosen = ~np.isnan(margins)
        self._close_calls = candidates.ends[margins < _DECISIVE]
        return rank, Candidates(
            candidates.source[chosen], candidates.target[chosen], rank, nmeasured
        )


def _near_triangles(arcs: Candidates) -> np.ndarray:
    """Pairs two steps apart across a side of a triangle, unless the graph is full of triangles.

    A wrong direction leaves triangles behind it. The arc that would mend it may be one that no
    regression proposes, because its effect cancels under the present order.
    """
    adjacent = arcs.matrix() + arcs.matrix().T
    sides = (adjacent @ adjacent).multiply(adjacent)
    source, target = (sides @ adjacent).nonzero()
    pairs = np.array([source, target])[:, (source != target) & (target < arcs.nmeasured)]
    return pairs if pairs.shape[1] <= 20 * len(arcs) else pairs[:, :0]
