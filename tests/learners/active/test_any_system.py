"""Discrete nodes, parents that interact, and apparatus that varies."""

import importlib.resources
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from knockdag.learners.active.joint_changes import _Baseline
from knockdag.systems import DiscreteModel, erdos_renyi
from tests.learners.active.test_sampled import status_of
from tests.reference.apparatus import OFFSETS, network, signs_among, unsteady
from tests.reference.awkward import AWKWARD


def lab(**mechanisms):
    """A function system. Each mechanism takes the columns so far, a generator and the rows."""

    def system(do, nsamples, seed):
        rng, columns = np.random.default_rng(seed), {}
        for node, mechanism in mechanisms.items():
            drawn = mechanism(columns, rng, nsamples)
            columns[node] = np.full(nsamples, do[node]) if node in do else drawn
        return columns

    return {"system": system, "nodes": list(mechanisms)}


def coin(chance):
    return lambda x, rng, n: rng.random(n) < chance


def normal(x, rng, n):
    return rng.normal(size=n)


def direct(found):
    frame = found.to_frame().query("status == 'direct'")
    return set(zip(frame.source, frame.target, strict=True))


@pytest.mark.parametrize(("name", "idle"), [("child", 0), ("alarm", 0), ("insurance", 2)])
def test_published_networks(name, idle):
    path = importlib.resources.files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz"
    model = kd.load_model(path)
    found = kd.kric(model, 4, seed=50)
    assert found.arcs <= model.arcs
    assert len(model.arcs - found.arcs) <= idle  # Arcs that make no difference to any table.


# The third sky occurs only while the switch is on, which it never is by itself.
WEATHER = lab(
    switch=coin(0),
    sky=lambda x, rng, n: np.where(
        x["switch"] & (rng.random(n) < 0.5), "ash", rng.choice(["sun", "rain"], n)
    ),
    light=lambda x, rng, n: rng.normal(size=n) - (x["sky"] == "rain"),
    alarm=lambda x, rng, n: np.where((x["sky"] == "ash") ^ (rng.random(n) < 0.1), "on", "off"),
)
WEATHER_ARCS = {("switch", "sky"), ("sky", "light"), ("sky", "alarm")}


def test_text_booleans_and_numbers_in_one_function():
    found = kd.kric(**WEATHER)
    assert found.arcs == direct(found) == WEATHER_ARCS
    assert {regime["sky"] for regime in found.screen.regimes if "sky" in regime} == {
        "sun",
        "rain",
        "ash",
    }
    assert found.to_frame().effect.isna().all()  # Text has no unit.
    assert "of the rows changed their alarm" in found.explain("sky", "alarm")
    assert kd.learn(found.screen, evidence="interventions").arcs == WEATHER_ARCS
    with ThreadPoolExecutor(3) as pool:
        assert kd.kric(**WEATHER, executor=pool).to_frame().equals(found.to_frame())


@pytest.mark.parametrize("stop", [1, 3, 9, 16])
def test_a_discrete_run_resumes_without_its_rows(stop):
    first = pickle.loads(pickle.dumps(kd.kric(**WEATHER, max_experiments=stop, keep_rows=False)))
    assert kd.kric(**WEATHER, screen=first.screen).arcs == WEATHER_ARCS


def test_levels_are_the_only_settings():
    found = kd.kric(**WEATHER, levels={"sky": ["sun", "rain"], "light": [-3, 0.5]})
    settings = {setting for regime in found.screen.regimes for setting in regime.items()}
    assert {to for node, to in settings if node in ("sky", "light")} == {"sun", "rain", -3, 0.5}
    assert ("sky", "light") in direct(found)


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ([0, 1], "give a dict"),
        ({"a": []}, "give a list"),
        ({"b": [0]}, "unknown node 'b'"),
        ({"a": [0, 2]}, "'a' has no level 2"),
    ],
)
def test_bad_levels(levels, message):
    with pytest.raises(kd.InputError, match=message):
        kd.kric(DiscreteModel({"a": [0, 1]}, {}, {"a": [0.5, 0.5]}), levels=levels)


