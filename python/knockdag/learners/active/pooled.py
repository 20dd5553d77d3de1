"""The rows of many runs as one table of cells, in which to look for parents that were missed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from knockdag import _core
from knockdag.changes.runs import Run
from knockdag.learners.active.cache import ContrastCache
from knockdag.screen import CONTROL, Group
from knockdag.support.labels import NodeIndex

NCODES = 256


@dataclass(frozen=True, eq=False)
class PooledRows:
    """`codes` is rows × nodes, `run` has each row's run, and `free` is runs × nodes."""

    codes: np.ndarray
    run: np.ndarray
    free: np.ndarray
    _columns: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, runs: Sequence[Run], index: NodeIndex, most_rows: float = math.inf) -> PooledRows:
        """With too many rows, every run gives the same share of its own."""
        share = min(most_rows / max(sum(len(run.codes) for run in runs), 1), 1)
        parts = [run.codes[: math.ceil(share * len(run.codes))] for run in runs]
        free = np.ones((len(runs), len(index)), dtype=bool)
        for flags, run in zip(free, runs, strict=True):
            flags[[index[node] for node in run.group.regime]] = False
        run_of_row = np.repeat(np.arange(len(runs)), [len(part) for part in parts])
        return cls(np.concatenate([np.zeros((0, len(index)), np.uint8), *parts]), run_of_row, free)

    @classmethod
    def of_singles(cls, cache: ContrastCache, node: int) -> PooledRows:
        """The rows of the runs that set this node alone."""
        log = cache.log
        assert log is not None
        regimes = cache.moves.get((cache.nodes[node], CONTROL), ())
        times = [time for regime in regimes for time in log.times.get(Group(regime), ())]
        return cls.of([log.runs[time] for time in times], cache.index)

    @cached_property
    def width(self) -> int:
        """The most cells that a node has here."""
        return int((self.codes + np.uint8(1)).max(initial=1))  # The code for missing wraps to 0.

    def left_alone(self, node: int) -> np.ndarray:
        """The rows in which no experiment set this node."""
        return np.flatnonzero(self.free[:, node][self.run])

    def column(self, node: int, used: np.ndarray) -> np.ndarray:
        if node not in self._columns:
            self._columns[node] = self.codes[:, node].copy()
        return self._columns[node][used]

    def strata(self, used: np.ndarray, nodes: Sequence[int]) -> np.ndarray:
        """For each of the used rows, a number for the combination of these nodes' cells."""
        strata = np.zeros(len(used), dtype=np.intp)
        for node in nodes:
            keys = strata * NCODES + self.column(node, used)
            strata = (np.bincount(keys) > 0).cumsum()[keys] - 1
        return strata

    def table(
        self, used: np.ndarray, target: int, nodes: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The counts of these nodes' strata × the target's cells, and each used row's stratum."""
        strata, cells = self.strata(used, nodes), self.column(target, used)
        shape = strata.max() + 1, int(cells.max()) + 1
        counts = np.bincount(strata * shape[1] + cells, minlength=math.prod(shape))
        return counts.reshape(shape), strata

    def dependent(self, target: int, parents: Sequence[int], possible: np.ndarray) -> list[int]:
        """The possible nodes on which the target depends given its parents, clearest first."""
        used, nodes = self.left_alone(target), np.flatnonzero(possible)
        strata = self.strata(used, parents)
        order = np.argsort(strata.astype(np.min_scalar_type(strata.max(initial=0))), kind="stable")
        bounds = np.append(0, np.bincount(strata).cumsum())
        surprise = _core.conditional_dependence(
            self.codes, used[order], bounds, target, nodes, self.width
        )
        best = np.argsort(-surprise, kind="stable")
        return nodes[best[surprise[best] > 2 * math.log(len(possible))]].tolist()
