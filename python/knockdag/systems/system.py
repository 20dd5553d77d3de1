"""What a learner needs of anything that it experiments on."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from numbers import Real
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from knockdag.screen import Regime
from knockdag.support.checks import MOST_LEVELS, InputError
from knockdag.support.labels import Node, NodeIndex, listed, plain

# For each target, a value or one of causaldag's interventions.
Do: TypeAlias = Mapping[Node, Any]
Level: TypeAlias = float | str
Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None

# There is one global generator, so there is one lock on it.
_GLOBAL_GENERATOR = threading.RLock()


class System(ABC):
    """Something that gives rows under interventions.

    A system that `is_linear` also has its population means, as `means_of(regimes, *, threads)`.
    `levels` lists those of the nodes that are known to be discrete. The column of a node whose
    levels are text holds places among them.
    """

    index: NodeIndex
    nodes: tuple[Node, ...]
    levels: Mapping[Node, tuple[Level, ...]] = MappingProxyType({})
    repeats_exactly = False  # Whether runs of one regime are known to differ by their rows alone.

    def __init__(self, index: NodeIndex) -> None:
        if not index:
            raise InputError("the system has no nodes; give it at least one")
        self.index, self.nodes = index, tuple(index)

    @abstractmethod
    def sample(self, nsamples: int, do: Do | None = None, *, seed: Seed = None) -> np.ndarray:
        """`nsamples` rows with the nodes in `do` intervened on, one column for each node."""

    def draw(self, nsamples: int, do: Do | None = None, *, seed: Seed = None) -> Any:
        """The part of `sample` that may run in another process; `encoded` is the rest."""
        return self.sample(nsamples, do, seed=seed)

    def encoded(self, drawn: Any) -> np.ndarray:
        return drawn

    def expect(self, categories: Mapping[Node, Sequence[Any]]) -> None:
        """Number text levels as earlier rows did, or refuse to if the system has its own order."""
        for node, levels in categories.items():
            if tuple(levels) != self.categories.get(node):
                raise InputError(
                    f"the screen's levels of {node!r} are {listed(levels)} and the system's are "
                    f"{listed(self.levels.get(node, ())) or 'numbers'}; give both the same ones"
                )

    @property
    def is_linear(self) -> bool:
        return hasattr(self, "means_of")

    @property
    def categories(self) -> dict[Node, tuple[Level, ...]]:
        """The levels that are text."""
        return {node: levels for node, levels in self.levels.items() if is_text(levels)}

    def level_values(self) -> dict[int, Sequence[Any]]:
        """For the place of each node in `levels`, the numbers that its column may hold."""
        return {
            self.index[node]: range(len(levels)) if is_text(levels) else levels
            for node, levels in self.levels.items()
        }


def is_text(levels: Sequence[object]) -> bool:
    return isinstance(levels[0], str)


def checked_levels(node: Node, levels: object) -> tuple[Level, ...]:
    if isinstance(levels, str | Mapping) or not isinstance(levels, Collection) or not len(levels):
        raise InputError(f"the levels of {node!r} are {levels!r:.60}; give a list of them")
    given: list[Any] = [plain(level) for level in levels]
    numbers = all(isinstance(level, Real) and math.isfinite(level) for level in given)
    if not numbers and not all(isinstance(level, str) for level in given):
        raise InputError(
            f"the levels of {node!r} are {listed(given)}; give only finite numbers or only text"
        )
    if len(set(given)) < len(given) or len(given) > MOST_LEVELS:
        raise InputError(
            f"the levels of {node!r} are {listed(given)}; give each once, and at most {MOST_LEVELS}"
        )
    return tuple(sorted(given) if isinstance(levels, Set) else given)


def settings_of(do: Do | None) -> dict[Node, Any]:
    if isinstance(do, Regime):
        return do.to_dict()
    if do is not None and not isinstance(do, dict | Mapping):
        raise InputError(f"do is {do!r}; give a dict from each target to its value")
    return dict(do or {})


def experiment_name(do: Do) -> str:
    settings = ", ".join(
        f"{node}={'[...]' if isinstance(to, np.ndarray) else to}" for node, to in do.items()
    )
    return f"the experiment do({settings})" if do else "the control experiment"


def require_finite(rows: np.ndarray, nodes: Sequence[Node], do: Do) -> None:
    if not (finite := np.isfinite(rows)).all():
        bad = itertools.compress(nodes, ~finite.all(axis=0))
        raise InputError(
            f"{experiment_name(do)} gave NaN or infinity for {listed(bad)}; "
            "every value must be a finite number"
        )


def column_of(values: Any, nsamples: int, node: Node, do: Do) -> np.ndarray:
    """A user's values for one node, as a number for each row; NaN where they are masked."""
    column = np.asarray(values)
    if column.dtype.kind not in "biuf" or column.size != nsamples or column.squeeze().ndim > 1:
        raise InputError(
            f"in {experiment_name(do)}, {node!r} got {column.dtype} values of shape "
            f"{column.shape}; give one number for each of the {nsamples} rows"
        )
    column, masked = column.astype(np.float64).ravel(), np.ma.getmaskarray(values).ravel()
    require_finite(np.where(masked, 0, column)[:, None], [node], do)
    return np.where(masked, np.nan, column)


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed is {seed!r}; give a whole number, at least 0, or None") from error


def seed_word(seed: Seed) -> int:
    """The seed as 64 bits. The usual case makes no generator, which costs more than few rows."""
    if isinstance(seed, int | np.integer) and 0 <= seed < 1 << 64:
        return int(seed)
    return int(generator(seed).integers(1 << 64, dtype=np.uint64))


@contextlib.contextmanager
def global_generators_seeded(word: int) -> Iterator[None]:
    """Seed numpy's and Python's global generators for users' code, and then put them back."""
    with _GLOBAL_GENERATOR:
        numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
        np.random.seed([word >> 32, word & 0xFFFFFFFF])
        random.seed(f"knockdag {word}")  # The same number would give both the same stream.
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)
