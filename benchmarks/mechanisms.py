"""`learn` on curved and categorical systems, beside its peers: python -m benchmarks.mechanisms"""

from __future__ import annotations

import functools
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import knockdag as kd
from benchmarks import learn_peers
from benchmarks.harness import option_parser, print_table
from benchmarks.learn_data import Case
from benchmarks.mechanism_systems import Simulated, counts_and_categories, simulate

SYSTEMS = {
    "neural": functools.partial(simulate, "neural", 20, 60),
    "additive noise": functools.partial(simulate, "additive", 20, 60),
    "heteroscedastic": functools.partial(simulate, "heteroscedastic", 20, 60),
    "little noise": functools.partial(simulate, "sharp", 20, 60),
    "almost no noise": functools.partial(simulate, "exact", 20, 80, controls=500, rows=450),
    "soft interventions": functools.partial(simulate, "additive", 20, 40, intervention="soft"),
    "half targeted": functools.partial(simulate, "neural", 20, 40, targeted=0.5),
    "knockouts, hidden causes": functools.partial(
        simulate, "neural", 20, 40, hidden=4, intervention="knockout"
    ),
    "few rows": functools.partial(simulate, "additive", 20, 40, controls=400, rows=60),
    "hidden causes, half targeted": functools.partial(
        simulate, "additive", 20, 40, hidden=4, targeted=0.5
    ),
    "hidden causes of pairs, half targeted": functools.partial(
        simulate, "neural", 20, 40, hidden=8, children=2, targeted=0.5
    ),
    "hidden causes, a quarter targeted": functools.partial(
        simulate, "additive", 20, 40, hidden=4, targeted=0.25
    ),
    "hidden causes of tables, half targeted": functools.partial(
        simulate, "table", 20, 30, hidden=4, targeted=0.5
    ),
    "hidden causes among nine nodes": functools.partial(
        simulate, "neural", 9, 13, controls=1000, rows=250, hidden=3, targeted=0.5
    ),
    "uniform noise": functools.partial(simulate, "bounded", 20, 40, targeted=0.25),
    "skewed noise": functools.partial(simulate, "skewed", 20, 40, targeted=0.25),
    "run effects": functools.partial(
        simulate,
        "additive",
        20,
        40,
        targeted=0.25,
        rows=1500,
        intervention="knockout",
        run_effect=0.1,
    ),
    "run effects in all nodes": functools.partial(
        simulate, "additive", 20, 40, run_effect=0.15, offset_share=1
    ),
    "unequal noise": functools.partial(simulate, "additive", 20, 40, run_noise=0.3),
    "grades": functools.partial(simulate, "ordinal", 20, 40, controls=600, rows=60),
    "tables": functools.partial(simulate, "table", 20, 35),
    "log odds": functools.partial(simulate, "logit", 20, 60),
    "counts and categories": counts_and_categories,
}
SMALL = functools.partial(simulate, "additive", 8, 14, controls=400, rows=75)
BINS = np.array([0, 0.01, 0.1, 0.5, 0.9, 0.99, 1.001])
# For another interpreter, which has the sdcd package.
SDCD = """
import sys, time, numpy, pandas, torch
from sdcd.models import SDCD
from sdcd.utils import create_intervention_dataset
torch.set_num_threads(1); torch.manual_seed(0)
given = numpy.load(sys.argv[1])
frame = pandas.DataFrame(given["data"]).rename(columns=str)
frame = (frame - frame.mean()) / frame.std()
frame["perturbation_label"] = ["obs" if t < 0 else str(t) for t in given["target"]]
start, model = time.process_time(), SDCD()
model.train(create_intervention_dataset(frame), finetune=False, verbose=False)
numpy.savez(sys.argv[1], arcs=model.get_adjacency_matrix(), seconds=time.process_time() - start)
"""


def shd(found: np.ndarray, truth: np.ndarray) -> int:
    wrong = (found > 0) != truth
    return int(np.triu(wrong | wrong.T).sum())


def ut_igsp(case: Case, alpha: float) -> set:
    import causaldag as cd

    random.seed(0)
    np.random.seed(0)
    samples = case.by_regime()
    control = samples.pop(kd.Regime())
    rows = cd.gauss_invariance_suffstat(control, list(samples.values()))
    graph, _ = cd.unknown_target_igsp(
        [{"known_interventions": set(done)} for done in samples],
        set(case.nodes),
        cd.MemoizedCI_Tester(
            cd.partial_correlation_test, cd.partial_correlation_suffstat(control), alpha=alpha
        ),
        cd.MemoizedInvarianceTester(cd.gauss_invariance_test, rows, alpha=alpha),
    )
    return set(graph.arcs)


PEERS = {
    "GIES": [functools.partial(learn_peers.gies, penalty=p) for p in (2.0, 8.0, 32.0)],
    "IGSP": [functools.partial(learn_peers.igsp, alpha=a) for a in (1e-5, 1e-3)],
    "UT-IGSP": [functools.partial(ut_igsp, alpha=a) for a in (1e-5, 1e-3)],
}


def best_of(learners: list, system: Simulated, runner: learn_peers.Runner) -> int | str:
    """The fewest errors under any of a peer's settings, or why there is no result."""
    case = Case(system.data, system.targets, list(range(len(system.truth))), frozenset())
    found = []
    for learner in learners:
        if isinstance(result := runner(learner, case), str):
            return min(found, default=result)
        matrix = np.zeros_like(system.truth)
        matrix[*np.array(list(result[0]), int).reshape(-1, 2).T] = True
        found.append(shd(matrix, system.truth))
    return min(found)


