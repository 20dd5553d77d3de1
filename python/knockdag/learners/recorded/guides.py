"""The prior on what each unit did to its targets, and on the levels of the programs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import sparse, special

from knockdag.contrasts import DOUBT_Z
from knockdag.learners.recorded.candidates import as_lists
from knockdag.learners.recorded.hyperparameters import fit_strengths
from knockdag.learners.recorded.means import Means
from knockdag.support.strips import strips

_CERTAIN = 1e9
_IDLE = 0.1  # Of a program's highest level: below it, a unit did not start the program.


class Guides:
    """An entry for each target of each unit, and then for each program in each perturbed unit.

    A target is *silent* if its recorded level does not show what was done to it.
    """

    def __init__(
        self, means: Means, programs: np.ndarray, arcs: sparse.csr_array, noise: np.ndarray
    ) -> None:
        """`arcs` are the edges whose slopes are first taken for effects; they leave `noise`."""
        self._means, nnamed = means, len(means.index)
        self._nnodes = nnamed + len(programs)
        perturbed = np.flatnonzero(~means.is_control)
        self.own_units = as_lists(
            np.append(means.own_node, np.repeat(np.arange(nnamed, self._nnodes), len(perturbed))),
            np.append(means.own_unit, np.tile(perturbed, len(programs))),
            self._nnodes,
        )
        self._levels = programs[:, perturbed]

        z, count = _own_z(means, arcs, noise), self._sums(1.0)
        alone = np.bincount(means.own_unit)[means.own_unit] == 1
        strongest = self._greatest(np.abs(z))
        loudest = self._greatest(_largest(means.z)[means.own_unit] * alone)
        intended = self._sums(z * means.direction) / np.sqrt(count.clip(1))
        unmoved = np.maximum(strongest, np.abs(intended)) < DOUBT_Z
        # A level that moved about as clearly as anything else in its units is not silent, unless
        # that is the exception, as where a frameshift shows only through feedback.
        outdone = (2 * strongest < loudest) & (intended < np.maximum(DOUBT_Z, loudest / 10))
        active = loudest > 2 * DOUBT_Z
        read = active & (self._sums(means.is_read) > 0)
        self.all_silent = bool(2 * np.count_nonzero(outdone & read) > read.sum() + 1)
        # A level too noisy to show the usual step is no sign of silence.
        reading = means.at_targets(means.shift)
        shown = np.abs(z) > DOUBT_Z
        usual = np.median(np.abs(reading[shown])) if shown.any() else np.inf
        node = means.own_node.clip(max=means.nmeasured - 1)
        weight = self._sums(means.is_read / means.noise[node] / means.sampling[means.own_unit])
        blurred = (weight > 0) & (usual * np.sqrt(weight.clip(1e-100)) - np.abs(intended) < DOUBT_Z)
        self.silent = (count > 0) & ((unmoved & ~blurred) | self.all_silent)
        self._may_be_silent = self.silent | ((outdone | unmoved) & ~blurred)
        if not self.all_silent and arcs.nnz:
            # Children show whether a node is silent, unless its units hit some other node.
            struck = _most_struck(means, arcs)
            hits_child = (
                self._sums(arcs[node, struck[means.own_unit]] != 0) > 0 if len(node) else False
            )
            parents = np.pad(np.diff(arcs.indptr) > 0, (0, self._nnodes - means.nmeasured))
            self.silent &= ~parents
            self._may_be_silent &= ~parents | hits_child
        # One that seems silent stays so for a sweep, so that its effects can be found.
        self._silent_odds = np.where(self.silent, _CERTAIN, -3.0)

        clear = shown & ~self.silent[means.own_node]
        largest = self._greatest(_largest(means.shift)[means.own_unit])
        sizes = np.abs(reading[clear]) if clear.any() else 1.5 * largest[active]
        self._first_size = float(np.median(sizes)) if len(sizes) else 1.0
        steps = (reading * means.direction)[clear]
        self.strengths = fit_strengths(steps, 0 * steps, 0 * steps, self._first_size)
        guessed = self.silent[means.own_node] | ~means.is_read
        shifts = np.where(guessed, means.direction * self.strengths.size, reading)
        self.first_shifts = np.append(shifts, self._levels)

    def _sums(self, values: np.ndarray | float) -> np.ndarray:
        own_node = self._means.own_node
        return np.bincount(own_node, np.broadcast_to(values, own_node.shape), self._nnodes)

    def _greatest(self, values: np.ndarray) -> np.ndarray:
        greatest = np.zeros(self._nnodes)
        np.maximum.at(greatest, self._means.own_node, values)
        return greatest

    @property
    def silent_odds(self) -> np.ndarray:
        return np.where(self._may_be_silent, self._silent_odds, -np.inf)

    @property
    def silent_share(self) -> np.ndarray:
        """For a measured target that is silent, the share of such targets; 1 for other nodes."""
        is_read = self._sums(self._means.is_read) > 0
        return np.where(self.silent & is_read, special.expit(self._silent_odds), 1)

    def priors(self, *, warming: bool) -> np.ndarray:
        """For each entry: a mean, a variance, the chance of no shift, and whether it was read."""
        means, strengths = self._means, self.strengths
        unseen = self.silent[means.own_node] | (means.own_node >= means.nmeasured)
        # Set free at once, a silent source would be found dead before it could refute a false edge.
        free = not (warming and self.all_silent)
        guides = [
            means.direction * np.where(unseen, strengths.size, strengths.mean),
            np.where(unseen, strengths.size**2 / 4, strengths.variance) * max(free, 1e-8),
            np.full(len(unseen), strengths.dead_share * free),
            means.is_read,
        ]
        levels = np.zeros((*self._levels.shape, 4))
        if self._levels.size:
            idle = np.abs(self._levels) < _IDLE * np.abs(self._levels).max(axis=1, keepdims=True)
            active = np.ma.masked_array(self._levels, idle)
            levels[..., 0] = active.mean(axis=1).filled(0)[:, None]
            levels[..., 1] = active.var(axis=1).filled(1)[:, None] + (_IDLE * levels[..., 0]) ** 2
            levels[..., 2] = idle.mean(axis=1, keepdims=True).clip(0.01, 0.99)
        return np.vstack([np.column_stack(guides), levels.reshape(-1, 4)])

    def program_targets(self, out: Mapping[str, np.ndarray]) -> np.ndarray:
        """For each program, the number of targets that clearly start it."""
        means, nguides = self._means, len(self._means.own_node)
        clear = out["shift"][nguides:] ** 2 > DOUBT_Z**2 * out["shift_variance"][nguides:]
        active = np.zeros((len(self._levels), means.nunits), dtype=bool)
        active[:, ~means.is_control] = clear.reshape(self._levels.shape)
        return np.array([len(np.unique(means.own_node[row[means.own_unit]])) for row in active])

    def update(self, out: Mapping[str, np.ndarray], sources: np.ndarray, *, first: bool) -> None:
        """Learn from a sweep, in which `sources` had arcs. The first leaves out hidden nodes."""
        means, nguides = self._means, len(self._means.own_node)
        targets = np.unique(means.own_node[means.is_read])
        chance = special.expit(out["silent_odds"])
        self.silent[targets] = chance[targets] > 0.5
        # Only a target with effects can show whether its level tells what was done to it.
        telling = chance[np.intersect1d(targets, sources)]
        share = (telling.sum() + 0.25) / (len(telling) + 5)
        self._silent_odds[:] = _CERTAIN if self.all_silent else special.logit(share)
        if not first:
            self._levels = out["shift"][nguides:].reshape(self._levels.shape)
        used = means.is_read & ~self.silent[means.own_node]
        if not used.any():
            used = np.isin(means.own_node, sources)
            used &= (means.own_node < means.nmeasured) | (not first)
        shift, variance, dead = (
            out[name][:nguides][used] for name in ("shift", "shift_variance", "dead")
        )
        self.strengths = fit_strengths(
            shift * means.direction[used], variance, dead, self._first_size
        )


def _own_z(means: Means, arcs: sparse.csr_array, noise: np.ndarray) -> np.ndarray:
    """The z-score of each target's level in its unit: alone or given its parents, the clearer.

    Parents add to a level's noise, and a unit that also hits one of them can mask its own shift.
    """
    z, node = means.at_targets(means.z), means.own_node * means.is_read
    into, spread = sparse.csr_array(arcs.T)[node].tocoo(), np.sqrt(means.noise)
    passed = into.data * spread[into.col] * means.z[into.col, means.own_unit[into.row]]
    given = (z * spread[node] - np.bincount(into.row, passed, len(z))) / np.sqrt(noise[node])
    has_parents = np.bincount(into.row, minlength=len(z)) > 0
    return np.where(has_parents & means.is_read & (np.abs(given) > np.abs(z)), given, z)


def _largest(table: np.ndarray) -> np.ndarray:
    """The greatest size in each column."""
    return np.maximum(table.max(axis=0), -table.min(axis=0))


def _most_struck(means: Means, arcs: sparse.csr_array) -> np.ndarray:
    """For each unit, the node whose shift the arcs account for least."""
    left = sparse.csr_array(
        (sparse.eye_array(means.nmeasured) - arcs).multiply(means.noise**-0.5).T
    )
    parts = strips(means.nmeasured, means.nunits)
    return np.concatenate([np.abs(left @ means.shift[:, units]).argmax(axis=0) for units in parts])
