"""How much two fits of a node, with and without one parent, say for that arc."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from knockdag.learners.recorded.mechanisms.family import PENALTY, Fit

# An experiment's statistic, as a multiple of what the other rows lead one to expect: where there
# is an arc, and where the source only stands in for something else.
_QUANTILES = ndtri((np.arange(24) + 0.5) / 24)
_IF_ARC = np.exp(0.3 + 0.6 * _QUANTILES)
_IF_STAND_IN = np.concatenate([-_IF_ARC[::2], 0.25 * _QUANTILES[::2]])
_TAILS = 6.0
_ARC_ODDS = 2.5  # The log odds that an association is an arc, while the search is under way.
_MASKED = (0.003, 0.05)  # How often a true arc fails the trial of its source, and of another route.
CLEAR = 6.0


class Evidence(NamedTuple):
    gain: float  # In the score, from having the source as a parent.
    association: float  # The log odds that this gain is more than chance and lack of fit.
    statistic: float  # The gain in the rows in which the source was set, in standard errors.
    experiment: float  # The log Bayes factor of those rows, for an arc against a stand-in.

    @property
    def clear(self) -> bool:
        """Whether neither chance nor lack of fit could explain the gain."""
        return self.association > CLEAR

    def odds(self) -> float:
        """The log odds of an arc."""
        arc = self.association - np.logaddexp(0, -_ARC_ODDS) + self.experiment
        return float(arc - np.logaddexp(0, self.association - np.logaddexp(0, _ARC_ODDS)))


def weigh(present: Fit, absent: Fit, usual: np.ndarray, trials: Sequence[np.ndarray]) -> Evidence:
    """`trials` are the rows that set the source, then those that set each other route from it.

    A parent helps in all of these. A stand-in for a hidden cause, or for a curve that the fit has
    missed, fails in one.
    """
    gain, change = present.score - absent.score, present.likelihood - absent.likelihood
    nrows = max(int(np.count_nonzero(usual)), 1)
    for_each_row = max(gain, 0) / np.sqrt(nrows * float(change @ change) + 1)
    trials = trials or [np.empty(0, np.intp)]  # No experiment sets a noise.
    statistics, against = np.full(len(trials), np.nan), np.zeros(len(trials))
    for trial, rows in enumerate(trials):
        seen = change[rows[usual[rows]]].astype(np.float64)
        if len(seen) < 3:
            continue
        statistics[trial] = statistic = seen.sum() / np.sqrt(len(seen) * seen.var(ddof=1) + 1e-6)
        expected = for_each_row * np.sqrt(len(seen))
        if_arc, if_not = (_density(statistic - expected * m) for m in (_IF_ARC, _IF_STAND_IN))
        against[trial] = if_not - np.logaddexp(if_arc, if_not + np.log(_MASKED[trial > 0]))
    shares = np.where(np.arange(len(trials)) == 0, 1, 0.2 / len(trials))
    experiment = -float(np.log(shares @ np.exp(against) / shares.sum()))
    # An idle parent's gain is about exponential, with the fit's slack as its mean.
    return Evidence(gain, gain / (1 + present.slack) - PENALTY, statistics[0], experiment)


def _density(errors: np.ndarray) -> float:
    return float(np.log(np.mean((1 + errors**2 / _TAILS) ** (-(_TAILS + 1) / 2))))
