"""The evidence between regimes, standardised: how far each unit moved each node."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from knockdag.learners.recorded import count_scale
from knockdag.learners.recorded.unit_noise import noise_of_units
from knockdag.screen import Regime, Setting
from knockdag.support.labels import NodeIndex
from knockdag.support.strips import strips

if TYPE_CHECKING:
    from knockdag.effects import Shifts

_ROUNDING = 1e-12  # The least variance of a mean.
_MUCH_SAMPLING = 0.05
_USUAL_Z2 = 20.0  # The squared z-score near which arcs are decided.
_RAISES = re.compile(r"oe|over.?ex.*|activ.*|crispra|up|high|gain|agonist|stim.*|induc.*", re.I)


@dataclass(frozen=True, eq=False)
class Means:
    """Tables are measured nodes × units, in each node's `scale`. A unit is a regime or a guide.

    The error of `shift[j, u]` has the variance `noise[j] * (sampling[u] + run_effect[j])`. Unit
    `own_unit[k]` targets the node `own_node[k]`, and is meant to move it in `direction[k]`.
    """

    shifts: Shifts
    index: NodeIndex  # The measured nodes, then the unmeasured targets.
    scale: np.ndarray
    power: np.ndarray  # Of a count's falls and rises, as `count_scale` has them.
    shift: np.ndarray  # 0 where `unread`.
    unread: np.ndarray
    noise: np.ndarray
    sampling: np.ndarray
    unit_noise: np.ndarray  # Each unit's variance over the usual, which `sampling` includes.
    run_effect: np.ndarray
    constant: np.ndarray
    varies_within: np.ndarray  # Within regimes.
    sampled: np.ndarray  # The counts that owe much of their variance to being counted.
    is_control: np.ndarray
    own_node: np.ndarray
    own_unit: np.ndarray
    direction: np.ndarray

    # The fields that have an entry, or a row, for each measured node.
    BY_NODE: ClassVar = (
        *("scale", "power", "shift", "unread", "noise"),
        *("run_effect", "constant", "varies_within", "sampled"),
    )

    @classmethod
    def of(cls, shifts: Shifts) -> Means:
        regimes = [regime for regime, _ in shifts.units]
        hidden = {node for regime in regimes for node in regime}.difference(shifts.nodes)
        index = NodeIndex([*shifts.nodes, *sorted(hidden, key=str)])
        variance = np.nan_to_num(shifts.variance)
        stderr = np.sqrt(variance * np.median(shifts.sampling))
        power = count_scale.powers(shifts.fit.noise.poisson, stderr)
        shift, unread = _shift_table(shifts, power)
        between = np.sqrt(np.einsum("ju,ju->j", shift, shift) / len(regimes))
        spread = np.where(variance > _ROUNDING * between**2, np.sqrt(variance), between)
        constant = ~(spread > _ROUNDING * np.abs(np.nan_to_num(shifts.baseline)))
        # A count's spread is mostly sampling, while its fold changes are on one scale already.
        scale = np.where(shifts.is_count | constant, 1.0, spread)
        shift *= (~constant / scale)[:, None]
        unit_noise = noise_of_units(shifts, ~constant)
        sampling = (shifts.sampling * unit_noise).clip(_ROUNDING)
        if not shifts.has_control:  # The control is then only implied, and is no evidence.
            sampling[0] = 1e6 * sampling.max()
        noise = np.where(constant, 1.0, (variance / scale**2).clip(_ROUNDING / sampling.min()))
        df = np.broadcast_to(shifts.df, noise.shape).clip(1, 1e9)
        own = sorted(
            (index[node], unit, _direction(setting))
            for unit, regime in enumerate(regimes)
            for node, setting in regime.items()
        )
        own_node, own_unit, direction = np.array(own, dtype=np.intp).reshape(-1, 3).T
        return cls(
            shifts,
            index,
            scale,
            power,
            shift,
            unread,
            noise * student_inflation(df),
            sampling,
            unit_noise,
            np.nan_to_num(shifts.run_variance) / scale**2 / noise,
            constant,
            ~constant & (variance > _ROUNDING * between**2),
            shifts.fit.noise.poisson > _MUCH_SAMPLING,
            np.array([not regime for regime in regimes]),
            own_node,
            own_unit,
            direction,
        )

    @property
    def nmeasured(self) -> int:
        return len(self.shift)

    @property
    def nunits(self) -> int:
        return len(self.sampling)

    @property
    def has_interventions(self) -> bool:
        return bool(len(self.own_node))

    @cached_property
    def unevenness(self) -> float:
        """The factor by which units of unequal noise add to the variance of a pooled slope."""
        rows = (self.shifts.nrows - 1).clip(1e-9)
        return float(rows @ self.unit_noise**2 * rows.sum() / (rows @ self.unit_noise) ** 2)

    @cached_property
    def regime(self) -> np.ndarray:
        """The number of each unit's regime, in the order in which they first occur."""
        number: dict[Regime, int] = {}
        return np.array([number.setdefault(own, len(number)) for own, _ in self.shifts.units])

    @cached_property
    def is_read(self) -> np.ndarray:
        """Whether each target's own level was recorded in the unit that targets it."""
        measured = self.own_node < self.nmeasured
        return measured & ~self.unread[self.own_node * measured, self.own_unit]

    def on_users_scale(self, node: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Shifts of measured nodes as effects are reported: for counts, as log fold changes."""
        shift = shift * self.scale[node]
        logged = count_scale.log_fold(shift, self.power[node])
        return np.where(self.shifts.is_count[node], logged, shift)

    def to_levels(self, shift: np.ndarray) -> np.ndarray:
        """One shift for each measured node, as its level on the user's scale."""
        shift, counts = shift * self.scale, self.shifts.is_count
        shift[counts] = count_scale.to_effects(shift[counts], self.power[counts])
        return self.shifts.to_levels(shift)

    def to_shifts(self, levels: np.ndarray) -> np.ndarray:
        shift, counts = self.shifts.to_shifts(levels), self.shifts.is_count
        shift[counts] = count_scale.from_effects(shift[counts], self.power[counts])
        return shift / self.scale

    def at_targets(self, table: np.ndarray) -> np.ndarray:
        """A table's entry for each target of each unit; 0 where its level was not recorded."""
        return table[self.own_node * self.is_read, self.own_unit] * self.is_read

    @cached_property
    def depth_weights(self) -> np.ndarray:
        """Each node's share in the estimate of what a unit's size factors missed, if it has any."""
        scaled = self.shifts.is_count & ~self.constant & bool(self.shifts.fit.precision.depth.any())
        # No one gene may count for much, or its own changes would pass for depth.
        weights = scaled / self.noise.clip(np.median(self.noise))
        return weights / max(weights.sum(), 1e-100)

    @cached_property
    def z(self) -> np.ndarray:
        """Each shift from the controls over its standard error."""
        shared = self.shifts.has_control / (1 / self.sampling[self.is_control]).sum()
        z = np.empty(self.shift.shape, np.float32)
        for nodes in strips(self.nunits, self.nmeasured):
            variance = np.add.outer(self.run_effect[nodes], self.sampling + shared)
            z[nodes] = self.shift[nodes] / np.sqrt(variance * self.noise[nodes, None])
        return z


def _shift_table(shifts: Shifts, power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes × units, made a few nodes at a time: the shifts, and where there is none."""
    shape, noise = (len(power), len(shifts.units)), shifts.fit.noise
    table, unread = np.empty(shape), np.empty(shape, dtype=bool)
    for nodes in strips(*shape[::-1]):
        shift, counts = table[nodes], np.flatnonzero(shifts.is_count[nodes])
        shift[:] = shifts.of_nodes(nodes).T
        unread[nodes] = np.isnan(shift)
        own = counts + nodes.start
        variance = np.outer(shifts.variance[own], shifts.sampling)
        ratio = np.ones(variance.shape) if shifts.additive else noise.excess(slice(None), own).T
        shift[counts] = count_scale.from_means(
            shift[counts], power[own], noise.poisson[own], variance, ratio
        )
        shift[np.isnan(shift)] = 0
    return table, unread


def student_inflation(df: np.ndarray | float) -> np.ndarray:
    """The factor on an estimated variance that gives a normal density the tail of Student's."""
    return _USUAL_Z2 / ((df + 1) * np.log1p(_USUAL_Z2 / df))


def _direction(setting: Setting) -> int:
    """An intervention is taken to lower its target, unless its name says otherwise."""
    return 1 if isinstance(setting, str) and _RAISES.fullmatch(setting) else -1
