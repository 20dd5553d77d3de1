"""Parents that mask each other, as in parity: none shows unless the others are taken into account.

Each node's cells are split in two, as the levels of a factorial design. The parents then show as an
interaction: the product of their signs is correlated with the target's.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from knockdag import _core
from knockdag.changes.runs import RunLog
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.pooled import NCODES, PooledRows
from knockdag.screen import CONTROL, Group

_WORD = 64
_FEWEST_WORDS, _MOST_WORDS = 4, 64  # Of rows, in which all products are compared.
_RESCORED_ROWS = 1 << 14
_MOST_WORK, _MOST_WORK_IN_ALL = 1e7, 1e9  # Products × words, for one target and for all.
_MOST_SEARCHES = 3
# A node further than this from half and half masks nothing, and is searched only if there is room.
_MOST_IMBALANCE, _FEWEST_FACTORS = 0.25, 14
_SETTLED = 0.9  # Parents that predict this share of the rows leave no room for masked ones.
_COIN = 0.1  # How much better than a blind guess the parents of a fair coin may predict it.


class Masking(NamedTuple):
    """`factors` go with the target together. `causes` are the new ones whose own interventions bear
    that out, and `stand_ins` the others. The target is a `coin` if its known parents leave its
    levels about equally likely. An `exhaustive` search has tried every interaction."""

    factors: Sequence[int] = ()
    causes: Sequence[int] = ()
    stand_ins: Sequence[int] = ()
    coin: bool = False
    exhaustive: bool = True


class MaskingSearch:
    def __init__(self, cache: ContrastCache, log: RunLog, rows: PooledRows) -> None:
        self._cache, self._rows = cache, rows
        counts = log.histograms([Group(CONTROL)])[0]
        below = counts.cumsum(axis=1) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        gap, self._binary = abs(below - 0.5), np.count_nonzero(counts, axis=1) <= 2
        self._last_low, self._imbalance = gap.argmin(axis=1), gap.min(axis=1)

    def of(self, target: int, parents: Sequence[int], possible: np.ndarray) -> Masking:
        """The clearest interaction among the parents and the possible ones."""
        rows, nodes = self._rows, np.union1d(np.flatnonzero(possible), parents).astype(int)
        nodes = nodes[np.argsort(self._imbalance[nodes], kind="stable")]
        count = max(np.count_nonzero(self._imbalance[nodes] <= _MOST_IMBALANCE), _FEWEST_FACTORS)
        nodes, used = np.sort(nodes[:count]), rows.left_alone(target)
        if len(nodes) < 2 or len(used) < _FEWEST_WORDS * _WORD:
            return Masking()
        (table, strata), cells = rows.table(used, target, parents), rows.column(target, used)
        predicted, found = table.max(axis=1).sum() / len(used), Masking()
        if predicted < _SETTLED:
            found = self._among(used, target, parents, nodes, possible)
        if not found.factors:
            # Parents whose effects cancel by themselves show where a run has pulled them apart.
            chance = (table.max(axis=1) / table.sum(axis=1))[strata]
            surplus = np.bincount(rows.run[used], (cells == table.argmax(axis=1)[strata]) - chance)
            error = np.sqrt(np.bincount(rows.run[used], chance * (1 - chance)) + 1)
            unexplained = (surplus < -self._cache.thresholds.certain * error)[rows.run[used]]
            found = self._among(used[unexplained], target, parents, nodes, possible)
        coin = predicted < 1 / np.count_nonzero(table.any(axis=0)) + _COIN
        order, _ = _affordable(len(nodes), len(possible))
        return found._replace(
            coin=bool(coin and self._cache.discrete[target]),
            exhaustive=bool(order == len(nodes) and self._binary[[target, *nodes]].all()),
        )

    def _among(
        self,
        used: np.ndarray,
        target: int,
        parents: Sequence[int],
        nodes: np.ndarray,
        possible: np.ndarray,
    ) -> Masking:
        """The search in these rows. It is repeated without the stand-ins that it comes upon."""
        # Drawn at random, so that any first part holds all runs, and ties fall by chance.
        used = np.random.default_rng(0).choice(used, min(len(used), _RESCORED_ROWS), replace=False)
        found = []
        for _ in range(_MOST_SEARCHES):
            if not (factors := self._strongest(used, target, parents, nodes)):
                break
            new = [node for node in factors if possible[node]]
            causes = [node for node in new if self._acts(node, target, parents, factors)]
            found.append(Masking(factors, causes, sorted({*new} - {*causes})))
            if not found[-1].stand_ins:
                break
            nodes = np.setdiff1d(nodes, found[-1].stand_ins)
        return min(
            found,
            key=lambda each: (not each.causes, len(each.stand_ins), len(each.factors)),
            default=Masking(),
        )

    def _strongest(
        self, used: np.ndarray, target: int, parents: Sequence[int], nodes: np.ndarray
    ) -> list[int]:
        """The nodes whose product goes with the target most, if that is more than chance."""
        if len(nodes) < 2 or len(used) < _FEWEST_WORDS * _WORD:
            return []
        rows, (order, words) = self._rows, _affordable(len(nodes), len(self._cache.nodes))
        cells, strata = rows.column(target, used), rows.strata(used, parents)
        # Products are chosen on the first rows, and the chosen ones are scored on all.
        first_rows = used[: words * _WORD]
        factors = _packed(self._signs(rows.codes[first_rows], nodes))
        veto, clear = self._with_target_set(target, nodes, words), list[tuple[float, list[int]]]()
        chance = self._cache.thresholds.certain * math.sqrt(len(used))
        # One split of three or more levels can be blind to an effect that another shows.
        for first in range(1 if self._binary[target] or not self._cache.discrete[target] else 2):
            upper = _upper_half(cells - np.uint8(first), strata)
            evidence = np.vstack([_packed(upper[: len(first_rows), None]), factors])
            found = _core.strongest_products(np.hstack([evidence, veto]), evidence.shape[1], order)
            for product in (nodes[places].tolist() for places in found):
                signs = [rows.column(node, used) > self._last_low[node] for node in product]
                differing = int(np.logical_xor.reduce([upper, *signs]).sum())
                if (agreement := abs(len(used) - 2 * differing)) > chance:
                    clear.append((agreement, product))
        if not self._binary[[target, *nodes]].all():  # Then whole tables choose among the products.
            clear = [(-_bic(rows.table(used, target, [*parents, *c])[0]), c) for _, c in clear]
        _, best = max(clear, key=lambda scored: scored[0], default=(0, []))
        return best if len(best) > 1 else []

    def _signs(self, codes: np.ndarray, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        return codes.take(nodes, axis=1) > self._last_low[nodes].astype(np.uint8)

    def _with_target_set(self, target: int, nodes: np.ndarray, words: int) -> np.ndarray:
        """Rows that set the target. A product that still follows it holds one of its children."""
        codes = PooledRows.of_singles(self._cache, target).codes
        shuffled = np.random.default_rng(0).permutation(len(codes))
        high = self._signs(codes, [target])[shuffled, 0]
        size = min(high.sum(), (~high).sum(), words * _WORD // 2)
        taken = np.column_stack([shuffled[~high][:size], shuffled[high][:size]]).ravel()
        return _packed(self._signs(codes[taken], [target, *nodes]))

    def _acts(self, node: int, target: int, parents: Sequence[int], factors: list[int]) -> bool:
        """Whether setting this factor changes the target, within strata of the others."""
        rows = PooledRows.of_singles(self._cache, node)
        others = [other for other in factors if other != node]
        strata = rows.strata(np.arange(len(rows.codes)), sorted({*parents, *others}))
        sizes, ends = np.bincount(strata), self._signs(rows.codes, [node, target]).T
        shares = np.array([np.bincount(strata, signs) / sizes for signs in ends])
        # Mantel and Haenszel's test, with the sign that the other factors give each stratum.
        sign = np.where(self._signs(rows.codes, others).sum(axis=1) % 2, 1.0, -1.0)
        total = sign @ (ends - shares[:, strata]).prod(axis=0)
        variance = (shares * (1 - shares)).prod(axis=0) @ (sizes**2 / np.maximum(sizes - 1, 1))
        return bool(abs(total) - 0.5 > self._cache.thresholds.arc * math.sqrt(variance + 1))


def reaches_pairs(nnodes: int) -> bool:
    """Whether the search can try every two of this many nodes."""
    return _affordable(nnodes, nnodes)[0] >= min(nnodes, 2)


def _affordable(nfactors: int, nnodes: int) -> tuple[int, int]:
    """The highest order of products that can be searched, and the words of rows to do it with."""
    work, orders = min(_MOST_WORK_IN_ALL / nnodes, _MOST_WORK), range(1, nfactors + 1)
    totals = itertools.accumulate(math.comb(nfactors, order) for order in orders)
    fitting = [*itertools.takewhile(lambda total: total * _FEWEST_WORDS <= work, totals)]
    return len(fitting), min(int(work / fitting[-1]), _MOST_WORDS) if fitting else 0


def _bic(table: np.ndarray) -> float:
    """Schwarz's criterion for the target's cells given the strata."""
    nparameters = len(table) * (np.count_nonzero(table.any(axis=0)) - 1)
    likelihood = xlogy(table, table / table.sum(axis=1, keepdims=True)).sum()
    return nparameters * math.log(table.sum()) - 2 * likelihood


def _upper_half(cells: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Whether each row is above its stratum's median: a fair coin, unless a parent is missing."""
    sizes, ranks = np.bincount(strata), np.empty(len(cells), dtype=np.intp)
    ranks[np.argsort(strata * NCODES + cells, kind="stable")] = np.arange(len(cells))
    return 2 * (ranks - (sizes.cumsum() - sizes)[strata]) + strata % 2 >= sizes[strata]


def _packed(signs: np.ndarray) -> np.ndarray:
    """Columns × words, from the rows × columns that fill whole words."""
    eights = signs[: len(signs) // _WORD * _WORD].view(np.uint8).reshape(-1, 8, signs.shape[1])
    packed = np.einsum("ijk,j->ik", eights, 1 << np.arange(8, dtype=np.uint8))
    return np.ascontiguousarray(packed.T).view(np.uint64)
