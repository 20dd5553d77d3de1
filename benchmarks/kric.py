"""`kric(k=4)`: its errors, experiments, time and memory, beside the literal algorithm and GIES."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import knockdag as kd
from benchmarks.harness import duration, megabytes, option_parser, peak_memory, print_table, timed
from benchmarks.learn_data import Case
from benchmarks.learn_peers import LEARNERS, Runner
from knockdag.systems import System, erdos_renyi, workload
from tests.reference.kric import literal_kric

K = 4
Row = list[object]
cpu_timed = partial(timed, clock=time.process_time)
kric = partial(kd.kric, threads=1, progress=False)


def closure_of(nnodes: int, arcs: frozenset) -> set:
    matrix = np.zeros((nnodes, nnodes), dtype=bool)
    matrix[tuple(zip(*arcs, strict=True))] = True
    return set(map(tuple, np.argwhere(kd.robust_closure(matrix, K)).tolist()))


def accuracy(name: str, seeds: range) -> Row:
    figures = []
    for seed in seeds:
        load = workload(name, seed)
        found = kric(load.system, K, load.nsamples, seed)
        limit = closure_of(len(load.nodes), load.arcs)
        shd = kd.compare(found, load.arcs).shd
        per_node = found.nexperiments / len(load.nodes)
        figures.append(
            (shd, len(limit - load.arcs), len(found.arcs ^ limit), per_node, found.nrounds)
        )
    return [name, *np.mean(figures, axis=0)[:4], int(np.max(figures, axis=0)[4])]


def no_arcs(nnodes: int, seeds: range) -> Row:
    empty = erdos_renyi(nnodes, 0, seed=0)
    clean = sum(not kric(empty, K, 200, seed).arcs for seed in seeds)
    return [nnodes, len(seeds), clean]


def beside_literal(nnodes: int, narcs: int, seed: int) -> Iterator[Row]:
    model = erdos_renyi(nnodes, narcs, seed=seed)
    ours, found = cpu_timed(lambda: kric(model, K, exact=True))
    yield ["knockdag", f"{found.nexperiments:,}", "", duration(ours), ""]
    for name, narrowed in (("as printed", False), ("cuts narrowed", True)):
        literal = partial(literal_kric, model.means, nnodes, K, narrowed=narrowed)
        theirs, (arcs, nregimes) = cpu_timed(literal, repeats=1)
        if found.arcs != arcs:
            raise SystemExit("kric and the literal algorithm disagree")
        share, gain = found.nexperiments / nregimes, f"{theirs / ours:,.0f}×"
        yield [f"literal, {name}", f"{nregimes:,}", share, duration(theirs), gain]


class Stopwatch(System):
    """A model that adds up the time spent drawing its rows."""

    repeats_exactly = is_linear = True

    def __init__(self, model: kd.LinearModel) -> None:
        super().__init__(model.index)
        self.model, self.seconds = model, 0.0

    def sample(self, nsamples, do=None, *, seed=None):
        start = time.process_time()
        rows = self.model.sample(nsamples, do, seed=seed, threads=1)
        self.seconds += time.process_time() - start
        return rows


def beside_sampling(nnodes: int, nsamples: int, seed: int) -> Row:
    system = Stopwatch(erdos_renyi(nnodes, 2 * nnodes, seed=seed))
    total, _ = cpu_timed(lambda: kric(system, K, nsamples), repeats=1)
    learner = total - system.seconds
    return [f"{nsamples:,}", duration(system.seconds), duration(learner), learner / system.seconds]


def exact_run(nnodes: int, seed: int) -> Callable[[], kd.Discovery]:
    model = erdos_renyi(nnodes, 2 * nnodes, seed=seed)
    return lambda: kric(model, K, exact=True)


def scaling(nnodes: int, seed: int) -> Row:
    seconds, found = cpu_timed(exact_run(nnodes, seed))
    closure = kd.robust_closure(erdos_renyi(nnodes, 2 * nnodes, seed=seed).weights, K)
    if found.arcs != set(zip(*(ends.tolist() for ends in closure.nonzero()), strict=True)):
        raise SystemExit("kric did not return the k-robust closure")
    counts = f"{found.nexperiments:,}", found.nrounds
    del found
    return [
        f"{nnodes:,}",
        *counts,
        duration(seconds),
        megabytes(peak_memory(exact_run, nnodes, seed)),
    ]


def beside_gies(name: str, seed: int, run: Runner) -> Row:
    """GIES gets the very rows that kric collected, and the best of its penalties in hindsight."""
    load = workload(name, seed)
    found = kric(load.system, K, load.nsamples, seed, keep_rows=True)
    chunks = found.screen.reduce_rows(lambda chunk: [chunk], operator.add)
    values, groups = map(np.concatenate, zip(*chunks, strict=True))
    regimes = [group.regime for group in found.screen.groups]
    case = Case(values, [regimes[group] for group in groups], list(load.nodes), load.arcs)
    results = [run(learner, case) for learner in LEARNERS["GIES"]]
    scores = [(kd.compare(r[0], load.arcs).shd, r[1]) for r in results if not isinstance(r, str)]
    gies = (min(scores)[0], duration(min(scores)[1])) if scores else (results[0], "")
    return [name, f"{len(values):,}", kd.compare(found, load.arcs).shd, *gies]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--gies", action="store_true", help="compare with GIES instead (slow)")
    options = parser.parse_args()
    quick, seed = options.quick, options.seed
    if options.gies:
        run = Runner(limit=120)
        names = ["paper"] if quick else ["sparse", "cancel", "hidden", "noisy", "bent"]
        header = ["workload", "rows", "SHD of kric", "SHD of GIES", "time of GIES"]
        print_table("On the same rows", header, (beside_gies(name, seed, run) for name in names))
        return
    seeds = range(seed, seed + (1 if quick else 20))
    names = ["sparse", "cancel", "hidden", "noisy", "bent", "mid"][: 2 if quick else None]
    print_table(
        f"Means over {len(seeds)} graphs",
        [
            "workload",
            "SHD",
            "SHD of the 4-robust closure",
            "differences from that closure",
            "experiments per node",
            "most rounds",
        ],
        (accuracy(name, seeds) for name in names),
    )
    runs = {100: 5} if quick else {100: 200, 300: 60, 1000: 20}
    print_table(
        "A system with no arcs",
        ["nodes", "runs", "runs without any arc"],
        (no_arcs(nnodes, range(seed, seed + count)) for nnodes, count in runs.items()),
    )
    nnodes = 40 if quick else 300
    print_table(
        f"{nnodes} nodes, {4 * nnodes:,} arcs, exact means, one thread",
        ["", "experiments", "our share of them", "time", "our gain"],
        beside_literal(nnodes, 4 * nnodes, seed),
    )
    nnodes = 100 if quick else 1000
    print_table(
        f"{nnodes:,} nodes, sampled",
        ["rows for each experiment", "drawing the rows", "all else", "ratio"],
        (beside_sampling(nnodes, nsamples, seed) for nsamples in (200, 1000)),
    )
    print_table(
        "Two arcs for each node, exact means",
        ["nodes", "experiments", "rounds", "time", "peak memory"],
        (scaling(nnodes, seed) for nnodes in ((100,) if quick else (1000, 3000, 10_000))),
    )


if __name__ == "__main__":
    main()
