"""What each single run of a system showed, which the sums of a screen do not keep."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockdag.changes.histograms import Cells
from knockdag.screen import CONTROL, Group, Moments, Screen

# The rows of one run that show a change of dependence among any number of nodes, or of spread.
ROWS_FOR_SEARCH = 200
# A search among more nodes would take far longer than the experiments: its time grows as n³.
MOST_SEARCHED_NODES = 2000
_KEPT_ROWS_BY_PAIRS = 1 << 25  # Runs keep more rows while they come to about 0.3 GB in all.
_REFERENCE_ROWS = 2000  # Every single intervention is compared with these.
_HEAVY_KURTOSIS = 10.0

Declared = Callable[[], Mapping[int, Sequence[float]]]


class Run(NamedTuple):
    group: Group
    nrows: int
    counts: np.ndarray  # Nodes × cells.
    codes: np.ndarray  # The cell of each value in the first rows, if any node is discrete.
    scores: np.ndarray  # The first rows in standard units; of a repeat, only the reference's.
    moments: Moments | None  # Only of the reference.


class RunLog:
    """Runs in the order of time. The first run of the `reference` group fixes the cells."""

    def __init__(self, reference: Group = Group(CONTROL)) -> None:  # noqa: B008
        self.reference = reference
        self.cells: Cells | None = None
        self.runs: list[Run] = []
        self.times: dict[Group, tuple[int, ...]] = {}  # The places of each group's runs.
        self._early: list[tuple[Group, np.ndarray, Moments]] = []

    def add(
        self, group: Group, rows: np.ndarray, declared: Declared, moments: Moments | None = None
    ) -> None:
        """`declared` gives the levels that are known, by the places of their nodes."""
        if moments is None:
            moments = Moments.of_rows(rows, np.zeros(len(rows), dtype=np.int64), 1)
        self._early.append((group, rows, moments))
        if self.cells is None and group == self.reference:
            self.cells = Cells.of(rows, declared())
        while self.cells is not None and self._early:
            self._tally(self.cells, *self._early.pop(0))

    def _tally(self, cells: Cells, group: Group, rows: np.ndarray, moments: Moments) -> None:
        codes, counts = cells.tally(rows)
        self.cells = cells.with_levels_of(rows, counts)
        if self.cells is not cells:
            codes, counts = self.cells.tally(rows)
        ncodes, nscores = self._rows_to_keep(group, cells.discrete)
        codes, scores = codes[:ncodes].copy(), _scores(rows[:nscores], moments, cells.discrete)
        counts = counts.astype(np.min_scalar_type(len(rows)), order="C")
        reference = moments if group == self.reference else None
        self.times[group] = (*self.times.get(group, ()), len(self.runs))
        self.runs.append(Run(group, len(rows), counts, codes, scores, reference))

    def _rows_to_keep(self, group: Group, discrete: np.ndarray) -> tuple[int, int]:
        """How many of a run's rows the searches will read as cells, and as scores."""
        searched, earlier = searched_rows(len(discrete)), self.times.get(group, ())
        single = len(group.regime) == 1
        ncodes = searched if single else min(searched, _KEPT_ROWS_BY_PAIRS // len(discrete) ** 2)
        if group == self.reference:
            nscores = max(_REFERENCE_ROWS - sum(self.runs[time].nrows for time in earlier), 0)
        else:
            nscores = searched if not earlier and (single or not discrete.all()) else 0
        return ncodes if discrete.any() else 0, nscores

    def reference_scores(self) -> list[np.ndarray]:
        runs = (self.runs[time] for time in self.times[self.reference])
        return [run.scores for run in runs if len(run.scores)]

    def first_run(self, group: Group) -> Run:
        return self.runs[self.times[group][0]]

    def copy(self) -> RunLog:
        other = copy.copy(self)
        other.runs, other.times, other._early = [*self.runs], {**self.times}, [*self._early]
        return other

    def counts(self, times: Sequence[Sequence[int]]) -> np.ndarray:
        """Sets of runs × nodes × cells."""
        assert self.cells is not None
        counts = np.zeros((len(times), len(self.cells.sizes), self.cells.sizes.max() + 1))
        for total, some in zip(counts, times, strict=True):
            for time in some:
                total[:, : self.runs[time].counts.shape[1]] += self.runs[time].counts
        return counts

    def histograms(self, groups: Sequence[Group]) -> np.ndarray:
        """Groups × nodes × cells; empty for a group without runs."""
        return self.counts([self.times.get(group, ()) for group in groups])

    def weights(self, groups: Sequence[Group]) -> sparse.csr_array:
        """Groups × runs: each run's share of the rows. A group without runs goes by the first."""
        times = [self.times.get(group, (0,)) for group in groups]
        owner = np.repeat(np.arange(len(times)), [*map(len, times)])
        time = np.array([time for some in times for time in some], dtype=int)
        rows = np.array([run.nrows for run in self.runs])[time]
        shares = rows / np.bincount(owner, rows)[owner]
        return sparse.csr_array((shares, (owner, time)), (len(times), len(self.runs)))


def searched_rows(nnodes: int) -> int:
    """The most rows of a run that are kept for the searches."""
    if nnodes > MOST_SEARCHED_NODES:
        return 0
    return max(_KEPT_ROWS_BY_PAIRS // nnodes**2, ROWS_FOR_SEARCH)


def _scores(rows: np.ndarray, moments: Moments, discrete: np.ndarray) -> np.ndarray:
    """Whole numbers, in tenths of a standard deviation and clipped at three of those."""
    if not len(rows):
        return np.zeros(rows.shape, dtype=np.int8)
    centre, spread = moments.mean[0].copy(), np.sqrt(moments.variance[0])
    # Under heavy tails a few rows decide both, and would make all the others look alike.
    if len(heavy := np.flatnonzero((moments.kurtosis[0] > _HEAVY_KURTOSIS) & ~discrete)):
        low, middle, high = np.quantile(rows[:, heavy], [0.16, 0.5, 0.84], axis=0)
        heavy, middle, width = (each[high > low] for each in (heavy, middle, high - low))
        centre[heavy], spread[heavy] = middle, width / 2
    spread[spread <= 1e-12 * abs(centre)] = np.inf
    scores = rows - centre
    scores *= 10 / spread
    scores[np.isnan(scores)] = 0
    return np.rint(scores.clip(-30, 30, out=scores), out=scores).astype(np.int8)


class Trend(NamedTuple):
    """Each node's level as a random walk, seen through the controls that were run at `times`.

    Its variance for each run is `rate` times the node's `scale`, which is 0 without trend.
    `precision` is that of the controls about their mean, and `scores` is it times their means.
    """

    rate: float
    times: np.ndarray
    precision: np.ndarray
    scores: np.ndarray
    scale: np.ndarray

    def between(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The trend in contrasts × runs of weights that add up to 0, and its variance (kriging)."""
        steps = -weights.cumsum(axis=1)  # The weight of the walk's step after each run.
        covariance = self.rate * (steps.cumsum(axis=1) - steps)[:, self.times]
        unknown = self.rate * (steps**2).sum(axis=1) - (
            covariance @ self.precision * covariance
        ).sum(axis=1)
        return covariance @ self.scores, np.outer(unknown.clip(0), self.scale)


@dataclass(frozen=True, eq=False)
class RunVariation:
    """How each node differs between runs of one regime, beyond what their rows explain.

    `variance` is that of a run's mean about the node's level at that time.
    `dispersion` is what runs add to a histogram's chi-square for each row. They rest on `df`
    degrees of freedom, and `mean_square` is `variance` before the rows' share was taken from it.
    """

    variance: np.ndarray
    mean_square: np.ndarray
    dispersion: np.ndarray
    trend: Trend | None
    df: float


class RunScreen(Screen):
    """A screen of a system's runs, with their log. Joined to another, it is a plain screen."""

    def __init__(self, screen: Screen, log: RunLog, variation: RunVariation | None) -> None:
        vars(self).update(vars(screen))
        self.plain, self.log, self.variation = screen, log.copy(), variation
        self.run_variance = None if variation is None else variation.variance

    def __add__(self, other: Screen) -> Screen:
        return self.plain + other


def log_of(screen: Screen) -> RunLog | None:
    """The single runs of a system's screen, once the reference is among them."""
    return screen.log if isinstance(screen, RunScreen) and screen.log.cells is not None else None


def variation_in(screen: Screen) -> RunVariation | None:
    return screen.variation if isinstance(screen, RunScreen) else None
