from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import knockdag as kd
from knockdag.systems import erdos_renyi
from tests.results.made_up import discovery, screen_of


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
    short = kd.plan(nodes=list("abcd"), allowed=list("bcd"), k=1, budget=2)
    assert [e.targets for e in short] == [set(), {"b"}]
    assert "leaves out 2 targets (c and d); with k=1, it takes 4 experiments" in short.message


def test_a_set_of_nodes_has_the_plan_of_its_sorted_list():
    names = [f"G{n}" for n in range(30)]
    assert kd.plan(nodes=set(names), k=2, budget=6) == kd.plan(nodes=sorted(names), k=2, budget=6)


def test_a_budget_without_room_for_a_target_promises_none():
    assert kd.plan(nodes=["a"], budget=1).message.startswith("The first screen is without a target")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 8), st.integers(0, 45))
def test_pools_cover_the_nodes_evenly_within_the_limits(nnodes, k, budget):
    plan = kd.plan(nodes=range(nnodes), k=k, budget=budget)
    uses = Counter(node for experiment in plan for node in experiment.targets)
    assert len({e.targets for e in plan}) == len(plan) == min(budget, nnodes + 1)
    assert all(len(e.targets) <= k for e in plan)
    assert len(uses) == min(nnodes, k * max(budget - 1, 0))
    assert max(uses.values(), default=0) - min(uses.values(), default=0) <= 1
    assert ("leaves out" in plan.message) == (len(uses) < nnodes)


@pytest.mark.parametrize(("k", "budget"), [(4, 44), (4, 51), (3, 96), (10, 21)])
def test_no_two_nodes_share_two_pools_or_all_of_their_pools(k, budget):
    plan = kd.plan(nodes=range(100), k=k, budget=budget)
    incidence = np.array([[node in e.targets for node in range(100)] for e in plan], dtype=int)
    assert np.triu(incidence.T @ incidence, 1).max() == 1
    assert np.unique(incidence, axis=1).shape[1] == 100
    assert "in common" not in plan.message


def test_pools_part_a_gene_family_whatever_the_order_of_the_nodes():
    genes = [f"{family}{member}" for family in ("IRF", "JAK", "SMAD", "STAT") for member in "123"]
    plan = kd.plan(nodes=genes, k=4, budget=4)
    assert all(len({gene[:-1] for gene in e.targets}) == 4 for e in plan[1:])
    assert plan == kd.plan(nodes=genes[::-1], k=4, budget=4)
    assert "12 targets have all their pools in common" in plan.message


@pytest.mark.parametrize("evidence", ["all", "interventions"])
def test_following_the_plans_settles_the_graph_and_ends(evidence):
    lab = screened(10, 18, seed=1)
    for _ in range(8):
        found = lab.learn(evidence=evidence)
        plan = kd.plan(found, k=4, budget=12)
        assert len(plan) <= 12
        assert all(len(e.targets) <= 4 for e in plan)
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
    assert "k=3 would settle" in plan.message


def test_it_advises_no_k_that_a_lab_could_not_run():
    arcs = {pair: "direct" for middle in range(1, 9) for pair in ((0, middle), (middle, 9))}
    plan = kd.plan(discovery(range(10), arcs | {(0, 9): "inferred"}))
    assert plan.required_k == 9
    assert "k=" not in plan.message
    assert "1 open pair cannot be isolated" in plan.message


def doubtful(weight, probability=0.5, nsamples=100, **fields):
    """Knockouts of a and b have left a -> b in doubt; c is never targeted."""
    model = kd.LinearModel([[0, weight, 0], [0, 0, 0], [0, 0, 0]], [1, 1, 0], nodes="abc")
    margin = 1.96 * 0.5 * np.sqrt(2 / nsamples)
    numbers = {"effect": weight, "low": weight - margin, "high": weight + margin}
    columns = {name: np.array([x]) for name, x in {**numbers, "probability": probability}.items()}
    screen = screen_of(model, [{}, {"a": 0.0}, {"b": 0.0}], nsamples)
    return discovery("abc", {("a", "b"): "unresolved"}, columns=columns, screen=screen, **fields)


def test_a_repeat_is_proposed_only_where_more_rows_would_decide():
    repeat = kd.plan(doubtful(0.15))[-1]
    assert (repeat.targets, repeat.arcs) == ({"a"}, (("a", "b"),))
    assert "repeat" in repeat.reason
    assert repeat.nsamples > 100
    assert not kd.plan(doubtful(0.0, probability=0.01, nsamples=10_000))
    assert {e.nsamples for e in kd.plan(doubtful(0.15), nsamples=123)} == {123}


def test_gain_follows_the_probability():
    gains = [sum(e.gain for e in kd.plan(doubtful(0.2, p)) if e.targets) for p in (0.5, 0.9)]
    assert 0.55 > gains[0] > 2 * gains[1] > 0


