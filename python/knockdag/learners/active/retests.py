"""Which contrasts need more evidence than one run of each regime gave."""

from __future__ import annotations

from itertools import compress

import numpy as np

from knockdag.changes import compare_regimes
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.requests import MORE_ROWS, Requests
from knockdag.learners.active.rounds import MOST_ROWS
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.learners.priors import Priors, among
from knockdag.screen import CONTROL, Regime

_WEAK_SHARES = 0.1, 0.03  # Of the direct arcs: barely seen in one run, and in four.
_FEWEST_WITNESSES = 5  # Sources that must agree before the control is blamed.


def retest(requests: Requests, verdicts: Verdicts, priors: Priors) -> None:
    """Strengthen the contrasts behind borderline verdicts, and those that moved no source."""
    cache = requests.cache
    unsure = verdicts.are(Finding.DOUBTFUL, Finding.FAINT, Finding.CONTRADICTED)
    unsure |= verdicts.are(Finding.CANDIDATE)
    for arcs in priors:
        unsure &= ~among(verdicts.source, verdicts.target, arcs)
    # A longer step may not act as a shorter one did, so there a response is checked as it is.
    responded = unsure & cache.nonlinear[verdicts.source]
    strength = cache.core.responses(verdicts.contrast[responded], verdicts.target[responded])[0]
    as_they_are = set(verdicts.contrast[responded][strength >= cache.thresholds.doubt].tolist())
    for number in np.unique(verdicts.contrast[unsure]).tolist():
        source, base, moved = cache.contrasts[number]
        as_it_is = number in as_they_are or source in requests.values.levels
        if as_it_is and requests.can_repeat(number):
            requests.add_rows(source, base, moved)
        elif requests.limits.allow(cache.places(moved)):
            held = moved.without(source)
            usable = requests.values.can_be_base(held)
            requests.strengthen(source, held if usable else requests.values.holding(list(held)))
    if requests.round.varies:
        _replicate(requests, verdicts)
    for place in np.flatnonzero(requests.limits.settable & (cache.core.plainest() < 0)):
        requests.strengthen(cache.nodes[place], CONTROL)


def _replicate(requests: Requests, verdicts: Verdicts) -> None:
    """Repeat the runs behind the weaker arcs: a regime may vary more than the control does."""
    cache, direct = requests.cache, verdicts.are(Finding.DIRECT)
    weak = _strengths(cache, verdicts, direct) < cache.thresholds.certain
    for number in filter(requests.can_repeat, np.unique(verdicts.contrast[direct][weak]).tolist()):
        if cache.rows_of(number) < MOST_ROWS * requests.round.nsamples:
            requests.add_rows(*cache.contrasts[number])


def add_power(requests: Requests, verdicts: Verdicts) -> None:
    """Where many arcs were barely seen, others were missed: every `absent` gets more rows."""
    cache, nsamples = requests.cache, requests.round.nsamples
    direct = verdicts.are(Finding.DIRECT)
    # A discrete arc that is weak beside held nodes may only have been tried at poor levels.
    # And chances that follow a trend are no better known for a longer study.
    alone = np.array([len(contrast.moved) == 1 for contrast in cache.contrasts], dtype=bool)
    discrete = cache.discrete[verdicts.source[direct]]
    excused = discrete & (requests.round.varies | ~alone[verdicts.contrast[direct]])
    strength = np.where(excused, np.inf, _strengths(cache, verdicts, direct))
    rows = np.array([cache.rows_of(number) for number in verdicts.contrast[direct]])
    per_run = np.sort(strength * np.sqrt(nsamples / rows))
    if len(per_run) < 2:
        return
    weak, weakest = (per_run[max(int(share * len(per_run)), 1)] for share in _WEAK_SHARES)
    if weak >= cache.thresholds.certain:
        return
    total = nsamples * (MORE_ROWS if 2 * weakest >= cache.thresholds.certain else MOST_ROWS)
    numbers = {*cache.core.plainest(), *verdicts.contrast[verdicts.are(Finding.ABSENT)]} - {-1}
    for number in filter(requests.can_repeat, sorted(numbers)):
        source, *regimes = cache.contrasts[number]
        for regime in () if source in requests.values.levels else regimes:
            requests.round.top_up(regime, total)
    # For a discrete source the pooled rows choose the held levels, so its own runs will do.
    settable = compress(cache.nodes, requests.limits.settable)
    for node in () if requests.round.varies else filter(requests.values.levels.get, settable):
        for regime in (CONTROL, *(Regime({node: to}) for to in requests.values.levels[node])):
            requests.round.top_up(regime, total)


def control_is_unlucky(requests: Requests, verdicts: Verdicts) -> bool:
    """Whether most single interventions agree on a mean that the control does not have."""
    cache = requests.cache
    singles = [moved for _, base, moved in cache.contrasts if not base]
    if cache.screen.exact or len(singles) < _FEWEST_WITNESSES:
        return False
    if cache.rows[CONTROL] >= MOST_ROWS * MORE_ROWS * requests.round.nsamples:
        return False
    responded = verdicts.are(Finding.DIRECT, Finding.DOUBTFUL, Finding.FAINT)
    responded |= verdicts.are(Finding.TANGLED, Finding.CONTRADICTED)
    strength, _, _ = cache.core.responses(verdicts.contrast[responded], verdicts.target[responded])
    blamed = np.bincount(verdicts.target[responded][strength > 0], minlength=len(cache.nodes))
    columns = np.flatnonzero(blamed >= max(3, len(singles) // 50))
    if not len(columns):
        return False
    sample = singles[:: 1 + len(singles) // 100]
    changes = compare_regimes(cache.screen, [CONTROL] * len(sample), sample, threads=1)
    difference = changes.difference[:, columns]
    error = np.median(changes.stderr[:, columns], axis=0)
    offset = np.median(difference, axis=0)
    scatter = np.median(abs(difference - offset), axis=0)
    return bool(((abs(offset) > 2 * error) & (scatter < 1.5 * error)).any())


def _strengths(cache: ContrastCache, verdicts: Verdicts, chosen: np.ndarray) -> np.ndarray:
    """A score from few degrees of freedom is squeezed, and more rows would not change that."""
    ends = verdicts.contrast[chosen], verdicts.target[chosen]
    z, effect, error = cache.core.responses(*ends)
    return np.fmax(z, abs(effect) / np.maximum(error, 1e-300))
