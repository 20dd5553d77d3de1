"""The core's verdicts on pairs, as columns."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Finding(IntEnum):
    """`Finding` of cpp/refine/verdict.hpp, then the cases in which the core gives no verdict."""

    ABSENT = 0
    DIRECT = 1
    DOUBTFUL = 2
    SHAPE_ONLY = 3
    OPEN = 4
    TANGLED = 5
    CANDIDATE = 6
    FAINT = 7
    CONTRADICTED = 8
    UNTESTED = 9
    UPSTREAM = 10
    KNOWN = 11
    FORBIDDEN = 12
    MASKED = 13
    STILL = 14
    BALANCED = 15
    DEPENDENT = 16
    JOINT = 17
    UNSEARCHED = 18


class Verdicts(NamedTuple):
    """One entry for each judged pair; `component` numbers each node's loop, or the node alone."""

    source: np.ndarray
    target: np.ndarray
    finding: np.ndarray
    contrast: np.ndarray
    component: np.ndarray

    def are(self, *findings: Finding) -> np.ndarray:
        return any_of(self.finding, *findings)

    @property
    def ancestral(self) -> np.ndarray:
        """Which entries are those of an ancestor and its descendant."""
        return self.finding < Finding.CANDIDATE

    def ancestors(self) -> np.ndarray:
        """A matrix that is true where the row's node is known to lie above the column's."""
        above = np.zeros((len(self.component),) * 2, dtype=bool)
        above[tuple(self.pairs(self.ancestral).T)] = True
        return above

    def pairs(self, chosen: np.ndarray) -> np.ndarray:
        return np.stack([self.source[chosen], self.target[chosen]], axis=1)


def any_of(column: np.ndarray, *findings: Finding) -> np.ndarray:
    wanted = np.zeros(len(Finding), dtype=bool)
    wanted[list(findings)] = True
    return wanted[column]
