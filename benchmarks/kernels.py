"""The graph kernels and Order-PC beside other libraries, all on one thread."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

import knockdag as kd
from benchmarks import kernels_peers as peers
from benchmarks.harness import (
    duration,
    figure,
    megabytes,
    option_parser,
    peak_memory,
    print_table,
    timed,
)
from benchmarks.kernels_order_pc import print_order_pc
from benchmarks.kernels_shapes import SHAPES
from knockdag.support.causaldag import make_dag

CLOSURE_PEERS = {
    "scipy": peers.scipy_descendants,
    "igraph": peers.igraph_descendants,
    "rustworkx": peers.rustworkx_descendants,
    "networkx": peers.networkx_descendants,
}
CUT_PEERS = {
    "OR-Tools": peers.ortools_cut_sizes,
    "igraph": peers.igraph_cut_sizes,
    "scipy": peers.scipy_cut_sizes,
    "networkx": peers.networkx_cut_sizes,
}
DOMINATOR_PEERS = {
    "rustworkx": peers.rustworkx_dominated,
    "igraph": peers.igraph_dominated,
    "networkx": peers.networkx_dominated,
}
KERNELS: dict[str, Callable[..., Any]] = {
    "closure": kd.transitive_closure,
    "reduction": kd.transitive_reduction,
    "2-robust closure": partial(kd.robust_closure, k=2),
    "4-robust closure": partial(kd.robust_closure, k=4),
    "required cardinality": kd.required_cardinality,
}
NPAIRS = 2000
cpu_timed = partial(timed, clock=time.process_time, budget=0.6)


@cache
def graph_of(shape: str, nnodes: int, seed: int) -> sparse.csr_array:
    return SHAPES[shape](nnodes, seed)


def ours(kernel: str, graph: Any) -> tuple[float, Any]:
    return cpu_timed(lambda: KERNELS[kernel](graph, threads=1))


def same_rows(matrix: sparse.csr_array) -> Callable[[int, Any], bool]:
    ends = matrix.indptr
    return lambda row, nodes: sorted(nodes) == matrix.indices[ends[row] : ends[row + 1]].tolist()


class Race:
    """The rows of each table, for one choice of graphs and of time to spend on a peer."""

    def __init__(self, cells: list[tuple[str, int]], seed: int, patience: float) -> None:
        self.graphs = [([shape, f"{n:,}"], graph_of(shape, n, seed)) for shape, n in cells]
        self.rng, self.patience = np.random.default_rng(seed), patience

    def peer_time(
        self, peer: Any, graph: Any, items: list[Any], agrees: Any
    ) -> tuple[float, float]:
        """A peer's setup time, and its time per item over as many as patience allows."""
        setup, run = cpu_timed(lambda: peer(graph), repeats=2, budget=0.2)
        spent, done = 0.0, 0
        while done < len(items) and spent < self.patience:
            batch = items[done : done + min(done + 2, 500)]
            seconds, answers = cpu_timed(partial(run, batch), repeats=2)
            if not all(map(agrees, batch, answers)):
                raise AssertionError(f"{peer.__name__} disagrees with knockdag")
            spent, done = spent + seconds, done + len(batch)
        return setup, spent / done

    def totals(self, named_peers: Any, graph: Any, items: list[Any], agrees: Any) -> list[float]:
        times = (self.peer_time(peer, graph, items, agrees) for peer in named_peers.values())
        return [setup + each * len(items) for setup, each in times]

    def by_source(self, kernel: str, named_peers: Any) -> Iterator[list[str]]:
        for cell, graph in self.graphs:
            seconds, result = ours(kernel, graph)
            sources = self.rng.permutation(graph.shape[0]).tolist()
            times = self.totals(named_peers, graph, sources, same_rows(result))
            yield [*cell, f"{result.nnz:,}", *compared(seconds, times)]

    def reduction(self) -> Iterator[list[str]]:
        for cell, graph in self.graphs:
            seconds, result = ours("reduction", graph)
            arcs = set(zip(*result.tocoo().coords, strict=True))
            first, (reduced, index) = cpu_timed(partial(peers.rustworkx_reduction, graph))
            assert {(index[source], index[target]) for source, target in arcs} == set(
                reduced.edge_list()
            )
            second = np.inf
            if graph.shape[0] <= 1000:
                second, reduced = cpu_timed(partial(peers.networkx_reduction, graph))
                assert arcs == set(reduced.edges)
            yield [*cell, f"{result.nnz:,}", *compared(seconds, [first, second])]

    def distant_pairs(self, graph: Any) -> tuple[list[tuple[int, int]], int]:
        """Random pairs of a node and a descendant that is not its child, and how many there are."""
        closure = kd.transitive_closure(graph)
        entry = self.rng.integers(closure.nnz, size=2 * NPAIRS)
        source, target = np.searchsorted(closure.indptr, entry, "right") - 1, closure.indices[entry]
        pairs = np.column_stack([source, target])[graph[source, target] == 0][:NPAIRS]
        return list(map(tuple, pairs.tolist())), closure.nnz - graph.nnz

    def cuts(self, robust_rows: list[list[str]]) -> Iterator[list[str]]:
        """The cuts' rows. The same flows time the peers' k-robust closure, in `robust_rows`."""
        for cell, graph in self.graphs:
            pairs, npairs = self.distant_pairs(graph)
            seconds, cuts = cpu_timed(partial(kd.min_vertex_cuts, graph, pairs, threads=1))
            sizes = dict(zip(pairs, map(len, cuts), strict=True))
            agrees = partial(lambda sizes, pair, size: sizes[pair] == size, sizes)
            times = [self.peer_time(peer, graph, pairs, agrees) for peer in CUT_PEERS.values()]
            per_pair = [setup / len(pairs) + each for setup, each in times]
            yield [*cell, *compared(seconds / len(pairs), per_pair)]

            robust = []
            for k in range(3, 7):
                seconds, closure = cpu_timed(partial(kd.robust_closure, graph, k, threads=1))
                assert closure[*np.transpose(pairs)].tolist() == [sizes[p] >= k for p in pairs]
                robust.append(seconds)
            best = min(setup + each * npairs for setup, each in times)
            name = list(CUT_PEERS)[np.argmin([each for _, each in times])]
            ratio = f"{figure(best / max(robust))}×"
            robust_rows.append([*cell, *map(duration, robust), f"{duration(best)} ({name})", ratio])


