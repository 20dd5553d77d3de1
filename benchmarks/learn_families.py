"""The families of screens with a known graph, on which `learn` is scored."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.learn_data import Case, simulated, stored
from benchmarks.screens_counts import Bulk, Cells
from benchmarks.screens_linear import Linear
from benchmarks.screens_mixed import Recipe, mixed
from benchmarks.screens_unlike import UNLIKE
from knockdag.systems.workloads import WORKLOADS

MESSY = Cells(states=0.3, uneven=True, off_targets=0.05, loops=0.3, lanes=4)
_SMALL = Linear(20, 30, nrows=500, control_wells=1, level=0, spread=0.25)
_SHIFTS = replace(_SMALL, ntargets=5, nrows=1000, shifts=True, stray_regimes=5)
_NOISY_WELLS = frozenset({"noisy wells"})

SIMULATED: dict[str, Callable[[int], Case]] = {
    **{name: functools.partial(simulated, name) for name in WORKLOADS if name != "huge"},
    "cells-clean": Cells(),
    "cells-low": Cells(median_count=0.22),
    "cells-messy": MESSY,
    "cells-few-targets": replace(MESSY, ntargets=50),
    "bulk": Bulk(),
    "second-gene": replace(_SMALL, stray_regimes=4),
    "swapped": replace(_SMALL, swapped=True),
    "one-more": _SHIFTS,
    "three-more": replace(_SHIFTS, stray_nodes=3),
    "crowded": Linear(300, 2400, nrows=50, level=3, setting=0, damped=True),
    "missing-codes": Linear(missing=0.001),
    "stress": Linear(stress=0.8),
    "skew": Linear(skewed=True, setting=-1),
    "wells": Linear(wells=0.1, nrows=120),
    "trend": Linear(trend=0.5, setting=-1),
    "replicates": Linear(replicates=3, nrows=4, control_wells=2, setting=-1),
    "loops": Linear(100, 200, nrows=200, control_wells=1, setting=0, loops=0.3),
    "hubs": Linear(100, 200, nrows=200, control_wells=1, setting=0, hubs=True),
    **UNLIKE,
    "mixed": mixed,
    "noisy-wells": Recipe("modules", 48, "normal", "blurred", True, 1, 1, 12, _NOISY_WELLS),
}
# Each is the files benchmarks/NAME_*.npz in the folder of public data.
STORED = [
    *("grn/zeroed", "grn/frameshift", "grn/counts", "sergio/clean"),
    *("inspre/strong_hubs", "inspre/strong_random", "inspre/weak_hubs"),
]
_COSTLY = {
    "bent",
    "mid",
    "large",
    "crowded",
    "bulk",
    *(name for name in SIMULATED if "cells" in name),
}


def cases(family: str, seeds: range, data: Path | None) -> Iterator[Case]:
    """A case for each seed, or in a costly family for the first fifth; or one for each file."""
    if family in SIMULATED:
        return map(SIMULATED[family], seeds[: -(-len(seeds) // 5)] if family in _COSTLY else seeds)
    return map(stored, sorted(data.glob(f"benchmarks/{family}_*.npz")) if data else [])