def test_a_node_with_one_known_level_is_named_and_not_guessed_at():
    system = lab(
        a=lambda x, rng, n: np.zeros(n), b=lambda x, rng, n: rng.binomial(1, 0.2 + x["a"] / 2)
    )
    found = kd.kric(**system)
    assert found.unmoved == {"a"}
    assert "levels=" in found.notes[0]
    assert direct(kd.kric(**system, levels={"a": [0, 1]})) == {("a", "b")}


def test_one_of_many_levels_that_are_numbers_has_an_effect():
    system = lab(
        a=lambda x, rng, n: rng.integers(20, size=n),
        b=lambda x, rng, n: (x["a"] == 7) + rng.normal(size=n),
    )
    assert direct(kd.kric(**system)) == {("a", "b")}


def test_a_recorded_table_with_text_is_a_start():
    dos = [{}, {"switch": True}, {"sky": "rain"}]
    table = pd.concat(pd.DataFrame(WEATHER["system"](do, 500, n)) for n, do in enumerate(dos))
    screen = kd.read_screen(table, [do for do in dos for _ in range(500)])
    assert kd.kric(**WEATHER, screen=screen).arcs == WEATHER_ARCS


def test_a_change_among_categories_that_leaves_the_mean_alone():
    table = [[0.2, 0.6, 0.2], [0.4, 0.2, 0.4]]
    model = DiscreteModel({"a": [0, 1], "b": [0, 1, 2]}, {"b": ["a"]}, {"a": [0.5] * 2, "b": table})
    assert direct(kd.kric(model, test="means")) == {("a", "b")}
    assert kd.change_set(model, {"a": 1}, seed=0) == {"a", "b"}


XOR = lab(a=coin(0.5), b=coin(0.5), c=lambda x, rng, n: x["a"] ^ x["b"])


@pytest.mark.parametrize("seed", range(3))
def test_xor_of_fair_coins(seed):
    found = kd.kric(**XOR, k=2, seed=seed)
    assert found.arcs == direct(found) == {("a", "c"), ("b", "c")}


def test_without_a_second_target_xor_stays_unresolved():
    found = kd.kric(**XOR, k=1)
    assert {("a", "c"), ("b", "c")} <= found.arcs
    assert not direct(found)


def noisy(gate):
    return lambda x, rng, n: gate(x) ^ (rng.random(n) < 0.05)


PARITY = lab(
    **{name: coin(0.5) for name in "abcz"},
    d=noisy(lambda x: x["a"] ^ x["b"] ^ x["c"]),
    e=noisy(lambda x: x["d"] ^ x["z"]),
)
PARITY_ARCS = {("a", "d"), ("b", "d"), ("c", "d"), ("d", "e"), ("z", "e")}


@pytest.mark.parametrize("seed", range(3))
def test_the_parity_of_three_coins(seed):
    found = kd.kric(**PARITY, k=3, seed=seed)
    assert found.arcs == direct(found) == PARITY_ARCS
    assert (found.to_frame(all_pairs=True).status != "unresolved").all()


def test_a_parity_of_more_than_k_coins_stays_unresolved():
    found = kd.kric(**PARITY, k=2)
    assert found.arcs == PARITY_ARCS
    assert direct(found) == {("d", "e"), ("z", "e")}


def test_parity_moves_the_mean_of_an_amount():
    coins = {name: coin(0.5) for name in "abc"}
    system = lab(**coins, d=lambda x, rng, n: (x["a"] ^ x["b"] ^ x["c"]) + rng.normal(size=n))
    assert direct(kd.kric(**system)) == {("a", "d"), ("b", "d"), ("c", "d")}


