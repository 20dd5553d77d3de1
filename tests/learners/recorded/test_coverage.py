"""A screen with more nodes than the scatter may cover."""

import numpy as np
import pytest

import knockdag as kd
from benchmarks.screens_linear import Linear
from knockdag.effects import estimate_shifts
from knockdag.learners.priors import Priors
from knockdag.learners.recorded import coverage
from knockdag.learners.recorded.means import Means
from knockdag.systems import erdos_renyi

ACTIVE, IDLE = 12, 28


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(coverage, "affordable_nodes", lambda means: 16)


def wide_screen(seed):
    """Knockouts in a small network, beside nodes that nothing moves. Those are joined in pairs."""
    model, rng = erdos_renyi(ACTIVE, 18, seed=seed), np.random.default_rng(seed)
    regimes = [{}, *({node: -2} for node in model.nodes)]
    rows = np.vstack([model.sample(100, do, seed=rng) for do in regimes])
    idle = rng.normal(size=(len(rows), IDLE))
    idle[:, 1::2] += idle[:, ::2]
    return np.hstack([rows, idle]), [set(do) for do in regimes for _ in range(100)], model


@pytest.mark.parametrize("seed", range(3))
def test_what_moved_is_covered_and_the_rest_is_not_called_absent(seed):
    rows, targets, model = wide_screen(seed)
    order = np.random.default_rng(seed).permutation(ACTIVE + IDLE)
    plain = kd.learn(rows, targets)
    found = kd.learn(rows[:, order], targets, nodes=order.tolist())
    assert found.arcs == plain.arcs
    assert {arc for arc in found.arcs if min(arc) < ACTIVE} == model.arcs
    assert any("among 16 of the nodes" in note for note in found.notes)
    status = found.to_frame(all_pairs=True).set_index(["source", "target"]).status
    assert all(status[node, node + 1] != "absent" for node in range(ACTIVE, ACTIVE + IDLE, 2))
    assert (
        status.loc[list(range(ACTIVE)), list(range(ACTIVE, len(order)))] == "absent"
    ).mean() > 0.85


def test_known_and_forbidden_arcs_hold_inside_and_outside():
    rows, targets, model = wide_screen(0)
    known, forbidden = (
        [(node, node + 1) for node in range(ACTIVE, ACTIVE + IDLE, 2)],
        min(model.arcs),
    )
    found = kd.learn(rows, targets, known=known, forbidden=[forbidden])
    assert found.arcs >= set(known)
    assert forbidden not in found.arcs


def test_nodes_that_moved_and_are_not_covered_get_their_arcs_from_the_changes(monkeypatch):
    monkeypatch.setattr(coverage, "affordable_nodes", lambda means: 9)
    true = false = 0
    for rows, targets, model in map(wide_screen, range(5)):
        arcs = kd.learn(rows, targets).arcs
        true, false = true + len(arcs & model.arcs), false + len(arcs - model.arcs)
    assert true >= 78  # Of 90.
    assert false <= 3


def test_hidden_states_of_few_rows_are_found_and_reach_the_nodes_that_are_not_covered(monkeypatch):
    monkeypatch.setattr(coverage, "affordable_nodes", lambda means: 200)
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(90, 3)) @ rng.normal(size=(3, 400))
    rows = signal + rng.normal(0, 0.5, (90, 400))
    means = Means.of(estimate_shifts(kd.read_screen(rows, [set()] * 90)))
    skeleton = coverage.CoveredSearch(means, Priors.of(means.index, (), ()), 1).skeleton
    assert (len(skeleton.states), skeleton.covered.sum()) == (3, 200)
    others, states = ~skeleton.covered, skeleton.states * means.scale
    shared = [(table.T @ table)[others][:, ~others].ravel() for table in (states, signal)]
    assert np.corrcoef(shared)[0, 1] > 0.98
    assert np.median((skeleton.noise * means.scale**2)[others]) == pytest.approx(0.25, rel=0.25)


@pytest.mark.parametrize("seed", [4, 5])
def test_the_edges_of_a_poor_first_order_are_no_hidden_state(seed):
    case = Linear(60, 150, nrows=1000, ntargets=4)(seed)
    means = Means.of(estimate_shifts(kd.read_screen(case.values, case.targets, nodes=case.nodes)))
    skeleton = coverage.CoveredSearch(means, Priors.of(means.index, (), ()), 1).skeleton
    assert len(skeleton.states) == 0
    assert np.count_nonzero(~np.isnan(skeleton.margin)) <= len(case.arcs) + 2
