"""Parquet files, and the Arrow batches that they and text files are read as."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from knockdag.readers.tables.spool import Spool
from knockdag.readers.tables.table import HEAD_ROWS, Contents, Table
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.support.resources import progress_bar

_BATCH_VALUES = 1 << 22

# Some rows' numbers, and their annotations in the order asked for.
Batch = tuple[np.ndarray, list[Any]]


def gather(
    batches: Iterable[Batch], annotations: Sequence[Node], name: str, progress: bool | None
) -> Contents:
    spool = Spool()
    pieces: list[list[Any]] = [[] for _ in annotations]
    with progress_bar(f"reading {name}", "rows", None, progress) as bar:
        for values, columns in batches:
            spool.append(values)
            for piece, column in zip(pieces, columns, strict=True):
                is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
                piece.append(column.dictionary_encode() if is_text else column)
            bar.update(len(values))
    if not spool.nrows:
        raise InputError(f"{name} has no rows; give a table with a row for each sample")
    columns = [pa.chunked_array(piece).to_pandas().array for piece in pieces]
    return Contents(spool, spool.nrows, dict(zip(annotations, columns, strict=True)))


def matrix_of(batch: Any) -> np.ndarray:
    """A batch of numeric columns as a matrix, with NaN where a value is missing."""
    if not batch.num_columns or not batch.num_rows:
        return np.empty(batch.shape)
    has_missing = any(column.null_count for column in batch.columns)
    return batch.to_tensor(null_to_nan=has_missing, row_major=True).to_numpy()


class ParquetTable(Table):
    def __init__(self, path: Path, progress: bool | None) -> None:
        from knockdag.readers.tables.frame import FrameTable

        self._path, self.name, self._progress = path, str(path), progress
        first = next(self._batches(None, HEAD_ROWS), None)
        if first is None:
            raise InputError(f"{path} has no rows; give a table with a row for each sample")
        like = FrameTable(first.to_pandas(ignore_metadata=True), self.name)
        super().__init__(self.name, like.numeric, like.others, like.head)
        self.set_aside = like.set_aside

    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        wanted = list(dict.fromkeys([*variables, *annotations]))
        batches = (
            (self._numbers(batch.select(variables)), [batch[name] for name in annotations])
            for batch in self._batches(wanted, max(_BATCH_VALUES // max(len(wanted), 1), 1))
        )
        return gather(batches, annotations, self.name, self._progress)

    def _numbers(self, batch: Any) -> np.ndarray:
        from knockdag.readers.tables.frame import numbers_of

        types = set(batch.schema.types)
        if all(pa.types.is_floating(t) or pa.types.is_integer(t) for t in types):
            if len(types) > 1 or pa.float16() in types:
                floats = [column.cast(pa.float64(), safe=False) for column in batch.columns]
                batch = pa.record_batch(floats, names=batch.schema.names)
            return matrix_of(batch)
        return numbers_of(batch.to_pandas(ignore_metadata=True), slice(None), self.name)

    def _batches(self, columns: list[Node] | None, nrows: int) -> Iterator[Any]:
        import pyarrow.parquet as pq

        path = str(self._path.resolve())  # pyarrow would take s3://... for an address.
        try:
            if self._path.is_dir():
                from pyarrow.dataset import dataset

                batches = dataset(path, partitioning="hive").to_batches(
                    columns=columns, batch_size=nrows
                )
                yield from (batch for batch in batches if batch.num_rows)
                return
            with pq.ParquetFile(path, buffer_size=1 << 14, pre_buffer=False) as parquet:
                yield from parquet.iter_batches(nrows, columns=columns)
        except PermissionError:
            raise
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(
                f"{self.name} is empty, truncated or not Parquet ({error}); copy it again"
            ) from None
