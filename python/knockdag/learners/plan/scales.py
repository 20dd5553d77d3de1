"""How noisy each node is, and how far targeting it moved it, in the units of a result's effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockdag.effects import Effects, observed
from knockdag.results import Discovery
from knockdag.screen import CONTROL, Regime, Screen, Setting
from knockdag.support.labels import Node

_NO_NOISE = 1e-6  # For exact means, and where the noise is not known.


class Scales(NamedTuple):
    """Arrays have an entry for each of `Discovery.nodes`."""

    baseline: np.ndarray  # The mean of the controls.
    spread: np.ndarray  # The standard deviation of one row.
    run_share: np.ndarray  # The variance between repeated runs, over that of one row.
    own: np.ndarray  # The node's change when it was targeted, or NaN.
    settings: dict[int, Setting]  # What it was then set to.
    rows: float  # Of a usual experiment.
    is_count: bool = False


def scales_of(found: Discovery, screen: Screen) -> Scales:
    place = {node: position for position, node in enumerate(found.nodes)}
    if found.effects is not None:
        scales = _of_effects(found.effects, screen, place)
    elif CONTROL in screen.regimes:
        scales = _of_moments(observed(screen), place)
    else:
        scales = _assembled(place, np.zeros(0), np.zeros(0), np.zeros(0), [], 1)
    # The moments of a category's codes depend on the order of its names, and so say nothing.
    coded = [place[node] for node in screen.categories]
    scales.baseline[coded], scales.spread[coded], scales.own[coded] = 0, 1, np.nan
    return scales


def _of_effects(effects: Effects, screen: Screen, place: dict[Node, int]) -> Scales:
    nmeasured = len(effects.variables)
    uses = [
        (node, setting, effects.effect[row, node] if node < nmeasured else np.nan)
        for row, node, setting in _plainest_uses(effects.regimes, place)
    ]
    baseline = np.log(effects.baseline, out=effects.baseline.astype(float), where=effects.is_log)
    rows = float(np.median(effects.nrows if len(effects.nrows) else screen.sizes()))
    scales = _assembled(place, baseline, effects.variance, effects.run_variance, uses, rows)
    return scales._replace(is_count=bool(effects.is_count.mean() > 0.5))


def _of_moments(screen: Screen, place: dict[Node, int]) -> Scales:
    regimes, sizes = [group.regime for group in screen.groups], screen.sizes()
    control = max((n for n, regime in enumerate(regimes) if not regime), key=sizes.__getitem__)
    plainest = _plainest_uses(regimes, place)
    moments = screen.moments([control, *(number for number, _, _ in plainest)])
    baseline = moments.mean[0]
    uses = [
        (node, setting, means[node] - baseline[node] if node < len(means) else np.nan)
        for (_, node, setting), means in zip(plainest, moments.mean[1:], strict=True)
    ]
    between = np.zeros(len(baseline)) if screen.run_variance is None else screen.run_variance
    rows = 1 if screen.exact else float(np.median(sizes))
    return _assembled(place, baseline, moments.sample_variance[0], between, uses, rows)


def _plainest_uses(
    regimes: Sequence[Regime], place: dict[Node, int]
) -> list[tuple[int, int, Setting]]:
    """Each target in the regimes where it had the least company, with its setting there."""
    fewest: dict[Node, int] = {}
    for regime in sorted(regimes, key=len, reverse=True):
        fewest |= dict.fromkeys(regime, len(regime))
    return [
        (number, place[node], setting)
        for number, regime in enumerate(regimes)
        for node, setting in regime.items()
        if len(regime) == fewest[node]
    ]


def _assembled(
    place: dict[Node, int],
    baseline: np.ndarray,
    variance: np.ndarray,
    run_variance: np.ndarray,
    uses: list[tuple[int, Setting, float]],
    rows: float,
) -> Scales:
    """Figures of the measured nodes, widened to all, each with the setting that moved it most."""

    def widened(values: np.ndarray, fill: float) -> np.ndarray:
        return np.append(values, np.full(len(place) - len(values), fill))

    spread = widened(np.fmax(np.sqrt(variance), _NO_NOISE), _NO_NOISE)
    own, settings = np.full(len(place), np.nan), dict[int, Setting]()
    for node, setting, change in uses:
        if node not in settings or abs(change) > np.nan_to_num(abs(own[node])):
            own[node], settings[node] = change, setting
    run_share = widened(np.nan_to_num(run_variance), 0) / spread**2
    return Scales(widened(baseline, 1), spread, run_share, own, settings, rows)
