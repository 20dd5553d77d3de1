"""What a value, or one of causaldag's interventions, does to a node's linear equation."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from knockdag.support.causaldag import intervention_class
from knockdag.support.checks import InputError
from knockdag.support.labels import Node

_GAUSSIAN = (
    "ConstantIntervention",
    "GaussIntervention",
    "ShiftIntervention",
    "ScalingIntervention",
)


class Mechanism(NamedTuple):
    """node = gain * (weighted sum of its parents) + intercept + sd * (standardised noise)"""

    gain: float
    intercept: float
    sd: float


def is_soft(setting: object) -> bool:
    """Whether the node still listens to its parents."""
    kind = intervention_class(setting)
    return kind in ("ShiftIntervention", "ScalingIntervention", "SoftInterventionalDistribution")


def is_gaussian(setting: object) -> bool:
    """Whether the setting is a Mechanism with normal noise, so that the core can draw it."""
    if not hasattr(setting, "sample") or (kind := intervention_class(setting)) is None:
        return True
    # A subclass may draw in its own way.
    return kind in _GAUSSIAN and type(setting).__name__ == kind


def fixed_value(node: Node, value: object) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(
            f"the intervention on {node!r} has {value!r}; give a finite number, or one of "
            "causaldag's interventions made of finite numbers"
        )
    return float(value)


def mechanism_under(setting: Any, node: Node, intercept: float, sd: float) -> Mechanism:
    """The equation of a node with this intercept and noise, once it is intervened on."""
    kind = intervention_class(setting)
    if kind is None:
        return Mechanism(0.0, fixed_value(node, setting), 0.0)
    if kind in ("BinaryIntervention", "MultinomialIntervention"):
        return _mixture(setting, node)
    if not is_gaussian(setting):
        raise InputError(
            f"the moments of {type(setting).__name__}, the intervention on {node!r}, are not "
            "known; draw rows with sample() instead"
        )
    if kind == "ConstantIntervention":
        parts = 0.0, setting.val, 0.0
    elif kind == "GaussIntervention":
        if fixed_value(node, setting.variance) < 0:
            raise InputError(f"the intervention on {node!r} is {setting}; give a variance >= 0")
        parts = 0.0, setting.mean, math.sqrt(setting.variance)
    elif kind == "ShiftIntervention":
        parts = 1.0, intercept + fixed_value(node, setting.shift), sd
    else:
        mean = intercept if setting.mean is None else setting.mean
        parts = setting.factor, mean, sd * fixed_value(node, setting.noise_factor)
    return Mechanism(*(fixed_value(node, part) for part in parts))


def _mixture(setting: Any, node: Node) -> Mechanism:
    if intervention_class(setting) == "BinaryIntervention":
        chances, members = (
            [setting.p, 1 - setting.p],
            [setting.intervention1, setting.intervention2],
        )
    else:
        chances, members = list(setting.pvals), setting.interventions
    valid = len(chances) == len(members) and math.isclose(sum(chances), 1, rel_tol=1e-7)
    if not valid or min(chances) < 0 or any(map(is_soft, members)):
        raise InputError(
            f"the intervention on {node!r} is {setting}; give perfect interventions with one "
            "probability each, adding up to 1"
        )
    _, means, sds = np.array([mechanism_under(member, node, 0, 0) for member in members]).T
    mean = float(np.dot(chances, means))
    return Mechanism(0.0, mean, math.sqrt(np.dot(chances, sds**2 + (means - mean) ** 2)))
