"""How the values of a screen were observed: their scales, their depth, and which are no values."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knockdag.effects import outliers, scales
from knockdag.effects.cleaning import Cleaning
from knockdag.effects.depth import BINS, REFERENCE_COLUMNS, Depth, depth_of
from knockdag.effects.layout import Layout
from knockdag.effects.passes import Summation, Survey, gathered_columns, survey
from knockdag.screen import Screen
from knockdag.screen.moments import too_large
from knockdag.screen.rows import dense_floats
from knockdag.support.labels import listed

# A row weighs as its depth while counts are small, and all weigh alike once they are large. The
# weights need only be near the best, so a usual dispersion serves.
_USUAL_DISPERSION = 0.05
_HEAVY_TAILS = 5.0  # Kurtosis.
_FAR = 0.6 * outliers.GROSS  # Standard deviations, which an outlier itself has raised.


class Choices(NamedTuple):
    """Whether a `scale` may be chosen, outliers may be masked, and `counts` were declared."""

    scale: bool
    mask: bool
    counts: bool

    @classmethod
    def under(cls, transform: str | bool | None) -> Choices:
        return cls(transform in (None, "counts"), transform is not False, transform == "counts")


@dataclass(frozen=True, eq=False)
class Observation:
    """Arrays over the columns of `cleaning`: the nodes, and then other counts that show depth.

    `ignored` has the rows and nodes of the values that were given and are taken for missing.
    """

    cleaning: Cleaning
    survey: Survey
    is_count: np.ndarray
    origin: np.ndarray
    depth: Depth
    weight: np.ndarray
    ignored: np.ndarray

    def sums(
        self, screen: Screen, sets: list[Any], powers: list[int], threads: int
    ) -> list[np.ndarray]:
        """Weighted sums about `origin`, of counts over their size factor; a gap adds nothing."""
        cleaning = dataclasses.replace(self.cleaning, fill=self.origin)
        pieces = functools.partial(cleaning.pieces, dense=bool(self.origin.any()))
        rescaling = 1 / self.depth.size, self.is_count, self.origin
        return Summation(pieces, sets, powers, self.weight, *rescaling, threads).over(screen)

    def notes(self, screen: Screen) -> list[str]:
        nodes, notes = screen.nodes, []

        def named(mask: np.ndarray) -> str:
            chosen = [nodes[place] for place in np.flatnonzero(mask[: len(nodes)])]
            return "The values" if len(chosen) == len(nodes) else f"The values of {listed(chosen)}"

        if self.is_count[: len(nodes)].any():
            sized = ", whose rows differ in depth and get size factors" * bool(
                np.ptp(self.depth.size)
            )
            notes.append(f"{named(self.is_count)} are counts{sized}.")
        if self.cleaning.logged.any():
            notes.append(f"{named(self.cleaning.logged)} are skewed, so their logarithm is used.")
        if count := self.ignored.shape[1]:
            rows, places = self.ignored[:, np.lexsort(self.ignored[::-1])[:5]].tolist()
            cells = [f"row {r + 1:,} of {nodes[j]!r}" for r, j in zip(rows, places, strict=True)]
            more = f" and {count - 5:,} more" * (count > 5)
            notes.append(
                f"Gross outliers or codes are taken for missing values: {', '.join(cells)}{more}."
            )
        return notes


def first_look(screen: Screen, layout: Layout, choices: Choices, threads: int) -> Observation:
    """What the tallies of the columns show: codes, counts and depth."""
    scale = choices.scale
    block, nrows, nnodes = screen.first_block(), len(layout.kept), len(screen.nodes)
    width = block.values.shape[1]
    nodes = np.arange(width)[block.columns]
    columns = np.append(nodes, np.setdiff1d(np.arange(width), nodes)) if scale else nodes
    numeric = np.ones(len(columns), dtype=bool)
    numeric[[screen.index[node] for node in screen.categories]] = False
    # Bins follow the names, so that the order of the columns does not change them.
    order = np.array(
        [*sorted(range(nnodes), key=lambda j: str(screen.nodes[j])), *range(nnodes, len(columns))]
    )

    def look(cleaning: Cleaning, binned: np.ndarray) -> tuple[Survey, np.ndarray, Cleaning]:
        bins = np.full(len(columns), BINS)
        bins[order[binned[order]]] = np.arange(binned.sum()) % BINS
        # The columns are read as they lie, since choosing some would copy them.
        stored = np.argsort(columns)
        tallies, totals, gaps = survey(
            screen,
            cleaning.of(stored),
            layout.kept,
            bins[stored] if binned.any() else None,
            threads,
        )
        back = np.argsort(stored)
        return tallies.of(back), totals[:, :BINS], gaps.of(back)

    # Totals are only of use for counts. If the first rows mislead, they cost one more pass.
    head = dense_floats(block.values[:50])[:, columns]
    hopeful = numeric & scale & ~(head < 0).any(axis=0)
    hopeful &= (
        2 * np.count_nonzero(head[:, hopeful] == head[:, hopeful].round()) > head[:, hopeful].size
    )
    del block
    tallies, totals, given = look(Cleaning.none(columns, nrows), hopeful)
    cleaning = given
    if choices.mask:
        doubtful = np.flatnonzero((outliers.may_hold_codes(tallies) & numeric)[:nnodes])
        cells = [
            (place, np.flatnonzero(outliers.codes_in(values, layout.own_rows(place), layout)))
            for place, values in gathered_columns(screen, given, doubtful)
        ]
        cleaning = _without(given, cells)
    if cleaning is not given:
        tallies, totals, _ = look(cleaning, hopeful)
    if not np.isfinite(tallies.squares[:nnodes]).all():
        extremes = np.array([tallies.least, tallies.greatest])[:, :nnodes]
        raise too_large(np.where(tallies.nonzero[:nnodes] > 0, extremes, 0), screen.nodes)

    is_count = scales.possible_counts(tallies, numeric & scale, declared=choices.counts)
    depth, some = Depth.even(nrows), tallies.of(is_count)
    if is_count[:nnodes].any() and (choices.counts or scales.vary_enough(some)):
        depth = depth_of(
            totals if (is_count == hopeful).all() else look(cleaning, is_count)[1], layout
        )
        if not choices.counts and not scales.are_counts(some, depth):
            is_count, depth = np.zeros_like(is_count), Depth.even(nrows)
    else:
        is_count = np.zeros_like(is_count)

    abundant = np.argsort(-tallies.mean * is_count, kind="stable")[:REFERENCE_COLUMNS]
    used = np.union1d(np.arange(nnodes), abundant[is_count[abundant]])
    weight = depth.size
    if np.ptp(weight):
        weight = weight / (1 + _USUAL_DISPERSION * np.median(tallies.mean[is_count]) * weight)
        weight /= weight[layout.kept].mean()
    return Observation(
        cleaning.of(used),
        tallies.of(used),
        is_count[used],
        np.where(is_count, 0, _origin(tallies))[used],
        depth,
        weight,
        _more_gaps(cleaning, given, nnodes),
    )


def _origin(tallies: Survey) -> np.ndarray:
    """Where to measure from: 0, unless squares would then lose the spread to rounding."""
    count = np.maximum(tallies.nonzero, 1)
    mean = tallies.total / count
    narrow = (tallies.squares / count < 1.001 * mean**2) & (2 * count > tallies.known)
    return np.where(narrow, np.where(tallies.least == tallies.greatest, tallies.least, mean), 0)


def _more_gaps(cleaning: Cleaning, before: Cleaning, nnodes: int) -> np.ndarray:
    if cleaning is before:
        return np.zeros((2, 0), np.intp)
    return np.array((cleaning.missing - before.missing)[:, :nnodes].nonzero())


def _without(cleaning: Cleaning, cells: list[tuple[int, np.ndarray]]) -> Cleaning:
    """`cells` are some columns, each with the numbers of some rows."""
    found = [(place, rows) for place, rows in cells if len(rows)]
    if not found:
        return cleaning
    places = np.repeat([place for place, _ in found], [len(rows) for _, rows in found])
    return cleaning.without(np.concatenate([rows for _, rows in found]), places)


def inspected(screen: Screen, observation: Observation) -> np.ndarray:
    """The nodes whose shape is looked at: all but counts, categories and their like.

    Where most columns are full of zeros, as logarithms of counts are, a zero is no outlier in any.
    """
    lumpy = observation.survey.zero_inflated & ~observation.is_count
    if 2 * lumpy.sum() > (~observation.is_count).sum():
        lumpy = observation.survey.least > 0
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
    if len(wild := outliers.wild_rows(gross.values(), int(wanted.sum()))):
        gross = {j: np.union1d(wild, gross.get(j, wild)) for j in np.flatnonzero(wanted).tolist()}
    cleaning = _without(seen.cleaning, list(gross.items()))
    if cleaning is seen.cleaning and not len(logged):
        return seen
    return dataclasses.replace(
        seen,
        cleaning=dataclasses.replace(cleaning, floor=floor),
        origin=origin,
        ignored=np.hstack([seen.ignored, _more_gaps(cleaning, seen.cleaning, nnodes)]),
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
