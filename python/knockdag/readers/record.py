"""How a screen was read."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from knockdag.screen import Screen


@dataclass(frozen=True)
class Record:
    """What reading a screen found that its summaries do not show."""

    files: tuple[Path, ...] = ()
    control_labels: tuple[str, ...] = ()
    control_label: str = "control"  # For new rows, if they are read with the same options.
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class RecordedScreen(Screen):
    """A screen that remembers how it was read."""

    record = Record()


def record_of(screen: Screen | None) -> Record:
    return screen.record if isinstance(screen, RecordedScreen) else Record()
