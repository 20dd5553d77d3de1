"""Open any kind of data as a table. Each format's libraries are imported only when it is met."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from knockdag.readers.options import Reading, is_path
from knockdag.readers.tables.matrix import MatrixTable
from knockdag.readers.tables.table import Table
from knockdag.support.checks import InputError

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_EXCEL, _PARQUET, _ANNDATA = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".h5ad", ".zarr")
_UNREADABLE = (".xls", ".ods", ".numbers", ".zip", ".xz", ".rds", ".h5", ".loom", ".mtx", ".npy")

SUFFIXES = (".csv", ".tsv", ".tab", *_EXCEL, *_PARQUET, *_ANNDATA)


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format, before that of any compression."""
    compressed = path.suffix.lower() in _COMPRESSIONS
    return (path.with_suffix("") if compressed else path).suffix.lower()


def is_folder(path: Path) -> bool:
    """Whether a path holds several tables. Zarr and partitioned Parquet keep one in a folder."""
    return path.is_dir() and suffix_of(path) != ".zarr" and not _is_partitioned(path)


def _is_partitioned(path: Path) -> bool:
    return any(path.glob("*=*/**/*.parquet"))


def open_table(data: Any, reading: Reading, name: str = "the data") -> Table:
    is_anndata = suffix_of(Path(data)) in _ANNDATA if is_path(data) else _is_anndata(data)
    if reading.layer is not None and not is_anndata:
        raise InputError("layer= is for AnnData, and the data is not; leave it out")
    if is_path(data):
        table = _open_file(Path(data).expanduser(), reading)
    elif is_anndata:
        from knockdag.readers.tables.annotated import AnnotatedTable

        table = AnnotatedTable(data, name, reading)
    elif hasattr(data, "columns"):
        from knockdag.readers.tables.frame import FrameTable

        table = FrameTable(data.to_pandas() if hasattr(type(data), "to_pandas") else data, name)
    else:
        return MatrixTable(data, reading.nodes, name)
    if reading.nodes is not None and not is_anndata and list(reading.nodes) != table.numeric:
        raise InputError(
            f"{table.name} names its own columns, so nodes= is of no use; "
            "choose among them with variables="
        )
    return table


def _is_anndata(data: object) -> bool:
    return hasattr(type(data), "obs") and hasattr(type(data), "var_names")


def _open_file(path: Path, reading: Reading) -> Table:
    suffix = suffix_of(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; check the name and the folder")
    if is_folder(path) or not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a stream or a folder; save it as a file, or give it alone")
    if suffix in _UNREADABLE:
        raise InputError(
            f"{path}: cannot read {suffix} files; save it as .csv, .xlsx, .parquet or .h5ad"
        )
    if suffix in _ANNDATA:
        from knockdag.readers.tables.annotated import AnnotatedTable

        return AnnotatedTable(path, str(path), reading)
    if suffix in _PARQUET or path.is_dir():
        from knockdag.readers.tables.arrow import ParquetTable

        return ParquetTable(path, reading.progress)
    if suffix in _EXCEL:
        from knockdag.readers.tables.excel import open_workbook

        return open_workbook(path, reading)
    from knockdag.readers.tables.delimited import DelimitedTable

    return DelimitedTable(lambda: _bytes_of(path), str(path), reading)


@contextlib.contextmanager
def _bytes_of(path: Path) -> Iterator[Any]:
    import pyarrow as pa

    with pa.input_stream(path, compression=_COMPRESSIONS.get(path.suffix.lower())) as stream:
        yield stream
