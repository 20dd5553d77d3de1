"""What `learn` stands on: each unit's shift from the controls, and its errors."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from knockdag.effects import runs
from knockdag.effects.fit import Fit, fit_screen
from knockdag.effects.layout import Unit
from knockdag.effects.noise import growth
from knockdag.effects.residuals import Residuals, residuals_of
from knockdag.screen import Screen
from knockdag.support.labels import Node
from knockdag.support.resources import thread_count

if TYPE_CHECKING:
    from knockdag.effects.table import Effects

_MOST_UNITS = 300  # Enough to show the spread of null effects.
_LEAST_COUNTS = 5  # In a usual unit, for its z-score to be near normal.
_PLAUSIBLE_RUNS = 0.5  # Run variance over a row's.


@dataclass(frozen=True, eq=False, repr=False)
class Shifts:
    """Each unit's mean less the controls', adjusted for batch, covariates and depth.

    The model's scale is a node's own, its logarithm if `is_logged`, or 1.5 (fold^(2/3) - 1) if
    `is_count`. On it `mean[u, j]` has, apart from the error of the controls that all units share,
    a variance of about `sampling[u] * variance[j] + run_variance[j]`. The controls come first
    among the `units`. `baseline` is their level on the user's scale, and `df` that of `variance`.
    """

    fit: Fit
    baseline: np.ndarray
    sampling: np.ndarray
    variance: np.ndarray
    run_variance: np.ndarray
    notes: tuple[str, ...]
    _tables: dict[str, Effects] = field(default_factory=dict)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.fit.screen.nodes

    @property
    def units(self) -> tuple[Unit, ...]:
        return self.fit.layout.units

    @property
    def nrows(self) -> np.ndarray:
        return self.fit.nrows

    @property
    def df(self) -> float:
        return float(np.median(self.fit.noise.df))

    @property
    def is_count(self) -> np.ndarray:
        return self.fit.is_count

    @property
    def is_logged(self) -> np.ndarray:
        return self.fit.is_logged

    @property
    def additive(self) -> bool:
        """Whether the units are the terms of a regression on many targets in each row."""
        return self.fit.layout.additive

    @property
    def has_control(self) -> bool:
        """If not, `baseline` holds only as far as effects add up, and may be off by a constant."""
        return self.fit.layout.has_control

    @cached_property
    def residuals(self) -> Residuals | None:
        return residuals_of(self.fit, self.baseline)

    @property
    def residual_df(self) -> float:
        return self.fit.residual_df

    @property
    def mean(self) -> np.ndarray:
        """Units × nodes, with NaN where nothing is known."""
        return self.of_nodes(slice(None))

    def of_nodes(self, nodes: slice) -> np.ndarray:
        """Some columns of `mean`."""
        mean = _shifts(self.fit, self.baseline, slice(None), nodes)
        if self.residuals is not None and (moved := self.residuals.moved) is not None:
            weight = self.fit.precision.weight * self.fit.layout.is_control * self.has_control
            mean += moved[:, nodes] - weight @ moved[:, nodes] / max(weight.sum(), 1e-300)
        return mean

    def at(self, units: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Some entries of `mean`, from the known values alone. The two indices are broadcast."""
        return _shifts(self.fit, self.baseline, units, nodes)

    def to_levels(self, shifts: np.ndarray) -> np.ndarray:
        """Shifts, with the nodes on their last axis, as levels on the user's scale."""
        fold = (1 + shifts / 1.5).clip(0) ** 1.5
        fold = np.where(self.is_count, fold, np.exp(shifts * self.is_logged))
        return np.where(
            self.is_count | self.is_logged, self.baseline * fold, self.baseline + shifts
        )

    def to_shifts(self, levels: np.ndarray) -> np.ndarray:
        """The inverse of `to_levels`. A level of 0 has the logarithm that it would in the rows."""
        floor = self.fit.seen.cleaning.floor[: len(self.baseline)]
        with np.errstate(all="ignore"):
            logs = np.log(np.maximum(levels, floor) / self.baseline)
            counts = 1.5 * (np.maximum(levels / self.baseline, 0) ** (2 / 3) - 1)
        return np.select([self.is_count, self.is_logged], [counts, logs], levels - self.baseline)

    def effects(self, by: str = "target", threads: int | None = None) -> Effects:
        """The public table, from the same fit."""
        from knockdag.effects.table import effects_of

        if by not in self._tables:
            self._tables[by] = effects_of(self, by, thread_count(threads))
        return self._tables[by]

    def scores(self, regimes: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The table's tests of these pairs as z-scores, right in the tails where `mean`'s are not.

        Regimes are numbered as they first occur among the units, so the control is 0.
        """
        table = self.effects()
        statistic = table.statistic[regimes - 1, nodes]
        tail = special.stdtr(table.df[nodes], -abs(statistic))
        return -np.sign(statistic) * special.ndtri(tail.clip(1e-300))


def estimate_shifts(screen: Screen, threads: int | None = None, by: str | None = None) -> Shifts:
    """Fit a screen, once: the result is kept with it. `by` is as for `layout_of`."""
    key = "shifts", by
    if key not in screen.derived:
        screen.derived[key] = _shifts_of(fit_screen(screen, by, thread_count(threads)))
    return screen.derived[key]


def _shifts(fit: Fit, baseline: np.ndarray, units: Any, nodes: Any = slice(None)) -> np.ndarray:
    shifts, is_count = fit.level[units, nodes] - fit.baseline[nodes], fit.is_count[nodes]
    if is_count.any():
        with np.errstate(all="ignore"):
            fold = np.maximum(1 + shifts / baseline[nodes], 0)
        np.copyto(shifts, 1.5 * (np.cbrt(fold) ** 2 - 1), where=is_count)
    return shifts


def _shifts_of(fit: Fit) -> Shifts:
    noise, precision, is_count = fit.noise, fit.precision, fit.is_count
    share = float(np.median(noise.shallow))
    sampling = (share * precision.shallow + (1 - share) * precision.flat) * precision.adjusting
    weights = precision.weight * fit.layout.is_control
    weights /= weights.sum()
    # A count that no control has is given half of one.
    least = (
        0.5
        * (weights**2 @ precision.shallow)
        * np.minimum(fit.seen.survey.least[: len(is_count)], 1)
    )
    baseline = np.where(is_count, np.maximum(fit.baseline, least), fit.baseline)
    with np.errstate(all="ignore"):
        relative = growth(baseline / noise.reference, noise.poisson) / baseline**2
    variance = noise.variance * np.where(is_count, np.nan_to_num(relative), 1)
    between = _run_variance(fit, baseline, sampling, variance, weights)
    notes = list(fit.notes)
    if between.any():
        usual = np.median(sampling) * variance
        factor = np.sqrt(1 + np.median(between[usual > 0] / usual[usual > 0]))
        notes.append(
            "Guides, wells or runs differ more than their rows explain, which widens a typical "
            f"error {factor:.2g}-fold."
        )
    baseline = np.where(fit.is_logged, np.exp(baseline * fit.is_logged), baseline)
    return Shifts(fit, baseline, sampling, variance, between, tuple(notes))


def _run_variance(
    fit: Fit, baseline: np.ndarray, sampling: np.ndarray, variance: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The greater of what the control guides and the mass of null effects show."""
    layout, result = fit.layout, np.zeros(len(variance))
    usable = (variance > 0) & np.isfinite(fit.baseline)
    usable &= ~fit.is_count | (baseline * np.median(fit.precision.weight) >= _LEAST_COUNTS)
    if not usable.any() or not sampling.any() or fit.residual_df < 1 or not layout.has_control:
        return result

    def errors(units: np.ndarray) -> np.ndarray:
        """Sampling variances, for each node by its own share of Poisson noise."""
        precision, share = fit.precision, fit.noise.shallow[usable]
        table = np.outer(precision.shallow[units], share) + np.outer(
            precision.flat[units], 1 - share
        )
        table *= precision.adjusting[units, None] * variance[usable]
        table += np.outer(precision.depth[units], fit.is_count[usable])
        return (
            table
            if precision.known is None
            else table / precision.known[units][:, usable].clip(1e-9)
        )

    controls = np.flatnonzero(layout.is_control)
    means = _shifts(fit, baseline, controls)[:, usable]
    found = runs.run_variance(means, errors(controls), 0 * controls)
    treated = np.flatnonzero(~layout.is_control & ~fit.is_lost)
    if len(np.unique(layout.regime_of_unit[treated])) >= runs.FEWEST_REGIMES:
        treated = treated[np.argsort(sampling[treated], kind="stable")[:_MOST_UNITS]]
        shared = weights[controls] ** 2 @ errors(controls)
        total = errors(treated) + shared
        z = _shifts(fit, baseline, treated)[:, usable] / np.sqrt(total)
        z[layout.targeted[treated].toarray()[:, usable] > 0] = np.nan
        of_control = weights**2 @ sampling
        usual = np.median(sampling[treated]) + of_control
        inflation = runs.from_null_effects(
            z,
            of_control / (sampling[treated] + of_control),
            max(float(np.median(fit.noise.df)), 1),
            layout.targeted.sum(axis=0)[usable] > 0,
            1 + _PLAUSIBLE_RUNS / usual,
        )
        found = np.maximum(
            found, (inflation - 1) * np.median(total, axis=0) / (1 + weights @ weights)
        )
    # Rare counts cannot show theirs, and get that of the others.
    result[fit.is_count] = np.median(found)
    result[usable] = found
    return result
