"""Large tables are worked on a strip at a time."""

from __future__ import annotations

from collections.abc import Iterator

STRIP_VALUES = 1 << 18


def strips(nrows: int, ncolumns: int) -> Iterator[slice]:
    """Runs of columns whose temporary tables stay in the cache; with the two swapped, of rows."""
    step = max(STRIP_VALUES // max(nrows, 1), 16)
    return (slice(start, start + step) for start in range(0, ncolumns, step))
