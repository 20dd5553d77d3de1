"""`learn` on systems that are not linear, as users call it."""

import functools
import pickle

import causaldag as cd
import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from benchmarks.mechanism_systems import simulate
from benchmarks.screens_mixed import mixed
from knockdag.learners.recorded.mechanisms import choice, stage
from knockdag.systems import workload

RUN = {"threads": 1, "progress": False}


def errors(found, truth):
    wrong = (found.to_amat() > 0) != truth
    return np.triu(wrong | wrong.T).sum()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("neural", {}),
        ("heteroscedastic", {}),
        ("additive", {"intervention": "soft"}),
        ("sharp", {"targeted": 0.5}),
        ("additive", {"run_effect": 0.1, "offset_share": 1}),
        ("table", {}),
        ("logit", {"targeted": 0.5}),
    ],
)
def test_graphs_are_recovered(kind, options):
    cases = [simulate(kind, 6, 8, seed, controls=1000, rows=300, **options) for seed in (0, 1)]
    assert sum(errors(kd.learn(c.data, c.targets, **RUN), c.truth) for c in cases) <= 1


@pytest.mark.parametrize(("kind", "seed"), [("bounded", 1), ("bounded", 2), ("skewed", 1)])
def test_the_shape_of_the_noise_turns_no_arc(kind, seed, monkeypatch):
    # These systems are so nearly straight that the linear model may keep them.
    monkeypatch.setattr(stage, "nonlinear_nodes", lambda posterior: True)
    case = simulate(kind, 6, 8, seed, controls=1000, rows=300, targeted=0.2)
    found = kd.learn(case.data, case.targets, **RUN).to_amat() > 0
    assert found[case.truth].all()
    assert (found | found.T).sum() == 2 * case.truth.sum()
    assert (found & found.T).sum() <= 2  # One pair may be too straight to direct.


@pytest.mark.parametrize("confounded", [True, False])
def test_an_untargeted_sources_parents_tell_its_effect_from_a_hidden_cause(confounded):
    rng = np.random.default_rng(0)
    a, d, hidden, *noise = rng.normal(size=(5, 4000))
    a[2000:3000] += 1.5
    d[3000:] += 1.5
    b = 0.5 * a**2 + hidden + 0.4 * noise[0]
    c = 2 * np.tanh((hidden if confounded else b) - 0.5) + np.abs(d) + 0.5 * noise[1]
    targets = [set()] * 2000 + [{"a"}] * 1000 + [{"d"}] * 1000
    found = kd.learn(pd.DataFrame({"a": a, "b": b, "c": c, "d": d}), targets, **RUN)
    assert found.arcs == {("a", "b"), ("d", "c")} | (set() if confounded else {("b", "c")})


def test_offsets_between_runs_make_no_arcs():
    rng = np.random.default_rng(0)
    run = np.repeat(range(5), 800)
    a = rng.uniform(size=4000) + np.take([0, 1, 2, 0, 0], run)
    b = rng.uniform(size=4000) + np.take([0, 0, 0, 1, 2], run)
    c = rng.normal(size=4000)
    d = np.tanh(c) + rng.normal(0, 0.05, 4000) + np.take([0, 0.06, -0.05, -0.08, 0.04], run)
    e = np.abs(c) + a + b + rng.normal(0, 0.3, 4000)
    targets = [[{}, {"a": 1}, {"a": 2}, {"b": 1}, {"b": 2}][k] for k in run]
    found = kd.learn(pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e}), targets, **RUN)
    assert found.arcs == {("c", "d"), ("c", "e"), ("a", "e"), ("b", "e")}


def test_an_arc_that_closes_a_curved_loop_is_not_absent():
    rng = np.random.default_rng(0)
    target = np.repeat([-1, 0, 1, 2], 500)
    noise, rows = rng.normal(0, 0.7, (2000, 3)), np.zeros((2000, 3))
    for _ in range(50):
        rows = np.where(target[:, None] == range(3), 2, 0.8 * np.abs(np.roll(rows, 1, 1))) + noise
    found = kd.learn(rows, [{node} - {-1} for node in target], mechanisms="smooth", **RUN)
    status = found.to_frame(all_pairs=True).set_index(["source", "target"]).status
    assert "absent" not in set(status[[(0, 1), (1, 2), (2, 0)]])
    assert "as in a loop" in " ".join(found.notes)


