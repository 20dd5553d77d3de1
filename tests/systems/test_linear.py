import pickle

import causaldag as cd
import numpy as np
import pandas as pd
import pytest
from graphical_models.classes import interventions as iv
from scipy import sparse, stats

from knockdag import InputError, LinearModel, Regime, _core
from knockdag.systems import erdos_renyi

MODEL = erdos_renyi(6, 11, seed=3, intercepts=np.arange(6.0), noise_sd=np.linspace(0.4, 1.4, 6))
MIDDLE = int(MODEL.order[3])


def assert_moments(rows, means, covariance):
    sd, error = np.sqrt(covariance.diagonal()) + 1e-6, 6 / np.sqrt(len(rows))
    np.testing.assert_allclose((rows.mean(0) - means) / sd, 0, atol=error)
    np.testing.assert_allclose((np.cov(rows.T) - covariance) / sd / sd[:, None], 0, atol=2 * error)


def test_noise_is_standard_normal_and_independent():
    rows = LinearModel(sparse.csr_array((37, 37)), 0, 1).sample(30_000, seed=0)
    values = rows.ravel()
    assert stats.kstest(values[:300_000], "norm").pvalue > 1e-3
    for cut in (3, 4):
        beyond = int((abs(values) > cut).sum())
        assert stats.binomtest(beyond, len(values), 2 * stats.norm.sf(cut)).pvalue > 1e-3
    assert len(np.unique(values)) == len(values)
    for power in (1, 2):
        neighbours = np.hstack([rows[1:], rows[:-1]]) ** power
        assert abs(np.corrcoef(neighbours.T) - np.eye(74)).max() < 5 / np.sqrt(len(rows))


def test_neighbouring_seeds_are_unrelated():
    model = LinearModel([[0]], 0, 1)
    firsts = np.array([model.sample(2, seed=seed)[:, 0] for seed in range(3000)])
    assert stats.kstest(firsts[:, 0], "norm").pvalue > 1e-3
    assert abs(np.corrcoef(np.hstack([firsts[1:], firsts[:-1]]).T) - np.eye(4)).max() < 0.08


def test_rows_depend_on_the_seed_alone():
    model = erdos_renyi(300, 600, seed=0)
    rows = model.sample(3001, {5: 2.0}, seed=7, threads=1)
    np.testing.assert_array_equal(rows, model.sample(3001, {5: 2.0}, seed=7, threads=5))
    np.testing.assert_array_equal(
        rows[:3], pickle.loads(pickle.dumps(model)).sample(3, {5: 2}, seed=7)
    )
    assert (rows[:, 5] == 2).all()
    assert not np.array_equal(model.sample(3), model.sample(3))
    np.testing.assert_array_equal(model.sample(3, seed=[1, 2]), model.sample(3, seed=[1, 2]))


@pytest.mark.parametrize(
    "setting",
    [
        iv.ConstantIntervention(3),
        iv.GaussIntervention(2, 4),
        iv.ShiftIntervention(-2),
        iv.ScalingIntervention(0.3, 2, mean=1),
        iv.BinaryIntervention(iv.ConstantIntervention(4), iv.GaussIntervention(-1, 2), 0.3),
        iv.MultinomialIntervention(
            [0.2, 0.8], [iv.GaussIntervention(), iv.ConstantIntervention(3)]
        ),
    ],
    ids=lambda setting: type(setting).__name__,
)
def test_interventions_agree_with_causaldag(setting):
    do = {MIDDLE: setting}
    np.random.seed(0)
    theirs = MODEL.to_gauss_dag().sample_interventional(do, 20_000)
    for rows in (theirs, MODEL.sample(20_000, do, seed=0)):
        assert_moments(rows, MODEL.means(do), MODEL.covariance(do))


def test_scaling_keeps_the_intercept_by_default():
    assert MODEL.means({MIDDLE: iv.ScalingIntervention(0)})[MIDDLE] == MODEL.intercepts[MIDDLE]


class Squared(iv.SoftInterventionalDistribution):
    def sample(self, parent_values, dag, node):
        return parent_values[:, 0] ** 2


def test_a_users_soft_intervention_sees_final_parents():
    chain = LinearModel.from_arcs({("a", "b"): 1, ("b", "c"): 1, ("c", "d"): 2}, nodes="dcba")
    _, c, b, a = chain.sample(50, {"c": Squared(), "b": Squared()}, seed=0).T
    np.testing.assert_array_equal([b, c], [a**2, b**2])
    with pytest.raises(InputError, match="moments of Squared"):
        chain.means({"c": Squared()})


def test_a_masked_array_sets_some_rows():
    mask = np.arange(21) % 3 > 0
    rows = MODEL.sample(21, {MIDDLE: np.ma.array(np.full(21, 9.0), mask=mask)}, seed=1)
    np.testing.assert_array_equal(rows[mask], MODEL.sample(21, seed=1)[mask])
    np.testing.assert_array_equal(rows[~mask], MODEL.sample(21, {MIDDLE: 9}, seed=1)[~mask])


