"""One fit of a screen, on which its effects, its shifts and its observed rows all stand."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from knockdag.effects import runs
from knockdag.effects.copies import copies_in, with_copies
from knockdag.effects.layout import Layout, layout_of
from knockdag.effects.levels import Precision, baseline_of, unit_levels, without_depth
from knockdag.effects.model import Model, fitted_model
from knockdag.effects.noise import Noise, noise_of
from knockdag.effects.observation import Choices, Observation, first_look
from knockdag.effects.regression import Term, terms_of
from knockdag.effects.scatter import (
    across_units,
    adjust_squares,
    from_summaries,
    scatter_of,
)
from knockdag.effects.totals import totals_of
from knockdag.effects.transforms import transformed
from knockdag.screen import ArrayRows, Screen
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed

_FEWEST_DF = 3


@dataclass(frozen=True, eq=False)
class Fit:
    """`level` is units × nodes, adjusted for batch and covariates, and `baseline` the controls'.

    Both are of logarithms where those were taken, and for counts at the average depth. `screen`
    is after any transform that was asked for. `model` is None without rows. `copies` is the
    number of rows that measure one sample, and `batch` a column that was found to be the batch.
    """

    screen: Screen
    layout: Layout
    seen: Observation
    terms: tuple[Term, ...]
    model: Model | None
    nrows: np.ndarray
    level: np.ndarray
    baseline: np.ndarray
    precision: Precision
    noise: Noise
    residual_df: float
    copies: float
    batch: Node | None
    notes: tuple[str, ...]

    @property
    def is_count(self) -> np.ndarray:
        return self.seen.is_count[: len(self.baseline)]

    @property
    def is_lost(self) -> np.ndarray:
        """The units of which nothing is known."""
        return _is_lost(self.level)

    @property
    def is_logged(self) -> np.ndarray:
        return self.seen.cleaning.logged[: len(self.baseline)]


def fit_screen(given: Screen, by: str | None, threads: int) -> Fit:
    """The fit, which is kept with the screen. `by` is as for `layout_of`."""
    if not given.nodes or not len(given):
        raise InputError("the screen holds no values; give at least one variable and some rows")
    screen = transformed(given)
    has_rows = screen.has_rows and not screen.exact
    rows = screen if has_rows else _means_as_rows(screen)
    layout = layout_of(rows, by)
    key = "fit", layout.additive, len(layout.units)
    if key not in given.derived:
        choices = Choices.under(given.transform if has_rows else False)
        given.derived[key] = _fitted(screen, rows, layout, choices, threads)
    return given.derived[key]


def _fitted(screen: Screen, rows: Screen, layout: Layout, choices: Choices, threads: int) -> Fit:
    """`rows` is the screen itself, or if that has none, its groups' means."""
    has_rows, declared = rows is screen, _declared_terms(rows, layout)
    seen = first_look(rows, layout, choices, threads)
    if not has_rows and not screen.exact:
        seen = dataclasses.replace(seen, weight=screen.sizes().clip(1e-9))
    totals = totals_of(rows, layout, seen, declared, choices, threads)
    seen, regression, means, squares, known, sums = totals
    model, exposure = fitted_model(layout, seen, regression, means, sums)
    if has_rows and len(sums):
        adjust_squares(rows, layout, model, totals, threads)

    level, precision = unit_levels(layout, seen, regression, model, known, exposure)
    scatter, nrows = scatter_of(layout, seen, regression, model, squares, exposure), layout.nrows
    if not has_rows:
        scatter, precision, nrows = from_summaries(screen, layout, scatter, precision)
    if np.ptp(seen.depth.size):
        model, scatter, precision = without_depth(layout, seen, model, scatter, level, precision)
    baseline, precision = baseline_of(layout, level, precision)

    noise = noise_of(scatter, seen.is_count, seen.survey.fractional == 0, seen.survey.mean)
    df, notes = float(scatter.total_df.max()), seen.notes(screen)
    copies = copies_in(rows, layout, seen, noise) if choices.mask else 1.0
    if copies > 1:
        noise, precision, df = with_copies(noise, precision, df, layout.kept.sum(), copies)
        notes.append(f"Rows come in near copies, so {copies:.1f} of them count as one sample.")
    if screen.exact:
        noise = dataclasses.replace(noise, df=np.full(len(baseline), np.inf))
    elif df < _FEWEST_DF and (df == 0 or len(level) >= runs.FEWEST_REGIMES):
        noise = across_units(noise, level, precision, seen.is_count)
        notes.append("There are no replicates, so the noise is that of effects which look null.")

    found = [term.name for term in regression.terms[len(declared) :]]
    notes += [f"The rows differ by {name!r}, so that column is a batch." for name in found]
    nodes = slice(0, len(screen.nodes))
    return Fit(
        screen,
        layout,
        seen,
        tuple(regression.terms),
        model.of(np.arange(len(screen.nodes))) if has_rows else None,
        nrows,
        level[:, nodes],
        baseline[nodes],
        precision.of(nodes),
        Noise(*(getattr(noise, field.name)[..., nodes] for field in dataclasses.fields(noise))),
        df,
        copies,
        found[0] if found else None,
        (*notes, *_notes_on_design(layout, level)),
    )


def _means_as_rows(screen: Screen) -> Screen:
    moments = screen.moments()
    values = np.where(moments.count > 0, moments.mean, np.nan)
    return Screen(screen.index, screen.groups, rows=ArrayRows(values, np.arange(len(values))))


def _declared_terms(screen: Screen, layout: Layout) -> list[Term]:
    """The batch, whose name is None, and the covariates."""
    given = list(screen.samples.covariates.items())
    if len(screen.batches) > 1:
        given.insert(0, (None, screen.batch_of_rows()))
    return [term for name, column in given for term in terms_of(name, column, layout.kept)]


def _is_lost(level: np.ndarray) -> np.ndarray:
    lost = np.isnan(level[:, 0])
    lost[lost] = np.isnan(level[lost]).all(axis=1)
    return lost


def _notes_on_design(layout: Layout, level: np.ndarray) -> list[str]:
    notes = []
    if layout.additive:
        notes.append("Rows have several targets each, so effects are those of a regression on all.")
    if not layout.has_control:
        notes.append(
            "Without controls, effects hold only as far as they add up. Knockouts along one "
            "pathway do not, and then every effect on a node can be off by one amount."
        )
    lost = [layout.units[place].regime for place in np.flatnonzero(_is_lost(level))]
    if lost:
        notes.append(
            f"Nothing is known of {listed(dict.fromkeys(lost))}: the design does not tell them "
            "from a batch, a covariate or another target."
        )
    return notes
