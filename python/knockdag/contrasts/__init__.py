"""Which pairs of regimes isolate which arcs, and the one verdict on each."""

from knockdag.contrasts.finding import Contrast, ContrastFinder, Contrasts, find_contrasts
from knockdag.contrasts.isolation import Isolation, isolate, isolating_sets
from knockdag.contrasts.verdict import (
    DOUBT_Z,
    PairVerdicts,
    arc_probability,
    critical_z,
    effect_per_unit,
    judge_pairs,
)

__all__ = [
    "DOUBT_Z",
    "Contrast",
    "ContrastFinder",
    "Contrasts",
    "Isolation",
    "PairVerdicts",
    "arc_probability",
    "critical_z",
    "effect_per_unit",
    "find_contrasts",
    "isolate",
    "isolating_sets",
    "judge_pairs",
]
