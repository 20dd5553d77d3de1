"""A screen's rows on another scale, converted whenever they are visited."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from knockdag.screen import Block, Chunk, Screen

T = TypeVar("T")

# Converting makes copies, so chunks are small, but long enough for a matrix product to be quick.
_VALUES, _ROWS = 1 << 20, 4096


@dataclass(frozen=True, eq=False)
class ConvertedRows:
    """`Rows` whose values `convert` makes, as dense nodes, from a piece of a block."""

    screen: Screen
    groups: np.ndarray
    convert: Callable[[Block], np.ndarray]

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        visit = functools.partial(_chunks, self.groups, self.convert, summarise, merge)
        return self.screen.reduce_blocks(visit, merge)

    def reduce_blocks(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        visit = functools.partial(_blocks, self.convert, summarise, merge)
        return self.screen.reduce_blocks(visit, merge)

    def first_block(self) -> Block:
        return _converted(self.convert, next(self.screen.first_block().pieces()))


def _chunks(
    groups: np.ndarray,
    convert: Callable[[Block], np.ndarray],
    summarise: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    block: Block,
) -> T:
    pieces = block.in_groups(groups, max(_VALUES, _ROWS * block.values.shape[1]))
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
