"""The simulation study of Mazaheri, Zhang and Uhler (section 5 and Appendix D)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from knockdag.learners.active import kric
from knockdag.learners.order_pc import order_pc
from knockdag.results import Discovery, compare
from knockdag.support.checks import whole_number
from knockdag.support.resources import progress_bar
from knockdag.systems import Workload, workload
from knockdag.systems.system import Seed, generator, seed_word

if TYPE_CHECKING:
    import pandas as pd

PUBLISHED = "k-RIC, as published"
SAME_TOTAL = "Order-PC, as many rows in total"
SAME_CONTROL = "Order-PC, the control rows"
DEFAULTS = "k-RIC, knockdag's defaults"


def paper_study(
    ks: Iterable[int] = range(1, 10),
    *,
    ngraphs: int = 20,
    seed: Seed = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Precision and recall against k on the `paper` workload: the numbers of Figures 1 and 2.

    `kric(preset="paper")` stands beside `order_pc`, which is given the true order and either as
    many observations as k-RIC drew rows in all, or as many as its control. `kric` with its default
    options is added. Every k and every method gets the same graphs.

    Returns
    -------
    DataFrame
        For each `method` and `k`, the means over the graphs of `experiments`, `rows`, `precision`
        and `recall`. The last two have 95% intervals in columns that end in `_low` and `_high`.

    Examples
    --------
    >>> paper_study([3], ngraphs=2).method.nunique()
    4
    """
    import pandas as pd

    ks = sorted({whole_number("k", k, 1) for k in ks})
    ngraphs, rng, runs = whole_number("ngraphs", ngraphs, 2), generator(seed), []
    with progress_bar("the paper's study", "graphs", ngraphs, progress) as bar:
        for own in rng.spawn(ngraphs):
            problem = workload("paper", own)
            for method, k, found, rows in _runs(problem, ks, own):
                score, experiments = compare(found, problem.model), max(found.nexperiments, 1)
                runs.append((method, k, experiments, rows, score.precision, score.recall))
            bar.update()
    columns = ["method", "k", "experiments", "rows", "precision", "recall"]
    groups = pd.DataFrame(runs, columns=columns).groupby(["method", "k"])
    table = groups[["experiments", "rows"]].mean()
    for measure in ("precision", "recall"):
        mean = groups[measure].mean()
        margin = special.stdtrit(ngraphs - 1, 0.975) * groups[measure].sem()
        table[measure] = mean
        table[f"{measure}_low"] = (mean - margin).clip(0, 1)
        table[f"{measure}_high"] = (mean + margin).clip(0, 1)
    return table.loc[[PUBLISHED, SAME_TOTAL, SAME_CONTROL, DEFAULTS]].reset_index()


def _runs(
    problem: Workload, ks: list[int], rng: np.random.Generator
) -> Iterator[tuple[str, int, Discovery, int]]:
    model, nsamples = problem.model, problem.nsamples
    order, active, passive = model.order.tolist(), seed_word(rng), seed_word(rng)
    on_control = order_pc(model.sample(nsamples, seed=passive), order, progress=False)
    for k in ks:
        published = kric(
            model, k, nsamples, active, preset="paper", keep_rows=False, progress=False
        )
        total = _rows(published)
        yield PUBLISHED, k, published, total
        yield (
            SAME_TOTAL,
            k,
            order_pc(model.sample(total, seed=passive), order, progress=False),
            total,
        )
        yield SAME_CONTROL, k, on_control, nsamples
        ours = kric(model, k, nsamples, active, keep_rows=False, progress=False)
        yield DEFAULTS, k, ours, _rows(ours)


def _rows(found: Discovery) -> int:
    assert found.screen is not None
    return int(found.screen.sizes().sum())
