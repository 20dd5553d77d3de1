"""The rows that mechanisms are fitted to, in an order that depends on their content alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from knockdag.learners.recorded.mechanisms.variables import Variable

_FEW_ROWS = 2000  # To see where a noise bends.


class Noise(NamedTuple):
    """A node's residuals over their scale."""

    variable: Variable
    codes: np.ndarray


@dataclass(frozen=True, eq=False)
class Sample:
    """Node k of a sample is column `columns[k]` of the data. Arrays have the rows along them."""

    columns: np.ndarray
    variables: tuple[Variable, ...]
    codes: np.ndarray
    features: np.ndarray
    starts: np.ndarray  # Of each node's features.
    regime: np.ndarray
    targets: tuple[frozenset[int], ...]  # The nodes that each regime targets.
    control: np.ndarray  # The rows in which nothing was targeted.
    targeted: tuple[np.ndarray, ...]  # For each node, the rows in which an experiment set it.
    excluded: tuple[np.ndarray, ...]  # Those, and the rows that lack its value.
    patched: bool  # Whether a node that has values lacks some, and is coded as 0 there.
    log_rates: Mapping[int, np.ndarray] = field(default_factory=dict)  # Behind the counts.
    grades: Mapping[int, np.ndarray] = field(default_factory=dict)  # A score for each category.
    noises: Mapping[int, Noise] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        regime: np.ndarray,
        targets: Sequence[Iterable[int]],
        categorical: np.ndarray,
    ) -> Sample:
        """`values` has a column for each node, and `targets` the columns of each regime."""
        variables = [Variable.of(*pair) for pair in zip(values.T, categorical, strict=True)]
        sets = [sorted(chosen) for chosen in targets]
        names = [_counts(*pair) for pair in zip(variables, values.T, strict=True)]
        column_keys, row_keys = _keys(variables, values, names, sets, regime)
        if tied := [column for column, own in enumerate(names) if len(set(own)) < len(own)]:
            for column in tied:
                own = values[:, column]
                variables[column], names[column] = _untied(variables[column], own, row_keys)
            column_keys, row_keys = _keys(variables, values, names, sets, regime)
        columns, rows = np.argsort(column_keys, kind="stable"), np.argsort(row_keys, kind="stable")
        regime, node_of = regime[rows], np.argsort(columns)
        by_regime = np.split(
            np.argsort(regime, kind="stable"), np.bincount(regime, minlength=len(sets)).cumsum()
        )
        parts: list[list[np.ndarray]] = [[np.empty(0, np.intp)] for _ in columns]
        for chosen, members in zip(sets, by_regime, strict=False):
            for column in chosen:
                parts[column].append(members)
        starts = np.cumsum([0, *(variables[column].width for column in columns)])
        codes = np.empty((len(columns), len(rows)), np.float32)
        features = np.empty((starts[-1], len(rows)), np.float32)
        targeted, excluded = [], []
        for node, column in enumerate(columns):
            own = values[:, column][rows]
            codes[node] = variables[column].code(own)
            features[starts[node] : starts[node + 1]] = variables[column].features(codes[node])
            members = np.unique(np.concatenate(parts[column]))
            targeted.append(members[~np.isnan(own[members])])
            excluded.append(np.union1d(members, np.flatnonzero(np.isnan(own))))
        return cls(
            columns,
            tuple(variables[column] for column in columns),
            codes,
            features,
            starts,
            regime,
            tuple(frozenset(node_of[chosen].tolist()) for chosen in sets),
            np.flatnonzero(np.array([not chosen for chosen in sets])[regime]),
            tuple(targeted),
            tuple(excluded),
            bool((np.isnan(values).any(axis=0) & ~np.isnan(values).all(axis=0)).any()),
        )

    @property
    def nnodes(self) -> int:
        return len(self.variables)

    @property
    def nrows(self) -> int:
        return len(self.regime)

    def without(self, offsets: Sequence[np.ndarray]) -> Sample:
        """The sample less each node's offset in each regime."""
        codes, features = self.codes.copy(), self.features.copy()
        for node, variable in enumerate(self.variables):
            codes[node] -= offsets[node][self.regime]
            block = variable.features(codes[node])
            features[self.starts[node] : self.starts[node + 1]] = block - block.mean(1)[:, None]
        return replace(self, codes=codes, features=features)

    def with_noises(self, noises: Mapping[int, np.ndarray]) -> Sample:
        """The sample with these nodes' residuals, which other nodes may then take as inputs.

        Where an experiment or a gap hid a residual, that of another row stands in.
        """
        found = dict(self.noises)
        for node, residuals in noises.items():
            if len(seen := residuals[self.usual(node)]):
                codes = residuals.astype(np.float32)
                codes[self.excluded[node]] = np.resize(seen, len(self.excluded[node]))
                found[node] = Noise(Variable.of(seen[:_FEW_ROWS], False), codes)
        return replace(self, noises=found)

    def noise_of(self, node: int) -> int:
        """Inputs are numbered with the nodes first, and then their noises."""
        return self.nnodes + node

    def owner(self, number: int) -> int:
        """The node whose value or noise an input is."""
        return number % self.nnodes

    def is_noise(self, number: int) -> bool:
        return number >= self.nnodes

    def variable(self, number: int) -> Variable:
        node = self.owner(number)
        return self.noises[node].variable if self.is_noise(number) else self.variables[node]

    def values(self, inputs: Sequence[int]) -> np.ndarray:
        """A line of codes for each input."""
        return np.array(list(map(self._line, inputs)), np.float32).reshape(-1, self.nrows)

    def _line(self, number: int) -> np.ndarray:
        node = self.owner(number)
        return self.noises[node].codes if self.is_noise(number) else self.codes[node]

    def usual(self, node: int) -> np.ndarray:
        """A mask of the rows in which the node follows its own mechanism."""
        mask = np.ones(self.nrows, bool)
        mask[self.excluded[node]] = False
        return mask

    def block(self, number: int) -> np.ndarray:
        if self.is_noise(number):
            return self.variable(number).features(self._line(number))
        return self.features[self.starts[number] : self.starts[number + 1]]

    def plain(self, inputs: Iterable[int]) -> np.ndarray:
        """The features that hold these inputs' values."""
        blocks = (self.block(n)[: self.variable(n).nplain] for n in inputs)
        return np.vstack([np.empty((0, self.nrows), np.float32), *blocks])


