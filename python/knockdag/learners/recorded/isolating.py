"""The contrasts of a recorded screen that isolate its arcs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from knockdag.changes import ChangeTest, compare_regimes
from knockdag.contrasts import Contrasts, find_contrasts, isolate, judge_pairs
from knockdag.effects import observed
from knockdag.learners.recorded.posterior import Posterior

Ends = tuple[np.ndarray, np.ndarray]


class Isolated(NamedTuple):
    """For each pair: whether a contrast shows or refutes it, and which one, or -1."""

    contrasts: Contrasts
    direct: np.ndarray
    refuted: np.ndarray
    contrast: np.ndarray


def isolated_pairs(
    posterior: Posterior,
    routes: Ends,
    pairs: Ends,
    alpha: float,
    threads: int,
    test: ChangeTest | None = None,
    slopes: np.ndarray | None = None,
) -> Isolated:
    """With a `test`, the regimes' rows are compared by it, and not the shifts of the fit.

    With the pairs' `slopes`, a contrast that holds other nodes and does not show one refutes it.
    """
    means = posterior.means
    regimes = dict.fromkeys(regime for regime, _ in means.shifts.units)
    contrasts = find_contrasts(list(regimes), means.index)
    run_effect = np.maximum(means.run_effect, posterior.run_effect)
    weights = 1 / (means.sampling + np.median(run_effect))
    regime = means.regime
    share = weights / np.bincount(regime, weights)[regime]
    pooled = sparse.csr_array((share, (regime, np.arange(means.nunits))))
    sampling, runs = pooled.power(2) @ means.sampling, pooled.power(2).sum(axis=1)

    compared = None
    if test is not None and len(contrasts):
        bases, moved = zip(*contrasts.regime_pairs(), strict=True)
        rows = observed(means.shifts.fit.screen, threads)
        compared = compare_regimes(rows, bases, moved, test, threads=threads).z

    def stderr(contrast: np.ndarray, node: np.ndarray) -> np.ndarray:
        base, moved = contrasts.base[contrast], contrasts.moved[contrast]
        variance = sampling[base] + sampling[moved] + run_effect[node] * (runs[base] + runs[moved])
        return np.sqrt(variance * means.noise[node])

    def change(table: Any, contrast: np.ndarray, node: np.ndarray, sign: int = -1) -> np.ndarray:
        """A table of nodes × units, pooled in each moved regime, and with `sign` in its base."""
        units = (
            pooled[contrasts.moved[contrast]] + sign * pooled[contrasts.base[contrast]]
        ).tocoo()
        values = table[node[units.row], units.col] if units.nnz else 0
        return np.bincount(units.row, units.data * values, len(node))

    def z(contrast: np.ndarray, node: np.ndarray) -> np.ndarray:
        base, moved = contrasts.base[contrast], contrasts.moved[contrast]
        known, node = node < means.nmeasured, node.clip(max=means.nmeasured - 1)
        if compared is not None:
            return np.where(known, compared[contrast, node], np.nan)
        score = change(means.shift, contrast, node) / stderr(contrast, node)
        # The normal law overstates the evidence of a few counts, which the table's test does not.
        plain = np.flatnonzero((base == 0) & means.shifts.is_count[node])
        exact = means.shifts.scores(moved[plain], node[plain])
        score[plain] = np.where(abs(exact) < abs(score[plain]), exact, score[plain])
        return np.where(known & (change(means.unread, contrast, node, 1) == 0), score, np.nan)

    held_z = z(contrasts.held_in, contrasts.held_node)
    found = isolate(contrasts, routes, pairs, held_z=held_z, threads=threads)
    ntests = len(np.unique(contrasts.source)) * int(np.count_nonzero(~means.constant))
    scores = z(found.contrast, found.target)
    expected = None
    if slopes is not None:
        step = change(posterior.shift, found.contrast, contrasts.source[found.contrast])
        expected = slopes[found.pair] * step / stderr(found.contrast, found.target)
        expected *= np.isin(found.contrast, contrasts.held_in)
    verdicts = judge_pairs(
        len(pairs[0]), found.pair, scores, alpha=alpha, ntests=max(ntests, 1), expected_z=expected
    )
    return Isolated(
        contrasts, verdicts.direct, verdicts.absent, np.append(found.contrast, -1)[verdicts.test]
    )
