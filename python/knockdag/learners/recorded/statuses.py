"""Which pairs are arcs, and the status of each: the same rules for every kind of fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from knockdag.results import Status

POSSIBLE_ROUTE = 0.05  # The probability from which a pair could carry a change.
SURE = 0.95
_SURELY_ADJACENT, _LOOP_OF_TWO = 0.9, 1.2
_DIRECTED_SHARE = 0.73  # Of an edge's probability, what one direction needs.

# What a status can rest on: the first entry whose mask holds.
Reasons = Mapping[Status, Sequence[tuple[np.ndarray | bool, int]]]


class Selection(NamedTuple):
    selected: np.ndarray
    undirected: np.ndarray  # The selected pairs that may as well point the other way.
    adjacent: np.ndarray  # The chance of an arc one way or the other.


def select_arcs(
    probability: np.ndarray,
    rival: np.ndarray,
    certain: np.ndarray,
    alpha: float,
    eligible: np.ndarray | bool = True,
) -> Selection:
    """`rival` is the place of the opposite pair, or -1; `certain` pairs are arcs in any case."""
    # Unless both directions are arcs of a loop, they are rivals for one edge.
    opposite = np.append(probability, 0)[rival]
    both = probability + opposite
    adjacent = np.where(both > _LOOP_OF_TWO, probability, both.clip(0, 1))
    either_way = np.maximum(probability, opposite) < _DIRECTED_SHARE * adjacent
    # One direction of such a pair is surely false, so it is listed only if the other is not.
    merit = np.where(either_way, adjacent * (adjacent > _SURELY_ADJACENT), probability)
    selected = _within_budget(merit * eligible, alpha) | certain
    # A sure edge stays in the graph, although its likelier direction is past the budget.
    stranded = (adjacent > SURE) & (opposite > 0) & ~selected & ~np.append(selected, False)[rival]
    return Selection(selected | stranded, (selected & either_way) | stranded, adjacent)


def _within_budget(probability: np.ndarray, alpha: float) -> np.ndarray:
    """The likeliest pairs, for as long as the expected share of false ones stays within alpha."""
    ranked = np.sort(probability[probability > 0.5])[::-1]
    affordable = np.cumsum(1 - ranked) <= alpha * np.arange(1, len(ranked) + 1)
    return probability >= (ranked[affordable].min() if affordable.any() else np.inf)


def statuses(
    selection: Selection, direct: np.ndarray, given: np.ndarray, absent: np.ndarray
) -> np.ndarray:
    return np.select(
        [direct, given, selection.undirected, selection.selected, absent],
        [Status.DIRECT, Status.INFERRED, Status.UNDIRECTED, Status.INFERRED, Status.ABSENT],
        Status.UNRESOLVED,
    )


def evidence_for(status: np.ndarray, reasons: Reasons) -> np.ndarray:
    cases = [((status == s) & holds, why) for s, own in reasons.items() for holds, why in own]
    return np.select(*zip(*cases, strict=True))
