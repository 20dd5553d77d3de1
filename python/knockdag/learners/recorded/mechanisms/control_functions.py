"""Checks of a node's parents against their own noises (control functions; Hausman, 1978).

A cause acts through its whole value. A hidden cause that it shares with the node is only in its
noise, and a fit on its value needs its own parents too, just to take their part out again. A
network fits either about as well, so they are compared here by broken lines and their products.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from knockdag.learners.recorded.mechanisms.family import PENALTY, Parents
from knockdag.learners.recorded.mechanisms.regression import Regression
from knockdag.learners.recorded.mechanisms.sample import Sample

Inputs = frozenset[int]
Score = Callable[[Inputs], float]

_ENOUGH_ROWS = 8000
_INTERACTING = 6  # The strongest inputs.
_FEW_INPUTS = 8  # More are too many for a table, and take too many exact fits.
_LACK_OF_FIT = 0.002  # What an idle input may gain for each row.
# Gains are worth far less than their nats, as no fit is exact. These log Bayes factors were fitted
# to the systems of benchmarks/mechanism_systems.py: for each e-fold in the lead of a value over its
# noise, and for each by which a parent's gain falls without its children.
_LEAD, _FALL = 0.7, 2.0
_PLAIN_GAIN = 60.0  # A gain that stays above this has not been cancelled.
_SLIGHT_GAIN = 100.0  # True arcs that gain less often cancel by chance.
_CANCELLED = 0.2  # The share of a gain that is left, below which the children look like colliders.


class Checks(NamedTuple):
    best: Inputs  # The node's present inputs, unless a set with other noises is clearly better.
    log_bayes: dict[int, float]  # For the arc from each parent.
    colliders: set[int]  # The inputs' nodes without which some other parent gains nothing.


def check_inputs(
    sample: Sample,
    node: int,
    present: Sequence[int],
    noises: Collection[int],
    graph: Sequence[Parents],
    proven: Collection[int],
    exact: Score | None = None,
) -> Checks:
    """`present` has the strongest input first. The `proven` parents need no control function.

    The `exact` score of the node's own family sees interactions that the lines miss.
    """
    inputs, every = frozenset(present), frozenset({*present, *noises})
    parents = [n for n in sorted(inputs) if not sample.is_noise(n)]
    doubted = {sample.owner(n) for n in inputs if n not in proven}
    children = {parent: {n for n in doubted if parent in graph[n]} for parent in parents}
    log_bayes = dict.fromkeys(parents, 0.0)
    colliders: set[int] = set()
    if every == inputs and not any(children.values()):
        return Checks(inputs, log_bayes, colliders)

    fits = _Fits(sample, node, present, every, graph)
    score = functools.cache(exact) if exact and len(inputs) <= _FEW_INPUTS else fits.score
    gain = functools.partial(_gain, score)
    for parent, own in children.items():
        for gone in [*({child} for child in sorted(own)), *[own] * (len(own) > 1)]:
            rest = frozenset(n for n in inputs if sample.owner(n) not in gone or n in proven)
            left = min((gain(parent, rest) + 2) / (min(gain(parent, inputs), _PLAIN_GAIN) + 2), 1)
            colliders |= gone if left < _CANCELLED else set()
            for source in {parent, *gone.intersection(parents)}:
                by_chance = 1 / (1 + (gain(source, inputs) / _SLIGHT_GAIN) ** 2)
                log_bayes[source] = min(log_bayes[source], _FALL * np.log(max(left, by_chance)))
    for parent in parents:
        if (noise := sample.noise_of(parent)) in every:
            lead = fits.score(inputs) - fits.score(inputs - {parent} | {noise})
            log_bayes[parent] += _LEAD * np.arcsinh(2 * lead / fits.penalty)
    # Where a knockout holds a root at its mean, its noise is its value again, and may fit as well.
    value = {sample.noise_of(n): n for n in proven}
    idle = {n for n in (every - inputs).intersection(value) if fits.gain(n, inputs) < fits.penalty}
    best = fits.best(inputs, every - idle)
    # A value less its noise is any function of its parents, so only an experiment allows both.
    best -= {sample.noise_of(n) for n in best.intersection(parents) if not len(sample.targeted[n])}
    return Checks(best | {value[n] for n in best.intersection(value)}, log_bayes, colliders)


def _gain(score: Score, number: int, among: Inputs) -> float:
    return max(score(among | {number}) - score(among - {number}), 0)


class _Fits:
    """The node's regressions on any of `every` input."""

    def __init__(
        self,
        sample: Sample,
        node: int,
        present: Sequence[int],
        every: Inputs,
        graph: Sequence[Parents],
    ) -> None:
        strongest = {sample.owner(n) for n in present[:_INTERACTING]}
        owners = {n: sample.owner(n) for n in sorted(every) if not sample.variable(n).categorical}
        # What a node tells of a hidden cause varies with its own parents, which makes them no arcs.
        pairs = [
            (a, b)
            for (a, i), (b, j) in itertools.combinations(owners.items(), 2)
            if i != j and {i, j} <= strongest and i not in graph[j] and j not in graph[i]
        ]
        regression = Regression(sample, node, sorted(every), pairs, _ENOUGH_ROWS)
        self.score, self._sample = functools.cache(regression.score), sample
        self.gain = functools.partial(_gain, self.score)
        self.penalty = 2 * PENALTY + _LACK_OF_FIT * regression.nrows

    def best(self, present: Inputs, every: Inputs) -> Inputs:
        # A parent that acts on the spread alone gains nothing here, and is left alone.
        fixed = frozenset(n for n in present if self.gain(n, present) < self.penalty / 2)
        found = self._pruned(every, fixed)
        for noise in sorted(found - present):
            if (source := self._sample.owner(noise)) in present:
                with_value = self._pruned(found - {noise} | {source}, fixed)
                found = max(with_value, found, key=self._worth)
        return max(present, found, key=self._worth) if found - present else present

    def _pruned(self, inputs: Inputs, fixed: Inputs) -> Inputs:
        """Values go first, or a noise would never be tried without its value."""
        for kept in (fixed.union(filter(self._sample.is_noise, inputs)), fixed):
            while True:
                gains = {n: self.gain(n, inputs) for n in sorted(inputs - kept)}
                if min(gains.values(), default=np.inf) > self.penalty:
                    break
                inputs -= {min(gains, key=gains.__getitem__)}
        return inputs

    def _worth(self, inputs: Inputs) -> float:
        """A hidden cause is less likely than an arc."""
        nnoises = sum(map(self._sample.is_noise, inputs))
        return self.score(inputs) - self.penalty * (len(inputs) + nnoises / 2)
