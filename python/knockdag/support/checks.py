"""The error for bad input, and checks of plain arguments."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Collection, Hashable
from numbers import Integral, Real
from types import ModuleType

MOST_LEVELS = 250  # Of a discrete node, whose level the core keeps in a byte.


class InputError(ValueError):
    """Input that knockdag cannot use. The message names the value, the cause and the remedy."""


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number, at least {least}")
    return int(value)


def probability(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} is {value!r}; give a number above 0 and below 1")
    return float(value)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, Hashable) or value not in list(choices):  # An array compares by cell.
        raise InputError(f"{name} is {value!r:.60}; give one of {', '.join(map(repr, choices))}")


def is_instance(candidate: object, module: str, name: str) -> bool:
    """`isinstance` without the import: nothing is of a class that was never loaded."""
    return isinstance(candidate, getattr(sys.modules.get(module), name, ()))


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{feature} needs {module}; run pip install ".[{extra}]" in a clone of knockdag'
        ) from error
