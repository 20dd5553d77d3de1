"""Open any kind of data as a table. Each format's libraries are imported only when it is met."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from knockdag.readers.options import Reading, is_path
from knockdag.readers.tables import formats
from knockdag.readers.tables.matrix import MatrixTable
from knockdag.readers.tables.table import Table
from knockdag.support.checks import InputError, is_instance
from knockdag.support.text import bytes_of


def open_table(data: Any, reading: Reading, name: str = "the data") -> Table:
    kind = formats.kind_of(path := Path(data).expanduser()) if is_path(data) else None
    if reading.layer is not None and kind != "store" and not is_scverse(data):
        raise InputError("layer= is for AnnData and MuData, and the data is neither; leave it out")
    if kind is not None:
        return _open_file(path, kind, reading)
    if is_scverse(data):
        from knockdag.readers.tables.scverse import open_scverse

        return open_scverse(data, name, reading)
    if (frame := as_frame(data)) is not None:
        from knockdag.readers.tables.frame import FrameTable

        return FrameTable(frame, name)
    return MatrixTable(data, reading.nodes, name)


def is_scverse(data: object) -> bool:
    return hasattr(type(data), "obs") and hasattr(type(data), "var_names")


def as_frame(data: Any) -> Any:
    """A table of any library as a data frame of pandas or Dask, or None if it is no table."""
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if getattr(getattr(data, "dtype", None), "names", None):
        import pandas as pd

        return pd.DataFrame(data)
    if hasattr(type(data), "to_pandas") and len(getattr(data, "shape", ())) == 2:
        data = data.to_pandas()
    return data if hasattr(data, "columns") and hasattr(data, "iloc") else None


def _open_file(path: Path, kind: str, reading: Reading) -> Table:
    if kind == "store":
        return _open_store(path, reading)
    if kind == "matrix":
        from knockdag.readers.tables.annotated import AnnotatedTable
        from knockdag.readers.tables.cell_ranger import read_folder

        return AnnotatedTable(
            read_folder(formats.matrix_in(path) or path), str(path), reading.nodes
        )
    if kind in ("parquet", "feather"):
        from knockdag.readers.tables.arrow import ArrowTable

        return ArrowTable(path, kind, reading.progress)
    if kind == "excel":
        from knockdag.readers.tables.excel import open_workbook

        return open_workbook(path, reading)
    from knockdag.readers.tables.delimited import DelimitedTable

    return DelimitedTable(lambda: bytes_of(path), str(path), reading)


def _open_store(path: Path, reading: Reading) -> Table:
    from knockdag.readers.tables import annotated, cell_ranger, scverse, stores

    with stores.opened(path) as root:
        if "mod" in root or "obs" in root:
            return scverse.open_scverse(root, str(path), reading, path)
        groups = [root[key] for key in root if f"{key}/barcodes" in root]
        if len(groups) != 1 or reading.layer is not None:
            raise InputError(
                f"{path} is an HDF5 or Zarr file, but neither AnnData, MuData nor one matrix of "
                "Cell Ranger (which takes no layer=); load it, and save it as .h5ad or .parquet"
            )
        assay = cell_ranger.read_hdf5(groups[0], path)
        return annotated.AnnotatedTable(assay, str(path), reading.nodes)
