"""Korb and Nyberg's augmented model: each node gains a parent that intervenes on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from knockdag.learners.augmented.joint import indicator
from knockdag.support import causaldag
from knockdag.support.checks import InputError, probability, whole_number
from knockdag.support.labels import Arc, Node, NodeIndex
from knockdag.support.resources import require_memory
from knockdag.systems import LinearModel, model_on
from knockdag.systems.generators import sorted_labels
from knockdag.systems.parameters import per_node
from knockdag.systems.system import Seed, generator
from knockdag.theory.inputs import arcs_of, frame, noisy_model, structure

if TYPE_CHECKING:
    import pandas as pd


def hesslow() -> LinearModel:
    """The neutral Hesslow model: the pill's two effects on thrombosis cancel exactly.

    The pill causes thrombosis, and prevents pregnancy, which also causes it.

    >>> float(hesslow().covariance()[0, 2])
    0.0
    """
    weights = [[0, -1, 0.75], [0, 0, 0.75], [0, 0, 0]]
    return LinearModel(weights, nodes=["pill", "pregnancy", "thrombosis"])


@dataclass(frozen=True, eq=False, repr=False)
class AugmentedModel:
    """A linear model with a binary indicator for each target. `augment` makes one."""

    model: LinearModel
    targets: tuple[Node, ...]
    shifts: np.ndarray  # How far each intervention moves the mean of its target.
    rate: float  # The share of rows in which each indicator is 1.
    perfect: bool
    one_at_a_time: bool

    @property
    def indicators(self) -> tuple[str, ...]:
        return tuple(map(indicator, self.targets))

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The model's nodes, then the indicators."""
        return self.model.nodes + self.indicators

    @property
    def arcs(self) -> frozenset[Arc]:
        return self.model.arcs.union(zip(self.indicators, self.targets, strict=True))

    def to_dag(self) -> Any:
        return causaldag.make_dag(self.nodes, self.arcs)

    def sample(self, nsamples: int, *, seed: Seed = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows of the nodes and of the indicators, as `kd.augmented` takes them."""
        nsamples, count = whole_number("nsamples", nsamples, 1), len(self.targets)
        require_memory(24 * nsamples * len(self.nodes), f"drawing {nsamples} rows", "draw fewer")
        rng, model = generator(seed), self.model
        if self.one_at_a_time:
            flags = np.arange(count)[:, None] == rng.choice(
                count + 1, nsamples, p=[self.rate] * count + [1 - count * self.rate]
            )
        else:
            flags = rng.random((count, nsamples)) < self.rate
        if self.perfect:
            settings = (
                np.ma.array(np.full(nsamples, value), mask=~on)
                for value, on in zip(self._values(), flags, strict=True)
            )
            rows = model.sample(nsamples, dict(zip(self.targets, settings, strict=True)), seed=rng)
        else:
            rows = self._shifted.sample(
                nsamples, dict(enumerate(flags, len(model.nodes))), seed=rng
            )
        return frame(rows[:, : len(model.nodes)], model.nodes), frame(flags.T, self.targets)

    def covariance(self) -> pd.DataFrame:
        """The exact covariance matrix of the nodes and the indicators."""
        model, at, rate = self.model, self._positions, self.rate
        require_memory(32 * len(self.nodes) ** 2, "the augmented covariance", "use fewer nodes")
        design = np.eye(len(at)) * rate - rate**2 * (1 if self.one_at_a_time else np.eye(len(at)))
        if self.perfect and not self.one_at_a_time:
            model = self._averaged()
        effects, within = model.total_effects()[at], model.covariance()
        if self.perfect and self.one_at_a_time:
            # Fixing a node takes its deviation out of every descendant.
            half = effects.T @ (within[at] - effects * within[at, at][:, None] / 2)
            within -= rate * (half + half.T)
        moves = effects * self.shifts[:, None]
        cross = design @ moves
        matrix = np.block([[within + moves.T @ cross, cross.T], [cross, design]])
        return frame(matrix, self.nodes, self.nodes)

    @cached_property
    def _positions(self) -> np.ndarray:
        return np.array([self.model.index[node] for node in self.targets], dtype=int)

    @cached_property
    def _shifted(self) -> LinearModel:
        size, count, arcs = len(self.model.nodes), len(self.targets), self.model.graph
        ends = np.r_[arcs.source, size : size + count], np.r_[arcs.target, self._positions]
        weights = np.r_[self.model.weights.data, self.shifts]
        return LinearModel(
            sparse.coo_array((weights, ends), shape=(size + count,) * 2),
            np.pad(self.model.intercepts, (0, count)),
            np.pad(self.model.noise_sd, (0, count)),
        )

    def _values(self) -> np.ndarray:
        """What perfect interventions set: each target's mean in the other rows, plus its shift."""
        size, share = len(self.model.nodes), 0.0 if self.one_at_a_time else self.rate
        means = self._shifted.means(dict.fromkeys(range(size, len(self.nodes)), share))
        return means[self._positions] + (1 - share) * self.shifts

    def _averaged(self) -> LinearModel:
        """The linear model with the covariance of independent perfect interventions, less the part
        that the indicators explain. A target hears its parents in a share 1 - rate of the rows."""
        model, size = self.model, len(self.model.nodes)
        rate, jump = np.zeros((2, size))
        rate[self._positions], jump[self._positions] = self.rate, self.shifts
        columns, total, noise = model.weights.tocsc(), np.zeros((size, size)), np.zeros(size)
        for node in model.order:
            span = slice(*columns.indptr[node : node + 2])
            parents, weights, free = columns.indices[span], columns.data[span], 1 - rate[node]
            with_input = weights @ total[parents]
            input_variance = with_input[parents] @ weights
            noise[node] = free * (model.noise_sd[node] ** 2 + rate[node] * input_variance)
            total[node] = total[:, node] = free * with_input
            total[node, node] = noise[node] + free * (
                free * input_variance + rate[node] * jump[node] ** 2
            )
        return LinearModel(model.weights * (1 - rate), 0, np.sqrt(noise))

    def __repr__(self) -> str:
        kind = "perfect" if self.perfect else "imperfect"
        nnodes, count = len(self.model.nodes), len(self.targets)
        return f"<AugmentedModel: {nnodes:,} nodes, {count:,} {kind} interventions>"


def augment(
    model: Any,
    *,
    perfect: bool = False,
    strength: Any = 4.0,
    targets: Iterable[Node] | None = None,
    one_at_a_time: bool = False,
    rate: float | None = None,
    seed: Seed = 0,
) -> AugmentedModel:
    """Give each node an intervention variable, labelled `I_node` (Definition 9).

    Parameters
    ----------
    model : LinearModel, cd.GaussDAG or any DAG
        A DAG without weights gets random ones, drawn with `seed`.
    perfect : bool
        A perfect intervention fixes its target. An imperfect one adds to it, and the parents keep
        their influence.
    strength : number, or one for each target
        How far the target's mean moves, in standard deviations of its noise.
    targets : sequence, optional
        The nodes that get an indicator; by default, all.
    one_at_a_time : bool
        Whether a row has at most one target. If not, the indicators are independent.
    rate : float, optional
        The share of rows that each target has. By default it is a half or, one at a time, what is
        left for the control.

    Examples
    --------
    >>> augment(hesslow()).nodes
    ('pill', 'pregnancy', 'thrombosis', 'I_pill', 'I_pregnancy', 'I_thrombosis')
    """
    if not isinstance(model, LinearModel) and not causaldag.is_gauss_dag(model):
        graph = structure(model)
        model = model_on(arcs_of(graph), nodes=sorted_labels(graph.nodes), seed=seed)
    model = noisy_model(model)
    if isinstance(targets, str) or not isinstance(targets, Iterable | None):
        raise InputError(f"targets is {targets!r}; give a list of nodes")
    chosen = NodeIndex(model.nodes if targets is None else targets)
    uses = Counter([*model.nodes, *map(indicator, chosen)])
    if taken := [node for node in chosen if uses[indicator(node)] > 1]:
        raise InputError(
            f"the indicator of {taken[0]!r} needs the label {indicator(taken[0])!r}, which is "
            "taken; rename a node"
        )
    noise_sd = model.noise_sd[[model.index[node] for node in chosen]]
    if rate is None:
        rate = 1 / (max(len(chosen), 1) + 1) if one_at_a_time else 0.5
    if probability("rate", rate) * len(chosen) >= 1 and one_at_a_time:
        raise InputError(f"rate is {rate}, which leaves no control; give less than 1/{len(chosen)}")
    shifts = per_node("strength", strength, chosen) * noise_sd
    return AugmentedModel(model, tuple(chosen), shifts, rate, perfect, one_at_a_time)
