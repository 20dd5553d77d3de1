"""A user's function as a system."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from knockdag.support.checks import MOST_LEVELS, InputError, whole_number
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.systems.system import (
    Do,
    Seed,
    System,
    experiment_name,
    is_text,
    require_finite,
    seed_word,
    settings_of,
)


class _Answer(NamedTuple):
    """A column of text holds places among the words that this answer has for it."""

    do: Do
    rows: np.ndarray
    words: dict[int, list[str]]
    booleans: list[int]
    typed: bool  # Each column had a type of its own, so digits in one of text are text.


class FunctionSystem(System):
    """A function `(do, nsamples) -> rows`, whose answers are checked.

    Text levels are numbered in the order in which the answers bring them.
    """

    def __init__(self, function: Callable[..., Any], nodes: Iterable[Node]) -> None:
        super().__init__(NodeIndex.of_columns(nodes))
        self._function, self._answered = function, False
        try:
            self._takes_seed = "seed" in inspect.signature(function).parameters
        except ValueError:  # A compiled function need not have a signature.
            self._takes_seed = False

    def sample(self, nsamples: int, do: Do | None = None, *, seed: Seed = None) -> np.ndarray:
        return self.encoded(self.draw(nsamples, do, seed=seed))

    def expect(self, categories: Mapping[Node, Sequence[Any]]) -> None:
        self.levels = {**{node: tuple(some) for node, some in categories.items()}, **self.levels}
        super().expect(categories)

    def draw(self, nsamples: int, do: Do | None = None, *, seed: Seed = None) -> _Answer:
        nsamples = whole_number("nsamples", nsamples, 1)
        do = {self.nodes[self.index[node]]: setting for node, setting in settings_of(do).items()}
        word = seed_word(seed)
        options = {"seed": (word ^ word >> 32) & 0xFFFFFFFF} if self._takes_seed else {}
        answer, shape = self._function(dict(do), nsamples, **options), (nsamples, len(self.nodes))
        try:
            table = self._in_node_order(answer, do)
            typed = isinstance(table, list)
            found = _shape_of(table)
            if found != shape:
                raise InputError(
                    f"{experiment_name(do)} returned shape {found}; return shape {shape}, one "
                    "row for each sample and one column for each node"
                )
            if not typed and table.dtype.kind in "iuf":
                # A copy, since the function may fill the same array next time.
                return _Answer(do, np.ma.filled(table.astype(np.float64), np.nan), {}, [], typed)
            drawn = _Answer(do, np.empty(shape), {}, [], typed)
            for place, column in enumerate(table if typed else table.T):
                _read_column(column, place, drawn)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{experiment_name(do)} returned a {type(answer).__name__} that is not a table of "
                "real numbers or text; return one row for each sample and one column for each node"
            ) from error
        return drawn

    def encoded(self, drawn: _Answer) -> np.ndarray:
        rows, levels = drawn.rows, dict(self.levels)
        require_finite(rows, self.nodes, drawn.do)
        for place in () if self._answered else drawn.booleans:
            levels.setdefault(self.nodes[place], (False, True))
        for node, known in levels.items():
            if is_text(known) and self.index[node] not in drawn.words:
                raise InputError(
                    f"{experiment_name(drawn.do)} returned numbers for {node!r}, whose levels are "
                    f"{listed(known)}; return one of those in each row"
                )
        for place, words in drawn.words.items():
            node, codes = self.nodes[place], rows[:, place].astype(int)
            known = levels.get(node, ())
            first = not known and not self._answered
            numbers = None if known and is_text(known) else _numbers(words)
            if numbers is not None and not (first and drawn.typed and 2 * len(words) < len(rows)):
                rows[:, place] = numbers[codes]
                continue
            if not first and not (known and is_text(known)):
                raise InputError(
                    f"{experiment_name(drawn.do)} returned {listed(words)} for {node!r}, which "
                    "was a number before; return the same kind of value each time"
                )
            levels[node] = known = tuple(dict.fromkeys([*known, *words]))
            if len(known) > MOST_LEVELS:
                raise InputError(
                    f"{node!r} has over {MOST_LEVELS} levels of text, such as {listed(known, 3)}; "
                    "return numbers or fewer levels, or leave it out of nodes"
                )
            rows[:, place] = np.array([known.index(word) for word in words])[codes]
        if drawn.words:
            require_finite(rows, self.nodes, drawn.do)
        self.levels, self._answered = levels, True
        return rows

    def _in_node_order(self, answer: Any, do: Do) -> Any:
        """A list of columns if they have names, and otherwise an array."""
        if answer is None:
            raise TypeError
        if not isinstance(answer, Mapping) and not hasattr(answer, "columns"):
            return answer if type(answer) is np.ndarray else np.ma.asarray(answer)
        names = list(answer if isinstance(answer, Mapping) else answer.columns)
        missing = self.index.keys() - set(names)
        unnamed = names == list(range(len(self.nodes))) and not isinstance(answer, Mapping)
        if missing and not unnamed:
            raise InputError(
                f"{experiment_name(do)} returned no column for "
                f"{listed(sorted(missing, key=str))}; name a column after each node"
            )
        columns = (answer[name] for name in (names if missing else self.nodes))
        return [np.ravel(each if np.ma.isMA(each) else np.asarray(each)) for each in columns]


def _shape_of(table: Any) -> tuple[int, ...]:
    if not isinstance(table, list):
        return table.shape
    if len(set(map(len, table))) > 1:
        raise ValueError
    return len(table[0]), len(table)


def _read_column(column: np.ndarray, place: int, drawn: _Answer) -> None:
    missing, column = np.ma.getmaskarray(column), np.ma.getdata(column)
    if column.dtype.kind == "O":
        missing = missing | [not isinstance(x, str | Real | np.bool_) or x != x for x in column]
        column = np.array(np.where(missing, 0, column).tolist())
    if column.dtype.kind in "UST":
        words, column = np.unique(column.astype(str), return_inverse=True)
        drawn.words[place] = words.tolist()
    elif column.dtype.kind == "b":
        drawn.booleans.append(place)
    elif column.dtype.kind not in "iuf":
        raise TypeError
    drawn.rows[:, place] = np.where(missing, np.nan, column)


def _numbers(words: list[str]) -> np.ndarray | None:
    try:
        return np.array(words, dtype=float)
    except ValueError:
        return None
