import itertools
import math
from collections import defaultdict

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import knockdag as kd
from knockdag import theory
from knockdag.systems import erdos_renyi, workload


def digraph(model):
    return nx.from_scipy_sparse_array(model.weights, create_using=nx.DiGraph)


def products(graph, source, target):
    return {
        tuple(path): math.prod(graph.edges[arc]["weight"] for arc in itertools.pairwise(path))
        for path in nx.all_simple_paths(graph, source, target)
    }


@pytest.mark.parametrize("seed", range(8))
def test_each_strength_is_the_brute_force_minimum(seed):
    model = erdos_renyi(6, 4 + seed, seed=seed)
    graph, covariance, correlations = digraph(model), model.covariance(), {}
    for pair in itertools.combinations(range(6), 2):
        rest = set(range(6)) - set(pair)
        for given in (given for size in range(5) for given in itertools.combinations(rest, size)):
            if not nx.is_d_separator(graph, *pair, set(given)):
                inverse = np.linalg.inv(covariance[np.ix_(pair + given, pair + given)])
                size = abs(inverse[0, 1]) / np.sqrt(inverse[0, 0] * inverse[1, 1])
                correlations[pair, frozenset(given)] = size
    ci = theory.ci_faithfulness(model)
    assert ci.complete
    assert ci.strength == pytest.approx(min(correlations.values()))
    assert ci.strength == pytest.approx(correlations[ci.pair, ci.given])
    effects = {
        pair: sum(products(graph, *pair).values()) for pair in nx.transitive_closure(graph).edges
    }
    for found, sizes in (
        (theory.ia_faithfulness(model.to_gauss_dag()), model.arc_weights),
        (theory.intervention_faithfulness(model), effects),
    ):
        assert found.strength == pytest.approx(min(map(abs, sizes.values())))
        assert found.strength == pytest.approx(abs(sizes[found.pair]))


def test_the_papers_model_with_a_vanishing_covariance():
    model = kd.LinearModel([[0, 1, -3], [0, 0, 1.5], [0, 0, 0]], 0, 1)
    assert (theory.ci_faithfulness(model).strength, theory.ci_faithfulness(model).pair) == (
        0,
        (1, 2),
    )
    assert (
        theory.ia_faithfulness(model).strength
        == theory.intervention_faithfulness(model).strength
        == 1
    )


def test_a_bounded_search_says_so():
    model = erdos_renyi(30, 12, seed=0)
    found = theory.ci_faithfulness(model, max_given=1)
    assert not found.complete
    assert "at most" in str(found)
    with pytest.raises(kd.InputError, match="exponentially; with 30 nodes give at most 6"):
        theory.ci_faithfulness(model, max_given=20)


def test_a_model_without_arcs_is_always_faithful():
    for measure in (
        theory.ia_faithfulness,
        theory.ci_faithfulness,
        theory.intervention_faithfulness,
    ):
        assert measure(kd.LinearModel([[0]])).strength == math.inf


def test_cancelling_paths_are_found_strongest_first():
    model, plain = workload("cancel", 0).model, workload("sparse", 0).model
    found, graph = theory.cancelling_paths(model, within=1e-9, most_paths=4), digraph(model)
    assert {(pair.source, pair.target) for pair in found} >= model.arcs - plain.arcs
    for pair in found:
        every = products(graph, pair.source, pair.target)
        assert sum(every.values()) == pytest.approx(0, abs=1e-9)
        assert pair.paths == pytest.approx({path: every[path] for path in pair.paths})
        strongest = sorted(map(abs, every.values()), reverse=True)[:4]
        assert list(map(abs, pair.paths.values())) == pytest.approx(strongest)
    assert not theory.cancelling_paths(plain, within=1e-9)


