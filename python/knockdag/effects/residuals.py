"""Rows less their fitted means, on the scale of the shifts and without gaps."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse

from knockdag.effects.fit import Fit
from knockdag.effects.layout import Layout, indicators
from knockdag.effects.model import CountScales, Model
from knockdag.effects.views import ConvertedRows
from knockdag.screen import Block, Chunk, Screen

T = TypeVar("T")

_MOST_FILLED = 2000  # Among more nodes a gap gets its unit's mean.
_FILLING_ERROR = 1e-4
_PRIOR_COUNTS = 5.0


@dataclass(frozen=True, eq=False)
class _Conversion:
    model: Model
    scales: CountScales | None
    factors: np.ndarray
    held: sparse.csr_array  # The gaps at a row's own targets, which are taken to be fixed there.
    moved: np.ndarray | None = None  # Strata × nodes: what filling the gaps adds to the means.
    precision: np.ndarray | None = None
    single: bool = False

    @property
    def gaps(self) -> sparse.csr_array:
        """Those that are filled."""
        return self.model.cleaning.missing > self.held

    def of(self, places: np.ndarray) -> _Conversion:
        scales = self.scales and self.scales.of(places)
        return _Conversion(
            self.model.of(places), scales, self.factors[places], self.held[:, places]
        )

    def __call__(self, piece: Block) -> np.ndarray:
        model = self.model
        if not model.cleaning.missing.nnz:
            return model.residuals(piece, self.scales, self.factors, single=self.single)
        residuals = model.residuals(piece, self.scales)
        if self.moved is not None:
            residuals -= self.moved[model.stratum_of_row[piece.rows]]
        residuals[self.held[piece.rows].nonzero()] = 0
        _fill(residuals, self.precision)
        residuals *= self.factors
        return residuals.astype(np.float32) if self.single else residuals


def _fill(residuals: np.ndarray, precision: np.ndarray | None) -> None:
    """Put in each gap its mean given the rest of its row."""
    gaps = np.isnan(residuals)
    residuals[gaps], counts = 0, gaps.sum(axis=1)
    if precision is None:
        return
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count * count // (1 << 22)):
            columns = gaps[rows].nonzero()[1].reshape(-1, count)
            pull = np.take_along_axis(residuals[rows] @ precision, columns, axis=1)
            blocks = precision[columns[:, :, None], columns[:, None, :]]
            residuals[rows[:, None], columns] = -np.linalg.solve(blocks, pull[:, :, None])[:, :, 0]


def _gap_scatter(missing: sparse.csr_array, precision: np.ndarray | None) -> np.ndarray | float:
    """What filling leaves out of the scatter: the sum of the gaps' conditional covariances."""
    if precision is None:
        return 0.0
    scatter, counts = np.zeros(precision.size), np.diff(missing.indptr)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count * count // (1 << 22)):
            columns = missing[rows].indices.reshape(-1, count)
            cells = columns[:, :, None], columns[:, None, :]
            places, blocks = cells[0] * len(precision) + cells[1], np.linalg.inv(precision[cells])
            np.add.at(scatter, places.ravel(), blocks.ravel())
    return scatter.reshape(precision.shape)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Their scatter over `residual_df` is the covariance of a row, on the scale of the shifts."""

    _screen: Screen
    _conversion: _Conversion
    _groups: np.ndarray
    _additive: bool
    residual_df: float

    def reduce(
        self,
        summarise: Callable[[Chunk], T],
        merge: Callable[[T, T], T],
        columns: np.ndarray | None = None,
        factors: np.ndarray | float = 1.0,
        *,
        single: bool = False,
        units: np.ndarray | None = None,
    ) -> T:
        """`Rows.reduce` on all nodes or on `columns`. A row's group is its unit, or -1 if none.

        The values are multiplied by `factors`, one for each of all the nodes. With `single` they
        are float32. Rows that are not of the `units`, if those are given, may be passed over.
        """
        conversion, later = self._conversion, None
        if columns is not None and not np.array_equal(columns, np.arange(len(conversion.factors))):
            later = columns
        conversion = dataclasses.replace(conversion, factors=conversion.factors * factors)
        if later is not None and conversion.precision is None:
            conversion, later = conversion.of(np.asarray(later)), None
        conversion = dataclasses.replace(conversion, single=single)
        visit = functools.partial(_narrowed, summarise, later, self._additive)
        groups, width = self._groups, len(conversion.factors)
        if units is not None and 2 * (wanted := np.isin(groups, units)).sum() < len(groups):
            groups = np.where(wanted, groups, -1)
        return ConvertedRows(self._screen, groups, conversion, width).reduce(visit, merge)

    @property
    def gap_scatter(self) -> np.ndarray | float:
        """To be added to the scatter of the rows, whose filled gaps do not vary as values would."""
        conversion = self._conversion
        return _gap_scatter(self._missing, conversion.precision) * conversion.factors[0] ** 2

    @property
    def gap_shares(self) -> np.ndarray:
        missing = self._missing
        return missing.sum(axis=0) / max(missing.shape[0], 1)

    @property
    def _missing(self) -> sparse.csr_array:
        return self._conversion.gaps[self._groups >= 0]

    @property
    def moved(self) -> np.ndarray | None:
        """Units × nodes: how far filling the gaps has moved the means."""
        return None if self._additive else self._conversion.moved


def _narrowed(
    summarise: Callable[[Chunk], T], columns: np.ndarray | None, additive: bool, chunk: Chunk
) -> T:
    values = chunk.values if columns is None else chunk.values.take(columns, axis=1)
    return summarise(Chunk(values, chunk.groups - additive))


def residuals_of(fit: Fit, baseline: np.ndarray) -> Residuals | None:
    """`baseline` is the level that a count's shifts are relative to."""
    if fit.model is None:
        return None
    layout, noise, nnodes = fit.layout, fit.noise, len(baseline)
    prior = _PRIOR_COUNTS / fit.precision.weight[: len(fit.model.level)]
    scales = CountScales(baseline, noise.poisson, noise.shallow, prior)
    held = _held(fit.model.cleaning.missing, layout)
    conversion = _Conversion(
        fit.model, scales if fit.is_count.any() else None, np.ones(nnodes), held
    )
    share = fit.model.cleaning.missing.nnz / layout.kept.sum() / nnodes
    if share and nnodes <= min(_MOST_FILLED, fit.residual_df / 2):
        # Expectation and maximisation. In each round a node's error falls by its share of gaps.
        worst = np.clip(conversion.gaps.sum(axis=0).max() / layout.kept.sum(), 0.01, 0.4)
        for _ in range(2 if share < 0.01 else round(np.log(_FILLING_ERROR) / np.log(worst))):
            conversion = _refitted(fit, conversion)
    conversion = dataclasses.replace(conversion, factors=conversion.factors * fit.copies**-0.5)
    return Residuals(
        fit.screen, conversion, layout.stratum_of_row, layout.additive, fit.residual_df
    )


