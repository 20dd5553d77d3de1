"""Loops, on rows drawn at the equilibrium of known equations."""

import numpy as np
import pytest

import knockdag as kd

RING = {(0, 1): 0.7, (1, 2): 0.7, (2, 0): -0.7, (2, 3): 0.8, (4, 1): 0.6}


def equilibria(arcs, *, cut=True, nsamples=400, seed=0):
    size = 1 + np.max(list(arcs))
    rng, rows, targets = np.random.default_rng(seed), [], []
    for regime in [[], *([node] for node in range(5))]:
        weights, noise = np.zeros((size, size)), rng.normal(3, 1, (nsamples, size))
        weights[tuple(np.transpose(list(arcs)))] = list(arcs.values())
        if cut:
            weights[:, regime] = noise[:, regime] = 0
        else:
            noise[:, regime] += 2
        rows.append(noise @ np.linalg.inv(np.eye(size) - weights))
        targets += [set(regime)] * nsamples
    return np.vstack(rows)[:, :5], targets


@pytest.mark.parametrize("cut", [True, False])
@pytest.mark.parametrize("arcs", [RING, {(0, 1): 0.6, (1, 0): 0.5, (4, 0): 0.7, (1, 3): -0.7}])
def test_a_loop_is_not_taken_for_a_hidden_cause(arcs, cut):
    runs = [kd.learn(*equilibria(arcs, cut=cut, seed=seed)) for seed in range(10)]
    right = [found for found in runs if found.arcs == set(arcs) and not found.confounded]
    assert len(right) >= 8
    assert all(len(found.feedback) == 1 for found in right)
    rows = [arc for found in right for arc in found.to_frame().itertuples()]
    assert np.mean([arc.low < arcs[arc.source, arc.target] < arc.high for arc in rows]) > 0.8


def test_a_hidden_cause_on_a_loop_is_not_taken_for_arcs():
    arcs = {(0, 1): 0.6, (1, 0): 0.5, (4, 0): 0.7}
    found = kd.learn(*equilibria(arcs | {(5, 1): 1, (5, 3): 1}))
    assert found.arcs == set(arcs)
    assert frozenset({1, 3}) in found.confounded


def test_known_and_forbidden_arcs_hold_in_a_loop():
    found = kd.learn(*equilibria(RING), known=[(4, 2)], forbidden=[(4, 1)])
    assert (4, 2) in found.arcs
    assert (4, 1) not in found.arcs


@pytest.mark.parametrize("seed", range(4))
def test_a_loop_of_two_nodes_alone(seed):
    rng, rows = np.random.default_rng(seed), []
    for kept in ([1, 1], [0, 1], [1, 0]):
        inputs = np.where(kept, rng.normal(1, 0.5, (300, 2)), -1)
        rows.append(inputs @ np.linalg.inv(np.eye(2) - np.array([[0, 0.6], [0.5, 0]]) * kept))
    found = kd.learn(np.vstack(rows), [set()] * 300 + [{0}] * 300 + [{1}] * 300)
    assert found.arcs == {(0, 1), (1, 0)}
