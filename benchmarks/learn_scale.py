"""The time and memory of `learn`, beside `X.T @ X`."""

from __future__ import annotations

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from threadpoolctl import threadpool_limits

import knockdag as kd
from benchmarks.harness import duration, megabytes, option_parser, peak_memory, print_table, timed
from benchmarks.learn_data import Case, simulated
from benchmarks.learn_families import SIMULATED
from benchmarks.screens_counts import Bulk
from benchmarks.screens_linear import Linear, pooled

CASES: dict[str, Callable[[int], Case]] = {
    **SIMULATED,
    "huge": functools.partial(simulated, "huge"),
    "high-moi": pooled,
    "genome-bulk": Bulk(20_000, 50),
    "rows": Linear(100, 200, nrows=200),
    "rows-tenfold": Linear(100, 200, nrows=2000),
}
_TIMED = [
    *("large", "huge", "noisy", "crowded", "hubs", "loops", "cells-clean", "cells-messy"),
    *("high-moi", "rows", "rows-tenfold"),
]
_MEASURED = ["high-moi", "rows", "rows-tenfold", "genome-bulk"]

_timed = functools.partial(timed, budget=2, clock=time.process_time)


def _warm_up() -> None:
    """So that imports are not counted."""
    SIMULATED["paper"](0).learning()()
    Bulk(50, 3)(0).learning()()


def speed_row(name: str, seed: int) -> list[object]:
    case = CASES[name](seed)
    values = case.values.astype(float, copy=False)
    gram, (seconds, found) = _timed(lambda: values.T @ values)[0], _timed(case.learning())
    shape, shd = "{:,} × {:,}".format(*values.shape), kd.compare(found, case.arcs).shd
    return [name, shape, duration(gram), duration(seconds), seconds / gram, shd]


def _learning(name: str, seed: int, report: Path) -> Callable[[], object]:
    _warm_up()
    case = CASES[name](seed)
    learn = case.learning()

    def run() -> None:
        with threadpool_limits(1):
            seconds, found = _timed(learn, repeats=1)
        score = kd.compare(found.arcs, case.arcs)
        accuracy = f"{score.precision:.2f} / {score.recall:.2f}"
        report.write_text("\n".join([duration(seconds), accuracy, megabytes(case.values.nbytes)]))

    return run


def memory_row(name: str, seed: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        added = peak_memory(_learning, name, seed, report)
        return [name, *report.read_text().splitlines(), megabytes(added)]


def main() -> None:
    parser = option_parser(__doc__)
    parts = ["speed", "memory"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--families", nargs="+", choices=CASES)
    options = parser.parse_args()
    seed, names = options.seed, options.families or ["sparse"] * options.quick
    _warm_up()
    if "speed" in options.parts:
        header = ["family", "rows × nodes", "X.T @ X", "learn", "ratio", "SHD"]
        print_table("Processor time", header, (speed_row(name, seed) for name in names or _TIMED))
    if "memory" in options.parts:
        header = ["family", "time", "precision / recall", "data", "added by learn"]
        print_table("Peak memory", header, (memory_row(name, seed) for name in names or _MEASURED))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
