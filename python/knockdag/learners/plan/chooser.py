"""Choose, one at a time, the experiments that gain most for their cost."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from knockdag.learners.plan.options import Option
from knockdag.learners.plan.power import Forecast, Signals
from knockdag.learners.plan.questions import Questions
from knockdag.learners.plan.record import Places, Record

_LEAST_MERIT = 0.005  # Arcs put right by a single knockout of the usual size.
_LEAST_GAIN = 0.01  # However cheap the experiment is.
_MORE_ROWS = (1, 2, 4)  # The sizes that an experiment may have, over the usual one.
_FEWER_ROWS = (0.25, 0.5)
_FEWEST_ROWS = 20  # Below this, power rests on how the variance is estimated; no plan trims to it.
_GOOD_CHANCE = 0.8
_KEPT_GAIN = 0.97  # Fewer rows are proposed if they keep this share of the gain.
_MAIN_SHARE = 0.2  # A question is named if it gains this much of what the best one gains.
_NO_SIGNALS = Signals(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))


class Outlook(NamedTuple):
    """What an option would do, with this many rows, after the experiments chosen so far."""

    merit: float
    rows: float
    runs: tuple[Places, ...]  # The regimes that it adds to the plan.
    questions: np.ndarray
    information: np.ndarray
    chance: np.ndarray
    gains: np.ndarray

    @property
    def main(self) -> np.ndarray:
        """The places of the questions that it is run for, the most rewarding first."""
        count = (self.gains >= _MAIN_SHARE * self.gains.max()).sum()
        return np.argsort(-self.gains, kind="stable")[:count]

    @property
    def main_chance(self) -> float:
        return float(np.average(self.chance[self.main], weights=self.gains[self.main]))


@dataclass
class Choice:
    """A planned regime. `serves` is the regime to which it is the reference, if it is only that."""

    option: Option
    rows: float
    gain: float = 0.0
    chance: float = math.nan
    questions: list[int] = field(default_factory=list)
    serves: Places | None = None


class Chooser:
    def __init__(
        self,
        options: list[Option],
        questions: Questions,
        record: Record,
        fitted: bool,
        nsamples: int | None,
    ) -> None:
        self.options, self.questions, self.record = options, questions, record
        forecast = Forecast(options, questions, record)
        self._signals = forecast.signals() if fitted else {}
        self._strengths = forecast.strengths(options)
        self._usual = nsamples or record.scales.rows
        self._free = record.sampled and nsamples is None
        self._sizes = [self._usual * times for times in (_MORE_ROWS if self._free else [1])]
        self._information = np.zeros(len(questions.worth))
        self._decided = np.zeros(len(questions.worth))  # The chance of that, under the plan so far.
        self._taken: set[Option] = set()
        self.choices: dict[Places, Choice] = {}

    def choose(self, budget: int) -> bool:
        """Fill `choices`, and say whether the budget kept out anything worth running."""
        sharing = defaultdict(list)
        for number, option in enumerate(self.options):
            for places in {option.moved, option.held} - {()}:
                sharing[places].append(number)
        queue = [(-merit, number) for number, merit in enumerate(self._first_merits().tolist())]
        heapq.heapify(queue)
        cut_short = False
        # Gains only fall as the plan grows, so an option is weighed again only when it leads.
        while queue and -queue[0][0] >= _LEAST_MERIT:
            _, number = heapq.heappop(queue)
            option = self.options[number]
            if option in self._taken or (outlook := self._best(option)).merit < _LEAST_MERIT:
                continue
            if queue and outlook.merit < -queue[0][0]:
                heapq.heappush(queue, (-outlook.merit, number))
            elif len(self.choices) + len(outlook.runs) <= budget:
                outlook = self._sized(option, outlook, budget - len(self.choices))
                self._take(option, outlook)
                for other in sorted({n for places in outlook.runs for n in sharing[places]}):
                    heapq.heappush(queue, (-self._best(self.options[other]).merit, other))
            else:
                cut_short = True
                if len(self.choices) == budget:
                    break
        return cut_short

    def _first_merits(self) -> np.ndarray:
        """Each option's merit in an empty plan, or a little more."""
        record, questions = self.record, self.questions
        # Most options of a wide screen are first knockouts that bear on no doubtful pair. These
        # differ only in their node's figures, so they are weighed together.
        together = np.array(
            [
                option == Option(option.moved[:1], option.moved[0])
                and not record.tried[option.moved[0]]
                and not len(self._signals.get(option.moved, _NO_SIGNALS).pairs)
                for option in self.options
            ],
            dtype=bool,
        )
        merits = np.zeros(len(together))
        merits[~together] = [
            self._best(option).merit for option in compress(self.options, ~together)
        ]
        if firsts := list(compress(self.options, together)):
            numbers = 2 * questions.npairs + np.array([option.source for option in firsts])
            strengths = np.concatenate([self._strengths[option] for option in firsts])
            worth = record.share_working * questions.worth[numbers]
            for rows in self._sizes:
                _, precision, _ = self._precisions(firsts[0], rows, np.array([record.run_share]))
                gains = worth * questions.chance(numbers, precision * strengths)
                cost = self._cost([firsts[0].moved], rows)
                merits[together] = np.maximum(merits[together], gains / cost)
        return merits

    def _cost(self, runs: list[Places], rows: float) -> float:
        """Each further target costs half an experiment, and so do the usual rows once more."""
        targets = sum(1 + len(places) for places in runs if places)
        return max(targets * (1 + rows / self._usual) / 4, 0.5)

    def _best(self, option: Option) -> Outlook:
        if planned := self.choices.get(option.moved):
            return self._outlook(option, planned.rows)
        outlooks = [self._outlook(option, rows) for rows in self._sizes]
        return max(outlooks, key=lambda outlook: outlook.merit)

    def _sized(self, option: Option, outlook: Outlook, room: int) -> Outlook:
        """The option with the rows that it needs: enough for a good chance, and no more."""
        if not self._free or option.moved not in outlook.runs:
            return outlook
        for rows in self._sizes:
            if rows > outlook.rows and outlook.main_chance < _GOOD_CHANCE:
                more = self._outlook(option, rows)
                outlook = more if len(more.runs) <= room else outlook
        for share in _FEWER_ROWS:
            fewer = self._outlook(option, rows := share * self._usual)
            enough = fewer.gains.sum() >= _KEPT_GAIN * outlook.gains.sum()
            if enough and rows >= _FEWEST_ROWS and fewer.runs == outlook.runs:
                return fewer
        return outlook

    def _outlook(self, option: Option, rows: float) -> Outlook:
        questions, record = self.questions, self.record
        npairs, target = questions.npairs, questions.pairs.target
        runs = [] if option.moved in self.choices else [option.moved]
        planned = self.choices.get(option.moved)
        counted = planned is not None and planned.serves is None
        pairs, signal, rivals = (
            _NO_SIGNALS if counted else self._signals.get(option.moved, _NO_SIGNALS)
        )
        added = signal / (1 / rows + record.scales.run_share[target[pairs]] + rivals)
        numbers, before = pairs, np.zeros(len(pairs))
        # Doubt about the rivals is the same in every run, so no number of runs gets past it.
        ceiling = np.maximum(self._information[pairs], signal / rivals.clip(1e-100))
        information = np.minimum(self._information[pairs] + added, ceiling)

        if option.source is not None:
            isolated = np.array(option.isolated, dtype=np.intp)
            run_share = np.append(record.scales.run_share[target[isolated]], record.run_share)
            old, new, repeats = self._precisions(option, rows, run_share)
            runs = [option.held] * repeats + runs
            old, new = old * self._strengths[option], new * self._strengths[option]
            # Evidence on whether a pair is an arc adds up. One contrast alone must isolate it.
            first = np.array([2 * npairs + option.source][: not option.held], dtype=np.intp)
            apart = ~np.isin(pairs, isolated)
            numbers = np.concatenate([pairs[apart], isolated, npairs + isolated, first])
            summed = self._information[isolated] + (new - old)[:-1]
            information = np.concatenate(
                [information[apart], summed, new[: len(isolated) + len(first)]]
            )
            before = np.zeros(len(numbers))
            before[apart.sum() + len(isolated) :] = old[: len(isolated) + len(first)]
        if record.batched and () not in self.choices and () not in runs:
            runs.insert(0, ())

        chance, settled = questions.chance(numbers, information), self._decided[numbers]
        if before.any():
            settled = np.maximum(settled, questions.chance(numbers, before))
        gains = questions.worth[numbers] * (chance - settled).clip(0)
        gains *= record.share_working ** sum(not record.tried[place] for place in option.moved)
        gain = float(gains.sum())
        merit = gain / self._cost(runs, rows) if gain >= _LEAST_GAIN else 0.0
        return Outlook(merit, rows, tuple(runs), numbers, information, chance, gains)

    def _precisions(
        self, option: Option, rows: float, run_share: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """That of the option's contrast before and after it, and whether its reference is run."""
        done = self.record.rows

        def of_mean(count: float) -> np.ndarray:
            return count / (1 + count * run_share)

        def of_difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            return one * other / (one + other).clip(1e-300)

        moved, held = of_mean(done[option.moved]), of_mean(done[option.held])
        old, planned = of_difference(moved, held), option.held in self.choices
        if self.record.batched:
            return old, old + of_mean(rows) / 2, not planned
        short = 2 * done[option.held] < done[option.moved] + rows
        new = of_difference(moved + of_mean(rows), held + of_mean(rows) * (short or planned))
        return old, new, short and not planned

    def _take(self, option: Option, outlook: Outlook) -> None:
        numbers, gains = outlook.questions, outlook.gains
        self._taken.add(option)
        self._information[numbers] = np.maximum(self._information[numbers], outlook.information)
        self._decided[numbers] = np.maximum(self._decided[numbers], outlook.chance)
        for places in outlook.runs:
            self.choices[places] = Choice(option, outlook.rows, serves=option.moved)
        moved = self.choices[option.moved]
        if moved.serves is not None:
            moved.option, moved.serves = option, None
        if option.source is not None and (reference := self.choices.get(option.held)):
            reference.rows = max(reference.rows, outlook.rows)
        # A reference is no use without the other regime, so the two share the gain.
        sharers = {option.moved, *outlook.runs} - {()}
        for choice in map(self.choices.__getitem__, sharers):
            choice.gain += gains.sum() / len(sharers)
            choice.chance = float(np.fmax(choice.chance, outlook.main_chance))
            choice.questions += numbers[outlook.main].tolist()
