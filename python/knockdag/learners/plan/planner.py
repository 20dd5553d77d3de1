"""`plan`: its arguments, its options, and its message."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from knockdag.learners.plan.chooser import Chooser, control, single
from knockdag.learners.plan.power import powers, with_boosters
from knockdag.learners.plan.proposals import Plan
from knockdag.learners.plan.questions import Option, Questions
from knockdag.learners.plan.record import Record
from knockdag.results import Discovery
from knockdag.results.wording import counted, in_words
from knockdag.screen import Regime
from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Node, NodeIndex
from knockdag.support.resources import thread_count

_SMALL_HELD_SETS = 4  # Up to this size, each size has options of its own: they are cheaper.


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
        return first_screen(() if nodes is None else nodes, allowed, budget)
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
    chooser = Chooser(found, questions, record, most_held + 1)
    more = chooser.choose(options, powers(options, questions, record, found), budget)
    required_k = questions.required_k()
    message = _message(chooser, more, most_held, required_k)
    if unmoved := sorted(
        found.unmoved & {node for r in record.screen.regimes for node in r}, key=str
    ):
        message += (
            f" Targeting {in_words(unmoved)} had no clear effect on "
            f"{'it' if len(unmoved) == 1 else 'them'}, so arcs from there may be missing; that "
            "would take a stronger intervention or more rows."
        )
    return Plan(tuple(chooser.experiments.values()), message, required_k)


def _is_new(option: Option, record: Record) -> bool:
    return option.moved not in record.regimes or option.held not in record.regimes


def first_screen(
    nodes: Iterable[Node],
    allowed: Iterable[Node] | None,
    budget: int,
    control_label: str = "control",
) -> Plan:
    index = NodeIndex(nodes)
    nodes, settable = tuple(index), index.chosen(allowed, "allowed")
    singles = [single(Regime([nodes[place]]), ()) for place in np.flatnonzero(settable)]
    experiments = tuple([control(control_label), *singles][:budget])
    message = "The first screen is a control and each target alone."
    if left := len(singles) + 1 - len(experiments):
        message += f" The budget leaves out {counted(left, 'experiment')} of it."
    return Plan(experiments, message, 1)


def _message(chooser: Chooser, more: bool, most_held: int, required_k: int) -> str:
    questions, k = chooser.questions, most_held + 1
    addressed, reach = int(chooser.addressed.sum()), questions.within_reach(most_held)
    any_k = questions.within_reach(required_k - 1)
    if chooser.experiments and not addressed:
        sentences = [f"{counted(len(chooser.experiments), 'experiment')} on new targets."]
    elif chooser.experiments:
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