def _held(missing: sparse.csr_array, layout: Layout) -> sparse.csr_array:
    if not missing.nnz:
        return missing
    if layout.additive:
        return sparse.csr_array(missing.shape, dtype=bool)
    return missing.multiply(layout.strata @ layout.targeted) > 0


def _refitted(fit: Fit, conversion: _Conversion) -> _Conversion:
    nrows = fit.layout.by_stratum().clip(1)[:, None]
    rows = ConvertedRows(fit.screen, fit.layout.stratum_of_row, conversion)
    totals = rows.reduce(functools.partial(_totals, len(nrows)), operator.iadd)
    sums, gram = totals[: len(nrows)], totals[len(nrows) :]
    gram = gram - sums.T @ (sums / nrows)
    gram += _gap_scatter(conversion.gaps[fit.layout.kept], conversion.precision)
    gram /= fit.residual_df
    unit = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    ridge = 1e-8 + (gram.diagonal() <= 0)
    precision = np.linalg.inv(gram / np.outer(unit, unit) + np.diag(ridge)) / np.outer(unit, unit)
    # Only the gaps move a mean: a weighted mean's plain residuals need not add up to 0.
    gaps = (fit.layout.strata.T @ conversion.model.cleaning.missing).toarray() > 0
    moved = sums / nrows * gaps + (0 if conversion.moved is None else conversion.moved)
    conversion = dataclasses.replace(conversion, precision=precision, moved=moved)
    return conversion


def _totals(nstrata: int, chunk: Chunk) -> np.ndarray:
    sums = indicators(chunk.groups, nstrata).T @ chunk.values
    return np.vstack([sums, chunk.values.T @ chunk.values])
