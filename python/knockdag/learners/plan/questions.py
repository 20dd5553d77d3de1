"""The pairs that a result leaves open, and the held sets that would isolate them."""

from __future__ import annotations

import bisect
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from knockdag import _core
from knockdag.learners.priors import GIVEN_AS_KNOWN
from knockdag.results import Discovery, Status

# Most pairs that a learner rejected without being sure are indeed not arcs.
_WEIGHT_IF_REJECTED = 0.1
_HIGHEST_SCORE = 20.0


class Option(NamedTuple):
    """Moving `source` with `held` fixed would isolate these questions, given by their numbers."""

    source: int
    held: tuple[int, ...]
    questions: tuple[int, ...]

    @property
    def moved(self) -> tuple[int, ...]:
        """The targets of the regime that moves the source."""
        return tuple(sorted((*self.held, self.source)))


class Questions:
    """Open pairs in columns. A pair weighs more the nearer the learner was to the other answer."""

    def __init__(self, found: Discovery, settable: np.ndarray, threads: int) -> None:
        pairs = found.pairs
        given = np.array([name == GIVEN_AS_KNOWN for name in pairs.evidence_names])[pairs.evidence]
        possible = pairs.status != Status.ABSENT
        # As in k-RIC, a pair with no test of its own is not yet counted as a route.
        untested = (pairs.status == Status.UNRESOLVED) & np.isnan(pairs.pvalue)
        self._routes = np.column_stack([pairs.source, pairs.target])[possible & ~untested]
        self.table = pairs.take(possible & (pairs.status != Status.DIRECT) & ~given)
        self.weight = 1 / np.cosh(
            np.nan_to_num(self.table.score).clip(-_HIGHEST_SCORE, _HIGHEST_SCORE)
        )
        self.weight[~self.table.selected] *= _WEIGHT_IF_REJECTED
        self.parents: dict[int, list[int]] = defaultdict(list)
        for source, target in zip(
            pairs.source[pairs.selected], pairs.target[pairs.selected], strict=True
        ):
            self.parents[int(target)].append(int(source))

        ends = np.column_stack([self.table.source, self.table.target])
        self._number = {(a, b): number for number, (a, b) in enumerate(ends.tolist())}
        self._wanted = ends[settable[self.table.source]]
        self.settable, self._threads = settable, threads
        self._options: dict[int, list[Option]] = {}

    def __len__(self) -> int:
        return len(self.table)

    def options(self, most_held: int) -> list[Option]:
        """Few options that between them isolate every question that this many nodes can."""
        if most_held not in self._options:
            self._options[most_held] = self._cover(most_held)
        return self._options[most_held]

    def _cover(self, most_held: int) -> list[Option]:
        nnodes = len(self.settable)
        none_blind = np.zeros(nnodes, dtype=bool)
        needs = _core.Contrasts(nnodes).cover(
            self._routes, self._wanted, none_blind, self.settable, None, most_held, self._threads
        )
        return [
            Option(source, tuple(held), tuple(self._number[source, target] for target in targets))
            for source, held, targets in needs
        ]

    def within_reach(self, most_held: int) -> int:
        return sum(len(option.questions) for option in self.options(most_held))

    def required_k(self) -> int:
        """The least k that isolates as many questions as any k can."""
        most, k = self.within_reach(len(self.settable)), 1
        while self.within_reach(k - 1) < most:
            k *= 2
        return 1 + bisect.bisect_left(range(k), most, lo=k // 2, key=self.within_reach)