def test_an_arc_that_a_hidden_coin_masks_is_unresolved():
    system = lab(
        hidden=coin(0.5),
        witness=noisy(lambda x: x["hidden"]),
        a=coin(0.5),
        b=noisy(lambda x: x["a"] ^ x["hidden"]),
    )
    found = kd.kric(system["system"], nodes=system["nodes"][1:])
    assert not direct(found)
    assert status_of(found, "a", "b") == "unresolved"


def test_a_doubted_arc_is_held_as_a_route():
    # c and d cancel, so e follows a, and moving b alone does not show that b carries this.
    system = lab(
        **{name: coin(0.5) for name in "acd"},
        b=noisy(lambda x: x["a"] ^ x["c"] ^ x["d"]),
        e=noisy(lambda x: x["b"] ^ x["c"] ^ x["d"]),
    )
    found = kd.kric(**system, k=2)
    assert direct(found) == {("b", "e")}
    assert status_of(found, "a", "e") == "absent"


def test_a_pair_whose_target_stood_still_is_held_as_a_route():
    function, graph = AWKWARD["deterministic"](9105)
    assert direct(kd.kric(function, 4, seed=9105, nodes=graph.nodes)) <= graph.arcs


def test_a_parent_shows_once_the_others_are_all_open():
    def amount(x, rng, n):
        return rng.lognormal(1.2, 0.25, n)

    def repressed(x, rng, n):
        activity = np.prod([4 / (4 + x[name] ** 2) for name in "abc"], axis=0)
        return (1 + activity * (4 + x["d"] ** 2 / (4 + x["d"] ** 2))) * rng.lognormal(0, 0.1, n)

    found = kd.kric(**lab(**dict.fromkeys("abcd", amount), e=repressed), k=4)
    assert direct(found) == {(name, "e") for name in "abcd"}


@pytest.mark.parametrize("kind", AWKWARD)
def test_statuses_are_honest_on_awkward_systems(kind):
    function, graph = AWKWARD[kind](50)
    found = kd.kric(function, 4, nodes=graph.nodes)
    assert direct(found) <= graph.arcs
    assert sum(status_of(found, *arc) == "absent" for arc in graph.arcs) <= 1
    assert len(direct(found)) >= (0.45 if kind == "sums modulo three" else 0.7) * len(graph.arcs)


def test_a_held_node_is_tried_at_other_values():
    # c answers a only while b is low, and b is first held above its mean.
    system = lab(
        a=normal,
        b=lambda x, rng, n: 3 + 0.5 * x["a"] + rng.normal(size=n),
        c=lambda x, rng, n: x["b"] + x["a"] * (x["b"] < 2.5) + rng.normal(size=n),
    )
    assert direct(kd.kric(**system, k=2)) == {("a", "b"), ("b", "c"), ("a", "c")}


@pytest.mark.parametrize("source", [normal, coin(0.5)])
def test_a_gate_that_is_shut_unless_its_node_is_set(source):
    system = lab(
        a=source, b=normal, c=lambda x, rng, n: (x["b"] > 4) * (5 + x["a"]) + rng.normal(size=n)
    )
    assert direct(kd.kric(**system, k=2)) == {("a", "c"), ("b", "c")}
    assert status_of(kd.kric(**system, k=1), "a", "c") == "unresolved"


SIGNS = lab(
    a=normal,
    b=normal,
    c=lambda x, rng, n: np.sign(x["a"] * x["b"]) + rng.normal(size=n) / 2,
    d=lambda x, rng, n: x["c"] + rng.normal(size=n),
)
SIGNS_ARCS = {("a", "c"), ("b", "c"), ("c", "d")}


@pytest.mark.parametrize(("system", "arcs"), [(PARITY, PARITY_ARCS), (SIGNS, SIGNS_ARCS)])
def test_a_run_that_is_stopped_calls_no_masked_arc_absent(system, arcs):
    whole = kd.kric(**system)
    assert direct(whole) == arcs
    for stop in range(1, whole.nexperiments, 3):
        found = kd.kric(**system, max_experiments=stop)
        assert "absent" not in {status_of(found, *arc) for arc in arcs}, stop