def weather(rng, nrows, **do):
    """Text, a curve, a line and a category with a quantity for its parent."""
    sky = np.full(nrows, do["sky"]) if "sky" in do else rng.choice(["fog", "rain", "sun"], nrows)
    heat = np.select([sky == "sun", sky == "fog"], [2, 0.5], -1) + rng.normal(size=nrows)
    heat = np.full(nrows, do["heat"]) if "heat" in do else heat
    comfort = 3 - (heat - 0.5) ** 2 / 2 + 0.3 * rng.normal(size=nrows)
    coat = np.where(rng.logistic(size=nrows) > 2 * heat, "yes", "no")
    table = pd.DataFrame({"sky": sky, "heat": heat, "comfort": comfort, "coat": coat})
    return table.astype({"sky": "category", "coat": "category"})


@functools.cache
def weather_screen():
    rng = np.random.default_rng(0)
    regimes = [{}, {}, {}, {"sky": "sun"}, {"heat": -1.0}]
    table = pd.concat([weather(rng, 600, **do) for do in regimes], ignore_index=True)
    table = table.astype({"sky": "category"})
    return table, [set(do) for do in regimes for _ in range(600)]


@functools.cache
def weather_found():
    return kd.learn(*weather_screen(), **RUN)


def test_each_node_of_a_mixed_table_gets_its_family():
    found = weather_found()
    assert found.arcs == {("sky", "heat"), ("heat", "comfort"), ("heat", "coat")}
    assert found.families == {
        "sky": "categorical",
        "heat": "linear",
        "comfort": "smooth",
        "coat": "categorical",
    }
    assert not found.confounded
    assert "comfort is smooth" in found.explain("heat", "comfort")
    assert "the chance that it is" in found.explain("heat", "coat")
    assert "where sky is rain to" in found.explain("sky", "heat")


@pytest.mark.parametrize("do", [{}, {"sky": "rain"}, {"heat": 2.0}])
def test_predictions_follow_the_system(do):
    truth = weather(np.random.default_rng(1), 50_000, **do)
    predicted = pickle.loads(pickle.dumps(weather_found())).predict(do)
    assert predicted["comfort"] == pytest.approx(truth.comfort.mean(), abs=0.1)
    assert predicted["coat=yes"] == pytest.approx((truth.coat == "yes").mean(), abs=0.03)


def test_the_effect_on_a_smooth_node_is_its_average_slope():
    row = weather_found().to_frame().set_index("target").loc["comfort"]
    assert row.low < (0.5 - weather_screen()[0].heat).mean() < row.high
    assert row.high - row.low < 0.2


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ({"sky": "snow"}, "one of 'fog', 'rain'"),
        ({"sky": pd.NA}, "one of 'fog', 'rain'"),
        ({"comfort": None}, "did not target"),
        ({"heat": cd.ScalingIntervention(2)}, "only linear equations"),
    ],
)
def test_an_intervention_that_cannot_be_followed_is_refused(do, message):
    with pytest.raises(kd.InputError, match=message):
        weather_found().predict(do)


@pytest.mark.parametrize("names", ["abc", "acb", "bac"])
def test_a_count_can_depend_on_three_categories(names):
    rng = np.random.default_rng(0)
    dose = rng.normal(np.repeat([0, 2], 1500))
    phase = np.digitize(dose + rng.normal(0, 0.5, 3000), [0, 1.5])
    table = pd.DataFrame(rng.poisson(30, (3000, 8)), columns=[f"y{i}" for i in range(8)])
    table["y0"] = rng.poisson(np.take([3, 12, 6], phase))
    table["dose"], table["phase"] = dose, np.take(list(names), phase)
    found = kd.learn(table, [set()] * 1500 + [{"dose"}] * 1500, variables=list(table))
    assert found.arcs == {("dose", "phase"), ("phase", "y0")}
    assert (found.families["y0"], found.families["y1"]) == ("count", "linear")
    assert found.predict({"phase": names[1]})["y0"] == pytest.approx(12, rel=0.05)
    assert "y0 is a count" in found.explain("phase", "y0")
    assert "the opposite arc" in found.explain("y0", "phase")
    with pytest.raises(kd.InputError, match="is a count"):
        found.predict({"y0": -3})


def test_the_noise_of_a_count_makes_no_arc_from_the_category_behind_it():
    rng = np.random.default_rng(0)
    phase, knocked = rng.integers(3, size=4000), np.arange(4000) >= 3000
    rate = np.take([2, 9, 4], phase) * rng.lognormal(0, 0.3, 4000) * np.where(knocked, 0.3, 1)
    table = pd.DataFrame(rng.poisson(30, (4000, 8)), columns=[f"y{i}" for i in range(8)])
    table["y0"], table["y1"] = rng.poisson(rate), rng.poisson(3 * rate**0.8)
    table["phase"] = np.take(["G1", "S", "G2"], phase)
    found = kd.learn(table, [set()] * 3000 + [{"y0"}] * 1000, variables=list(table), **RUN)
    assert found.arcs == {("phase", "y0"), ("y0", "y1")}
    assert found.to_frame().set_index("target").effect["y1"] == pytest.approx(0.8, abs=0.1)
    assert "in log y1 per unit of log y0" in found.explain("y0", "y1")


