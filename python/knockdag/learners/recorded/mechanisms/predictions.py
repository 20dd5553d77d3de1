"""The fitted mechanisms under the nodes' and categories' own names."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knockdag.learners.recorded.mechanisms.graph import MechanismGraph
from knockdag.learners.recorded.mechanisms.model import Model, Setting
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.support.causaldag import intervention_class, make_discrete_dag
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.support.resources import require_memory
from knockdag.systems.interventions import mechanism_under
from knockdag.systems.system import settings_of

_DRAWS, _MOST_VALUES = 40_000, 1 << 24
_SETTINGS = (None, "ConstantIntervention", "GaussIntervention", "ShiftIntervention")


@dataclass(frozen=True, eq=False)
class FittedMechanisms:
    """The measured nodes come first in `index`. A category is its place among the levels."""

    index: NodeIndex
    model: Model
    families: Mapping[Node, str]
    categories: Mapping[Node, tuple[Hashable, ...]]
    logged: np.ndarray  # For each measured node: whether the model holds its logarithm.
    as_targeted: Mapping[int, np.ndarray]  # Values that the screen's interventions gave each node.

    @classmethod
    def of(
        cls,
        graph: MechanismGraph,
        sample: Sample,
        index: NodeIndex,
        categories: Mapping[Node, tuple[Hashable, ...]],
        logged: np.ndarray,
    ) -> FittedMechanisms:
        as_targeted = {
            int(column): sample.variables[node].decode(sample.codes[node, rows[:1000]])
            for node, (column, rows) in enumerate(zip(sample.columns, sample.targeted, strict=True))
            if len(rows)
        }
        families = dict(zip(tuple(index)[: len(logged)], graph.families, strict=False))
        return cls(index, graph.model, families, dict(categories), logged, as_targeted)

    def predict(self, do: Mapping[Node, Any] | None) -> pd.Series:
        settings = dict.fromkeys(range(len(self.logged), len(self.index)), _constant(0))
        settings |= {self.index[n]: self._setting(n, to) for n, to in settings_of(do).items()}
        nsamples = min(_DRAWS, _MOST_VALUES // len(self.index))
        labels: list[Node] = []
        means = []
        for node, logged, drawn in zip(
            self.families, self.logged, self.model.sample(nsamples, settings, 0).T, strict=False
        ):
            if levels := self.categories.get(node):
                labels += [f"{node}={level}" for level in levels]
                means += list(np.bincount(drawn.astype(np.intp), minlength=len(levels)) / nsamples)
            else:
                labels.append(node)
                means.append(np.exp(drawn).mean() if logged else drawn.mean())
        return pd.Series(means, pd.Index(labels, tupleize_cols=False), name="mean")

    def response(self, source: Node, target: Node) -> pd.DataFrame | None:
        cause, effect = self.index[source], self.index[target]
        if cause not in self.model.parents[effect]:
            return None
        grid, table = self.model.response(cause, effect)
        columns = self._labels(target, self.model.levels(effect))
        if target not in self.categories:
            columns, table = (
                ["mean", "low", "high"],
                np.exp(table) if self.logged[effect] else table,
            )
        return pd.DataFrame(
            table, pd.Index(self._labels(source, grid), tupleize_cols=False), columns
        )

    def to_discrete_dag(self) -> Any:
        nodes = tuple(self.index)
        if others := [node for node in nodes if node not in self.categories]:
            raise InputError(
                f"a DiscreteDAG holds only measured categories, unlike {listed(others)}; learn "
                'without these nodes, or with mechanisms="categorical"'
            )
        levels = [self._labels(node, self.model.levels(k)) for k, node in enumerate(nodes)]
        sizes = [math.prod(len(levels[k]) for k in own) for own in self.model.parents]
        require_memory(
            float(max(sizes)) * 200 * max(map(len, levels)),
            f"the table of {nodes[sizes.index(max(sizes))]!r}",
            "use predict, which needs no table",
        )
        return make_discrete_dag(
            dict(zip(nodes, levels, strict=True)),
            {n: [nodes[k] for k in own] for n, own in zip(nodes, self.model.parents, strict=True)},
            {node: self.model.table(k) for k, node in enumerate(nodes)},
        )

    def _labels(self, node: Node, values: np.ndarray) -> list[Any]:
        if node not in self.families:
            return [("untouched", "targeted")[int(value)] for value in values]
        if levels := self.categories.get(node):
            return [levels[int(value)] for value in values]
        return list(np.exp(values) if self.logged[self.index[node]] else values)

    def _setting(self, node: Node, to: Any) -> Setting:
        place = self.index[node]
        if to is None and place in self.as_targeted:
            return lambda own, rng: rng.choice(self.as_targeted[place], len(own))
        if to is None:
            raise InputError(f"the screen did not target {node!r}; give a value to set it to")
        if node not in self.families:
            raise InputError(
                f"{node!r} was not measured, so a value for it means nothing; give "
                f"{{{node!r}: None}} for the intervention that the screen made on it"
            )
        kind = intervention_class(to)
        if node in self.categories:
            level = to.val if kind == "ConstantIntervention" else to
            seen = self._labels(node, self.model.levels(place))
            if not isinstance(level, Hashable) or level not in set(seen):
                raise InputError(f"{node!r} was never {to!r}; set it to one of {listed(seen)}")
            return _constant(self.categories[node].index(level))
        if kind not in _SETTINGS:
            raise InputError(
                f"the intervention on {node!r} is a {kind}, which only linear equations can "
                "follow; give a number, or a constant, Gauss or shift intervention"
            )
        gain, shift, spread = mechanism_under(to, node, 0.0, 0.0)
        if self.families[node] == "count" and not gain and shift < 0:
            raise InputError(f"{node!r} is a count, which cannot be {shift:g}; set it to 0 or more")

        def setting(own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            if not self.logged[place]:
                return gain * own + rng.normal(shift, spread, len(own))
            return np.log((gain * np.exp(own) + rng.normal(shift, spread, len(own))).clip(1e-300))

        return setting


def _constant(value: float) -> Setting:
    return lambda own, rng: np.full(len(own), float(value))
