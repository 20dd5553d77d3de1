"""The transforms that a user can ask for by name."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence

import numpy as np

from knockdag.effects.views import ConvertedRows
from knockdag.readers.record import RecordedScreen, record_of
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.support.wording import counted

_SCALED = ("library-size", "log-normalize")


def transformed(screen: Screen) -> Screen:
    """The screen after the transform that it was read with, which leaves no other to choose."""
    name = screen.transform
    if not name or name == "counts":
        return screen
    if "transformed" not in screen.derived:
        screen.derived["transformed"] = _transformed(screen, name)
    return screen.derived["transformed"]


def _transformed(screen: Screen, name: str) -> Screen:
    groups, factors = screen.samples.groups, None
    note = f"Every value is replaced by its {name}."
    if name in _SCALED:
        groups, factors, note = _library_factors(screen)
        note += ", then replaced by log(1 + x)." if name == "log-normalize" else "."
    kept = [screen.index[node] for node in screen.categories]
    convert = functools.partial(_transform, name, screen.nodes, kept, groups, factors)
    present = np.bincount(groups + 1, minlength=len(screen) + 1)[1:] > 0
    result = RecordedScreen(
        screen.index,
        [group for group, occurs in zip(screen.groups, present, strict=True) if occurs],
        rows=ConvertedRows(screen, np.append(np.cumsum(present) - 1, -1)[groups], convert),
        samples=screen.samples,
        transform=False,
        categories=screen.categories,
    )
    record, lost = record_of(screen), int((groups != screen.samples.groups).sum())
    left_out = [f"{counted(lost, 'row')}: no counts"] if lost else []
    result.record = dataclasses.replace(
        record, left_out=(*record.left_out, *left_out), notes=(*record.notes, note)
    )
    return result


def _library_factors(screen: Screen) -> tuple[np.ndarray, np.ndarray, str]:
    """Groups without the empty rows, what brings each row to the median total, and a note."""
    totals = np.zeros(len(screen.samples))
    for rows, found in screen.reduce_blocks(_totals, operator.iadd):
        totals[rows] = found
    groups = screen.samples.groups
    if (wrong := np.flatnonzero(((totals < 0) | np.isinf(totals)) & (groups >= 0))).size:
        raise InputError(
            f"data row {wrong[0] + 1}: a value is negative or infinite, so these are not counts; "
            "correct it, or choose another transform="
        )
    groups = np.where(totals > 0, groups, -1)
    if (groups < 0).all():
        raise InputError("every row's total is 0; check the data, or drop transform=")
    median = float(np.median(totals[groups >= 0]))
    note = f"Each row is scaled to the median total, {median:,.6g}"
    return groups, median / np.where(groups >= 0, totals, median), note


def _totals(block: Block) -> list[tuple[slice | np.ndarray, np.ndarray]]:
    """Each row's total over the values that are not missing; -1 if one is negative."""
    found = []
    for piece in block.pieces():
        values = dense_floats(piece.values)
        found.append(
            (piece.rows, np.where((values < 0).any(axis=1), -1, np.nansum(values, axis=1)))
        )
    return found


def _transform(
    name: str,
    nodes: Sequence[Node],
    kept: list[int],
    groups: np.ndarray,
    factors: np.ndarray | None,
    piece: Block,
) -> np.ndarray:
    given = dense_floats(piece.nodes)
    values = given.copy() if factors is None else given * factors[piece.rows, None]
    if name != "library-size":
        values[:, kept], values[groups[piece.rows] < 0] = 1, 1
        if (wrong := values <= (0 if name == "log" else -1)).any():
            row, column = np.argwhere(wrong)[0]
            value = values[row, column]
            remedy = "use log1p as the transform=" if value == 0 else "drop transform="
            raise InputError(
                f"column {nodes[column]!r}: cannot take the {name} of {value:g}; {remedy}, or "
                "leave the column out with exclude="
            )
        (np.log if name == "log" else np.log1p)(values, out=values)
    values[:, kept] = given[:, kept]
    return values
