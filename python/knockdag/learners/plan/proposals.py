"""What `plan` returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from knockdag.readers.labels import label_of
from knockdag.screen import CONTROL, Regime
from knockdag.support.labels import Arc, Node

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Experiment:
    """One regime to run, the arcs that it would help to settle, and why in a sentence.

    The settings in `regime` are those of the screen so far, and None for a new target.
    `gain` is the number of wrong or missing arcs that it is expected to put right. `chance` is that
    of deciding one of its questions, given `nsamples` new rows. `guides` are known to work. A
    number that cannot be known, as before the first screen, is NaN or None.
    """

    regime: Regime
    arcs: tuple[Arc, ...]
    reason: str
    control_label: str = "control"
    gain: float = math.nan
    nsamples: int | None = None
    chance: float = math.nan
    guides: tuple[str, ...] = ()

    @property
    def targets(self) -> frozenset[Node]:
        """The nodes to intervene on together; none for a control."""
        return self.regime.targets

    @property
    def label(self) -> str:
        """The label to give the new rows, which is read back as this regime."""
        return label_of(self.regime, self.control_label)


@dataclass(frozen=True)
class Plan(Sequence[Experiment]):
    """Experiments, the most informative first, and a `message` on what they leave open.

    `required_k` is the least k that can isolate every open pair, with the allowed targets.
    """

    experiments: tuple[Experiment, ...]
    message: str
    required_k: int

    def __getitem__(self, index: Any) -> Any:
        return self.experiments[index]

    def __len__(self) -> int:
        return len(self.experiments)

    def to_frame(self) -> pd.DataFrame:
        """A row for each experiment: its number, its `label`, the reason, the arcs, and then
        `gain`, `nsamples`, `chance` and `guides`."""
        import pandas as pd

        rows = [
            (number, experiment.label, experiment.reason, "; ".join(map(arrow, experiment.arcs)))
            for number, experiment in enumerate(self, start=1)
        ]
        return pd.DataFrame(rows, columns=["experiment", "targets", "reason", "arcs"]).assign(
            gain=[float(f"{experiment.gain:.3g}") for experiment in self],
            nsamples=pd.array([experiment.nsamples for experiment in self], dtype="Int64"),
            chance=[round(experiment.chance, 2) for experiment in self],
            guides=["; ".join(experiment.guides) for experiment in self],
        )

    def __repr__(self) -> str:
        shown = self.experiments[:_MOST_SHOWN]
        width = max((len(experiment.label) for experiment in shown), default=0)
        lines = [
            f"{number:>3}  {one.label:<{width}}  {one.reason}{_figures(one)}"
            for number, one in enumerate(shown, 1)
        ]
        if len(self) > len(shown):
            lines.append(f"     and {len(self) - len(shown):,} more")
        return "\n".join([self.message, *lines])


def _figures(one: Experiment) -> str:
    parts = [f"{one.nsamples:,} rows"] if one.nsamples else []
    if one.gain > 0:
        parts.append(f"gain {one.gain:.2g}")
    if one.chance > 0:
        parts.append(f"chance {one.chance:.0%}")
    return f" ({', '.join(parts)})" if parts else ""


def arrow(arc: Arc) -> str:
    return f"{arc[0]} -> {arc[1]}"


def control(label: str, nsamples: int | None = None) -> Experiment:
    reason = "The control, with which the others are compared."
    return Experiment(CONTROL, (), reason, label, nsamples=nsamples)
