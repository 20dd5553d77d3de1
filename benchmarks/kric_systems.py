"""`kric(k=4)` on discrete networks, on parents that interact, and on apparatus that varies."""

from __future__ import annotations

import importlib.resources
import time
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

import knockdag as kd
from benchmarks.harness import duration, option_parser, print_table
from knockdag.systems import workload
from tests.reference.apparatus import MECHANISMS, OFFSETS, network, signs_among, unsteady
from tests.reference.awkward import AWKWARD

K = 4
SMALL = ["asia", "cancer", "earthquake", "survey", "sachs", "child", "insurance", "alarm"]
LARGE = ["water", "mildew", "barley", "hailfinder", "hepar2", "win95pts", "pathfinder"]
LARGE += ["munin1", "andes", "pigs"]
HEADER = ["precision", "recall", "SHD", "false direct", "true absent"]
HEADER += ["others unresolved, %", "experiments per node"]


def figures(found: kd.Discovery, arcs: frozenset) -> list[float]:
    frame = found.to_frame(all_pairs=True)
    true = np.array([pair in arcs for pair in zip(frame.source, frame.target, strict=True)])
    direct, absent = (frame.status == "direct").to_numpy(), (frame.status == "absent").to_numpy()
    wrong = (direct & ~true).sum(), (absent & true).sum()
    score, per_node = kd.compare(found, arcs), found.nexperiments / len(found.nodes)
    unresolved = 100 * (~direct & ~absent)[~true].mean()
    return [score.precision, score.recall, score.shd, *wrong, unresolved, per_node]


def run(system: object, seed: int, nsamples: int = 1000, **options: object) -> kd.Discovery:
    return kd.kric(system, K, nsamples, seed, threads=1, progress=False, **options)


def idle_arcs(model: kd.systems.DiscreteModel) -> int:
    """The arcs whose source changes nothing in the target's table, which no experiment can show."""
    return sum(
        not np.ptp(table, axis=axis).any()
        for table in model.tables.values()
        for axis in range(table.ndim - 1)
    )


def discrete(name: str, seeds: Iterable[int]) -> list[object]:
    path = importlib.resources.files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz"
    model, results, start = kd.load_model(str(path)), [], time.process_time()
    for seed in seeds:
        found = run(model, seed)
        rows = found.screen.sizes().sum() / 1000 / len(model.nodes)
        results.append([*figures(found, model.arcs), rows])
    seconds = duration((time.process_time() - start) / len(results))
    beyond = kd.robust_closure(model.adjacency, K).nnz - len(model.arcs)
    return [
        name,
        len(model.nodes),
        len(model.arcs),
        idle_arcs(model),
        beyond,
        *np.mean(results, axis=0),
        seconds,
    ]


def figures_of(make: Callable, seeds: Iterable[int], nsamples: int = 1000) -> list:
    results = []
    for seed in seeds:
        function, model = make(seed)
        results.append(figures(run(function, seed, nsamples, nodes=model.nodes), model.arcs))
    return list(np.mean(results, axis=0))


def as_function(name: str, seed: int) -> tuple[Callable, kd.LinearModel]:
    load = workload(name, seed)
    return lambda do, nsamples, seed: load.system.sample(nsamples, do, seed=seed), load.model


def masked_among_many(nnodes: int, seed: int) -> list[object]:
    function, arcs = signs_among(nnodes)
    start = time.process_time()
    found = run(function, seed, 200, nodes=range(nnodes))
    seconds = duration(time.process_time() - start)
    return [f"{nnodes:,}", len(arcs), *figures(found, arcs), seconds]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument(
        "--networks", nargs="*", help="only these, once each; alone, the large ones"
    )
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + (1 if options.quick else 10))
    header = [
        "network",
        "nodes",
        "arcs",
        "idle",
        "beyond k",
        *HEADER,
        "1,000 rows per node",
        "time",
    ]
    if options.networks is not None:
        names = options.networks or LARGE
        print_table("Discrete networks", header, (discrete(name, seeds[:1]) for name in names))
        return
    names = SMALL[:1] if options.quick else SMALL
    print_table("Discrete networks", header, (discrete(name, seeds[:5]) for name in names))
    print_table(
        "15 nodes and 22 arcs",
        ["mechanism", *HEADER],
        ([name, *figures_of(partial(network, name), seeds)] for name in MECHANISMS),
    )
    print_table(
        "Mixed and awkward systems",
        ["system", "arcs", *HEADER],
        (
            [name, np.mean([len(make(seed)[1].arcs) for seed in seeds]), *figures_of(make, seeds)]
            for name, make in list(AWKWARD.items())[: 1 if options.quick else None]
        ),
    )
    print_table(
        "15 nodes and 22 arcs, on apparatus that varies",
        ["offsets", *HEADER],
        (
            [f"{kind}, {share:.0%}", *figures_of(partial(unsteady, kind, share), seeds)]
            for kind in OFFSETS
            for share in (0.05, 0.2)
        ),
    )
    print_table(
        "The workloads behind a function",
        ["workload", *HEADER],
        (
            [name, *figures_of(partial(as_function, name), seeds, 200)]
            for name in ["sparse", "hidden", "noisy", "bent"][: 1 if options.quick else None]
        ),
    )
    print_table(
        "Masked arcs among many nodes",
        ["nodes", "arcs", *HEADER, "time"],
        (masked_among_many(n, options.seed) for n in ([30] if options.quick else [300, 1000])),
    )


if __name__ == "__main__":
    main()