def test_the_rows_asked_for_decide_as_often_as_promised():
    model = kd.LinearModel.from_arcs({("a", "b"): 0.9, ("b", "c"): 0.8, ("a", "c"): 0.25})
    arcs = {("a", "b"): "direct", ("b", "c"): "direct", ("a", "c"): "inferred"}
    effect = np.array([0.9, 0.8, 0.25])
    columns = {"effect": effect, "low": effect, "high": effect, "probability": np.ones(3)}
    screen = screen_of(model, [{}, {"a": 0.0}, {"b": 0.0}, {"c": 0.0}], 100)
    double = kd.plan(discovery("abc", arcs, columns=columns, screen=screen))[-1]
    assert double.targets == {"a", "b"}

    def decided(nsamples):
        moved, held = (
            model.sample(n * 300, dict.fromkeys(do, 0.0), seed=len(do))[:, 2].reshape(300, n)
            for do, n in (("ab", nsamples), ("b", 100 + nsamples))
        )
        return np.mean(stats.ttest_ind(moved, held, axis=1).pvalue < 0.05 / 6)

    assert 0.8 < double.chance <= decided(double.nsamples)
    assert decided(double.nsamples // 4) < double.chance


def test_working_guides_are_named_and_unseen_knockouts_are_left_out():
    guides = pd.DataFrame(
        {
            "target": "a",
            "guide": ["a_1", "a_2", "a_3"],
            "strength": [0.7, 0.0, 1.0],
            "status": ["works", "dead", "works"],
        }
    )
    found = doubtful(0.15, perturbations=guides)
    plan = kd.plan(found)
    assert {e.guides for e in plan if e.targets} == {("a_3", "a_1")}
    assert "could not be seen in the readout: c." in plan.message
    assert not kd.plan(replace(found, unmoved={"a"}))


def test_at_equal_gain_the_simpler_experiment_wins():
    plan = kd.plan(screened(12, 24, seed=2).learn(), k=6)
    assert len(plan) < 40
    assert max(len(e.targets) for e in plan) <= plan.required_k + 1
    assert "No more are worth running" in plan.message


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


def test_nodes_that_were_never_targeted_are_proposed():
    lab = Lab(erdos_renyi(8, 10, seed=0))
    lab.run(kd.plan(nodes=lab.model.nodes, k=1, budget=4))
    singles = {e.targets for e in kd.plan(lab.learn(), k=1)} - set(lab.targets)
    assert singles == {frozenset({node}) for node in range(3, 8)}


def test_observations_alone_lead_to_single_knockouts_whatever_their_mean():
    rows = erdos_renyi(5, 6, seed=0).sample(300, seed=0)
    plan = kd.plan(kd.learn(rows - rows.mean(axis=0), [set()] * 300), k=1)
    assert {e.targets for e in plan} - {frozenset()} == {frozenset({node}) for node in range(5)}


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
        ({"nodes": 100}, "nodes is 100"),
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


def test_a_plan_table_of_the_first_release_is_read_as_its_regimes(tmp_path):
    (tmp_path / "plate.csv").write_text(
        "experiment,targets,reason,arcs\n"
        '1,WT,"The control, with which the others are compared.",\n'
        "2,c,Shows what lies downstream of c.,\n"
        '3,a:ko+b:ko,"Tests a -> c, by comparison with b:ko alone.",a -> c\n'
        '4,a=0+b=-2.5,"Tests a -> c, by comparison with b=-2.5 alone.",a -> c\n'
    )
    old = pd.read_csv(tmp_path / "plate.csv")
    screen = kd.read_screen(np.eye(4, 3), old.targets, nodes=list("abc"), control="WT")
    planned = [{}, {"c": None}, {"a": "ko", "b": "ko"}, {"a": 0.0, "b": -2.5}]
    assert set(screen.regimes) == set(map(kd.Regime, planned))
    assert list(kd.plan(nodes=["a"]).to_frame().columns[:4]) == list(old.columns)


def test_the_names_of_categories_do_not_matter():
    rng, parents = np.random.default_rng(1), {"b": ["a"], "c": ["a", "b"], "d": ["c"]}
    tables = {node: rng.dirichlet([0.6] * 3, [3] * len(parents.get(node, []))) for node in "abcd"}
    model = kd.systems.DiscreteModel(dict.fromkeys("abcd", (0, 1, 2)), parents, tables)
    regimes = [{}, {"a": 0}, {"b": 1}]
    codes = np.vstack([model.sample(200, do, seed=n) for n, do in enumerate(regimes)]).astype(int)
    amount, plans = codes[:, 3] + rng.normal(size=len(codes)), []
    for names in ("xyz", "yxz", "zxy"):
        table = pd.DataFrame(np.array([*names])[codes], columns=[*"abcd"]).assign(e=amount)
        targets = [set(do) for do in regimes for _ in range(200)]
        plans.append(kd.plan(kd.learn(table, targets, evidence="interventions")).to_frame())
    assert plans[0].gain.max() > 0
    assert plans[0].equals(plans[1])
    assert plans[0].equals(plans[2])


def test_first_knockouts_are_weighed_together_as_they_would_be_alone(monkeypatch):
    model = erdos_renyi(40, 40, seed=3)
    lab = Lab(model, 100)
    lab.run(kd.plan(nodes=model.nodes, k=1, budget=12))
    found = lab.learn()
    together = kd.plan(found, budget=20).to_frame()
    monkeypatch.setattr(
        "knockdag.learners.plan.chooser.Chooser._first_merits",
        lambda self: np.array([self._best(option).merit for option in self.options]),
    )
    assert together.reason.str.contains("downstream").any()
    assert kd.plan(found, budget=20).to_frame().equals(together)
