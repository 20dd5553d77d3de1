"""Batches, covariates and additive targets: what is fitted besides a mean for each regime."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from knockdag.effects.layout import Layout, indicators
from knockdag.screen import Covariate, Factor
from knockdag.support.labels import Node
from knockdag.support.resources import require_memory

# A ridge this small biases nothing, and gives a contrast that the design does not identify a
# variance that cannot be missed.
_RIDGE, UNIDENTIFIED = 1e-11, 1e5
_STRIP_VALUES = 1 << 21
_MOST_SWEEPS, _TOLERANCE = 300, 1e-5
_LEAST_EIGENVALUE = 0.05


class Term(NamedTuple):
    """Columns of the design: an indicator for each level of a factor, or one number."""

    name: Node
    matrix: Any
    is_factor: bool


class Patterns(NamedTuple):
    """The distinct rows of a design, the weight that each stratum has in each, and each row's."""

    design: Any
    exposure: Any
    of_row: np.ndarray


def terms_of(name: Node, covariate: Covariate, kept: np.ndarray) -> list[Term]:
    """No term if it is constant. A missing number gets the mean, and a factor that marks it."""
    if isinstance(covariate, Factor):
        levels, codes = np.unique(covariate.codes[kept], return_inverse=True)
        places = np.full(len(kept), -1)
        places[kept] = codes
        return [Term(name, indicators(places, len(levels)), True)] if len(levels) > 1 else []
    known = kept & np.isfinite(covariate)
    terms = terms_of(name, Factor(known.astype(np.intp), (False, True)), kept)
    if known.any() and np.ptp(covariate[known]):
        scores = np.where(known, covariate - covariate[known].mean(), 0) / covariate[known].std()
        terms.append(Term(name, sparse.csr_array(scores[:, None]), False))
    return terms


def design_of(layout: Layout, terms: Sequence[Term]) -> Any:
    """Rows × regressors: the targets if they add up, and then the terms."""
    targets = layout.members[:, 1:] if layout.additive else sparse.csr_array((len(layout.kept), 0))
    return sparse.hstack([targets, *(term.matrix for term in terms)], format="csr")


def _weighted(matrix: Any, weight: np.ndarray) -> Any:
    data = matrix.data * weight.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


