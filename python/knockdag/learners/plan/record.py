"""What a screen already holds, and what it says of the experiments to come."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from knockdag.contrasts import DOUBT_Z
from knockdag.effects import estimate_shifts
from knockdag.learners.plan.scales import Scales, scales_of
from knockdag.readers.record import record_of
from knockdag.results import Discovery
from knockdag.screen import Regime, Screen, Setting

Places = tuple[int, ...]  # A regime, as the rising positions of its targets in `Discovery.nodes`.

_MOST_GUIDES = 2
_USUAL_STEP = 2.0  # In standard deviations.
_MANY_ROWS = 1e6  # Stands in for those behind an exact mean.


class Record:
    """The regimes that were run and, for each node, what targeting it does or is expected to do.

    `step` is the change in a node when it is targeted alone. `hard` says that a target ends at a
    level, whatever its parents do, and is not just pushed by its step. `failed` marks the nodes
    that were targeted to no effect, and `faint` those whose knockout could not be seen.
    """

    def __init__(self, found: Discovery) -> None:
        self.nodes, self.arcs = found.nodes, found.arcs
        self.screen = screen = Screen(()) if found.screen is None else found.screen
        self.place = place = {node: position for position, node in enumerate(found.nodes)}
        self.regimes = {tuple(sorted(map(place.__getitem__, r))): r for r in screen.regimes[::-1]}
        # Regimes are compared within a batch, so a new batch needs references of its own.
        is_found = found.effects is not None and estimate_shifts(screen).fit.batch is not None
        self.batched = is_found or any(batch is not None for batch in screen.batches)
        self.control_label = record_of(screen).control_label
        self.sampled = bool(len(screen)) and not screen.exact

        self.rows: defaultdict[Places, float] = defaultdict(float)
        for group, size in zip(screen.groups, screen.sizes().tolist(), strict=True):
            self.rows[tuple(sorted(map(place.__getitem__, group.regime)))] += min(size, _MANY_ROWS)
        self.tried = np.zeros(len(place), dtype=bool)
        self.tried[[node for places in self.rows for node in places]] = True
        self.scales: Scales = scales_of(found, screen)
        self.run_share = float(np.median(self.scales.run_share)) if len(place) else 0.0
        self.guides, self.share_working = self._working_guides(found)
        self._foresee(found)

    def regime(self, places: Iterable[int]) -> Regime:
        settings: dict[int, Setting] = self.scales.settings
        places = tuple(sorted(places))
        if places in self.regimes and len(places) != 1:
            return self.regimes[places]
        return Regime({self.nodes[place]: settings.get(place) for place in places})

    def _working_guides(self, found: Discovery) -> tuple[dict[int, list[str]], float]:
        """Each target's best guides, and the share of the targets that have one that works."""
        table, best = found.perturbations, defaultdict(list)
        if table is None or table.empty:
            return {}, 1.0
        working = table[table.status == "works"].sort_values("strength", ascending=False)
        regimes = set(map(repr, self.screen.regimes))
        for target, guide in zip(working.target, working.guide, strict=True):
            if guide not in regimes:  # Which stand in the table where no guide was named.
                best[self.place[target]].append(str(guide))
        judged = table.target[table.status != "unseen"].nunique()
        share = (working.target.nunique() + 1) / (judged + 1)
        return {place: guides[:_MOST_GUIDES] for place, guides in best.items()}, share

    def _foresee(self, found: Discovery) -> None:
        scales = self.scales
        measured = np.arange(len(self.nodes)) < found.nmeasured
        stderr = scales.spread * np.sqrt(2 * (1 / scales.rows + scales.run_share))
        with np.errstate(invalid="ignore"):
            moved = abs(scales.own) > DOUBT_Z * stderr
        # Of a common level and a common step, take the one that describes the targets better.
        level, step = (scales.baseline + scales.own)[moved], scales.own[moved]
        self.hard = not scales.is_count and (len(step) < 2 or _scatter(level) <= _scatter(step))
        if self.hard:
            expected = (np.median(level) if len(level) else 0) - scales.baseline
        else:
            expected = np.full(len(measured), np.median(step) if len(step) else -np.log(2))
        # A level of 0 means nothing among categories, nor before any target has shown its level.
        unknown = np.array([node in self.screen.categories for node in self.nodes], dtype=bool)
        unknown |= self.sampled and not self.tried.any() and not scales.is_count
        expected[unknown] = -_USUAL_STEP * scales.spread[unknown]
        step = np.where(np.isnan(scales.own), expected, scales.own)
        self.step = np.where(measured, step, -1.0)
        visible = ~measured | (abs(expected) > DOUBT_Z * stderr)
        unmoved = np.array([node in found.unmoved for node in self.nodes], dtype=bool)
        # A knockout of a node that sat at that level anyway still holds it there.
        self.failed = self.tried & unmoved & (visible | (not self.hard) | ~moved.any())
        self.faint = ~self.tried & ~visible


def _scatter(values: np.ndarray) -> float:
    return float(np.median(abs(values - np.median(values))))
