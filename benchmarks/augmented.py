"""The time and the errors of `kd.augmented`."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

import knockdag as kd
from benchmarks.harness import duration, option_parser, print_table, timed
from knockdag.systems import erdos_renyi
from knockdag.theory import augment

DESIGNS = {
    "shifts, independent": {},
    "perfect, independent": {"perfect": True},
    "shifts, one at a time": {"one_at_a_time": True},
    "perfect, one at a time": {"perfect": True, "one_at_a_time": True},
}


def time_row(nnodes: int, nrows: int, design: str, seed: int) -> list[object]:
    model = erdos_renyi(nnodes, 2 * nnodes, seed=seed)
    tables = augment(model, **DESIGNS[design]).sample(nrows, seed=seed)
    data, indicators = (np.ascontiguousarray(table) for table in tables)
    joint = np.hstack([data, indicators])
    options = {"repeats": 3, "budget": 5.0, "clock": time.process_time}
    floor, _ = timed(lambda: np.linalg.inv(np.cov(joint, rowvar=False)), **options)
    ours, found = timed(lambda: kd.augmented(data, indicators), **options)
    shd = kd.compare(found, model).shd
    return [f"{nnodes:,}", f"{nrows:,}", design, duration(floor), duration(ours), ours / floor, shd]


def error_rows(sizes: list[tuple[int, int, int, int]], seed: int) -> Iterator[list[object]]:
    for nnodes, narcs, nrows, ngraphs in sizes:
        models = [erdos_renyi(nnodes, narcs, seed=[seed, graph]) for graph in range(ngraphs)]
        designs = {**DESIGNS, "shifts, half of the nodes": {"targets": range(nnodes // 2)}}
        for design, options in designs.items():
            rng = np.random.default_rng(seed)
            figures = [
                _figures(kd.augmented(*augment(model, **options).sample(nrows, seed=rng)), model)
                for model in models
            ]
            wrong, recall, shd, true_absent, absent = np.mean(figures, axis=0)
            shares = true_absent / max(narcs, 1), absent / (nnodes * (nnodes - 1) - narcs)
            counted = f"{round(wrong * ngraphs)} of {ngraphs}"
            yield [
                nnodes,
                narcs,
                f"{nrows:,}",
                design,
                counted,
                recall,
                shd,
                *(f"{s:.1%}" for s in shares),
            ]


def _figures(found: kd.Discovery, model: kd.LinearModel) -> list[float]:
    score, frame = kd.compare(found, model), found.to_frame(all_pairs=True)
    absent = frame[frame.status == "absent"]
    true = len(model.arcs.intersection(zip(absent.source, absent.target, strict=True)))
    return [bool(score.extra or score.reversed), score.recall, score.shd, true, len(absent) - true]


def main() -> None:
    options = option_parser(__doc__).parse_args()
    cases = [(100, 2_000, "shifts, independent")]
    sizes = [(10, 20, 5_000, 5)]
    if not options.quick:
        cases += [(1_000, rows, "shifts, independent") for rows in (2_500, 10_000)]
        cases += [(1_000, 10_000, design) for design in list(DESIGNS)[1:]]
        sizes = [(10, 0, 1_000, 200), (10, 20, 5_000, 200), (100, 200, 20_000, 20)]
    header = ["nodes", "arcs", "rows", "design", "graphs with a false arc"]
    with threadpool_limits(1):
        print_table(
            "CPU time on one thread",
            ["nodes", "rows", "design", "covariance and inverse", "augmented", "ratio", "SHD"],
            (time_row(*case, options.seed) for case in cases),
        )
        print_table(
            "Errors at alpha = 0.05",
            [*header, "recall", "mean SHD", "true arcs absent", "other pairs absent"],
            error_rows(sizes, options.seed),
        )


if __name__ == "__main__":
    main()
