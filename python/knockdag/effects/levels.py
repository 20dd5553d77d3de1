"""Each unit's mean, how precise it is, and the controls' mean."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from knockdag.effects.depth import REFERENCE_COLUMNS, unit_offsets
from knockdag.effects.layout import Layout
from knockdag.effects.model import Model
from knockdag.effects.noise import Scatter
from knockdag.effects.observation import Observation
from knockdag.effects.regression import UNIDENTIFIED, Regression
from knockdag.screen.incidence import incidence
from knockdag.support.strips import strips


class Precision(NamedTuple):
    """For each unit, its `weight`, and the variance of its mean for a row's variance of 1.

    That is `shallow` for variance that falls with depth and `flat` for the rest, to which the
    squared length of its row of `imbalance` adds the error of adjusting it. A count's depth has
    the relative variance `depth`. `known` and `exposure`, unless None, are units × nodes: the
    share of the rows that has a value, and a count's mean multiplier.
    """

    weight: np.ndarray
    shallow: np.ndarray
    flat: np.ndarray
    imbalance: np.ndarray
    depth: np.ndarray
    known: np.ndarray | None
    exposure: np.ndarray | None

    @property
    def adjusting(self) -> np.ndarray:
        """The factor by which adjusting raises a unit's variance."""
        return 1 + (self.imbalance**2).sum(axis=1) * self.weight

    def of(self, columns: slice) -> Precision:
        known, exposure = (t if t is None else t[:, columns] for t in (self.known, self.exposure))
        return self._replace(known=known, exposure=exposure)


def unit_levels(
    layout: Layout,
    seen: Observation,
    regression: Regression,
    model: Model,
    known: np.ndarray,
    exposure: np.ndarray | None,
) -> tuple[np.ndarray, Precision]:
    """Each unit's mean, or NaN where it has no value or the design does not identify it."""
    square, total = seen.weight**2, regression.weight.clip(1e-300)
    shallow, flat = (layout.by_stratum(square / size) / total for size in (seen.depth.size, 1))
    share = None
    if layout.additive:
        ntargets, size = regression.ntargets, len(regression.centre)
        level = model.level + np.vstack([0 * model.offset, model.coefficients[:ntargets]])
        level[:, seen.is_count] = level[:, seen.is_count].clip(0)
        variance = (regression.whitened(np.eye(ntargets, size)) ** 2).sum(axis=1)
        unknown = np.append(False, variance * layout.nrows[1:] > UNIDENTIFIED)
        weight, imbalance = np.append(total, 1 / variance), np.zeros((len(level), 0))
        if seen.cleaning.missing.nnz:
            gaps = (layout.members.T @ seen.cleaning.missing).toarray()
            share = 1 - gaps / layout.nrows[:, None]
    else:
        level, weight = model.level, total
        imbalance = regression.whitened(
            (regression.means - regression.centre) * (regression.weight > 0)[:, None]
        )
        unknown = (imbalance**2).sum(axis=1) * weight > UNIDENTIFIED
        imbalance[unknown] = 0
        share = known / total[:, None] if seen.cleaning.missing.nnz else None
    lost = (
        unknown[:, None]
        | (share is not None and share <= 0)
        | (exposure is not None and exposure < 1e-6)
    )
    # A table may be large, so it is the model's own unless an entry has to differ.
    if lost.any() or not layout.has_control:
        level = np.where(lost, np.nan, level)
    return level, Precision(
        weight, shallow / weight, flat / weight, imbalance, 0 * weight, share, exposure
    )


def baseline_of(
    layout: Layout, level: np.ndarray, precision: Precision
) -> tuple[np.ndarray, Precision]:
    """The controls' level; without controls, what additive effects imply, put in `level` too."""
    if layout.additive:
        return level[0].copy(), precision
    weight = precision.weight
    if layout.has_control:
        shares = weight * layout.is_control
    else:
        design = incidence([unit.regime for unit in layout.units])[1].toarray()
        root = np.sqrt(weight * (layout.nrows > 0))
        rest = root - design * root[:, None] @ np.linalg.lstsq(design * root[:, None], root)[0]
        shares = root * rest * (abs(rest) > 1e-9 * root)
    some = np.flatnonzero(shares)
    table = shares[some, None] * np.isfinite(level[some])
    for factor in (precision.known, precision.exposure) if layout.has_control else ():
        table = table if factor is None else table * factor[some]
    with np.errstate(invalid="ignore"):
        baseline = (table * np.nan_to_num(level[some])).sum(axis=0) / table.sum(axis=0)
    if layout.has_control:
        return baseline, precision
    level[0], squares = baseline, (shares / shares.sum()) ** 2
    shallow, flat = (np.append(squares @ v, v[1:]) for v in (precision.shallow, precision.flat))
    for table in (precision.known, precision.exposure):
        if table is not None:
            table[0] = 1
    weight = np.append(1 / (squares[1:] @ (1 / weight[1:])), weight[1:])
    return baseline, precision._replace(weight=weight, shallow=shallow, flat=flat)


def without_depth(
    layout: Layout,
    seen: Observation,
    model: Model,
    scatter: Scatter,
    level: np.ndarray,
    precision: Precision,
) -> tuple[Model, Scatter, Precision]:
    """Divide each unit's counts, in `level` too, by the change that most of them share."""
    mean, is_count = seen.survey.mean, seen.is_count
    some = np.argsort(-mean * is_count, kind="stable")[: min(REFERENCE_COLUMNS, is_count.sum())]
    some = some[mean[some] > 0]
    some.sort()
    levels = level.take(some, axis=1)
    base = layout.is_control if layout.has_control else layout.nrows > 0
    weights = precision.weight * base / (precision.weight @ base)
    reference = (weights @ np.nan_to_num(levels)).clip(1e-3 * mean[some])
    variance = scatter.squares.take(some, axis=1).sum(axis=0) / scatter.total_df[some].clip(1)
    variance = np.maximum(variance, mean[some]) / mean[some] ** 2
    sampling = precision.shallow + weights**2 @ precision.shallow
    sizes = np.ones(len(level))
    if not layout.additive:
        sizes = (layout.by_stratum(seen.depth.size) / layout.nrows.clip(1)).clip(1e-9)
    sizes = np.where(layout.nrows > 0, sizes / (weights @ sizes), 1)
    by_chance = seen.depth.within * (1 / layout.nrows.clip(1) + 1 / (layout.nrows @ base))
    prior = np.maximum(by_chance, 2 * seen.depth.between)
    offset, error = np.empty((2, len(level)))
    for units in strips(len(some), len(level)):
        folds = levels[units] / reference, np.outer(sampling[units], variance)
        offset[units], error[units] = unit_offsets(*folds, sizes[units], prior[units])
    for units in strips(len(mean), len(level)):
        factor = 1 / offset[units, None]
        factor = factor if is_count.all() else np.where(is_count, factor, 1)
        level[units] *= factor
        if not layout.additive:
            scatter.squares[units] *= factor * factor
            if model.level is not level:
                model.level[units] *= factor
            if scatter.mean is not model.level:
                scatter.mean[units] *= factor
    if not layout.additive:
        model = dataclasses.replace(model, size=model.size * offset[layout.stratum_of_row])
        scatter = scatter._replace(shallow=scatter.shallow / offset)
    return model, scatter, precision._replace(shallow=precision.shallow / offset, depth=error)
