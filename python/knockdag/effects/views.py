"""A screen's rows on another scale, converted whenever they are visited."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse

from knockdag.screen import Block, Chunk, Screen
from knockdag.screen.rows import rows_in_chunk

T = TypeVar("T")

# Converting makes copies, so chunks are small, but long enough for a matrix product to be quick.
_VALUES, _ROWS = 1 << 19, 4096


@dataclass(frozen=True, eq=False)
class ConvertedRows:
    """`Rows` whose values `convert` makes, as dense nodes, from a piece of a block.

    With a `width`, which is that of the values, chunks are for matrix products: they are as long
    as that width allows, and are not sorted by group.
    """

    screen: Screen
    groups: np.ndarray
    convert: Callable[[Block], np.ndarray]
    width: int | None = None

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        visit = functools.partial(_chunks, self.groups, self.convert, self.width, summarise, merge)
        return self.screen.reduce_blocks(visit, merge)

    def reduce_blocks(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        visit = functools.partial(_blocks, self.convert, summarise, merge)
        return self.screen.reduce_blocks(visit, merge)

    def first_block(self) -> Block:
        return _converted(self.convert, next(self.screen.first_block().pieces()))


def _chunks(
    groups: np.ndarray,
    convert: Callable[[Block], np.ndarray],
    width: int | None,
    summarise: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    block: Block,
) -> T:
    # A piece of dense rows may itself be a copy.
    widest = width if width and sparse.issparse(block.values) else block.values.shape[1]
    nrows = min(max(_VALUES // widest, _ROWS), rows_in_chunk(widest))
    pieces = block.in_groups(groups, nrows, ordered=width is None)
    chunks = (Chunk(convert(piece), groups[piece.rows]) for piece in pieces)
    return functools.reduce(merge, map(summarise, chunks))


def _converted(convert: Callable[[Block], np.ndarray], piece: Block) -> Block:
    values = convert(piece)
    return Block(values, piece.rows, slice(0, values.shape[1]))


def _blocks(
    convert: Callable[[Block], np.ndarray],
    summarise: Callable[[Block], T],
    merge: Callable[[T, T], T],
    block: Block,
) -> T:
    return functools.reduce(merge, (summarise(_converted(convert, p)) for p in block.pieces()))
