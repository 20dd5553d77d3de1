"""How far interventions move their targets, and how many rows then show an arc."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from knockdag.support.checks import InputError, probability
from knockdag.support.labels import Node
from knockdag.systems.interventions import fixed_value
from knockdag.systems.system import Do, settings_of
from knockdag.theory.inputs import linear_model

_NORMAL_BEYOND = 1e7  # Rows, from which the t test is the normal test.


@dataclass(frozen=True)
class Significance:
    """The interventions are γ-significant for every γ below `gamma`, the distance of `node`."""

    gamma: float
    node: Node
    distances: dict[Node, float]


def significance(model: Any, values: float | Do, *, held: Do | None = None) -> Significance:
    """How far each intervention moves the mean of its own target (Definition 4.2).

    Parameters
    ----------
    model : LinearModel or cd.GaussDAG
    values : number or dict
        One value for every node, or for each target a value or one of causaldag's interventions.
    held : dict, optional
        Interventions that are already in force. They move the means, and so the distances.

    Examples
    --------
    A knockout does not move pregnancy, whose mean is already 0.

    >>> from knockdag.theory import hesslow
    >>> significance(hesslow(), 0).distances
    {'pill': 1.0, 'pregnancy': 0.0, 'thrombosis': 1.75}
    """
    model, held = linear_model(model), settings_of(held)
    if not isinstance(values, Mapping):
        values = {node: values for node in model.nodes if node not in held}
    if not values:
        raise InputError("values names no node; give at least one intervention")
    resting = model.means(held)
    distances = {}
    for node, value in values.items():
        at = model.index[node]
        moved = (
            fixed_value(node, value)
            if isinstance(value, Real)
            else model.means({**held, node: value})[at]
        )
        distances[node] = float(abs(moved - resting[at]))
    weakest = min(distances, key=distances.__getitem__)
    return Significance(distances[weakest], weakest, distances)


def rows_needed(
    weight: float, gamma: float, sd: float, *, power: float = 0.8, alpha: float = 0.05
) -> int:
    """The rows in each of two experiments for Student's test to see an arc.

    An arc of this weight, whose source moves by `gamma`, moves its target by their product if no
    other path is open (Lemma 4.1).

    Parameters
    ----------
    weight, gamma : float
    sd : float
        The target's standard deviation; the root mean square, if the two experiments differ in it.
    power : float
        The chance of seeing the arc.
    alpha : float
        The two-sided level of this one test. Divide by the number of pairs to allow for them all.

    Examples
    --------
    >>> rows_needed(weight=0.25, gamma=1, sd=0.5)
    64
    """
    power, alpha = probability("power", power), probability("alpha", alpha)
    for name, value in (("weight", weight), ("gamma", gamma), ("sd", sd)):
        if not isinstance(value, Real) or not 0 < abs(value) < math.inf:
            raise InputError(f"{name} is {value!r}; give a finite number other than 0")
    size = abs(weight / sd * gamma)
    if size < 1e-9:
        raise InputError(f"the change is {size:.1g} standard deviations, which no study could see")
    normal = 2 * (max(special.ndtri(power) - special.ndtri(alpha / 2), 0) / size) ** 2
    if normal > _NORMAL_BEYOND:
        return math.ceil(normal)

    def is_enough(rows: int) -> bool:
        df, shift = 2 * rows - 2, size * math.sqrt(rows / 2)
        critical = -special.stdtrit(df, alpha / 2)
        # scipy gives NaN for a tail that is too small to compute.
        below, within = np.nan_to_num(special.nctdtr(df, shift, [-critical, critical]))
        return bool(1 - within + below >= power)

    return bisect.bisect_left(range(math.ceil(2 * normal) + 1000), True, lo=2, key=is_enough)
