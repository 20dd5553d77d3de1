"""The experiments done so far: the only state that a learner keeps."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from knockdag.screen.moments import Moments
from knockdag.screen.regime import Group, Regime
from knockdag.screen.rows import Chunk, Rows
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.support.resources import thread_count

T = TypeVar("T")


class _RowPart(NamedTuple):
    rows: Rows
    positions: np.ndarray  # For each group number that `rows` uses, its place in Screen.groups.


class Screen:
    """Regimes with summaries of their rows, and the rows themselves where they were kept.

    A screen never changes: `a + b` is a new one, in which equal groups are merged. A regime may
    target nodes that were not measured; these are `unmeasured`, and can only be sources.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        groups: Sequence[Group] = (),
        moments: Moments | None = None,
        rows: Rows | None = None,
    ) -> None:
        self.index = nodes if isinstance(nodes, NodeIndex) else NodeIndex(nodes)
        self.nodes: tuple[Node, ...] = tuple(self.index)
        self._position = {group: position for position, group in enumerate(groups)}
        shape = (len(self._position), len(self.nodes))
        if moments is None:
            moments = Moments(*np.zeros((5, *shape)))
        if moments.mean.shape != shape:
            raise InputError(
                f"the summaries have shape {moments.mean.shape}; give one row for each of the "
                f"{shape[0]} distinct groups and one column for each of the {shape[1]} nodes"
            )
        self.exact = bool(moments.count.size and np.isinf(moments.count[0, 0]))
        # Summaries stay in the blocks that they came in, so that adding to a screen copies none.
        self._blocks = [moments]
        self._block_of = np.zeros(len(groups), dtype=np.intp)
        self._row_of = np.arange(len(groups))
        self._parts = [] if rows is None else [_RowPart(rows, self._row_of)]
        self.has_rows = rows is not None or not groups

    @classmethod
    def from_rows(
        cls,
        nodes: Iterable[Node],
        groups: Sequence[Group],
        rows: Rows,
        *,
        threads: int | None = None,
    ) -> Screen:
        """Summarise rows whose chunks number them by their place in `groups`."""
        index = NodeIndex(nodes)
        summarise = functools.partial(_summarise, threads=thread_count(threads))
        merge = functools.partial(_merge, ngroups=len(groups))
        _, moments = _widened(rows.reduce(summarise, merge), len(groups))
        return cls(index, groups, moments, rows)

    @property
    def groups(self) -> tuple[Group, ...]:
        return tuple(self._position)

    @property
    def regimes(self) -> tuple[Regime, ...]:
        return tuple(dict.fromkeys(group.regime for group in self._position))

    @property
    def batches(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(group.batch for group in self._position))

    @property
    def unmeasured(self) -> tuple[Node, ...]:
        targets = {node for regime in self.regimes for node in regime}
        return tuple(sorted(targets - self.index.keys(), key=str))

    def position(self, group: Group) -> int | None:
        """The group's place in `groups`, or None if the screen lacks it."""
        return self._position.get(group)

    def sizes(self) -> np.ndarray:
        """The number of rows in each group: that of its most complete variable."""
        sizes = np.zeros(len(self._position))
        for number, block in enumerate(self._blocks):
            here = self._block_of == number
            counts = block.count[:, :1] if self.exact else block.count
            sizes[here] = counts.max(axis=1, initial=0)[self._row_of[here]]
        return sizes

    def moments(self, positions: Sequence[int] | np.ndarray | None = None) -> Moments:
        """The summaries of the groups at these places in `groups`; by default, of all."""
        if positions is None and len(self._blocks) == 1:
            return self._blocks[0]
        wanted = slice(None) if positions is None else np.asarray(positions, dtype=np.intp)
        block_of, row_of = self._block_of[wanted], self._row_of[wanted]
        tables = np.empty((1 if self.exact else 5, len(row_of), len(self.nodes)))
        for number in np.unique(block_of):
            here, block = block_of == number, self._blocks[number]
            arrays = [block.mean] if self.exact else block.arrays
            for table, array in zip(tables, arrays, strict=True):
                table[here] = array[row_of[here]]
        return Moments.of_population(tables[0]) if self.exact else Moments(*tables)

    def reduce_rows(
        self,
        summarise: Callable[[Chunk], T],
        merge: Callable[[T, T], T],
        positions: Sequence[int] | None = None,
    ) -> T:
        """`Rows.reduce` over the screen's rows, with groups numbered as in `groups`.

        With `positions`, stores of rows that hold none of those groups are skipped.
        """
        if not self.has_rows or not self._parts:
            raise InputError(
                "this screen holds summaries only, and the rows are needed here; "
                "pass the rows, or run the experiments with keep_rows=True"
            )
        wanted = np.full(len(self._position), positions is None)
        wanted[list(positions or ())] = True
        summaries = (
            part.rows.reduce(functools.partial(_renumbered, summarise, part.positions), merge)
            for part in self._parts
            if wanted[part.positions].any()
        )
        return functools.reduce(merge, summaries)

    def __add__(self, other: Screen) -> Screen:
        if other.nodes != self.nodes:
            odd = set(self.nodes) ^ set(other.nodes)
            cause = f"only one has {listed(odd)}" if odd else "their nodes are in different orders"
            raise InputError(f"cannot join two screens: {cause}; give both the same nodes")
        if not len(self) or not len(other):
            return self if len(self) else other
        if self.exact != other.exact:
            raise InputError("cannot join exact means with sampled rows; use one kind for both")
        joined = copy.copy(self)
        joined._position = position = self._position.copy()
        places = np.array([position.setdefault(group, len(position)) for group in other._position])
        new = places >= len(self)
        joined._blocks = self._blocks + other._blocks
        joined._block_of = np.append(self._block_of, other._block_of[new] + len(self._blocks))
        joined._row_of = np.append(self._row_of, other._row_of[new])
        if not self.exact and not new.all():
            shared = places[~new]
            joined._block_of[shared] = len(joined._blocks)
            joined._row_of[shared] = np.arange(len(shared))
            joined._blocks.append(self.moments(shared).merged(other.moments(np.flatnonzero(~new))))
        joined.has_rows = self.has_rows and other.has_rows
        moved = [_RowPart(part.rows, places[part.positions]) for part in other._parts]
        joined._parts = self._parts + moved if joined.has_rows else []
        return joined

    def __len__(self) -> int:
        """The number of groups."""
        return len(self._position)

    def __repr__(self) -> str:
        rows = "exact means" if self.exact else f"{self.sizes().sum():,.0f} rows"
        return f"<Screen: {len(self.nodes):,} nodes, {len(self.regimes):,} regimes, {rows}>"