def test_means_solve_the_equations_and_unreached_nodes_keep_their_bits():
    rng = np.random.default_rng(0)
    model = erdos_renyi(150, 500, seed=rng)
    regimes = [{int(node): rng.normal() for node in rng.choice(150, 3)} for _ in range(900)]
    means = model.means_of(map(Regime, regimes), threads=3)
    np.testing.assert_array_equal(means, model.means_of(regimes, threads=1))
    reach = LinearModel(abs(model.weights)).total_effects() > 0
    for regime, row in zip(regimes[::30], means[::30], strict=True):
        weights, intercepts = model.weights.toarray(), model.intercepts.copy()
        weights[:, list(regime)], intercepts[list(regime)] = 0, list(regime.values())
        np.testing.assert_allclose(row, np.linalg.solve(np.eye(150) - weights.T, intercepts))
        unreached = ~reach[list(regime)].any(axis=0)
        np.testing.assert_array_equal(row[unreached], model.means()[unreached])


def test_a_long_chain_stays_sparse():
    chain = LinearModel(sparse.eye_array(100_000, k=1), noise_sd=0)
    assert chain.means()[-1] == chain.sample(2, seed=0)[1, -1] == 100_000


def test_covariance_agrees_with_causaldag():
    theirs = cd.GaussDAG(list(range(6)), MODEL.arc_weights, variances=MODEL.noise_sd**2)
    np.testing.assert_allclose(MODEL.covariance(), theirs.covariance)


def test_labelled_tables_are_matched_by_name():
    weights = pd.DataFrame([[2, 0], [0, 0]], index=["a", "b"], columns=["b", "a"])
    model = LinearModel(weights, pd.Series({"a": 1, "b": 5}), {"a": 1, "b": 2})
    assert model.arc_weights == {("a", "b"): 2}
    assert (model.nodes, list(model.means()), list(model.noise_sd)) == (("b", "a"), [7, 1], [2, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearModel([[0, 1], [1, 0]], nodes="ab"), "cycle '.' -> '.'"),
        (lambda: LinearModel([[1]]), "cycle 0 -> 0"),
        (lambda: LinearModel([[0, 1]]), r"shape \(1, 2\)"),
        (lambda: LinearModel([[0, np.nan], [0, 0]], nodes="ab"), "'a' -> 'b' is nan"),
        (lambda: LinearModel([["x"]]), "real numbers"),
        (lambda: LinearModel(np.zeros((0, 0))), "no nodes"),
        (lambda: LinearModel(np.zeros((2, 2)), nodes="aa"), "duplicate node label 'a'"),
        (lambda: LinearModel([[0]], nodes="ab"), "2 labels"),
        (lambda: LinearModel([[0]], noise_sd=-1), "noise_sd is -1"),
        (lambda: LinearModel([[0]], intercepts=[1, 2]), "intercepts has shape"),
        (lambda: LinearModel([[0]], intercepts={}), "intercepts lacks 0"),
        (lambda: LinearModel([[0, 1e200], [0, 0]]).means({0: 1e200}), "overflow"),
        (lambda: LinearModel([[0, 1e200], [0, 0]]).sample(1, {0: 1e200}), "infinity for 1"),
        (lambda: MODEL.sample(3, {9: 0}), "unknown node 9"),
        (lambda: MODEL.sample(3, {0: np.nan}), "on 0 has nan"),
        (lambda: MODEL.sample(3, {0: np.full(3, np.nan)}), "NaN or infinity for 0"),
        (lambda: MODEL.sample(3, {0: np.ones(2)}), "each of the 3 rows"),
        (lambda: MODEL.sample(3, [0]), "give a dict"),
        (lambda: MODEL.sample(2.5), "nsamples is 2.5"),
        (lambda: MODEL.sample(3, seed=-1), "seed is -1"),
        (lambda: MODEL.means({0: iv.GaussIntervention(0, -1)}), "variance"),
        (lambda: MODEL.means({0: iv.MultinomialIntervention([0.5], [1])}), "adding up to 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_too_many_rows_are_refused():
    with pytest.raises(MemoryError, match="needs about"):
        MODEL.sample(10**13)


@pytest.mark.parametrize(
    ("first_term", "parents", "order"),
    [
        ([0, 0, 1], [0], [1, 0]),
        ([0, 0, 1], [2], [0, 1]),
        ([0, 1, 0], [0], [0, 1]),
        ([0, 0, 1], [0], [0, 0]),
    ],
)
def test_the_core_checks_its_arguments(first_term, parents, order):
    with pytest.raises(ValueError, match=r"order|range|offsets"):
        _core.Equations(first_term, parents, [1.0], np.ones((2, 3)), order)


def test_pandas_labels_that_do_not_fit_are_refused():
    import pandas as pd

    with pytest.raises(InputError, match="'a', 'c' among its rows or its columns"):
        LinearModel(pd.DataFrame(np.eye(2, k=1), index=["b", "c"], columns=["a", "b"]))
    with pytest.raises(InputError, match="unknown node 'c'"):
        LinearModel(np.eye(2, k=1), pd.Series({"b": 1, "c": 2}), nodes=["a", "b"])
