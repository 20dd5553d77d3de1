"""Change tests: which nodes differ between two regimes of a screen."""

from knockdag.changes.compare import CERTAIN, Changes, ChangeTest, check_test, compare_regimes

__all__ = ["CERTAIN", "ChangeTest", "Changes", "check_test", "compare_regimes"]
