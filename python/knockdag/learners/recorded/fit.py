"""The posterior over arcs: sweeps over the nodes, with the priors estimated in between."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.learners.priors import Priors, pair_keys
from knockdag.learners.recorded.arc_priors import ArcPriors
from knockdag.learners.recorded.background import fit_background
from knockdag.learners.recorded.candidates import as_lists
from knockdag.learners.recorded.guides import Guides
from knockdag.learners.recorded.hyperparameters import shrunk_variances
from knockdag.learners.recorded.means import Means, student_inflation
from knockdag.learners.recorded.off_targets import OffTargets
from knockdag.learners.recorded.posterior import PairLikelihoods, Posterior, WeighedPairs, places
from knockdag.learners.recorded.run_effects import first_run_effects
from knockdag.learners.recorded.shortcuts import Shortcuts, Trades
from knockdag.learners.recorded.skeleton import Skeleton

_MOST_SWEEPS, _WARM_SWEEPS, _FULL_STEPS = 16, 3, 4
_EARLY_SWEEPS = 4  # After these, the arcs that the means show clearly are known.
_FAINT = 0.02  # A partial correlation.
_SLIGHT = 0.02  # A change in a probability that is not worth more sweeps than those.
_FIRST_LACK_OF_FIT, _MOST_LACK_OF_FIT, _LACK_OF_FIT_PRECISION = 0.05, 0.5, 400.0
_BEND_OF_COUNTS = 0.04  # Effects that multiply are only this linear on the scale of counts.
_MOSTLY_EXACT = 0.9
_EARLY_TRADE = 20.0  # The log-odds that a trade needs in the first sweeps.
_SOUND, _RUN_AWAY = 3.0, 30.0  # The largest residual, over the largest shift.
_TRADING_SWEEPS, _NO_TRADES = 10, Trades(*np.zeros((4, 0), dtype=np.intp))
_SHARED_DF = 30  # What the other nodes add to the degrees of freedom of a run effect.


def fit_posterior(
    means: Means,
    skeleton: Skeleton,
    priors: Priors,
    programs: np.ndarray | None = None,
    reorder: Callable[[WeighedPairs], Skeleton | None] | None = None,
) -> Posterior:
    """`programs` holds first guesses at the levels of shared responses, as programs × units.

    After a few sweeps, `reorder` may give a better skeleton, with which the fit goes on.
    """
    levels = np.zeros((0, means.nunits)) if programs is None else programs

    def swept(most: int) -> tuple[_Fit, bool]:
        fit = _started(means, skeleton, priors, levels)
        converged = fit.sweep_until(min(most, _EARLY_SWEEPS))
        if reorder and fit.nsweeps < most and (better := reorder(fit.pairs)):
            fit.go_on_with(better)
            converged = False
        return fit, converged or fit.sweep_until(most)

    fit, converged = swept(_MOST_SWEEPS)
    if fit.ran_away:
        # No one objective falls in every step. The fit is repeated as far as it was sound.
        sound = fit.last_sound
        del fit
        fit, converged = swept(sound)
    return fit.posterior(converged)


def _started(means: Means, skeleton: Skeleton, priors: Priors, levels: np.ndarray) -> _Fit:
    # If nothing is hidden, a stray label must not cost an edge. If something is, the edges must
    # not be forced on the means, and the fit starts again.
    if not means.sampled[skeleton.source].all():
        fit = _Fit(means, skeleton, priors, levels, sufficient=True)
        fit.sweep()
        exact_share = fit.priors.exact_share * fit.priors.edges.arc_share
        error = np.sqrt(_MOSTLY_EXACT * (1 - _MOSTLY_EXACT) / (fit.priors.edges.nchecked + 1))
        if exact_share > _MOSTLY_EXACT - error or not means.has_interventions:
            return fit
        del fit
    return _Fit(means, skeleton, priors, levels, sufficient=False)


class _Fit:
    """It starts with the edges as arcs. Hidden nodes follow the measured ones."""

    def __init__(
        self,
        means: Means,
        skeleton: Skeleton,
        given: Priors,
        programs: np.ndarray,
        *,
        sufficient: bool,
    ) -> None:
        self.means = means
        self.nnodes = nnodes = len(means.index) + len(programs)
        self._set_skeleton(skeleton)
        self.priors = ArcPriors(means, skeleton, given, nnodes, sufficient=sufficient)
        self.off_targets = OffTargets(means, self.priors.by_edges, common=sufficient)
        firm = self.priors.edges.real > 0.5
        plain = firm & ~means.sampled[skeleton.source]
        ends = skeleton.source[plain], skeleton.target[plain]
        arcs = sparse.csr_array((skeleton.slope[plain], ends), skeleton.slopes.shape)
        self.guides = Guides(means, programs, arcs, skeleton.noise + skeleton.state_noise)
        # Very many cells show thousands of faint edges, which would spread every shift everywhere.
        first = plain | (firm & (skeleton.z**2 > _FAINT**2 * skeleton.df))
        unread_node, unread_unit = np.nonzero(means.unread)
        self.model = _core.MeansModel(
            means.shift,
            as_lists(unread_node, unread_unit, means.nmeasured),
            self.order,
            as_lists(skeleton.target[first], skeleton.source[first], nnodes),
            skeleton.slope[first][np.argsort(skeleton.target[first], kind="stable")],
            self.guides.own_units,
            self.guides.first_shifts,
        )
        self.is_noisy = means.has_interventions and bool(means.varies_within.any())
        self.lack_of_fit = _FIRST_LACK_OF_FIT * self.is_noisy
        residual = self.model.tables()["residuals"].reshape(means.nmeasured, -1)
        usual, beyond = first_run_effects(means, skeleton, residual, self.priors.first_unseen)
        self.run_effect, self.is_responsive = means.run_effect.clip(usual + beyond), beyond > 0
        self.pairs = WeighedPairs(*np.zeros((2, 0), dtype=np.intp), *np.zeros((9, 0)))
        self.trades = _NO_TRADES
        self.background, self.tried, self.nsweeps = 0.0, self.trades.key, 0
        self.last_sound, self.ran_away = 0, False
        self._largest_shift = max(means.shift.max(), -means.shift.min(), 1.0)

    def _set_skeleton(self, skeleton: Skeleton) -> None:
        hidden = np.arange(self.means.nmeasured, self.nnodes)
        self.skeleton, self.order = skeleton, np.append(hidden, np.argsort(skeleton.rank))
        self.precisions = skeleton.precision(independent=True), skeleton.precision()

    def go_on_with(self, skeleton: Skeleton) -> None:
        """Keep the present arcs, and weigh them by other edges."""
        self._set_skeleton(skeleton)
        self.priors.go_on_with(skeleton, self.pairs)

    def sweep_until(self, most: int) -> bool:
        """Whether it converged within this many sweeps in all."""
        while self.nsweeps < most and not self.ran_away:
            if self.sweep():
                return True
        return False

    def _check_soundness(self) -> None:
        residuals = self.tables["residuals"]
        excess = max(residuals.max(), -residuals.min()) / self._largest_shift
        self.ran_away = self.nsweeps > 1 and not excess < _RUN_AWAY
        if excess < _SOUND or self.nsweeps == 1:
            self.last_sound = self.nsweeps

    def sweep(self) -> bool:
        """Visit every node, estimate the priors anew, and say whether nothing much has changed."""
        means, priors, guides, nhidden = (
            self.means,
            self.priors,
            self.guides,
            self.nnodes - self.means.nmeasured,
        )
        # Many arcs out of one source can mimic a hidden state, and then none is worth adding alone.
        warming = self.nsweeps < _WARM_SWEEPS and (
            len(self.skeleton.states) > 0 or guides.all_silent
        )
        precision, listed = self.precisions[not warming], priors.listed_pairs()
        if not means.varies_within.any() and self.nsweeps:
            # Exact means have no errors to weigh. As if they had, each node is read on its own.
            arcs = self.pairs.take(self.pairs.chosen & (self.pairs.source < means.nmeasured))
            fitted = replace(
                self.skeleton, source=arcs.source, target=arcs.target, slope=arcs.effect
            )
            precision = fitted.precision()
        run_effect = self.run_effect * student_inflation(means.nunits + _SHARED_DF)
        self.out = out = self.model.sweep(
            self._next_order(),
            (precision.local.indptr, precision.local.indices),
            precision.local.data,
            precision.shared,
            means.sampling,
            np.pad(run_effect, (0, nhidden), constant_values=np.median(run_effect)),
            self.lack_of_fit,
            priors.slab,
            priors.base_odds,
            as_lists(listed.target, listed.source, self.nnodes),
            listed.table,
            listed.reverse,
            guides.own_units,
            guides.priors(warming=warming),
            guides.silent_odds,
            self.off_targets.odds,
            guides.strengths.size,
            priors.proxy_odds,
            self.background * means.noise,
            self.off_targets.siblings,
            means.depth_weights,
        )
        self.nsweeps, self.tables = self.nsweeps + 1, self.model.tables()
        weighed = WeighedPairs(*(out[name] for name in WeighedPairs._fields))
        before, self.pairs = self.pairs, weighed.take(weighed.source < self.nnodes)
        pairs, hits = self.pairs, weighed.take(weighed.source >= self.nnodes)
        self.hits = hits._replace(source=hits.source - self.nnodes)
        exact_odds = listed.table[:, 1] - out["explained"][listed.reverse] * (listed.reverse >= 0)
        place = places(pair_keys(*pairs[:2]), pair_keys(listed.source, listed.target))
        exact_odds = np.append(exact_odds, -np.inf)[place] + pairs.given_bayes
        self.is_exact = exact_odds > pairs.log_odds - np.log(2)

        guides.update(out, pairs.source[pairs.chosen], first=self.nsweeps == 1)
        # Later steps are shorter, so that an arc and what replaces it cannot alternate.
        pace = min(_FULL_STEPS / self.nsweeps, 1) ** 2
        priors.update(listed, out, pairs, self.is_exact, guides, pace)
        self.is_vouched = self.is_exact & (not priors.attenuation.is_likely)
        self.off_targets.update(self.hits, priors.by_edges)
        steady = self._update_noise(run_effect, pace) if self.is_noisy else True
        self._check_soundness()
        then = np.append(before.probability, 0)[before.find(pairs.source, pairs.target)]
        slight = _SLIGHT * (self.nsweeps > _EARLY_SWEEPS)
        change = (np.abs(pairs.probability - then) - slight).clip(0).sum()
        settled = change < 0.01 * then.sum() + 0.1
        self.shortcuts = Shortcuts(
            pairs, self.is_vouched, self._likelihoods(), priors, out["node_information"]
        )
        # The last sweeps are left for the fit to settle.
        trading = self.nsweeps < _TRADING_SWEEPS
        self.trades = self.shortcuts.best_trades(self.tried) if trading else _NO_TRADES
        settled &= len(self.trades.arc) < 0.003 * then.sum() + 1e-9
        return bool(self.nsweeps > 1 and not warming and steady and settled)

    def _next_order(self) -> np.ndarray:
        """Take away the arcs that are to be traded, and put their new targets first."""
        if not self.nsweeps:  # The hidden nodes have no children to go by yet.
            return self.order[self.nnodes - self.means.nmeasured :]
        # While many arcs are missing, a false mediator can stand in for them.
        least = 0 if self.nsweeps >= _WARM_SWEEPS else _EARLY_TRADE
        arc, node, key, _ = self.trades.take(self.trades.log_odds > least)
        self.model.drop(self.pairs.source[arc], self.pairs.target[arc])
        self.tried = np.append(self.tried, key)
        # The old targets come next, or their other children would each take an arc in their place.
        later = [~np.isin(self.order, nodes) for nodes in (self.pairs.target[arc], node)]
        return self.order[np.lexsort(later)]

    def _likelihoods(self) -> PairLikelihoods:
        tables, column = self.tables, np.full(self.nnodes, -1)
        column[tables["moved"]] = np.arange(len(tables["moved"]))
        table = tables["likelihoods"].reshape(self.means.nmeasured, -1, 2)
        return PairLikelihoods(table, column, self.background * self.means.noise)

    def _update_noise(self, used: np.ndarray, pace: float) -> bool:
        """A step for the run effects, the background and the lack of fit; true if short."""
        means, out, measured = self.means, self.out, slice(self.means.nmeasured)
        score, information = out["run_score"][measured], out["run_information"][measured]
        wanted = shrunk_variances(used, score, information, self.is_responsive)
        arcs = self.pairs.take(self.pairs.chosen)
        background = fit_background(means, arcs, self._likelihoods(), self.priors.active_targets)
        self.background += pace * (background - self.background)
        run_step = pace * (wanted - self.run_effect)
        self.run_effect = self.run_effect + run_step
        step = out["bend_score"].sum() / (out["bend_information"].sum() + _LACK_OF_FIT_PRECISION)
        before = self.lack_of_fit
        least = max(before / 100, _BEND_OF_COUNTS * means.shifts.is_count.mean())
        step *= pace * (0.5 if step > 0 else 1)
        self.lack_of_fit = float(np.clip(before + step, least, _MOST_LACK_OF_FIT))
        moved = np.abs(run_step) / (self.run_effect + np.median(means.sampling))
        return moved.mean() < 0.05 and abs(self.lack_of_fit - before) < 0.2 * before + 1e-3

    def posterior(self, converged: bool) -> Posterior:
        means, out, nguides = self.means, self.out, len(self.means.own_node)
        tables = self.tables
        shifts = tables["shifts"], tables["shift_units"], tables["shift_starts"]
        return Posterior(
            means,
            self.skeleton,
            self.pairs._replace(log_odds=self.shortcuts.averaged_odds(self.tried)),
            self.hits,
            self.priors.edges,
            self.priors.confounding,
            self.priors.attenuation,
            self.is_exact,
            self.is_vouched,
            self.shortcuts.may_pass_unseen(out["exposure"]),
            self.priors.slab,
            self.priors.base_odds,
            self.priors.unseen_share,
            self._likelihoods(),
            sparse.csr_array(shifts, (self.nnodes, means.nunits)),
            tables["residuals"].reshape(means.nmeasured, -1),
            out["shift_variance"][:nguides],
            out["dead"][:nguides],
            self.guides.silent[: len(means.index)],
            self.guides.program_targets(out),
            self.run_effect,
            self.is_responsive,
            self.lack_of_fit,
            converged,
        )
