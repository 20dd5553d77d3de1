"""A screen's rows as the tests between regimes should see them."""

from __future__ import annotations

import dataclasses

import numpy as np

from knockdag.effects.fit import Fit
from knockdag.effects.model import Model
from knockdag.effects.shifts import Shifts, estimate_shifts
from knockdag.effects.transforms import transformed
from knockdag.effects.views import ConvertedRows
from knockdag.readers.record import RecordedScreen, record_of
from knockdag.screen import CONTROL, Group, Screen
from knockdag.screen.incidence import implies_control


def observed(screen: Screen, threads: int | None = None) -> Screen:
    """The screen on the scale of its analysis, with its `run_variance`.

    Counts are divided by their size factors, skewed values are logarithms, outliers are missing
    and covariates are taken out. Batches stay apart if each has controls; otherwise their
    differences are taken out too, and they are pooled.
    """
    if screen.exact or screen.run_variance is not None or not screen.nodes:
        return screen
    if screen.transform is False and not isinstance(screen, RecordedScreen):
        return screen  # Of experiments that were run from here.
    if CONTROL not in screen.regimes and not implies_control(screen.regimes):
        return transformed(screen)
    if "observed" not in screen.derived:
        screen.derived["observed"] = _observed(estimate_shifts(screen, threads), threads)
    return screen.derived["observed"]


def _observed(shifts: Shifts, threads: int | None) -> Screen:
    fit, screen = shifts.fit, shifts.fit.screen
    # Technical replicates are a variance between groups too, to a test that counts rows.
    copies = np.median(shifts.sampling) * shifts.variance * (1 - 1 / fit.copies)
    between = (shifts.run_variance + copies) * np.where(fit.is_count, shifts.baseline**2, 1)
    options = {"transform": False, "categories": screen.categories, "run_variance": between}
    if fit.model is None:
        result = RecordedScreen(screen.index, screen.groups, screen.moments(), **options)
    else:
        groups, codes, kept = _regrouped(fit)
        convert = _without(fit, fit.model, kept).adjusted
        samples = dataclasses.replace(screen.samples, covariates={}, possible_batches={})
        rows = ConvertedRows(screen, codes, convert)
        result = RecordedScreen(
            screen.index, groups, rows=rows, samples=samples, threads=threads, **options
        )
    if not fit.layout.additive:
        regime, weight = fit.layout.regime_of_unit, fit.precision.weight
        runs = np.bincount(regime, weight) ** 2 / np.bincount(regime, weight**2)
        of_regime = dict(zip(fit.layout.regimes, runs, strict=True))
        result.runs = np.array([of_regime[group.regime] for group in result.groups])
    record = record_of(screen)
    result.record = dataclasses.replace(record, notes=(*record.notes, *shifts.notes))
    return result


def _regrouped(fit: Fit) -> tuple[list[Group], np.ndarray, list[object]]:
    """The groups, each row's place among them, and the name of the batch if it stays apart."""
    screen, kept = fit.screen, fit.layout.kept
    of_row = screen.samples.groups[kept]
    found = screen.samples.possible_batches
    codes, levels = screen.batch_of_rows() if fit.batch is None else found[fit.batch]
    codes = codes[kept]
    regimes = screen.regimes
    number = {regime: position for position, regime in enumerate(regimes)}
    regime_of_row = np.array([number[group.regime] for group in screen.groups])[of_row]
    apart = np.isin(codes, codes[regime_of_row == number.get(CONTROL, -1)]).all()
    # A batch that was only found is not worth splitting the rows into groups of a few.
    if fit.batch is not None:
        apart &= len(codes) >= 5 * len(np.unique(regime_of_row * len(levels) + codes))
    apart |= fit.is_lost.any()  # Nothing ties some batch to the others.
    if not apart:
        codes, levels = 0 * codes, (None,)
    keys, places = np.unique(regime_of_row * len(levels) + codes, return_inverse=True)
    groups = [Group(regimes[key // len(levels)], levels[key % len(levels)]) for key in keys]
    result = np.full(len(kept), -1)
    result[kept] = places
    return groups, result, [fit.batch] if apart else []


def _without(fit: Fit, model: Model, kept: list[object]) -> Model:
    """The model with only those terms that are to be taken out, each measured from its average."""
    widths = [term.matrix.shape[1] for term in fit.terms]
    wanted = np.repeat([term.name not in kept for term in fit.terms], widths).astype(bool)
    columns = np.flatnonzero(wanted) + len(model.coefficients) - len(wanted)
    design, coefficients = model.design[:, columns], model.coefficients[columns]
    offset = design.sum(axis=0) / fit.layout.kept.sum() @ coefficients
    if wanted.all():
        offset = model.offset
    return dataclasses.replace(model, design=design, coefficients=coefficients, offset=offset)
