"""The promises of `learn` on screens that are unlike its model."""

import itertools

import numpy as np
import pytest

import knockdag as kd
from benchmarks.learn_scores import Score
from benchmarks.screens_unlike import UNLIKE, dead_guides, uneven_noise

# A result with no arcs would be honest too.
LEAST_RECALL = dict.fromkeys(UNLIKE, 0.95) | {"censored": 0.87, "dropouts": 0.85}


@pytest.mark.parametrize("family", UNLIKE)
def test_results_are_honest_and_arcs_are_found(family):
    # Curves take seconds for each screen, so the benchmark alone fits them.
    mechanisms = "linear" if family in ("censored", "products") else "auto"
    score = Score()
    for case in map(UNLIKE[family], range(4)):
        score.add(case.learning()(mechanisms=mechanisms), case)
    assert score.broken_limits == {}
    assert score.errors.recall >= LEAST_RECALL[family]


@pytest.mark.parametrize("seed", range(3))
def test_noisy_regimes_and_a_wild_sample_are_no_curves(seed):
    assert set(uneven_noise(seed).learning()().families.values()) <= {"linear"}


def test_hidden_states_outlast_a_better_order_and_are_no_curves():
    case = dead_guides(3)
    found = case.learning()()
    assert any("hidden states" in note for note in found.notes)
    assert kd.compare(found.arcs, case.arcs).shd <= 4


@pytest.mark.parametrize(("sources", "doubt"), [(range(4), 0.025), (range(4, 60), 2e-4)])
def test_a_forbidden_route_casts_no_doubt_on_an_arc(sources, doubt):
    target = np.repeat(np.arange(-1, 4), [6, 2, 2, 2, 2])
    values = np.random.default_rng(0).normal(0, 0.3, (len(target), 60))
    values[:, :4] -= 4 * (target[:, None] == np.arange(4))
    values[:, 4:12] += 0.7 * values[:, :4].repeat(2, axis=1)
    arcs = [(child // 2, 4 + child) for child in range(8)]
    others = [pair for pair in itertools.permutations(range(60), 2) if pair not in arcs]
    forbidden = [pair for pair in others if pair[0] in sources]
    found = kd.learn(values, [{node} - {-1} for node in target.tolist()], forbidden=forbidden)
    pairs = found.to_frame(all_pairs=True).set_index(["source", "target"])
    assert 1 - pairs.probability[arcs].mean() < doubt


def test_a_node_that_first_moves_in_the_last_step_of_a_sweep():
    rows = [[-1.35, 3.54, -4.19], [-1.8, np.nan, -8.19], [0.06, 3.52, -1.69], [5.69, 1.98, 8.98]]
    targets, loop = [set(), set(), {1}, {1}], {(0, 2), (2, 0)}
    found = kd.learn(1e99 * np.array(rows), targets, known=loop, forbidden=[(0, 1), (1, 2)])
    assert found.arcs >= loop


@pytest.mark.parametrize("seed", [9509, 9513, 9519])
def test_the_rest_of_a_wild_sample_makes_no_arcs(seed):
    case = uneven_noise(seed)
    assert len(case.learning()().arcs - case.arcs) <= 3
