"""Contrasts in which no response says little, because the searches for hidden arcs fell short."""

from __future__ import annotations

import numpy as np

from knockdag.changes.runs import MOST_SEARCHED_NODES, ROWS_FOR_SEARCH, searched_rows
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.masking import reaches_pairs
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.screen import Group, Regime

_ROWS_FOR_DEPENDENCE = 100  # These will do where most of the arcs that were found move a mean.


def unsearched(cache: ContrastCache, verdicts: Verdicts, stopped: bool) -> np.ndarray:
    """For each contrast, whether it could have missed an arc that other parents mask or gate.

    None could in a linear model, or where the user asked for changes of mean alone.
    """
    log, count = cache.log, len(cache.contrasts)
    if log is None or cache.published or cache.test in ("means", "student"):
        return np.zeros(count, dtype=bool)
    if stopped or not searched_rows(len(cache.nodes)):
        return np.ones(count, dtype=bool)
    if cache.discrete.all() and reaches_pairs(len(cache.nodes)):
        return np.zeros(count, dtype=bool)  # That search pools the rows of all runs.

    def first_rows(regime: Regime) -> float:
        group = Group(regime)
        return log.first_run(group).nrows if group in log.times else cache.rows[regime]

    direct = verdicts.are(Finding.DIRECT)
    _, effect, error = cache.core.responses(verdicts.contrast[direct], verdicts.target[direct])
    on_means = 2 * np.count_nonzero(abs(effect) > cache.thresholds.arc * error) > len(effect)
    fewest = _ROWS_FOR_DEPENDENCE if on_means else ROWS_FOR_SEARCH
    rows = [min(first_rows(base), first_rows(moved)) for _, base, moved in cache.contrasts]
    return np.array(rows) < fewest


def unsearched_note(nnodes: int) -> str:
    if searched_rows(nnodes):
        cause, remedy = "Some runs have too few rows", f"nsamples={ROWS_FOR_SEARCH}"
    else:
        cause, remedy = "There are too many nodes", f"at most {MOST_SEARCHED_NODES:,} nodes"
    return (
        f"{cause} to show an arc that other parents mask or gate, so pairs "
        f"without a response are unresolved. Use {remedy}, or test='means' if every arc moves a "
        "mean."
    )
