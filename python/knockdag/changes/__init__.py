"""Change tests: which nodes differ between two regimes of a screen."""

from knockdag.changes.compare import Changes, ChangeTest, compare_regimes

__all__ = ["ChangeTest", "Changes", "compare_regimes"]
