"""Learn a causal graph from interventions."""

from __future__ import annotations

import importlib

__version__ = "0.1.0"

_PUBLIC = {
    "diagnostics": ["change_set", "check_controls"],
    "graphs": [
        "min_vertex_cut",
        "min_vertex_cuts",
        "required_cardinality",
        "robust_closure",
        "transitive_closure",
        "transitive_reduction",
    ],
    "learners.active": ["kric", "uic"],
    "learners.augmented": ["augmented"],
    "learners.order_pc": ["order_pc"],
    "learners.plan": ["plan"],
    "learners.recorded": ["learn"],
    "readers": ["describe", "read_screen"],
    "results": ["Discovery", "DroppedArcsWarning", "compare"],
    "screen": ["Regime", "Screen"],
    "support.checks": ["InputError"],
    "systems": ["LinearModel", "load_model"],
}
_HOME = {name: home for home, names in _PUBLIC.items() for name in names}


def __getattr__(name: str) -> object:
    if name in ("systems", "theory"):
        return importlib.import_module(f"knockdag.{name}")
    if name not in _HOME:
        raise AttributeError(f"module 'knockdag' has no attribute {name!r}")
    return getattr(importlib.import_module(f"knockdag.{_HOME[name]}"), name)
