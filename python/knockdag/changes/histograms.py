"""Each node's values as the cells of a histogram, and the test of a difference in any cell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from knockdag import _core
from knockdag.support.checks import MOST_LEVELS

# The outer cells are narrow, where a change of spread shows most.
_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
_MOST_FOUND_LEVELS = 32
_ROWS_PER_LEVEL = 5


@dataclass(frozen=True, eq=False)
class Cells:
    """For each node, the `marks` of its cells: levels if it is `discrete`, and otherwise edges.

    The cell after a node's levels takes any other value. A node is `declared` if its levels were
    not guessed from the rows, and `whole` if those rows had only whole numbers.
    """

    marks: tuple[np.ndarray, ...]
    discrete: np.ndarray
    declared: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, declared: Mapping[int, Sequence[float]]) -> Cells:
        """A node is discrete if it takes few values, each of which is whole or comes up again."""
        columns = [column[~np.isnan(column)] for column in rows.T]
        found = [np.unique(column, return_counts=True) for column in columns]
        whole = np.array([(values == values.round()).all() for values, _ in found])
        repeated = np.array([counts.min(initial=2) > 1 for _, counts in found])
        sizes = np.array([len(values) for values, _ in found])
        most = np.clip(len(rows) // _ROWS_PER_LEVEL, 2, _MOST_FOUND_LEVELS)
        given = np.isin(np.arange(len(columns)), list(declared))
        discrete = given | (sizes > 1) & (sizes <= most) & (whole | repeated)
        # A constant is a rare event among discrete nodes, and a dial among continuous ones.
        if 2 * discrete.sum() > (discrete | (sizes > 1)).sum():
            discrete |= (sizes == 1) & whole

        def marks_of(place: int) -> np.ndarray:
            if discrete[place]:
                return np.array(declared.get(place, found[place][0]), dtype=float)
            return np.quantile(columns[place], _QUANTILES) if sizes[place] > 1 else np.zeros(0)

        return cls(tuple(map(marks_of, range(len(columns)))), discrete, given, whole)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of each node's marks, which is one less than that of its cells."""
        return np.array([len(marks) for marks in self.marks])

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.full((len(self.marks), self.sizes.max()), np.nan)
        table[np.arange(table.shape[1]) < self.sizes[:, None]] = np.concatenate(self.marks)
        return table

    def tally(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cell of each value, and the count in each cell as nodes × cells."""
        codes, counts = _core.tally_cells(rows, self._table, self.discrete)
        return codes, counts.T

    def with_levels_of(self, rows: np.ndarray, counts: np.ndarray) -> Cells:
        """These cells, with one more for each new level in the rows while there is room."""
        if not self.discrete.any():
            return self
        room = np.where(self.declared, MOST_LEVELS, _MOST_FOUND_LEVELS) - self.sizes
        others = counts[np.arange(len(counts)), self.sizes]
        growing = np.flatnonzero(self.discrete & (others > 0) & (room > 0))
        marks = list(self.marks)
        for place in growing:
            new = np.setdiff1d(rows[:, place], marks[place])
            marks[place] = np.append(marks[place], new[~np.isnan(new)][: room[place]])
        return replace(self, marks=tuple(marks)) if len(growing) else self


def deviance(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For samples × nodes × cells: the likelihood ratio that the samples differ, and its df."""
    statistic, df, *_ = _core.compare_histograms(tables, np.arange(len(tables))[None])[:, 0]
    return statistic, df


def chi_square_z(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """The |z| with the same tail. Beyond the range of floats it grows as the statistic's root."""
    z, several = np.sqrt(np.maximum(statistic, 0)), df > 1
    within = np.minimum(statistic, 1000 + df)[several]
    tail = special.chdtrc(df[several], within)
    z[several] = np.sqrt(special.ndtri(tail / 2) ** 2 + (statistic[several] - within))
    return z
