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
_DOUBTFUL = -3.0  # The log-odds above which a rejected pair stays open.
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
        equations, fit, candidates = self.equations, self.equations.fit, self.candidates
        either_way = self.undirected | (self.unchecked & ~self._has_direction)
        turned = candidates[either_way]
        listed = candidates.plus(turned.target, turned.source)
        listed = listed.plus(self._spread_only.source, self._spread_only.target)
        listed = listed[~listed.among(self.problem.forbidden)]
        # Each pair reads its evidence from its candidate or, with no direction, from the reverse.
        forward = candidates.find(listed.source, listed.target)
        backward = candidates.find(listed.target, listed.source)
        mirrored = (
            np.append(either_way, False)[backward] & ~np.append(self.selected, False)[forward]
        )
        place = np.where(mirrored, backward, forward)

        def of(values: np.ndarray, fill: float = 0) -> np.ndarray:
            return np.append(values, np.array(fill, values.dtype))[place]

        selected, undirected, unchecked = of(self.selected), of(self.undirected), of(self.unchecked)
        tests = self._isolation.tests(listed, listed[selected | unchecked])
        direct, removed = selected & (np.abs(tests.z) > CLEAR) & ~undirected, of(self._removed)
        decided = (direct | removed) & (tests.lever >= 0)

        known_size = equations.stderr < _UNKNOWN_STDERR
        effect, stderr = (
            of(np.where(known_size, x, np.nan), np.nan) for x in (fit.effect, equations.stderr)
        )
        z = effect / stderr
        # The slopes of a pair, one each way, multiply to its squared partial correlation.
        df = equations.links.within.df + len(self.shifts.regimes)
        turn = 1 / (effect**2 + stderr**2 * of(df[candidates.target]))
        effect, stderr = (np.where(mirrored, x * turn, x) for x in (effect, stderr))
        # Where the regression does not bear out the test that decided, the test gives the numbers.
        overruled = direct & ~(z * np.sign(tests.effect) > CLEAR)
        overruled &= np.isfinite(tests.effect) | ~(np.abs(z) > CLEAR)
        effect = np.where(overruled, tests.effect, effect)
        stderr[overruled] = self._isolation.ratio_errors(tests, overruled)
        z = np.where(overruled | (decided & (removed | ~of(fit.is_link))), tests.z, z)
        log_odds = self._log_odds(listed, of(equations.log_odds, -equations.price / 4), z, selected)

        has_rows = self.problem.scatter.has_rows
        from_rows = selected & of((fit.roles == Role.CAUSE) & fit.is_link) & has_rows
        erratic = of(fit.is_link & (fit.effect**2 > equations.price * fit.stderr**2))
        spread = self._spread_changes.find(listed.source, listed.target) >= 0
        cases = [
            (direct, Status.DIRECT, Evidence.ISOLATED),
            (of(self._known), Status.INFERRED, Evidence.KNOWN),
            (undirected, Status.UNDIRECTED, Evidence.WITHIN if has_rows else Evidence.BETWEEN),
            (from_rows & of(equations.refutation < -_REFUTED), Status.INFERRED, Evidence.BOTH),
            (from_rows, Status.INFERRED, Evidence.WITHIN),
            (selected, Status.INFERRED, Evidence.BETWEEN),
            (spread, Status.UNRESOLVED, Evidence.SPREAD),
            (removed, Status.ABSENT, Evidence.REFUTED),
            (unchecked, Status.UNRESOLVED, Evidence.UNCHECKED),
            (equations.crowded[listed.target], Status.UNRESOLVED, Evidence.CROWDED),
            (of(self.refuted), Status.ABSENT, Evidence.CONFOUNDED),
            (erratic | (log_odds > _DOUBTFUL), Status.UNRESOLVED, Evidence.NO_POWER),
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
        held, bases = np.full(len(listed), -1), self.shifts.levers.base[tests.lever[decided]]
        bases, held[decided] = np.unique(bases, return_inverse=True)
        return replace(table, held=held, held_sets=[self.shifts.regimes[b].targets for b in bases])

    def _log_odds(
        self, listed: Candidates, fitted: np.ndarray, z: np.ndarray, selected: np.ndarray
    ) -> np.ndarray:
        """Finite, and positive exactly for the selected pairs; infinite only if known."""
        by_test = np.fmax(z**2 - self.equations.price, 1) / 2
        odds = np.where(
            np.isinf(fitted), np.where(selected, by_test, -self.equations.price / 2), fitted
        )
        if self.change_odds is not None:
            from_changes = self.change_odds[listed.source, listed.target]
            odds = np.where(np.isnan(from_changes), odds, from_changes)
        odds[listed.among(self.problem.known)] = np.inf
        return np.where(selected, np.maximum(odds, 1e-3), np.minimum(odds, -1e-3))

    def other_pairs(self) -> UnfittedPairs:
        equations, shifts = self.equations, self.shifts
        ample = equations.links.within.df * NOTABLE**2 > equations.price
        noiseless = equations.fit.noise < _NO_NOISE
        largest = shifts.screen.moments([int(shifts.screen.sizes().argmax())])
        sources_only = (0, shifts.nnodes - shifts.nmeasured)
        return UnfittedPairs(
            rank=equations.rank,
            terms=self.candidates[equations.fit.roles != Role.ABSENT],
            within=self.problem.scatter.pooled,
            signal=sparse.csr_array(shifts.signal),
            weights=equations.means.weights,
            residuals=equations.fit.residuals,
            noise=equations.fit.noise,
            skewness=np.pad(largest.skewness[0], sources_only),
            nrows=max(self.problem.scatter.df.max(), 1),
            units=self.units,
            spread=np.pad(np.sqrt(shifts.variance), sources_only, constant_values=1),
            inert=np.pad(shifts.constant | noiseless, sources_only) & ~shifts.targeted.any(axis=1),
            placed=np.pad(ample & ~noiseless, sources_only),
            crowded=np.pad(equations.crowded, sources_only),
            spread_changes=self._spread_changes,
            forbidden=Candidates.of(self.problem.forbidden, equations.rank, shifts.nmeasured),
            price=equations.price,
            change_odds=self.change_odds,
        )
