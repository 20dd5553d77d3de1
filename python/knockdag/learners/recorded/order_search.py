"""The search for the skeleton: candidate parents, hidden states and an order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.contrasts import critical_z
from knockdag.learners.priors import Priors
from knockdag.learners.recorded.candidates import MOST_CANDIDATES, Candidates, strongest
from knockdag.learners.recorded.hidden_state import hidden_states
from knockdag.learners.recorded.means import Means, student_inflation
from knockdag.learners.recorded.scatter import Scatter
from knockdag.learners.recorded.skeleton import LEVEL, MOST_PARENTS, Skeleton, rank_by_changes

_EDGE_SHARE = 0.6  # Of a parent's penalty: what an edge needs, to be weighed at all.
_AMPLE_DF = 200
_BLOCK_VALUES = 1 << 23
_ALL_PAIRS_UP_TO = 24
_FEW_PARENTS, _FEW_CANDIDATES = 6, 32  # For each node.
_MOST_ROUNDS, _PAIRS_PER_ARC = 8, 6
_REQUIRED, _RIDGE = 1e12, 1e-10
_NEARLY_ALL, _WIDE = 0.9, 10
_SLIGHT = 0.1  # Of the edges that states spare: a better order that spares fewer changes nothing.

# Sources, targets and slopes.
_Selection = tuple[np.ndarray, np.ndarray, np.ndarray]


class Precedences(NamedTuple):
    """An order pays `cost`, as minus twice a log-likelihood, if it puts `later` first."""

    earlier: np.ndarray
    later: np.ndarray
    cost: np.ndarray


class Blocks(NamedTuple):
    """Candidates, with their scatter in the rows where their target was set."""

    candidates: Candidates
    targeted: np.ndarray


class OrderSearch:
    """Alternates between proposing candidate parents for an order and reordering the nodes."""

    def __init__(self, means: Means, scatter: Scatter, priors: Priors, threads: int) -> None:
        self._means, self._scatter, self._threads = means, scatter, threads
        nnodes = means.nmeasured
        self._known = priors.known[(priors.known < nnodes).all(axis=1)]
        self._forbidden = priors.forbidden[(priors.forbidden < nnodes).all(axis=1)]
        varying = np.count_nonzero(scatter.varies)
        self._penalty = critical_z(LEVEL, max(varying * (varying - 1) / 2, 1)) ** 2
        # Among few rows a chance edge is a strong correlation, which would distort the errors.
        self._edge_penalty = self._penalty * (_EDGE_SHARE if scatter.df > _AMPLE_DF else 1)
        self._most = int(np.clip((_BLOCK_VALUES / nnodes) ** 0.5, 32, MOST_CANDIDATES))
        self._most_parents = min(self._most // 2, MOST_PARENTS)

        self._pooled, self._loadings = scatter.pooled, np.zeros((0, nnodes))
        rank = rank_by_changes(means, np.einsum("ij,ij->i", scatter.pooled, scatter.pooled))
        self._is_whole = ~means.unread[~means.unread.all(axis=1)].any(axis=0)
        self._spread = np.where(scatter.varies, scatter.spread, np.inf)
        self._shifts = means.shift / self._spread[:, None]
        no_arcs, everyone = Candidates.of(self._known[:0], rank), np.ones(means.nunits, dtype=bool)
        self._first_rank = self._search(no_arcs, None, rank, self._votes(everyone)).rank
        self._find_states()

    def _find_states(self) -> None:
        scatter = self._scatter
        problem = scatter.pooled, self._regressions, scatter.df, self._penalty
        loadings, left, plain = hidden_states(*problem)
        if not len(loadings):
            return
        if plain < max(_FEW_PARENTS * len(scatter.pooled), 2 * left):
            # A poor order adds edges too, which a state could stand in for.
            precedences = self._precedences()
            self._first_rank, candidates = self._explored(self._first_rank, precedences)
            doubtful = max(2 * left, plain - _SLIGHT * (plain - left))
            if self._regressions(loadings[:0]).nnz < doubtful:
                self._first_rank = self._search(
                    candidates, None, self._first_rank, precedences
                ).rank
                guess, loadings = loadings, hidden_states(*problem).loadings
                if not len(loadings):  # A search from nothing may have given up too soon.
                    loadings = hidden_states(*problem, guess).loadings
        self._loadings, self._pooled = loadings, self._without(loadings)

    def run(self, rank: np.ndarray | None = None) -> tuple[Skeleton, Blocks]:
        precedences = self._precedences()
        rank, candidates = self._explored(self._first_rank if rank is None else rank, precedences)
        # The rows are read again only now, when the pooled scatter proposes nothing new.
        blocks = Blocks(candidates, self._scatter.targeted(candidates))
        return self._search(*blocks, rank, precedences), blocks

    def rerun(self, blocks: Blocks, rank: np.ndarray, given: Precedences) -> Skeleton:
        """The last step of `run` again, from this order and with more precedences."""
        return self._search(*blocks, rank, self._precedences(given))

    def _precedences(self, *given: Precedences) -> Precedences:
        required = *self._known.T, np.full(len(self._known), _REQUIRED)
        # A unit that lacks a node cannot be held against the slopes, so its changes vote.
        parts = required, self._votes(np.logical_not(self._is_whole)), *given
        return Precedences(*map(np.concatenate, zip(*parts, strict=True)))

    def _explored(
        self, rank: np.ndarray, precedences: Precedences
    ) -> tuple[np.ndarray, Candidates]:
        """An order and candidates that suit each other, from the pooled scatter alone."""
        candidates, nnodes = self._first_candidates(rank), len(rank)
        # Where nearly every node was a target, the changes leave few arcs to be turned. With far
        # fewer rows than nodes, most turns would only fit noise.
        turning = np.isin(np.arange(nnodes), self._means.own_node).mean() < _NEARLY_ALL
        turning = turning and nnodes < _WIDE * self._scatter.df
        for _ in range(_MOST_ROUNDS):
            skeleton = self._search(candidates, None, rank, precedences, turning=turning)
            rank, firm = skeleton.rank, ~np.isnan(skeleton.margin)
            if nnodes <= _ALL_PAIRS_UP_TO:
                break
            chosen = Candidates(skeleton.source[firm], skeleton.target[firm], rank)
            source, target = self._propose(rank, self._penalty)
            settled = int((candidates.find(source, target) < 0).sum()) <= 0.005 * len(chosen)
            weak = self._propose(rank, self._edge_penalty)
            proposed = np.concatenate([weak, _near_triangles(chosen)], axis=1)
            # In a dense graph, old candidates cost more time than they save.
            kept = candidates if len(candidates) < _FEW_CANDIDATES * nnodes else chosen
            candidates = self._widened(kept, chosen, *np.append(proposed, chosen.ends.T, axis=1))
            if settled and not skeleton.stopped_early:
                break
        return rank, candidates

    def _votes(self, units: np.ndarray) -> Precedences:
        """What one of these units changed belongs after its target."""
        means = self._means
        alone = np.bincount(means.own_unit, minlength=means.nunits)[means.own_unit] == 1
        alone &= (means.own_node < means.nmeasured) & units[means.own_unit]
        squares = means.z[:, means.own_unit[alone]] ** 2
        later, entry = np.nonzero(squares > self._edge_penalty)
        cost = (squares[later, entry] - self._edge_penalty).clip(max=self._penalty)
        return Precedences(means.own_node[alone][entry], later, cost)

    def _first_candidates(self, rank: np.ndarray) -> Candidates:
        empty = Candidates.of(self._known, rank)
        if len(rank) <= _ALL_PAIRS_UP_TO:
            return self._widened(empty, empty, *np.nonzero(~np.eye(len(rank), dtype=bool)))
        blanket, earlier = (self._propose(ranks, self._penalty) for ranks in (rank[:0], rank))
        return self._widened(empty, empty, *np.concatenate([blanket, earlier], axis=1))

    def _propose(self, rank: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        return self._select(self._pooled, rank, penalty)[:2]

    def _without(self, loadings: np.ndarray) -> np.ndarray:
        """The pooled scatter, less what hidden states add to it."""
        if not len(loadings):
            return self._scatter.pooled
        scatter = (-self._scatter.df * loadings).T @ loadings
        scatter += self._scatter.pooled
        return scatter

    def _regressions(self, loadings: np.ndarray) -> sparse.csr_array:
        scatter = self._without(loadings)
        source, target, slope = self._select(scatter, self._first_rank, self._penalty)
        return sparse.csr_array((slope, (source, target)), scatter.shape)

    def _select(self, scatter: np.ndarray, rank: np.ndarray, penalty: float) -> _Selection:
        most = self._most_parents
        return _core.propose_parents(scatter, self._scatter.df, rank, penalty, most, self._threads)

    def _widened(
        self, candidates: Candidates, chosen: Candidates, source: np.ndarray, target: np.ndarray
    ) -> Candidates:
        """The candidates with these arcs, both ways round, as far as there is room."""
        wide = candidates.plus(np.append(source, target), np.append(target, source))
        wide = wide[~wide.among(self._forbidden)]
        if wide.sides.max() <= self._most:
            return wide
        merit = np.abs(self._pooled[wide.source, wide.target]) / self._scatter.df
        merit += 2 * wide.among(np.column_stack([source, target]))
        merit += 4 * wide.among(chosen.ends) + 8 * wide.among(self._known)
        return wide[strongest(wide.target, merit, self._most)]

    def _split(self, candidates: Candidates, targeted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blocks less the states: of the rows that leave a node alone, and of the rest."""
        scatter, loadings = self._scatter, self._loadings
        pooled = scatter.pooled[candidates.members]
        if not len(loadings):
            return pooled - targeted, targeted
        usual, own = pooled - targeted, targeted.copy()
        for side in np.unique(candidates.sides):
            nodes = np.flatnonzero(candidates.sides == side)
            cells = candidates.starts[nodes, None, None] + np.arange(side * side).reshape(side, -1)
            some = loadings.T[candidates.members[1][cells[:, 0]]]
            own_df, shared = scatter.targeted_df[nodes], some @ some.swapaxes(1, 2)
            # Loadings that fit all the rows can take more than some of them have.
            room = (1 + scatter.df * _greatest_share(some, pooled[cells])) / 2
            df = np.minimum(scatter.df - own_df, room / _greatest_share(some, usual[cells]))
            usual[cells] -= df[:, None, None] * shared
            own[cells] -= own_df[:, None, None] * shared
        return usual, own

    def _search(
        self,
        candidates: Candidates,
        targeted: np.ndarray | None,
        rank: np.ndarray,
        precedences: Precedences,
        *,
        turning: bool = True,
    ) -> Skeleton:
        """Without `targeted`, a node's regression includes the rows in which it was a target."""
        means, scatter = self._means, self._scatter
        targeted_df = scatter.targeted_df * (targeted is not None)
        whole = scatter.pooled.diagonal() - (
            0 if targeted is None else targeted[candidates.starts[:-1]]
        )
        df = (scatter.df - targeted_df).clip(1)
        if targeted is None:
            total, targeted = self._pooled[candidates.members], np.zeros(candidates.starts[-1])
        else:
            total, targeted = self._split(candidates, targeted)
        order, margin, slope, variance, noise, stopped_early = _core.search_order(
            candidates.lists,
            total,
            df,
            targeted,
            targeted_df,
            candidates.among(self._known),
            self._shifts,
            self._is_whole / (means.sampling + np.median(means.run_effect)),
            scatter.own_units,
            self._penalty,
            self._edge_penalty,
            np.argsort(rank),
            *precedences,
            turning,
        )
        kept = variance > 0
        source, target = candidates.source[kept], candidates.target[kept]
        ratio, inflation = (
            self._spread[target] / self._spread[source],
            student_inflation(scatter.df) * means.unevenness,
        )
        # The means' own variances are moderated, so the regressions only say what share is left.
        explained = (np.bincount(target, minlength=len(rank)) > 0) | bool(len(self._loadings))
        share = np.where(
            explained & scatter.varies, (noise * df / whole.clip(1e-100)).clip(max=1), 1
        )
        return Skeleton(
            np.argsort(order),
            source,
            target,
            slope[kept] * ratio,
            variance[kept]
            * ratio**2
            * inflation
            / (scatter.recorded[source] * scatter.recorded[target]) ** 2,
            margin[kept],
            means.noise * share,
            self._loadings * np.sqrt(means.noise),
            np.ones(len(rank), dtype=bool),
            scatter.df,
            float(np.sqrt(self._edge_penalty)),
            stopped_early,
            self._most_parents,
        )


