"""The experiments that a plan may choose from."""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from knockdag.contrasts import isolating_sets
from knockdag.learners.plan.questions import Questions
from knockdag.learners.plan.record import Places, Record
from knockdag.results import Status

_SMALL_HELD_SETS = 4  # Up to this size, each size has options of its own: they are cheaper.
_ROUTE_PROBABILITY = 0.05  # A pair that is less likely an arc need not be blocked.
_WORTH_ISOLATING = 0.25
_MOST_HELPERS = 4  # Parents of a source, or rivals of an arc, that are tried beside it.
_DOUBTS_HELPED = 200
_MOST_OPTIONS = 3000


class Option(NamedTuple):
    """A regime. Compared with that without `source`, it isolates these entries of the pairs."""

    moved: Places
    source: int | None = None
    isolated: tuple[int, ...] = ()

    @property
    def held(self) -> Places:
        return tuple(place for place in self.moved if place != self.source)


class Cover:
    """Held sets that isolate the open pairs."""

    def __init__(self, questions: Questions, usable: np.ndarray, threads: int) -> None:
        pairs, npairs = questions.pairs, questions.npairs
        ends = np.column_stack([pairs.source, pairs.target])
        # As in k-RIC, a pair with no test of its own is not yet counted as a route.
        untested = (pairs.status == Status.UNRESOLVED) & np.isnan(pairs.pvalue)
        likely = pairs.selected | (questions.probability > _ROUTE_PROBABILITY)
        self._routes = ends[likely & ~untested]
        self.open = questions.worth[npairs : 2 * npairs] > 0
        self.open &= pairs.selected | (questions.probability > _WORTH_ISOLATING)
        wanted = np.flatnonzero(self.open & usable[pairs.source])
        self._wanted = ends[wanted]
        self._number = dict(zip(map(tuple, self._wanted.tolist()), wanted.tolist(), strict=True))
        self._usable, self._threads = usable, threads
        self._options: dict[int, list[Option]] = {}

    def options(self, k: int) -> list[Option]:
        """Few options that between them isolate every open pair that `k` targets can."""
        if k not in self._options:
            needs = isolating_sets(self._routes, self._wanted, self._usable, k - 1, self._threads)
            self._options[k] = [
                Option(_with(held, source), source, tuple(self._number[source, j] for j in targets))
                for source, held, targets in needs
            ]
        return self._options[k]

    def within_reach(self, k: int) -> int:
        return sum(len(option.isolated) for option in self.options(k))

    def required_k(self) -> int:
        """The least k that isolates as many pairs as any k can."""
        most, k = self.within_reach(len(self._usable) + 1), 1
        while self.within_reach(k) < most:
            k *= 2
        return bisect.bisect_left(range(k + 1), most, lo=k // 2 + 1, key=self.within_reach)


def candidates(
    questions: Questions, cover: Cover, record: Record, usable: np.ndarray, k: int, fitted: bool
) -> list[Option]:
    """Each target alone, the isolating contrasts and, for a fitted model, telling combinations."""
    worth, npairs = questions.worth, questions.npairs
    at_stake = worth[:npairs] + worth[npairs : 2 * npairs]
    sizes = sorted({*range(1, min(k, _SMALL_HELD_SETS + 1)), k})
    options = list(dict.fromkeys(option for size in sizes for option in cover.options(size)))
    options.sort(key=lambda option: -at_stake[list(option.isolated)].sum())
    del options[_MOST_OPTIONS:]
    parents = _parents(questions, record, usable)
    if record.hard:
        # Setting a parent as well moves a source away from the level that it is then set to.
        options += [
            Option(_with(moved, parent), source, isolated)
            for moved, source, isolated in options[: _MOST_OPTIONS // _MOST_HELPERS]
            if len(moved) < k and source is not None
            for parent in parents[source]
            if parent not in moved and parent not in questions.pairs.target[list(isolated)]
        ]
    alone = {option.source for option in options if not option.held}
    options += [Option((i,), i) for i in np.flatnonzero(usable).tolist() if i not in alone]
    if fitted:
        options += _combinations(questions, parents, usable, k)
    return list(dict.fromkeys(options))


def _parents(questions: Questions, record: Record, usable: np.ndarray) -> dict[int, list[int]]:
    """For each node, the few usable sources whose knockouts may move it most."""
    pairs, parents = questions.pairs, defaultdict[int, list[int]](list)
    pull = np.nan_to_num(abs(pairs.effect * record.step[pairs.source])) * questions.probability
    order = np.argsort(-pull, kind="stable")
    for source, target in zip(
        pairs.source[order].tolist(), pairs.target[order].tolist(), strict=True
    ):
        if usable[source] and len(parents[target]) < _MOST_HELPERS:
            parents[target].append(source)
    return parents


def _combinations(
    questions: Questions, parents: dict[int, list[int]], usable: np.ndarray, k: int
) -> list[Option]:
    """For the most doubtful pairs, sets that move the source far or part it from its rivals."""
    pairs, doubt = questions.pairs, questions.worth[: questions.npairs]
    sets: dict[Places, None] = {}
    for entry in np.argsort(-doubt, kind="stable")[: min(_DOUBTS_HELPED, (doubt > 0).sum())]:
        source, target = int(pairs.source[entry]), int(pairs.target[entry])
        above = parents[source] + [
            node for parent in parents[source][:1] for node in parents[parent]
        ]
        movers = [node for node in dict.fromkeys(above) if node not in (source, target)]
        for size in range(2, min(k, 3) + 1):
            sets |= dict.fromkeys(itertools.combinations(sorted(movers[:_MOST_HELPERS]), size))
        if usable[source] and k > 1:
            others = {*parents[target], *parents[source]} - {source, target}
            sets |= dict.fromkeys(_with((other,), source) for other in sorted(others))
    return [Option(places) for places in sets]


def _with(places: Places | list[int], place: int) -> Places:
    return tuple(sorted((*places, place)))
