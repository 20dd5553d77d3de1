"""What is known of each row besides its values: its guide, its covariates, a possible batch."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed


class Factor(NamedTuple):
    """A category for each row, as its place in `levels`. The level None is an empty cell."""

    codes: np.ndarray
    levels: tuple[Hashable, ...]

    @classmethod
    def joined(cls, parts: Sequence[Factor]) -> Factor:
        """The rows of all the parts, with levels in an order that does not depend on the rows."""
        levels = sorted({level for part in parts for level in part.levels}, key=repr)
        if len(levels) == 1:
            return cls.empty(sum(len(part.codes) for part in parts))._replace(levels=tuple(levels))
        place = {level: position for position, level in enumerate(levels)}
        codes = [np.array([place[level] for level in part.levels])[part.codes] for part in parts]
        return cls(np.concatenate(codes), tuple(levels))

    @classmethod
    def empty(cls, nrows: int) -> Factor:
        return cls(np.broadcast_to(np.intp(0), nrows), (None,))


# Numbers, with NaN for a missing one, or categories.
Covariate: TypeAlias = np.ndarray | Factor


@dataclass(frozen=True, eq=False)
class Samples:
    """An entry for each row that was given, in the order of the data.

    `groups` is a row's place in `Screen.groups`, or -1 if it was left out. `possible_batches` are
    columns that are named like a batch, and that nobody declared to be one.
    """

    groups: np.ndarray
    guides: Factor
    covariates: Mapping[Node, Covariate] = field(default_factory=dict)
    possible_batches: Mapping[Node, Factor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.groups)

    @classmethod
    def joined(cls, parts: Sequence[Samples]) -> Samples:
        first = parts[0]
        for part in parts:
            if odd := first.covariates.keys() ^ part.covariates.keys():
                raise InputError(
                    f"only some of the rows have the covariates {listed(odd)}; give them for all"
                )
        shared = [n for n in first.possible_batches if all(n in p.possible_batches for p in parts)]
        return cls(
            np.concatenate([part.groups for part in parts]),
            Factor.joined([part.guides for part in parts]),
            {name: _joined(name, [p.covariates[name] for p in parts]) for name in first.covariates},
            {name: Factor.joined([p.possible_batches[name] for p in parts]) for name in shared},
        )


def _joined(name: Node, parts: Sequence[Covariate]) -> Covariate:
    factors = [part for part in parts if isinstance(part, Factor)]
    if len(factors) == len(parts):
        return Factor.joined(factors)
    if factors:
        raise InputError(
            f"the covariate {name!r} is a number in some tables and text in others; use one kind"
        )
    return np.concatenate([part for part in parts if isinstance(part, np.ndarray)])
