"""`effects` beside illico, pdex and PyDESeq2, in processor time and in true and false discoveries.

A peer that is not installed is skipped. pdex is left out of the largest screen, where it takes
minutes.
"""

from __future__ import annotations

import importlib.util
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

import knockdag as kd
from benchmarks.effects_data import Simulated, bulk_samples, single_cells
from benchmarks.harness import duration, option_parser, print_table, timed

CONTROL = "non-targeting"
HEADER = ["method", "time", "over ours", "true", "false", "share false"]

# Makes the input that a method prefers, and returns the call to time. That gives a table of
# p-values with the columns source, target and pvalue.
Method = Callable[[Simulated], Callable[[], pd.DataFrame]]


def ours(data: Simulated) -> Callable[[], pd.DataFrame]:
    cells = data.annotated()
    return lambda: kd.effects(cells, "gene", threads=1).to_frame()


def _normalised(data: Simulated) -> Any:
    """Rank tests need each row scaled to one total. The peers are not charged for that."""
    cells = data.annotated()
    totals = np.asarray(cells.X.sum(axis=1)).ravel()
    cells.X = sparse.csr_matrix(sparse.diags(np.median(totals) / totals) @ cells.X).log1p()
    return cells


def illico(data: Simulated) -> Callable[[], pd.DataFrame]:
    from illico import asymptotic_wilcoxon
    from loguru import logger

    logger.remove()
    cells = _normalised(data)

    def run() -> pd.DataFrame:
        table = asymptotic_wilcoxon(cells, True, "gene", CONTROL, n_threads=1).reset_index()
        return table.rename(columns={"pert": "source", "feature": "target", "p_value": "pvalue"})

    return run


def pdex(data: Simulated) -> Callable[[], pd.DataFrame]:
    from pdex import pdex as test

    cells = _normalised(data)
    names = {"target": "source", "feature": "target", "p_value": "pvalue"}
    return lambda: test(cells, "gene", threads=1, is_log1p=True, as_pandas=True).rename(
        columns=names
    )


def pydeseq2(data: Simulated) -> Callable[[], pd.DataFrame]:
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    counts = pd.DataFrame(data.counts, data.labels.index.astype(str), data.genes)
    labels, quietly = data.labels.set_index(counts.index), {"n_cpus": 1, "quiet": True}

    def run() -> pd.DataFrame:
        fit = DeseqDataSet(counts=counts, metadata=labels, design="~gene", **quietly)
        fit.deseq2()
        tables = []
        for source in sorted(set(labels.gene) - {CONTROL}):
            test = DeseqStats(fit, ["gene", source, CONTROL], independent_filter=False, **quietly)
            test.run_wald_test()
            tables.append(
                pd.DataFrame({"source": source, "target": data.genes, "pvalue": test.p_values})
            )
        return pd.concat(tables)

    return run


def discoveries(table: pd.DataFrame, truth: np.ndarray) -> tuple[int, int, int]:
    """The true and false ones at 5% over the whole table, and the true ones when 5% are false."""
    table = table[table.source != CONTROL].dropna(subset="pvalue").sort_values("pvalue")
    ends = (table[end].astype(str).str[1:].astype(int) for end in ("source", "target"))
    real = truth[tuple(ends)] != 0
    found = stats.false_discovery_control(table.pvalue) < 0.05
    within = np.flatnonzero((~real).cumsum() <= 0.05 * np.arange(1, len(real) + 1))
    return (
        int(real[found].sum()),
        int((~real)[found].sum()),
        int(real[: within.max(initial=0) + 1].sum()),
    )


def compare(title: str, data: Simulated, peers: list[Method], warm_up: Simulated) -> None:
    def rows() -> Iterator[list[object]]:
        base = None
        for method in [ours, *peers]:
            if method is not ours and importlib.util.find_spec(method.__name__) is None:
                yield [method.__name__, "not installed", *[""] * 5]
                continue
            method(warm_up)()  # Imports and compilation are not timed.
            seconds, table = timed(method(data), clock=time.process_time, repeats=3)
            true, false, ranked = discoveries(table, data.truth)
            base = base or seconds
            share = f"{false / max(true + false, 1):.1%}"
            yield [method.__name__, duration(seconds), seconds / base, true, false, share, ranked]

    print_table(title, [*HEADER, "true, at 5% false"], rows())


def main() -> None:
    parser = option_parser(__doc__)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seed, small = options.seed, single_cells(600, 30, 3, 0)
    for size, messy in [((100_000, 1_000, 500), False), ((20_000, 300, 60), True)]:
        size = (4_000, 100, 20) if options.quick else size
        title = "{:,} {} cells × {:,} genes × {:,} targets".format(
            size[0], "messy" if messy else "clean", *size[1:]
        )
        compare(
            title,
            single_cells(*size, seed, messy=messy),
            [illico, pdex] if messy else [illico],
            small,
        )
    size = (100, 4) if options.quick else (2_000, 20)
    title = "Bulk: {:,} genes × {} targets × 3 replicates".format(*size)
    compare(title, bulk_samples(*size, seed), [pydeseq2], bulk_samples(30, 2, 0))


if __name__ == "__main__":
    main()
