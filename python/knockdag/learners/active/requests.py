"""Turn the wish for a contrast, or for a better one, into experiments."""

from __future__ import annotations

import math

from knockdag.changes import compare_regimes
from knockdag.contrasts import Contrast
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.rounds import MOST_ROWS, Limits, Round
from knockdag.learners.active.values import Values
from knockdag.screen import Regime
from knockdag.support.labels import Node
from knockdag.systems.system import Level

MORE_ROWS = 4  # A retest leaves a regime with this many times its rows.


class Requests:
    """What one round asks for. `steps` are the contrasts that it adds."""

    def __init__(self, cache: ContrastCache, values: Values, limits: Limits, nsamples: int) -> None:
        self.cache, self.values, self.limits = cache, values, limits
        self.round, self.steps = Round(cache, nsamples), list[Contrast]()

    def strengthen(self, source: Node, base: Regime) -> None:
        """Ask for the contrast, or if it was run, for a longer step, or else for more rows."""
        cache = self.cache
        if source in self.values.levels:
            self._try_levels(source, base)
            return
        done = self.moves(source, base)
        step = self.values.next_step(source, [moved[source] for moved in done])
        if step is not None:
            self.move(source, base, step)
        elif not cache.screen.exact and not cache.published:
            moved = [regime for regime in done if self.values.can_run(regime)][-1]
            most = MOST_ROWS // (MORE_ROWS if len(done) > 1 else 1) * self.round.nsamples
            if cache.rows[moved] < most and self._moved_enough(source, base, moved, most):
                rows = min(MORE_ROWS * cache.rows[moved], most)
                self.round.top_up(base, rows)
                self.round.top_up(moved, rows)

    def _try_levels(self, source: Node, base: Regime) -> None:
        moves = [base.plus(source, level) for level in self.values.both_ways(source)]
        for regime in (base, *moves) if moves else ():
            self.round.run_once(regime)
        if moves and all(regime in self.cache.rows for regime in (base, *moves)):
            self.add_rows(source, base, moves[0])

    def add_rows(self, source: Node, *regimes: Regime) -> None:
        planned, discrete = self.round, source in self.values.levels
        most = planned.most_discrete_rows if discrete else MOST_ROWS * self.round.nsamples
        fewest = min(self.cache.rows[regime] for regime in regimes)
        total = min(MORE_ROWS * fewest, most)
        for regime in regimes:
            # Runs that lie side by side share their trend, so each regime gains as many.
            planned.top_up(regime, total + planned.varies * (self.cache.rows[regime] - fewest))

    def can_repeat(self, number: int) -> bool:
        _, base, moved = self.cache.contrasts[number]
        known = self.values.can_run(base) and self.values.can_run(moved)
        return known and self.limits.allow(self.cache.places(moved))

    def _moved_enough(self, source: Node, base: Regime, moved: Regime, rows: int) -> bool:
        """Whether the source moved at all, and by enough to be of use with this many rows."""
        changes = compare_regimes(self.cache.screen, [base], [moved], threads=1)
        place, thresholds = self.cache.index[source], self.cache.thresholds
        gain = math.sqrt(rows / self.cache.rows[moved])
        needed = max(thresholds.doubt, thresholds.step / gain) * changes.stderr[0, place]
        return bool(abs(changes.difference[0, place]) > needed)

    def moves(self, source: Node, base: Regime) -> list[Regime]:
        """The regimes that add the source to this base, but for its opposite."""
        done = self.cache.moves.get((source, base), [])
        return [moved for moved in done if not self.values.is_opposite(source, moved[source])]

    def move(self, source: Node, base: Regime, step: Level) -> None:
        self.steps.append(Contrast(source, base, base.plus(source, step)))
        self.round.run_once(base)
        self.round.run_once(self.steps[-1].moved)
