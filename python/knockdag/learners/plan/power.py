"""How likely each option is to decide the pairs that it isolates."""

from __future__ import annotations

import numpy as np

from knockdag.learners.plan.questions import Option, Questions
from knockdag.learners.plan.record import Record
from knockdag.results import Discovery

_EVEN_ODDS_Z = 4.0  # A test that expects this z-score is as likely as not to decide.
_LEAST_EFFECT = 0.1  # In standard deviations; a pair with no estimate is planned for at this size.
_MOST_BOOSTERS = 4
_BLOCK_VALUES = 1 << 22


def with_boosters(options: list[Option], questions: Questions, most_held: int) -> list[Option]:
    """Add variants that also set a parent of the source, which may lengthen its lever."""
    variants = list(options)
    for source, held, numbers in options:
        if len(held) < most_held:
            taken = {*held, *questions.table.target[list(numbers)].tolist()}
            parents = [p for p in questions.parents[source] if questions.settable[p]]
            variants += [
                Option(source, tuple(sorted((*held, parent))), numbers)
                for parent in [parent for parent in parents if parent not in taken][:_MOST_BOOSTERS]
            ]
    return variants


def powers(
    options: list[Option], questions: Questions, record: Record, found: Discovery, nregimes: int = 2
) -> list[np.ndarray]:
    """For each option, a number from 0 to 1 for each of its questions.

    The noise of `nregimes` regimes enters each test.
    """
    table, spread = questions.table, record.spread
    if found.model is None or not options:
        # Without a model, all that is known is whether intervening moved the source.
        void = {place for place in record.settings if found.nodes[place] in found.unmoved}
        return [np.full(len(one.questions), float(one.source not in void)) for one in options]

    with np.errstate(divide="ignore", invalid="ignore"):
        least = _LEAST_EFFECT * spread[table.target] / spread[table.source]
        effect = np.fmax(abs(table.effect), least)
        z_per_unit = effect / spread[table.target] * np.sqrt(record.rows / nregimes)
        chances = []
        for option, lever in zip(options, _levers(options, record, found), strict=True):
            z = lever * z_per_unit[list(option.questions)]
            chances.append(np.nan_to_num(1 / (1 + (_EVEN_ODDS_Z / z) ** 2), nan=0.5))
    return chances


def _levers(options: list[Option], record: Record, found: Discovery) -> np.ndarray:
    """How far the fitted model says that each option moves its source."""
    assert found.model is not None
    numbers: dict[tuple[int, ...], int] = {}
    base = np.array([numbers.setdefault(option.held, len(numbers)) for option in options])
    source = np.array([option.source for option in options])
    bases = [{found.nodes[place]: record.levels[place] for place in held} for held in numbers]
    before, step = np.empty(len(options)), 1 + _BLOCK_VALUES // len(found.nodes)
    for start in range(0, len(bases), step):
        here = (base >= start) & (base < start + step)
        means = found.model.means_of(bases[start : start + step])
        before[here] = means[base[here] - start, source[here]]
    # An unmeasured target's effects are those of the intervention as a whole.
    return np.where(source < len(record.screen.nodes), abs(before - record.levels[source]), 1.0)
