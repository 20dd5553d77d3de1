"""What shows the noise: rows about their means, given variances, or the means themselves."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from knockdag.effects import runs
from knockdag.effects.cleaning import Cleaning
from knockdag.effects.layout import Layout
from knockdag.effects.levels import Precision
from knockdag.effects.model import Model
from knockdag.effects.noise import Noise, Scatter, moderated, poisson_share
from knockdag.effects.observation import Observation
from knockdag.effects.passes import Summation
from knockdag.effects.regression import Regression
from knockdag.effects.totals import Totals
from knockdag.screen import Block, Screen
from knockdag.support.strips import strips

_MOST_MULTIPLIERS = 1 << 22


def adjust_squares(
    screen: Screen, layout: Layout, model: Model, totals: Totals, threads: int
) -> None:
    """Make `totals.squares` those about the fitted means, from those about the strata's."""
    width, squares, regression = len(model.offset), totals.squares, totals.regression
    strata, weight, zeros = [layout.strata], totals.seen.weight, np.zeros(width)
    table = model.multiplicative.all() and not model.cleaning.missing.nnz
    if not table or regression.patterns.design.shape[0] * width > _MOST_MULTIPLIERS:
        job = Summation(
            model.residual_pieces, strata, [2], weight, model.size, zeros, zeros, threads
        )
        squares[:] = job.over(screen)[0][1]
        return
    # With few batches only the product of counts and their means is wanting, and it is sparse.
    design, exposure, of_row = regression.patterns
    multipliers = np.exp(design @ model.coefficients - model.offset)
    pieces = functools.partial(_multiplied, model.cleaning, multipliers, of_row)
    job = Summation(pieces, strata, [1], weight, 1 / model.size, zeros + 1, zeros, threads)
    products = job.over(screen)[0][0]
    for some in strips(width, len(squares)):
        level, weights = model.level[some], exposure[some]
        weights = weights.toarray() if 20 * weights.nnz > np.prod(weights.shape) else weights
        plain = squares[some] + regression.weight[some, None] * totals.means[some] ** 2
        rest = plain + level * (level * (weights @ multipliers**2) - 2 * products[some])
        squares[some] = rest * (rest > 1e-13 * plain)


def _multiplied(
    cleaning: Cleaning, multipliers: np.ndarray, of_row: np.ndarray, block: Block
) -> Iterator[tuple[slice, Any]]:
    for piece in block.pieces():
        for rows, values in cleaning.pieces(piece):
            if sparse.issparse(values):
                places = (of_row[rows] * values.shape[1]).repeat(np.diff(values.indptr))
                data = values.data * multipliers.take(places + values.indices)
                yield rows, sparse.csr_array((data, values.indices, values.indptr), values.shape)
            else:
                yield rows, values * multipliers[of_row[rows]]


def scatter_of(
    layout: Layout,
    seen: Observation,
    regression: Regression,
    model: Model,
    squares: np.ndarray,
    exposure: np.ndarray | None,
) -> Scatter:
    total, weight, gaps = layout.by_stratum, seen.weight, seen.cleaning.missing
    own_df = (total() - 1).clip(0)
    df = own_df[:, None]
    if gaps.nnz:
        df = (df - (layout.strata.T @ gaps).toarray()).clip(0)
    df = df * (1 - regression.rank / df.sum(axis=0).clip(1)).clip(0)

    def expected(variance: np.ndarray | float) -> np.ndarray:
        absorbed = total(weight**2 * variance) / regression.weight.clip(1e-300)
        return np.where(own_df > 0, (total(weight * variance) - absorbed) / own_df.clip(1), 1)

    targeted = layout.targeted[: len(squares)]
    targeted.resize(squares.shape)
    mean = model.level if exposure is None else model.level * exposure
    if layout.additive:
        mean = seen.survey.mean[None]
    bases = expected(1 / seen.depth.size), expected(1.0)
    return Scatter(squares, df, mean, targeted, *bases)


def from_summaries(
    screen: Screen, layout: Layout, scatter: Scatter, precision: Precision
) -> tuple[Scatter, Precision, np.ndarray]:
    """What the groups' own variances and counts say, in place of what their means do."""
    moments, ones = screen.moments(), np.ones(len(scatter.flat))
    if screen.exact:
        scatter = scatter._replace(squares=0 * scatter.squares, df=0 * scatter.df)
        zero = 0 * precision.weight
        return scatter, precision._replace(shallow=zero, flat=zero), zero + np.inf
    strata, sizes = layout.strata.T, screen.sizes()
    nrows = layout.members.T @ sizes
    nrows[0] += sizes.sum() * layout.additive
    scatter = scatter._replace(
        squares=strata @ (moments.count * moments.variance),
        df=strata @ (moments.count - 1).clip(0),
        shallow=ones,
        flat=ones,
    )
    known = precision.known
    if not layout.additive and (moments.count != sizes[:, None]).any():
        known = strata @ moments.count / nrows.clip(1)[:, None]
    sampling = (nrows > 0) / precision.weight
    return scatter, precision._replace(shallow=sampling, flat=sampling, known=known), nrows


def across_units(
    noise: Noise,
    level: np.ndarray,
    precision: Precision,
    is_count: np.ndarray,
) -> Noise:
    """The noise as the spread of the units about their median, of which few should be effects."""
    count = np.isfinite(level).sum(axis=0)
    ordered, columns = np.sort(level, axis=0), np.arange(len(count))
    centre = (ordered[(count - 1).clip(0) // 2, columns] + ordered[count // 2, columns]) / 2
    deviations = (level - centre) / np.sqrt(precision.flat.clip(1e-300))[:, None]
    plain = np.nansum(deviations**2, axis=0) / (count - 1).clip(1)
    robust = runs.null_variance(deviations) * (count / (count - 2).clip(1))
    # Ties can bring a robust spread down to nothing.
    usable = (count >= runs.FEWEST_REGIMES) & (robust > 0)
    variance, df = np.where(usable, robust, plain), np.where(usable, count / 2, count - 1).clip(0)
    some = np.flatnonzero((variance > 0) & ~is_count)
    variance[some], df[some] = moderated(variance[some], df[some], centre[some])
    variance = np.where(is_count, np.maximum(variance, noise.variance), variance)
    poisson = poisson_share(variance, noise.reference, is_count)
    return dataclasses.replace(noise, variance=variance, df=df, poisson=poisson, shallow=poisson)
