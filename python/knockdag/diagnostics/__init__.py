"""Questions about changes that need no graph: what moved, and whether to believe the p-values."""

from knockdag.diagnostics.change_sets import ChangeSet, change_set
from knockdag.diagnostics.controls import ControlCheck, check_controls

__all__ = ["ChangeSet", "ControlCheck", "change_set", "check_controls"]
