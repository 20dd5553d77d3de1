"""The pairs of regimes that bear on one pair of nodes."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from knockdag.changes import compare_regimes
from knockdag.changes.compare import two_sided
from knockdag.contrasts import find_contrasts
from knockdag.effects import observed
from knockdag.results.pairs import PairTable
from knockdag.screen import Regime, Screen
from knockdag.support.labels import Node, NodeIndex

if TYPE_CHECKING:
    from knockdag.results.discovery import Discovery

_OUTDONE = 5
_MOST_ALIKE = 3


class Change(NamedTuple):
    difference: float
    stderr: float
    pvalue: float
    shape_pvalue: float


class Contrast(NamedTuple):
    """Two regimes that differ only in what they do to the source."""

    base: Regime
    moved: Regime
    held: frozenset[Node]
    source: Change | None  # None if the source was not measured.
    target: Change
    decided: bool  # The verdict on the pair rests on this contrast.


def held_set(entry: PairTable) -> frozenset[Node]:
    """The nodes that the deciding experiment of a table's first entry held fixed."""
    known = entry.held is not None and entry.held[0] >= 0
    return entry.held_sets[entry.held[0]] if known else frozenset()  # type: ignore[index]


def shown_as(found: Discovery, node: Node) -> str:
    """What a contrast gives the change in: counts stay counts, and skewed values are logs."""
    effects = found.effects
    if effects is None or node not in effects.variables:
        return str(node)
    place = effects.variables.index(node)
    return f"log {node}" if effects.is_log[place] and not effects.is_count[place] else str(node)


def _deciding(entry: PairTable) -> list[tuple[Regime, Regime]]:
    known = entry.held is not None and entry.held[0] >= 0 and entry.deciding
    return [entry.deciding[entry.held[0]]] if known else []  # type: ignore[index]


def _regime_pairs(
    screen: Screen, source: Node, target: Node, held: frozenset[Node]
) -> list[tuple[Regime, Regime]]:
    """A few pairs that hold `held`, then a few that hold nothing."""
    index = NodeIndex((*screen.nodes, *screen.unmeasured))
    free = [regime for regime in screen.regimes if target not in regime]
    moving = [regime for regime in free if source in regime]
    bases = {regime.without(source) for regime in moving}.intersection(free)
    found = find_contrasts([*bases, *moving], index)
    by_held: dict[frozenset[Node], list[tuple[Regime, Regime]]] = defaultdict(list)
    for place, pair in zip(found.source, found.regime_pairs(), strict=True):
        if place == index[source]:
            by_held[pair[1].targets - {source}].append(pair)
    wanted = [each for each in dict.fromkeys([held, frozenset()]) if by_held.get(each)]
    # A source that was only ever set along with others: show the simplest such experiment.
    wanted = wanted or sorted((each for each in by_held if by_held[each]), key=len)[:1]
    alike = (by_held[each] for each in wanted)
    return [pair for pairs in alike for pair in pairs[:1] + pairs[1:][1 - _MOST_ALIKE :]]


def contrasts(found: Discovery, entry: PairTable) -> list[Contrast]:
    """The contrasts to show for a table's first entry, starting with any that decided it."""
    screen = found.screen
    source, target = found.nodes[entry.source[0]], found.nodes[entry.target[0]]
    if screen is None or target not in screen.index:
        return []
    deciding = _deciding(entry)
    pairs = list(dict.fromkeys(deciding + _regime_pairs(screen, source, target, held_set(entry))))
    if not pairs:
        return []
    bases, moves = zip(*pairs, strict=True)
    changes = compare_regimes(observed(screen), bases, moves, found.test)

    def change(row: int, node: Node) -> Change:
        at = row, screen.index[node]
        tails = (float(two_sided(z[at])) for z in (changes.z, changes.shape_z))
        return Change(float(changes.difference[at]), float(changes.stderr[at]), *tails)

    seen = [
        Contrast(
            base,
            moved,
            moved.targets - {source},
            change(row, source) if source in screen.index else None,
            change(row, target),
            (base, moved) in deciding,
        )
        for row, (base, moved) in enumerate(pairs)
    ]
    return [contrast for contrast in seen if contrast.decided or not _is_outdone(contrast, seen)]


def _is_outdone(contrast: Contrast, seen: list[Contrast]) -> bool:
    """Whether a like contrast moved the source far more; this one then only held it in place."""
    return contrast.source is not None and any(
        abs(other.source.difference) > _OUTDONE * abs(contrast.source.difference)
        for other in seen
        if other.source is not None and other.held == contrast.held
    )