def _greatest_share(loadings: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """For each block, the most that its nodes' loadings make up of it in any direction."""
    ridge = _RIDGE * (1 + blocks.trace(axis1=1, axis2=2))[:, None, None] * np.eye(blocks.shape[1])
    shares = loadings.swapaxes(1, 2) @ np.linalg.solve(blocks + ridge, loadings)
    return np.linalg.eigvalsh(shares)[:, -1].clip(1e-100)


def _near_triangles(arcs: Candidates) -> np.ndarray:
    """Pairs two steps apart across a side of a triangle; in a dense graph, of many triangles.

    A wrong direction leaves triangles behind it. The arc that would mend it may be one that no
    regression proposes, because its effect cancels under the present order.
    """
    adjacent = arcs.matrix() + arcs.matrix().T
    sides = sparse.coo_array((adjacent @ adjacent).multiply(adjacent))
    # The sides of the most triangles are taken, as far as that adds a few pairs for each arc.
    reached = np.bincount(sides.data.astype(int), adjacent.sum(axis=1)[sides.col], 1)
    affordable = reached[::-1].cumsum()[::-1] <= _PAIRS_PER_ARC * len(arcs)
    sides.data = sides.data * affordable[sides.data.astype(int)]
    source, target = (sides @ adjacent).nonzero()
    return np.array([source, target])[:, source != target]
