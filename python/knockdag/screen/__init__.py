"""A screen: which experiments were done, and mergeable summaries of their rows."""

from knockdag.screen.moments import Moments
from knockdag.screen.regime import CONTROL, Group, Regime, Setting
from knockdag.screen.rows import ArrayRows, Chunk, Rows
from knockdag.screen.screen import Screen

__all__ = [
    "CONTROL",
    "ArrayRows",
    "Chunk",
    "Group",
    "Moments",
    "Regime",
    "Rows",
    "Screen",
    "Setting",
]
