"""Each node's equation, from its links within regimes and the shifts between them."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.learners.recorded.candidates import Candidates, strongest
from knockdag.learners.recorded.misfit import Misfit, estimate_misfit
from knockdag.learners.recorded.ordering import Ordering
from knockdag.learners.recorded.problem import Problem
from knockdag.learners.recorded.robustness import design_effects, has_heavy_tails
from knockdag.learners.recorded.shifts import CLEAR
from knockdag.learners.recorded.trust import Role, Trust, link_features

_MOST_ROUNDS = 8
_STANDS_OUT = 3.5
_CURVED = 6.0  # Odds of 20 to 1.
_MOST_NEW_SUSPECTS = 8
_MOST_CANDIDATES = 256
_USUAL_BIAS = 0.4  # In residual standard deviations for one of the source.


class Equations:
    """Chooses the candidates' roles, and learns from them how far to trust each kind of evidence.

    The candidates are the *links* that the order search kept, and *suspects*: the sources of
    levers that moved a node further than its equation explains. A suspect may come later in the
    order, which closes a loop. All effects are standardised.
    """

    def __init__(self, problem: Problem, ordering: Ordering, misfit: Misfit) -> None:
        self.problem, self.shifts, self.rank = problem, problem.shifts, ordering.rank
        self.links = ordering.neighbours[ordering.neighbours.source < self.shifts.nmeasured]
        self._within, self.within_df = self._link_scatter(ordering)
        self.losses = problem.losses(self.within_df)
        self.price = problem.price(len(self.links))
        self.misfit, self.close_calls = misfit, ordering.close_calls
        self._required, self._excluded = problem.known, problem.forbidden
        self._rows = self.shifts.counts * ~self.shifts.targeted[: self.shifts.nmeasured]
        self.weights = misfit.worth(self._rows)
        self._design = np.ones(len(self.links))
        self._nsuspects = 0
        self.signal, self._observed = self.shifts.signal, self.shifts.signal != 0
        self._measure_links()
        self._trust = Trust(self._features.shape[1])
        self._design = np.ones(len(self.links))
        checkable = problem.scatter.has_rows and len(self.links) > 0
        heavy = checkable and has_heavy_tails(problem)
        if not heavy:
            self._settle()
        if heavy or (checkable and self.misfit.curvature > 0):
            self._design = design_effects(problem, self.links, self._within)
            self._settle()

    def _measure_links(self) -> None:
        """Find each link's slope, and drop the links that the rows contradict."""
        links, weights = self.links, self.weights
        self.candidates, self._bias_scale = links, np.ones(len(links))
        self.roles = np.full(len(links), Role.CAUSE, dtype=np.uint8)
        all_causes = np.tile([np.inf, 0, np.inf, np.inf], (len(links), 1))
        if self.problem.scatter.has_rows:
            self.weights = weights * (self.within_df < self.losses[:, 0] / 2)[:, None]
        self._fit(all_causes)
        slope, stderr, self.weights = self.effect, self.stderr, weights
        self._fit(all_causes)
        kept = (np.abs(slope) > CLEAR * stderr) | (np.abs(slope - self.effect) < CLEAR * stderr)
        z = slope / stderr
        self.correlation = (z / np.sqrt(z**2 + self.losses[links.target, 0]))[kept]
        self._bias_scale = (slope**2 / self.noise[links.target] + _USUAL_BIAS**2)[kept]
        self.links = links[kept]
        self._within = self.links.blocks_from(self._within, links)
        self._features = link_features(self.links, slope[kept], self.correlation)
        self._replace(self.links.plus(*self.problem.known.T))
        self._add_suspects()

    def _link_scatter(self, ordering: Ordering) -> tuple[np.ndarray, np.ndarray]:
        scatter = self.problem.scatter
        within = self.links.blocks_from(ordering.within, ordering.neighbours)
        if not scatter.has_gaps:
            return within, scatter.df
        # Filled gaps act as measurement noise, so whole rows are better where enough are left.
        whole, nrows = scatter.complete(self.links)
        rows = np.maximum(self.shifts.counts.sum(axis=1) - scatter.targeted_df, 1)
        df = nrows * np.minimum(scatter.df / rows, 1)
        enough = df >= 0.05 * scatter.df + 5 * self.links.sides
        blocks = np.where(enough[self.links.cells()[0]], whole, within)
        return blocks, np.where(enough, df, scatter.df)

    def _settle(self) -> None:
        for number in range(_MOST_ROUNDS):
            before, misfit = self.roles, self.misfit
            self._fit(self._prices())
            place = self.candidates.find(self.links.source, self.links.target)
            costs = self._contrasts[place, 1:] + self._occam()[place, None] * [0, 0, 1]
            present = (self.roles[place] != Role.ABSENT) & np.isfinite(costs).all(axis=1)
            self._trust.update(self._features[present], costs[present])
            if (self.roles > Role.CAUSE).any():
                self._predict_signal()
            self._reweigh()
            self._nsuspects = np.count_nonzero(self.selected & ~self.is_link)
            calm = np.allclose(misfit, self.misfit, rtol=0.15, atol=0)
            steady = np.array_equal(before, self.roles) and (number or (before <= Role.CAUSE).all())
            if number + 1 == _MOST_ROUNDS or (not self._add_suspects() and calm and steady):
                break

    def impose(self, required: np.ndarray, excluded: np.ndarray) -> None:
        """Fit again with these arcs in and those out, whatever the regressions say."""
        self._required = np.vstack([self._required, required])
        self._excluded = np.vstack([self._excluded, excluded])
        room = _MOST_CANDIDATES + 1 - self.candidates.sides
        fitting = required[strongest(required[:, 1], np.zeros(len(required)), room)]
        self._replace(self.candidates.plus(*fitting.T))
        self._fit(self._prices())

    @property
    def selected(self) -> np.ndarray:
        return (self.roles & Role.CAUSE).astype(bool)

    @property
    def log_odds(self) -> np.ndarray:
        """That each candidate is a cause; infinite where that was imposed."""
        odds = -(self._contrasts + self._prices()) / 2
        return np.logaddexp(*odds[:, 1::2].T) - np.logaddexp(*odds[:, ::2].T)

    @property
    def refutation(self) -> np.ndarray:
        """The evidence that a link's effect is 0 rather than its slope, as a squared z-score."""
        with np.errstate(invalid="ignore"):
            return self._contrasts[:, Role.CAUSE] - self._contrasts[:, Role.CONFOUNDED]

    @property
    def stderr(self) -> np.ndarray:
        # The rows decide the effect of a plain cause, so its error grows with theirs.
        design = self.candidates.carried(self._design, self.links, 1)
        return np.sqrt(self._effect_variance * np.where(self.roles == Role.BIASED_CAUSE, 1, design))

    @property
    def is_link(self) -> np.ndarray:
        return self.links.find(self.candidates.source, self.candidates.target) >= 0

    def thresholds(self, source: np.ndarray, share: float = 1) -> np.ndarray:
        """The z-score that a change needs to make an arc, at this share of `alpha`.

        The level rises with the number of such arcs, as Benjamini and Hochberg's does; but not
        for an unmeasured source, of which nothing else is known.
        """
        alpha = self.problem.alpha * share
        strict, loose = (self.shifts.threshold(alpha * n) for n in (1, 1 + self._nsuspects))
        return np.where(source < self.shifts.nmeasured, max(loose, min(strict, CLEAR)), strict)

    def _curved(self) -> np.ndarray:
        """What a link pays for being as weak as those that a shared, curved parent leaves."""
        weak = self.correlation**2 < min(self.misfit.curvature / 8, 0.01)
        return _CURVED * (weak & self._features[:, 2:4].any(axis=1))

    def _occam(self) -> np.ndarray:
        """What a biased cause pays for having an effect of its own."""
        scale = self.candidates.carried(self._bias_scale, self.links)
        return np.log1p(scale * self._information.clip(0))

    def _prices(self) -> np.ndarray:
        candidates = self.candidates
        prices = np.tile([0, 0, np.inf, np.inf], (len(candidates), 1))
        prices[:, Role.CAUSE] = self.thresholds(candidates.source) ** 2
        place = candidates.find(self.links.source, self.links.target)
        prices[place, 1:] = self.price * self._design[:, None] + self._trust.prices(self._features)
        prices[place, 1::2] += self._curved()[:, None]
        prices[:, Role.BIASED_CAUSE] += self._occam()
        required = candidates.among(self._required)
        prices[required, ::2] = np.inf
        prices[candidates.among(self._excluded) & ~required, 1::2] = np.inf
        return prices

    def _fit(self, prices: np.ndarray) -> None:
        candidates, shifts = self.candidates, self.shifts
        self.roles, contrasts, estimates, self.noise, residuals, leverages = _core.fit_equations(
            candidates.lists,
            candidates.blocks_from(self._within, self.links),
            self.losses,
            shifts.shift,
            self.signal,
            self.weights,
            ~self.is_link,
            1 / candidates.carried(self._bias_scale, self.links, 1),
            prices,
            self.roles,
            (self.roles == Role.CONFOUNDED).any(),
            self.problem.threads,
        )
        self._contrasts = contrasts.reshape(-1, len(Role))
        self.effect, self._effect_variance, self.bias, self._information = estimates.reshape(
            -1, 4
        ).T
        self.residuals = residuals.reshape(self.weights.shape)
        self._leverages = leverages.reshape(self.weights.shape)

    def _matrix(self, values: np.ndarray) -> sparse.csr_array:
        offsets, sources = self.candidates.lists
        return sparse.csr_array((values, sources, offsets), (len(offsets) - 1, self.shifts.nnodes))

    def _predict_signal(self) -> None:
        """Take for signal what the equations pass on from the targets, and what stands out from that.

        Many shifts are real but too small to see alone. Counted as noise, they would make a
        confounded link look like a cause.
        """
        shifts, (offsets, sources) = self.shifts, self.candidates.lists
        effects, self.signal = self.effect * self.selected, shifts.signal.copy()
        share = self.weights / self.weights.sum(axis=1, keepdims=True).clip(1e-300)
        precision = 1 / (1 / shifts.counts.clip(1e-100) + self.misfit.drift)
        for node in np.argsort(self.rank[: shifts.nmeasured]).tolist():
            terms = slice(offsets[node], offsets[node + 1])
            expected = effects[terms] @ self.signal[sources[terms]]
            rest = shifts.shift[node] - expected
            rest -= rest @ share[node]
            stands_out = rest**2 * precision[node] > _STANDS_OUT**2 * shifts.variance[node]
            self._observed[node] = stands_out | shifts.targeted[node]
            self.signal[node] = expected + rest * self._observed[node]

    def _reweigh(self) -> None:
        """Weigh each regime's mean by what sampling and the misfit leave of its precision."""
        shifts = self.shifts
        used = self.effect * (self.roles & 1)
        passed_on = (
            self._matrix(np.maximum(used**2, (used + self.bias) ** 2) * self.selected)
            @ self.signal**2
        )
        # A shift that counts as signal still carries its sampling error.
        variance = np.append(shifts.variance, np.zeros(shifts.nnodes - shifts.nmeasured))
        loose = np.where(self.is_link, self.bias, used) ** 2 * variance[self.candidates.source]
        noise = self.noise[:, None] + self._matrix(loose) @ self._observed.astype(float)
        if self.problem.scatter.has_gaps:
            gaps = np.zeros(shifts.shift.shape)
            gaps[: shifts.nmeasured] = (shifts.sizes / shifts.counts.clip(1) - 1).clip(0)
            gaps *= variance[:, None]
            noise += gaps[: shifts.nmeasured] + self._matrix(used**2) @ gaps
        sampling = noise / self._rows.clip(1e-100)
        usable = (self._rows > 0) & (self._leverages < 0.9) & ~shifts.constant[:, None]
        spread = np.broadcast_to(self.noise[:, None], usable.shape)
        self.misfit = estimate_misfit(
            self.residuals[usable] ** 2 / (1 - self._leverages[usable]),
            sampling[usable],
            np.array([spread[usable], passed_on[usable]]),
            self.misfit,
        )
        sampling += self.misfit.drift * spread + self.misfit.curvature * passed_on
        self.weights = self.noise[:, None] / sampling * (self._rows > 0)

    def structural_noise(self) -> np.ndarray:
        """The variance of each node given its causes, with what hidden causes add to it."""
        links = self.links
        target, row, column = links.cells()
        bias, first = links.per_row(
            np.zeros(links.nmeasured), links.carried(self.bias, self.candidates)
        )
        terms = self._within * bias[first[target] + row] * bias[first[target] + column]
        return self.noise + np.bincount(target, terms).clip(0) / self.within_df.clip(1)

    def _add_suspects(self) -> bool:
        shifts, levers, old = self.shifts, self.shifts.levers, self.candidates
        changed = np.abs(self.misfit.lever_z(shifts)) > self.thresholds(levers.source)[:, None]
        lever, target = np.nonzero(changed)
        source, moved = levers.source[lever], levers.moved[lever]
        precision = self.weights[target, moved] / self.noise[target]
        z = np.abs(self.residuals[target, moved]) * np.sqrt(precision)
        forbidden = Candidates(*self.problem.forbidden.T, self.rank, shifts.nmeasured)
        new = (z > CLEAR) & (old.find(source, target) < 0) & (forbidden.find(source, target) < 0)
        room = np.minimum(_MOST_CANDIDATES + 1 - old.sides, _MOST_NEW_SUSPECTS)
        chosen = np.flatnonzero(new)[strongest(target[new], z[new], room)]
        self._replace(old.plus(source[chosen], target[chosen]))
        return len(chosen) > 0

    def _replace(self, candidates: Candidates) -> None:
        old, self.candidates = self.candidates, candidates
        self.roles = self.candidates.carried(self.roles, old)
        self._information = self.candidates.carried(self._information, old)
