"""AnnData: objects in memory or backed, and .h5ad or .zarr files, which are streamed."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from knockdag.readers.options import Reading
from knockdag.readers.tables.matrix import blocks_of
from knockdag.readers.tables.table import Contents, Slices, Table, positions_of, refuse_duplicates
from knockdag.support.checks import InputError, import_extra
from knockdag.support.labels import Node, listed

_NOT_MEASUREMENTS = ("CRISPR Guide Capture", "Multiplexing Capture")
_SYMBOLS = re.compile("symbol|name|^genes?$|_ids?$", re.IGNORECASE)


class AnnotatedTable(Table):
    """The columns of `obs` annotate the rows, and only those of the matrix can be nodes."""

    def __init__(self, source: Any, name: str, reading: Reading) -> None:
        self._source, self._layer, self.name = source, reading.layer, name
        with self._parts() as (_, obs, var):
            stored = isinstance(source, Path)
            others = obs.attrs["column-order"] if stored else obs.columns
            var = _read(var) if stored else var
        labels = var.index if reading.nodes is None else reading.nodes
        if isinstance(labels, str):
            if labels not in var:
                raise InputError(f"{name} has no {labels!r} in var; use one of {listed(var)}")
            names = var[labels].astype(object)
            # Several genes may share a symbol, or have none; those keep their identifiers.
            labels = names.mask(names.isna() | names.duplicated(keep=False), var.index.to_numpy())
        if len(labels) != len(var):
            raise InputError(f"{name} has {len(var):,} variables; give as many labels in nodes=")
        refuse_duplicates(name, labels, "variables")
        super().__init__(name, labels, others)
        self.row_index = None if stored else obs.index
        if reading.nodes is None:
            self.other_names = {key: var[key] for key in var if _SYMBOLS.search(str(key))}
        for column in var.columns.intersection(["feature_types", "feature_type"]):
            kinds = zip(self.numeric, var[column], strict=True)
            self.set_aside |= {node: kind for node, kind in kinds if kind in _NOT_MEASUREMENTS}

    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        if wrong := [name for name in annotations if name not in self.others]:
            raise InputError(f"{wrong[0]!r} is a variable of {self.name}; name a column of obs")
        columns = positions_of(variables, self.numeric)
        with self._parts() as (matrix, obs, _):
            blocks, nrows = blocks_of(matrix, columns)
            if isinstance(self._source, Path):
                # Before anndata 0.8 a column could not be read apart from the cells' names.
                is_old = obs.attrs.get("encoding-version") == "0.1.0"
                obs = _read(obs) if is_old else {name: _read(obs[name]) for name in annotations}
        if isinstance(self._source, Path) and isinstance(blocks, Slices):
            path = self._source.resolve()
            blocks = _FileBlocks(path, path.stat().st_mtime_ns, self._layer, columns, blocks.step)
        return Contents(blocks, nrows, {name: obs[name] for name in annotations})

    @contextlib.contextmanager
    def _parts(self) -> Iterator[tuple[Any, Any, Any]]:
        """The matrix, obs and var; from a file, as they are stored."""
        name = self.name
        if isinstance(data := self._source, Path):
            with _opened(data) as root:
                key = _matrix_key(root, self._layer, name)
                yield _matrix(root[key]), root["obs"], root["raw/var" if key == "raw/X" else "var"]
            return
        keys = {"X": data, **{f"layers/{layer}": data for layer in data.layers}}
        key = _matrix_key(keys | ({} if data.raw is None else {"raw/X": data}), self._layer, name)
        owner = data.raw if key == "raw/X" else data
        matrix = owner.layers[self._layer] if key.startswith("layers/") else owner.X
        if matrix is None:
            raise InputError(f"{name} has no X; choose one of {listed(data.layers)} with layer=")
        yield matrix, data.obs, owner.var


@dataclass(frozen=True, eq=False)
class _FileBlocks:
    """Blocks that open their file for each visit, so that a screen holds no file open."""

    path: Path
    modified: int
    layer: str | None
    columns: slice | list[int]
    step: int

    def __iter__(self) -> Iterator[Any]:
        if self.path.stat().st_mtime_ns != self.modified:
            raise InputError(f"{self.path} has changed since it was read; read it again")
        with _opened(self.path) as root:
            matrix = _matrix(root[_matrix_key(root, self.layer, str(self.path))])
            yield from Slices(matrix, self.columns, self.step)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import_extra("anndata", "anndata", "reading AnnData files")
    try:
        if path.is_dir():
            import zarr

            yield zarr.open_group(path, mode="r")
        else:
            import h5py

            with h5py.File(path, "r") as root:
                yield root
    except (OSError, KeyError) as error:
        if isinstance(error, PermissionError | BlockingIOError):
            raise
        raise InputError(
            f"{path} is empty, truncated or not AnnData 0.7+ ({error}); copy or write it again"
        ) from None


def _matrix_key(root: Any, layer: str | None, name: str) -> str:
    keys = ["X"] if layer in (None, "X") else [f"layers/{layer}", f"{layer}/X"]
    for key in keys:
        if key in root:
            return key
    if isinstance(root, dict):
        layers = [key.removeprefix("layers/").removesuffix("/X") for key in root]
    else:
        layers = [key for key in ("X", "raw") if key in root] + list(root.get("layers", ()))
    if not layers:
        raise InputError(f"{name} holds no matrix; give a file that anndata wrote")
    raise InputError(f"{name} has no layer {layer or 'X'!r}; give layer= one of {listed(layers)}")


def _read(stored: Any) -> Any:
    from anndata.io import read_elem

    return read_elem(stored)


def _matrix(stored: Any) -> Any:
    from anndata.io import sparse_dataset

    return stored if hasattr(stored, "shape") else sparse_dataset(stored)
