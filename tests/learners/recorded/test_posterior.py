"""The fit of the means, against the dense model and brute force."""

import numpy as np
import pytest
from scipy import sparse, stats

import knockdag as kd
from benchmarks.screens_mixed import Recipe
from knockdag import _core
from knockdag.effects import estimate_shifts
from knockdag.learners.priors import Priors
from knockdag.learners.recorded import fit
from knockdag.learners.recorded.candidates import as_lists
from knockdag.learners.recorded.hyperparameters import Slab
from knockdag.learners.recorded.inference import infer
from knockdag.learners.recorded.means import Means
from tests.learners.recorded.test_feedback import RING, equilibria
from tests.reference.learn import parent_probabilities, true_shifts

NODE, SOURCES, RATE = 3, [0, 1, 2], 0.2


def one_visit(means, sampling, covariance, weights, inputs):
    """The core's odds for the arcs into NODE, with no edges, off-targets or proxies."""
    nunits, nnodes = means.shape
    source, target = np.nonzero(weights * (np.arange(nnodes) != NODE))
    node, unit = np.nonzero(inputs.T)
    own, none = as_lists(node, unit, nnodes), as_lists(node[:0], unit[:0], nnodes)
    slopes = weights[source, target][np.argsort(target, kind="stable")]
    shifts = true_shifts(weights, inputs)[unit, node]
    parents = as_lists(target, source, nnodes)
    model = _core.MeansModel(means.T, none, range(nnodes), parents, slopes, own, shifts)
    # Any part of the precision may be given as one of low rank.
    shared, never = np.linspace(-3, 3, 2 * nnodes).reshape(2, -1), np.full(nnodes, -np.inf)
    precision = sparse.csr_array(np.linalg.inv(covariance) + shared.T @ shared)
    odds = np.where(np.isin(range(nnodes), SOURCES), np.log(RATE / (1 - RATE)), -np.inf)
    table = np.array([[odds[0], -np.inf, -np.inf, 0.5, 0, 0, 0]] * len(SOURCES))
    out = model.sweep(
        order=[NODE],
        precision=(precision.indptr, precision.indices),
        precision_values=precision.data,
        shared=shared,
        sampling=sampling,
        run_effect=np.zeros(nnodes),
        lack_of_fit=0.0,
        slab=Slab(),
        base_odds=odds,
        pairs=as_lists(np.full(len(SOURCES), NODE), np.array(SOURCES), nnodes),
        pair_priors=table,
        reverse=[-1] * len(SOURCES),
        own_units=own,
        shift_priors=np.ones((len(node), 4)),
        silent_odds=never,
        off_target_odds=np.full(nunits, -np.inf),
        hit_size=1.0,
        proxy_odds=never,
        background=np.zeros(nnodes),
        siblings=np.ones(nunits),
        depth_weights=np.zeros(nnodes),
    )
    return 1 / (1 + np.exp(-out["log_odds"]))


def test_the_odds_of_a_node_s_parents_are_near_those_of_brute_force():
    ours, exact = [], []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        weights = np.zeros((5, 5))
        weights[[0, 1, 3], [1, 2, 4]] = rng.uniform(0.4, 0.9, 3)
        weights[SOURCES, NODE] = rng.normal(0, 0.5, 3) * (rng.random(3) < 0.5)
        inputs = np.vstack([np.zeros(5), -2 * np.eye(5)[SOURCES * 2]])
        mixing, sampling = rng.normal(size=(5, 8)), rng.uniform(0.02, 0.08, len(inputs))
        errors = rng.normal(size=(len(inputs), 8)) @ mixing.T * np.sqrt(sampling)[:, None]
        problem = (
            true_shifts(weights, inputs) + errors,
            sampling,
            mixing @ mixing.T,
            weights,
            inputs,
        )
        ours.append(one_visit(*problem))
        exact.append(parent_probabilities(*problem, NODE, SOURCES, RATE, Slab()))
    gaps = np.abs(np.subtract(ours, exact))
    assert ((np.array(exact) > 0.1) & (np.array(exact) < 0.9)).sum() >= 10
    assert gaps.mean() < 0.02
    assert gaps.max() < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_the_fitted_shifts_solve_the_equations_of_a_loop(seed):
    means = Means.of(estimate_shifts(kd.read_screen(*equilibria(RING, seed=seed))))
    found = infer(means, Priors.of(means.index, (), ()), 1)
    arcs, weights = found.pairs.take(found.pairs.chosen), np.zeros((5, 5))
    weights[arcs.source, arcs.target] = arcs.effect
    assert set(zip(arcs.source.tolist(), arcs.target.tolist(), strict=True)) == set(RING)
    inputs = np.zeros((means.nunits, 5))
    at_targets = means.own_unit, means.own_node
    inputs[at_targets] = (found.shift.T.toarray() - found.shift.T.toarray() @ weights)[at_targets]
    np.testing.assert_allclose(found.shift.T.toarray(), true_shifts(weights, inputs), atol=0.1)


def test_the_bayes_factor_of_a_normal_prior_is_a_ratio_of_densities():
    estimate, error, mean, spread = np.random.default_rng(0).uniform(0.1, 1, (4, 20))
    found = _core.normal_log_bayes(mean, spread**2, estimate / error**2, error**-2)
    with_arc = stats.norm.logpdf(estimate, mean, np.hypot(error, spread))
    assert found == pytest.approx(with_arc - stats.norm.logpdf(estimate, 0, error))
    with pytest.raises(ValueError, match="size"):
        _core.normal_log_bayes(mean[1:], spread, estimate, error)


@pytest.mark.parametrize("last_sound", [1, 4, 5])
def test_a_fit_that_runs_away_ends_as_it_was_when_last_sound(last_sound, monkeypatch):
    """The residuals are made to grow sixfold a sweep, from before or after the order is redone."""
    check, seen = fit._Fit._check_soundness, {}

    def check_grown(self):
        seen.setdefault(self.nsweeps, self.pairs)
        if (past := self.nsweeps - last_sound) > 0:
            self.tables = self.tables | {"residuals": self.means.shift * 6**past}
        check(self)

    monkeypatch.setattr(fit._Fit, "_check_soundness", check_grown)
    case = Recipe("modules", 24, "normal", "counts", True, 1, 1, 60, frozenset({"loops"}))(0)
    means = Means.of(estimate_shifts(kd.read_screen(case.values, case.targets)))
    posterior = infer(means, Priors.of(means.index, [], []), 1)
    assert max(seen) == last_sound + 2
    assert not posterior.converged
    assert np.array_equal(posterior.pairs.effect, seen[last_sound].effect)
    assert not np.array_equal(posterior.pairs.effect, seen[last_sound + 1].effect)
