import numpy as np
import pytest

import knockdag as kd
from knockdag.systems import erdos_renyi


class Lab:
    """A table of knockouts that grows."""

    def __init__(self, model, nsamples=400):
        self.model, self.nsamples, self.rows, self.targets = model, nsamples, [], []

    def run(self, experiments):
        for experiment in experiments:
            do = dict.fromkeys(experiment.targets, 0.0)
            self.rows.append(self.model.sample(self.nsamples, do, seed=len(self.rows)))
            self.targets += [experiment.targets] * self.nsamples

    def learn(self, **options):
        return kd.learn(np.vstack(self.rows), self.targets, nodes=self.model.nodes, **options)


def screened(nnodes, narcs, seed):
    weights = abs(erdos_renyi(nnodes, narcs, seed=seed).weights)
    lab = Lab(kd.LinearModel(weights))
    lab.run(kd.plan(nodes=lab.model.nodes))
    return lab


def test_the_first_screen():
    assert [e.targets for e in kd.plan(nodes=["a", "b"])] == [set(), {"a"}, {"b"}]
    short = kd.plan(nodes=list("abcd"), allowed=list("bcd"), budget=2)
    assert [e.targets for e in short] == [set(), {"b"}]
    assert "leaves out 2 experiments" in short.message


@pytest.mark.parametrize("evidence", ["all", "interventions"])
def test_following_the_plans_settles_the_graph_and_ends(evidence):
    lab = screened(10, 18, seed=1)
    for _ in range(8):
        found = lab.learn(evidence=evidence)
        plan = kd.plan(found, k=4, budget=12)
        assert len(plan) <= 12
        assert all(len(e.targets) <= 4 and e.targets not in lab.targets for e in plan)
        assert len({e.targets for e in plan}) == len(plan)
        lab.run(plan)
    assert not plan
    assert "Nothing useful" in plan.message
    assert found.arcs == lab.model.arcs
    assert set(found.to_frame().status) == {"direct"}


def test_the_arcs_named_are_the_ones_that_get_settled():
    lab = screened(12, 24, seed=2)
    plan = kd.plan(lab.learn(), k=3, budget=8)
    promised = {arc for experiment in plan for arc in experiment.arcs}
    lab.run(plan)
    status = lab.learn().to_frame(all_pairs=True).set_index(["source", "target"]).status
    assert promised
    assert {status[arc] for arc in promised} <= {"direct", "absent"}


def test_it_says_which_k_would_settle_the_rest():
    model = erdos_renyi(12, 45, seed=0)
    plan = kd.plan(kd.kric(model, 2, exact=True), k=2)
    assert not plan
    assert plan.required_k > 2
    assert f"k={plan.required_k} would settle" in plan.message


def test_only_allowed_targets_are_proposed():
    found, allowed = screened(12, 24, seed=3).learn(), set(range(6))
    plan = kd.plan(found, allowed=allowed)
    assert plan
    assert all(experiment.targets <= allowed for experiment in plan)
    assert "allowed targets" in plan.message


def test_a_smaller_budget_gives_the_start_of_a_larger_one():
    found = screened(20, 45, seed=4).learn()
    small, large = (kd.plan(found, k=2, budget=budget) for budget in (3, 30))
    assert [e.targets for e in small] == [e.targets for e in large[:3]]
    assert list(small.to_frame().columns) == ["experiment", "targets", "reason", "arcs"]


def test_nodes_that_were_never_targeted_are_proposed():
    lab = Lab(erdos_renyi(8, 10, seed=0))
    lab.run(kd.plan(nodes=lab.model.nodes, budget=4))
    singles = {e.targets for e in kd.plan(lab.learn(), k=1)}
    assert singles == {frozenset({node}) for node in range(3, 8)}


def test_a_new_batch_gets_its_own_references():
    lab = screened(6, 10, seed=0)
    found = lab.learn(batch=np.arange(len(lab.targets)) % 2)
    planned = {e.targets for e in kd.plan(found, k=2)}
    assert frozenset() in planned
    assert all(any(t - {node} in planned for node in t) for t in planned if t)


def test_a_result_without_a_screen_starts_with_a_control():
    model = erdos_renyi(5, 6, seed=0)
    found = kd.order_pc(model.sample(500, seed=0), [model.nodes[n] for n in model.order])
    assert kd.plan(found)[0].targets == set()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "nodes="),
        ({"nodes": ["a"], "k": 0}, "k is 0"),
        ({"nodes": ["a"], "budget": -1}, "budget is -1"),
        ({"nodes": ["a"], "allowed": ["b"]}, "unknown node 'b'"),
        ({"found": "screen.csv"}, "found is a str"),
    ],
)
def test_bad_arguments_are_named(options, named):
    with pytest.raises(kd.InputError, match=named):
        kd.plan(**options)


@pytest.mark.parametrize("batch", [None, ["monday"] * 1200])
def test_labels_are_read_back_as_the_planned_regimes(batch):
    model = kd.LinearModel.from_arcs({("a", "b"): 0.9, ("b", "c"): 0.8, ("a", "c"): 0.7})
    regimes = {"WT": {}, "a_KO": {"a": 0}, "b_KO": {"b": 0}, "c_KO": {"c": 0}}
    rows = np.vstack([model.sample(300, do, seed=n) for n, do in enumerate(regimes.values())])
    options = {"nodes": model.nodes, "control": "WT"}
    plan = kd.plan(kd.learn(rows, np.repeat(list(regimes), 300), batch=batch, **options))
    labels = ["WT", *plan.to_frame().targets]
    assert "a:ko+b:ko" in labels
    screen = kd.read_screen(rows[: len(labels)], labels, **options)
    assert set(screen.regimes) == {kd.Regime(), *(experiment.regime for experiment in plan)}
    assert {setting for regime in screen.regimes for setting in regime.values()} == {"ko"}


def test_an_empty_plan_names_the_targets_that_did_not_move():
    rows = np.random.default_rng(0).normal(size=(60, 2))
    plan = kd.plan(kd.learn(rows, ["ctrl", "a", "b"] * 20, nodes=["a", "b"]))
    assert "Targeting a and b had no clear effect" in plan.message
