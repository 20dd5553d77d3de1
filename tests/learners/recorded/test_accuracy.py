import networkx as nx
import numpy as np
import pytest

import knockdag as kd
from benchmarks import learn_data
from benchmarks.learn_peers import z_matrix
from benchmarks.learn_public import average_precision, score_matrix
from knockdag.systems import erdos_renyi, workload

# Over two graphs.
MOST_ERRORS = {
    "paper": 3,
    "sparse": 1,
    "dense": 1,
    "scarce": 8,
    "partial": 24,
    "cancel": 4,
    "hidden": 5,
    "noisy": 6,
    "bent": 6,
}


@pytest.mark.parametrize("name", MOST_ERRORS)
def test_workloads_with_one_default(name):
    errors = []
    for problem in (workload(name, seed) for seed in (77, 78)):
        found = kd.learn(*problem.screen_rows(), mechanisms="linear" if name == "bent" else "auto")
        errors.append(kd.compare(found, problem.arcs).shd)
        if name not in ("bent", "cancel"):
            assert bool(found.confounded) == (name in ("hidden", "noisy"))
    assert sum(errors) <= MOST_ERRORS[name]


def test_a_hidden_cause_of_every_node(screen_of):
    scores = []
    for model in (erdos_renyi(50, 100, seed=seed) for seed in range(4)):
        values, targets = screen_of(model, 200)
        values += np.random.default_rng(0).normal(0, 0.5, (len(values), 1))
        scores.append(kd.compare(kd.learn(values, targets), model))
    assert np.mean([score.recall for score in scores]) >= 0.97
    # An error in a root's loading leaves faint false arcs out of it.
    assert np.mean([score.shd for score in scores]) <= 9


def test_run_effects(screen_of):
    model = erdos_renyi(40, 80, seed=0)
    values, targets = screen_of(model, 200)
    values += np.random.default_rng(0).normal(0, 0.15, (41, 40)).repeat(200, axis=0)
    found = kd.learn(values, targets)
    assert kd.compare(found, model).shd <= 2
    assert "no arc explains" in " ".join(found.notes)


def test_intervals_cover_the_true_effects():
    problem = workload("scarce", 3)
    frame = kd.learn(*problem.screen_rows()).to_frame().dropna(subset="effect")
    truth = problem.model.weights[frame.source.to_numpy(int), frame.target.to_numpy(int)]
    assert 0.9 < ((frame.low < truth) & (truth < frame.high)).mean() < 0.99


def test_pvalues_of_absent_pairs_are_uniform():
    problem = workload("sparse", 3)
    frame = kd.learn(*problem.screen_rows()).to_frame(all_pairs=True)
    absent = frame[frame.status == "absent"].pvalue.dropna()
    assert len(absent) > 9000
    assert 0.04 < (absent < 0.05).mean() < 0.06


def test_no_arcs_are_found_where_there_are_none(screen_of):
    model = erdos_renyi(30, 0, seed=0)
    assert sum(bool(kd.learn(*screen_of(model, 20, seed=seed)).arcs) for seed in range(40)) <= 5


def test_independent_sparse_counts_give_no_arcs():
    rng = np.random.default_rng(0)
    targets = [{f"guide{row % 30}"} if row >= 1000 else set() for row in range(2500)]
    rates = rng.uniform(0.005, 0.3, 100)
    found = [kd.learn(rng.poisson(rates, (2500, 100)), targets) for _ in range(10)]
    assert sum(bool(one.arcs) for one in found) <= 1
    pvalues = np.concatenate([one.to_frame(all_pairs=True).pvalue.dropna() for one in found[:4]])
    assert 0.002 < (pvalues < 0.005).mean() < 0.01


@pytest.mark.parametrize("label", [dict, set])
def test_light_tunnel(shared_data, label):
    """As a `set`, a colour's strengths come under one label."""
    case = learn_data.light_tunnel(shared_data)
    targets = list(map(label, case.targets))
    found = kd.learn(case.values, targets, nodes=case.nodes)
    ours, true = ({a for a in arcs if a[0] in ("red", "green")} for arcs in (found.arcs, case.arcs))
    assert len(true) == 14
    assert true <= ours
    assert len(ours - true) <= 1


def test_sachs(shared_data):
    """Its conditions differ too much to bear out most arcs, which are left unresolved."""
    case = learn_data.sachs(shared_data)
    found = kd.learn(case.values, case.targets, nodes=case.nodes)
    frame = found.to_frame(all_pairs=True).set_index(["source", "target"])
    assert kd.compare(found, case.arcs).shd <= 17
    assert (frame.status[list(case.arcs)] == "absent").sum() <= 3


def test_dream4_ranking_beats_z_scores(shared_data):
    case = learn_data.dream4(shared_data / "dream4" / "size100_1")
    ours, theirs = (average_precision(scores(case), case) for scores in (score_matrix, z_matrix))
    assert ours > 1.15 * theirs


def test_papalexi_interferon_pathway(shared_data):
    found = kd.learn(shared_data / "papalexi" / "papalexi_converted.h5ad", "target")
    assert {"IFNGR1", "IFNGR2", "JAK2"} <= nx.ancestors(found.to_nx(), "STAT1")


@pytest.mark.parametrize("seed", [103, 109])
def test_a_reversed_arc_whose_routes_cancel_is_turned_in_a_dense_graph(seed):
    problem = workload("dense", seed)
    assert kd.compare(kd.learn(*problem.screen_rows()), problem.arcs).shd <= 1
