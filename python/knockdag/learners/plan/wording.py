"""The chosen experiments with their reasons, and the plan's message."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from knockdag.learners.plan.chooser import Choice, Chooser
from knockdag.learners.plan.options import Cover
from knockdag.learners.plan.proposals import Experiment, arrow, control
from knockdag.learners.plan.questions import HAS_ARCS
from knockdag.learners.plan.record import Places, Record
from knockdag.support.labels import Arc, Node
from knockdag.support.wording import counted, in_words, joined

_ARCS_NAMED = 3
_MOST_ADVISED_K = 4  # Few labs can combine more. One that does is advised of the next k alone.


def experiments(chooser: Chooser, nsamples: int | None) -> tuple[Experiment, ...]:
    record, questions = chooser.record, chooser.questions
    pairs, made = questions.pairs, []
    size_of = questions.probability * questions.sizes[: len(pairs)].mean(axis=1)
    for places, choice in chooser.choices.items():
        rows = choice.rows
        if not places and record.batched:
            # Many comparisons share the control, which is best √m times as large (Dunnett).
            rows = max(rows, record.scales.rows * math.sqrt(len(chooser.choices) - 1))
        size = nsamples or (_rounded(rows) if record.sampled else None)
        if not places:
            made.append(control(record.control_label, size))
            continue
        entries = (n % questions.npairs for n in choice.questions if questions.kind[n] != HAS_ARCS)
        # The arcs of the experiment's own source come first, and of those the strongest.
        own = places if choice.option.source is None else [choice.option.source]
        ranked = sorted(
            dict.fromkeys(entries), key=lambda n: (pairs.source[n] not in own, -size_of[n])
        )
        arcs = tuple(
            (record.nodes[pairs.source[entry]], record.nodes[pairs.target[entry]])
            for entry in ranked
        )
        made.append(
            Experiment(
                record.regime(places),
                arcs,
                _reason(places, choice, arcs, record),
                gain=float(choice.gain),
                nsamples=size,
                chance=choice.chance if len(record.screen) else math.nan,
                guides=tuple(guide for place in places for guide in record.guides.get(place, ())),
            )
        )
    return tuple(made)


def _rounded(rows: float) -> int:
    """Up to two significant digits."""
    unit = 10 ** max(int(math.log10(rows)) - 1, 0)
    return unit * math.ceil(rows / unit)


def _reason(places: Places, choice: Choice, arcs: Sequence[Arc], record: Record) -> str:
    def names(some: Places) -> list[Node]:
        return sorted((record.nodes[place] for place in some), key=str)

    tested = in_words(map(arrow, arcs), _ARCS_NAMED)
    if choice.serves is not None:
        return f"The reference for {joined(names(choice.serves))}, to test {tested}."
    option, done = choice.option, record.rows[places]
    if len(places) == 1 and not done:
        reason = f"Shows what lies downstream of {joined(names(places))}"
        return f"{reason}, and tests {tested}." if arcs else f"{reason}."
    reason = f"A repeat, since {counted(done, 'row')} left doubt. " if done else ""
    if option.source is not None and option.held:
        held, source = names(option.held), record.nodes[option.source]
        reason += (
            f"Does {source} still act with {in_words(held)} held? "
            f"Compare with {joined(held)} alone. "
        )
    elif len(places) > 1:
        reason += _interplay(places, record)
    return f"{reason}Tests {tested}."


def _interplay(places: Places, record: Record) -> str:
    """Why targets are combined that hold no set of routes in full."""
    members = [record.nodes[place] for place in places]
    within = [arc for arc in itertools.permutations(members, 2) if arc in record.arcs]
    if len(members) == 2 and len(within) == 1:
        return "Does {} act other than through {}? ".format(*within[0])
    if len(members) == 2 and within:
        return "They act on each other: does either act without the other? "
    return "Shows more than each of them does alone. "


def message(
    planned: Sequence[Experiment],
    cut_short: bool,
    cover: Cover,
    k: int,
    record: Record,
    settable: np.ndarray,
) -> str:
    if planned:
        gain = sum(one.gain for one in planned if one.targets)
        rows = sum(one.nsamples or 0 for one in planned)
        size = counted(len(planned), "experiment") + f" of {rows:,} rows in all" * (rows > 1)
        more = "A larger budget would settle more." if cut_short else "No more are worth running."
        about = f"{float(f'{gain:.2g}'):,g}"
        first = f"{size}, expected to put right about {about} wrong or missing arcs. {more}"
    elif cut_short:
        first = "The budget is too small for any useful comparison."
    else:
        first = f"Nothing useful is left to run with k={k}."
    return " ".join([first, *_out_of_reach(cover, k, settable), *_left_out(record, settable)])


def _out_of_reach(cover: Cover, k: int, settable: np.ndarray) -> Iterator[str]:
    reach = cover.within_reach(k)
    for larger in range(k + 1, max(k + 1, _MOST_ADVISED_K) + 1):
        if (more := cover.within_reach(larger) - reach) > 0:
            yield f"k={larger} would settle up to {counted(more, 'more pair')}."
            reach += more
            break
    if (left := int(cover.open.sum()) - reach) > 0:
        targets = "a few targets" if settable.all() else "a few of the allowed targets"
        yield f"{counted(left, 'open pair')} cannot be isolated with {targets}."


def _left_out(record: Record, settable: np.ndarray) -> Iterator[str]:
    def names(mask: np.ndarray) -> list[str]:
        return sorted(str(record.nodes[place]) for place in np.flatnonzero(mask & settable))

    if failed := names(record.failed):
        yield (
            f"Targeting {in_words(failed, 3)} had no clear effect; it would take a stronger "
            "intervention or more rows to find any arcs from there."
        )
    if faint := names(record.faint):
        yield f"Left out, as a knockout could not be seen in the readout: {in_words(faint, 3)}."
