"""What the search asks of a family of mechanisms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.variables import Variable

Parents = tuple[int, ...]  # Those of a fit may be noises too; see `Sample.noise_of`.
PENALTY = 4.0  # The log of the prior odds against an arc.
BIN_EDGES = np.arange(1, 20) / 20  # Quantiles of the noise, for `shape_gain`.
_FARTHEST_NOISE = 5.0  # A wild residual must not steer the fits that take it as an input.
_ENOUGH_ROWS = 20_000  # To see which nodes are worth a fit.
_FEW_ROWS = 2000  # To see the shape of a distribution.


class Mechanism(Protocol):
    """A node's distribution given its parents. Values are codes, with a line for each parent."""

    def mean(self, parents: np.ndarray) -> np.ndarray:
        """The expected code in each row; for a categorical node, a line for each category."""

    def draw(self, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A code for each row."""


@dataclass(frozen=True, eq=False)
class Fit:
    parents: Parents
    mechanism: Mechanism
    score: float  # The log-likelihood, less what chance would give so many parameters.
    likelihood: np.ndarray  # Each row's share of the score; 0 in rows that the node excludes.
    residuals: np.ndarray  # Lines of scores with mean 0, in which a missing parent would show.
    slack: float = 0.0  # What an idle parent gains on average, since the fit is not exact.
    overfit: float = 0.0  # What a parent may gain from the noise, once the fit has settled with it.

    def errors(self, sample: Sample, node: int) -> np.ndarray:
        """A quantity less its fitted mean, in every row."""
        return sample.codes[node] - self.mechanism.mean(sample.values(self.parents))


class Family(Protocol):
    def first(self, sample: Sample, node: int, likely: Parents, allowed: Parents, /) -> Fit:
        """A fit to start from. Additive regression has chosen `likely` out of `allowed`."""

    def refit(
        self, sample: Sample, node: int, parents: Parents, near: Fit, thorough: bool = False
    ) -> Fit:
        """The fit on these parents, starting from one on nearly the same.

        A fit that is not `thorough` need only be good enough to compare with another such.
        """

    def promise(self, sample: Sample, node: int, fit: Fit, others: Sequence[int]) -> np.ndarray:
        """A quick guess at what each of these would gain as a parent, beyond chance."""

    def noise_gain(self, sample: Sample, node: int, fit: Fit) -> np.ndarray:
        """What each row's likelihood would gain if the shape of the noise were fitted too."""


@runtime_checkable
class WithNoise(Protocol):
    """A mechanism whose noise can be told from its value."""

    def noise(self, parents: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The residuals of these codes, over their scale."""


def as_noise(residuals: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """In standard deviations of the fit's `errors`, so that every family gives the same scale."""
    return (residuals / max(float(errors.std()), 1e-3)).clip(-_FARTHEST_NOISE, _FARTHEST_NOISE)


def worth(fit: Fit) -> float:
    """The score, less the penalty on the arcs."""
    return fit.score - PENALTY * len(fit.parents)


def chance_gain(df: np.ndarray | float, penalty: float) -> np.ndarray:
    """A gain in log-likelihood that so many idle terms pass once in exp(penalty) times at most."""
    return df / 2 + np.sqrt(penalty * df) + penalty


def residual_gains(sample: Sample, node: int, fit: Fit, others: Sequence[int]) -> np.ndarray:
    """Score tests of the residuals on each node's features, beyond what the parents' hold."""
    rows = slice(_ENOUGH_ROWS)
    residuals = fit.residuals[:, rows]
    nrows, nlines = residuals.shape[1], len(residuals)
    known = np.vstack([residuals, *(sample.block(parent)[:, rows] for parent in fit.parents)])
    scatter = (known @ known.T).astype(float) + 1e-4 * nrows * np.eye(len(known))
    weights = np.linalg.inv(scatter[:nlines, :nlines] / nrows)
    inverse, gains = np.linalg.inv(scatter[nlines:, nlines:]), []
    for other in others:
        block = sample.block(other)[:, rows]
        products = block @ known.T
        slopes = products[:, nlines:] @ inverse
        own = block @ block.T + 1e-3 * nrows * np.eye(len(block)) - slopes @ products[:, nlines:].T
        score = products[:, :nlines] - slopes @ scatter[nlines:, :nlines]
        parts = np.linalg.eigvals(score.T @ np.linalg.solve(own, score) @ weights).real / 2
        gain = parts.sum() - chance_gain(score.size, PENALTY / 2)
        if sample.variables[node].categorical:  # Grades show an effect along one scale.
            gain = max(gain, parts.max() - np.sqrt(score.shape).sum() ** 2 / 2 - PENALTY / 2)
            if other in sample.grades:  # And along those of the other.
                features = sample.variables[other].features(np.arange(len(block) + 1))
                trend = np.linalg.lstsq(features.T, sample.grades[other])[0]
                along = (trend @ score) @ weights @ (trend @ score) / (trend @ own @ trend) / 2
                gain = max(gain, along - chance_gain(nlines, PENALTY / 2))
        gains.append(gain)
    return np.array(gains)


def on_likely_parents(
    refit: Callable[[Sample, int, Parents], Fit],
) -> Callable[[Sample, int, Parents, Parents], Fit]:
    """`first` for a family that needs no earlier fit to start from."""
    return lambda sample, node, likely, allowed: refit(sample, node, likely)


def no_gain(sample: Sample, node: int, fit: Fit) -> np.ndarray:
    """`noise_gain` for a family whose likelihood has the noise's shape already."""
    return np.zeros(sample.nrows)


def shape_gain(sample: Sample, node: int, errors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`noise_gain` by a histogram, whose bins the assumed noise would fill equally.

    Noise of the wrong shape favours the wrong direction: a uniform cause is fitted badly as a
    root, and well as a curve of its effect (Schultheiss and Buehlmann, 2023).
    """
    usual, bins = sample.usual(node), np.zeros(len(errors), np.uint8)
    for edge in edges.tolist():  # Several times as fast as a binary search for each row.
        bins += errors > edge
    counts = np.bincount(bins[usual], minlength=len(edges) + 1)
    if has_ties(sample, node):
        return np.zeros(sample.nrows)
    return usual * np.log(counts.clip(1) / counts.mean())[bins]


def has_ties(sample: Sample, node: int) -> bool:
    """Whether one value fills a bin. It stays there only for as long as the node has no parents."""
    ties = np.unique(sample.codes[node, sample.usual(node)][:_FEW_ROWS], return_counts=True)[1]
    return not len(ties) or bool(ties.max() * (len(BIN_EDGES) + 1) > ties.sum())


def plain_features(variables: Sequence[Variable], codes: np.ndarray) -> np.ndarray:
    """The lines that `Sample.plain` picks, for new values."""
    blocks = (v.features(line)[: v.nplain] for v, line in zip(variables, codes, strict=True))
    return np.vstack([np.empty((0, codes.shape[1]), np.float32), *blocks])


def quantiles(errors: np.ndarray) -> np.ndarray:
    """Up to a thousand of them, evenly spaced: noise is drawn as it was seen."""
    if not len(errors):
        return np.zeros(1, np.float32)
    some, count = np.sort(errors[: 4 * _FEW_ROWS]), min(len(errors), 1000)
    some = some[((np.arange(count) + 0.5) * len(some) / count).astype(np.intp)]
    return some + (errors.mean() - some.mean())