def test_a_short_step_that_crosses_a_threshold_shows_an_arc():
    dos = [{}, {"a": 10}, {"b": 10}, {"c": 10}, {"d": 10}, {"a": 10, "b": 0.5}]
    table = pd.concat(pd.DataFrame(SIGNS["system"](do, 1000, n)) for n, do in enumerate(dos))
    screen = kd.read_screen(table, [do for do in dos for _ in range(1000)])
    assert ("b", "c") in direct(kd.kric(**SIGNS, screen=screen, max_experiments=0))


@pytest.mark.parametrize("nsamples", [5, 24, 48, 99])
def test_few_rows_call_no_masked_arc_absent(nsamples):
    found = kd.kric(**SIGNS, nsamples=nsamples)
    assert "absent" not in {status_of(found, *arc) for arc in SIGNS_ARCS}
    assert found.arcs <= SIGNS_ARCS | {("a", "d"), ("b", "d")}
    assert "too few rows" in found.notes[0]


def test_masked_arcs_are_found_with_the_rows_that_a_large_system_keeps(monkeypatch):
    monkeypatch.setattr("knockdag.changes.runs._KEPT_ROWS_BY_PAIRS", 0)
    function, arcs = signs_among(120)
    assert direct(kd.kric(function, nsamples=100, nodes=range(120))) == arcs


@pytest.mark.parametrize(("system", "arcs"), [(PARITY, PARITY_ARCS), (SIGNS, SIGNS_ARCS)])
def test_a_system_too_large_to_search_calls_no_masked_arc_absent(monkeypatch, system, arcs):
    monkeypatch.setattr("knockdag.changes.runs.MOST_SEARCHED_NODES", 2)
    found = kd.kric(**system)
    assert "absent" not in {status_of(found, *arc) for arc in arcs}
    assert "too many nodes" in found.notes[0]


def test_a_difference_between_control_runs_is_no_dependence():
    # As the scores of two rare events are, when they round differently in two runs.
    runs = [np.full((1000, 2), score, dtype=np.int8) for score in (-1, 0)]
    assert _Baseline.of(runs).mean[0, 1] == pytest.approx(0, abs=1e-6)


def test_few_rows_rule_an_arc_out_only_if_means_are_all_that_matter():
    function, model = network("spread only", 0, 6, 6)
    found = kd.kric(function, nsamples=120, nodes=model.nodes)
    assert "absent" not in {status_of(found, *arc) for arc in model.arcs}
    assert status_of(kd.kric(**SIGNS, nsamples=24, test="means"), "a", "b") == "absent"


def test_a_dependence_that_known_parents_explain_costs_no_experiment():
    # The two routes from a to d cancel, so setting either b or c makes d depend on the other.
    arcs = {("a", "b"): 1, ("a", "c"): 1, ("b", "d"): 1, ("c", "d"): -1, ("a", "e"): 1}
    model = kd.LinearModel.from_arcs(arcs)
    found = kd.kric(lambda do, n, seed: model.sample(n, do, seed=seed), nodes=model.nodes)
    assert direct(found) == model.arcs
    assert not any("e" in regime and len(regime) > 1 for regime in found.screen.regimes)


def test_a_target_that_never_varied_leaves_its_pairs_unresolved():
    gate = {name: coin(0.001) for name in "abc"}
    found = kd.kric(**lab(**gate, d=lambda x, rng, n: x["a"] & x["b"] & x["c"]), k=1)
    assert {status_of(found, source, "d") for source in "abc"} == {"unresolved"}


def test_a_chain_without_noise_is_settled():
    found = kd.kric(**lab(a=coin(0.5), b=lambda x, rng, n: x["a"], c=lambda x, rng, n: ~x["b"]))
    assert status_of(found, "a", "c") == "absent"


