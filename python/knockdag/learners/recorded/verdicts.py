"""The status of each pair that the equations considered, and what that status rests on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from knockdag.learners.priors import among
from knockdag.learners.recorded.candidates import Candidates
from knockdag.learners.recorded.columns import Evidence, pair_table
from knockdag.learners.recorded.equations import Equations
from knockdag.learners.recorded.fit import Role
from knockdag.learners.recorded.isolation import Isolation, unmoved_nodes
from knockdag.learners.recorded.orientation import undirected_arcs
from knockdag.learners.recorded.other_pairs import NOTABLE, UnfittedPairs
from knockdag.learners.recorded.shifts import CLEAR
from knockdag.learners.recorded.unreplicated import odds_from_changes
from knockdag.results import PairTable, Status

_REFUTED = 6.0  # A squared z-score.
_UNKNOWN_STDERR = 1e4
_NO_NOISE = 1e-8


class Verdicts:
    """Masks are over the fit's candidates, once the isolating tests have had their say."""

    def __init__(self, equations: Equations) -> None:
        self.equations, self.shifts, self.problem = equations, equations.shifts, equations.problem
        self.change_odds = odds_from_changes(self.problem)
        if self.change_odds is not None:
            self._follow_changes(self.change_odds)
        self._isolation = Isolation(equations)
        removed = self._isolation.overrule()
        self.candidates = candidates = equations.fit.candidates
        self.selected = equations.fit.selected
        self.arcs = candidates[self.selected]
        self.unmoved = unmoved_nodes(self.shifts, self.problem.alpha)
        self._known = candidates.among(self.problem.known)
        self._removed = removed.find(candidates.source, candidates.target) >= 0
        correlated = equations.fit.roles == Role.CONFOUNDED
        self.refuted = correlated & (self._removed | (equations.refutation > _REFUTED))
        self.unchecked = correlated & ~self.refuted
        self.undirected = np.zeros(len(candidates), dtype=bool)
        self._has_direction = self._oriented()
        self.undirected[self.selected] = undirected_arcs(
            self.arcs, self._has_direction[self.selected]
        )
        self._spread_changes, self._spread_only = self._changes_of_spread()

    def _follow_changes(self, odds: np.ndarray) -> None:
        candidates = self.equations.fit.candidates
        unlikely = ~(odds[candidates.source, candidates.target] > 0)
        excluded = candidates[unlikely & ~candidates.among(self.problem.known)]
        self.equations.impose(np.argwhere(odds > 0), excluded.ends)

    def _oriented(self) -> np.ndarray:
        """The candidates directed by the user, or by a regime that targets just one end."""
        source, target = self.candidates.source, self.candidates.target
        acted = sparse.csr_array(self.shifts.targeted & ~self.unmoved[:, None])
        apart = (acted[source] != acted[target]).sum(axis=1) > 0
        if self.change_odds is None:
            apart &= ~self.candidates.among(self.equations.close_calls)
        one_way = self.candidates.among(self.problem.forbidden[:, ::-1])
        return apart | one_way | self._known | ~self.equations.fit.is_link

    def _changes_of_spread(self) -> tuple[Candidates, Candidates]:
        """Pairs that changed in spread but not in mean, and those of them with no route."""
        shifts, levers = self.shifts, self.shifts.levers
        threshold = shifts.threshold(self.problem.alpha) * self.equations.means.misfit.inflation(
            shifts
        )
        wider = shifts.changes.shape_z[levers.row] > threshold
        changed = np.abs(shifts.lever_z) > threshold
        free = ~shifts.targeted[: shifts.nmeasured].T[levers.moved]
        lever, target = np.nonzero(wider & free & ~changed)
        ends = np.column_stack([levers.source[lever], target])
        alone = self._isolation.routes(self.arcs)[lever, target] == 0
        # A route that carries a change of mean in another regime accounts for this change too.
        lever, target = np.nonzero(changed)
        accounted = among(ends[:, 0], ends[:, 1], np.column_stack([levers.source[lever], target]))
        layout = self.arcs.rank, shifts.nmeasured
        return Candidates.of(ends[alone | ~accounted], *layout), Candidates.of(ends[alone], *layout)

    @property
    def units(self) -> np.ndarray:
        return np.append(self.shifts.unit, np.ones(self.shifts.nnodes - self.shifts.nmeasured))

    def table(self) -> PairTable:
        equations, candidates, levers = self.equations, self.candidates, self.shifts.levers
        either_way = self.undirected | (self.unchecked & ~self._has_direction)
        turned = candidates[either_way]
        listed = candidates.plus(turned.target, turned.source)
        listed = listed.plus(self._spread_only.source, self._spread_only.target)
        listed = listed[~listed.among(self.problem.forbidden)]
        forward = candidates.find(listed.source, listed.target)
        backward = candidates.find(listed.target, listed.source)

        def laid_out(values: np.ndarray, fill: float = 0) -> np.ndarray:
            return listed.carried(values, candidates, fill)

        def both_ways(mask: np.ndarray) -> np.ndarray:
            return laid_out(mask) | np.append(mask, False)[backward]

        undirected = both_ways(self.undirected)
        unchecked = laid_out(self.unchecked) | both_ways(self.unchecked & either_way)
        selected = laid_out(self.selected) | undirected
        spread = self._spread_changes.find(listed.source, listed.target) >= 0
        tests = self._isolation.tests(listed, listed[selected | unchecked])
        direct = selected & (np.abs(tests.z) > CLEAR) & ~undirected
        removed = laid_out(self._removed)
        stderr = laid_out(
            np.where(equations.stderr < _UNKNOWN_STDERR, equations.stderr, np.nan), np.nan
        )
        effect = np.where(np.isnan(stderr), np.nan, laid_out(equations.fit.effect))
        log_odds = laid_out(equations.log_odds, -equations.price / 4)
        mirrored = (undirected | unchecked) & (forward < 0)
        log_odds[mirrored] = equations.log_odds[backward[mirrored]]
        z = effect / stderr
        z[mirrored] = (equations.fit.effect / equations.stderr)[backward[mirrored]]
        if self.change_odds is not None:
            odds = self.change_odds[listed.source, listed.target]
            log_odds = np.where(np.isnan(odds) | laid_out(self._known), log_odds, odds)
        log_odds = np.where(selected, np.maximum(log_odds, 1e-3), np.minimum(log_odds, -1e-3))
        imposed = np.isposinf(log_odds) & ~laid_out(self._known)
        log_odds[imposed] = np.fmax(np.fmax(z**2, tests.z**2) - equations.price, 1)[imposed] / 2

        is_cause = laid_out(equations.fit.roles == Role.CAUSE) & laid_out(equations.fit.is_link)
        has_rows = self.problem.scatter.has_rows
        checked = laid_out(equations.refutation < -_REFUTED)
        erratic = equations.fit.effect**2 > equations.price * equations.fit.stderr**2
        cases = [
            (direct, Status.DIRECT, Evidence.ISOLATED),
            (laid_out(self._known), Status.INFERRED, Evidence.KNOWN),
            (undirected, Status.UNDIRECTED, Evidence.WITHIN if has_rows else Evidence.BETWEEN),
            (selected & is_cause & has_rows & checked, Status.INFERRED, Evidence.BOTH),
            (selected & is_cause & has_rows, Status.INFERRED, Evidence.WITHIN),
            (selected, Status.INFERRED, Evidence.BETWEEN),
            (spread, Status.UNRESOLVED, Evidence.SPREAD),
            (removed, Status.ABSENT, Evidence.REFUTED),
            (unchecked, Status.UNRESOLVED, Evidence.UNCHECKED),
            (laid_out(self.refuted), Status.ABSENT, Evidence.CONFOUNDED),
            (laid_out(equations.fit.is_link & erratic), Status.UNRESOLVED, Evidence.NO_POWER),
            (log_odds > -CLEAR, Status.UNRESOLVED, Evidence.NO_POWER),
        ]
        masks, statuses, kinds = zip(*cases, strict=True)
        table = pair_table(
            (listed.source, listed.target),
            self.units,
            selected=selected,
            status=np.select(masks, statuses, Status.ABSENT),
            estimates=(effect, stderr),
            z=z,
            log_odds=log_odds,
            evidence=np.select(masks, kinds, Evidence.NO_EFFECT),
        )
        decided = (direct | removed) & (tests.lever >= 0)
        bases, numbers = np.unique(levers.base[tests.lever[decided]], return_inverse=True)
        held = np.full(len(listed), -1)
        held[decided] = numbers
        held_sets = [self.shifts.regimes[base].targets for base in bases]
        return replace(table, held=held, held_sets=held_sets)

    def other_pairs(self) -> UnfittedPairs:
        equations, shifts = self.equations, self.shifts
        ample = equations.links.within.df * NOTABLE**2 > equations.price
        noiseless = equations.fit.noise < _NO_NOISE
        sources_only = (0, shifts.nnodes - shifts.nmeasured)
        return UnfittedPairs(
            rank=equations.rank,
            terms=self.candidates[equations.fit.roles != Role.ABSENT],
            within=self.problem.scatter.pooled,
            signal=sparse.csr_array(shifts.signal),
            weights=equations.means.weights,
            residuals=equations.fit.residuals,
            noise=equations.fit.noise,
            units=self.units,
            inert=np.pad(shifts.constant | noiseless, sources_only) & ~shifts.targeted.any(axis=1),
            placed=np.pad(ample & ~noiseless, sources_only),
            spread_changes=self._spread_changes,
            forbidden=Candidates.of(self.problem.forbidden, equations.rank, shifts.nmeasured),
            price=equations.price,
            change_odds=self.change_odds,
        )
