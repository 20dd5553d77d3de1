"""How often `learn` breaks the promises that need no true graph: agreement and stability."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.learn_data import Case

Change = Callable[[Case, np.random.Generator], Case]

# Rows of the table of all pairs that contradict themselves.
CONTRADICTIONS = {
    "an arc whose interval holds 0": "arc and status != 'undirected' and low <= 0 <= high",
    "an interval that its p-value denies": "(low > 0 or high < 0) != (pvalue < 0.05)",
    "an effect outside its interval": "effect < low or effect > high",
    "`absent`, with a p-value below 0.001": "status == 'absent' and pvalue < 0.001",
    "`absent`, and likelier than not": "status == 'absent' and probability > 0.5",
    "no probability": "not 0 <= probability <= 1",
}


def _of_rows(case: Case, rows: np.ndarray) -> Case:
    reading = {name: np.asarray(column)[rows] for name, column in case.reading.items()}
    targets = [case.targets[row] for row in rows]
    return replace(case, values=case.values[rows], targets=targets, reading=reading)


def _shuffled(case: Case, rng: np.random.Generator) -> Case:
    case = _of_rows(case, rng.permutation(len(case.values)))
    order = rng.permutation(len(case.nodes))
    return replace(case, values=case.values[:, order], nodes=[case.nodes[at] for at in order])


def _unrelated_column(case: Case, rng: np.random.Generator) -> Case:
    column = rng.permutation(case.values[:, 0])
    return replace(case, values=np.column_stack([case.values, column]), nodes=[*case.nodes, -1])


def _missing_value(case: Case, rng: np.random.Generator) -> Case:
    values = case.values.copy()
    values[*rng.integers(values.shape)] = np.nan
    return replace(case, values=values)


def _row_fewer(case: Case, rng: np.random.Generator) -> Case:
    return _of_rows(case, np.delete(np.arange(len(case.values)), rng.integers(len(case.values))))


CHANGES: dict[str, Change] = {
    "rows and columns shuffled": _shuffled,
    "an unrelated column": _unrelated_column,
    "one missing value": _missing_value,
    "one row fewer": _row_fewer,
}


def broken_promises(cases: Iterable[Case], seed: int) -> Iterator[list[object]]:
    """For each promise: the pairs that break it, of how many, and the screens that have one."""
    rng, counts = np.random.default_rng(seed), []
    for case in cases:
        found = case.learning()()
        pairs = found.to_frame(all_pairs=True)
        for name, rows in CONTRADICTIONS.items():
            among = len(found.arcs) if "arc " in rows else len(pairs)
            counts.append((name, len(pairs.query(rows)), among))
        for name, change in CHANGES.items():
            other = change(case, rng).learning()().arcs
            counts.append(
                (f"arcs that change with {name}", len(other ^ found.arcs), len(found.arcs))
            )
    for name, own in pd.DataFrame(counts).groupby(0, sort=False):
        yield [name, own[1].sum(), own[2].sum(), f"{(own[1] > 0).sum()} of {len(own)}"]
