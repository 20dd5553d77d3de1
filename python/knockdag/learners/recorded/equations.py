"""The fitted equations, with their loops and programs, as `predict` solves them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.posterior import Posterior
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.systems.interventions import mechanism_under
from knockdag.systems.system import settings_of

_CLEAR = 3.0
_FURTHEST_DOSE = 1.5  # What a target did beyond its arcs is not scaled up further than this.


@dataclass(frozen=True, eq=False)
class Equations:
    """Shifts from the controls, in the scale of the means. The last nodes are the programs."""

    means: Means
    weights: sparse.csr_array  # Sources × targets.
    own_shift: np.ndarray  # For each of `means.own_node`.
    levels: np.ndarray  # Programs × units.
    baseline: np.ndarray  # The controls' true level, as a shift from the one that they showed.
    variance: np.ndarray  # Of the mean of a unit, by its part in `sampling`.

    @classmethod
    def of(cls, posterior: Posterior) -> Equations:
        means, pairs, size = posterior.means, posterior.pairs, posterior.nnodes
        arcs = pairs.take(pairs.chosen)
        weights = sparse.csr_array((arcs.effect, (arcs.source, arcs.target)), (size, size))
        control = np.flatnonzero(means.is_control)[0]
        fitted = posterior.shift[: means.nmeasured, [control]].toarray().ravel()
        fitted += posterior.residual[:, control]
        return cls(
            means,
            weights,
            posterior.own_shift,
            posterior.levels,
            (means.shift[:, control] - fitted) * ~means.unread[:, control],
            means.noise,
        )

    def predict(self, do: Mapping[Node, Any] | None) -> np.ndarray:
        """The level of each measured node. A target mapped to None is treated as the screen did."""
        means, size = self.means, self.weights.shape[0]
        gains, inputs = np.ones(size), np.zeros(size)
        targets = {means.index[node]: setting for node, setting in settings_of(do).items()}
        for node, setting in targets.items():
            gains[node], inputs[node] = self._mechanism(node, setting)
        shift = self._solve(gains, inputs)
        beyond = np.zeros(size)
        for node in targets:
            usual = self._usual_shift(node)
            dose = np.clip(shift[node] / usual, 0, _FURTHEST_DOSE) if usual else 0.0
            beyond += dose * self._responses(node, as_screened=targets[node] is None)
        # Programs act through the equations, and whatever else was seen is added as it was.
        inputs[len(means.index) :] = beyond[len(means.index) :]
        shift = self._solve(gains, inputs)[: means.nmeasured]
        shift += (beyond * (gains != 0))[: means.nmeasured] + self.baseline
        return means.to_levels(shift)

    def _solve(self, gains: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        system = sparse.eye_array(len(gains)) - (self.weights * gains).T
        try:
            return splu(sparse.csc_array(system)).solve(inputs)
        except RuntimeError:
            raise InputError(
                "under this intervention a fitted loop has no equilibrium; set one of its nodes"
            ) from None

    def _mechanism(self, node: int, setting: Any) -> tuple[float, float]:
        """The factor on what the node's parents pass on, and what is added to that."""
        means, name = self.means, tuple(self.means.index)[node]
        named = [
            entry
            for entry in np.flatnonzero(means.own_node == node)
            if means.shifts.units[means.own_unit[entry]][0][name] == setting
        ]
        if setting is None:
            return 0.0, self._usual_shift(node)
        if named and (node >= means.nmeasured or isinstance(setting, str)):
            return 0.0, float(self.own_shift[named].mean())
        if node >= means.nmeasured:
            raise InputError(
                f"{name!r} was not measured, so a value for it means nothing; give "
                f"{{{name!r}: None}} for the intervention that the screen made on it"
            )
        levels = means.to_levels(self.baseline)
        slopes = self.weights[: means.nmeasured, [node]].toarray().ravel() * means.scale[node]
        passed = (slopes / means.scale) @ np.nan_to_num(levels)
        gain, intercept, _ = mechanism_under(setting, name, levels[node] - passed, 0.0)
        levels[node] = gain * passed + intercept
        if not gain and intercept < 0 and (means.shifts.is_count | means.shifts.is_logged)[node]:
            raise InputError(
                f"{name!r} is set to {intercept:g}, but it was fitted on a log scale and cannot be "
                "negative; give a level in the units of the data, or 0 for a knockout"
            )
        return gain, means.to_shifts(levels)[node] - self.baseline[node]

    def _usual_shift(self, node: int) -> float:
        """How far the screen moved this target or, if it has none, its other targets."""
        own = self.own_shift[self.means.own_node == node]
        own = own if len(own) else self.own_shift
        return float(own.mean()) if len(own) else 0.0

    def _responses(self, node: int, *, as_screened: bool) -> np.ndarray:
        """What perturbing a node did that its arcs do not explain; for a new one, what most do."""
        means, (targets, table) = self.means, self._unexplained
        place = np.searchsorted(targets, node)
        if place < len(targets) and targets[place] == node:
            return table[place]
        usual = np.zeros(table.shape[1])
        if as_screened and len(targets):
            # As far as its arcs are unknown, they are expected to be like those of the others.
            others = np.ma.masked_array(means.shift, means.unread | means.is_control)
            others[means.own_node[means.is_read], means.own_unit[means.is_read]] = np.ma.masked
            shares = np.bincount(
                means.own_unit, 1 / np.bincount(means.own_node)[means.own_node], means.nunits
            )
            usual[: means.nmeasured] = np.ma.filled(
                np.ma.average(others, axis=1, weights=shares), 0
            )
        elif len(targets):
            usual[len(means.index) :] = table[:, len(means.index) :].mean(axis=0)
        return usual

    @cached_property
    def _unexplained(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets, and a row for each: its regression over the units, less what is noise."""
        means, size = self.means, self.weights.shape[0]
        targets, column = np.unique(means.own_node, return_inverse=True)
        table = np.zeros((len(targets), size))
        if not len(targets):
            return targets, table
        inputs = np.zeros((size, means.nunits))
        inputs[len(means.index) :] = self.levels
        solver = splu(sparse.csc_array(sparse.eye_array(size) - self.weights.T))
        for unit in np.unique(means.own_unit):
            own = np.flatnonzero(means.own_unit == unit)
            pushes = np.zeros((size, len(own)))
            pushes[means.own_node[own], np.arange(len(own))] = 1
            shift, spread = solver.solve(inputs[:, unit]), solver.solve(pushes)
            missing = self.own_shift[own] - shift[means.own_node[own]]
            inputs[:, unit] = (
                shift + spread @ np.linalg.lstsq(spread[means.own_node[own]], missing)[0]
            )
        left = (means.shift - self.baseline[:, None] - inputs[: means.nmeasured]) * ~means.unread
        usual = np.array([self._usual_shift(node) for node in targets])
        dose = (self.own_shift / np.where(usual != 0, usual, np.inf)[column]).clip(0, 3)
        design = sparse.csr_array((dose, (means.own_unit, column)), (means.nunits, len(targets)))
        weighted = design.T / means.sampling
        gram = weighted @ design
        ridge = sparse.diags_array(1e-3 * gram.diagonal() + 1e-9)
        solve = splu(sparse.csc_array(gram + ridge)).solve
        seen = solve(weighted @ left.T)
        z2 = seen**2 * gram.diagonal()[:, None] / self.variance
        kept = np.maximum(1 - 1 / z2.mean(axis=1, keepdims=True).clip(1), z2 > _CLEAR**2)
        table[:, : means.nmeasured] = seen * kept
        table[:, len(means.index) :] = solve(weighted @ self.levels.T) if len(self.levels) else 0
        return targets, table
