"""The fitted mean of every value, and what the rows leave of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knockdag import _core
from knockdag.effects.cleaning import COPIED_VALUES, Cleaning
from knockdag.effects.layout import Layout
from knockdag.effects.observation import Observation
from knockdag.effects.passes import core_arrays
from knockdag.effects.regression import Regression
from knockdag.screen import Block

_MOST_FILLINGS, _TOLERANCE = 100, 1e-6


class CountScales(NamedTuple):
    """Scales each count to the variance that it would have at `baseline` and average depth.

    `poisson` and `shallow` are as in `Noise`. Each stratum's `prior` steadies its level.
    """

    baseline: np.ndarray
    poisson: np.ndarray
    shallow: np.ndarray
    prior: np.ndarray

    def of(self, places: np.ndarray) -> CountScales:
        return CountScales(
            self.baseline[places], self.poisson[places], self.shallow[places], self.prior
        )


@dataclass(frozen=True, eq=False)
class Model:
    """A row's mean is its stratum's `level` plus, or if `multiplicative` times the exponential of,
    `design @ coefficients - offset`. That of a count is also multiplied by its row's `size`.
    Rows with the same `pattern`, if those are given, have the same row of the design.
    """

    cleaning: Cleaning
    is_count: np.ndarray
    multiplicative: np.ndarray
    level: np.ndarray
    coefficients: np.ndarray
    offset: np.ndarray
    design: Any
    pattern: np.ndarray | None
    size: np.ndarray
    stratum_of_row: np.ndarray

    def of(self, places: np.ndarray) -> Model:
        """The same for some of the columns."""
        if np.array_equal(places, np.arange(len(self.offset))):
            return self
        names = "is_count", "multiplicative", "level", "coefficients", "offset"
        chosen = {name: getattr(self, name).take(places, axis=-1) for name in names}
        return dataclasses.replace(self, cleaning=self.cleaning.of(places), **chosen)

    def values(self, piece: Block) -> np.ndarray:
        """With counts over their size factors, and NaN where missing. Not to be written to."""
        values = self.cleaning.with_gaps().dense(piece)
        if not self.is_count.any():
            return values
        size = self.size[piece.rows, None]
        return values / (size if self.is_count.all() else np.where(self.is_count, size, 1))

    def adjustment(self, rows: Any) -> np.ndarray:
        return self.design[rows] @ self.coefficients - self.offset

    def adjusted(self, piece: Block, kept: np.ndarray | bool = False) -> np.ndarray:
        """`values` without batches and covariates, except in the columns that are `kept`."""
        values = self.values(piece)
        if not len(self.coefficients):
            return values
        adjustment = np.where(kept, 0, self.adjustment(piece.rows))
        divisor = np.exp((adjustment * self.multiplicative).clip(-5, None))
        return np.where(self.multiplicative, values / divisor, values - adjustment)

    def residuals(
        self,
        piece: Block,
        scales: CountScales | None = None,
        factors: np.ndarray | float = 1.0,
        *,
        single: bool = False,
    ) -> np.ndarray:
        """`values` less their means, times each column's factor, and perhaps in float32."""
        values, columns, rows = piece.values, self.cleaning.columns, piece.rows
        if not self.cleaning.leaves(piece):
            values, columns = self.cleaning.with_gaps().dense(piece), np.arange(len(columns))
        adjustments, of_row = self.coefficients, np.zeros(0, np.intp)
        if len(adjustments):
            numbers = np.r_[rows]
            pattern = numbers if self.pattern is None else self.pattern[rows]
            _, first, of_row = np.unique(pattern, return_index=True, return_inverse=True)
            adjustments = self.adjustment(numbers[first])
            np.exp(adjustments, out=adjustments, where=self.multiplicative)
        strata, size = self.stratum_of_row[rows], self.size[rows]
        by_column = [self.is_count, self.multiplicative, np.broadcast_to(factors, len(columns))]
        return _core.residual_rows(
            core_arrays(values),
            values.shape[1],
            columns,
            self.level,
            strata.clip(0),
            adjustments,
            of_row,
            [*by_column, *(scales[:3] if scales else ())],
            [size, scales.prior[strata] if scales else size],
            single,
        )

    def residual_pieces(self, block: Block) -> Iterator[tuple[slice, np.ndarray]]:
        """With 0 for a missing value."""
        for piece in block.pieces(COPIED_VALUES):
            residuals = self.residuals(piece)
            if self.cleaning.missing.nnz:
                residuals[self.cleaning.missing[piece.rows].nonzero()] = 0
            yield piece.rows, residuals


