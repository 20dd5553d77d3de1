"""Parquet and Feather files, and the Arrow batches that they and text files are read as."""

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
from knockdag.support.numbers import as_numbers
from knockdag.support.resources import progress_bar

_BATCH_VALUES = 1 << 22
# Each open Parquet column holds a page and a dictionary several times over. Unless its row group is
# taller than this, that is more than the column itself, so only a few are open at a time.
_TALL, _OPEN_COLUMNS = 400_000, 16

# Some rows' numbers, and their annotations in the order asked for.
Batch = tuple[np.ndarray, list[Any]]


def gather(
    batches: Iterable[Batch],
    annotations: Sequence[Node],
    table: Table,
    progress: bool | None,
    decimal: str = ".",
) -> Contents:
    spool, nrows = Spool(), 0
    pieces: list[list[Any]] = [[] for _ in annotations]
    with progress_bar(f"reading {table.name}", "rows", None, progress) as bar:
        for place, (values, columns) in enumerate(batches):
            spool.put(place, values)
            nrows += len(values)
            for piece, column in zip(pieces, columns, strict=True):
                is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
                piece.append(column.dictionary_encode() if is_text else column)
            bar.update(len(values))
    if not nrows:
        raise InputError(f"{table.name} has no rows; give a table with a row for each sample")
    found: dict[Node, Any] = {}
    for name, piece in zip(annotations, pieces, strict=True):
        column = pa.chunked_array(piece)
        if pa.types.is_struct(column.type):  # Saved mappings, each with the keys of all.
            rows = (row or {} for row in column.to_pylist())
            found[name] = [{key: to for key, to in row.items() if to is not None} for row in rows]
        elif pa.types.is_dictionary(column.type) and name in table.numeric:
            found[name] = as_numbers(column.to_pandas().array, decimal)
        else:
            found[name] = column.to_pandas().array
    return Contents(spool, nrows, found)


def matrix_of(batch: Any) -> np.ndarray:
    """A batch of numeric columns as a matrix, with NaN where a value is missing."""
    if not batch.num_columns or not batch.num_rows:
        return np.empty(batch.shape)
    has_missing = any(column.null_count for column in batch.columns)
    return batch.to_tensor(null_to_nan=has_missing, row_major=True).to_numpy()


def _parquet_batches(parquet: Any, columns: list[Node] | None, nrows: int) -> Iterator[Any]:
    """Without `columns`, only the first batch is wanted."""
    names = parquet.schema_arrow.names if columns is None else columns
    strips = [names[start : start + _OPEN_COLUMNS] for start in range(0, len(names), _OPEN_COLUMNS)]
    groups = range(parquet.num_row_groups)
    height = max((parquet.metadata.row_group(group).num_rows for group in groups), default=0)
    small = len(strips) < 2 or height * len(names) < _BATCH_VALUES
    if small or len(set(names)) < len(names) or (columns and height > _TALL):
        yield from parquet.iter_batches(nrows, columns=columns)
    elif columns is None:
        heads = (next(parquet.iter_batches(nrows, columns=strip)) for strip in strips)
        yield from _side_by_side([pa.table(head) for head in heads]).to_batches()
    else:
        for group in groups:
            tables = (parquet.read_row_group(group, strip, use_threads=False) for strip in strips)
            yield from _side_by_side(list(tables)).to_batches(nrows)
    pa.default_memory_pool().release_unused()


def _side_by_side(tables: list[Any]) -> Any:
    nrows, fields = min(map(len, tables)), [field for table in tables for field in table.schema]
    columns = [column[:nrows] for table in tables for column in table.columns]
    return pa.table(columns, schema=pa.schema(fields, tables[0].schema.metadata))


class ArrowTable(Table):
    def __init__(self, path: Path, kind: str, progress: bool | None) -> None:
        from knockdag.readers.tables.frame import FrameTable

        self._path, self._kind, self.name, self._progress = path, kind, str(path), progress
        first = next(self._batches(None, HEAD_ROWS), None)
        if first is None:
            raise InputError(f"{path} has no rows; give a table with a row for each sample")
        saved = first.schema.pandas_metadata or {"columns": [], "index_columns": []}
        kinds = {column["field_name"]: column["pandas_type"] for column in saved["columns"]}
        self._categories = {name for name, kind in kinds.items() if kind == "categorical"}
        like = FrameTable(first.to_pandas(ignore_metadata=True), self.name)
        levels = [name for name in like.columns if name in saved["index_columns"]]
        columns = [name for name in like.columns if name not in levels]
        text = {*like.text, *self._categories}
        kept = [name not in text and name not in levels for name in like.numeric]
        super().__init__(self.name, columns, text, levels, np.asarray(like.head)[:, kept])
        self.index = levels[0] if len(levels) == 1 else self.index

    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        import pandas as pd

        wanted = list(dict.fromkeys([*variables, *annotations]))
        batches = (
            (self._numbers(batch.select(variables)), [batch[name] for name in annotations])
            for batch in self._batches(wanted, max(_BATCH_VALUES // max(len(wanted), 1), 1))
        )
        contents = gather(batches, annotations, self, self._progress)
        for name in self._categories.intersection(annotations):
            contents.annotations[name] = pd.Categorical(contents.annotations[name])
        return contents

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
        from pyarrow.dataset import dataset

        path = str(self._path.resolve())  # pyarrow would take s3://... for an address.
        try:
            if self._kind == "parquet" and self._path.is_file():
                with pq.ParquetFile(path, buffer_size=1 << 14, pre_buffer=False) as parquet:
                    yield from _parquet_batches(parquet, columns, nrows)
                return
            files = dataset(path, format=self._kind, partitioning="hive")
            # A column may hold whole numbers in one file, and fractions or nothing in the next.
            schemas = [part.physical_schema for part in files.get_fragments()]
            schema = pa.unify_schemas([files.schema, *schemas], promote_options="permissive")
            files = dataset(path, schema, self._kind, partitioning="hive")
            batches = files.to_batches(columns=columns, batch_size=nrows)
            yield from (batch for batch in batches if batch.num_rows)
        except pa.ArrowTypeError as error:
            raise InputError(
                f"the files of {self.name} disagree ({error}); save that column as one type"
            ) from None
        except PermissionError:
            raise
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(
                f"{self.name} is empty, truncated or not {self._kind.title()} ({error}); "
                "copy it again"
            ) from None
