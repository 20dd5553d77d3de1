"""The values that nodes are set to: far out to move a source, and central to hold a route."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import compress
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from knockdag.changes.histograms import Cells
from knockdag.changes.runs import RunLog
from knockdag.learners.active.levels import Levels
from knockdag.screen import Moments, Regime
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.systems.system import Level, System

ValueChoice: TypeAlias = Literal["auto"] | float | Mapping[Node, Level]

_STEP_SDS = 10.0
_STEP_ERRORS = 140.0  # With few rows, the step is at least this many standard errors.
_RETEST_FACTOR = 3.0
_HOLD_SDS = 0.5  # Off the mean, so that a product with a zero-mean node does not vanish.
_CENTRAL_SDS = 2.0
_CLEAR_OF_ZERO_SDS = 5.0
_CLEAR_SKEW = 2.5  # In standard errors.
_COMMON = 1 / 3
_NEAR_ZERO = 0.05  # As a share of the mean.


def given_values(value: ValueChoice, system: System) -> dict[Node, Level]:
    """The values that the user fixed."""
    if isinstance(value, str) and value == "auto":
        return {}
    chosen = value.items() if isinstance(value, Mapping) else ((n, value) for n in system.nodes)
    given: dict[Node, Level] = {}
    for node, to in chosen:
        text = isinstance(to, str) and isinstance(value, Mapping) and not system.is_linear
        if not text and not (isinstance(to, Real) and math.isfinite(to)):
            where = f"the value of {node!r}" if isinstance(value, Mapping) else "value"
            raise InputError(
                f"{where} is {to!r}; give value='auto', a finite number, "
                "or a dict from nodes to finite numbers or to their levels"
            )
        given[system.nodes[system.index[node]]] = str(to) if text else float(to)
    return given


class Values:
    """Each node's steps, shortest first, and the value at which it is held.

    Unless the system is known to be `linear`, a node also has an opposite: a step to the other
    side of its mean, for mechanisms that answer in one direction only; and other values to be
    held at, for parents that interact. A discrete node has `levels` in place of steps.
    """

    def __init__(self, given: dict[Node, Level], levels: Levels, *, linear: bool) -> None:
        self.given, self.levels, self._linear = given, levels, linear
        self.opposites: dict[Node, float] = {}
        self.steps: dict[Node, tuple[Level, ...]] = {node: (to,) for node, to in given.items()}
        self.holds = dict(given)
        self.second_holds: dict[Node, Level] = {}  # Of discrete nodes.
        self.sides: dict[Node, tuple[float, float]] = {}  # A low and a high value of the others.
        self.calibrated = False
        self._centres: dict[Node, tuple[float, float]] = {}  # A mean, and how near is central.
        for node in given:
            levels.leave_out(node)

    def calibrate(
        self, nodes: tuple[Node, ...], control: Moments, cells: Cells | None, nsamples: int
    ) -> None:
        """Choose the values that the user left open, from the control's summaries."""
        self.calibrated, exact = True, bool(np.isinf(control.count).any())
        reach = max(_STEP_SDS, _STEP_ERRORS / math.sqrt(nsamples))
        one_signed = set() if self._linear else set(compress(nodes, _keep_their_sign(control)))
        columns = zip(nodes, control.mean[0].tolist(), control.variance[0].tolist(), strict=True)
        for place, (node, mean, variance) in enumerate(columns):
            if node in self.given or node in self.levels:
                continue
            outwards, sd = math.copysign(1.0, mean), math.sqrt(variance) or abs(mean) or 1.0
            if exact:
                # A linear system responds alike anywhere, so one regime can serve both purposes.
                self.holds[node] = -mean - outwards * sd
                self.steps[node], self._centres[node] = (self.holds[node],), (mean, math.inf)
                continue
            # Through zero and beyond, where a saturating response still has room to change.
            length = outwards * reach * sd
            step, opposite, retest = mean - length, mean + length, mean - _RETEST_FACTOR * length
            if node in one_signed:
                step = outwards * max(outwards * step, _NEAR_ZERO * abs(mean))
                retest = mean + _RETEST_FACTOR * length
                if 2 * abs(mean) < abs(length):  # There is too little room towards zero.
                    step, opposite = opposite, step
            chosen = [step, retest, opposite, mean + outwards * _HOLD_SDS * sd]
            if cells is not None and len(edges := cells.marks[place]):
                # Under heavy tails, half a standard deviation is far from most of the rows.
                low, high = edges[[1, -2]].tolist()
                chosen[3:] = min(max(chosen[3], low), high), low, high
                if cells.whole[place]:
                    chosen = [float(round(to)) for to in chosen]
                self.sides[node] = chosen[4], chosen[5]
            step, retest, opposite, self.holds[node] = chosen[:4]
            self.steps[node], self._centres[node] = (step, retest), (mean, _CENTRAL_SDS * sd)
            if not self._linear:
                self.opposites[node] = opposite

    def hold_levels(self, log: RunLog | None) -> None:
        """Choose the levels at which to hold, once each has been tried alone."""
        for node in self.levels:
            if node not in self.holds:
                self.holds[node], *others = self.levels.liveliest_first(node, log)
                if others:
                    self.second_holds[node] = others[0]

    def can_run(self, regime: Regime) -> bool:
        """Whether a regime, perhaps of a recorded screen, says what its nodes are set to."""
        return all(
            to in self.levels.possible[node]
            if node in self.levels
            else isinstance(to, int | float) or (to is not None and to == self.given.get(node))
            for node, to in regime.to_dict().items()
        )

    def holding(self, nodes: list[Node]) -> Regime:
        return Regime({node: self.holds[node] for node in nodes})

    def can_be_base(self, regime: Regime) -> bool:
        """Whether a regime holds its nodes about where these values would."""
        for node, setting in regime.to_dict().items():
            if node not in self._centres:
                if setting is None or setting != self.holds.get(node):
                    return False
            elif (
                not isinstance(setting, int | float)
                or abs(setting - self._centres[node][0]) > self._centres[node][1]
            ):
                return False
        return True

    def both_ways(self, node: Node) -> list[Level]:
        """The settings that move a source from a base, which shows its commonest level already."""
        if node in self.levels:
            return self.levels[node][:-1]
        return [self.steps[node][0], *([self.opposites[node]] if node in self.opposites else [])]

    def next_step(self, node: Node, tried: list[object]) -> Level | None:
        """The shortest step that goes clearly beyond those tried, if one is left."""
        if node not in self._centres:
            return next((step for step in self.steps[node] if step not in tried), None)
        mean = self._centres[node][0]
        furthest = max((abs(to - mean) for to in tried if isinstance(to, int | float)), default=0)
        return next((to for to in self.steps[node] if abs(float(to) - mean) > 1.5 * furthest), None)

    def is_step(self, node: Node, setting: object) -> bool:
        return node in self.opposites and self._is_like(node, setting, float(self.steps[node][0]))

    def is_opposite(self, node: Node, setting: object) -> bool:
        return node in self.opposites and self._is_like(node, setting, self.opposites[node])

    def _is_like(self, node: Node, setting: object, value: float) -> bool:
        """Roughly, since a run that is resumed may have more control rows to go by."""
        mean = self._centres[node][0]
        return isinstance(setting, int | float) and abs(setting - value) < abs(value - mean) / 3


def _keep_their_sign(control: Moments) -> np.ndarray:
    """Which nodes may be counts or amounts, whose children need them to keep their sign."""
    count, mean, variance, skewness, _ = (array[0] for array in control.arrays)
    with np.errstate(divide="ignore", invalid="ignore"):
        distance, skewness = abs(mean) / np.sqrt(variance), skewness * np.sign(mean)
        possible = skewness >= 1 / distance - distance  # As for every variable of one sign.
    likely = (distance > _CLEAR_OF_ZERO_SDS) | (skewness * np.sqrt(count / 6) > _CLEAR_SKEW)
    # Where such nodes are common, the others are probably of the same kind.
    return possible & (likely | ((possible & likely).mean() >= _COMMON))