def _renumbered(summarise: Callable[[Chunk], T], positions: np.ndarray, chunk: Chunk) -> T:
    return summarise(Chunk(chunk.values, positions[chunk.groups]))


# The groups that some rows belong to, in rising order, and their summaries.
_Partial = tuple[np.ndarray, Moments]


def _summarise(chunk: Chunk, threads: int) -> _Partial:
    present, groups = np.unique(chunk.groups, return_inverse=True)
    return present, Moments.of_rows(chunk.values, groups, len(present), threads)


def _widened(partial: _Partial, ngroups: int) -> _Partial:
    present, moments = partial
    if len(present) == ngroups:
        return partial
    tables = np.zeros((5, ngroups, moments.mean.shape[1]))
    for table, array in zip(tables, moments.arrays, strict=True):
        table[present] = array
    return np.arange(ngroups), Moments(*tables)


def _merge(left: _Partial, right: _Partial, ngroups: int) -> _Partial:
    everyone, total = _widened(left, ngroups)
    present, moments = right
    seen = total.count[present].any(axis=1)
    merged = total[present[seen]].merged(moments[seen])
    for table, fresh, both in zip(total.arrays, moments.arrays, merged.arrays, strict=True):
        table[present] = fresh
        table[present[seen]] = both
    return everyone, total
