"""Visit the rows of tables a chunk at a time, here or on a Dask cluster."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from knockdag.readers.tables.cluster import Partitions
from knockdag.readers.transforms import Preparation
from knockdag.screen import Chunk, rows
from knockdag.support.resources import progress_bar

T = TypeVar("T")

# Fewer values than this are converted once and kept; more than the second show a progress bar.
_KEPT_VALUES, _SLOW_VALUES = 1 << 24, 1 << 28


class Stream(NamedTuple):
    """One table's blocks of rows, and each row's group, which is negative to leave it out."""

    blocks: Iterable[Any]
    groups: np.ndarray
    prepare: Preparation

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        for block in self.blocks:
            groups = self.groups[start : start + block.shape[0]]
            start += len(groups)
            step = max(rows.CHUNK_VALUES // max(block.shape[1], 1), 1)
            order = _visiting_order(groups, step)
            for first in range(0, len(groups if order is None else order), step):
                wanted = (
                    slice(first, first + step) if order is None else order[first : first + step]
                )
                yield Chunk(self.prepare(block[wanted]), groups[wanted])
            del block  # Or it would still be held while the next one is read.

    def kept(self) -> Stream:
        """The same rows, converted once if they are few and converting them takes work."""
        nodes = self.prepare.nodes
        is_ready = (
            isinstance(self.blocks, list)
            and self.prepare.transform is None
            and all(
                isinstance(block, np.ndarray) and block.flags.c_contiguous for block in self.blocks
            )
        )
        too_many = len(self.groups) * len(nodes) > _KEPT_VALUES
        if is_ready or too_many or isinstance(self.blocks, Partitions):
            return self
        chunks = list(self.chunks())
        groups = np.concatenate([chunk.groups for chunk in chunks])
        unchanged = Preparation(self.prepare.source, nodes, slice(0, len(nodes)))
        return Stream([chunk.values for chunk in chunks], groups, unchanged)


def _visiting_order(groups: np.ndarray, step: int) -> np.ndarray | None:
    """The rows to visit, or None for all as they lie.

    Mixed rows are sorted by group, or else every chunk would have every group's summary to merge.
    """
    kept = np.flatnonzero(groups >= 0)
    if len(kept) > step and np.count_nonzero(np.diff(groups)) > 4 * (groups.max() + 1):
        return kept[np.argsort(groups[kept], kind="stable")]
    return None if len(kept) == len(groups) else kept


@dataclass(frozen=True, eq=False)
class StreamedRows:
    """The `Rows` of one or more tables, each of which has at least one row in a group."""

    streams: Sequence[Stream]
    progress: bool | None = None

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        return functools.reduce(merge, self._summaries(summarise, merge))

    def _summaries(
        self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> Iterator[T]:
        for stream in self.streams:
            if isinstance(stream.blocks, Partitions):
                yield _reduce_on_cluster(stream.blocks, stream, summarise, merge)
            elif len(stream.groups) * len(stream.prepare.nodes) < _SLOW_VALUES:
                yield from map(summarise, stream.chunks())
            else:
                total = int(np.count_nonzero(stream.groups >= 0))
                with progress_bar("summarising", "rows", total, self.progress) as bar:
                    for chunk in stream.chunks():
                        yield summarise(chunk)
                        bar.update(len(chunk.groups))


def map_blocks(function: Callable[[Any], T], blocks: Iterable[Any]) -> Iterator[T]:
    """Apply a function to each block where that block lives; to the rest only after the first."""
    if not isinstance(blocks, Partitions):
        yield from map(function, blocks)
        return
    import dask

    for parts in (blocks.delayed[:1], blocks.delayed[1:]):
        yield from dask.compute(*map(dask.delayed(function), parts))


def _reduce_on_cluster(
    partitions: Partitions,
    stream: Stream,
    summarise: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
) -> T:
    import dask

    # Wrapped, so that each is sent once and Dask does not look inside it.
    work = dask.delayed(functools.partial(_reduce_partition, stream.prepare, summarise, merge))
    join = dask.delayed(functools.partial(_merge_copy, merge))
    groups = np.split(stream.groups, np.cumsum(partitions.lengths)[:-1])
    tasks = [
        work(block, mine)
        for block, mine in zip(partitions.delayed, groups, strict=True)
        if (mine >= 0).any()
    ]
    while len(tasks) > 1:
        pairs = [join(*tasks[first : first + 2]) for first in range(0, len(tasks) - 1, 2)]
        tasks = pairs + tasks[2 * len(pairs) :]
    return copy.deepcopy(tasks[0].compute())


def _reduce_partition(
    prepare: Preparation,
    summarise: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    block: Any,
    groups: np.ndarray,
) -> T:
    return functools.reduce(merge, map(summarise, Stream([block], groups, prepare).chunks()))


def _merge_copy(merge: Callable[[T, T], T], left: T, right: T) -> T:
    # A task may be run twice, and its inputs may arrive read-only.
    return merge(copy.deepcopy(left), right)
