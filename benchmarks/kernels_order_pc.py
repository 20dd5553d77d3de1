"""Order-PC beside andrey's PC and the same search through causaldag's tester."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import knockdag as kd
from benchmarks.harness import duration, figure, print_table, timed
from knockdag.graphs import index_graph
from knockdag.systems import erdos_renyi, workload

NROWS = 1000
cpu_timed = partial(timed, clock=time.process_time)


def _rows(cases: list[tuple[int, float]], seed: int) -> Iterator[list[str]]:
    import andrey
    import conditional_independence as ci

    for nnodes, alpha in cases:
        model = erdos_renyi(nnodes, 2 * nnodes, seed=seed)
        rows = model.sample(NROWS, seed=seed)
        order = index_graph(model.weights).topological_order().tolist()

        def through_tester(rows=rows, order=order, alpha=alpha):
            suffstat = ci.partial_correlation_suffstat(rows, invert=False)
            tester = ci.MemoizedCI_Tester(ci.partial_correlation_test, suffstat, alpha=alpha)
            return kd.order_pc(tester, order, progress=False)

        with threadpool_limits(1):
            seconds, found = cpu_timed(partial(kd.order_pc, rows, order, alpha, threads=1))
            unordered, _ = cpu_timed(partial(andrey.pc, rows, alpha=alpha), repeats=2)
            asking, asked = cpu_timed(through_tester, repeats=2)
        assert asked.arcs == found.arcs
        times = [seconds, unordered, asking]
        gains = [f"{figure(other / seconds)}×" for other in times[1:]]
        yield [f"{nnodes:,}", f"{alpha:g}", *map(duration, times), *gains]


def _statuses(name: str, nrows: int, seeds: range) -> list[object]:
    counts = np.zeros(5)
    for seed in seeds:
        model = workload(name, seed).model
        found = kd.order_pc(model.sample(nrows, seed=seed), model.order.tolist(), threads=1)
        frame = found.to_frame(all_pairs=True).query("score >= 0 and not arc")
        true = np.array(
            [pair in model.arcs for pair in zip(frame.source, frame.target, strict=True)]
        )
        absent = (frame.status == "absent").to_numpy()
        counts += (
            len(model.arcs),
            true.sum(),
            absent[true].sum(),
            (~true).sum(),
            absent[~true].sum(),
        )
    narcs, dropped, wrong, others, settled = counts
    shares = dropped / narcs, wrong / narcs, settled / others
    return [name, f"{nrows:,}", *(f"{share:.1%}" for share in shares)]


def print_order_pc(quick: bool, seed: int) -> None:
    cases = [(30, 0.05)] if quick else [(100, 0.05), (300, 0.05), (1000, 0.01), (1000, 0.05)]
    header = ["nodes", "alpha", "knockdag", "andrey.pc", "causaldag's tester"]
    header += ["gain on andrey", "gain on the tester"]
    print_table(f"Order-PC ({NROWS:,} rows, degree 4)", header, _rows(cases, seed))
    seeds, names = range(seed, seed + (2 if quick else 20)), ["paper", "sparse", "dense", "cancel"]
    print_table(
        f"What Order-PC says of the pairs that it drops, over {len(seeds)} graphs",
        ["workload", "rows", "true arcs dropped", "true arcs absent", "other dropped pairs absent"],
        (_statuses(name, n, seeds) for name in names[: 1 if quick else None] for n in (100, NROWS)),
    )
