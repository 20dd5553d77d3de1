"""The errors of `learn` beside those of GIES, IGSP, Order-PC and z-scores on the same rows."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import knockdag as kd
from benchmarks import learn_data
from benchmarks.harness import figure, option_parser, print_table
from benchmarks.learn_data import Case
from benchmarks.learn_peers import LEARNERS, Runner, z_matrix
from knockdag.systems.workloads import WORKLOADS


def best_runs(name: str, cases: list[Case], run: Runner) -> list[set] | str:
    """The learner's graphs under the setting with the fewest errors, chosen in hindsight."""
    best, least, failure = None, np.inf, ""
    for learner in LEARNERS[name]:
        graphs = []
        for case in cases:
            result = run(learner, case)
            if isinstance(result, str):
                failure = result
                break
            graphs.append(result[0])
        if len(graphs) == len(cases) and (errors := mean_shd(graphs, cases)) < least:
            best, least = graphs, errors
        if failure.startswith("over"):
            break  # The settings run from the quickest to the slowest.
    return failure if best is None else best


def mean_shd(graphs: list[set], cases: list[Case]) -> float:
    pairs = zip(graphs, cases, strict=True)
    return float(np.mean([kd.compare(graph, case.arcs).shd for graph, case in pairs]))


def simulated_rows(
    workloads: list[str], seeds: range, names: list[str], run: Runner
) -> Iterator[list]:
    for workload in workloads:
        used = seeds[:1] if workload == "huge" else seeds
        cases = [learn_data.simulated(workload, seed) for seed in used]
        results = (best_runs(name, cases, run) for name in names)
        yield [workload, *(r if isinstance(r, str) else mean_shd(r, cases) for r in results)]


def real_rows(data: Path, names: list[str], run: Runner) -> Iterator[list]:
    cases = {"light tunnel": learn_data.light_tunnel(data), "Sachs": learn_data.sachs(data)}
    cases |= {f"DREAM4 {path.name}": learn_data.dream4(path) for path in _dream4_folders(data)}
    for title, case in cases.items():
        results = [best_runs(name, [case], run) for name in names]
        scores = [r if isinstance(r, str) else kd.compare(r[0], case.arcs) for r in results]
        yield [title, *(s if isinstance(s, str) else f"{s.f1:.2f} / {s.shd}" for s in scores)]
        if title == "light tunnel":
            cells = (r if isinstance(r, str) else _out_of_targets(r[0], case) for r in results)
            yield ["… true / false arcs out of red and green", *cells]


def _out_of_targets(arcs: set, case: Case) -> str:
    found = {arc for arc in arcs if arc[0] in ("red", "green")}
    return f"{len(found & case.arcs)} / {len(found - case.arcs)}"


def _dream4_folders(data: Path) -> list[Path]:
    return sorted((data / "dream4").glob("size*"))


def average_precision(scores: np.ndarray, case: Case) -> float:
    """Over all ordered pairs. Among equal scores the false pairs come first."""
    truth = np.array([[(a, b) in case.arcs for b in case.nodes] for a in case.nodes])
    pairs = ~np.eye(len(truth), dtype=bool)
    hits = truth[pairs][np.lexsort((truth[pairs], -scores[pairs]))]
    return float((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean())


def score_matrix(case: Case) -> np.ndarray:
    frame = kd.learn(case.values, case.targets, nodes=case.nodes).to_frame(all_pairs=True)
    table = frame.pivot(index="source", columns="target", values="score")
    return table.reindex(index=case.nodes, columns=case.nodes).to_numpy()


def ranking_rows(data: Path) -> Iterator[list]:
    for folder in _dream4_folders(data):
        alone = learn_data.dream4(folder)
        both = learn_data.dream4(folder, ("knockouts", "knockdowns"))
        cells = (
            average_precision(f(case), case)
            for case in (alone, both)
            for f in (score_matrix, z_matrix)
        )
        yield [folder.name, *map(figure, cells)]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--graphs", type=int, default=3, help="for each workload")
    parser.add_argument("--limit", type=int, default=60, help="processor seconds for one run")
    parser.add_argument("--data", type=Path, help="a folder with chamber/, sachs/ and dream4/")
    options = parser.parse_args()
    names, workloads, run = options.learners, options.workloads, Runner(options.limit)
    seeds = range(options.seed, options.seed + options.graphs)
    if options.quick:
        names, workloads, seeds = ["learn", "Order-PC", "z-scores"], ["paper"], seeds[:1]
    rows = simulated_rows(workloads, seeds, names, run)
    print_table(f"Mean SHD over {len(seeds)} graphs", ["workload", *names], rows)
    if options.data:
        print_table("F1 / SHD", ["data", *names], real_rows(options.data, names, run))
        header = [
            "network",
            "learn",
            "z-scores",
            "learn, with knockdowns",
            "z-scores, with knockdowns",
        ]
        print_table("Average precision on DREAM4", header, ranking_rows(options.data))


if __name__ == "__main__":
    main()
