"""Contrasts in which no response says little, because the searches for hidden arcs fell short."""

from __future__ import annotations

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.screen import Group, Regime

# The rows of one run that show a change of dependence, and those that show one of spread. The
# second are needed unless most of the arcs that were found move a mean.
_ROWS_FOR_DEPENDENCE, ROWS_FOR_SPREAD = 100, 200


def unsearched(cache: ContrastCache, verdicts: Verdicts, stopped: bool) -> np.ndarray:
    """For each contrast, whether it could have missed an arc that other parents mask or gate.

    None could in a linear model, or where the user asked for changes of mean alone.
    """
    log, count = cache.log, len(cache.contrasts)
    if log is None or cache.published or cache.test in ("means", "student"):
        return np.zeros(count, dtype=bool)
    if stopped or cache.discrete.all():  # Discrete nodes are given the rows that they need.
        return np.full(count, stopped)

    def first_rows(regime: Regime) -> float:
        group = Group(regime)
        return log.first_run(group).nrows if group in log.times else cache.rows[regime]

    direct = verdicts.are(Finding.DIRECT)
    _, effect, error = cache.core.responses(verdicts.contrast[direct], verdicts.target[direct])
    on_means = 2 * np.count_nonzero(abs(effect) > cache.thresholds.arc * error) > len(effect)
    fewest = _ROWS_FOR_DEPENDENCE if on_means else ROWS_FOR_SPREAD
    rows = [min(first_rows(base), first_rows(moved)) for _, base, moved in cache.contrasts]
    return np.array(rows) < fewest
