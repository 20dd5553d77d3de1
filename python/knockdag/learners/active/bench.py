"""Run a round of experiments, and keep whatever finishes."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed, wait
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from knockdag.learners.active.engine import Round
from knockdag.screen import ArrayRows, Group, Moments, Regime, Screen
from knockdag.support.resources import require_memory
from knockdag.systems import System

_Result: TypeAlias = tuple[Moments, np.ndarray | None]
_REMEDY = "use fewer nodes or a lower k, or stop earlier with max_experiments"


@dataclass
class Bench:
    """The system and its screen, which holds every finished experiment even after an error."""

    system: System
    screen: Screen
    exact: bool
    seed: int
    executor: Executor | None
    keep_rows: bool
    threads: int
    nexperiments: int = 0

    def require_room(self, nexperiments: int, nrows: int) -> None:
        nnodes = len(self.system.nodes)
        values = nexperiments if self.exact else 5 * nexperiments + self.keep_rows * 2 * nrows
        # The core keeps a few bit matrices beside the screen.
        need = 8 * values * nnodes + nnodes**2 / 2
        require_memory(need, f"running {nexperiments:,} experiments on {nnodes:,} nodes", _REMEDY)

    def run(self, batch: Round, earlier_rows: dict[Regime, float], tick: Callable) -> Screen:
        """Run the experiments, add them to `screen`, and return them alone."""
        self.require_room(len(batch), sum(batch.values()))
        if self.exact:
            means = self.system.means_of(list(batch), threads=self.threads)  # type: ignore[attr-defined]
            tick(len(batch))
            return self._keep(list(batch), Moments.of_population(means), None)
        tasks = [
            (self.system, regime, rows, self._seed(regime, earlier_rows), self.keep_rows)
            for regime, rows in batch.items()
        ]
        results: dict[int, _Result] = {}
        try:
            for number, result in self._finished(tasks, results):
                results[number] = result
                tick(1)
        finally:
            added = self._keep_results(list(batch), results)
        return added

    def _finished(
        self, tasks: list[Any], results: dict[int, _Result]
    ) -> Iterator[tuple[int, _Result]]:
        if self.executor is None:
            yield from enumerate(_experiment(*task) for task in tasks)
            return
        futures = {}
        try:
            for number, task in enumerate(tasks):
                futures[self.executor.submit(_experiment, *task)] = number
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BaseException as error:
            started = [future for future in futures if not future.cancel()]
            # Experiments under way are already paid for; only Ctrl-C does not wait for them.
            done = wait(started, timeout=None if isinstance(error, Exception) else 0).done
            results.update((futures[f], f.result()) for f in done if f.exception() is None)
            raise

    def _seed(self, regime: Regime, earlier_rows: dict[Regime, float]) -> int:
        """A seed of the experiment's own, so that order, executor and resuming change no row."""
        settings = sorted((self.system.index[node], to) for node, to in regime.to_dict().items())
        text = repr((self.seed, settings, int(earlier_rows.get(regime, 0))))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())

    def _keep_results(self, regimes: list[Regime], results: dict[int, _Result]) -> Screen:
        if not results:
            return Screen(self.screen.index)
        numbers = sorted(results)
        summaries, samples = zip(*(results[number] for number in numbers), strict=True)
        rows = None
        if self.keep_rows:
            groups = np.repeat(np.arange(len(numbers)), [len(sample) for sample in samples])
            rows = ArrayRows(np.concatenate(samples), groups)
        return self._keep([regimes[n] for n in numbers], Moments.stacked(summaries), rows)

    def _keep(self, regimes: list[Regime], moments: Moments, rows: ArrayRows | None) -> Screen:
        added = Screen(self.screen.index, [Group(regime) for regime in regimes], moments, rows)
        self.screen += added
        self.nexperiments += len(regimes)
        return added


def _experiment(system: System, regime: Regime, nrows: int, seed: int, keep: bool) -> _Result:
    rows = system.sample(nrows, regime, seed=seed)
    return Moments.of_rows(rows, np.zeros(nrows, dtype=np.int64), 1), rows if keep else None
