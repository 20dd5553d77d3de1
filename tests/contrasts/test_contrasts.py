import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import knockdag as kd
from knockdag.contrasts import effect_per_unit, find_contrasts, isolate, judge_pairs
from knockdag.screen import Regime

INDEX = {node: node for node in range(7)}


def random_regimes(rng):
    sets = {frozenset(rng.choice(7, rng.integers(4), replace=False).tolist()) for _ in range(60)}
    return [Regime(targets) for targets in sets]


@pytest.mark.parametrize("seed", range(15))
def test_isolation_agrees_with_a_list_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    routes = np.nonzero((rng.random((7, 7)) < 0.3) & ~np.eye(7, dtype=bool))
    graph = nx.DiGraph(list(zip(*routes, strict=True)))
    graph.add_nodes_from(INDEX)
    regimes, pairs = random_regimes(rng), rng.permutation(list(itertools.permutations(INDEX, 2)))
    expected = {
        (source, target, base)
        for (source, target), base in itertools.product(pairs.tolist(), regimes)
        if not {source, target} & base.targets and base.plus(source, None) in regimes
        if all(
            len(path) == 2 or base.targets & set(path)
            for path in nx.all_simple_paths(graph, source, target)
        )
    }
    contrasts = find_contrasts(regimes, INDEX)
    found = isolate(contrasts, routes, tuple(pairs.T), threads=2)
    bases = [regimes[base] for base in contrasts.base[found.contrast]]
    assert set(zip(pairs[found.pair, 0], found.target, bases, strict=True)) == expected


def test_a_held_node_that_moved_blocks_no_route():
    contrasts = find_contrasts([Regime([1]), Regime([0, 1])], INDEX)
    routes, pair = (np.array([0, 1]), np.array([1, 2])), (np.array([0]), np.array([2]))
    for z, count in ((0.5, 1), (np.nan, 1), (-8.0, 0)):
        assert len(isolate(contrasts, routes, pair, held_z=np.array([z])).pair) == count


def test_two_settings_of_a_source_are_a_contrast_in_any_order():
    regimes = [Regime({0: to, 1: 0.0}) for to in (1.0, 2.0, "high")]
    found = [find_contrasts(order, INDEX) for order in itertools.permutations(regimes)]
    assert len({contrasts.regime_pairs() for contrasts in found}) == 1
    assert found[0].held_sets() == (frozenset({1}),) * 2


def test_the_chance_of_any_false_direct_arc_is_alpha():
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(60), np.arange(60) % 3 + 1)
    runs = [
        judge_pairs(60, pair, rng.normal(size=len(pair)), alpha=0.2, ntests=60).direct.any()
        for _ in range(1000)
    ]
    assert stats.binomtest(sum(runs), 1000, 1 - np.exp(-0.2)).pvalue > 0.001


def test_absent_takes_a_test_with_power_and_no_doubt():
    pair, z = np.array([0, 0, 1, 2, 2, 3]), np.array([1.5, 0.2, 0.1, 0.3, 3.6, np.nan])
    power = np.array([1, 9, 2, 9, 1, 9.0])
    verdicts = judge_pairs(5, pair, z, alpha=0.05, ntests=1000, expected_z=power)
    assert verdicts.absent.tolist() == [True, False, False, False, False]
    assert verdicts.test.tolist() == [1, 2, 4, -1, -1]
    assert not verdicts.direct.any()


def test_a_response_of_half_the_expected_size_refutes_no_arc():
    z, expected = np.array([2.9]), np.array([5.8])
    assert not judge_pairs(1, np.array([0]), z, alpha=0.05, ntests=100, expected_z=expected).absent


def test_the_interval_of_a_ratio_covers_it():
    change, step = np.random.default_rng(0).normal([[3], [2]], [[0.2], [0.1]], (2, 4000))
    effect, error = effect_per_unit(change, np.array(0.2), step, np.array(0.1))
    assert 0.94 < (abs(effect - 1.5) < 1.96 * error).mean() < 0.96


@pytest.mark.parametrize("evidence", ["interventions", "all"])
def test_an_effect_on_spread_alone_has_an_interval_around_zero(evidence):
    covered = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        a = np.concatenate([rng.normal(0, 1, 400), np.full(400, 4.0), rng.normal(0, 1, 400)])
        b = np.append(rng.normal(size=800) * (1 + abs(a[:800])), np.full(400, 9.0))
        targets = [set()] * 400 + [{0}] * 400 + [{1}] * 400
        found = kd.learn(np.column_stack([a, b]), targets, evidence=evidence, test="distribution")
        row = found.to_frame().query("source == 0").iloc[0]
        assert (row.status, found.test) == ("direct", "distribution")
        covered += row.low < 0 < row.high
    assert covered >= 8
