"""k-RIC and UIC: one engine that reads a screen and says which experiments should follow."""

from knockdag.learners.active.learner import kric, uic
from knockdag.learners.active.outcome import judge_screen

__all__ = ["judge_screen", "kric", "uic"]
