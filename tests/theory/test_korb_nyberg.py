"""Theorems 1 to 6, over every DAG on three and four nodes."""

import functools
import itertools

import causaldag as cd
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import knockdag as kd
from knockdag import theory
from knockdag.systems import erdos_renyi, model_on
from knockdag.systems.variants import with_cancelling_arcs

SIZES = pytest.mark.parametrize("size", [3, 4])


@functools.cache
def dags(size):
    return theory.all_dags(range(size))


@functools.cache
def realities(size):
    """Each DAG with random weights and, where paths can cancel, with an arc that cancels them."""
    rng = np.random.default_rng(size)
    plain = [model_on(dag, nodes=range(size), seed=rng) for dag in dags(size)]
    cancelled = [with_cancelling_arcs(model, 0.05, rng) for model in plain[:: size * size - 8]]
    models = plain + [model for model in cancelled if theory.cancelling_paths(model, within=1e-9)]
    return [(model, theory.augment(model).covariance().to_numpy()) for model in models]


@functools.cache
def parent_masks(size, augmented):
    masks = np.zeros((len(dags(size)), size), int)
    for row, dag in zip(masks, dags(size), strict=True):
        for source, target in dag:
            row[target] += 1 << source
    return np.c_[masks + (1 << size + np.arange(size)), 0 * masks] if augmented else masks


def admissible(covariance, masks):
    """Which DAGs lose no likelihood: their residual variances multiply to the determinant."""
    size = len(covariance)
    subsets = np.arange(1 << size)[:, None] >> np.arange(size) & 1
    inside = subsets[:, :, None] & subsets[:, None, :]
    logdet = np.linalg.slogdet(np.where(inside, covariance, np.eye(size)))[1]
    return (logdet[masks | 1 << np.arange(size)] - logdet[masks]).sum(axis=1) - logdet[-1] < 1e-12


def test_the_dags_are_all_there():
    assert [len(dags(size)) for size in (1, 2, 3, 4)] == [1, 3, 25, 543]
    assert all(nx.is_directed_acyclic_graph(nx.DiGraph(list(dag))) for dag in dags(4))


@SIZES
def test_theorem_3_the_augmented_distribution_gives_the_graph(size):
    for model, covariance in realities(size):
        assert kd.augmented(covariance=covariance).arcs == model.arcs


@SIZES
def test_theorems_4_and_5_only_the_truth_is_positive_and_admissible_under_augmentation(size):
    impostors = 0
    for model, covariance in realities(size):
        plain = admissible(model.covariance(), parent_masks(size, False))
        augmented = admissible(covariance, parent_masks(size, True))
        assert not (augmented & ~plain).any()
        # Any other survivor is the truth with further arcs, whose weights are then 0.
        assert augmented.tolist() == [dag >= model.arcs for dag in dags(size)]
        impostors += (plain & ~augmented).sum()
    assert impostors > len(realities(size))


@pytest.mark.parametrize(("size", "step"), [(3, 2), (4, 181)])
def test_admissibility_agrees_with_the_likelihood(size, step):
    for model, covariance in realities(size)[::-step]:
        plain = model.covariance()
        found = [theory.is_admissible(dag, plain) for dag in dags(size)]
        assert found == admissible(plain, parent_masks(size, False)).tolist()
        indicator_arcs = {(size + node, node) for node in range(size)}
        for dag in itertools.compress(dags(size), found):
            fits = theory.is_admissible(dag | indicator_arcs, covariance)
            assert fits == (dag >= model.arcs)
            assert (
                not fits
                or theory.implausibilities(dag | indicator_arcs, covariance).zero_arcs
                == dag - model.arcs
            )


def sparsest_dags(covariance, orders):
    """For each order, the one admissible DAG that fits it and has no arc of weight 0."""
    factors = np.linalg.inv(np.linalg.cholesky(covariance[orders[:, :, None], orders[:, None, :]]))
    for order, arcs in zip(orders.tolist(), abs(np.tril(factors, -1)) > 1e-9, strict=True):
        yield frozenset((order[i], order[j]) for j, i in np.argwhere(arcs).tolist())


@SIZES
def test_theorem_6_only_the_truth_is_plausible(size):
    # Without Type II the indicators are roots, so some order of the DAG puts them first.
    orders = np.array(
        [[*range(size, 2 * size), *order] for order in itertools.permutations(range(size))]
    )
    for model, covariance in realities(size):
        truth = model.arcs | {(size + node, node) for node in range(size)}
        # Without Type III each has one child at most; its own target is always one.
        rivals = set(sparsest_dags(covariance, orders))
        assert [dag for dag in rivals if sum(source >= size for source, _ in dag) <= size] == [
            truth
        ]


def test_theorem_6_over_every_order_of_the_six_variables():
    orders = np.array(list(itertools.permutations(range(6))))
    for model, covariance in realities(3)[::6]:
        truth = model.arcs | {(3 + node, node) for node in range(3)}
        for dag in set(sparsest_dags(covariance, orders)):
            assert bool(theory.implausibilities(dag, covariance, indicators=[3, 4, 5])) == (
                dag != truth
            )