def test_each_kind_of_arc_is_drawn():
    from matplotlib import pyplot

    for arc in weather_found().arcs:
        figure = weather_found().plot_evidence(*arc)
        figure.canvas.draw()
        assert figure.axes[0].get_xlabel() == arc[0]
        pyplot.close(figure)


def test_order_threads_and_names_of_categories_change_nothing():
    table, targets = weather_screen()
    rows = np.random.default_rng(0).permutation(len(table))
    other = table.iloc[rows, ::-1].reset_index(drop=True)
    other["sky"] = pd.Categorical(other.sky.astype(str).map({"fog": "z", "rain": "a", "sun": "m"}))
    again = kd.learn(other, [targets[row] for row in rows], threads=3, progress=False)
    first, second = (
        found.to_frame().set_index(["source", "target"]).sort_index()
        for found in (weather_found(), again)
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-4)


def test_names_of_categories_choose_no_rows_and_reach_no_linear_node(monkeypatch):
    monkeypatch.setattr(stage, "_MOST_ROWS", 1500)
    case = simulate("linear", 7, 5, 1, controls=2200, rows=100)
    table, grade = pd.DataFrame(case.data), np.digitize(case.data[:, 0], [-0.4, 0.6])
    results = []
    for names in ("xyz", "zxy"):
        table[0] = np.take(list(names), grade)
        results.append(kd.learn(table.copy(), case.targets, variables=list(table), **RUN))
    first, second = results
    assert "fitted to 1,500 of" in " ".join(first.notes)
    pd.testing.assert_frame_equal(first.to_frame(all_pairs=True), second.to_frame(all_pairs=True))
    pd.testing.assert_frame_equal(first.perturbations, second.perturbations)
    assert list(second.predict({}).index[:3]) == ["0=x", "0=y", "0=z"]
    assert second.predict({})["0=z"] == first.predict({})["0=x"]


def test_a_target_that_is_set_to_its_middle_category_has_moved():
    rng = np.random.default_rng(0)
    level = np.repeat([0, 1, 2, 1], [330, 250, 320, 75])
    table = pd.DataFrame({"a": np.take(list("xyz"), level), "b": rng.normal(level == 1)})
    targets = [set()] * 900 + [{"a"}] * 75
    found = kd.learn(table, targets, variables=["a", "b"], **RUN)
    row = found.perturbations.set_index("target").loc["a"]
    assert row.status == "works"
    assert np.isnan(row.knockdown)
    assert "a" not in found.unmoved


def test_whole_numbers_are_categories_and_convert_to_a_discrete_dag():
    case = simulate("table", 5, 6, 2)
    names = np.array([7, -2, 40])
    found = kd.learn(names[case.data.astype(int)], case.targets, **RUN)
    assert errors(found, case.truth) == 0
    dag, node = found.to_discrete_dag(), int(case.truth.sum(axis=0).argmax())
    assert isinstance(dag, cd.DiscreteDAG)
    assert dag.arcs == found.arcs
    assert dag.node_alphabets[node] == [-2, 7, 40]
    places = np.argsort(np.argsort(names))[case.data.astype(int)][case.target != node]
    counts = np.zeros(dag.conditionals[node].shape)
    np.add.at(counts, tuple(places[:, [*dag.node2parents[node], node]].T), 1)
    common = counts.sum(axis=-1) > 50
    shares = counts[common] / counts[common].sum(axis=-1, keepdims=True)
    assert dag.conditionals[node][common] == pytest.approx(shares, abs=0.03)


def test_exclusive_or_is_found():
    rng = np.random.default_rng(0)
    coins = rng.integers(2, size=(3000, 3))
    coins[1000:2000, 0], coins[2000:, 1] = 1, 0
    coins[:, 2] = coins[:, 0] ^ coins[:, 1] ^ (rng.random(3000) < 0.05)
    targets = [set()] * 1000 + [{0}] * 1000 + [{1}] * 1000
    assert kd.learn(coins, targets, **RUN).arcs == {(0, 2), (1, 2)}


