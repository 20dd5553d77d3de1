"""The time and memory of `learn` beside `X.T @ X`, and its false arcs out of fake targets."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import knockdag as kd
from benchmarks import learn_data
from benchmarks.harness import duration, megabytes, option_parser, peak_memory, print_table, timed
from benchmarks.learn_peers import Runner, gies, ours
from knockdag.systems import erdos_renyi, workload


def learning(name: str, seed: int) -> Callable[[], kd.Discovery]:
    kd.learn(*workload("paper", seed).screen_rows())  # So that imports are not counted.
    return functools.partial(kd.learn, *workload(name, seed).screen_rows(), progress=False)


def speed_row(name: str, seed: int, threads: int) -> list[object]:
    learn = learning(name, seed)
    values = learn.args[0]
    clock = time.process_time if threads == 1 else time.perf_counter
    with threadpool_limits(threads):
        gram, _ = timed(lambda: values.T @ values, budget=2, clock=clock)
        seconds, _ = timed(lambda: learn(threads=threads), budget=3, clock=clock)
    return [name, threads, duration(gram), duration(seconds), seconds / gram]


def memory_row(name: str, seed: int) -> list[object]:
    problem = workload(name, seed)
    nnodes, added = len(problem.nodes), peak_memory(learning, name, seed)
    data = 8 * nnodes * (nnodes + 1) * problem.nsamples
    return [name, megabytes(data), megabytes(added), added / (8 * nnodes**2)]


def perturb_seq(ncells: int, ngenes: int, ntargets: int, seed: int) -> tuple:
    """Sparse counts whose log rates follow a linear model; each target is knocked down."""
    rng, model = np.random.default_rng(seed), erdos_renyi(ngenes, ngenes, seed=seed)
    usual, spread = model.means(), model.sample(1000, seed=rng).std(axis=0)
    level = rng.normal(-2.5, 1.2, ngenes)
    genes = np.argsort(-level)[:ntargets].tolist()
    size = int(0.9 * ncells / ntargets)
    regimes = [{}] * (ncells // size - ntargets) + [{g: usual[g] - 3 * spread[g]} for g in genes]
    blocks = []
    for do in regimes:
        rates = np.exp(level + (model.sample(size, do, seed=rng) - usual) / spread / 2)
        blocks.append(sparse.csr_array(rng.poisson(rates).astype(np.float32)))
    targets = [nodes for nodes in map(frozenset, regimes) for _ in range(size)]
    return sparse.vstack(blocks, format="csr"), targets, model.arcs


def learning_counts(*shape: int) -> Callable[[], None]:
    counts, targets, arcs = perturb_seq(*shape)

    def run() -> None:
        start = time.perf_counter()
        found = kd.learn(counts, targets, progress=False)
        seconds, score = time.perf_counter() - start, kd.compare(found, arcs)
        stored = megabytes(counts.data.nbytes + counts.indices.nbytes)
        print(f"\n{counts.shape[0]:,} cells × {counts.shape[1]:,} genes ({stored} of counts): ")
        print(f"{duration(seconds)}; {score}", flush=True)

    return run


def fake_target_row(data: Path, transform: str | bool, nsplits: int, seed: int) -> list[object]:
    """Half of Papalexi's control cells are shared out among 20 targets that do nothing."""
    import anndata

    cells = anndata.read_h5ad(data / "papalexi" / "papalexi_converted.h5ad")
    cells, rng, clean = (
        cells[cells.obs.target == "non-targeting"].copy(),
        np.random.default_rng(seed),
        0,
    )
    for _ in range(nsplits):
        fakes = [{f"fake{n}"} if n < 20 else set() for n in rng.integers(40, size=len(cells))]
        found = kd.learn(cells, fakes, batch="bio_rep", transform=transform, progress=False)
        clean += not any(source.startswith("fake") for source, _ in found.arcs)
    return [transform or "raw counts", nsplits, clean]


def main() -> None:
    parser = option_parser(__doc__)
    parts = ["speed", "memory", "gies", "counts"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts[:2])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--data", type=Path, help="a folder with papalexi/, for the fake targets")
    options = parser.parse_args()
    seed, quick = options.seed, options.quick
    names = ["sparse"] if quick else ["sparse", "noisy", "mid", "large", "huge"]
    if "speed" in options.parts:
        rows = (speed_row(name, seed, threads) for name in names for threads in options.threads)
        print_table("Time", ["workload", "threads", "X.T @ X", "learn", "ratio"], rows)
    if "memory" in options.parts:
        header = ["workload", "data", "added by learn", "in p × p matrices"]
        print_table("Peak memory", header, (memory_row(name, seed) for name in names[-2:]))
    if "gies" in options.parts:
        case, run = learn_data.simulated("paper" if quick else "mid", seed), Runner(900)
        run(ours, case)
        results = {"learn": run(ours, case), "GIES": run(functools.partial(gies, penalty=4), case)}
        rows = (
            [name, r, "-"]
            if isinstance(r, str)
            else [name, duration(r[1]), kd.compare(r[0], case.arcs).shd]
            for name, r in results.items()
        )
        print_table("Processor time on mid", ["learner", "time", "SHD"], rows)
    if "counts" in options.parts:
        shape = (5000, 100, 50) if quick else (500_000, 2000, 1000)
        print(f"added memory: {megabytes(peak_memory(learning_counts, *shape, seed))}")
    if options.data:
        nsplits = 2 if quick else 100
        rows = (fake_target_row(options.data, t, nsplits, seed) for t in (False, "log-normalize"))
        print_table("Fake targets", ["values", "splits", "with no arc out of any"], rows)


if __name__ == "__main__":
    main()