@pytest.mark.parametrize("perfect", [True, False], ids=["theorem 1", "theorem 2"])
def test_interventions_tell_the_two_hesslow_models_apart(perfect):
    true = theory.hesslow()
    simpler = theory.fit({("pill", "pregnancy"), ("thrombosis", "pregnancy")}, true)
    np.testing.assert_allclose(simpler.covariance(), true.covariance(), atol=1e-12)
    reality = theory.augment(true, perfect=perfect)
    assert theory.is_admissible(true, reality, augmented=True)
    assert not theory.is_admissible(simpler, reality, augmented=True)


def test_pc_prefers_the_false_hesslow_graph_and_interventions_do_not():
    model = theory.hesslow()
    suffstat = cd.partial_correlation_suffstat(model.sample(5000, seed=0))
    tester = cd.MemoizedCI_Tester(cd.partial_correlation_test, suffstat, alpha=0.001)
    assert cd.pcalg({0, 1, 2}, tester).arcs == {(0, 1), (2, 1)}
    assert kd.augmented(*theory.augment(model).sample(5000, seed=0)).arcs == model.arcs
    assert kd.kric(model, k=2).arcs == model.arcs


@pytest.mark.parametrize("one_at_a_time", [False, True])
@pytest.mark.parametrize("perfect", [False, True])
def test_the_augmented_covariance_is_that_of_the_rows(perfect, one_at_a_time):
    options = {"perfect": perfect, "one_at_a_time": one_at_a_time, "rate": 0.2}
    reality = theory.augment(erdos_renyi(5, 9, seed=1), targets=[4, 0, 1, 2], **options)
    data, flags = reality.sample(100_000, seed=0)
    exact = reality.covariance().to_numpy()
    sd = np.sqrt(exact.diagonal())
    assert abs((np.cov(np.c_[data, flags].T) - exact) / sd / sd[:, None]).max() < 0.02
    assert (flags.sum(axis=1).max() == 1) == one_at_a_time
    assert (data[4][flags[4]].nunique() == 1) == perfect


def test_a_dag_is_augmented_with_random_weights():
    reality = theory.augment(cd.DAG({"lone"}, {("a", "b")}))
    assert reality.to_dag().arcs == {("a", "b"), ("I_a", "a"), ("I_b", "b"), ("I_lone", "lone")}


def test_reversal_keeps_the_distribution_and_adds_arcs_only_to_cover():
    for model, _ in realities(4)[:543:23]:
        for source, target in model.arcs:
            graph = nx.DiGraph(list(model.arcs - {(source, target)}))
            graph.add_nodes_from(model.nodes)
            if nx.has_path(graph, source, target):
                with pytest.raises(kd.InputError, match="close a cycle"):
                    theory.reverse_arc(model, source, target)
                continue
            turned = theory.reverse_arc(model, source, target)
            np.testing.assert_allclose(turned.covariance(), model.covariance(), atol=1e-12)
            np.testing.assert_allclose(turned.means(), model.means(), atol=1e-12)
            assert turned.arcs == theory.reverse_arc(model.to_dag(), source, target).arcs
            assert (target, source) in turned.arcs
            assert len(turned.arcs) - len(model.arcs) == len(
                graph.pred[source].keys() ^ graph.pred[target].keys()
            )


def test_reversal_returns_the_kind_that_it_was_given():
    matrix = np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]])
    expected = [[0, 1, 1], [0, 0, 0], [0, 1, 0]]
    assert theory.reverse_arc(matrix, 1, 2).tolist() == expected
    assert theory.reverse_arc(sparse.csc_array(matrix), 1, 2).toarray().tolist() == expected
    assert set(theory.reverse_arc(nx.DiGraph(matrix), 1, 2).edges) == {(0, 1), (0, 2), (2, 1)}
    with pytest.raises(kd.InputError, match="no arc 0 -> 1"):
        theory.reverse_arc(matrix, 0, 1)


def test_wrights_rules_give_the_correlations():
    model = erdos_renyi(6, 11, seed=2, noise_sd=np.linspace(0.3, 2, 6))
    sd = np.sqrt(model.covariance().diagonal())
    expected = model.covariance() / sd / sd[:, None]
    implied = theory.implied_correlations(theory.path_coefficients(model), nodes=model.nodes)
    np.testing.assert_allclose(implied, expected, atol=1e-12)
    for pair in itertools.combinations(range(6), 2):
        assert sum(theory.wright_paths(model, *pair).values()) == pytest.approx(expected[pair])
    with pytest.raises(kd.InputError, match="parents of 'b' would explain 4 times"):
        theory.implied_correlations({("a", "b"): 2})


def test_wrights_rules_take_a_model_as_well_as_its_coefficients():
    model = theory.hesslow()
    expected = theory.implied_correlations(theory.path_coefficients(model), nodes=model.nodes)
    assert theory.implied_correlations(model.to_gauss_dag()).equals(expected)


def test_an_indicator_needs_a_free_label_and_targets_a_list():
    with pytest.raises(kd.InputError, match="'I_a', which is taken"):
        theory.augment(kd.LinearModel(np.eye(2, k=1), nodes=["a", "I_a"]))
    with pytest.raises(kd.InputError, match="targets is 'pill'"):
        theory.augment(theory.hesslow(), targets="pill")