def network_seconds(system: Simulated, ntimed: int) -> float:
    """One scikit-learn network of 32 units for each node, going by the first `ntimed`."""
    from sklearn.neural_network import MLPRegressor

    start = time.process_time()
    for node in range(ntimed):
        network = MLPRegressor(hidden_layer_sizes=(32,), random_state=0)
        network.fit(np.delete(system.data, node, axis=1), system.data[:, node])
    return (time.process_time() - start) * len(system.truth) / ntimed


def sdcd(system: Simulated, python: str) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "screen.npz"
        np.savez(path, data=system.data, target=system.target)
        subprocess.run([python, "-I", "-c", SDCD, path], check=True, stdout=subprocess.DEVNULL)
        result = np.load(path)
        return shd(result["arcs"], system.truth), float(result["seconds"])


def files(folder: Path, pattern: tuple[str, ...]) -> dict[str, list[Simulated]]:
    cells: dict[str, list[Simulated]] = {}
    for family in ("dcdi", "sdcd", "enco", "bnlearn"):
        for path in sorted((folder / family).glob("*.npz")):
            if (name := f"{family} {path.stem.rpartition('_')[0]}").startswith(pattern):
                saved = np.load(path)
                parts = saved["data"].astype(float), saved["target"].astype(int), saved["truth"] > 0
                cells.setdefault(name, []).append(Simulated(*parts))
    return cells


def rows(
    cells: dict[str, list[Simulated]], compared: list[str], ntimed: int, pairs: list[np.ndarray]
) -> Iterator[list]:
    """Peers get each cell's first graph. `pairs` gathers each pair's probability and truth."""
    runner = learn_peers.Runner(8)
    for name, systems in cells.items():
        errors, seconds, counts = [], [], np.zeros(7, int)
        for system in systems:
            start = time.process_time()
            found = kd.learn(system.data, system.targets, threads=1, progress=False)
            seconds.append(time.process_time() - start)
            errors.append(shd(found.to_amat(), system.truth))
            frame = found.to_frame(all_pairs=True)
            true, status = system.truth[frame.source, frame.target], frame.status
            wrong = frame.arc & ~true, (status == "direct") & ~true, (status == "absent") & true
            shared = [any(pair <= own for own in system.hidden) for pair in found.confounded]
            named = len(shared), shared.count(False)
            counts += [true.sum(), frame.arc.sum(), *map(np.sum, wrong), *named]
            pairs.append(np.column_stack([frame.probability, true]))
        row = [name, ", ".join(map(str, errors)), float(np.mean(seconds)), *counts]
        if "peers" in compared:
            row += [best_of(learners, systems[0], runner) for learners in PEERS.values()]
        if "time" in compared:
            ratios = (
                own / network_seconds(s, ntimed) for own, s in zip(seconds, systems, strict=True)
            )
            row.append(", ".join(f"{ratio:.3f}" for ratio in ratios))
        yield row


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--data", type=Path, help="a folder with dcdi/, sdcd/, enco/ and bnlearn/")
    parser.add_argument("--only", nargs="+", default=[""], help="the cells whose names start so")
    parser.add_argument("--graphs", type=int, default=2, help="of each of our own systems")
    parser.add_argument("--compare", nargs="*", choices=["peers", "time"], default=["peers"])
    parser.add_argument("--timed", type=int, default=3, help="nodes that scikit-learn is timed on")
    parser.add_argument("--sdcd", metavar="PYTHON", help="run one small graph beside that package")
    parser.add_argument("--nodes", type=int, help="run one graph of this size, without peers")
    options = parser.parse_args()
    compared = [] if options.nodes or options.quick else options.compare
    if options.nodes:
        size = options.nodes, 2 * options.nodes, options.seed
        cells = {f"{options.nodes:,} nodes": [simulate("additive", *size, controls=3000, rows=60)]}
    elif options.sdcd or options.quick:
        cells = {"small": [SMALL(options.seed)]}
    elif options.data:
        cells = files(options.data, tuple(options.only))
    else:
        seeds = range(options.seed, options.seed + options.graphs)
        wanted = (name for name in SYSTEMS if name.startswith(tuple(options.only)))
        cells = {name: [SYSTEMS[name](seed) for seed in seeds] for name in wanted}
    header = ["cell", "SHD of each graph", "seconds", "arcs", "found", "false", "false direct"]
    header += ["true but absent", "confounded", "wrongly so"]
    header += PEERS if "peers" in compared else ()
    pairs: list[np.ndarray] = []
    header += ["time over scikit-learn's"] * ("time" in compared)
    print_table("Errors", header, rows(cells, compared, options.timed, pairs))
    probability, true = np.vstack(pairs).T
    place = np.digitize(probability, BINS)
    bins = (place == k for k in np.unique(place))
    table = ([float(probability[b].mean()), float(true[b].mean()), int(b.sum())] for b in bins)
    print_table("Reliability", ["mean probability", "share of arcs", "pairs"], table)
    if options.nodes:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print_table("Memory, with the data", ["GB"], [[peak]])
    if options.sdcd:
        print_table("The sdcd package", ["SHD", "seconds"], [sdcd(cells["small"][0], options.sdcd)])


if __name__ == "__main__":
    main()
