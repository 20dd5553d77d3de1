"""With population means the answer is a theorem, so it is compared with brute force."""

import networkx as nx
import numpy as np
import pytest

import knockdag as kd
from knockdag.systems import erdos_renyi, model_on
from knockdag.systems.variants import with_cancelling_arcs
from tests.reference.graphs import robust_closure_arcs
from tests.reference.kric import literal_kric


def random_model(seed):
    rng = np.random.default_rng(seed)
    nnodes = int(rng.integers(2, 10))
    narcs = int(rng.integers(0, nnodes * (nnodes - 1) // 2 + 1))
    model = erdos_renyi(nnodes, narcs, seed=seed)
    return with_cancelling_arcs(model, 0.05, rng) if seed % 2 else model


def graph_of(model):
    graph = nx.DiGraph(list(model.arcs))
    graph.add_nodes_from(model.nodes)
    return graph


def arcs_with(found, status):
    frame = found.to_frame()
    return set(frame.loc[frame.status == status, ["source", "target"]].itertuples(False, None))


@pytest.mark.parametrize("options", [{}, {"value": 0}, {"preset": "paper"}], ids=str)
def test_kric_returns_the_robust_closure_and_uic_the_graph(options):
    for seed in range(120):
        model = random_model(seed)
        assert kd.uic(model, exact=True, **options).arcs == model.arcs, seed
        for k in range(1, 5):
            found = kd.kric(model, k, exact=True, **options)
            assert found.arcs == robust_closure_arcs(graph_of(model), k), (seed, k)
            assert max(map(len, found.screen.regimes)) <= k
            assert found.nexperiments == len(found.screen.regimes)


def test_an_arc_is_direct_exactly_when_its_other_routes_can_be_cut():
    for seed in range(30):
        model = random_model(seed)
        cuts = kd.min_vertex_cuts(graph_of(model), list(model.arcs))
        for k in (1, 2, 3):
            isolable = {arc for arc, cut in zip(model.arcs, cuts, strict=True) if len(cut) < k}
            assert arcs_with(kd.kric(model, k, exact=True), "direct") == isolable


def test_effects_are_the_weights():
    model = erdos_renyi(15, 45, seed=3)
    frame = kd.uic(model, exact=True).to_frame()
    assert np.allclose(frame.effect, model.weights.toarray()[frame.source, frame.target])


def test_agrees_with_the_literal_algorithm_in_fewer_experiments():
    model = erdos_renyi(40, 140, seed=0)
    arcs, nregimes = literal_kric(model.means, 40, 3)
    found = kd.kric(model, 3, exact=True)
    assert found.arcs == arcs
    assert found.nexperiments < nregimes


def test_raising_k_runs_only_what_is_new():
    model = erdos_renyi(25, 90, seed=1)
    first = kd.kric(model, 2, exact=True)
    second = kd.kric(model, 4, exact=True, screen=first.screen)
    assert second.arcs == kd.kric(model, 4, exact=True).arcs
    assert len(second.screen.regimes) == first.nexperiments + second.nexperiments
    assert kd.kric(model, 4, exact=True, screen=second.screen).nexperiments == 0


def test_every_partial_result_is_valid():
    model = erdos_renyi(9, 20, seed=2)
    for budget in range(kd.uic(model, exact=True).nexperiments):
        found = kd.uic(model, exact=True, max_experiments=budget)
        assert found.nexperiments == budget
        assert arcs_with(found, "direct") <= model.arcs <= found.arcs, budget
        assert "max_experiments" in found.notes[0]


def test_an_arc_that_an_unmoved_node_may_cancel_is_not_called_absent():
    model = kd.LinearModel.from_arcs({("a", "b"): 0.8, ("b", "c"): -0.6, ("a", "c"): 0.48})
    assert model.arcs <= kd.kric(model, 2, exact=True, max_experiments=2).arcs
    frame = kd.kric(model, 2, exact=True, allowed=["a", "c"]).to_frame(all_pairs=True)
    assert frame.set_index(["source", "target"]).status["a", "c"] == "unresolved"


def test_nodes_that_cannot_be_set_leave_pairs_open_but_none_wrong():
    for seed in range(0, 160, 2):
        model = random_model(seed)
        rng = np.random.default_rng(seed)
        allowed = {node for node in model.nodes if rng.random() < 0.75}
        found = kd.kric(model, 3, exact=True, allowed=allowed)
        assert all(regime.targets <= allowed for regime in found.screen.regimes)
        assert found.unmoved == set(model.nodes) - allowed
        assert arcs_with(found, "direct") <= model.arcs <= found.arcs, seed


def test_a_mediator_that_cannot_be_set_is_cut_off_upstream():
    model = kd.LinearModel.from_arcs({("a", "b"): 1, ("b", "m"): 1, ("m", "c"): 1, ("a", "d"): 1})
    found = kd.kric(model, 2, exact=True, allowed=["a", "b", "c", "d"])
    assert {("a", "b"), ("a", "d"), ("b", "m")} <= arcs_with(found, "direct")
    assert ("a", "c") not in found.arcs
    assert {("b", "c"), ("m", "c")} <= arcs_with(found, "unresolved")


def test_known_and_forbidden_arcs_save_experiments():
    model = erdos_renyi(12, 30, seed=4)
    others = {(a, b) for a in model.nodes for b in model.nodes if a != b} - model.arcs
    found = kd.kric(model, 2, exact=True, known=model.arcs, forbidden=others)
    assert found.arcs == model.arcs
    assert found.nexperiments == 13


def test_priors_that_the_data_contradict_are_honoured_and_reported():
    model = kd.LinearModel.from_arcs({("a", "b"): 1, ("b", "c"): 1, ("d", "c"): 1})
    found = kd.uic(model, exact=True, known=[("a", "d")], forbidden=[("a", "b")])
    assert found.arcs == {("b", "c"), ("d", "c"), ("a", "d")}
    assert len(found.notes) == 2


@pytest.mark.parametrize("name", ["pathfinder", "munin"])
def test_real_structures_at_their_required_cardinality(shared_data, name):
    model = kd.load_model(shared_data / "networks" / f"{name}.edges.csv")
    k = kd.required_cardinality(model.weights)
    assert kd.kric(model, k, exact=True).arcs == model.arcs
    assert kd.kric(model, k - 1, exact=True).arcs > model.arcs


def test_a_long_chain_whose_far_effects_vanish():
    model = model_on(nx.path_graph(300, nx.DiGraph), seed=0)
    assert kd.kric(model, 2, exact=True).arcs == model.arcs
