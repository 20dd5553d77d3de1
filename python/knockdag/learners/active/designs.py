"""Experiments at the levels under which the pooled rows show a target most clearly."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from knockdag.changes.runs import RunLog
from knockdag.contrasts import isolating_sets
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.pooled import NCODES, PooledRows
from knockdag.learners.active.rounds import Limits, Round
from knockdag.learners.active.values import Values
from knockdag.screen import Regime
from knockdag.support.labels import Node
from knockdag.systems.system import Level

_SPARE_Z = 2.0
_EVENTS = 500  # With this many, a parent that doubles the rate of an event is seen to.


class Design(NamedTuple):
    """`gain` is a cautious estimate of what each row adds to the contrast's chi-square."""

    gain: float = 0.0
    base: Regime = Regime()
    moved: Regime = Regime()


class Designer(NamedTuple):
    cache: ContrastCache
    values: Values
    limits: Limits
    log: RunLog
    rows: PooledRows
    arcs: np.ndarray  # Those that are not refuted.
    planned: Round

    def ask_for_events(self, target: int, parents: Sequence[int]) -> bool:
        """If the known parents leave the target little to do, run the levels that leave it most."""
        held = self._holdable(parents)[: self.limits.most_held + 1]
        if not held or (table := self._table(held, [target])) is None:
            return False
        counts, context = table
        nrows, nsamples = counts.sum(axis=-1), self.planned.nsamples
        events = nrows - counts.max(axis=-1)
        rates = np.maximum(np.sqrt(events) - 1, 0) ** 2 / nrows
        if events.max() >= _EVENTS or not rates.any():
            return False
        total = math.ceil(_EVENTS / rates.max() / nsamples) * nsamples
        total = min(total, self.planned.most_discrete_rows)
        return self.planned.top_up(Regime(context(rates.argmax())), total)

    def best(
        self, source: int, target: int, parents: Sequence[int], beside: Sequence[int] = ()
    ) -> Design:
        """The contrast for a pair. It holds all the parents, or else a cut and those that help
        most. The nodes `beside` the source are held in any case."""
        most_held, holdable = self.limits.most_held, self._holdable(parents)
        held = sorted({*parents, *beside})
        if len(parents) > len(holdable) or len(held) > most_held:
            cut = self._cut(source, target)
            held = sorted({*beside, *(cut or ())})
            if beside and len(held) > most_held:
                held = list(beside)  # It cannot isolate the pair, but can show a descendant.
            if len(held) > most_held or (cut is None and not beside):
                return Design()
        best = self._design(source, target, held)
        while len(held) < most_held and (left := [p for p in holdable if p not in held]):
            designs = [self._design(source, target, [*held, parent]) for parent in left]
            place = max(range(len(left)), key=lambda at: designs[at].gain)
            if designs[place].gain <= best.gain:
                break
            best, held = designs[place], [*held, left[place]]
        return best

    def is_decisive(self, design: Design) -> bool:
        """Whether the rows that a contrast may have are enough to show its arc."""
        return self._rows_needed(design) <= self.planned.most_discrete_rows

    def ask_for(self, source: int, design: Design) -> bool:
        """Plan the contrast; False if it was run already, or is too weak to raise a doubt."""
        cache, nsamples = self.cache, self.planned.nsamples
        most = self.planned.most_discrete_rows
        if design.gain * most / 2 < cache.thresholds.doubt**2:
            return False
        total = min(math.ceil(self._rows_needed(design) / nsamples) * nsamples, most)
        regimes, natural = [design.base, design.moved], design.base.without(cache.nodes[source])
        if natural in cache.rows and not cache.pairs_levels(cache.nodes[source]):
            regimes.append(natural)
        return sum(self.planned.top_up(regime, total) for regime in regimes) > 0

    def _rows_needed(self, design: Design) -> float:
        return 2 * (self.cache.thresholds.arc + _SPARE_Z) ** 2 / max(design.gain, 1e-12)

    def _holdable(self, parents: Sequence[int]) -> list[int]:
        levels, settable = self.values.levels, self.limits.settable
        return [place for place in parents if settable[place] and self.cache.nodes[place] in levels]

    def _cut(self, source: int, target: int) -> list[int] | None:
        """Nodes that meet the pair's other routes, or None if there are too many."""
        needs = isolating_sets(self.arcs, np.array([[source, target]]), *self.limits)
        return needs[0][1] if needs else None

    def _design(self, source: int, target: int, held: list[int]) -> Design:
        """The held levels, and two of the source, between which the target differs most."""
        nodes, levels = self.cache.nodes, self.values.levels
        chosen = [place for place in held if nodes[place] in levels]
        if (table := self._table(chosen, [source, target])) is None:
            return Design()
        gain, stratum, *ends = _clearest(table[0])
        context = {**self.values.holding([nodes[place] for place in held]), **table[1](stratum)}
        of_cells = levels.of_cells(source, self.log)
        return Design(gain, *(Regime({**context, nodes[source]: of_cells[at]}) for at in ends))

    def _table(
        self, held: list[int], axes: list[int]
    ) -> tuple[np.ndarray, Callable[[int], dict[Node, Level]]] | None:
        """Counts for each stratum of `held` and each cell of `axes`, of which the last is the
        target; and the levels of a stratum. Only rows that an experiment could repeat count."""
        assert self.log.cells is not None
        nodes, levels, target = self.cache.nodes, self.values.levels, axes[-1]
        column, sizes = self.rows.column, self.log.cells.sizes
        cells = {place: levels.of_cells(place, self.log) for place in (*held, *axes[:-1])}
        used = self.rows.left_alone(target)
        used = used[column(target, used) <= sizes[target]]
        for place, of_cells in cells.items():
            allowed = np.zeros(NCODES, dtype=bool)
            allowed[: len(of_cells)] = [to in levels.possible[nodes[place]] for to in of_cells]
            used = used[allowed[column(place, used)]]
        if not len(used):
            return None
        strata = self.rows.strata(used, held)
        shape = strata.max() + 1, *(sizes[axes] + 1)
        places = np.ravel_multi_index((strata, *(column(at, used) for at in axes)), shape)

        def context(stratum: int) -> dict[Node, Level]:
            row = self.rows.codes[used[(strata == stratum).argmax()]]
            return {nodes[at]: cells[at][row[at]] for at in held}

        return np.bincount(places, minlength=math.prod(shape)).reshape(shape), context


def _clearest(counts: np.ndarray) -> tuple[float, int, int, int]:
    """The gain, the stratum and the two levels, from counts of strata × levels × target's cells.

    Four times the squared Hellinger distance is about the chi-square for a row, also in rare cells.
    """
    rows = counts.sum(axis=-1)
    roots = np.sqrt(counts / np.maximum(rows, 1)[..., None])
    distance = 8 * (1 - roots @ roots.transpose(0, 2, 1))
    effective = rows[:, :, None] * rows[:, None] / np.maximum(rows[:, :, None] + rows[:, None], 1)
    df = (counts.sum(axis=1) > 0).sum(axis=-1)[:, None, None] - 1
    z = np.sqrt(np.maximum(distance * effective - 2 * df, 0))
    gain = np.maximum(z - _SPARE_Z, 0) ** 2 / np.maximum(effective, 1)
    stratum, first, second = np.unravel_index(gain.argmax(), gain.shape)
    return float(gain.max()), int(stratum), int(first), int(second)
