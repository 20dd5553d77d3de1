"""The second look at the values: where a column's shape calls for logarithms or shows outliers."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from knockdag.effects import outliers, scales
from knockdag.effects.layout import Layout
from knockdag.effects.observation import Choices, Observation
from knockdag.effects.passes import Survey, gathered_columns
from knockdag.screen import Screen

_HEAVY_TAILS = 5.0  # Kurtosis.
_FAR = 0.6 * outliers.GROSS  # Standard deviations, which an outlier itself has raised.


def inspected(screen: Screen, observation: Observation) -> np.ndarray:
    """The nodes whose shape is looked at: all but counts, categories and their like.

    Where most columns are full of zeros, as logarithms of counts are, a zero is no outlier in any.
    """
    survey, measured = observation.survey, ~observation.is_count
    mostly = 2 * (survey.zero_inflated & measured).sum() > measured.sum()
    lumpy = survey.least > 0 if mostly else survey.zero_inflated
    wanted = ~(observation.is_count | lumpy)[: len(screen.nodes)]
    wanted[[screen.index[node] for node in screen.categories]] = False
    return wanted


def second_look(
    screen: Screen, layout: Layout, seen: Observation, central: np.ndarray, choices: Choices
) -> Observation:
    """With logarithms and without gross outliers, where the shape of a column calls for that.

    `central` is the sums of second, third and fourth powers about each stratum's mean.
    """
    nnodes, wanted = len(screen.nodes), inspected(screen, seen)
    tallies = seen.survey.of(np.arange(nnodes))
    positive = wanted & choices.scale & (tallies.least > 0) & (tallies.variance > 0)
    positive &= tallies.known - tallies.nonzero <= layout.nrows @ layout.targeted
    doubtful = wanted & _is_doubtful(layout, tallies, central[:, :, :nnodes], positive)
    columns = gathered_columns(screen, seen.cleaning, np.flatnonzero(doubtful))
    found = {j: _Shape.of(values, layout.own_rows(j), layout, positive[j]) for j, values in columns}

    evidence = {place: shape.evidence for place, shape in found.items() if shape.evidence}
    logged = np.array(list(evidence), int)[scales.need_logs([*evidence.values()], positive.sum())]
    floor, origin = seen.cleaning.floor.copy(), seen.origin.copy()
    floor[logged], origin[logged] = tallies.least[logged] / 2, 0
    gross = {j: shape.gross_as_logs if floor[j] > 0 else shape.gross for j, shape in found.items()}
    if len(wild := outliers.wild_rows(gross, int(wanted.sum()))):
        gross = {j: np.union1d(wild, gross.get(j, wild)) for j in np.flatnonzero(wanted).tolist()}
    cleaning = seen.cleaning.without(*outliers.as_cells(gross))
    if cleaning is seen.cleaning and not len(logged):
        return seen
    more = (cleaning.missing - seen.cleaning.missing).nonzero()
    return dataclasses.replace(
        seen,
        cleaning=dataclasses.replace(cleaning, floor=floor),
        origin=origin,
        ignored=np.hstack([seen.ignored, more]),
    )


def _is_doubtful(
    layout: Layout, tallies: Survey, central: np.ndarray, positive: np.ndarray
) -> np.ndarray:
    """The columns with heavy tails, and the positive ones that are skewed."""
    second, third, fourth = central
    with np.errstate(all="ignore"):
        variance = second.sum(axis=0) / tallies.known
        skew = third.sum(axis=0) / tallies.known / variance**1.5
        tails = fourth / variance**2
        if layout.additive:  # Its one stratum holds every effect, which makes for heavy tails.
            reach = np.maximum(tallies.greatest - tallies.mean, tallies.mean - tallies.least)
            odd = reach > outliers.GROSS * np.sqrt(variance)
        else:
            odd = ~(tails.sum(axis=0) < _HEAVY_TAILS * tallies.known)
            odd |= (tails > _FAR**4 + 6 * layout.nrows[:, None]).any(axis=0)
    # Residuals of a few rows are less skewed than their errors.
    skewed = positive & (skew > scales.LEAST_SKEW * (layout.df / layout.kept.sum()) ** 2)
    if 2 * skewed.sum() > positive.sum():
        skewed = positive
    return (variance != 0) & (odd | skewed)


class _Shape(NamedTuple):
    """The rows of one column's gross outliers on either scale, and the case for logarithms."""

    gross: np.ndarray
    gross_as_logs: np.ndarray
    evidence: scales.LogEvidence | None

    @classmethod
    def of(cls, values: np.ndarray, own: np.ndarray, layout: Layout, positive: bool) -> _Shape:
        usable, none = layout.kept & ~own & np.isfinite(values), np.zeros(0, np.intp)
        if not positive or (usable & (values <= 0)).any():
            return cls(outliers.gross_in(values, own, layout), none, None)
        logs, strata = np.log(np.where(values > 0, values, np.nan)), layout.stratum_of_row
        evidence = scales.log_evidence(values[usable], logs[usable], strata[usable])
        # Seeking outliers takes most of the time, so it is done only where some may be found.
        odd = not (evidence.log_kurtosis < _HEAVY_TAILS and evidence.log_reach < _FAR)
        if not odd and evidence.is_clear:
            return cls(none, none, evidence)
        gross, as_logs = (outliers.gross_in(given, own, layout) for given in (values, logs))
        if len(both := np.intersect1d(gross, as_logs)):
            usable[both] = False
            evidence = scales.log_evidence(values[usable], logs[usable], strata[usable])
        return cls(gross, as_logs, evidence)