def compared(seconds: float, others: list[float]) -> list[str]:
    times = [duration(time) if np.isfinite(time) else "not run" for time in [seconds, *others]]
    return [*times, f"{figure(min(others) / seconds)}×"]


def kind_rows(matrix: sparse.csr_array) -> Iterator[list[str]]:
    graph = peers.networkx_graph(matrix)
    kinds = {
        "sparse matrix": matrix,
        "dense matrix": matrix.toarray(),
        "nx.DiGraph": graph,
        "cd.DAG": make_dag(graph, set(graph.edges)),
    }
    for name, kind in kinds.items():
        yield [name, *(duration(ours(kernel, kind)[0]) for kernel in KERNELS)]
    own = nx.transitive_closure_dag, nx.transitive_reduction
    times = [duration(cpu_timed(partial(function, graph))[0]) for function in own]
    yield ["nx.DiGraph, by networkx itself", *times, "", "", ""]


def prepare_kernel(kernel: str, shape: str, nnodes: int, seed: int) -> Callable[[], object]:
    graph = graph_of(shape, nnodes, seed)
    if kernel == "closure by scipy":
        below = peers.scipy_descendants(graph)  # Its rows are views of longer arrays.
        return lambda: [below([source])[0].copy() for source in range(nnodes)]
    if kernel == "reduction by rustworkx":
        return partial(peers.rustworkx_reduction, graph)
    return partial(KERNELS[kernel], graph, threads=1)


def long_graph_rows(nnodes: int, seed: int) -> Iterator[list[str]]:
    for shape in "degree 4", "hubs", "chain":
        graph, cells = graph_of(shape, nnodes, seed), []
        for kernel in KERNELS:
            try:
                cells.append(duration(ours(kernel, graph)[0]))
            except MemoryError:
                cells.append("refused")
        yield [shape, *cells]


