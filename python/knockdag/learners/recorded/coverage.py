"""The search for edges among as many nodes as is affordable.

The scatter takes the square of the nodes in memory, and in time for each row. Where that is far
more than the data, it covers only the nodes whose edges matter most and are likeliest to show.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import replace

import numpy as np

from knockdag.contrasts import critical_z
from knockdag.learners.priors import Priors
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.order_search import OrderSearch, Precedences
from knockdag.learners.recorded.scatter import Scatter
from knockdag.learners.recorded.skeleton import LEVEL, Skeleton, rank_by_changes
from knockdag.screen import Chunk
from knockdag.support.labels import NodeIndex
from knockdag.support.resources import require_memory

# These many nodes always fit in time, and in memory.
_QUICK_NODES, _SMALL_NODES = 2000, 3000
_COPIES = 5  # Of the scatter, while hidden states are sought.


def affordable_nodes(means: Means) -> int:
    """About as many as a row has values other than 0, if their scatter is no larger than those."""
    fit = means.shifts.fit
    nvalues = fit.seen.survey.nonzero[: means.nmeasured].sum()
    by_time = max(_QUICK_NODES, 1.25 * nvalues / fit.layout.kept.sum())
    return min(int(min(by_time, max(_SMALL_NODES, nvalues**0.5))), means.nmeasured)


def covered_nodes(means: Means, rank: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Those that some unit moved come first. Also returns the share of them that are covered.

    Next it counts how little a node is blurred by counting, and then its `rank`: leaving out a
    descendant changes no edge, while leaving out a mediator joins its neighbours.
    """
    loudest = np.maximum(means.z.max(axis=1), -means.z.min(axis=1))
    moved = loudest > critical_z(LEVEL, means.nunits)
    blurred = means.shifts.fit.noise.poisson * means.sampled
    order = np.lexsort((rank, blurred, ~moved, ~means.varies_within))
    return np.sort(order[:count]), min(count / max(moved.sum(), 1), 1.0)


class CoveredSearch:
    """An `OrderSearch` among the covered nodes. The others have no edges, and come last."""

    def __init__(self, means: Means, priors: Priors, threads: int) -> None:
        self._means, self._share, count = means, 1.0, affordable_nodes(means)
        nodes = self._rank = np.arange(means.nmeasured)
        self._place = np.arange(len(means.index))
        if count < means.nmeasured:
            self._rank = count + rank_by_changes(means)
            nodes, self._share = covered_nodes(means, self._rank, count)
            self._place = np.argsort(np.append(nodes, np.setdiff1d(self._place, nodes)))
            means = _narrowed(means, nodes, self._place)
        self._nodes = nodes
        require_memory(
            8 * _COPIES * count**2, f"correlating {count:,} nodes", "choose fewer with variables="
        )
        priors = Priors(self._place[priors.known], self._place[priors.forbidden])
        scatter = Scatter(means, threads, nodes)
        self._search = OrderSearch(means, scatter, priors, threads)
        found, self._blocks = self._search.run()
        if scatter.is_too_rough(found.noise / means.noise):
            scatter = Scatter(means, threads, nodes, precise=True)
            self._search = OrderSearch(means, scatter, priors, threads)
            found, self._blocks = self._search.run(found.rank)
        self._states, self._noise = _states_of_all(self._means, nodes, found)
        self.skeleton = self._widened(found)

    def reordered(self, given: Precedences) -> Skeleton | None:
        """The skeleton with these precedences, unless they leave its edges as they are."""
        earlier, later = self._place[given.earlier], self._place[given.later]
        inside = np.maximum(earlier, later) < len(self._nodes)
        given = Precedences(earlier[inside], later[inside], given.cost[inside])
        rank = np.argsort(np.argsort(self.skeleton.rank[self._nodes]))
        if not (rank[given.earlier] > rank[given.later]).any():
            return None
        found = self._widened(self._search.rerun(self._blocks, rank, given))
        return found if ((found.slopes != 0) != (self.skeleton.slopes != 0)).nnz else None

    def _widened(self, found: Skeleton) -> Skeleton:
        nodes, rank, noise = self._nodes, self._rank.copy(), self._noise.copy()
        states, covered = self._states.copy(), np.zeros(len(rank), dtype=bool)
        rank[nodes], noise[nodes], states[:, nodes] = found.rank, found.noise, found.states
        covered[nodes] = True
        return replace(
            found,
            rank=np.argsort(np.argsort(rank)),
            source=nodes[found.source],
            target=nodes[found.target],
            noise=noise,
            states=states,
            covered=covered,
            covered_share=self._share**2,
        )


def _states_of_all(
    means: Means, nodes: np.ndarray, found: Skeleton
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's loadings and the noise that is left, by regression on the rows' states."""
    states, rows = np.zeros((len(found.states), means.nmeasured)), means.shifts.residuals
    if not len(states) or len(nodes) == means.nmeasured or rows is None:
        return states, means.noise
    local, shared = found.precision()
    weights = np.zeros(states.shape, np.float32)
    weights[:, nodes] = found.states @ local - found.states @ shared.T @ shared
    visit = functools.partial(_products, weights)
    sums = rows.reduce(visit, operator.iadd, factors=1 / means.scale, single=True)
    squares, products = sums[0].clip(1e-100), sums[1:]
    loadings = np.linalg.lstsq(products @ weights.T, products)[0]
    explained = (loadings * products).sum(axis=0) / squares
    left = ((1 - explained) * found.df / max(found.df - len(states), 1)).clip(1e-3, 1)
    return loadings * np.sqrt(means.noise * found.df / squares), means.noise * left


def _products(weights: np.ndarray, chunk: Chunk) -> np.ndarray:
    """Each node's sum of squares, and then its products with each state."""
    values = chunk.values
    return np.vstack(
        [np.einsum("ij,ij->j", values, values), weights @ values.T @ values], dtype=float
    )


def _narrowed(means: Means, nodes: np.ndarray, place: np.ndarray) -> Means:
    """As if the other nodes had not been measured. `shifts` still has them all."""
    labels, own_node = tuple(means.index), place[means.own_node]
    order = np.argsort(own_node, kind="stable")
    by_node = {name: getattr(means, name)[nodes] for name in Means.BY_NODE}
    return replace(
        means,
        index=NodeIndex(labels[node] for node in np.argsort(place)),
        own_node=own_node[order],
        own_unit=means.own_unit[order],
        direction=means.direction[order],
        **by_node,
    )