def _counts(variable: Variable, values: np.ndarray) -> np.ndarray:
    """Of each category. It is known by its count, since its own name must not matter."""
    if not variable.categorical:
        return np.empty(0, np.uint64)
    return np.bincount(variable.code(values).astype(np.intp)).astype(np.uint64)


def _untied(
    variable: Variable, values: np.ndarray, row_keys: np.ndarray
) -> tuple[Variable, np.ndarray]:
    """Equally common categories, as a balanced design has, are ranked and known by their rows."""
    ranks, sums = variable.code(values).astype(np.intp), np.zeros(variable.nplaces, np.uint64)
    seen = ~np.isnan(values)
    np.add.at(sums, ranks[seen], row_keys[seen])
    order = np.lexsort((sums, -np.bincount(ranks[seen])))
    # The features' offsets and whitening depend on the counts alone, which stay in their order.
    return replace(variable, levels=variable.levels[order]), sums[order]


def _keys(
    variables: Sequence[Variable],
    values: np.ndarray,
    names: Sequence[np.ndarray],
    sets: Sequence[list[int]],
    regime: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each column, and of each row with its regime."""
    column_keys, row_keys = np.empty(len(variables), np.uint64), np.zeros(len(values), np.uint64)
    for column, variable in enumerate(variables):
        codes = variable.code(values[:, column])
        bits = codes.view(np.uint32).astype(np.uint64)
        keys = mixed(names[column][codes.astype(np.intp)] if variable.categorical else bits)
        column_keys[column] = keys.sum()
        row_keys += mixed(keys + column_keys[column])
    regime_keys = np.array([column_keys[chosen].sum() for chosen in sets], np.uint64)
    return column_keys, mixed(row_keys + regime_keys[regime])


def mixed(keys: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