def draw_scaling(path: Path, sizes: list[int], seed: int, patience: float) -> None:
    import matplotlib.pyplot as plt

    race = Race([("degree 10", nnodes) for nnodes in sizes], seed, patience)
    curves: dict[str, dict[str, list[float]]] = {kernel: {} for kernel in list(KERNELS)[:3]}
    for _, graph in race.graphs:
        sources = race.rng.permutation(graph.shape[0]).tolist()
        for kernel, lines in curves.items():
            seconds, result = ours(kernel, graph)
            times = {"knockdag": seconds}
            if kernel == "reduction":
                times["rustworkx"] = cpu_timed(partial(peers.rustworkx_reduction, graph))[0]
            else:
                named = CLOSURE_PEERS if kernel == "closure" else DOMINATOR_PEERS
                totals = race.totals(named, graph, sources, same_rows(result))
                times |= dict(zip(named, totals, strict=True))
            for name, seconds in times.items():
                lines.setdefault(name, []).append(seconds)

    colours = {name: f"C{index}" for index, name in enumerate(["knockdag", *CLOSURE_PEERS])}
    picture, panels = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
    for panel, (kernel, lines) in zip(panels, curves.items(), strict=True):
        for name, seconds in lines.items():
            width = 2.5 if name == "knockdag" else 1.2
            panel.loglog(sizes, seconds, ".-", color=colours[name], label=name, linewidth=width)
        panel.set(title=kernel, xlabel="nodes (mean degree 10)")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("seconds, one thread")
    picture.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    picture.savefig(path, dpi=110)


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--plot", type=Path, help="draw the scaling plot to this file instead")
    options = parser.parse_args()
    quick, seed = options.quick, options.seed
    sizes, patience = ([200], 0.002) if quick else ([1000, 5000, 20_000], 0.04)
    if options.plot:
        draw_scaling(options.plot, [100, 300, *([] if quick else sizes)], seed, patience)
        return
    middle = sizes[len(sizes) // 2]
    cells = [(shape, nnodes) for shape in ("degree 4", "degree 10") for nnodes in sizes]
    cells += [(shape, middle) for shape in ("hubs", "layers", "chain", "band")]
    race = Race(cells, seed, patience)
    start, gain = ["graph", "nodes"], "gain on the fastest"

    header = [*start, "arcs out", "knockdag", *CLOSURE_PEERS, gain]
    print_table("Transitive closure", header, race.by_source("closure", CLOSURE_PEERS))
    header = [*start, "arcs out", "knockdag", "rustworkx", "networkx", gain]
    print_table("Transitive reduction", header, race.reduction())
    robust_rows: list[list[str]] = []
    header = [*start, "knockdag", *CUT_PEERS, gain]
    print_table("Minimum vertex cuts, per pair", header, race.cuts(robust_rows))
    header = [*start, "arcs out", "knockdag", *DOMINATOR_PEERS, gain]
    print_table("2-robust closure", header, race.by_source("2-robust closure", DOMINATOR_PEERS))
    header = [*start, *(f"k = {k}" for k in range(3, 7)), "a flow for each pair", "least gain"]
    print_table("k-robust closure", header, robust_rows)

    title = f"Each kind of graph, in and out ({middle:,} nodes, degree 4)"
    print_table(title, ["kind", *KERNELS], kind_rows(graph_of("degree 4", middle, seed)))
    most = 5 * sizes[-1]
    print_table(f"{most:,} nodes", ["graph", *KERNELS], long_graph_rows(most, seed))
    jobs = ["closure"] if quick else [*KERNELS, "closure by scipy", "reduction by rustworkx"]
    peaks = (peak_memory(prepare_kernel, job, "degree 10", sizes[-1], seed) for job in jobs)
    title = f"Peak memory ({sizes[-1]:,} nodes, degree 10)"
    print_table(title, ["job", "memory"], zip(jobs, map(megabytes, peaks), strict=True))
    print_order_pc(quick, seed)


if __name__ == "__main__":
    main()
