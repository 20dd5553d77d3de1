"""Run a round of experiments, and keep whatever finishes."""

from __future__ import annotations

import contextlib
import hashlib
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from knockdag.changes.runs import Declared, RunLog, RunScreen, searched_rows
from knockdag.changes.samples import rows_of
from knockdag.diagnostics.run_variation import variation_of
from knockdag.learners.active.rounds import Experiment
from knockdag.screen import ArrayRows, Group, Moments, Regime, Screen
from knockdag.support.checks import InputError
from knockdag.support.resources import require_memory
from knockdag.systems import System

_REMEDY = "use fewer nodes or a lower k, or stop earlier with max_experiments"
_ROWS_KEPT_BYTES = 512 << 20


@dataclass
class Runner:
    """The system and its screen, which holds every finished experiment even after an error.

    With `keep_rows` None, rows are kept until they would take too much memory.
    """

    system: System
    screen: Screen
    exact: bool
    seed: int
    executor: Executor | None
    keep_rows: bool | None
    threads: int
    declared: Declared
    nexperiments: int = 0

    def __post_init__(self) -> None:
        screen, self._log, self._nvalues = self.screen, None, 0
        if isinstance(screen, RunScreen):
            self._log = screen.log.copy()
        elif not self.system.is_linear:  # Means tell all about a linear model.
            self._log = RunLog()
            if len(screen) and screen.has_rows:
                values, places = rows_of(screen, np.arange(len(screen)))
                for place, group in enumerate(screen.groups):
                    self._log.add(group, values[places == place], self.declared)
            self.screen = RunScreen(screen, self._log, None)

    def require_room(self, nexperiments: int, nrows: int) -> None:
        nnodes = len(self.system.nodes)
        if self.keep_rows is None and 8 * (self._nvalues + nrows * nnodes) > _ROWS_KEPT_BYTES:
            self.keep_rows = False
        kept = 0 if self.keep_rows is False else 2 * nrows
        values = nexperiments if self.exact else 5 * nexperiments + kept
        # The core keeps a few bit matrices beside the screen.
        need = 8 * values * nnodes + nnodes**2 / 2
        if self._log is not None:
            need += min(nrows, nexperiments * searched_rows(nnodes)) * nnodes
        require_memory(need, f"running {nexperiments:,} experiments on {nnodes:,} nodes", _REMEDY)

    def run(
        self, batch: Sequence[Experiment], earlier_rows: dict[Regime, float], tick: Callable
    ) -> Screen:
        """Run the experiments in this order, add them to `screen`, and return them alone."""
        self.require_room(len(batch), sum(nrows for _, nrows in batch))
        if self.exact:
            regimes = [regime for regime, _ in batch]
            means = self.system.means_of(regimes, threads=self.threads)  # type: ignore[attr-defined]
            tick(len(batch))
            self.nexperiments += len(batch)
            return self._keep(regimes, Moments.of_population(means), None)
        tasks, rows_before = [], Counter(earlier_rows)
        for regime, nrows in batch:
            tasks.append((regime, nrows, self._seed(regime, int(rows_before[regime]))))
            rows_before[regime] += nrows
        summaries: dict[Regime, Moments] = {}
        samples: list[tuple[Regime, np.ndarray]] = []

        def take(regime: Regime, drawn: Any) -> None:
            rows = self.system.encoded(drawn)
            moments = Moments.of_rows(rows, np.zeros(len(rows), dtype=np.int64), 1)
            summaries[regime] = (
                summaries[regime].merged(moments) if regime in summaries else moments
            )
            if self._log is not None:
                self._log.add(Group(regime), rows, self.declared, moments)
            if self.keep_rows is not False:
                samples.append((regime, rows))
            self._nvalues += rows.size
            self.nexperiments += 1
            tick(1)

        try:
            self._draw(tasks, take)
        finally:
            added = self._keep_summaries(summaries, samples)
        return added

    def _draw(self, tasks: list[tuple[Regime, int, int]], take: Callable) -> None:
        """Answers are taken in the order of the tasks, on which the numbering of levels depends."""
        if self.executor is None:
            for regime, nrows, seed in tasks:
                take(regime, self.system.draw(nrows, regime, seed=seed))
            return
        waiting: deque = deque()
        try:
            for regime, nrows, seed in tasks:
                future = self.executor.submit(self.system.draw, nrows, regime, seed=seed)
                waiting.append((regime, future))
            while waiting:
                drawn = waiting[0][1].result()
                take(waiting.popleft()[0], drawn)
        except BaseException as error:
            started = [future for _, future in waiting if not future.cancel()]
            # Experiments under way are already paid for; only Ctrl-C does not wait for them.
            done = wait(started, timeout=None if isinstance(error, Exception) else 0).done
            for regime, future in waiting:
                if future in done and future.exception() is None:
                    with contextlib.suppress(InputError):
                        take(regime, future.result())
            raise

    def _seed(self, regime: Regime, earlier_rows: int) -> int:
        """A seed of the experiment's own, so that order, executor and resuming change no row."""
        settings = sorted((self.system.index[node], to) for node, to in regime.to_dict().items())
        text = repr((self.seed, settings, earlier_rows))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())

    def _keep_summaries(
        self, summaries: dict[Regime, Moments], samples: list[tuple[Regime, np.ndarray]]
    ) -> Screen:
        if not summaries:
            return Screen(self.screen.index)
        rows, place = None, {regime: at for at, regime in enumerate(summaries)}
        if samples:
            groups = [np.full(len(sample), place[regime]) for regime, sample in samples]
            rows = ArrayRows(np.concatenate([part for _, part in samples]), np.concatenate(groups))
        return self._keep(list(summaries), Moments.stacked(list(summaries.values())), rows)

    def _keep(self, regimes: list[Regime], moments: Moments, rows: ArrayRows | None) -> Screen:
        groups = [Group(regime) for regime in regimes]
        added = Screen(self.screen.index, groups, moments, rows, transform=False)
        self.screen = screen = self.screen + added
        screen.categories = {**self.system.categories}  # A function may have shown new levels.
        if self._log is not None:
            variation = None if self.system.repeats_exactly else variation_of(self._log)
            self.screen = RunScreen(screen, self._log, variation)
        return added
