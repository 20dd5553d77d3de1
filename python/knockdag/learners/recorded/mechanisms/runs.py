"""Run effects: small offsets between regimes, which any node that differs between them can fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np
from scipy import sparse, stats

from knockdag.learners.recorded.mechanisms import linear
from knockdag.learners.recorded.mechanisms.family import PENALTY, Fit, Parents, chance_gain
from knockdag.learners.recorded.mechanisms.regression import Regression
from knockdag.learners.recorded.mechanisms.sample import Sample

_SMALL = 0.25  # An offset between runs, in standard deviations of the node.
_LARGEST = (0.45, 1.35)  # The same, where few nodes have offsets and where most do.
_NEGLIGIBLE = 0.005  # A variance between runs, over that of one row.
_CURVED = 0.05  # What curves gain over lines, in log-likelihood for each row.
# The root of a gain within regimes, over the one expected: with no arc, and with one.
_ROOTS, _SPREADS = np.array([0.0, 1.0]), np.array([0.1, 0.3])
_SHOWN = 5.0  # A chi-square from which a parent has moved the mean.
_FLAT = 0.03  # How often a true curve is flat wherever its source is left alone.


def run_effect_signs(sample: Sample, node: int, parents: Parents) -> np.ndarray:
    """For each parent: how far its effect is small and between regimes, and a Bayes factor.

    Unlike a cause, a stand-in for a run effect gains nothing in the regimes that leave it alone.
    """
    signs = np.tile([0.0, 1.0], (len(parents), 1))
    if not parents or sample.variables[node].categorical:
        return signs
    fit = Regression(sample, node, parents)
    members = sparse.csr_array((fit.usual.astype("f"), (sample.regime, np.arange(sample.nrows))))
    sizes = members.sum(axis=1).astype(float)
    between = (members @ fit.lines.T) / np.sqrt(sizes.clip(1))[:, None]
    for place, parent in enumerate(parents):
        rest, rows = set(parents) - {parent}, sample.targeted[parent]
        rows = rows[fit.usual[rows]]
        others = np.delete(between, np.unique(sample.regime[rows]), axis=0)
        part = fit.lines[:, rows].astype(float)
        within = fit.products - part @ part.T - others.T @ others
        share = fit.residual(parent, rest, within)[0, 0] / fit.residual(parent, rest)[0, 0]
        gain = fit.gain(parent, rest)
        expected = np.sqrt(gain * max(share, 0))
        seen = np.sqrt(fit.gain(parent, rest, within, len(rows) + len(others)))
        none, some = stats.norm.pdf(seen, expected * _ROOTS, np.hypot(1, expected * _SPREADS))
        explained = (fit.residual(node, rest) - fit.residual(node, parents))[0, 0]
        small = 1 / (1 + (explained / (len(rows) or fit.nrows) / _SMALL**2) ** 2)
        small *= gain**2 / (gain**2 + _SHOWN**2)  # An effect on the spread alone is no offset.
        bayes = none / (_FLAT * none + (1 - _FLAT) * some + 1e-300)
        signs[place] = small * np.clip(1 - share**2, 0, 1), bayes
    return signs


def chances_of_run_effects(signs: np.ndarray) -> np.ndarray:
    """The share of small effects that are run effects is estimated from all their signs."""
    small, bayes = signs.T
    prior = np.linspace(0, 0.95, 20)[:, None] * small
    fits = 1 - prior + prior * bayes
    logs = np.log(fits).sum(axis=1)
    logs[0] += np.log(len(logs))  # As likely as not, the runs do not differ at all.
    posterior = np.exp(logs - logs.max())
    return posterior @ (prior * bayes / fits) / posterior.sum()


def run_offsets(sample: Sample, fits: Sequence[Fit], widespread: bool) -> list[np.ndarray]:
    """Each node's offset in each regime. Parents come first, or a child would be given theirs."""
    offsets = [np.zeros(len(sample.targets))] * len(fits)
    for node in TopologicalSorter(dict(enumerate(fit.parents for fit in fits))).static_order():
        if not sample.variables[node].categorical and sample.usual(node).any():
            parents = sample.codes[list(fits[node].parents)]
            for line, parent in zip(parents, fits[node].parents, strict=True):
                line -= offsets[parent][sample.regime]
            errors = sample.codes[node] - fits[node].mechanism.mean(parents)
            offsets[node] = _offsets(sample, node, errors, _LARGEST[widespread])
    return offsets


def _offsets(sample: Sample, node: int, errors: np.ndarray, largest: float) -> np.ndarray:
    """The regimes' mean errors, as a random effect. A large one is no run effect."""
    usual, nregimes = sample.usual(node), len(sample.targets)
    errors = errors[usual]
    sizes = np.bincount(sample.regime[usual], minlength=nregimes)
    means = np.bincount(sample.regime[usual], errors, nregimes) / sizes.clip(1)
    sampling, small = errors.var() / sizes.clip(1) + 1e-12, (sizes > 0) & (abs(means) < largest)
    if (small * means**2 / sampling).sum() / 2 < chance_gain(int(small.sum()), PENALTY):
        return np.zeros(nregimes)
    variance = max((means**2 - sampling) @ (sizes * small), 0) / max(sizes @ small, 1)
    return small * means * variance / (variance + sampling)


def gain_from_offsets(sample: Sample, fits: Mapping[int, Fit]) -> float:
    """What the median node would gain from an offset in each regime; 0 if that is negligible."""
    variance = float(np.median([_run_variance(sample, *each) for each in fits.items()] or [0]))
    return variance * sample.nrows / 2 if variance > _NEGLIGIBLE else 0.0


def are_curved_within_regimes(sample: Sample, fits: Mapping[int, Fit]) -> bool:
    """A curve can also bend to fit what differs between runs, and a line is then the better fit."""

    gains = []
    for node, curve in fits.items():
        usual, spreads = sample.usual(node), []
        regime = sample.regime[usual]
        for fit in (linear.refit(sample, node, curve.parents), curve):
            errors = fit.errors(sample, node)[usual]
            means = np.bincount(regime, errors) / np.bincount(regime).clip(1)
            spreads.append((errors - means[regime]).std() + 1e-9)
        gains.append(np.log(spreads[0] / spreads[1]))
    return bool(np.mean(gains) > _CURVED)


def _run_variance(sample: Sample, node: int, fit: Fit) -> float:
    """How much the regimes' mean residuals vary beyond chance, over the variance of one row's."""
    usual = sample.usual(node)
    regime, residuals = sample.regime[usual], fit.residuals[:1, usual].sum(axis=0)
    sizes = np.bincount(regime)
    between = np.square(np.bincount(regime, residuals)) / sizes.clip(1)
    gain = between.sum() / (residuals @ residuals + 1e-20) * len(regime) / 2
    beyond = max(gain - chance_gain(int(np.count_nonzero(sizes)), PENALTY), 0)
    return float(2 * beyond / max(len(regime), 1))
