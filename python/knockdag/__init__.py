"""Learn a causal graph from interventions.

`kric` and `uic` experiment on a system, `learn` reads a recorded screen, and `plan` says what to
run next. Every learner returns a `Discovery`.
"""

import sys
from types import ModuleType

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. Each loads on first use, so that importing is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the package `effects` would otherwise put it in the place of the function.
        if not (name == "effects" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
