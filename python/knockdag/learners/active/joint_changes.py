"""Interventions that change how two other nodes depend on each other.

If neither of the two moved, one is below the source all the same, as in XOR: holding each in turn
shows which. If one moved and only now depends on the other, the source has opened a gate: moving
the other while the source stays as it is shows the arc.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from knockdag.changes.runs import RunLog, searched_rows
from knockdag.contrasts import DOUBT_Z, critical_z
from knockdag.learners.active.gates import covariance_z, partial_z
from knockdag.learners.active.rounds import Round
from knockdag.learners.active.searches import Graph, Search
from knockdag.learners.active.thresholds import CERTAIN_FACTOR
from knockdag.learners.active.verdicts import Finding
from knockdag.screen import Group, Regime

_FEWEST_ROWS = 50
_SCREENING_Z = 3.0
_MOST_KEPT, _MOST_FAILURES = 50, 2  # Changes, for each intervened node.


class _Change(NamedTuple):
    """Under `single`, `first` and `second` depend otherwise on each other."""

    z: float
    first: int
    second: int
    single: Regime
    certain: bool  # Neither moved, and chance is out of the question.
    gate: bool  # `second` moved, and its dependence on `first` is new.


class JointChanges(Search):
    _found: dict[int, list[_Change]] | None = None

    def propose(self, graph: Graph, planned: Round) -> None:
        cache = self.cache
        if self._found is None and cache.log is not None:
            self._found = self._search(cache.log, graph)
        self.doubts = {}
        for node, changes in (self._found or {}).items():
            failures = 0
            for change in changes:
                checks = [
                    c for c in self._checks(node, change, graph.above) if graph.possible[c[0]]
                ]
                new = False
                for pair, regimes in checks:
                    # If holding neither node shows the change, a hidden cause may mask it.
                    if not regimes or change.certain:
                        self.doubts[pair] = Finding.JOINT
                    for regime in regimes:
                        new |= planned.run_once(regime)
                failures += bool(checks)
                if new or failures == _MOST_FAILURES:
                    break  # What a new check shows may explain the other changes.

    def _checks(
        self, node: int, change: _Change, above: np.ndarray
    ) -> Iterator[tuple[tuple[int, int], list[Regime]]]:
        """The pairs that could still explain a change, each with the regimes that can test it."""
        nodes, values, (_, first, second, single, _, gate) = self.cache.nodes, self.values, change
        if gate and not above[first, second] and not above[[second, node], first].any():
            source, possible = nodes[first], self.limits.allow([node, first])
            settings = values.both_ways(source)[: None if source in values.levels else 1]
            yield (first, second), [single.plus(source, to) for to in settings if possible]
        if gate or above[node, [first, second]].any():
            return
        for held, target in ((first, second), (second, first)):
            if not above[target, [held, node]].any():
                base, possible = values.holding([nodes[held]]), self.limits.allow([node, held])
                yield (node, target), [base, Regime({**base, **single})] if possible else []

    def _search(self, log: RunLog, graph: Graph) -> dict[int, list[_Change]]:
        """For each intervened node, the changes that it made, clearest first."""
        cache, above, found = self.cache, graph.above, dict[int, list[_Change]]()
        if min(log.first_run(log.reference).nrows, searched_rows(len(above))) < _FEWEST_ROWS:
            return found
        control = _Baseline.of(log.reference_scores())
        singles = [move for (_, base), moves in cache.moves.items() if not base for move in moves]
        level = critical_z(cache.alpha, len(singles) * len(cache.nodes) ** 2 / 2)
        for single in singles:
            if Group(single) not in log.times or not self.values.can_run(single):
                continue
            (node,) = cache.places(single)
            run = log.first_run(Group(single))
            scores = _standardised(run.scores)
            first, second = control.changed_in(scores)
            outside = ~above[node] & (np.arange(len(above)) != node)
            swapped = ~outside[first]
            first, second = np.where(swapped, second, first), np.where(swapped, first, second)
            chosen = outside[first] & (second != node)
            first, second = first[chosen], second[chosen]
            before, after = control.products(first, second), _Products.of(scores, first, second)
            change = before.z_of_change(after)
            joint = outside[second] & (change > level)
            opened = ~outside[second] & (after.z(after.rows) > level) & (change > DOUBT_Z)
            opened &= (before.z(after.rows) < DOUBT_Z) & ~above[first, second]
            opened &= ~above[second, first]
            # Among discrete nodes, the search for interactions finds the best levels as well.
            opened &= ~(cache.discrete[first] & cache.discrete[node])
            # A node's own parents may pass a new dependence on, and then no arc is missing.
            for target in np.unique(second[opened]).tolist():
                left = partial_z(run.scores, target, graph.parents[target])
                opened &= (second != target) | (left[first] > DOUBT_Z)
            certain = joint & (change > CERTAIN_FACTOR * level)
            found.setdefault(node, []).extend(
                _Change(
                    change[at], int(first[at]), int(second[at]), single, certain[at], opened[at]
                )
                for at in np.flatnonzero(joint | opened)
            )
        return {node: sorted(some, key=lambda c: -c.z)[:_MOST_KEPT] for node, some in found.items()}


def _standardised(scores: np.ndarray) -> np.ndarray:
    """A run's scores as nodes × rows, with means of 0 and, unless they hardly vary, sds of 1."""
    centred = np.multiply(scores.T, 0.1, dtype=np.float32, order="C")
    centred -= centred.mean(axis=1, keepdims=True)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred) / len(scores)).clip(0.1)[:, None]
    return centred


class _Baseline(NamedTuple):
    """The mean and the mean square of each pair's product in the controls, as upper triangles."""

    rows: int
    mean: np.ndarray
    square: np.ndarray

    @classmethod
    def of(cls, runs: list[np.ndarray]) -> _Baseline:
        # Each run is centred by itself: in a rare event's scores, rounding differs between runs.
        columns = np.hstack([_standardised(scores) for scores in runs]).T
        rows = len(columns)
        return cls(rows, *(blas.ssyrk(1 / rows, x, trans=True) for x in (columns, columns**2)))

    def changed_in(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The few pairs whose covariances differ enough to be worth a proper test, in order."""
        rows = scores.shape[1]
        change = blas.ssyrk(1 / rows, scores.T, -1, self.mean, trans=True).T
        least = _SCREENING_Z * math.sqrt(1 / self.rows + 1 / rows)
        second, first = np.divmod(np.flatnonzero(np.abs(change, out=change) > least), len(change))
        return first[first < second], second[first < second]

    def products(self, first: np.ndarray, second: np.ndarray) -> _Products:
        pairs = np.minimum(first, second), np.maximum(first, second)
        return _Products(self.rows, self.mean[pairs], self.square[pairs])


class _Products(NamedTuple):
    """For some pairs of nodes, the mean and the mean square of the product of their scores."""

    rows: int
    mean: np.ndarray
    square: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> _Products:
        products = scores[first] * scores[second]
        return cls(scores.shape[1], products.mean(axis=1), np.square(products).mean(axis=1))

    def z(self, rows: int) -> np.ndarray:
        """|z| for each covariance, if it came from this many rows."""
        return covariance_z(self.mean, self.square, rows)

    def z_of_change(self, other: _Products) -> np.ndarray:
        """The runs have equal weights in the variance, so that a rare event in the shorter one
        does not count for more as the other grows."""
        variance = (self.square + other.square) / 2 - ((self.mean + other.mean) / 2) ** 2
        share = 1 / self.rows + 1 / other.rows
        return abs(other.mean - self.mean) / np.sqrt(np.maximum(variance, 1e-4) * share)
