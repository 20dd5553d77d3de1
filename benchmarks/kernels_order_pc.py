"""Order-PC beside andrey's PC and the same search through causaldag's tester."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

from threadpoolctl import threadpool_limits

import knockdag as kd
from benchmarks.harness import duration, figure, print_table, timed
from knockdag.graphs import index_graph
from knockdag.systems import erdos_renyi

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


def print_order_pc(quick: bool, seed: int) -> None:
    cases = [(30, 0.05)] if quick else [(100, 0.05), (300, 0.05), (1000, 0.01), (1000, 0.05)]
    header = ["nodes", "alpha", "knockdag", "andrey.pc", "causaldag's tester"]
    header += ["gain on andrey", "gain on the tester"]
    print_table(f"Order-PC ({NROWS:,} rows, degree 4)", header, _rows(cases, seed))
