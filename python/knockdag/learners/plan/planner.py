"""Choose the experiments that settle most for their cost."""

from __future__ import annotations

import heapq
from collections.abc import Iterable

import numpy as np

from knockdag.learners.plan.power import powers, with_boosters
from knockdag.learners.plan.proposals import Experiment, Plan, arrow
from knockdag.learners.plan.questions import Option, Questions
from knockdag.learners.plan.record import Record
from knockdag.results import Discovery
from knockdag.results.wording import counted, joined
from knockdag.screen import CONTROL, Regime
from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Arc, Node, NodeIndex
from knockdag.support.resources import thread_count

_LEAST_POWER = 0.15
_NEW_TARGET_GAIN = 0.5  # A first intervention may also show arcs that nothing suggests yet.
_SMALL_HELD_SETS = 4  # Up to this size, each size has options of its own: they are cheaper.
_ARCS_NAMED = 3
_CONTROL = Experiment(CONTROL, (), "The control, with which the single targets are compared.")


def plan(
    found: Discovery | None = None,
    k: int = 3,
    budget: int = 96,
    *,
    allowed: Iterable[Node] | None = None,
    nodes: Iterable[Node] | None = None,
    threads: int | None = None,
) -> Plan:
    """Propose the next experiments, the most informative first.

    An arc is settled by two regimes that hold its other routes fixed and differ only in its
    source. The plan prefers the pairs that the learner was least sure of, references that the
    screen already has, and sources that the fitted model expects to move far. It keeps no state:
    append the new rows to the table, learn again, and plan again.

    Parameters
    ----------
    found : Discovery, optional
        From any learner. Without it, give `nodes`, and the plan is the first screen.
    k : int
        The most targets in one experiment.
    budget : int
        The most experiments, references and controls included.
    allowed : collection of nodes, optional
        The nodes that can be targeted; all by default.
    threads : int, optional
        For the compiled core.

    Returns
    -------
    Plan
        A sequence of experiments with `targets`, `reason` and `arcs`. Its `message` says what is
        left, and which k would settle it. It is empty when nothing useful is left.

    Examples
    --------
    >>> import knockdag as kd
    >>> chain = kd.LinearModel([[0, 1, 0], [0, 0, 1], [0, 0, 0]], nodes=["a", "b", "c"])
    >>> [(sorted(e.targets), e.arcs) for e in kd.plan(kd.kric(chain, k=1, value=0), k=2)]
    [(['a', 'b'], (('a', 'c'),))]
    """
    most_held, budget = whole_number("k", k, 1) - 1, whole_number("budget", budget, 0)
    if (found is None) == (nodes is None):
        raise InputError("give a learner's result to plan on, or nodes=[...] for a first screen")
    if found is None:
        index = NodeIndex(() if nodes is None else nodes)
        return _first_screen(tuple(index), index.chosen(allowed, "allowed"), budget)
    if not isinstance(found, Discovery):
        raise InputError(
            f"found is a {type(found).__name__}; give the result of a learner, such as "
            "kd.learn(data, targets), or nodes=[...] for a first screen"
        )
    settable = NodeIndex(found.nodes).chosen(allowed, "allowed")
    questions, record = Questions(found, settable, thread_count(threads)), Record(found)
    sizes = sorted({*range(min(most_held, _SMALL_HELD_SETS)), most_held})
    options = [option for size in sizes for option in questions.options(size)]
    if found.model is not None:
        options = with_boosters(options, questions, most_held)
    options += [Option(place, (), ()) for place in np.flatnonzero(settable).tolist()]
    options = [option for option in dict.fromkeys(options) if _is_new(option, record)]
    chooser = _Chooser(found, questions, record)
    more = chooser.choose(options, powers(options, questions, record, found), budget)
    required_k = questions.required_k()
    message = _message(chooser, more, most_held, required_k)
    return Plan(tuple(chooser.experiments.values()), message, required_k)


def _is_new(option: Option, record: Record) -> bool:
    moved = tuple(sorted((*option.held, option.source)))
    return moved not in record.regimes or option.held not in record.regimes