@pytest.mark.parametrize(
    "mechanism", ["AND", "OR", "product", "Hill", "spread only", "Cauchy noise"]
)
def test_mechanisms(mechanism):
    errors = 0
    for seed in range(50, 53):
        function, model = network(mechanism, seed, 10, 13)
        errors += len(kd.kric(function, 4, nodes=model.nodes).arcs ^ model.arcs)
    assert errors <= (2 if mechanism in ("Hill", "spread only") else 0)


def test_an_outlier_in_the_control_does_not_hide_that_a_source_moved():
    def spiked(x, rng, n):
        return np.append(1e6, rng.normal(size=n - 1))

    found = kd.kric(**lab(a=spiked, b=normal), value={"a": 10})
    assert not found.unmoved
    assert not found.arcs


@pytest.mark.parametrize("kind", OFFSETS)
def test_apparatus_that_varies(kind):
    for seed in range(50, 53):
        function, model = unsteady(kind, 0.2, seed)
        found = kd.uic(function, nodes=model.nodes)
        assert (found.arcs, found.feedback) == (model.arcs, ())
        assert "variation between runs" in found.notes[0]
        assert kind != "trend" or "a trend" in found.notes[1]


def test_a_long_run_follows_a_level_that_wanders():
    function, model = unsteady("random walk", 0.2, 50, 60, 100)
    found = kd.uic(function, 200, nodes=model.nodes)
    assert found.arcs == model.arcs
    assert found.nexperiments < 4.5 * len(model.nodes)


def test_the_variation_is_estimated_and_met_with_more_runs_of_the_same_size():
    model, rng, sizes = kd.LinearModel(np.eye(8, k=1) * 0.1), np.random.default_rng(0), set()

    def function(do, nsamples):
        sizes.add(nsamples)
        return model.sample(nsamples, do, seed=rng) + rng.normal(0, 0.1, 8)

    found = kd.kric(function, nodes=model.nodes)
    assert np.sqrt(found.screen.run_variance.mean()) == pytest.approx(0.1, rel=0.15)
    assert sizes == {1000}
    assert found.screen.sizes()[1:].max() > 1000
    assert len(found.arcs ^ model.arcs) <= 1


def test_a_change_set_allows_for_the_variation():
    wrong = 0
    for seed in range(8):
        function, model = unsteady("each run", 0.2, seed)
        expected = kd.change_set(model, {0: 9}, exact=True)
        wrong += len(kd.change_set(function, {0: 9}, nodes=model.nodes, seed=seed) - expected)
    assert wrong <= 1


@pytest.mark.parametrize("mechanism", ["AND", "Cauchy noise"])
def test_a_function_without_arcs_gives_none(mechanism):
    function, model = network(mechanism, 0, 12, 0)
    assert (
        sum(bool(kd.kric(function, 4, 200, seed, nodes=model.nodes).arcs) for seed in range(15))
        <= 1
    )


def test_probabilities_are_calibrated_where_k_is_too_small():
    frames = []
    for seed in range(4):
        model = erdos_renyi(25, 60, seed=seed)
        frame = kd.kric(model, 2, 200).to_frame(all_pairs=True)
        frames.append(frame.assign(true=model.weights.toarray()[frame.source, frame.target] != 0))
    for status in ("direct", "unresolved", "absent"):
        rows = [frame[frame.status == status] for frame in frames]
        expected, true = (
            np.concatenate([r[name] for r in rows]) for name in ("probability", "true")
        )
        assert expected.mean() == pytest.approx(
            true.mean(), abs=0.1 if status == "unresolved" else 0.01
        )


def test_a_pair_that_may_well_be_an_arc_is_not_absent():
    weak = []
    for seed in range(40):
        model = kd.LinearModel.from_arcs({("a", "b"): 1, ("b", "c"): 1, ("a", "c"): 0.011})
        frame = kd.kric(model, seed=seed, threads=1).to_frame(all_pairs=True)
        assert (frame.probability[frame.status == "absent"] < 1 / 3).all()
        weak += frame.query("source == 'a' and target == 'c'").status.tolist()
    assert {"absent", "unresolved"} <= set(weak)
