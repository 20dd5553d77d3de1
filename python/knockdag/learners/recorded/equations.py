"""Each node's equation, from its links within regimes and the shifts between them."""

from __future__ import annotations

import numpy as np

from knockdag.learners.priors import among
from knockdag.learners.recorded.candidates import MOST_CANDIDATES, Candidates, strongest
from knockdag.learners.recorded.feedback import Loop, fit_loops
from knockdag.learners.recorded.fit import Role, fit_equations
from knockdag.learners.recorded.links import Links
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.misfit import Misfit
from knockdag.learners.recorded.ordering import Ordering
from knockdag.learners.recorded.problem import Problem
from knockdag.learners.recorded.robustness import has_heavy_tails
from knockdag.learners.recorded.shared_depth import pairs_due_to_depth
from knockdag.learners.recorded.shifts import CLEAR
from knockdag.learners.recorded.trust import Trust, surprise_of_effects

_MOST_ROUNDS = 8
_MOST_NEW_SUSPECTS = 8
_CURVED = 6.0  # Odds of 20 to 1.


class Equations:
    """Chooses the candidates' roles, and learns from them how far to trust each kind of evidence.

    The candidates are the links, and *suspects*: nodes whose moving shifted another further than
    its equation explains. A suspect may come later in the order, which closes a loop.
    """

    def __init__(self, problem: Problem, ordering: Ordering, misfit: Misfit) -> None:
        self.problem, self.shifts = problem, problem.shifts
        self.rank, self.close_calls = ordering.rank, ordering.close_calls
        self.crowded = ordering.crowded
        self.means = Means(problem, misfit)
        self.links = links = Links(problem, ordering)
        self.fit = links.measure(self.means.evidence)
        self.price = problem.price(len(links.arcs))
        self._required, self._excluded = problem.known, problem.forbidden
        self._trust, self._design = Trust(links.features.shape[1]), np.ones(len(links.arcs))
        self._nsuspects, self._surprise = 0, np.zeros(len(links.arcs))
        self.due_to_depth = links.arcs.among(pairs_due_to_depth(problem))
        self._loops: list[Loop] = []
        self._heavy = problem.scatter.has_rows and has_heavy_tails(problem)

        candidates = self._with_suspects(links.arcs.plus(*problem.known.T))
        if not self._heavy:
            self._settle(candidates)
            candidates = self.fit.candidates
        if self._heavy or (problem.scatter.has_rows and self.means.misfit.curvature > 0):
            self._design = links.design_effects()
            self._settle(candidates)
        if not self._heavy:
            self._close_loops()

    def impose(self, required: np.ndarray, excluded: np.ndarray) -> None:
        """Fit again with these arcs in and those out, whatever the regressions say."""
        self._required = np.vstack([self._required, required])
        self._excluded = np.vstack([self._excluded, excluded])
        candidates = self.fit.candidates
        room = MOST_CANDIDATES + 1 - candidates.sides
        fitting = strongest(required[:, 1], np.zeros(len(required)), room)
        self._refit(candidates.plus(*required[fitting].T))

    @property
    def log_odds(self) -> np.ndarray:
        """That each candidate is a cause; infinite where that was imposed."""
        odds = -(self.fit.contrasts + self._prices_used) / 2
        return np.logaddexp(*odds[:, 1::2].T) - np.logaddexp(*odds[:, ::2].T)

    @property
    def refutation(self) -> np.ndarray:
        """The evidence that a link's effect is 0 rather than its slope, as a squared z-score."""
        with np.errstate(invalid="ignore"):
            return self.fit.contrasts[:, Role.CAUSE] - self.fit.contrasts[:, Role.CONFOUNDED]

    @property
    def stderr(self) -> np.ndarray:
        # The rows decide the effect of a plain cause, so its error grows with theirs.
        design = self.fit.candidates.carried(self._design, self.links.arcs, 1)
        return self.fit.stderr * np.sqrt(np.where(self.fit.roles > Role.CAUSE, 1, design))

    def thresholds(self, source: np.ndarray, share: float = 1) -> np.ndarray:
        """The z-score that a change needs to make an arc, at this share of `alpha`.

        The level rises with the number of such arcs, as Benjamini and Hochberg's does; but not
        for an unmeasured source, of which nothing else is known.
        """
        alpha = self.problem.alpha * share
        strict, loose = (self.shifts.threshold(alpha * n) for n in (1, 1 + self._nsuspects))
        return np.where(source < self.shifts.nmeasured, max(loose, min(strict, CLEAR)), strict)

    def _settle(self, candidates: Candidates) -> None:
        arcs = self.links.arcs
        for number in range(_MOST_ROUNDS):
            misfit, before = self.means.misfit, self._refit(candidates)
            fit, place = self.fit, candidates.find(arcs.source, arcs.target)
            free = np.flatnonzero(fit.roles[place] > Role.CAUSE)
            variance = self.links.within.bias_scale * fit.noise[arcs.target]
            estimates = self.links.slope, fit.effect[place], fit.stderr[place], variance
            self._surprise[free] = surprise_of_effects(*(column[free] for column in estimates))
            costs = fit.contrasts[place, 1:] + self._occam()[:, None] * [0, 0, 1]
            present = (fit.roles[place] != Role.ABSENT) & np.isfinite(costs).all(axis=1)
            self._trust.update(self.links.features[present], costs[present])
            if not number and np.count_nonzero(fit.roles == Role.CONFOUNDED) > 10 + len(arcs) / 50:
                self._trust.doubt_weak_links()
            self.means.update(fit)
            self._nsuspects = int((fit.selected & ~fit.is_link).sum())
            candidates = self._with_suspects(candidates)
            calm = np.allclose(misfit, self.means.misfit, rtol=0.15, atol=0)
            steady = np.array_equal(before, fit.roles) and (number or not fit.has_false_slopes)
            if calm and steady and len(candidates) == len(fit.candidates):
                break

    def _close_loops(self) -> None:
        candidates = self.fit.candidates
        self._loops = fit_loops(self.problem, self.fit)
        if not self._loops:
            return
        arcs = np.vstack([loop.ends(loop.solution.arcs) for loop in self._loops])
        into = np.isin(candidates.target, np.concatenate([loop.targets for loop in self._loops]))
        self.impose(arcs, candidates.ends[into])

    def _refit(self, candidates: Candidates) -> np.ndarray:
        """Returns the roles that the fit started from."""
        roles = candidates.carried(self.fit.roles, self.fit.candidates)
        self._prices_used = prices = self._prices(candidates)
        evidence = self.links.within, self.means.evidence
        self.fit = fit_equations(self.problem, *evidence, candidates, prices, roles)
        for loop in self._loops:
            loop.write_into(self.fit)
        return roles

    def _occam(self) -> np.ndarray:
        """What each link pays as a biased cause, for having an effect of its own."""
        information = self.links.arcs.carried(self.fit.information, self.fit.candidates)
        return np.log1p(self.links.within.bias_scale * information.clip(0)) + self._surprise

    def _prices(self, candidates: Candidates) -> np.ndarray:
        """Minus twice the log of each role's prior odds against absence."""
        links = self.links
        prices = np.tile([0, 0, np.inf, np.inf], (len(candidates), 1))
        prices[:, Role.CAUSE] = self.thresholds(candidates.source) ** 2
        place = candidates.find(links.arcs.source, links.arcs.target)
        prices[place, 1:] = self.price * self._design[:, None] + self._trust.prices(links.features)
        prices[place, Role.BIASED_CAUSE] += self._occam()
        # A shared parent with a curved effect leaves weak links between its children.
        weak = links.correlation**2 < min(self.means.misfit.curvature / 8, 0.01)
        prices[place[weak & links.in_triangle], 1::2] += _CURVED
        # Depth accounts for these links, so the means alone must pay for an arc.
        prices[place[self.due_to_depth], 1::2] += self.price
        required = candidates.among(self._required)
        prices[required, ::2] = np.inf
        prices[candidates.among(self._excluded) & ~required, 1::2] = np.inf
        return prices

    def _with_suspects(self, candidates: Candidates) -> Candidates:
        shifts, levers, fit, means = self.shifts, self.shifts.levers, self.fit, self.means
        changed = np.abs(means.misfit.lever_z(shifts)) > self.thresholds(levers.source)[:, None]
        lever, target = np.nonzero(changed)
        source, moved = levers.source[lever], levers.moved[lever]
        precision = means.weights[target, moved] / fit.noise[target]
        z = np.abs(fit.residuals[target, moved]) * np.sqrt(precision)
        # A bias can cancel a slope, and so hide a cause from the order search. Where the
        # residuals are well behaved they can show it, even if no single change is clear.
        if fit.has_false_slopes and not self._heavy and not any(means.misfit):
            leftover, rank = means.leftover_z(fit), self.rank[: shifts.nmeasured]
            pairs = np.nonzero((leftover > CLEAR) & (rank[:, None] < rank))
            source, target = np.concatenate([(source, target), pairs], axis=1)
            z = np.append(z, leftover[pairs])
        new = (z > CLEAR) & (candidates.find(source, target) < 0)
        new &= ~among(source, target, self.problem.forbidden)
        room = np.minimum(MOST_CANDIDATES + 1 - candidates.sides, _MOST_NEW_SUSPECTS)
        chosen = np.flatnonzero(new)[strongest(target[new], z[new], room)]
        return candidates.plus(source[chosen], target[chosen])
