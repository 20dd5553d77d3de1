"""Effects that pass through the rates behind counts, whose own arcs no experiment has shown."""

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from benchmarks.mechanism_systems import counts_and_categories

RUN = {"threads": 1, "progress": False}


def test_the_children_of_untargeted_counts_get_no_arcs_from_the_categories():
    false = found = true = 0
    for seed in range(3):
        case = counts_and_categories(seed, ncounts=20)
        table = pd.DataFrame(case.data).astype(dict.fromkeys(range(4), "category"))
        arcs = kd.learn(table, case.targets, variables=list(table), **RUN).to_amat() > 0
        false += (arcs & ~case.truth)[:4, 4:].sum()
        found += (arcs & case.truth)[:4, 4:].sum()
        true += case.truth[:4, 4:].sum()
    assert false == 0
    assert found >= true - 1


def chain(direct, last):
    """phase -> y0 -> y1 -> last. Only the phase is targeted."""
    rng = np.random.default_rng(0)
    phase = np.append(rng.integers(3, size=3000), np.ones(1000, int))
    first = np.take([-0.6, 0.6, 0], phase) + rng.normal(0, 0.4, 4000)
    second = 0.8 * first + rng.normal(0, 0.3, 4000)
    third = -0.8 * second + direct * (phase == 2) + rng.normal(0, 0.3, 4000)
    table = pd.DataFrame(rng.poisson(30, (4000, 8)), columns=[f"y{i}" for i in range(8)])
    table["y0"], table["y1"] = rng.poisson(8 * np.exp([first, second]))
    table["last"] = rng.poisson(8 * np.exp(third)) if last == "count" else third
    table["phase"] = np.take(["G1", "S", "G2"], phase)
    return table, [set()] * 3000 + [{"phase"}] * 1000


@pytest.mark.parametrize("last", ["count", "quantity"])
@pytest.mark.parametrize("direct", [0, 0.3])
def test_a_direct_effect_is_told_from_one_through_noisy_counts(direct, last):
    table, targets = chain(direct, last)
    found = kd.learn(table, targets, variables=list(table), **RUN)
    children = {target for source, target in found.arcs if source == "phase"}
    assert children == ({"y0", "last"} if direct else {"y0"})
    expected = table["last"][table.phase == "S"].mean()
    assert found.predict({"phase": "S"})["last"] == pytest.approx(expected, rel=0.08)


def test_priors_overrule_a_route():
    table, targets = chain(0, "quantity")
    found = kd.learn(table, targets, variables=list(table), **RUN)
    assert "a route through the rates" in found.explain("phase", "last")
    closed = [("y0", "last"), ("y1", "last")]
    for priors in ({"known": [("phase", "last")]}, {"forbidden": closed}):
        found = kd.learn(table, targets, variables=list(table), **priors, **RUN)
        assert ("phase", "last") in found.arcs


def test_counts_that_follow_two_categories_are_not_their_causes():
    rng = np.random.default_rng(0)
    state, knocked = rng.integers(2, size=3000), np.arange(3000) >= 2500
    first = 0.9 * state + rng.normal(-1.2 * knocked, 0.3)
    rates = [first, 0.7 * first + rng.normal(0, 0.3, 3000), rng.normal(-0.9 * state, 0.3)]
    table = pd.DataFrame(rng.poisson(30, (3000, 10)), columns=[f"y{i}" for i in range(10)])
    table["y0"], table["y1"], table["y2"] = rng.poisson(8 * np.exp(rates))
    table["state"] = np.take(["resting", "active"], state)
    found = kd.learn(table, [set()] * 2500 + [{"y0"}] * 500, variables=list(table), **RUN)
    assert found.arcs - {("y2", "state")} == {("state", "y0"), ("y0", "y1"), ("state", "y2")}
    assert (found.families["y2"], found.families["y3"]) == ("count", "linear")


@pytest.mark.parametrize("targeted", [True, False])
def test_many_counts_that_follow_a_category_cannot_all_be_its_causes(targeted):
    rng = np.random.default_rng(0)
    phase, knocked = rng.integers(3, size=1500), (np.arange(1500) >= 1300) & targeted
    logs = rng.normal(2.5, 0.2, (1500, 20))
    logs[:, :6] += np.transpose([rng.permutation([-0.5, 0, 0.5])[phase] for _ in range(6)])
    logs[knocked, 19] -= 1.5
    table = pd.DataFrame(rng.poisson(np.exp(logs)))
    table["phase"] = np.take(["G1", "S", "G2"], phase)
    targets = [{19} if hit else set() for hit in knocked]
    found = kd.learn(table, targets, variables=list(table), **RUN)
    arcs = found.to_frame().query("source == 'phase'")
    assert set(arcs.target) == set(range(6))
    assert arcs.probability.to_numpy() == pytest.approx(6 / 7 if targeted else 0.5, abs=0.02)
