"""What was done to a system: which nodes were set, to what, and in which batch."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from knockdag.support.labels import Node

# A value, a name that tells two interventions on one node apart, or None if neither is known.
Setting: TypeAlias = float | str | None


class Regime(Mapping[Node, Setting]):
    """An immutable mapping from each targeted node to its setting; empty for the control.

    >>> Regime({"a": 0.0, "b": 0.0}).without("b") == Regime({"a": 0.0})
    True
    >>> Regime(["b", "a"])
    do(a, b)
    """

    __slots__ = ("_hash", "_settings")

    def __init__(self, settings: Mapping[Node, Setting] | Iterable[Node] = ()) -> None:
        if isinstance(settings, str):
            settings = [settings]
        self._settings: dict[Node, Setting] = (
            dict(settings) if isinstance(settings, dict | Mapping) else dict.fromkeys(settings)
        )
        self._hash = hash(frozenset(self._settings.items()))

    @property
    def targets(self) -> frozenset[Node]:
        return frozenset(self._settings)

    def to_dict(self) -> dict[Node, Setting]:
        return self._settings.copy()

    def plus(self, node: Node, setting: Setting) -> Regime:
        return Regime({**self._settings, node: setting})

    def without(self, node: Node) -> Regime:
        return Regime({other: to for other, to in self._settings.items() if other != node})

    def __getitem__(self, node: Node) -> Setting:
        return self._settings[node]

    def __iter__(self) -> Iterator[Node]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self._settings == (other._settings if isinstance(other, Regime) else other)

    def __reduce__(self) -> tuple[type[Regime], tuple[dict[Node, Setting]]]:
        # Strings hash differently in another process, so the stored hash must not travel.
        return Regime, (self._settings,)

    def __repr__(self) -> str:
        parts = (
            str(node) if to is None else f"{node}={to if isinstance(to, str) else f'{to:.4g}'}"
            for node, to in self._settings.items()
        )
        return f"do({', '.join(sorted(parts))})" if self._settings else "control"


CONTROL = Regime()


class Group(NamedTuple):
    """The rows of one regime in one batch."""

    regime: Regime
    batch: Hashable = None
