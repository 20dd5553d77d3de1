"""How often an association is an arc, learned from the pairs that could be checked.

Clear gains that are no arcs come from hidden causes, and slight ones from lack of fit.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from knockdag.learners.recorded.mechanisms.evidence import CLEAR, Evidence

_SELECTION = 1.7  # The search tries the luckiest candidates, which overstates their log odds.
_SLIGHT_SHARES = np.linspace(0.005, 0.985, 99)[:, None]
# The log odds that a clear association is an arc: a level, a slope on the log of its gain, and a
# discount in a triangle of doubtful pairs. In the last line, nothing is hidden.
_LINES = np.array([*itertools.product(range(-2, 6), [0, 0.5, 1], [0, -1, -2]), (7, 0, 0)])
_SUFFICIENT = 0.92  # The prior chance of that.


def arc_probabilities(
    pairs: Sequence[tuple[int, int]], evidence: Sequence[Evidence], targeted: np.ndarray
) -> np.ndarray:
    """`targeted` is the share of the rows in which an experiment set each node."""
    gain, association, _, experiment = np.array(evidence).reshape(-1, 4).T
    clear, probability = association > CLEAR, np.empty(len(pairs))
    probability[~clear] = _averaged(
        _SLIGHT_SHARES, np.ones(len(_SLIGHT_SHARES)), association[~clear], experiment[~clear]
    )
    if not clear.any():
        return probability
    triangle = _in_open_triangle(pairs, evidence)[clear]
    pairs, gain = list(itertools.compress(pairs, clear)), gain[clear]
    shares = expit(_LINES @ [gain**0, np.log(gain / np.median(gain)), triangle])
    prior = np.exp(-np.abs(_LINES[:-1, 0] - 2) * 2)
    prior = np.append((1 - _SUFFICIENT) * prior / prior.sum(), _SUFFICIENT)
    # A pair that its target's experiment has refuted comes back the other way round, if no
    # experiment can refute that too. Such pairs have all the hidden causes, and half the arcs.
    source, target = np.transpose(pairs)
    opposite = np.exp(-gain * targeted[target] / 4 * (targeted[source] == 0))
    bayes = experiment[clear] + np.log((1 + opposite) / 2)
    entries = Counter(map(frozenset, pairs))  # A pair that was refuted both ways counts once.
    weights = np.array([1 / entries[frozenset(pair)] for pair in pairs])
    probability[clear] = _averaged(shares, prior, association[clear], bayes, weights)
    return probability


def _averaged(
    shares: np.ndarray,
    prior: np.ndarray,
    association: np.ndarray,
    log_bayes: np.ndarray,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Each pair's chance of an arc, over the posterior of the lines of `shares`."""
    real = expit(association - _SELECTION)
    arc = real * shares * np.exp(log_bayes)
    either = arc + 1 - real * shares
    return softmax(np.log(prior) + (weights * np.log(either)).sum(axis=1)) @ (arc / either)


def _in_open_triangle(pairs: Sequence[tuple[int, int]], evidence: Sequence[Evidence]) -> np.ndarray:
    """How far some third node goes with both ends of each pair, by arcs that no check bore out.

    A hidden cause of three nodes makes such a triangle.
    """
    doubts: dict[int, dict[int, float]] = defaultdict(dict)
    for (source, target), seen in zip(pairs, evidence, strict=True):
        if seen.association > _SELECTION:
            doubt = min(np.exp(-max(seen.experiment, 0)), doubts[source].get(target, 1))
            doubts[source][target] = doubts[target][source] = doubt
    return np.array(
        [
            max((doubt * doubts[j].get(k, 0) for k, doubt in doubts[i].items()), default=0)
            for i, j in pairs
        ]
    )
