"""The experiments done so far: the only state that a learner keeps."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from knockdag.screen.moments import Moments
from knockdag.screen.regime import Group, Regime
from knockdag.screen.rows import Block, Chunk, Rows
from knockdag.screen.samples import Factor, Samples
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.support.resources import require_memory, thread_count

T = TypeVar("T")

_KEPT_SUMMARIES = 1 << 22  # A table of more groups × nodes is made only if all of it is asked for.


class _RowPart(NamedTuple):
    rows: Rows
    positions: np.ndarray  # For each group number that `rows` uses, its place in Screen.groups.
    samples: Samples | None

    def described(self) -> Samples:
        groups = self.rows.groups
        if groups.min(initial=0) < -1 or (self.positions != np.arange(len(self.positions))).any():
            groups = np.append(self.positions, -1)[np.maximum(groups, -1)]
        if self.samples is None:
            return Samples(groups, Factor.empty(len(groups)))
        return dataclasses.replace(self.samples, groups=groups)


class Screen:
    """Regimes with summaries of their rows, and the rows themselves where they were kept.

    A screen never changes: `a + b` is a new one, in which equal groups are merged. A regime may
    target nodes that were not measured; these are `unmeasured`, and can only be sources.

    Values are kept as they were given. `transform` is the one that was asked for, which the
    effects stage applies: None leaves the choice to that stage, and False forbids any. The values
    of a node in `categories` are places among its levels. `run_variance`, if known, is the variance
    of each node between repeated runs of one regime, beyond what their rows explain.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        groups: Sequence[Group] = (),
        moments: Moments | None = None,
        rows: Rows | None = None,
        *,
        samples: Samples | None = None,
        transform: str | Literal[False] | None = None,
        categories: Mapping[Node, tuple[Hashable, ...]] | None = None,
        run_variance: np.ndarray | None = None,
        threads: int | None = None,
    ) -> None:
        """Rows that come without `moments` are summarised when that is first needed."""
        self.transform, self.categories = transform, dict(categories or {})
        self.run_variance, self._threads = run_variance, threads
        self.runs: np.ndarray | None = (
            None  # The effective number of guides or wells of each group.
        )
        self.derived: dict[Hashable, Any] = {}  # What later stages have worked out from it.
        self.index = nodes if isinstance(nodes, NodeIndex) else NodeIndex(nodes)
        self.nodes: tuple[Node, ...] = tuple(self.index)
        self._position = {group: position for position, group in enumerate(groups)}
        shape = (len(self._position), len(self.nodes))
        if moments is None and rows is None:
            moments = Moments(*np.zeros((5, *shape)))
        if moments is not None and moments.mean.shape != shape:
            raise InputError(
                f"the summaries have shape {moments.mean.shape}; give one row for each of the "
                f"{shape[0]} distinct groups and one column for each of the {shape[1]} nodes"
            )
        self.exact = moments is not None and bool(np.isinf(moments.count[:1, :1]).any())
        # Summaries stay in the blocks that they came in, so that adding to a screen copies none.
        self._known = None if moments is None else [moments]
        self._counted = moments is None
        self._block_of = np.zeros(len(groups), dtype=np.intp)
        self._row_of = np.arange(len(groups))
        self._parts = [] if rows is None else [_RowPart(rows, self._row_of, samples)]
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
        return cls(index, groups, _moments_of(rows, np.arange(len(groups)), index, threads), rows)

    @property
    def _blocks(self) -> list[Moments]:
        if self._known is None:
            self._known = [
                _moments_of(self._parts[0].rows, self._row_of, self.index, self._threads)
            ]
        return self._known

    @functools.cached_property
    def samples(self) -> Samples:
        """The group, guide and covariates of each row, in the order of `reduce_blocks`."""
        parts = [part.described() for part in self._row_parts()]
        return parts[0] if len(parts) == 1 else Samples.joined(parts)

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

    def batch_of_rows(self) -> Factor:
        """The batch of each row; any, for a row that was left out."""
        place = {batch: position for position, batch in enumerate(self.batches)}
        of_group = np.array([place[group.batch] for group in self._position])
        return Factor(of_group[self.samples.groups], tuple(place))

    def position(self, group: Group) -> int | None:
        """The group's place in `groups`, or None if the screen lacks it."""
        return self._position.get(group)

    def sizes(self) -> np.ndarray:
        """The number of rows in each group; from summaries, that of its most complete variable."""
        if self._counted:
            groups = self.samples.groups
            return np.bincount(groups[groups >= 0], minlength=len(self)).astype(float)
        sizes = np.zeros(len(self._position))
        for number, block in enumerate(self._blocks):
            here = self._block_of == number
            counts = block.count[:, :1] if self.exact else block.count
            sizes[here] = counts.max(axis=1, initial=0)[self._row_of[here]]
        return sizes

    def moments(self, positions: Sequence[int] | np.ndarray | None = None) -> Moments:
        """The summaries of the groups at these places in `groups`; by default, of all."""
        large = len(self) * len(self.nodes) > _KEPT_SUMMARIES
        if self._known is None and positions is not None and large:
            some, order = np.unique(np.asarray(positions, dtype=np.intp), return_inverse=True)
            places = np.full(len(self), -1)
            places[some] = np.arange(len(some))
            return _moments_of(self._parts[0].rows, places, self.index, self._threads)[order]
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
        parts = self._row_parts()
        wanted = np.full(len(self._position), positions is None)
        wanted[list(positions or ())] = True
        summaries = (
            part.rows.reduce(functools.partial(_renumbered, summarise, part.positions), merge)
            for part in parts
            if wanted[part.positions].any()
        )
        return functools.reduce(merge, summaries)

    def reduce_blocks(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """`Rows.reduce_blocks` over the screen's rows, numbered as in `samples`."""
        parts = self._row_parts()
        offsets = np.cumsum([0, *(len(part.rows.groups) for part in parts)]).tolist()
        summaries = (
            part.rows.reduce_blocks(functools.partial(_shifted, summarise, offset), merge)
            if len(parts) == 1
            else part.rows.reduce_blocks(functools.partial(_narrowed, summarise, offset), merge)
            for part, offset in zip(parts, offsets, strict=False)
        )
        return functools.reduce(merge, summaries)

    def first_block(self) -> Block:
        """The first block that `reduce_blocks` visits."""
        parts = self._row_parts()
        block = parts[0].rows.first_block()
        return block if len(parts) == 1 else _narrowed(lambda same: same, 0, block)

    def _row_parts(self) -> list[_RowPart]:
        if not self.has_rows or not self._parts:
            raise InputError(
                "this screen holds summaries only, and the rows are needed here; "
                "pass the rows, or run the experiments with keep_rows=True"
            )
        return self._parts

    def __add__(self, other: Screen) -> Screen:
        if other.nodes != self.nodes:
            odd = set(self.nodes) ^ set(other.nodes)
            cause = f"only one has {listed(odd)}" if odd else "their nodes are in different orders"
            raise InputError(f"cannot join two screens: {cause}; give both the same nodes")
        if not len(self) or not len(other):
            return self if len(self) else other
        if self.exact != other.exact:
            raise InputError("cannot join exact means with sampled rows; use one kind for both")
        if (self.transform or None) != (other.transform or None):
            raise InputError(
                f"cannot join screens whose transforms are {self.transform!r} and "
                f"{other.transform!r}; read both with the same transform="
            )
        if self.categories and other.categories and self.categories != other.categories:
            raise InputError("cannot join screens whose categories differ; read them as one list")
        joined = copy.copy(self)
        vars(joined).pop("samples", None)
        joined.runs = None
        joined.categories, joined._counted = self.categories or other.categories, False
        joined._position = position = self._position.copy()
        places = np.array([position.setdefault(group, len(position)) for group in other._position])
        new = places >= len(self)
        joined._known = self._blocks + other._blocks
        joined._block_of = np.append(self._block_of, other._block_of[new] + len(self._blocks))
        joined._row_of = np.append(self._row_of, other._row_of[new])
        if not self.exact and not new.all():
            shared = places[~new]
            joined._block_of[shared] = len(joined._blocks)
            joined._row_of[shared] = np.arange(len(shared))
            joined._blocks.append(self.moments(shared).merged(other.moments(np.flatnonzero(~new))))
        joined.has_rows = self.has_rows and other.has_rows
        moved = [part._replace(positions=places[part.positions]) for part in other._parts]
        joined._parts = self._parts + moved if joined.has_rows else []
        return joined

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"derived": {}}

    def __len__(self) -> int:
        """The number of groups."""
        return len(self._position)

    def __repr__(self) -> str:
        rows = "exact means" if self.exact else f"{self.sizes().sum():,.0f} rows"
        return f"<Screen: {len(self.nodes):,} nodes, {len(self.regimes):,} regimes, {rows}>"


