"""A screen with more nodes than the scatter may cover."""

import numpy as np
import pytest

import knockdag as kd
from knockdag.learners.recorded import coverage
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
    ).mean() > 0.9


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
