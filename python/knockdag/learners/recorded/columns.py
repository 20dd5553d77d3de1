"""The columns of the result's table, in the user's units."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
from scipy import special

from knockdag.learners.priors import GIVEN_AS_KNOWN
from knockdag.results import PairTable
from knockdag.support.normal import Z_95

_MOST_ODDS = 1e12


class Evidence(IntEnum):
    ISOLATED = 0
    BOTH = 1
    WITHIN = 2
    BETWEEN = 3
    KNOWN = 4
    REFUTED = 5
    CONFOUNDED = 6
    UNCHECKED = 7
    NO_EFFECT = 8
    ORDER = 9
    NO_POWER = 10
    SPREAD = 11
    FORBIDDEN = 12
    UNMEASURED = 13
    UNEXPLAINED = 14
    CROWDED = 15


_WORDS = {
    Evidence.ISOLATED: "changed with no other route open",
    Evidence.BOTH: "regression within and between regimes",
    Evidence.WITHIN: "regression within regimes",
    Evidence.BETWEEN: "regression between regimes",
    Evidence.KNOWN: GIVEN_AS_KNOWN,
    Evidence.REFUTED: "unchanged with no other route open",
    Evidence.CONFOUNDED: "correlated, but moving the source has no effect",
    Evidence.UNCHECKED: "correlated, but no regime checks it",
    Evidence.NO_EFFECT: "no effect given the target's parents",
    Evidence.ORDER: "the source comes later in the fitted order",
    Evidence.NO_POWER: "too little evidence",
    Evidence.SPREAD: "changed in spread, but not in mean",
    Evidence.FORBIDDEN: "given as forbidden",
    Evidence.UNMEASURED: "the target was not measured",
    Evidence.UNEXPLAINED: "related in a way that the fitted graph leaves out",
    Evidence.CROWDED: "the target has more parents than can be fitted",
}


def pair_table(
    ends: tuple[np.ndarray, np.ndarray],
    units: np.ndarray,
    *,
    selected: np.ndarray,
    status: np.ndarray,
    estimates: tuple[np.ndarray, np.ndarray],
    z: np.ndarray,
    log_odds: np.ndarray,
    evidence: np.ndarray,
) -> PairTable:
    """A table from standardised effects and their standard errors."""
    source, target = ends
    effect, stderr = (column * (units[target] / units[source]) for column in estimates)
    return PairTable(
        source=source,
        target=target,
        selected=selected,
        status=status.astype(np.int8),
        effect=effect,
        low=effect - Z_95 * stderr,
        high=effect + Z_95 * stderr,
        pvalue=2 * special.ndtr(-np.abs(z)),
        score=np.arcsinh(log_odds.clip(-_MOST_ODDS, _MOST_ODDS)),
        evidence=evidence.astype(np.int8),
        evidence_names=tuple(_WORDS[kind] for kind in Evidence),
    )
