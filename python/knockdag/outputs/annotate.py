"""A result written into an AnnData, in forms that `write_h5ad` can store."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from knockdag.outputs.tables import plain
from knockdag.results import Discovery
from knockdag.results.nodes import node_frame
from knockdag.support.checks import InputError, is_instance
from knockdag.support.labels import listed
from knockdag.support.wording import display_names


def annotate(found: Discovery, adata: Any, key: str) -> None:
    if not is_instance(adata, "anndata", "AnnData"):
        raise InputError(
            f"adata is a {type(adata).__name__}; give an AnnData, or one modality of a MuData"
        )
    if not isinstance(key, str) or not key.isidentifier():
        raise InputError(f"key is {key!r}; give a name of letters, digits and underscores")
    names = display_names(found.nodes)
    place = _places(names, adata.var)
    if (place < 0).all():
        raise InputError(
            f"none of the nodes ({listed(found.nodes)}) is among the variables of adata "
            f"({listed(adata.var_names)}); give the AnnData that the result was learned from"
        )
    uns = {
        "method": found.method,
        "summary": found.summary(),
        "arcs": plain(found.to_frame()),
        "nodes": plain(node_frame(found)).set_axis(names),
    }
    for name in ("perturbations", "programs"):
        if (table := getattr(found, name)) is not None:
            uns[name] = plain(table).reset_index(drop=True)
    varp, varm = _pair_matrices(found, place, adata.n_vars), dict[str, np.ndarray]()
    if (effects := found.effects) is not None:
        uns["targets"] = np.array(effects.labels, dtype=object)
        rows = place[: len(effects.variables)]
        for name, matrix in (("effects", effects.effect), ("qvalues", effects.qvalue)):
            varm[name] = np.full((adata.n_vars, len(matrix)), np.nan)
            varm[name][rows[rows >= 0]] = matrix.T[rows >= 0]

    # What an earlier result left under this key would be taken for part of this one.
    for name in ("effects", "qvalues"):
        adata.varm.pop(f"{key}_{name}", None)
    adata.uns[key] = uns
    for slot, matrices in ((adata.varp, varp), (adata.varm, varm)):
        for name, matrix in matrices.items():
            slot[f"{key}_{name}"] = matrix


def _places(names: list[str], var: pd.DataFrame) -> np.ndarray:
    """Each name's row of `var`, or -1, by the index or else the column that holds the most."""
    columns = [var.index, *(column for _, column in var.items() if column.dtype.kind == "O")]
    tried = []
    for column in columns:
        rows = pd.Series(np.arange(len(var)), pd.Index(column).astype(str))
        tried.append(rows[~rows.index.duplicated()].reindex(names, fill_value=-1).to_numpy())
    best = max(tried, key=lambda place: (place >= 0).sum())
    return np.where(best >= 0, best, tried[0])  # Variables without a symbol go by the index.


def _pair_matrices(found: Discovery, place: np.ndarray, size: int) -> dict[str, csr_matrix]:
    pairs = found.pairs.take((place[found.pairs.source] >= 0) & (place[found.pairs.target] >= 0))
    unknown = np.full(len(pairs), np.nan)
    chance = unknown if pairs.probability is None else pairs.probability
    columns = {
        "arcs": (pairs.selected, np.ones(len(pairs))),
        "weights": (pairs.selected, pairs.effect),
        "probabilities": (chance > 0, chance),
    }
    return {
        name: csr_matrix(
            (values[kept], (place[pairs.source[kept]], place[pairs.target[kept]])), (size, size)
        )
        for name, (kept, values) in columns.items()
    }