def _renumbered(summarise: Callable[[Chunk], T], positions: np.ndarray, chunk: Chunk) -> T:
    return summarise(Chunk(chunk.values, positions[chunk.groups]))


def _shifted(summarise: Callable[[Block], T], offset: int, block: Block) -> T:
    return summarise(block.shifted(offset))


def _narrowed(summarise: Callable[[Block], T], offset: int, block: Block) -> T:
    """Screens that were joined have only their nodes in common."""
    values = block.nodes
    return summarise(Block(values, block.rows, slice(0, values.shape[1])).shifted(offset))


def _moments_of(rows: Rows, places: np.ndarray, index: NodeIndex, threads: int | None) -> Moments:
    """Summaries in which group g stands at `places[g]`, or nowhere if that is negative."""
    ngroups = int(places.max(initial=-1)) + 1
    require_memory(
        3 * 5 * 8 * ngroups * len(index),
        f"summarising {ngroups:,} groups of rows on {len(index):,} variables",
        "choose fewer with variables=, and check that targets= and batch= are no identifiers",
    )
    summarise = functools.partial(_summarise, places, tuple(index), thread_count(threads))
    return _widened(rows.reduce(summarise, functools.partial(_merge, ngroups=ngroups)), ngroups)[1]


# The groups that some rows belong to, in rising order, and their summaries.
_Partial = tuple[np.ndarray, Moments]


def _summarise(places: np.ndarray, nodes: Sequence[Node], threads: int, chunk: Chunk) -> _Partial:
    values, groups = chunk.values, places[chunk.groups]
    if (groups < 0).any():
        values, groups = values[groups >= 0], groups[groups >= 0]
    present, groups = np.unique(groups, return_inverse=True)
    return present, Moments.of_rows(values, groups, len(present), threads, nodes)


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
