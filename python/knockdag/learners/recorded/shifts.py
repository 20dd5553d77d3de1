"""The evidence between regimes: how far each regime moved each node."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from knockdag.changes import Changes, ChangeTest, compare_regimes
from knockdag.screen import CONTROL, Regime, Screen
from knockdag.support.checks import InputError
from knockdag.support.labels import NodeIndex
from knockdag.support.normal import z_for

# A z-score that is taken at face value where one thing is tested, not every pair.
CLEAR = 3.0
# The noise that stands in for rounding, as a share of a node's variance.
_ROUNDING = 1e-10
_FURTHEST_GUESS = 100.0  # In units of a node's spread.
_BATCH_SWEEPS = 30


@dataclass(frozen=True, eq=False)
class Levers:
    """One comparison for each target of each regime; `base` and `moved` number the regimes.

    Where the screen has the regime without that target it is the base, and the comparison
    `isolates` the source. Otherwise the base is the control. `row` is a row of `Shifts.changes`.
    """

    source: np.ndarray
    base: np.ndarray
    moved: np.ndarray
    row: np.ndarray
    isolates: np.ndarray


class Shifts:
    """Regimes against the control, in units of each node's spread over the whole screen.

    Regime 0 is the control. Tables are nodes × regimes. An unmeasured target follows the measured
    nodes, as a node whose shift is 1 in its own regimes. `gaps` marks the shifts of measured
    nodes that have no values behind them, and are estimates.
    """

    def __init__(self, screen: Screen, test: ChangeTest, threads: int) -> None:
        self.screen = screen
        self.index = NodeIndex(screen.nodes + screen.unmeasured)
        self.nnodes, self.nmeasured = len(self.index), len(screen.nodes)
        self.regimes = _regimes(screen)
        number = {regime: place for place, regime in enumerate(self.regimes)}
        self.regime_of_group = np.array([number[group.regime] for group in screen.groups])
        self.levers, bases, moved = self._levers(number)
        self.changes: Changes = compare_regimes(screen, bases, moved, test, threads=threads)
        self.z = np.nan_to_num(self.changes.z.astype(np.float32), copy=False)
        self.targeted = np.zeros((self.nnodes, len(self.regimes)), dtype=bool)
        self.targeted[self.levers.source, self.levers.moved] = True
        self._standardise()

    def _levers(self, number: dict[Regime, int]) -> tuple[Levers, list[Regime], list[Regime]]:
        moved = list(self.regimes[1:])
        bases = [CONTROL] * len(moved)
        entries = []
        for place, regime in enumerate(self.regimes):
            for node in sorted(regime, key=self.index.__getitem__):
                base = number.get(regime.without(node))
                row = len(moved) if base else place - 1
                entries.append((self.index[node], base or 0, place, row, base is not None))
                if base:
                    bases.append(self.regimes[base])
                    moved.append(regime)
        source, base_of, place_of, rows, isolates = np.array(entries, np.intp).reshape(-1, 5).T
        return Levers(source, base_of, place_of, rows, isolates.astype(bool)), bases, moved

    def _standardise(self) -> None:
        moments, nregimes = self.screen.moments(), len(self.regimes)
        counts = np.ones(moments.mean.shape) if self.screen.exact else moments.count
        groups = np.arange(len(counts))
        pool = sparse.csr_array((np.ones(len(groups)), (self.regime_of_group, groups)))
        self.counts = np.ascontiguousarray((pool @ counts).T)
        self.sizes = self.counts.max(axis=0)
        difference = np.zeros((self.nnodes, nregimes))
        difference[: self.nmeasured, 1:] = self.changes.difference[: nregimes - 1].T
        control = self.regime_of_group == 0
        unanchored = np.flatnonzero(~counts[control].any(axis=0) & counts.any(axis=0))
        if len(unanchored):
            difference[unanchored] = self._levels(unanchored, pool)
        unknown = np.isnan(difference)
        difference[unknown] = 0
        self.counts[unknown[: self.nmeasured]] = 0

        within = np.einsum("gj,gj->j", counts / counts.sum(axis=0).clip(1), moments.variance)
        share = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
        self.unit = np.sqrt(within + np.einsum("jg,jg->j", share, difference[: len(share)] ** 2))
        self.constant = ~(self.unit > 0)
        self.unit[self.constant] = 1
        difference[: self.nmeasured] /= self.unit[:, None]
        difference[self.nmeasured :] = self.targeted[self.nmeasured :]
        self.shift = difference
        self.gaps = unknown[: self.nmeasured] & ~self.constant[:, None] & self.counts.any(axis=0)
        # Until the equations say otherwise, a target without a value was knocked out.
        node, regime = np.nonzero(self.gaps & self.targeted[: self.nmeasured])
        level = moments.mean[control].mean(axis=0)[node] / self.unit[node]
        self.shift[node, regime] = -level.clip(-_FURTHEST_GUESS, _FURTHEST_GUESS)
        self._untested = self.gaps | self.gaps[:, :1]
        counts = counts * ~self.targeted[: self.nmeasured].T[self.regime_of_group]
        df = counts.sum(axis=0) - np.count_nonzero(counts, axis=0)
        natural = np.einsum("gj,gj->j", counts / df.clip(1), moments.variance) / self.unit**2
        self.variance, self.variance_df = self._noise(natural, df)
        self.variance = np.maximum(self.variance, _ROUNDING)

    def _levels(self, nodes: np.ndarray, pool: sparse.csr_array) -> np.ndarray:
        """The regimes' means less those of the batches, for nodes that the control lacks."""
        moments = self.screen.moments()
        counts, means = moments.count[:, nodes], moments.mean[:, nodes]
        number = {batch: place for place, batch in enumerate(self.screen.batches)}
        batch = np.array([number[group.batch] for group in self.screen.groups])
        batches = sparse.csr_array((np.ones(len(batch)), (batch, np.arange(len(batch)))))
        levels = np.zeros((pool.shape[0], len(nodes)))
        for _ in range(_BATCH_SWEEPS):
            rest = means - levels[self.regime_of_group]
            offsets = batches @ (counts * rest) / (batches @ counts).clip(1)
            levels = pool @ (counts * (means - offsets[batch])) / (pool @ counts).clip(1)
        return np.where(pool @ counts > 0, levels, np.nan).T

    def keeping(self, regimes: np.ndarray) -> Shifts:
        """A copy in which only the means of these regimes count."""
        kept = copy.copy(self)
        kept.counts = self.counts * regimes
        return kept

    def filled(self, shift: np.ndarray) -> Shifts:
        """A copy with these estimates for the gaps, which may include the control's."""
        filled = copy.copy(self)
        filled.shift = shift - shift[:, :1]
        vars(filled).pop("signal", None)
        return filled

    def _noise(self, within: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's variance where it is left alone, and the degrees of freedom of that.

        With single rows, it is what the change test estimated across the regimes.
        """
        ncompared = len(self.regimes) - 1
        if self.screen.exact or (df >= ncompared / 2).all():
            return within, df + (np.inf if self.screen.exact else 0)
        stderr = self.changes.stderr[:ncompared] / self.unit
        implied = stderr**2 / (1 / self.sizes[1:, None].clip(1) + 1 / max(self.sizes[0], 1))
        typical = np.ma.median(np.ma.masked_invalid(implied), axis=0).filled(1.0)
        return np.where(df >= ncompared / 2, within, typical), np.maximum(df, ncompared / 2)

    @cached_property
    def signal(self) -> np.ndarray:
        """The shifts that stand out from noise, and those of the targets themselves."""
        clear = self.targeted.copy()
        clear[: self.nmeasured, 1:] |= np.abs(self.z[: len(self.regimes) - 1].T) > CLEAR
        node, regime = np.nonzero(self._untested)
        sampling = self.variance[node] * (
            1 / self.sizes[regime].clip(1) + 1 / max(self.sizes[0], 1)
        )
        clear[node, regime] |= self.shift[node, regime] ** 2 > CLEAR**2 * sampling
        return self.shift * clear

    @cached_property
    def lever_z(self) -> np.ndarray:
        """Levers × measured nodes; 0 for the nodes that the regime targets."""
        z = self.z[self.levers.row]
        z[self.targeted[: self.nmeasured].T[self.levers.moved]] = 0
        return z

    @cached_property
    def lever_moved(self) -> np.ndarray:
        """Whether each lever moved its source. An unmeasured one is taken on trust."""
        source, row = self.levers.source, self.levers.row
        own = self.z[row, source.clip(max=self.nmeasured - 1)]
        return (source >= self.nmeasured) | (np.abs(own) > CLEAR)

    def threshold(self, alpha: float) -> float:
        """The z-score beyond which a lever changed a node, over all levers and nodes."""
        return z_for(min(alpha, self.z.size / 2 or alpha), self.z.size)


def _regimes(screen: Screen) -> tuple[Regime, ...]:
    if CONTROL not in screen.regimes:
        raise InputError(
            "the screen has no control rows, and every regime is compared with them; "
            "add rows without a target, or name their label with control="
        )
    return (CONTROL, *(regime for regime in screen.regimes if regime))