class Regression:
    """Weighted least squares from sums, with the regimes' means absorbed.

    Regimes and not guides are absorbed, so that a well which lies in one batch hides no batch.
    """

    def __init__(self, layout: Layout, terms: Sequence[Term], weight: np.ndarray) -> None:
        self.terms, self.design = terms, design_of(layout, terms)
        self.ntargets = len(layout.units) - 1 if layout.additive else 0
        size = self.design.shape[1]
        require_memory(
            8 * 4 * size * size,
            f"a regression on {size:,} targets, batches and categories",
            "check that batch= and covariates= are no identifiers",
        )
        self._layout, self._row_weight = layout, weight
        self.weight = layout.by_stratum(weight)
        regime_of = layout.regime_of_unit[: len(self.weight)]
        self._pooling = indicators(regime_of, regime_of.max() + 1).T.tocsr()
        self.weighted = _weighted(self.design, weight)
        totals = (
            (layout.strata.T @ self.weighted).toarray() if size else np.zeros((len(regime_of), 0))
        )
        self.means = totals / self.weight.clip(1e-300)[:, None]
        # Batches and covariates are held at their average in the controls, or else in all rows.
        usual = layout.is_control[: len(totals)] | (not layout.has_control)
        self.centre = totals[usual].sum(axis=0) / self.weight[usual].sum()
        self.centre[: self.ntargets] = 0
        totals, self._regime_weight = (
            self._pooling @ totals,
            (self._pooling @ self.weight).clip(1e-300),
        )
        self._regime_means = totals / self._regime_weight[:, None]
        gram = (self.weighted.T @ self.design).toarray()
        self._scale = np.sqrt(gram.diagonal()).clip(1e-150)
        gram -= totals.T @ self._regime_means
        gram /= np.outer(self._scale, self._scale)
        self._within = gram
        self._root = linalg.cholesky(gram + _RIDGE * np.eye(size), lower=True) if size else gram

    @cached_property
    def strata(self) -> Any:
        """Rows × strata, with the rows' weights."""
        return _weighted(self._layout.strata, self._row_weight)

    def whitened(self, contrasts: np.ndarray) -> np.ndarray:
        """Rows whose squared lengths are the variances of these contrasts of the coefficients."""
        if not contrasts.size:
            return contrasts
        return linalg.solve_triangular(self._root, (contrasts / self._scale).T, lower=True).T

    @cached_property
    def rank(self) -> int:
        return round(len(self._scale) - _RIDGE * (self.whitened(np.diag(self._scale)) ** 2).sum())

    def _scores(self, strata_sums: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return self.whitened((sums - self._regime_means.T @ (self._pooling @ strata_sums)).T).T

    def explained(self, strata_sums: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The sum of squares that the regimes and regressors account for, in each column."""
        regimes = (self._pooling @ strata_sums) ** 2 / self._regime_weight[:, None]
        return regimes.sum(axis=0) + (self._scores(strata_sums, sums) ** 2).sum(axis=0)

    def linear(self, strata_sums: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Coefficients, regressors × columns, from the sums by stratum and by regressor."""
        scores = self._scores(strata_sums, sums)
        if not scores.size:
            return scores
        return linalg.solve_triangular(self._root.T, scores) / self._scale[:, None]

    @cached_property
    def patterns(self) -> Patterns:
        rows = np.flatnonzero(self._layout.kept)
        keys = [term.matrix @ np.arange(1.0, term.matrix.shape[1] + 1) for term in self.terms]
        first, inverse = rows[:1], np.zeros(len(rows), np.intp)
        for key in keys:
            if len(first) < len(rows):
                values, codes = np.unique(key[rows], return_inverse=True)
                joint = inverse * len(values) + codes
                _, first, inverse = np.unique(joint, return_index=True, return_inverse=True)
        exposure = self.strata[rows].T @ indicators(inverse, len(first))
        of_row = np.zeros(len(self._row_weight), dtype=np.intp)
        of_row[rows] = inverse
        return Patterns(self.design[rows[first]], exposure.tocsr(), of_row)

    def log_linear(self, strata_sums: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
        """Poisson regression: the coefficients, their offset, and each stratum's mean multiplier.

        A row's multiplier is exp(design @ coefficients - offset), and has a mean of 1.
        """
        patterns, exposure, _ = self.patterns
        coefficients, multiplier = np.zeros_like(sums), np.zeros_like(strata_sums)
        step, by_regime = max(_STRIP_VALUES // patterns.shape[0], 1), self._pooling @ exposure
        if by_regime.nnz > 0.05 * np.prod(by_regime.shape):
            by_regime = by_regime.toarray()
        for start in range(0, sums.shape[1], step):
            strip = slice(start, start + step)
            totals = self._pooling @ strata_sums[:, strip]
            coefficients[:, strip] = self._scaled(patterns, by_regime, totals, sums[:, strip])
            multiplier[:, strip] = exposure @ np.exp(patterns @ coefficients[:, strip])
        mean = multiplier.sum(axis=0) / self.weight.sum()
        multiplier /= mean
        multiplier /= self.weight.clip(1e-300)[:, None]
        return coefficients, np.log(mean), multiplier

    def _scaled(
        self, patterns: Any, exposure: Any, totals: np.ndarray, sums: np.ndarray
    ) -> np.ndarray:
        """Iterative scaling: each factor in turn, and then all numbers, are made to fit their sums.

        The numbers take a step like Newton's, with their correlations taken from least squares.
        """
        coefficients, active = np.zeros_like(sums), np.flatnonzero(totals.any(axis=0))
        widths = [term.matrix.shape[1] for term in self.terms]
        places = np.split(np.arange(len(sums)), np.cumsum(widths)[:-1])
        factors = [some for some, term in zip(places, self.terms, strict=True) if term.is_factor]
        numbers = np.flatnonzero(np.repeat([not term.is_factor for term in self.terms], widths))
        steps = [(some, patterns[:, some]) for some in factors]
        if len(numbers):
            steps.append((numbers, patterns[:, numbers].toarray()))
            values, vectors = linalg.eigh(self._within[np.ix_(numbers, numbers)])
            inverse = vectors / values.clip(_LEAST_EIGENVALUE) @ vectors.T
        tiny, last = 1e-9 * totals.sum(axis=0), 0 * sums[numbers]
        pace, slope = np.ones(len(tiny)), np.zeros(len(tiny))
        rates = np.ones((patterns.shape[0], len(active)))
        for _ in range(_MOST_SWEEPS):
            moved, small = np.zeros(len(active)), tiny[active]
            for some, columns in steps:
                fitted = exposure.T @ (totals[:, active] / (exposure @ rates).clip(1e-300))
                fitted *= rates
                cells, found = np.ix_(some, active), columns.T @ fitted
                gap = sums[cells] - found
                if some is numbers:
                    root = np.sqrt((columns**2).T @ fitted + small)
                    change = (inverse @ (gap / root) / root * pace[active]).clip(-0.5, 0.5)
                    # Where the last step overshot by half, the correlations were too far off.
                    overshot = (last[:, active] * gap).sum(axis=0) < -slope[active] / 2
                    pace[active[overshot]] /= 2
                    last[:, active], slope[active] = change, (change * gap).sum(axis=0)
                else:
                    change = np.log((sums[cells].clip(0) + small) / (found + small))
                change = (coefficients[cells] + change).clip(-25, 25) - coefficients[cells]
                coefficients[cells] += change
                rates *= np.exp(columns @ change)
                moved = np.maximum(moved, abs(gap).max(axis=0) * 1e-9 / small)
            if not (going := moved > _TOLERANCE).all():
                active, rates = active[going], rates.compress(going, axis=1)
            if not len(active):
                break
        return coefficients
