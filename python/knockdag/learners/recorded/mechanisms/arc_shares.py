"""How often an association is an arc, learned from the pairs that could be checked.

Clear gains that are no arcs come from hidden causes, and slight ones from lack of fit.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from knockdag.learners.recorded.mechanisms.evidence import CLEAR, Evidence

_SELECTION = 1.7  # The search tries the luckiest candidates, which overstates their log odds.
_SLIGHT_SHARES = np.linspace(0.005, 0.985, 99)[:, None]
# The log odds that a clear association is an arc: a level, a slope on the log of its gain, and a
# discount beside a confounded pair. In the last line, nothing is hidden.
_LINES = np.array([*itertools.product(range(-1, 7), [1, 2], [-2]), (6, 0, 0)])
_PRIOR = softmax(-2 * np.abs(_LINES[:-1, 0] - _LINES[:-1, 1] - 0.5))  # Among the others.
_HIDDEN_ODDS = 0.025  # The prior odds of those, for each clear association.


class Shares(NamedTuple):
    probability: np.ndarray  # Of an arc, for each pair.
    hidden: float  # The chance that there are hidden causes.


def arc_probabilities(
    pairs: Sequence[tuple[int, int]], evidence: Sequence[Evidence], beside: np.ndarray
) -> Shares:
    """`beside` marks the pairs that a hidden cause of some other pair could have made."""
    gain, association, statistic, experiment = np.array(evidence).reshape(-1, 4).T
    clear, probability = association > CLEAR, np.empty(len(pairs))
    _, probability[~clear] = _averaged(
        _SLIGHT_SHARES, np.ones(len(_SLIGHT_SHARES)), association[~clear], experiment[~clear]
    )
    if not clear.any():
        return Shares(probability, 0.0)
    pairs, gain = list(itertools.compress(pairs, clear)), gain[clear]
    shares = expit(_LINES @ [gain**0, np.log(gain / np.median(gain)), beside[clear]])
    # Without an experiment, an equivalence class assumes that nothing is hidden.
    odds = _HIDDEN_ODDS * len(pairs) if np.isfinite(statistic).any() else 1e-9
    prior = np.append(odds * _PRIOR, 1)
    entries = Counter(map(frozenset, pairs))  # A pair that was refuted both ways counts once.
    weights = np.array([1 / entries[frozenset(pair)] for pair in pairs])
    posterior, probability[clear] = _averaged(
        shares, prior, association[clear], experiment[clear], weights
    )
    return Shares(probability, float(1 - posterior[-1]))


def _averaged(
    shares: np.ndarray,
    prior: np.ndarray,
    association: np.ndarray,
    log_bayes: np.ndarray,
    weights: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior of the lines of `shares`, and each pair's chance of an arc over it."""
    real = expit(association - _SELECTION)
    arc = real * shares * np.exp(log_bayes)
    either = arc + 1 - real * shares
    posterior = softmax(np.log(prior) + (weights * np.log(either)).sum(axis=1))
    return posterior, posterior @ (arc / either)