def test_a_curve_shows_a_direction_that_a_table_cannot():
    rng = np.random.default_rng(0)
    cause, controls = rng.normal(size=2000), [set()] * 2000
    curved = np.column_stack([np.tanh(2 * cause) + 0.2 * rng.normal(size=2000), cause])
    assert kd.learn(curved, controls, **RUN).arcs == {(1, 0)}
    chain = np.cumsum(rng.random((2000, 3)) < [0.5, 0.1, 0.1], axis=1) % 2
    frame = kd.learn(chain, controls, **RUN).to_frame()
    assert list(frame.status) == ["undirected"] * 4
    assert frame.probability.to_numpy() == pytest.approx(0.5, abs=0.1)


def test_known_forbidden_and_unmeasured_nodes():
    table, targets = weather_screen()
    found = kd.learn(
        table.drop(columns="sky"),
        targets,
        variables=["heat", "comfort", "coat"],
        known=[("coat", "comfort")],
        forbidden=[("heat", "coat")],
        **RUN,
    )
    assert {("sky", "heat"), ("heat", "comfort"), ("coat", "comfort")} <= found.arcs
    assert ("heat", "coat") not in found.arcs
    assert found.predict({"sky": None})["heat"] == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("name", ["paper", "hidden", "noisy"])
def test_linear_systems_stay_linear(name):
    assert kd.learn(*workload(name, 0).screen_rows(), **RUN).mechanisms is None


@pytest.mark.parametrize(
    ("mechanisms", "nrows", "message"),
    [
        ("linear", 3000, "more than 2 categories of 'sky'"),
        ("categorical", 3000, "more than 32 values of 'heat'"),
        ("smooth", 100, "needs 500 rows"),
        ("curved", 100, "mechanisms"),
    ],
)
def test_an_option_that_does_not_suit_the_data_is_refused(mechanisms, nrows, message):
    table, targets = weather_screen()
    with pytest.raises(kd.InputError, match=message):
        kd.learn(table[:nrows], targets[:nrows], mechanisms=mechanisms, **RUN)


@pytest.mark.parametrize("trouble", ["wave", "gaps", "copy", "constant"])
def test_a_small_table_with_troubles(trouble):
    rng = np.random.default_rng(0)
    a = np.append(rng.normal(size=600), rng.normal(1, 1, 300))
    b = (np.sin(2 * a) if trouble == "wave" else a**2) + rng.normal(0, 0.4, 900)
    table = pd.DataFrame({"a": a, "b": b, "c": b > 0.5 + rng.logistic(size=900) / 2}, dtype=float)
    if trouble == "gaps":
        table = table.mask(rng.random(table.shape) < 0.12)
    extra = {"copy": {"d": a}, "constant": {"d": 1.5}}.get(trouble, {})
    found = kd.learn(table.assign(**extra), [set()] * 600 + [{"a"}] * 300, **RUN)
    arcs = {("a" if source == "d" else source, target) for source, target in found.arcs}
    assert arcs - {("a", "d")} == {("a", "b"), ("b", "c")}


def test_the_slight_curves_that_hidden_causes_make_leave_a_screen_linear():
    assert mixed(16).learning()().mechanisms is None


def test_a_plain_curve_is_fitted_though_the_regimes_differ_in_their_noise(monkeypatch):
    # As if the regimes' noise were uneven, and their means fitted lines.
    monkeypatch.setattr(choice, "_UNEVEN", 0)
    monkeypatch.setattr(choice, "_BENT_MEANS", np.inf)
    case = simulate("sharp", 6, 8, 1, controls=600, rows=200)
    assert "smooth" in kd.learn(case.data, case.targets, **RUN).families.values()


def test_skewed_noise_is_no_curve():
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=(3000, 3)) - 1
    rows[1000:2000, 0] = -2
    rows[:, 1] = np.where(np.arange(3000) < 2000, rows[:, 1] + 0.7 * rows[:, 0], -2)
    rows[:, 2] += 0.7 * rows[:, 1]
    assert kd.learn(rows, [set()] * 1000 + [{0}] * 1000 + [{1}] * 1000, **RUN).mechanisms is None


@pytest.mark.parametrize("mechanisms", ["auto", "smooth"])
def test_one_guides_off_target_is_no_arc(mechanisms):
    rng = np.random.default_rng(0)
    guides = np.repeat(["control", *(f"{gene}_{k}" for gene in "ABC" for k in (1, 2, 3))], 150)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("ABC"))
    for gene in "ABC":
        table.loc[np.char.startswith(guides, gene), gene] -= 3
    table.loc[guides == "A_2", "B"] -= 3
    found = kd.learn(table, guides, control="control", mechanisms=mechanisms, **RUN)
    assert not found.arcs
    assert found.perturbations.set_index("guide").off_targets["A_2"] == "B"
