"""The time that a LinearModel takes to draw rows and to give exact means."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular
from threadpoolctl import threadpool_limits

from benchmarks.harness import duration, option_parser, print_table, timed
from knockdag.systems import erdos_renyi


def seconds(call: Callable[[], object], calls: int = 1) -> float:
    return (
        timed(lambda: [call() is None for _ in range(calls)], budget=10, clock=time.process_time)[0]
        / calls
    )


def sample_row(nnodes: int, nrows: int, seed: int) -> list[object]:
    import causaldag as cd

    model, rng = erdos_renyi(nnodes, 2 * nnodes, seed=seed), np.random.default_rng(seed)
    dag, calls = model.to_gauss_dag(), max(100_000 // (nnodes * nrows), 1)
    theirs = seconds(
        lambda: dag.sample_interventional({0: cd.ConstantIntervention(0)}, nrows), calls
    )
    noise = seconds(lambda: rng.standard_normal((nrows, nnodes)), calls)
    ours = seconds(lambda: model.sample(nrows, {0: 0.0}, seed=seed, threads=1), calls)
    return [f"{nnodes:,}", f"{nrows:,}", *map(duration, (theirs, noise, ours)), theirs / ours]


def means_row(nnodes: int, nregimes: int, seed: int) -> list[object]:
    model, rng = erdos_renyi(nnodes, 2 * nnodes, seed=seed), np.random.default_rng(seed)
    regimes = [dict.fromkeys(row, 5.0) for row in rng.integers(nnodes, size=(nregimes, 3)).tolist()]

    rank = np.argsort(model.order)
    into = sparse.csr_array(model.weights[model.order][:, model.order].T)

    def solve(regime: dict[int, float]) -> np.ndarray:
        free, inputs = np.ones((nnodes, 1)), model.intercepts[model.order]
        free[rank[list(regime)]], inputs[rank[list(regime)]] = 0, 5.0
        return spsolve_triangular((into * -free).tocsr(), inputs, unit_diagonal=True)[rank]

    np.testing.assert_allclose(model.means(regimes[0]), solve(regimes[0]), atol=1e-9)
    theirs = seconds(lambda: [solve(regime) for regime in regimes[:20]]) / 20 * nregimes
    ours = seconds(lambda: model.means_of(regimes, threads=1))
    return [f"{nnodes:,}", f"{nregimes:,}", duration(theirs), duration(ours), theirs / ours]


def main() -> None:
    options = option_parser(__doc__).parse_args()
    draws, solves = [(10, 5), (10, 1_000), (100, 200)], [(100, 300)]
    if not options.quick:
        draws += [(1_000, 1_000), (10_000, 200)]
        solves += [(1_000, 3_000), (10_000, 30_000)]
    with threadpool_limits(1):
        print_table(
            "Drawing rows under one knockout",
            [
                "nodes",
                "rows",
                "causaldag",
                "numpy's normals alone",
                "knockdag",
                "against causaldag",
            ],
            (sample_row(*case, options.seed) for case in draws),
        )
        print_table(
            "Exact means with three targets in each regime",
            ["nodes", "regimes", "scipy's triangular solver", "knockdag", "against scipy"],
            (means_row(*case, options.seed) for case in solves),
        )


if __name__ == "__main__":
    main()
