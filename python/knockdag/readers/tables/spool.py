"""Rows that were parsed once, kept in binary so that later visits are cheap."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from knockdag.readers.tables.table import BLOCK_BYTES

_IN_MEMORY = 1 << 25


class Spool:
    """Blocks of rows in a nameless temporary file, each in the narrowest type that is exact."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._blocks: list[tuple[int, int, np.dtype]] = []  # Offset, rows and type.
        self._width = self._size = self.nrows = 0

    def append(self, block: np.ndarray) -> None:
        if block.size:
            block = np.ascontiguousarray(_narrowest(block))
            self._file.write(block.data)
        self._width = block.shape[1]
        # Small blocks are read back as one, so that their rows can be sorted by group.
        offset, nrows, dtype = self._blocks[-1] if self._blocks else (0, 0, None)
        if nrows and dtype == block.dtype and self._size + block.nbytes - offset <= BLOCK_BYTES:
            self._blocks[-1] = offset, nrows + len(block), block.dtype
        else:
            self._blocks.append((self._size, len(block), block.dtype))
        self._size += block.nbytes
        self.nrows += len(block)

    def __iter__(self) -> Iterator[np.ndarray]:
        for offset, nrows, dtype in self._blocks:
            block = np.empty((nrows, self._width), dtype)
            with self._lock:
                self._file.seek(offset)
                self._file.readinto(block.data)
            yield block

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _narrowest(block: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint16, np.float32):
            if block.dtype == dtype:
                break
            if all(((narrow := rows.astype(dtype)) == rows).all() for rows in (block[:1], block)):
                return narrow
    return block
