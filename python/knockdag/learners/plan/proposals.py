"""What `plan` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from knockdag.readers.labels import label_of
from knockdag.screen import Regime
from knockdag.support.labels import Arc, Node

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Experiment:
    """One regime to run, the arcs that it would help to settle, and why in a sentence.

    The settings in `regime` are those of the screen so far, and None for a new target.
    """

    regime: Regime
    arcs: tuple[Arc, ...]
    reason: str
    control_label: str = "control"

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
        """A row for each experiment: its number, its `label`, the reason and the arcs."""
        import pandas as pd

        rows = [
            (number, experiment.label, experiment.reason, "; ".join(map(arrow, experiment.arcs)))
            for number, experiment in enumerate(self, start=1)
        ]
        return pd.DataFrame(rows, columns=["experiment", "targets", "reason", "arcs"])

    def __repr__(self) -> str:
        shown = self.experiments[:_MOST_SHOWN]
        width = max((len(experiment.label) for experiment in shown), default=0)
        lines = [f"{n:>3}  {one.label:<{width}}  {one.reason}" for n, one in enumerate(shown, 1)]
        if len(self) > len(shown):
            lines.append(f"     and {len(self) - len(shown):,} more")
        return "\n".join([self.message, *lines])


def arrow(arc: Arc) -> str:
    return f"{arc[0]} -> {arc[1]}"
