"""How strong a response must be to count."""

from __future__ import annotations

from typing import NamedTuple

from knockdag.contrasts import DOUBT_Z, critical_z
from knockdag.support.normal import z_for

# A source refutes arcs only if a child with a quarter of its response would have raised a doubt.
_STEP_OVER_DOUBT = 4
# A |z| this many times the critical one is not chance, even if the test is a little off.
CERTAIN_FACTOR = 1.5


class Thresholds(NamedTuple):
    """Values of |z|, in the order and the sense of `Thresholds` in cpp/refine/contrasts.hpp."""

    certain: float
    descendant: float
    faint: float
    arc: float
    doubt: float
    shape: float
    leak: float
    step: float


def controlled_thresholds(alpha: float, nnodes: int, ncontrasts: int) -> Thresholds:
    """Thresholds at which the chance of any false arc in a whole run is at most `alpha`."""
    # Counting the contrasts to come keeps the thresholds still from round to round in most runs.
    accept = critical_z(alpha, nnodes * max(ncontrasts, 3 * nnodes))
    doubt = min(DOUBT_Z, accept)
    faint = z_for(alpha / (3 * nnodes))
    return Thresholds(
        certain=CERTAIN_FACTOR * accept,
        descendant=accept,
        faint=max(faint, doubt),
        arc=accept,
        doubt=doubt,
        shape=accept,
        leak=doubt,
        step=_STEP_OVER_DOUBT * doubt,
    )


def published_thresholds(alpha: float, nnodes: int, ncontrasts: int) -> Thresholds:
    """The paper's two thresholds. What it leaves open is judged at the controlled level."""
    thresholds = controlled_thresholds(alpha, nnodes, ncontrasts)
    ancestral, arc, strict = z_for(0.005), z_for(0.05), thresholds.descendant
    return thresholds._replace(
        descendant=ancestral, faint=ancestral, arc=arc, doubt=arc, leak=strict, step=strict
    )
