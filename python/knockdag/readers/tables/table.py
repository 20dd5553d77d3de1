"""What the readers need of a table, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knockdag.readers.labels import Names, text_of
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, plain

HEAD_ROWS = 200
BLOCK_BYTES = 1 << 26


class Contents(NamedTuple):
    """A table's rows. `blocks` are dense or CSR matrices, and can be iterated over again."""

    blocks: Iterable[Any]
    nrows: int
    annotations: dict[Node, Any]


class Table(ABC):
    """A table whose columns are known, and whose rows have not been read yet.

    `numeric` are the columns that could be nodes, and `others` can only annotate rows. `head` is
    the first rows of the numeric columns, or None if the format keeps its metadata apart.
    `set_aside` holds the reasons why the format itself counts a numeric column as metadata.
    """

    def __init__(
        self,
        name: str,
        numeric: Iterable[Node],
        others: Iterable[Node] = (),
        head: np.ndarray | None = None,
    ) -> None:
        self.name, self.head = name, head
        self.numeric = [plain(column) for column in numeric]
        self.others = [plain(column) for column in others]
        self.set_aside: dict[Node, str] = {}
        self.other_names: dict[str, Iterable[Any]] = {}  # Of `numeric`, such as gene symbols.
        self.row_index: Any = None  # The pandas index of the rows, if they have one.

    @abstractmethod
    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        """Read these columns as numbers, and those as they are."""

    @cached_property
    def names(self) -> Names:
        return Names([*self.others, *self.numeric])

    def column(self, name: Node, role: str) -> Node:
        """The column that the user means by a name."""
        if (found := self.names.find(text_of(name))) is None:
            hint = self.names.hint(text_of(name))
            raise InputError(f"{self.name} has no column {name!r} for {role}; {hint}")
        return found


def refuse_duplicates(name: str, columns: Iterable[Node], place: str = "columns") -> None:
    seen: dict[Node, int] = {}
    for number, column in enumerate(columns, 1):
        key = text_of(column) if isinstance(column, str) else column
        if seen.setdefault(key, number) != number:
            raise InputError(
                f"{name}: duplicate name {plain(column)!r} in {place} {seen[key]} and {number}; "
                "rename or remove one of them"
            )


def positions_of(wanted: Sequence[Node], among: Sequence[Node]) -> slice | list[int]:
    """Where some columns are; a slice if they are adjacent, since that copies nothing."""
    place = {column: position for position, column in enumerate(among)}
    found = [place[column] for column in wanted]
    adjacent = found and found == list(range(found[0], found[0] + len(found)))
    return slice(found[0], found[-1] + 1) if adjacent else found


def select_columns(block: Any, columns: slice | list[int]) -> Any:
    return block if columns == slice(0, block.shape[1]) else block[:, columns]


@dataclass(frozen=True, eq=False)
class Slices:
    """Some columns of a matrix, in memory or on disk, `step` rows at a time."""

    matrix: Any
    columns: slice | list[int]
    step: int

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, self.matrix.shape[0], self.step):
            yield select_columns(self.matrix[start : start + self.step], self.columns)


def rows_per_block(nrows: int, nbytes: float) -> int:
    return max(int(BLOCK_BYTES * nrows / max(nbytes, 1)), 1)
