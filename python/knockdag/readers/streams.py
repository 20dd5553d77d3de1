"""Visit the rows of tables a chunk at a time, here or on a Dask cluster."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from knockdag.readers.tables.cluster import Partitions
from knockdag.screen import Block, Chunk
from knockdag.screen.rows import dense_floats
from knockdag.support.resources import progress_bar

T = TypeVar("T")

# Fewer values than this are read once and kept; more than the second show a progress bar.
_KEPT_VALUES, _SLOW_VALUES = 1 << 24, 1 << 28


class Stream(NamedTuple):
    """One table's blocks of rows, and each row's group, which is negative to leave it out.

    `columns` are those of the nodes in each block.
    """

    blocks: Iterable[Any]
    groups: np.ndarray
    columns: slice | list[int]

    def chunks(self) -> Iterator[Chunk]:
        for block in self.stored(0):
            for piece in block.in_groups(self.groups):
                yield Chunk(dense_floats(piece.nodes), self.groups[piece.rows])
            del block, piece  # Or they would still be held while the next one is read.

    def stored(self, start: int) -> Iterator[Block]:
        """The blocks as they are, where the table's first row has the number `start`."""
        for values in self.blocks:
            if values.shape[0]:
                yield Block(values, slice(start, start + values.shape[0]), self.columns)
            start += values.shape[0]
            del values


def kept(blocks: Iterable[Any], nvalues: int) -> Iterable[Any]:
    """The same blocks, in memory if they are few."""
    return blocks if nvalues > _KEPT_VALUES or isinstance(blocks, Partitions) else list(blocks)


# Makes the chunks or blocks of a stream, given the number of its first row.
_Visit = Callable[[Stream, int], Iterator[Any]]


def _chunks(stream: Stream, start: int) -> Iterator[Chunk]:
    return stream.chunks()


@dataclass(frozen=True, eq=False)
class StreamedRows:
    """The `Rows` of one or more tables, whose blocks have `width` columns."""

    streams: Sequence[Stream]
    width: int
    progress: bool | None = None

    @functools.cached_property
    def groups(self) -> np.ndarray:
        parts = [stream.groups for stream in self.streams]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        return functools.reduce(merge, self._summaries(_chunks, summarise, merge))

    def reduce_blocks(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return functools.reduce(merge, self._summaries(Stream.stored, summarise, merge))

    def first_block(self) -> Block:
        return next(self.streams[0].stored(0))

    def _summaries(
        self, visit: _Visit, summarise: Callable[[Any], T], merge: Callable[[T, T], T]
    ) -> Iterator[T]:
        starts = np.cumsum([0, *(len(stream.groups) for stream in self.streams)]).tolist()
        for stream, start in zip(self.streams, starts, strict=False):
            if not (stream.groups >= 0).any():
                continue
            if isinstance(stream.blocks, Partitions):
                work = functools.partial(_reduce_partition, visit, summarise, merge, stream.columns)
                yield _reduce_on_cluster(stream.blocks, stream.groups, start, work, merge)
            elif len(stream.groups) * self.width < _SLOW_VALUES:
                yield from map(summarise, visit(stream, start))
            else:
                with progress_bar("summarising", "rows", len(stream.groups), self.progress) as bar:
                    for part in visit(stream, start):
                        yield summarise(part)
                        bar.update(part.values.shape[0])


def _reduce_on_cluster(
    partitions: Partitions,
    groups: np.ndarray,
    start: int,
    work: Callable[[Any, np.ndarray, int], T],
    merge: Callable[[T, T], T],
) -> T:
    import dask

    # Wrapped, so that each is sent once and Dask does not look inside it.
    task, join = dask.delayed(work), dask.delayed(functools.partial(_merge_copy, merge))
    bounds = itertools.pairwise(np.cumsum([0, *partitions.lengths]).tolist())
    tasks = [
        task(block, groups[first:last], start + first)
        for block, (first, last) in zip(partitions.delayed, bounds, strict=True)
        if (groups[first:last] >= 0).any()
    ]
    while len(tasks) > 1:
        pairs = [join(*tasks[first : first + 2]) for first in range(0, len(tasks) - 1, 2)]
        tasks = pairs + tasks[2 * len(pairs) :]
    return copy.deepcopy(tasks[0].compute())


def _reduce_partition(
    visit: _Visit,
    summarise: Callable[[Any], T],
    merge: Callable[[T, T], T],
    columns: slice | list[int],
    block: Any,
    groups: np.ndarray,
    start: int,
) -> T:
    return functools.reduce(merge, map(summarise, visit(Stream([block], groups, columns), start)))


def _merge_copy(merge: Callable[[T, T], T], left: T, right: T) -> T:
    # A task may be run twice, and its inputs may arrive read-only.
    return merge(copy.deepcopy(left), right)
