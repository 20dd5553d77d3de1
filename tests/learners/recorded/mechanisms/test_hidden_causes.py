"""Hidden causes in curved systems: they are no arcs, and true arcs are not taken for them."""

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from benchmarks.mechanism_systems import simulate
from knockdag.learners.recorded.mechanisms.control_functions import check_inputs
from knockdag.learners.recorded.mechanisms.imputation import Imputed
from knockdag.learners.recorded.mechanisms.sample import Sample

RUN = {"threads": 1, "progress": False}


@pytest.mark.parametrize("causal", [True, False])
def test_a_parents_noise_tells_a_cause_from_a_hidden_one(causal):
    rng = np.random.default_rng(0)
    above, hidden, noise = rng.normal(size=(3, 3000))
    source = 2 * np.tanh(above) + hidden
    values = np.column_stack([above, source, np.abs(source if causal else hidden) + noise / 2])
    sample = Sample.of(values, np.zeros(3000, int), [[]], np.zeros(3, bool))
    first, second, node = np.argsort(sample.columns).tolist()
    sample = sample.with_noises({second: hidden[np.argsort(source)][_ranks(sample.codes[second])]})
    present = [second] if causal else [second, first]
    graph = {first: (), second: (first,), node: tuple(present)}
    found = check_inputs(sample, node, present, [sample.noise_of(second)], graph, [])
    assert found.best == {second if causal else sample.noise_of(second)}
    assert found.log_bayes[second] * (1 if causal else -1) > 2


def _ranks(values):
    return np.argsort(np.argsort(values))


def screen(child):
    """a -> b and d -> c, and c has what `child` makes of b and a hidden cause of b."""
    rng, target = np.random.default_rng(0), np.repeat(["", "", "", "a", "b", "c", "d"], 800)
    a, d, hidden, *noise = rng.normal(size=(5, 5600))
    a += 1.5 * (target == "a")
    d += 1.5 * (target == "d")
    b = np.where(target == "b", -2, 0.5 * a**2 + hidden + 0.4 * noise[0])
    c = np.where(target == "c", -2, child(b, hidden) + np.tanh(d) + 0.5 * noise[1])
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d}), [set(node) for node in target]


@pytest.mark.parametrize("forbidden", [[], [("b", "c"), ("c", "b")]])
def test_a_hidden_cause_is_named_and_passes_no_intervention_on(forbidden):
    found = kd.learn(*screen(lambda b, h: 2 * np.abs(h) + h), forbidden=forbidden, **RUN)
    assert found.arcs == {("a", "b"), ("d", "c")}
    assert found.confounded == {frozenset("bc")}
    assert "share a hidden cause" in found.explain("b", "c")
    assert ("forbidden" if forbidden else "a hidden cause or a run") in found.explain("b", "c")
    for do in ({}, {"b": -2.0}, {"b": 3.0}, {"a": 2.0}):
        assert found.predict(do)["c"] == pytest.approx(2 * np.sqrt(2 / np.pi), abs=0.1)


@pytest.mark.parametrize("beside", [set(), {"e"}], ids=["alone", "with another target"])
def test_an_arc_is_found_beside_a_hidden_cause(beside):
    table, targets = screen(lambda b, hidden: 0.7 * b + 2 * np.abs(hidden))
    targets = [own | beside if "b" in own else own for own in targets]
    table["e"] = np.random.default_rng(1).normal([2 * ("e" in own) for own in targets])
    found = kd.learn(table, targets, **RUN)
    assert found.arcs == {("a", "b"), ("b", "c"), ("d", "c")}
    for b in (1.0,) if beside else (-2.0, 1.0):
        expected = 0.7 * b + 2 * np.sqrt(2 / np.pi)
        assert found.predict({"b": b})["c"] == pytest.approx(expected, abs=0.15)


def test_predictions_follow_a_linear_arc_that_the_correlations_point_the_other_way():
    found = kd.learn(*screen(lambda b, h: 1.5 * h), forbidden=[("b", "c"), ("c", "b")], **RUN)
    assert found.predict({"d": 2.0})["c"] == pytest.approx(np.tanh(2), abs=0.2)


def test_a_node_that_is_seen_only_where_it_is_set_has_no_noise():
    table, targets = screen(lambda b, hidden: 2 * np.abs(hidden))
    targets = [own | {"z"} if "d" in own else own for own in targets]
    table["z"] = np.random.default_rng(1).normal([0 if "z" in own else np.nan for own in targets])
    assert ("a", "b") in kd.learn(table, targets, mechanisms="smooth", **RUN).arcs


def test_imputed_noise_keeps_its_distribution_and_leaves_an_effect_in_the_rows():
    hidden, noise = np.random.default_rng(0).normal(size=(2, 3000))
    regime = np.repeat([0, 1], [2000, 1000])
    values = np.column_stack([np.where(regime, -2, hidden), hidden + noise / 2 + 3 * regime])
    sample = Sample.of(values, regime, [[], [0]], np.zeros(2, bool))
    source, node = np.argsort(sample.columns).tolist()
    sample = sample.with_noises({source: sample.variables[source].decode(sample.codes[source])})
    filled, gaps = Imputed(sample, node, (), {})[source].codes, sample.regime == 1
    child = sample.variables[node].decode(sample.codes[node])
    assert (filled[gaps].mean(), filled[gaps].std()) == pytest.approx((0, 1), abs=0.1)
    assert np.polyfit(filled[gaps], child[gaps], 1) == pytest.approx([1, 3], abs=0.1)


def test_a_root_that_is_knocked_out_at_its_mean_keeps_its_arcs():
    rng = np.random.default_rng(0)
    a, *noise = rng.normal(size=(3, 4000))
    a[3000:] = 0.02 * a[3000:]
    table = pd.DataFrame({"a": a, "b": np.abs(a) + noise[0] / 5, "c": np.tanh(a) + noise[1] / 5})
    found = kd.learn(table, [set()] * 3000 + [{"a"}] * 1000, **RUN)
    assert found.arcs == {("a", "b"), ("a", "c")}
    assert not found.confounded


@pytest.mark.parametrize("ntargeted", [0, 600])
def test_a_parent_is_not_replaced_by_its_noise_where_the_two_fit_alike(ntargeted):
    a, b, noise = np.random.default_rng(3).normal(size=(3, 3000))
    a[:ntargeted] += 1
    b += 0.6 * a
    table = pd.DataFrame({"a": a, "b": b, "c": a - b + 0.5 * a * b + 0.3 * noise})
    found = kd.learn(table, [{"a"}] * ntargeted + [set()] * (3000 - ntargeted), **RUN)
    assert set(map(frozenset, found.arcs)) == set(map(frozenset, ["ab", "ac", "bc"]))
    assert not found.confounded


@pytest.mark.parametrize(
    ("kinds", "size", "options", "most"),
    [
        (("additive", "neural"), (10, 16), {"children": 2, "targeted": 0.5}, (12, 9)),
        (("additive", "neural"), (6, 8), {"intervention": "knockout"}, (7, 4)),
        (("table",), (10, 14), {"targeted": 0.5}, (15, 12)),
    ],
)
def test_few_arcs_are_false_or_missed(kinds, size, options, most):
    errors = np.zeros(2, int)
    for seed in range(6):
        kind = kinds[seed % len(kinds)]
        case = simulate(kind, *size, seed, controls=1000, rows=300, hidden=2, **options)
        found = kd.learn(case.data, case.targets, **RUN).to_amat() > 0
        errors += [(found & ~case.truth).sum(), (case.truth & ~found).sum()]
    assert (errors <= most).all()
