"""Discrete parents that act only at some levels of the others, or only weakly.

The rows of all runs say where to look: a node that the target still depends on, given its known
parents, or a set of nodes that mask each other. Only an experiment makes an arc.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.designs import Designer
from knockdag.learners.active.doubts import Doubts
from knockdag.learners.active.masking import Masking, MaskingSearch
from knockdag.learners.active.pooled import PooledRows
from knockdag.learners.active.rounds import Limits, Round
from knockdag.learners.active.searches import Graph, Search
from knockdag.learners.active.values import Values
from knockdag.learners.active.verdicts import Finding

_MOST_WORK = 4e9  # Rows × pairs of nodes in one search.
_MOST_STAGES = 3
_MOST_TRIES = 3  # For one set of parents; under a hidden cause, every try fails.


@dataclass
class _Progress:
    """The search for one target, which starts afresh whenever its parents change."""

    asked_for_events: bool = False
    candidates: list[int] | None = None  # Those that are still to try.
    unchecked: set[int] = field(default_factory=set)
    untestable: set[int] = field(default_factory=set)  # Masking parents that k cannot hold at once.
    masking: Masking = field(default_factory=Masking)


class InteractionSearch(Search):
    def __init__(self, cache: ContrastCache, values: Values, limits: Limits) -> None:
        super().__init__(cache, values, limits)
        self._progress: dict[tuple[int, tuple[int, ...]], _Progress] = defaultdict(_Progress)

    def propose(self, graph: Graph, planned: Round) -> None:
        cache, log = self.cache, self.cache.log
        movable = cache.index.chosen(self.values.levels, "levels") & self.limits.settable
        if log is None or log.cells is None or not movable.any():
            return
        rows = PooledRows.of(log.runs, cache.index, _MOST_WORK / len(cache.nodes) ** 2)
        designer = Designer(cache, self.values, self.limits, log, rows, graph.arcs, planned)
        masking, current = MaskingSearch(cache, log, rows), list[tuple[int, _Progress]]()
        for target, parents in enumerate(graph.parents):
            # Within a cell a continuous parent still varies, and its relatives would stand in.
            if not cache.discrete[parents].all():
                continue
            possible, provisional = movable & graph.possible[:, target], list[int]()
            # Nodes too weak to check are taken for parents, beside which the others may show.
            for _ in range(_MOST_STAGES):
                taken = sorted([*parents, *provisional])
                current.append((target, progress := self._progress[target, tuple(taken)]))
                if _advance(progress, designer, masking, target, taken, possible):
                    break
                if not (new := [node for node in sorted(progress.unchecked) if possible[node]]):
                    break
                provisional += new
                possible[new] = False
        self.doubts = self._doubts_of(current, graph.possible & movable[:, None])

    def _doubts_of(self, current: list[tuple[int, _Progress]], possible: np.ndarray) -> Doubts:
        """A fair coin is taken for one, unless this system has shown parents that mask each other
        and the coin's own could have escaped: by their number, or by one of them being hidden."""
        masks = any(len(progress.masking.causes) > 1 for progress in self._progress.values())
        hidden = any(p.masking.causes and p.masking.stand_ins for _, p in current)
        # The other parents of such a set may be found later, and do not speak for these.
        doubts: Doubts = {
            (source, target): Finding.DEPENDENT
            for (target, _), progress in self._progress.items()
            for source in progress.untestable
            if possible[source, target]
        }
        for target, progress in current:
            found = progress.masking
            escaped = found.coin and (hidden or found.causes or (masks and not found.exhaustive))
            escaped = escaped or (masks and found.factors)
            for sources, finding in (
                (np.flatnonzero(possible[:, target]).tolist() if escaped else (), Finding.BALANCED),
                (progress.unchecked, Finding.DEPENDENT),
                (found.causes, Finding.JOINT),
            ):
                for pair in ((source, target) for source in sources):
                    doubts[pair] = max(finding, doubts.get(pair, finding))
        return doubts


def _advance(
    progress: _Progress,
    designer: Designer,
    masking: MaskingSearch,
    target: int,
    parents: list[int],
    possible: np.ndarray,
) -> bool:
    """Take the search for one target's parents as far as its next experiments, if there are any."""
    if not progress.asked_for_events:
        progress.asked_for_events = True
        if designer.ask_for_events(target, parents):
            return True
    if progress.candidates is None:
        progress.candidates = designer.rows.dependent(target, parents, possible)[:_MOST_TRIES]
        progress.masking = found = masking.of(target, parents, possible)
        asked = False
        for source in found.causes or found.stand_ins:
            beside = [n for n in found.factors if n != source and designer.limits.settable[n]]
            design = designer.best(source, target, parents, beside)
            asked |= designer.ask_for(source, design)
            if found.causes and not designer.is_decisive(design):
                progress.untestable.add(source)
        if asked:
            return True
    while progress.candidates:
        if possible[source := progress.candidates.pop(0)]:
            design = designer.best(source, target, parents)
            # No hidden cause explains a dependence on the source's own settings.
            singles = PooledRows.of_singles(designer.cache, source)
            alone = np.arange(len(possible)) == source
            if not designer.is_decisive(design) or singles.dependent(target, parents, alone):
                progress.unchecked.add(source)
            if designer.ask_for(source, design):
                return True
    return False
