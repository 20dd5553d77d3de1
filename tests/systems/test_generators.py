from collections import Counter

import causaldag as cd
import networkx as nx
import numpy as np
import pytest
from scipy import stats

from knockdag import InputError
from knockdag.systems import WORKLOADS, erdos_renyi, model_on, scale_free, workload


@pytest.mark.parametrize("generate", [erdos_renyi, scale_free])
@pytest.mark.parametrize(
    ("nnodes", "narcs"), [(1, 0), (5, 0), (9, 36), (9, 35), (50, 7), (50, 300)]
)
def test_sizes_and_weights(generate, nnodes, narcs):
    model = generate(nnodes, narcs, seed=1)
    assert (len(model.nodes), len(model.arcs)) == (nnodes, narcs)
    assert ((abs(model.weights.data) >= 0.25) & (abs(model.weights.data) <= 1)).all()
    assert model.arc_weights == generate(nnodes, narcs, seed=1).arc_weights


def test_every_arc_is_equally_likely():
    counts = Counter(arc for seed in range(300) for arc in erdos_renyi(4, 2, seed=seed).arcs)
    assert len(counts) == 12
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_scale_free_models_have_hubs():
    most = [
        np.diff(make(2000, 4000, seed=0).weights.indptr).max() for make in (erdos_renyi, scale_free)
    ]
    assert most[1] > 5 * most[0]


def test_weights_on_a_structure_do_not_depend_on_its_form():
    arcs = [("b", "c"), ("a", "b"), ("a", "c")]
    forms = arcs, arcs[::-1], nx.DiGraph(arcs), cd.DAG(arcs=set(arcs))
    first, *rest = (model_on(form, seed=0).arc_weights for form in forms)
    assert set(first) == set(arcs)
    assert rest == [first] * 3


def test_impossible_requests_are_refused():
    with pytest.raises(InputError, match="at most 3 arcs"):
        erdos_renyi(3, 4)
    with pytest.raises(InputError, match="give one of 'paper'"):
        workload("papers")


@pytest.mark.parametrize("name", sorted(set(WORKLOADS) - {"mid", "large", "huge"}))
def test_screens_are_a_control_and_knockouts(name):
    problem = workload(name, 0)
    values, targets = problem.screen_rows()
    nregimes = 31 if name == "partial" else len(problem.nodes) + 1
    assert values.shape == (nregimes * problem.nsamples, len(problem.nodes))
    assert set(Counter(targets).values()) == {problem.nsamples}
    own = [row[node] for row, nodes in zip(values, targets, strict=True) for node in nodes]
    assert np.sqrt(np.mean(np.square(own))) == pytest.approx(0.5 * (name == "noisy"), abs=0.02)
    np.testing.assert_array_equal(values, workload(name, 0).screen_rows()[0])


def test_cancel_has_one_exact_cancellation_wherever_it_can():
    model, plain = workload("cancel", 1).model, workload("sparse", 1).model
    effects = np.linalg.inv(np.eye(100) - model.weights.toarray())
    added = model.arcs - plain.arcs
    assert plain.arcs < model.arcs
    assert all(abs(effects[arc]) < 1e-12 < 0.25 < abs(model.weights[arc]) for arc in added)
    assert len(targets := {target for _, target in added}) == len(added) > 20
    indirect = (abs(effects - np.eye(100)) > 0.25) & (model.weights.toarray() == 0)
    assert set(np.flatnonzero(indirect.any(axis=0))) <= targets


def residuals(problem, link=lambda values: values):
    rows = problem.system.sample(20_000, seed=0)
    return rows - link(rows) @ problem.model.weights


def test_hidden_causes_correlate_the_noise_and_leave_the_means():
    problem = workload("hidden", 0)
    shared = np.triu(np.cov(residuals(problem).T), 1) > 0.012
    assert 50 <= shared.sum() <= 62
    regimes = [{}, {3: 2.0}]
    np.testing.assert_array_equal(problem.system.means_of(regimes), problem.model.means_of(regimes))
    with pytest.raises(InputError, match="unknown node"):
        problem.system.sample(1, {("unseen", 0): 1})


def test_measurement_noise_is_not_passed_on():
    problem = workload("noisy", 0)
    expected = problem.model.covariance() + 0.25 * np.eye(100)
    sd = np.sqrt(expected.diagonal())
    seen = np.cov(problem.system.sample(20_000, seed=0).T)
    assert abs((seen - expected) / sd / sd[:, None]).max() < 0.05


def test_bent_parents_act_through_tanh():
    noise = residuals(workload("bent", 0), lambda values: 2 * np.tanh(values / 1.5))
    np.testing.assert_allclose(noise.mean(axis=0), 1, atol=0.02)
    np.testing.assert_allclose(np.cov(noise.T), 0.25 * np.eye(100), atol=0.015)
