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
        return tallies.of(back), totals, gaps.of(back)

    # Totals are only of use for counts. If the first rows mislead, they cost one more pass.
    head = dense_floats(block.values[:50])[:, columns]
    hopeful = numeric & scale & ~(head < 0).any(axis=0)
    hopeful &= (
        2 * np.count_nonzero(head[:, hopeful] == head[:, hopeful].round()) > head[:, hopeful].size
    )
    del block
    tallies, totals, given = look(Cleaning.none(columns, nrows), hopeful)
    cleaning, ignored = given, outliers.as_cells({})
    if choices.mask:
        doubtful = np.flatnonzero((outliers.may_hold_codes(tallies) & numeric)[:nnodes])
        found = {
            place: outliers.codes_in(values, layout.own_rows(place), layout)
            for place, values in gathered_columns(screen, given, doubtful)
        }
        ignored = outliers.as_cells(found)
        cleaning = given.without(*ignored)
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
        ignored,
    )


def _origin(tallies: Survey) -> np.ndarray:
    """Where to measure from: 0, unless squares would then lose the spread to rounding."""
    count = np.maximum(tallies.nonzero, 1)
    mean = tallies.total / count
    narrow = (tallies.squares / count < 1.001 * mean**2) & (2 * count > tallies.known)
    return np.where(narrow, np.where(tallies.least == tallies.greatest, tallies.least, mean), 0)
