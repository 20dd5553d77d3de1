"""Learn a causal graph from interventions.

`kric` and `uic` experiment on a system, `learn` reads a recorded screen, and `plan` says what to
run next. Every learner returns a `Discovery`.
"""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. Each loads on first use, so that importing is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
