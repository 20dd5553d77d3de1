"""The problems on which `learn` is compared with its peers: simulated, and from public data."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import knockdag as kd
from knockdag.systems import workload


@dataclass(frozen=True, eq=False)
class Case:
    """Rows, what each row's experiment set (a set, or a dict of settings), and the true arcs.

    A sequenced screen also has `labels`, with a column `gene`, and is learned from an AnnData.
    `reading` holds any further options of `read_screen`, such as each row's batch.
    """

    values: np.ndarray
    targets: list
    nodes: list
    arcs: frozenset
    labels: pd.DataFrame | None = None
    reading: dict = field(default_factory=dict)

    def learning(self) -> Callable[[], kd.Discovery]:
        """The call that a user would make, with its input ready."""
        learn = functools.partial(kd.learn, threads=1, progress=False, **self.reading)
        if self.labels is None:
            return functools.partial(learn, self.values, self.targets, nodes=self.nodes)
        import anndata

        rows = self.labels.astype("category").rename(index=str)
        cells = anndata.AnnData(
            sparse.csr_matrix(self.values), rows, pd.DataFrame(index=self.nodes)
        )
        return functools.partial(learn, cells, "gene")

    def mask(self) -> np.ndarray:
        columns = {node: column for column, node in enumerate(self.nodes)}
        mask = np.zeros(self.values.shape, dtype=bool)
        for row, targets in enumerate(self.targets):
            mask[row, [columns[node] for node in targets]] = True
        return mask

    def by_regime(self) -> dict[kd.Regime, np.ndarray]:
        return {regime: self.values[numbers] for regime, numbers in self.rows.items()}

    @functools.cached_property
    def rows(self) -> dict[kd.Regime, list[int]]:
        rows: dict[kd.Regime, list[int]] = {}
        for row, targets in enumerate(self.targets):
            rows.setdefault(kd.Regime(targets), []).append(row)
        return rows


def arcs_of(weights: np.ndarray, nodes: list) -> frozenset:
    return frozenset((nodes[source], nodes[target]) for source, target in np.argwhere(weights))


def simulated(name: str, seed: int) -> Case:
    problem = workload(name, seed)
    return Case(*problem.screen_rows(), list(problem.nodes), problem.arcs)


def stored(path: Path) -> Case:
    """Rows of another project's simulator, with each row's targeted column or -1, and the graph."""
    with np.load(path) as file:
        values, targets, truth = file["data"].astype(float), file["target"], file["truth"]
    nodes = list(range(len(truth)))
    return Case(values, [{node} - {-1} for node in targets.tolist()], nodes, arcs_of(truth, nodes))


def _stacked(tables: list[tuple[pd.DataFrame, dict]], arcs: object) -> Case:
    targets = [settings for table, settings in tables for _ in range(len(table))]
    frame = pd.concat([table for table, _ in tables])
    return Case(frame.to_numpy(dtype=float), targets, list(frame.columns), frozenset(arcs))


def light_tunnel(data: Path) -> Case:
    folder = data / "chamber"
    truth = pd.read_csv(folder / "adjacency_lt_standard.csv", index_col=0)
    tables = []
    for path in sorted(folder.glob("uniform_*.csv")):
        _, *words = path.stem.split("_")
        settings = dict([words]) if len(words) == 2 else {}
        tables.append((pd.read_csv(path)[truth.columns], settings))
    return _stacked(tables, truth.stack().loc[lambda entry: entry > 0].index)


def sachs(data: Path) -> Case:
    folder = data / "sachs"
    tables = [
        (
            np.log(pd.read_csv(folder / "conditions" / row.file)),
            {} if pd.isna(row.target) else {row.target: row.action},
        )
        for row in pd.read_csv(folder / "targets.csv").itertuples()
    ]
    truth = pd.read_csv(folder / "edges_reconstructed17.csv")
    return _stacked(tables, zip(truth.source, truth.target, strict=True))


def dream4(folder: Path, kinds: tuple[str, ...] = ("knockouts",)) -> Case:
    tables = [(pd.read_csv(folder / "wildtype.tsv", sep="\t"), {})]
    for kind in kinds:
        table = pd.read_csv(folder / f"{kind}.tsv", sep="\t")
        tables += [(table[row : row + 1], {gene: kind}) for row, gene in enumerate(table.columns)]
    truth = pd.read_csv(folder / "goldStandard.tsv", sep="\t", header=None)
    return _stacked(tables, map(tuple, truth[truth[2] == 1][[0, 1]].to_numpy()))
