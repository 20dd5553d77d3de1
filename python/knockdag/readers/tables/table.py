"""What the readers need of a table, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knockdag.readers.labels import Names, fold, text_of
from knockdag.screen.rows import dense_floats
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed, plain
from knockdag.support.resources import require_memory

HEAD_ROWS = 200
BLOCK_BYTES = 1 << 26
INDEX = "__index__"  # The annotation that holds the rows' names.
SAVED_INDEX = ("Unnamed: 0", "__index_level_0__")  # What pandas makes of an index without a name.


class Contents(NamedTuple):
    """A table's rows. `blocks` are dense or CSR matrices, and can be iterated over again."""

    blocks: Iterable[Any]
    nrows: int
    annotations: dict[Node, Any]


class Table(ABC):
    """A table whose columns are known, and whose rows have not been read yet.

    Each of `columns` is `numeric` or `text`, and could be a node. Those `apart` only describe the
    rows. `others` are the last two kinds together. `head` is the first rows of the numeric
    columns, or None if the format keeps all its metadata apart.
    """

    def __init__(
        self,
        name: str,
        columns: Iterable[Node],
        text: Collection[Node] = (),
        apart: Iterable[Node] = (),
        head: np.ndarray | None = None,
    ) -> None:
        self.name, self.head = name, head
        self.columns, text = list(map(plain, columns)), set(text)
        self.numeric = [column for column in self.columns if column not in text]
        self.text = [column for column in self.columns if column in text]
        self.others = [*self.text, *map(plain, apart)]
        self.index: Node = next((key for key in SAVED_INDEX if key in self.columns), None)
        self.set_aside: dict[Node, str] = {}  # Why the format counts a column as metadata.
        self.repeated: dict[Node, list[Node]] = {}  # The columns that shared each name.
        self.calls: Node = None  # The column of labels, if the format has a place for it.
        self.library: dict[str, str] = {}  # The target of each guide in `calls`.
        self.notes: list[str] = []

    @abstractmethod
    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        """Read these columns as numbers, and those as they are, in one pass."""

    @property
    def renamed(self) -> dict[str, Iterable[Any]]:
        """Other names for the variables, such as gene symbols, under the name of their column."""
        return {}

    def named_by(self, column: str) -> Table:
        """The same table, with those other names."""
        return self

    def whole(
        self, variables: Sequence[Node], annotations: Sequence[Node] = ()
    ) -> tuple[np.ndarray, dict[Node, Any]]:
        """What `load` reads, with the numbers in one matrix, stored by columns."""
        blocks, nrows, cells = self.load(variables, annotations)
        nbytes = 8 * nrows * len(variables)
        require_memory(
            nbytes + 5 * min(nbytes, BLOCK_BYTES), f"loading {self.name}", "give it as .h5ad"
        )
        values, start = np.empty((nrows, len(variables)), order="F"), 0
        for block in blocks:
            values[start : start + block.shape[0]] = dense_floats(block)
            start += block.shape[0]
        return values, cells

    @cached_property
    def names(self) -> Names:
        return Names([*self.others, *self.numeric])

    def column(self, name: Node, purpose: str) -> Node:
        """The column that the user means by a name."""
        if (found := self.names.find(text_of(name))) is None:
            self.refuse_repeated(name)
            hint = self.names.hint(text_of(name))
            if purpose == "the targets" and not hint.endswith("?"):
                known = f"use one of {listed(self.others)}, or " * bool(self.others)
                hint = f"{known}give the sample sheet or the guides' calls that hold it as design="
            raise InputError(f"{self.name} has no column {name!r} for {purpose}; {hint}")
        return found

    def key_columns(self, named: Iterable[Node] = ()) -> list[Node]:
        """What may name the rows: the index, the `others`, and the columns with these names."""
        wanted = set(map(fold, named)) - {""}
        numeric = [name for name in self.numeric if fold(name) in wanted] if wanted else []
        names = dict.fromkeys([self.index, *self.others, *numeric])
        return [name for name in names if name is not None]

    def refuse_repeated(self, name: Node, left_out: Collection[Node] = ()) -> None:
        """Stop if a name stands for several columns, beside those that are left out."""
        columns = [column for column in self.repeated.get(name, ()) if column not in left_out]
        if len(columns) > 1:
            raise InputError(
                f"{self.name}: the duplicate name {name!r} stands for {len(columns)} columns, here "
                f"called {' and '.join(map(repr, columns))}; choose with variables= or exclude=, "
                "and for a target with aliases="
            )


def told_apart(
    names: Iterable[Node], identifiers: Sequence[Node] = ()
) -> tuple[list[Node], dict[Node, list[Node]]]:
    """Distinct names, and those that stand for each repeated one.

    A repeated name gives way to its identifier, or else A, A becomes A, A.1 as in pandas.
    """
    distinct = list(map(plain, names))
    places: dict[Node, list[int]] = {}
    for place, name in enumerate(distinct):
        places.setdefault(text_of(name) if isinstance(name, str) else name, []).append(place)
    repeated = {name: found for name, found in places.items() if len(found) > 1}
    taken = set(distinct)
    for name, found in repeated.items():
        for number, place in enumerate(found):
            if len(identifiers) and identifiers[place] not in taken:
                distinct[place] = identifiers[place]
            elif number:
                free = (f"{name}.{k}" for k in range(number, number + len(taken) + 1))
                distinct[place] = next(new for new in free if new not in taken)
            taken.add(distinct[place])
    return distinct, {name: [distinct[k] for k in found] for name, found in repeated.items()}


def positions_of(wanted: Sequence[Node], among: Sequence[Node]) -> slice | list[int]:
    """Where some columns are; a slice if they are adjacent, since that copies nothing."""
    place = {column: position for position, column in enumerate(among)}
    found = [place[column] for column in wanted]
    adjacent = found and found == list(range(found[0], found[0] + len(found)))
    return slice(found[0], found[-1] + 1) if adjacent else found


def select_columns(block: Any, columns: slice | list[int]) -> Any:
    """Some columns of any block, as a CSR matrix or an array with NaN for what is masked."""
    if hasattr(block, "tocsr"):
        block = block.tocsr()
    elif np.ma.isMaskedArray(block):
        block = np.ma.filled(block.astype(np.float64), np.nan)
    else:
        block = np.asarray(block)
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
