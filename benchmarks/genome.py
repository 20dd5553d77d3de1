"""`effects` and `learn` on a genome-wide screen in an .h5ad file, beside reading and summing it.

At full size, drawing the cells takes minutes and 4 GB of disk; `--file` keeps them for another run.
"""

from __future__ import annotations

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

import knockdag as kd
from benchmarks.harness import duration, megabytes, option_parser, peak_memory, print_table, timed

_GUIDES, _CONTROL_GUIDES, _CONTROL_SHARE = 2, 50, 0.1
_LOG_MEDIAN_COUNT = -2.6  # One value in eight is then not 0.
_PEER = "read and sum"
_RUNS = {_PEER: 3, "effects": 3, "learn": 1}  # The quickest counts.

_once = functools.partial(timed, clock=time.process_time, repeats=1)


def network(ngenes: int, seed: int) -> sparse.csr_array:
    """An acyclic graph with 1.5 arcs for each gene. A third are sources, and a few are hubs."""
    rng, narcs = np.random.default_rng(seed), ngenes * 3 // 2
    odds = rng.lognormal(0, 0.9, ngenes) * (rng.random(ngenes) < 1 / 3) * np.arange(ngenes)[::-1]
    source = rng.choice(ngenes, narcs, p=odds / odds.sum())
    ends = np.unique([source, rng.integers(source + 1, ngenes)], axis=1)
    weights = rng.uniform(0.25, 0.7, ends.shape[1]) * rng.choice([-1, 1, 1], ends.shape[1])
    return sparse.csr_array((weights, tuple(rng.permutation(ngenes)[ends])), (ngenes, ngenes))


def cells(ncells: int, ngenes: int, ntargets: int, nlanes: int, seed: int) -> anndata.AnnData:
    """Poisson counts whose log rates follow the network. A guide leaves a quarter of its gene."""
    rng, weights = np.random.default_rng(seed + 1), network(ngenes, seed)
    total = paths = sparse.eye_array(ngenes, format="csr")
    while (paths := paths @ weights).nnz:
        total = total + paths
    spread = sparse.csr_array(total.T, dtype=np.float32)
    levels = rng.normal(_LOG_MEDIAN_COUNT, 1.2, (ngenes, 1)) + rng.normal(0, 0.1, (ngenes, nlanes))
    target = np.where(rng.random(ncells) < _CONTROL_SHARE, -1, rng.integers(ntargets, size=ncells))
    lane, blocks = rng.integers(nlanes, size=ncells), []
    for rows in np.array_split(np.arange(ncells), 1 + ncells * ngenes // 1_000_000):
        inputs = 0.3 * rng.standard_normal((ngenes, len(rows)), dtype=np.float32)
        inputs[target[rows], np.arange(len(rows))] += np.log(0.25) * (target[rows] >= 0)
        logs = spread @ inputs + levels[:, lane[rows]] + rng.normal(0, 0.35, len(rows))
        blocks.append(sparse.csr_matrix(rng.poisson(np.exp(logs.T)).astype(np.float32)))
    gene = np.where(target < 0, "non-targeting", np.char.add("g", target.astype(str)))
    number = rng.integers(np.where(target < 0, _CONTROL_GUIDES, _GUIDES)).astype(str)
    labels = {"gene": gene, "guide": np.char.add(np.char.add(gene, "_"), number), "lane": lane}
    obs = pd.DataFrame(labels, np.arange(ncells).astype(str)).astype("category")
    var = pd.DataFrame(index=[f"g{number}" for number in range(ngenes)])
    return anndata.AnnData(sparse.vstack(blocks, "csr"), obs, var)


def summed(path: Path) -> np.ndarray:
    read = anndata.read_h5ad(path)
    codes = read.obs.gene.cat.codes.to_numpy()
    members = sparse.csr_matrix((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))
    return (members @ read.X).toarray()


def _reporting(name: str, path: Path, seed: int, report: Path) -> Callable[[], None]:
    """Each call runs in a new process, since the system charges much for memory's first use."""
    call = functools.partial(summed, path)
    if name != _PEER:
        call = functools.partial(getattr(kd, name), path, "gene", threads=1, progress=False)

    def run() -> None:
        with threadpool_limits(1):
            seconds, found = _once(call)
        arcs = ""
        if name == "learn":
            ends = zip(*network(len(found.nodes), seed).nonzero(), strict=True)
            score = kd.compare(found.arcs, {(f"g{a}", f"g{b}") for a, b in ends})
            arcs = f"{len(found.arcs):,}, of which {score.precision:.0%} are true"
        report.write_text(f"{seconds}\n{arcs}\n")

    return run


def main() -> None:
    parser = option_parser(__doc__)
    shape = [500_000, 8_000, 5_000]
    parser.add_argument("--shape", nargs=3, type=int, default=shape, help="cells, genes, targets")
    parser.add_argument("--lanes", type=int, default=1, help="batches, which differ a little")
    parser.add_argument("--file", type=Path, help="where the cells are kept; drawn if it is absent")
    options = parser.parse_args()
    shape, seed = [5_000, 100, 50] if options.quick else options.shape, options.seed
    with tempfile.TemporaryDirectory() as folder:
        path, report = options.file or Path(folder, "cells.h5ad"), Path(folder, "report")
        if not path.exists():
            cells(*shape, options.lanes, seed).write_h5ad(path)

        def measured(name: str) -> tuple[float, int, str]:
            added = peak_memory(_reporting, name, path, seed, report)
            seconds, arcs = report.read_text().splitlines()
            return float(seconds), added, arcs

        found = {name: min(measured(name) for _ in range(runs)) for name, runs in _RUNS.items()}
        print_table(
            "{:,} cells × {:,} genes × {:,} targets: ".format(*shape)
            + megabytes(path.stat().st_size),
            ["call", "processor time", "ratio", "peak memory", "arcs"],
            (
                [name, duration(seconds), seconds / found[_PEER][0], megabytes(added), arcs]
                for name, (seconds, added, arcs) in found.items()
            ),
        )


if __name__ == "__main__":
    main()
