"""Choose the experiments that settle most for their cost."""

from __future__ import annotations

import heapq

import numpy as np

from knockdag.learners.plan.pools import Pool, Pools
from knockdag.learners.plan.proposals import Experiment, arrow
from knockdag.learners.plan.questions import Option, Questions
from knockdag.learners.plan.record import Record
from knockdag.readers.labels import label_of
from knockdag.results import Discovery
from knockdag.screen import CONTROL, Regime
from knockdag.support.labels import Arc

_LEAST_POWER = 0.15
_NEW_TARGET_GAIN = 0.5  # A first intervention may also show arcs that nothing suggests yet.
_ARCS_NAMED = 3


class Chooser:
    """Greedy by expected gain for each new experiment."""

    def __init__(self, found: Discovery, questions: Questions, record: Record, k: int) -> None:
        self.pools = Pools(found, questions, record, k)
        self.nodes, self.questions, self.record = found.nodes, questions, record
        self.doubt = questions.weight.copy()
        self.addressed = np.zeros(len(questions), dtype=bool)
        self.experiments: dict[tuple[int, ...], Experiment] = {}

    def choose(self, options: list[Option], chances: list[np.ndarray], budget: int) -> bool:
        """Fill `experiments`, and say whether the budget kept out anything useful."""
        queue = [
            (-self._merit(o, c), n) for n, (o, c) in enumerate(zip(options, chances, strict=True))
        ]
        heapq.heapify(queue)
        cut_short, pool = False, self._best_pool()
        while queue or pool:
            if pool and not (queue and -queue[0][0] > pool.gain):
                wanted = 1 + (self.record.batched and () not in self.experiments)
                fits = len(self.experiments) + wanted <= budget
                if fits:
                    self._take_pool(pool)
                cut_short, pool = cut_short or not fits, self._best_pool() if fits else None
                continue
            _, number = heapq.heappop(queue)
            option, chance = options[number], chances[number]
            if not (merit := self._merit(option, chance)):
                continue
            if merit < max(-queue[0][0] if queue else 0, pool.gain if pool else 0):
                heapq.heappush(queue, (-merit, number))
            elif len(self.experiments) + len(self._missing(option)) <= budget:
                self._take(option, chance)
                pool = self._best_pool()
            else:
                cut_short = True
        return cut_short

    def _best_pool(self) -> Pool | None:
        return self.pools.best(self.doubt, self.record.regimes, self.experiments)

    def _take_pool(self, pool: Pool) -> None:
        self.pools.take(pool)
        gains = self.doubt[pool.questions] * pool.chance
        self.doubt[pool.questions] *= 1 - pool.chance
        arcs = self._address(pool.questions[gains >= gains.max() / 10])
        if self.record.batched:
            self.experiments.setdefault((), control(self.record.control_label))
        reason = f"Adds evidence on {_named(arcs)}, whose effects are small if they exist."
        self.experiments[pool.sources] = Experiment(self.record.regime(pool.sources), arcs, reason)

    def _address(self, numbers: np.ndarray) -> tuple[Arc, ...]:
        """Mark these questions, and give their arcs, the most doubtful first."""
        self.addressed[numbers] = True
        table = self.questions.table
        heaviest = numbers[np.argsort(-self.questions.weight[numbers], kind="stable")]
        return tuple((self.nodes[table.source[n]], self.nodes[table.target[n]]) for n in heaviest)

    def _missing(self, option: Option) -> list[tuple[int, ...]]:
        done = () if self.record.batched else self.record.regimes
        # Each new batch needs a control, whatever else it holds.
        wanted: list[tuple[int, ...]] = [()] if self.record.batched and option.held else []
        wanted += [option.held, option.moved]
        return [
            places for places in wanted if places not in done and places not in self.experiments
        ]

    def _useful(self, option: Option, chance: np.ndarray) -> np.ndarray:
        numbers = np.array(option.questions, dtype=np.intp)
        # A pair is tested again only while it is likelier than not to stay open.
        still_open = self.doubt[numbers] > self.questions.weight[numbers] / 3
        return (chance >= _LEAST_POWER) & still_open

    def _merit(self, option: Option, chance: np.ndarray) -> float:
        gain = float(self.doubt[list(option.questions)] @ (chance * self._useful(option, chance)))
        single = (option.source,)
        if not option.held and single not in self.record.regimes and single not in self.experiments:
            gain += _NEW_TARGET_GAIN
        return gain / max(len(self._missing(option)), 0.5)

    def _take(self, option: Option, chance: np.ndarray) -> None:
        useful = self._useful(option, chance)
        numbers = np.array(option.questions, dtype=np.intp)[useful]
        self.doubt[numbers] *= 1 - chance[useful]
        arcs = self._address(numbers)

        source, base = self.nodes[option.source], self.record.regime(option.held)
        moved = base.plus(source, self.record.settings.get(option.source))
        missing = self._missing(option)
        for places in missing:
            if not places:
                self.experiments[places] = control(self.record.control_label)
            elif places == option.held:
                reason = f"The reference for {label_of(moved)}, to test {_named(arcs)}."
                self.experiments[places] = Experiment(base, arcs, reason)
            elif option.held:
                reason = f"Tests {_named(arcs)}, by comparison with {label_of(base)} alone."
                self.experiments[places] = Experiment(moved, arcs, reason)
            else:
                self.experiments[places] = single(moved, arcs)
        # A regime that is already planned can serve a second source as well.
        places = option.moved
        if places not in missing and places in self.experiments:
            earlier = self.experiments[places]
            both = tuple(dict.fromkeys(earlier.arcs + arcs))
            self.experiments[places] = Experiment(earlier.regime, both, earlier.reason)


def control(label: str) -> Experiment:
    return Experiment(CONTROL, (), "The control, with which the others are compared.", label)


def single(regime: Regime, arcs: tuple[Arc, ...]) -> Experiment:
    (node,) = regime
    reason = f"Shows what lies downstream of {node}"
    reason += f", and tests {_named(arcs)}." if arcs else "."
    return Experiment(regime, arcs, reason)


def _named(arcs: tuple[Arc, ...]) -> str:
    named = ", ".join(map(arrow, arcs[:_ARCS_NAMED]))
    return named if len(arcs) <= _ARCS_NAMED else f"{named} and {len(arcs) - _ARCS_NAMED:,} more"