def _first_screen(nodes: tuple[Node, ...], settable: np.ndarray, budget: int) -> Plan:
    singles = [_single(nodes[place], ()) for place in np.flatnonzero(settable)]
    experiments = tuple([_CONTROL, *singles][:budget])
    message = "The first screen is a control and each target alone."
    if left := len(singles) + 1 - len(experiments):
        message += f" The budget leaves out {counted(left, 'experiment')} of it."
    return Plan(experiments, message, 1)


class _Chooser:
    """Greedy by expected gain for each new experiment."""

    def __init__(self, found: Discovery, questions: Questions, record: Record) -> None:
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
        cut_short = False
        while queue:
            _, number = heapq.heappop(queue)
            option, chance = options[number], chances[number]
            if not (merit := self._merit(option, chance)):
                continue
            if queue and merit < -queue[0][0]:
                heapq.heappush(queue, (-merit, number))
            elif len(self.experiments) + len(self._missing(option)) <= budget:
                self._take(option, chance)
            else:
                cut_short = True
        return cut_short

    def _missing(self, option: Option) -> list[tuple[int, ...]]:
        done = () if self.record.batched else self.record.regimes
        # Each new batch needs a control, whatever else it holds.
        wanted: list[tuple[int, ...]] = [()] if self.record.batched and option.held else []
        wanted += [option.held, tuple(sorted((*option.held, option.source)))]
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
        useful, table = self._useful(option, chance), self.questions.table
        numbers = np.array(option.questions, dtype=np.intp)[useful]
        heaviest = numbers[np.argsort(-self.doubt[numbers], kind="stable")]
        self.doubt[numbers] *= 1 - chance[useful]
        self.addressed[numbers] = True
        arcs = tuple((self.nodes[table.source[n]], self.nodes[table.target[n]]) for n in heaviest)

        source, base = self.nodes[option.source], self.record.regime(option.held)
        moved = base.plus(source, self.record.settings.get(option.source))
        missing = self._missing(option)
        for places in missing:
            if not places:
                self.experiments[places] = _CONTROL
            elif places == option.held:
                reason = f"The reference for {joined(moved.targets)}, to test {_named(arcs)}."
                self.experiments[places] = Experiment(base, arcs, reason)
            elif option.held:
                reason = f"Tests {_named(arcs)}, by comparison with {joined(base.targets)} alone."
                self.experiments[places] = Experiment(moved, arcs, reason)
            else:
                self.experiments[places] = _single(source, arcs)
        # A regime that is already planned can serve a second source as well.
        places = tuple(sorted((*option.held, option.source)))
        if places not in missing and places in self.experiments:
            earlier = self.experiments[places]
            both = tuple(dict.fromkeys(earlier.arcs + arcs))
            self.experiments[places] = Experiment(earlier.regime, both, earlier.reason)


def _single(node: Node, arcs: tuple[Arc, ...]) -> Experiment:
    reason = f"Shows what lies downstream of {node}"
    reason += f", and tests {_named(arcs)}." if arcs else "."
    return Experiment(Regime([node]), arcs, reason)


def _named(arcs: tuple[Arc, ...]) -> str:
    named = ", ".join(map(arrow, arcs[:_ARCS_NAMED]))
    return named if len(arcs) <= _ARCS_NAMED else f"{named} and {len(arcs) - _ARCS_NAMED:,} more"


def _message(chooser: _Chooser, more: bool, most_held: int, required_k: int) -> str:
    questions, k = chooser.questions, most_held + 1
    addressed, reach = int(chooser.addressed.sum()), questions.within_reach(most_held)
    any_k = questions.within_reach(required_k - 1)
    if chooser.experiments:
        sentences = [
            f"{counted(len(chooser.experiments), 'experiment')} for {addressed:,} of "
            f"{counted(len(questions), 'open pair')}."
        ]
    elif more:
        sentences = ["The budget is too small for any useful comparison."]
    else:
        sentences = [f"Nothing useful is left to run with k={k}."]
    if more and chooser.experiments:
        sentences.append("A larger budget would settle more.")
    elif not more and reach > addressed:
        sentences.append(
            f"For {counted(reach - addressed, 'pair')}, it would take a stronger intervention or "
            "more rows."
        )
    if any_k > reach:
        sentences.append(f"k={required_k} would settle {counted(any_k - reach, 'more pair')}.")
    if len(questions) > any_k:
        sentences.append(
            f"No k can settle {counted(len(questions) - any_k, 'pair')} with the allowed targets."
        )
    return " ".join(sentences)
