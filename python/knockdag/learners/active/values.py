"""The values that nodes are set to: far out to move a source, and central to hold a route."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import compress
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from knockdag.screen import Moments, Regime
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex

ValueChoice: TypeAlias = Literal["auto"] | float | Mapping[Node, float]

_LEVER_SDS = 10.0
_LEVER_ERRORS = 140.0  # With few rows, the lever is at least this many standard errors.
_RETEST_FACTOR = 3.0
_HOLD_SDS = 0.5  # Off the mean, so that a product with a zero-mean node does not vanish.
_CENTRAL_SDS = 2.0
_CLEAR_OF_ZERO_SDS = 5.0
_CLEAR_SKEW = 2.5  # In standard errors.
_COMMON = 1 / 3
_NEAR_ZERO = 0.05  # As a share of the mean.


def given_values(value: ValueChoice, index: NodeIndex) -> dict[Node, float]:
    """The values that the user fixed."""
    if isinstance(value, str) and value == "auto":
        return {}
    nodes = tuple(index)
    chosen = value.items() if isinstance(value, Mapping) else ((node, value) for node in nodes)
    given: dict[Node, float] = {}
    for node, number in chosen:
        if not isinstance(number, Real) or not math.isfinite(number):
            where = f"the value of {node!r}" if isinstance(value, Mapping) else "value"
            raise InputError(
                f"{where} is {number!r}; give value='auto', a finite number, "
                "or a dict from nodes to finite numbers"
            )
        given[nodes[index[node]]] = float(number)
    return given


class Values:
    """Each node's levers, weakest first, and the value at which it is held.

    Unless the system is known to be `linear`, a node also has a mirror: a lever on the other side
    of its mean, for mechanisms that answer in one direction only.
    """

    def __init__(self, given: dict[Node, float], *, linear: bool) -> None:
        self.given, self._linear = given, linear
        self.mirrors: dict[Node, float] = {}
        self.levers: dict[Node, tuple[float, ...]] = {node: (to,) for node, to in given.items()}
        self.holds = dict(given)
        self._centres: dict[Node, tuple[float, float]] = {}  # A mean, and how near is central.

    def calibrate(self, nodes: tuple[Node, ...], control: Moments, nsamples: int) -> None:
        """Choose the values that the user left open, from the control's summaries."""
        exact = bool(np.isinf(control.count).any())
        reach = max(_LEVER_SDS, _LEVER_ERRORS / math.sqrt(nsamples))
        one_signed = set() if self._linear else set(compress(nodes, _keep_their_sign(control)))
        columns = (array[0].tolist() for array in control.arrays)
        for node, count, mean, variance, skewness, kurtosis in zip(nodes, *columns, strict=True):
            if node in self.given:
                continue
            outwards, sd = math.copysign(1.0, mean), math.sqrt(variance) or abs(mean) or 1.0
            if exact:
                # A linear system responds alike anywhere, so one regime can serve both purposes.
                self.holds[node] = -mean - outwards * sd
                self.levers[node], self._centres[node] = (self.holds[node],), (mean, math.inf)
            elif variance and count > 20 and abs(kurtosis - skewness**2 - 1) < 1e-9 * kurtosis:
                rare, self.holds[node] = _two_values(mean, sd, skewness)
                self.levers[node] = (rare,)
            else:
                # Through zero and beyond, where a saturating response still has room to change.
                step = outwards * reach * sd
                lever, mirror, retest = mean - step, mean + step, mean - _RETEST_FACTOR * step
                if node in one_signed:
                    lever = outwards * max(outwards * lever, _NEAR_ZERO * abs(mean))
                    retest = mean + _RETEST_FACTOR * step
                    if 2 * abs(mean) < abs(step):  # There is too little room towards zero.
                        lever, mirror = mirror, lever
                self.levers[node] = (lever, retest)
                if not self._linear:
                    self.mirrors[node] = mirror
                self.holds[node] = mean + outwards * _HOLD_SDS * sd
                self._centres[node] = (mean, _CENTRAL_SDS * sd)

    def holding(self, nodes: list[Node]) -> Regime:
        return Regime({node: self.holds[node] for node in nodes})

    def can_be_base(self, regime: Regime) -> bool:
        """Whether a regime holds its nodes about where these values would."""
        for node, setting in regime.to_dict().items():
            if not isinstance(setting, int | float) or node not in self.holds:
                return False
            centre, radius = self._centres.get(node, (self.holds[node], 0.0))
            if abs(setting - centre) > radius:
                return False
        return True

    def next_lever(self, node: Node, tried: list[object]) -> float | None:
        """The weakest lever that goes clearly beyond those tried, if one is left."""
        if node not in self._centres:
            return next((lever for lever in self.levers[node] if lever not in tried), None)
        mean = self._centres[node][0]
        furthest = max((abs(to - mean) for to in tried if isinstance(to, int | float)), default=0)
        return next((to for to in self.levers[node] if abs(to - mean) > 1.5 * furthest), None)

    def is_lever(self, node: Node, setting: object) -> bool:
        return node in self.mirrors and self._is_like(node, setting, self.levers[node][0])

    def is_mirror(self, node: Node, setting: object) -> bool:
        return node in self.mirrors and self._is_like(node, setting, self.mirrors[node])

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


def _two_values(mean: float, sd: float, skewness: float) -> tuple[float, float]:
    """The rarer and the commoner value of a node that takes two, which may allow no others."""
    odds = (abs(skewness) + math.sqrt(skewness**2 + 4)) / 2
    step, digits = math.copysign(sd, skewness), 9 - math.floor(math.log10(sd))
    return round(mean + step * odds, digits) + 0.0, round(mean - step / odds, digits) + 0.0