def test_holding_a_node_can_take_away_a_lever():
    model = kd.LinearModel([[0, 2], [0, 0]], intercepts=[3, 0])
    assert theory.significance(model, {0: 0, 1: 5}) == theory.Significance(1, 1, {0: 3, 1: 1})
    assert theory.significance(model, 0, held={0: 0}).distances == {1: 0}


@pytest.mark.parametrize(("weight", "power", "alpha"), [(0.25, 0.8, 0.05), (-0.9, 0.9, 0.005)])
def test_the_rows_needed_give_that_power(weight, power, alpha):
    model, repeats = kd.LinearModel([[0, weight], [0, 0]]), 4000
    gamma = theory.significance(model, {0: 0}).gamma
    sd = np.sqrt((model.covariance()[1, 1] + model.covariance({0: 0})[1, 1]) / 2)
    rows = theory.rows_needed(weight, gamma, sd, power=power, alpha=alpha)
    control, moved = (
        model.sample(rows * repeats, do, seed=seed)[:, 1].reshape(rows, repeats)
        for seed, do in enumerate([{}, {0: 0}])
    )
    seen = np.mean(stats.ttest_ind(control, moved).pvalue < alpha)
    assert seen == pytest.approx(power, abs=0.025)


def test_rows_needed_at_the_extremes():
    assert theory.rows_needed(1e6, 1, 1) == 2
    assert theory.rows_needed(1e-4, 1, 1) == pytest.approx(
        100 * theory.rows_needed(1e-3, 1, 1), rel=1e-4
    )
    assert theory.rows_needed(1e-3, 1, 1) == pytest.approx(
        100 * theory.rows_needed(1e-2, 1, 1), rel=1e-4
    )
    with pytest.raises(kd.InputError, match="gamma is 0"):
        theory.rows_needed(1, 0, 1)


def test_the_ia_volume_has_its_closed_form_and_is_the_smallest():
    levels = np.array([0.001, 0.01, 0.05, 0.2, 0.5, 1])
    table = theory.violation_volumes(erdos_renyi(5, 7, seed=0), levels, ndraws=20_000, seed=0)
    ia, intervention, ci = table.share.to_numpy().reshape(3, -1)
    np.testing.assert_allclose(ia, 1 - (1 - levels) ** 7, atol=0.012)
    assert (ia <= 7 * levels + 0.003).all()
    assert (ia[:3] < intervention[:3]).all()
    assert (intervention[:3] < ci[:3]).all()
    assert ((table.low <= table.share) & (table.share <= table.high)).all()


def test_the_ci_volume_of_one_arc_has_its_closed_form():
    table = theory.violation_volumes({(0, 1)}, [0.5], ndraws=20_000, seed=0)
    assert table.share[2] == pytest.approx(0.5 / np.sqrt(1 - 0.5**2), abs=0.012)
    with pytest.raises(kd.InputError, match="conditioning sets"):
        theory.violation_volumes(erdos_renyi(30, 30), [0.1])


def reachability(arcs, k):
    """Who moves whom, under every set of fewer than k held nodes."""
    facts = []
    for held in (held for size in range(k) for held in itertools.combinations(range(4), size)):
        step = np.eye(4, dtype=int)
        for source, target in arcs:
            step[source, target] = source not in held and target not in held
        facts.append((np.linalg.matrix_power(step, 3) > 0).tobytes())
    return tuple(facts)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_classes_are_the_dags_that_no_experiment_separates(k):
    classes = defaultdict(list)
    for dag in theory.all_dags(range(4)):
        classes[reachability(dag, k)].append(dag)
    chosen = sorted(classes.values(), key=len, reverse=True)[::4]
    for members, others in itertools.pairwise(chosen):
        certain, possible = frozenset.intersection(*members), frozenset.union(*members)
        for dag in members:
            assert theory.equivalence_class(dag, k) == theory.EquivalenceClass(
                certain, possible - certain
            )
            assert theory.indistinguishable(dag, members[0], k)
            assert not theory.indistinguishable(dag, others[0], k)
