"""Every partial correlation of Theorem 3, from one inverse."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special
from scipy.linalg import lapack

from knockdag.contrasts import DOUBT_Z
from knockdag.learners.absence import Absence
from knockdag.learners.augmented.joint import Joint
from knockdag.learners.two_groups import TwoGroups
from knockdag.results import PairTable, Status
from knockdag.support.checks import InputError

EVIDENCE = (
    "the partial correlation of the source with the target's indicator",
    "conditional independence, as the target has no indicator that moved it",
    "regression on the rows in which the target was left alone",
    "a dependence given all other nodes, which no arc accounts for",
    "a partial correlation with an indicator, and a regression that confirms the loop it closes",
    "a partial correlation with an indicator, for which a hidden cause may account",
    "a dependence that vanishes given one more node",
    "too few rows to rule out an effect like those that were found",
)
BY_INDICATOR, BY_INDEPENDENCE, BY_REGRESSION, UNEXPLAINED = range(4)
ON_LOOP, CONFOUNDED, RIVALLED, POWERLESS = range(4, len(EVIDENCE))

_LEAST_PIVOT = 1e-13
_DESIGN_LEVEL = 0.01


@dataclass(frozen=True, eq=False)
class PartialTests:
    """For each pair, t statistics of the source with the target and with the target's indicator."""

    with_indicator: np.ndarray  # 0 where the target has no indicator.
    with_node: np.ndarray
    implied: np.ndarray  # The weight that the first implies, in standard deviations.
    source_scale: np.ndarray  # The product of these two is about that weight's error in one row.
    target_scale: np.ndarray
    indicated: np.ndarray  # The nodes that their indicator is seen to move.
    sd: np.ndarray
    df: float
    critical: float
    exact: bool
    independent_design: bool
    refuted: np.ndarray | bool = (
        False  # The significant pairs that a regression showed to be no arcs.
    )

    def statistic(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        pair = source, target
        return abs(
            np.where(self.indicated[target], self.with_indicator[pair], self.with_node[pair])
        )

    @cached_property
    def groups(self) -> TwoGroups:
        scores = abs(np.where(self.indicated, self.with_indicator, self.with_node))
        npairs = len(scores) * (len(scores) - 1)
        return TwoGroups.fitted(scores[scores > self.critical], npairs, self.critical)

    @cached_property
    def ruled_out(self) -> np.ndarray:
        """For each pair, whether one of its two tests shows that it is no arc.

        That of the nodes has far more power, unless a common child or the opposite arc makes them
        dependent anyway.
        """
        of_indicator, of_node = abs(self.with_indicator) * self.indicated, abs(self.with_node)
        counted = np.where(self.refuted, 0, of_indicator)
        found = counted > self.critical
        arcs = sparse.csr_array(found)
        telling = ~((arcs @ arcs.T + arcs.T).toarray() & self.indicated)
        stderr = np.outer(self.source_scale, self.target_scale) / np.sqrt(self.df)
        by_indicator = Absence.fitted(counted, stderr, self.critical).holds(of_indicator, stderr)
        stderr = np.full(found.shape, 1 / np.sqrt(self.df))
        by_node = Absence.fitted(of_node * telling, stderr, self.critical).holds(of_node, stderr)
        return (by_indicator & self.indicated | by_node & telling) & (of_indicator < DOUBT_Z)

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        statistic, indicated = self.statistic(source, target), self.indicated[target]
        if self.exact:  # What is left of a zero is rounding.
            statistic = np.where(statistic > self.critical, statistic, 0)
        effect = np.where(indicated, self.implied[source, target], np.nan)
        effect *= self.sd[target] / self.sd[source]
        with np.errstate(divide="ignore", invalid="ignore"):
            margin = 0 if self.exact else special.stdtrit(self.df, 0.975) * abs(effect) / statistic
        absent = np.ones(len(source), bool) if self.exact else self.ruled_out[source, target]
        tested = np.where(indicated, BY_INDICATOR, BY_INDEPENDENCE)
        return PairTable(
            source=source,
            target=target,
            selected=np.zeros(len(source), bool),
            status=np.where(absent, Status.ABSENT, Status.UNRESOLVED).astype(np.int8),
            effect=effect,
            low=effect - margin,
            high=effect + margin,
            pvalue=2 * special.stdtr(self.df, -statistic),
            score=np.log1p(statistic / self.critical),
            # A pair that passed this test and is no arc was refuted by another.
            probability=self.groups.probability(np.where(statistic > self.critical, 0, statistic)),
            evidence=np.where(absent, tested, POWERLESS),
            evidence_names=EVIDENCE,
        )


def partial_tests(joint: Joint, alpha: float) -> PartialTests:
    nnodes, size, targets = len(joint.nodes), len(joint.sd), joint.targets
    precision, unshared = _inverse(joint)
    diagonal, exact = precision.diagonal(), joint.nsamples == np.inf
    level = alpha / max(nnodes * (nnodes - 1), 1)
    if exact:
        # Rounding takes the place of sampling error: the critical correlation is its bound.
        rounding = min(max(1e-10, 1e-15 * diagonal.sum()), 1e-3)
        df = (special.ndtri(level / 2) / rounding) ** 2
    else:
        df = joint.nsamples - size
    critical = -special.stdtrit(df, level / 2)

    def t_statistic(entry: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return entry * np.sqrt(df / np.maximum(rows * columns - entry**2, 1e-200))

    cross = precision[nnodes:, :nnodes].T
    own = np.arange(len(targets))
    strengths = cross[targets, own]
    indicated = np.zeros(nnodes, bool)
    indicated[targets] = (
        abs(t_statistic(strengths, diagonal[targets], diagonal[nnodes:])) > critical
    )
    implied, with_indicator = np.zeros((2, nnodes, nnodes))
    implied[:, targets] = cross / np.where(strengths == 0, np.inf, -strengths)
    with_indicator[:, targets] = t_statistic(cross, diagonal[:nnodes, None], diagonal[nnodes:])
    of_source, of_target = diagonal[:nnodes].copy(), np.zeros(nnodes)
    of_target[targets] = diagonal[nnodes:] / np.maximum(strengths**2, 1e-200)
    independent = _look_independent(joint.correlation[nnodes:, nnodes:], unshared, df + nnodes)
    if independent:
        # The theorem leaves the source's own indicator out, which is a rank-one update and gains
        # power. Were the indicators dependent, the source would then stand in for its own.
        shared = _symmetric(precision[nnodes:, nnodes:])
        share, pivots = strengths / diagonal[nnodes:], diagonal[nnodes:, None]
        np.fill_diagonal(shared, 0)
        of_source[targets] -= share * strengths
        with_indicator[np.ix_(targets, targets)] = t_statistic(
            cross[targets] - share[:, None] * shared,
            of_source[targets, None],
            diagonal[nnodes:] - shared**2 / pivots,
        )
    among = _symmetric(precision[:nnodes, :nnodes])
    with_node = t_statistic(
        among - np.diag(diagonal[:nnodes]), diagonal[:nnodes, None], diagonal[:nnodes]
    )
    np.fill_diagonal(with_indicator, 0)
    sd, scales = joint.sd[:nnodes], (np.sqrt(of_source), np.sqrt(of_target))
    return PartialTests(
        with_indicator, with_node, implied, *scales, indicated, sd, df, critical, exact, independent
    )


def _symmetric(lower: np.ndarray) -> np.ndarray:
    return lower + np.tril(lower, -1).T


def _inverse(joint: Joint) -> tuple[np.ndarray, np.ndarray]:
    """The inverse's lower triangle, and each indicator's variance given the later indicators."""
    # Factoring from the last variable puts the indicators first, so a faulty design shows first.
    factor, failed = lapack.dpotrf(joint.correlation[::-1, ::-1], lower=False)
    pivots = factor.diagonal()[: failed - 1 if failed else None] ** 2
    if failed or pivots.min() < _LEAST_PIVOT:
        variable = len(factor) - 1 - int(np.argmax(np.append(pivots, 0) < _LEAST_PIVOT))
        remedy = (
            "leave it out, or use kd.learn"
            if variable < len(joint.nodes)
            else "add control rows, and rows in which it is the only target"
        )
        raise InputError(f"{joint.name(variable)} is determined by the other columns; {remedy}")
    inverse, _ = lapack.dpotri(factor, lower=False, overwrite_c=True)
    return inverse[::-1, ::-1], pivots[: len(joint.targets)]


def _look_independent(correlation: np.ndarray, unshared: np.ndarray, df: float) -> bool:
    """Whether no pair of indicators is correlated, and none is predicted by the rest."""
    count = len(correlation)
    if count < 2:
        return True
    level, predictors = _DESIGN_LEVEL / count, np.arange(1, count)
    explained = np.maximum(1 / unshared[1:] - 1, 0)
    if special.fdtrc(predictors, df, explained * df / predictors).min() < level:
        return False
    return abs(np.tril(correlation, -1)).max() * np.sqrt(df) < -special.ndtri(level / count)
