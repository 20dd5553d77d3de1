"""Turn recorded rows and their targets into a screen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from knockdag.screen import CONTROL, ArrayRows, Group, Regime, Screen
from knockdag.support.checks import InputError, one_of


def read_screen(
    data: Any,
    targets: Any = None,
    *,
    control: Any = None,
    batch: Any = None,
    variables: Any = None,
    nodes: Any = None,
    transform: str | None = None,
    threads: int | None = None,
) -> Screen:
    """Summarise the rows of an array or a DataFrame by regime and batch."""
    if isinstance(data, Screen):
        return data
    if hasattr(data, "columns"):
        used = [name for name in (targets, batch) if isinstance(name, str)]
        targets, batch = (data[x] if isinstance(x, str) else x for x in (targets, batch))
        data = (
            data.drop(columns=used).select_dtypes("number")
            if variables is None
            else data[variables]
        )
        nodes, data = list(data.columns), data.to_numpy(dtype=float)
    nodes = list(range(data.shape[1]) if nodes is None else nodes)
    one_of("transform", transform, (None, "log", "log1p"))
    if transform:
        data = getattr(np, transform)(data)
    if getattr(targets, "ndim", 1) == 2:
        targets = [[nodes[j] for j in np.flatnonzero(row)] for row in np.asarray(targets)]
    targets = list(targets)
    if len(targets) != data.shape[0]:
        raise InputError(f"{len(targets)} targets for {data.shape[0]} rows; give one for each row")
    controls = [control] if isinstance(control, str) else list(control or ())

    def regime(entry: Any) -> Regime:
        if isinstance(entry, str):
            return CONTROL if entry in controls else Regime(entry.split("+"))
        return Regime(entry if isinstance(entry, Mapping) else list(entry))

    ids = np.fromiter(map(id, targets), np.intp, len(targets))
    _, first, codes = np.unique(ids, return_index=True, return_inverse=True)
    batches, of_row = ([None], 0) if batch is None else np.unique(batch, return_inverse=True)
    regimes = [regime(targets[row]) for row in first]
    pairs, codes = np.unique(codes * len(batches) + of_row, return_inverse=True)
    places: dict[Group, int] = {}
    groups = (Group(regimes[p // len(batches)], batches[p % len(batches)]) for p in pairs)
    codes = np.array([places.setdefault(group, len(places)) for group in groups])[codes]
    return Screen.from_rows(nodes, list(places), ArrayRows(data, codes), threads=threads)
