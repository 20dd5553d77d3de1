"""Which rows share a mean: those of one guide, or under high MOI all."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from knockdag.screen import CONTROL, Regime, Screen
from knockdag.screen.incidence import implies_control, incidence
from knockdag.support.checks import InputError


class Unit(NamedTuple):
    """The rows of one guide or well, in all batches; under high MOI, all that hold one target."""

    regime: Regime
    guide: Hashable = None


@dataclass(frozen=True, eq=False)
class Layout:
    """Units by regime, the controls first. There is always one of those, if only without rows.

    A row has at most one unit, unless effects are taken to be `additive`: then it has one for each
    of its targets, as `carried` has them, and none for the control. A *stratum* is a set of rows
    with a free mean: a unit, or if additive all rows. `targeted` is units × nodes.
    """

    units: tuple[Unit, ...]
    stratum_of_row: np.ndarray
    targeted: Any
    has_control: bool
    carried: Any = None

    @property
    def additive(self) -> bool:
        return self.carried is not None

    @cached_property
    def kept(self) -> np.ndarray:
        return self.stratum_of_row >= 0

    @property
    def nstrata(self) -> int:
        return 1 if self.additive else len(self.units)

    @property
    def strata(self) -> Any:
        """Rows × strata. It is made for each use, so that little is kept for a row."""
        return indicators(self.stratum_of_row, self.nstrata)

    @property
    def members(self) -> Any:
        """Rows × units."""
        return self.carried if self.additive else self.strata

    def by_stratum(self, values: np.ndarray | None = None) -> np.ndarray:
        """The sums of a number for each row, or else the numbers of rows."""
        return np.bincount(self.stratum_of_row + 1, values, self.nstrata + 1)[1:].astype(float)

    @cached_property
    def nrows(self) -> np.ndarray:
        """Of each unit. If effects add up, all rows count for the control."""
        nrows = self.by_stratum()
        return np.append(nrows, self.carried.sum(axis=0)[1:]) if self.additive else nrows

    @cached_property
    def regimes(self) -> tuple[Regime, ...]:
        return tuple(dict.fromkeys(unit.regime for unit in self.units))

    @cached_property
    def regime_of_unit(self) -> np.ndarray:
        place = {regime: position for position, regime in enumerate(self.regimes)}
        return np.array([place[unit.regime] for unit in self.units])

    @cached_property
    def units_of_regime(self) -> list[np.ndarray]:
        return np.split(np.arange(len(self.units)), np.bincount(self.regime_of_unit).cumsum()[:-1])

    @property
    def is_control(self) -> np.ndarray:
        return self.regime_of_unit == 0

    def own_in(self, rows: np.ndarray) -> np.ndarray:
        """These rows × nodes: where the node was a target of the row."""
        if self.additive:
            return (self.carried[rows] @ self.targeted).toarray() > 0
        return (indicators(self.stratum_of_row[rows], self.nstrata) @ self.targeted).toarray() > 0

    def own_rows(self, node: int) -> np.ndarray:
        """A mask of the rows in which this node was a target."""
        units, of_node = np.zeros(len(self.units) + 1, dtype=bool), self._units_of_node
        units[of_node.indices[of_node.indptr[node] : of_node.indptr[node + 1]]] = True
        return self.carried @ units[:-1] > 0 if self.additive else units[self.stratum_of_row]

    @cached_property
    def _units_of_node(self) -> Any:
        return self.targeted.tocsc()

    @property
    def df(self) -> int:
        """What the means leave of the rows."""
        return int(self.kept.sum() - np.count_nonzero(self.nrows))


def indicators(codes: np.ndarray, count: int) -> Any:
    """A CSR matrix with a 1 at each row's code, unless that is negative."""
    kept = codes >= 0
    starts = np.zeros(len(codes) + 1, np.int32)
    kept.cumsum(out=starts[1:])
    return sparse.csr_array((np.ones(starts[-1]), codes[kept], starts), (len(codes), count))


def layout_of(screen: Screen, by: str | None = None) -> Layout:
    """`by` is "guide" or "target" where that is what must be told apart."""
    regimes = [CONTROL, *(regime for regime in screen.regimes if regime)]
    place = {regime: position for position, regime in enumerate(regimes)}
    of_group = np.array([*(place[group.regime] for group in screen.groups), -1], np.int32)
    of_row = of_group[screen.samples.groups]
    sizes = np.bincount(of_row[of_row >= 0], minlength=len(regimes))
    has_control = bool(sizes[0])
    if not has_control and not implies_control(regimes[1:]):
        raise InputError(
            "the screen has no control, and its regimes do not imply one; add rows without "
            "intervention, or name their label with control="
        )
    terms, design = incidence(regimes)
    if _needs_regression(design, sizes, by):
        units = (Unit(CONTROL), *map(Unit, terms))
        design = sparse.hstack([sparse.csr_array((len(regimes), 1)), design], format="csr")
        carried = indicators(of_row, len(regimes)) @ design
        return Layout(units, np.minimum(of_row, 0), _targeted(units, screen), has_control, carried)

    codes, guides = screen.samples.guides
    keys, pairs = np.flatnonzero(sizes), of_row
    if len(guides) > 1:
        with_guides = of_row * np.int64(len(guides)) + codes
        distinct = np.unique(with_guides[of_row >= 0])
        # Labels such as A_1 and A_2, each on one row, number replicates and not guides.
        if by == "guide" or sizes.sum() - len(distinct) >= len(distinct) - len(keys):
            keys, pairs = distinct, with_guides
        else:
            guides = (None,)
    units = tuple(Unit(regimes[key // len(guides)], guides[key % len(guides)]) for key in keys)
    stratum = keys.searchsorted(pairs).astype(np.int32) + (not has_control)
    stratum[of_row < 0] = -1
    units = units if has_control else (Unit(CONTROL), *units)
    return Layout(units, stratum, _targeted(units, screen), has_control)


def _needs_regression(design: Any, sizes: np.ndarray, by: str | None) -> bool:
    """Whether combinations are too many to stand alone, or are the only evidence on targets."""
    ntargets, nterms = np.diff(design.indptr), design.shape[1]
    if np.count_nonzero((ntargets > 1) & (sizes == 1)) > 2 * nterms:
        return True
    pooled = 2 * np.count_nonzero(ntargets == 1) < nterms or not sizes[0]
    return by == "target" and bool(pooled and np.count_nonzero(sizes) > nterms)


def _targeted(units: tuple[Unit, ...], screen: Screen) -> Any:
    pairs = [
        (place, screen.index[node])
        for place, unit in enumerate(units)
        for node in unit.regime
        if node in screen.index
    ]
    ends = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(pairs)), tuple(ends)), (len(units), len(screen.nodes)))
