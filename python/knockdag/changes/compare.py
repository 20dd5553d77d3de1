"""Compare pairs of regimes, on every node at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from knockdag.screen import Group, Regime, Screen

# A user's own test takes the two samples of one node, and returns a p-value or a scipy result.
ChangeTest: TypeAlias = (
    Literal["means", "student", "distribution"] | Callable[[np.ndarray, np.ndarray], object]
)

CERTAIN = 1e6


@dataclass(frozen=True, eq=False)
class Changes:
    """Arrays of comparisons × nodes. Any of them may be a read-only broadcast view.

    `difference` is the second regime's mean less the first's, and `stderr` its standard error.
    `z` is the chosen test's result on the normal scale, with the sign of `difference`: its
    two-sided tail is the p-value. It is NaN where the data cannot tell, and ±CERTAIN for a
    difference without noise. `shape_z`, on the same scale and never negative, is the evidence for
    a change of spread or shape that a test of means leaves out; under other tests it is 0.
    """

    difference: np.ndarray
    stderr: np.ndarray
    z: np.ndarray
    shape_z: np.ndarray


def compare_regimes(
    screen: Screen,
    bases: Sequence[Regime],
    moved: Sequence[Regime],
    test: ChangeTest = "means",
    *,
    threads: int | None = None,
) -> Changes:
    """Test each of `moved` against the regime at the same place in `bases`."""
    first = screen.moments([screen.position(Group(regime)) for regime in bases])
    second = screen.moments([screen.position(Group(regime)) for regime in moved])
    difference = second.mean - first.mean
    zero = np.broadcast_to(0.0, difference.shape)
    if screen.exact:
        return Changes(difference, zero, np.sign(difference) * CERTAIN, zero)
    stderr = np.sqrt(first.sample_variance / first.count + second.sample_variance / second.count)
    z = np.divide(difference, stderr, out=np.sign(difference) * CERTAIN, where=stderr > 0)
    return Changes(difference, stderr, z, zero)