def _adjusted(level: np.ndarray, adjustment: np.ndarray, multiplicative: np.ndarray) -> np.ndarray:
    return np.where(multiplicative, level * np.exp(adjustment * multiplicative), level + adjustment)


def fitted_model(
    layout: Layout, seen: Observation, regression: Regression, means: np.ndarray, sums: np.ndarray
) -> tuple[Model, np.ndarray | None]:
    """The model, and each stratum's mean multiplier if any column has one.

    `means` are each stratum's, over the values that are known, and `sums` are by regressor.
    """
    multiplicative = seen.is_count & (not layout.additive and len(sums) > 0)
    coefficients, offset = np.zeros_like(sums), np.zeros(len(seen.origin))
    level, exposure = means, np.ones_like(means) if multiplicative.any() else None

    def solve(columns: np.ndarray, means: np.ndarray, sums: np.ndarray) -> None:
        totals, scaled = means * regression.weight[:, None], multiplicative[columns]
        if (places := columns[~scaled]).size:
            found = coefficients[:, places] = regression.linear(
                totals[:, ~scaled], sums[:, ~scaled]
            )
            offset[places] = regression.centre @ found
            level[:, places] = means[:, ~scaled] - regression.means @ found + offset[places]
        if exposure is not None and (places := columns[scaled]).size:
            chosen = slice(None) if scaled.all() else scaled
            *fit, multiplier = regression.log_linear(totals[:, chosen], sums[:, chosen])
            coefficients[:, places], offset[places] = fit
            exposure[:, places] = multiplier = multiplier.clip(1e-9)
            level[:, places] = means[:, chosen] / multiplier

    if len(sums):
        level, gaps = means.copy(), seen.cleaning.missing
        columns = np.unique(gaps.indices)
        fill = gaps[:, columns].tocoo()
        strata, places = layout.stratum_of_row[fill.row], columns[fill.col]
        start = fill.data = means[strata, places]
        complete = sums.copy()
        complete[:, columns] += (regression.weighted.T @ fill).toarray()
        solve(np.arange(len(offset)), means, complete)
        # Filling the gaps with their fitted means, again and again, fits the known values alone.
        for _ in range(_MOST_FILLINGS if fill.nnz else 0):
            design = regression.design[fill.row].tocoo()
            products = design.data * coefficients[design.col, places[design.row]]
            adjustment = np.bincount(design.row, products, len(places)) - offset[places]
            fitted = _adjusted(level[strata, places], adjustment, multiplicative[places])
            if np.allclose(fitted, fill.data, 0, _TOLERANCE * np.std(fitted - start)):
                break
            fill.data = fitted - start
            moved = (regression.strata.T @ fill).toarray() / regression.weight.clip(1e-300)[:, None]
            fill.data = fitted
            more = (regression.weighted.T @ fill).toarray()
            solve(columns, means[:, columns] + moved, sums[:, columns] + more)
    level += seen.origin
    model = Model(
        seen.cleaning,
        seen.is_count,
        multiplicative,
        level,
        coefficients,
        offset,
        regression.design,
        regression.patterns.of_row if multiplicative.any() else None,
        seen.depth.size,
        layout.stratum_of_row,
    )
    return model, exposure
