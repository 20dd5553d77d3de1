"""HDF5 files and Zarr folders, whose matrices stay on disk."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from knockdag.readers.tables.matrix import blocks_of
from knockdag.readers.tables.table import Slices
from knockdag.support.checks import InputError, import_extra


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    library = import_extra("zarr" if path.is_dir() else "h5py", "anndata", f"reading {path.name}")
    try:
        if path.is_dir():
            yield library.open_group(path, mode="r")
        else:
            # Each chunk is read once, so a cache of chunks would only be one more copy.
            with library.File(path, "r", rdcc_nbytes=0) as root:
                yield root
    except (InputError, PermissionError, BlockingIOError):
        raise
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is empty, truncated or not as AnnData 0.7+, MuData or Cell Ranger write it "
            f"({error}); copy or write it again"
        ) from None


class StoredMatrix:
    """A matrix that opens its file for each visit, so that a screen holds no file open.

    `reader` turns the group or array under `key` into something whose rows can be sliced.
    """

    def __init__(self, path: Path, key: str, reader: Callable[[Any], Any]) -> None:
        self._path, self._key, self._reader = path.resolve(), key, reader
        self._modified = path.stat().st_mtime_ns

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        if self._path.stat().st_mtime_ns != self._modified:
            raise InputError(f"{self._path} has changed since it was read; read it again")
        with opened(self._path) as root:
            yield self._reader(root[self._key])

    def stored_blocks(self, columns: slice | list[int]) -> tuple[Any, int]:
        with self.opened() as matrix:
            blocks, nrows = blocks_of(matrix, columns)
        return _Blocks(self, columns, blocks.step) if isinstance(blocks, Slices) else blocks, nrows


@dataclass(frozen=True, eq=False)
class _Blocks:
    stored: StoredMatrix
    columns: slice | list[int]
    step: int

    def __iter__(self) -> Iterator[Any]:
        with self.stored.opened() as matrix:
            yield from Slices(matrix, self.columns, self.step)
