"""The pairs of regimes in a screen that differ in one node, tested and kept for the core."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from knockdag import _core
from knockdag.changes import Changes, ChangeTest, compare_regimes
from knockdag.changes.categories import categorical, discrete
from knockdag.changes.runs import RunLog, log_of
from knockdag.contrasts import Contrast, ContrastFinder, effect_per_unit
from knockdag.learners.active.thresholds import (
    Thresholds,
    controlled_thresholds,
    published_thresholds,
)
from knockdag.screen import Regime, Screen
from knockdag.support.labels import Node, NodeIndex

# Responses below this |z| count as none, which keeps a twentieth of them.
_LEAST_KEPT = 1.9
_BLOCK_VALUES = 1 << 19
_BEYOND_THE_BULK = 0.95  # The share of a node's rows that must have left their cells.
_MOST_PAIRED_LEVELS = 8


class ContrastCache:
    """Every contrast of a growing screen. It is a cache: the screen alone determines it."""

    def __init__(
        self, screen: Screen, test: ChangeTest, alpha: float, threads: int, published: bool = False
    ) -> None:
        self.index = NodeIndex((*screen.nodes, *screen.unmeasured))
        self.nodes = tuple(self.index)
        self.test, self.alpha, self.threads, self.published = test, alpha, threads, published
        self.core = _core.Contrasts(len(self.nodes))
        self.contrasts: list[Contrast] = []
        # For a source and a base that leaves it alone, the regimes that set it too.
        self.moves: dict[tuple[Node, Regime], list[Regime]] = {}
        # The numbers of the contrasts that move one source and hold the same nodes, at any values.
        self.families: dict[tuple[Node, frozenset[Node]], list[int]] = {}
        self.rows: dict[Regime, float] = {}
        self._finder = ContrastFinder(self.index)
        self.screen = screen
        self.update(screen, screen)

    @property
    def thresholds(self) -> Thresholds:
        choose = published_thresholds if self.published else controlled_thresholds
        return choose(self.alpha, len(self.nodes), len(self.contrasts))

    @property
    def log(self) -> RunLog | None:
        return log_of(self.screen)

    @property
    def nonlinear(self) -> np.ndarray:
        """The sources whose settings may each act in their own way."""
        return self.discrete | (self.log is not None and not self.published)

    def update(self, screen: Screen, added: Screen) -> None:
        """Take in `screen`, which is the last one with `added` joined to it."""
        # A new estimate of the variation between runs changes every test.
        retest_all = screen.run_variance is not None or self.screen.run_variance is not None
        self.screen, first_new, known = screen, len(self.contrasts), set(self.rows)
        self._note_discrete_nodes()
        for group, size in zip(added.groups, added.sizes().tolist(), strict=True):
            self.rows[group.regime] = self.rows.get(group.regime, 0) + size
        regimes = added.regimes
        for regime in regimes:
            if regime not in known:
                self._enter(regime)
        grown = known if retest_all else known.intersection(regimes)
        stale = [
            number
            for number, (_, base, moved) in enumerate(self.contrasts[:first_new] if grown else ())
            if base in grown or moved in grown
        ]
        numbers = [*stale, *range(first_new, len(self.contrasts))]
        self.test_into(self.core, numbers, [self.contrasts[n] for n in numbers], _LEAST_KEPT)

    def test_into(
        self,
        core: _core.Contrasts,
        numbers: Sequence[int],
        contrasts: Sequence[Contrast],
        least: float,
    ) -> None:
        """Test contrasts and store their responses of at least this strength under `numbers`."""
        exact, thresholds = self.screen.exact, self.thresholds
        for some, changes in self._tested(contrasts):
            sources = self.places([contrast.source for contrast in contrasts[some]])
            rows = [min(self.rows[base], self.rows[moved]) for _, base, moved in contrasts[some]]
            difference, stderr = self._in_steps(changes, np.array(sources), np.array(rows))
            core.put(
                numbers[some],
                sources,
                [self.places(contrast.held) for contrast in contrasts[some]],
                rows,
                self.nonlinear,
                difference,
                None if exact else stderr,
                changes.z,
                None if exact or self.published else changes.shape_z,
                thresholds,
                least,
                self.threads,
            )

    def _tested(self, contrasts: Sequence[Contrast]) -> Iterator[tuple[slice, Changes]]:
        size = max(_BLOCK_VALUES // len(self.nodes), 1)
        for some in (slice(start, start + size) for start in range(0, len(contrasts), size)):
            _, bases, moved = zip(*contrasts[some], strict=True)
            yield some, compare_regimes(self.screen, bases, moved, self.test, threads=self.threads)

    def _in_steps(
        self, changes: Changes, sources: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Differences and errors, in which a discrete node moves by a share of its rows."""
        if changes.distance is None:
            return changes.difference, changes.stderr
        shares = self.discrete[: len(self.screen.nodes)] & ~np.isnan(changes.distance)
        difference = np.where(shares, changes.distance, changes.difference)
        of_share = 0.5 / np.sqrt(rows[:, None])
        stderr = np.where(shares, of_share, changes.stderr)
        # An outlier can swamp the error of a mean, but not hide that every row has moved.
        far = (changes.distance > _BEYOND_THE_BULK) & (
            sources[:, None] == np.arange(shares.shape[1])
        )
        return difference, np.where(far, np.minimum(stderr, abs(difference) * of_share), stderr)

    def effects(self, numbers: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each target's change of mean for a unit of the source, and its error. Text has none."""
        wanted, local = np.unique(numbers, return_inverse=True)
        contrasts = [self.contrasts[number] for number in wanted]
        sources = np.array(self.places([contrast.source for contrast in contrasts]), int)[local]
        figures = np.empty((2, len(numbers)))
        for some, changes in self._tested(contrasts):
            here = (local >= some.start) & (local < some.stop)
            # An unmeasured source moves by one unit, and text by no number.
            pad = (0, 0), (0, len(self.nodes) - len(self.screen.nodes))
            means = np.where(categorical(self.screen), np.nan, changes.difference)
            means, stderr = np.pad(means, pad, constant_values=1), np.pad(changes.stderr, pad)
            ends = [(local[here] - some.start, end[here]) for end in (targets, sources)]
            figures[:, here] = effect_per_unit(*(x[end] for end in ends for x in (means, stderr)))
        return figures[0], figures[1]

    def _note_discrete_nodes(self) -> None:
        self.discrete = np.zeros(len(self.nodes), dtype=bool)
        if self.published:
            return
        self.discrete[: len(self.screen.nodes)] = discrete(self.screen)
        cells = self.log.cells if self.log else None
        for place in np.flatnonzero(self.discrete):
            node = self.nodes[place]
            nlevels = cells.sizes[place] if cells else len(self.screen.categories[node])
            if nlevels <= _MOST_PAIRED_LEVELS:
                self._finder.discrete.add(node)

    def rows_of(self, number: int) -> float:
        """The rows of a contrast's smaller regime."""
        return min(self.rows[regime] for regime in self.contrasts[number][1:])

    def pairs_levels(self, node: Node) -> bool:
        """Whether this source's levels are compared with each other, not only with the base."""
        return node in self._finder.discrete

    def places(self, nodes: Collection[Node]) -> list[int]:
        return [self.index[node] for node in nodes]

    def __getstate__(self) -> dict[str, object]:
        # A stored result needs the list of contrasts only, and tests them again when asked.
        return {name: value for name, value in vars(self).items() if name != "core"}

    def _enter(self, regime: Regime) -> None:
        for contrast in self._finder.add(regime):
            family = self.families.setdefault((contrast.source, contrast.held), [])
            family.append(len(self.contrasts))
            self.contrasts.append(contrast)
            source, base, moved = contrast
            if source not in base:
                self.moves.setdefault((source, base), []).append(moved)
