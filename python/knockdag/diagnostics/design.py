"""The design of a screen as it was understood."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from knockdag.effects import Shifts, estimate_shifts
from knockdag.readers.labels import label_of
from knockdag.readers.record import record_of
from knockdag.screen import CONTROL, Regime, Screen
from knockdag.screen.incidence import implies_control
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed
from knockdag.support.wording import counted, printable

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 40


class Move(NamedTuple):
    """A target's mean in a regime and in the controls, adjusted for the batch; NaN if unknown."""

    regime: Regime
    rows: float
    target: Node
    control_mean: float
    mean: float
    shift: float  # In standard deviations of a row.


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """Regimes, rows, controls, how far each target moved, and what was left out and why.

    `print(design)` shows it, and `to_frame()` has a row for each target of each regime.
    """

    nodes: tuple[Node, ...]
    unmeasured: tuple[Node, ...]
    rows: dict[Regime, float]
    nbatches: int
    moves: tuple[Move, ...]
    control_labels: tuple[str, ...]
    left_out: tuple[str, ...]
    notes: tuple[str, ...]
    files: tuple[Path, ...]

    def to_frame(self) -> pd.DataFrame:
        """The columns are regime, rows, target, control_mean, mean and shift (in pooled sds)."""
        import pandas as pd

        rows = [(label_of(move.regime), *move[1:]) for move in self.moves]
        return pd.DataFrame(rows, columns=Move._fields)

    def to_text(self, most: int | None = _SHOWN) -> str:
        """The design for a terminal, with a line for at most this many targets."""
        batches = f" in {self.nbatches:,} batches" if self.nbatches > 1 else ""
        labels = f", labelled {listed(self.control_labels)}" if self.control_labels else ""
        names = list(map(str, self.nodes))
        if most and len(names) > most + 10:
            names[6:-6] = ["..."]  # Metadata that was not recognised would be at either end.
        lines = [
            f"Design: {len(self.rows):,} regimes, {_count(sum(self.rows.values()))}{batches}",
            f"Variables: {len(self.nodes):,} ({', '.join(names)})",
            f"Control: {_count(self.rows.get(CONTROL, 0))}{labels}",
        ]
        table = [("regime", "rows", "target", "how far the target moved")]
        table += [
            (label_of(move.regime), f"{move.rows:,.0f}", str(move.target), self._moved(move))
            for move in self.moves[:most]
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for regime, rows, target, moved in table if self.moves else ():
            lines.append(
                f"  {regime:<{widths[0]}}  {rows:>{widths[1]}}  {target:<{widths[2]}}  {moved}"
            )
        if hidden := len(self.moves) - len(table) + 1:
            lines.append(f"  and {hidden:,} more")
        lines += [f"Left out: {line}" for line in self.left_out]
        lines += [f"Note: {line}" for line in self.notes]
        return "\n".join(map(printable, lines))

    def _moved(self, move: Move) -> str:
        if np.isnan(move.mean):
            return "not measured" if move.target in self.unmeasured else "no control to compare"
        shift = "" if np.isnan(move.shift) else f" ({move.shift:+.2f} sd)"
        return f"{move.control_mean:.3g} -> {move.mean:.3g}{shift}"

    def __repr__(self) -> str:
        return self.to_text()


def _count(rows: float) -> str:
    return "exact means" if np.isinf(rows) else counted(rows, "row")


def describe(screen: Screen) -> Design:
    """The design of a screen as it was understood.

    Parameters
    ----------
    screen : Screen
        From `read_screen`, or the `screen` of a result.

    Examples
    --------
    >>> import knockdag as kd
    >>> rows = [[1.0, 2.0], [3.0, 2.5], [0.0, 1.0], [0.0, 1.5], [9.0, 9.0]]
    >>> screen = kd.read_screen(rows, ["ctrl", "ctrl", "a", "A ", ""], nodes=["a", "b"])
    >>> kd.describe(screen)
    Design: 2 regimes, 4 rows
    Variables: 2 (a, b)
    Control: 2 rows, labelled 'ctrl'
      regime  rows  target  how far the target moved
      a          2  a       2 -> 0 (-1.41 sd)
    Left out: 1 row: no label
    """
    if not isinstance(screen, Screen):
        raise InputError(
            f"cannot describe a {type(screen).__name__}; give a Screen, from read_screen"
        )
    rows: dict[Regime, float] = defaultdict(float)
    for group, size in zip(screen.groups, screen.sizes().tolist(), strict=True):
        rows[group.regime] += size
    if CONTROL in rows or implies_control(list(rows)):
        shifts = estimate_shifts(screen)
        fit, moves = shifts.fit, _moves(shifts)
        record, notes = record_of(fit.screen), list(shifts.notes)
        found = [term.matrix.shape[1] for term in fit.terms if term.name == fit.batch]
    else:
        record, notes, found = record_of(screen), ["There is no control."], []
        unknown = np.nan, np.nan, np.nan
        moves = [Move(r, rows[r], node, *unknown) for r in rows for node in sorted(r, key=str)]
    if unmeasured := screen.unmeasured:
        notes.append(
            f"Targets that are not among the variables can only be sources: {listed(unmeasured)}."
        )
    controlled = {group.batch for group in screen.groups if not group.regime}
    if controlled and (lacking := [batch for batch in screen.batches if batch not in controlled]):
        notes.append(f"There is no control in the batches {listed(lacking)}.")
    return Design(
        screen.nodes,
        unmeasured,
        dict(rows),
        found[0] if found else len(screen.batches),
        tuple(moves),
        record.control_labels,
        record.left_out,
        (*record.notes, *notes),
        record.files,
    )


def _moves(shifts: Shifts) -> list[Move]:
    fit, moves = shifts.fit, []
    index, weight = fit.screen.index, fit.precision.weight
    sds = np.sqrt(fit.noise.variance)
    for regime, units in zip(fit.layout.regimes[1:], fit.layout.units_of_regime[1:], strict=True):
        for target in sorted(regime, key=str):
            figures = np.full(3, np.nan)
            if (column := index.get(target)) is not None:
                known = units[np.isfinite(fit.level[units, column])]
                if len(known):
                    after = np.average(fit.level[known, column], weights=weight[known])
                    gap = after - fit.baseline[column]
                    figures[:] = (
                        fit.baseline[column],
                        after,
                        gap / sds[column] if sds[column] else np.nan,
                    )
                    figures[:2] = np.exp(figures[:2]) if fit.is_logged[column] else figures[:2]
            moves.append(Move(regime, float(fit.nrows[units].sum()), target, *figures.tolist()))
    return moves
