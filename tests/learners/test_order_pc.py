import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import knockdag as kd
from knockdag import _core
from knockdag.graphs import index_graph
from knockdag.learners.order_pc.observations import Observations
from knockdag.systems import erdos_renyi, workload
from tests.reference.graphs import fisher_z_pvalue, order_pc_arcs


def problem(nnodes, narcs, nrows, seed=0):
    model = erdos_renyi(nnodes, narcs, seed=seed)
    return model.sample(nrows, seed=seed), index_graph(model.weights).topological_order().tolist()


def correlation_test(rows, alpha):
    correlation, critical = np.corrcoef(rows.T), stats.norm.isf(alpha / 2)

    def is_independent(first, second, given):
        members = [first, second, *given]
        inverse = np.linalg.inv(correlation[members][:, members])
        partial = inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1])
        return abs(np.arctanh(partial)) * np.sqrt(len(rows) - len(given) - 3) <= critical

    return is_independent


@pytest.mark.parametrize("seed", range(12))
def test_it_matches_the_literal_algorithm(seed):
    rows, order = problem(10, 10 + 2 * seed, (30, 300, 3000)[seed % 3], seed)
    assert kd.order_pc(rows, order).arcs == order_pc_arcs(order, correlation_test(rows, 0.05))


@pytest.mark.parametrize("seed", range(6))
def test_pruning_loses_no_large_separating_set(seed):
    # A lax level leaves many marginal candidates, which only large sets remove.
    rows, order = problem(22, 8 * seed, 60, seed)
    found = kd.order_pc(rows, order, alpha=0.5, threads=1 + seed % 3)
    assert found.arcs == order_pc_arcs(order, correlation_test(rows, 0.5))


def test_a_pair_that_only_many_mediators_separate():
    weights = np.zeros((32, 32))
    weights[0, 1:-1] = weights[1:-1, -1] = 0.6
    rows = kd.LinearModel(weights).sample(50_000, seed=0)
    found = kd.order_pc(rows, range(32), alpha=1e-6)
    assert found.arcs == set(map(tuple, np.argwhere(weights).tolist()))


def test_effects_and_pvalues_are_those_of_the_deciding_test():
    rows, order = problem(8, 14, 200)
    found = kd.order_pc(rows, order)
    frame = found.to_frame(all_pairs=True)
    assert frame[frame.arc].score.min() > frame[~frame.arc].score.max()
    assert set(frame[frame.arc].status) == {"inferred"}
    assert frame.evidence.str.contains(r"given \d").any()
    for pair in frame.itertuples():
        if order.index(pair.source) > order.index(pair.target):
            assert "order" in pair.evidence
            continue
        if pair.status == "unresolved":
            continue
        given = [int(word) for word in pair.evidence.replace(",", "").split() if word.isdigit()]
        if pair.arc:
            given = [s for s, t in found.arcs if t == pair.target and s != pair.source]
        assert pair.pvalue == pytest.approx(fisher_z_pvalue(rows, pair.source, pair.target, given))
        assert (pair.pvalue < 0.05) == pair.arc
        design = np.column_stack([rows[:, [pair.source, *given]], np.ones(200)])
        (slope, *_), (squares,), *_ = np.linalg.lstsq(design, rows[:, pair.target])
        df = 200 - design.shape[1]
        margin = stats.t.isf(0.025, df) * np.sqrt(
            squares / df * np.linalg.inv(design.T @ design)[0, 0]
        )
        assert (pair.low, pair.effect, pair.high) == pytest.approx(
            (slope - margin, slope, slope + margin)
        )
    assert pickle.loads(pickle.dumps(found)).to_frame(all_pairs=True).equals(frame)


def test_scale_labels_types_and_column_order_do_not_matter():
    rows, order = problem(12, 20, 400)
    arcs = kd.order_pc(rows, order).arcs
    rows.flags.writeable = False
    scales = np.resize([1e150, 1e-150, -3], 12)
    for same in (
        rows * scales,
        rows + 1e9,
        rows.astype(np.float32),
        (rows * 1e6).astype(int),
        rows[::-1],
        sparse.csr_array(rows),
    ):
        assert kd.order_pc(same, order).arcs == arcs
    names = [f"g{node}" for node in range(12)]
    named = {(names[source], names[target]) for source, target in arcs}
    by_name = [names[node] for node in order]
    assert kd.order_pc(pd.DataFrame(rows, columns=names).iloc[:, ::-1], by_name).arcs == named
    assert kd.order_pc(rows, by_name, nodes=names).arcs == named


def test_what_cannot_be_tested_is_unresolved():
    rows = kd.LinearModel(np.eye(3, k=1)).sample(500, seed=0)
    capped = kd.order_pc(rows, range(3), max_size=0)
    assert capped.to_frame().set_index(["source", "target"]).status.to_dict() == {
        (0, 1): "inferred",
        (0, 2): "unresolved",
        (1, 2): "unresolved",
    }
    twins = kd.order_pc(rows[:, [0, 0, 1]], range(3))
    assert twins.arcs == {(0, 1), (0, 2), (1, 2)}
    assert set(twins.to_frame().status) == {"unresolved"}
    assert "collinear" in twins.explain(0, 2)
    copied = kd.order_pc(rows[:, [0, 1, 1, 2, 2]], range(5)).to_frame(all_pairs=True)
    assert len(copied) == 20


def statuses(found, arcs):
    """Those of the true arcs, and of the other rejected pairs that fit the order."""
    frame = found.to_frame(all_pairs=True).query("score >= 0")
    true = np.array([pair in arcs for pair in zip(frame.source, frame.target, strict=True)])
    return frame.status[true].tolist(), frame.status[~true & ~frame.arc].tolist()


@pytest.mark.parametrize(
    ("name", "nrows", "ngraphs", "settled"),
    [("paper", 100, 15, 0.1), ("paper", 1000, 15, 0.45), ("cancel", 1000, 1, 0.99)],
)
def test_few_true_arcs_are_absent(name, nrows, ngraphs, settled):
    true, others = [], []
    for seed in range(ngraphs):
        model = workload(name, seed).model
        found = kd.order_pc(model.sample(nrows, seed=seed), model.order.tolist())
        for all_graphs, of_graph in zip((true, others), statuses(found, model.arcs), strict=True):
            all_graphs += of_graph
    assert true.count("absent") <= 0.04 * len(true)
    assert others.count("absent") >= settled * len(others)


def test_an_arc_that_a_path_cancels_is_dropped_but_not_absent():
    rows = kd.LinearModel([[0, 1, -1], [0, 0, 1], [0, 0, 0]]).sample(1000, seed=0)
    found = kd.order_pc(rows, range(3), alpha=0.001)
    pair = found.to_frame(all_pairs=True).set_index(["source", "target"]).loc[0, 2]
    assert (pair.arc, pair.status) == (False, "unresolved")
    assert pair.low < -1 < pair.high
    assert pair.probability > 0.99


def test_the_regression_beside_parents_is_that_of_least_squares():
    rows, order = problem(8, 14, 200)
    rows = rows[:, order]
    figures = Observations.of(rows, range(8), np.arange(8)).beside_parents(7, np.array([1, 4]), 99)
    for node in range(7):
        given = sorted({1, 4} - {node})
        design = np.column_stack([rows[:, [node, *given]], np.ones(200)])
        assert figures[1, node] == pytest.approx(np.linalg.lstsq(design, rows[:, 7])[0][0])
        pvalue = fisher_z_pvalue(rows, node, 7, given)
        assert 2 * stats.norm.sf(figures[0, node]) == pytest.approx(pvalue)


def test_more_nodes_than_rows():
    rows, order = problem(40, 60, 5)
    test = correlation_test(rows, 0.2)
    expected = order_pc_arcs(order, lambda i, j, given: len(given) <= 1 and test(i, j, given))
    found = kd.order_pc(rows, order, alpha=0.2)
    assert found.arcs == expected
    assert "absent" not in statuses(found, set())[1]


def test_one_node():
    assert kd.order_pc(np.arange(9.0)[:, None], [0]).to_frame(all_pairs=True).empty


@pytest.mark.parametrize("kind", ["MemoizedCI_Tester", "PlainCI_Tester"])
def test_a_causaldag_tester_gives_the_same_answer(kind):
    import conditional_independence as ci

    rows, order = problem(14, 30, 300)
    suffstat = ci.partial_correlation_suffstat(rows)
    tester = getattr(ci, kind)(ci.partial_correlation_test, suffstat, alpha=0.05)
    found = kd.order_pc(tester, order)
    assert np.array_equal(found.to_amat(), kd.order_pc(rows, order).to_amat())
    assert found.to_frame(all_pairs=True).arc.sum() == len(found.arcs)
    assert set(statuses(found, set())[1]) == {"unresolved"}
    assert kd.order_pc(tester, order, 0.4).arcs == kd.order_pc(rows, order, 0.4).arcs != found.arcs
    assert tester.kwargs == {"alpha": 0.05}
    named = kd.order_pc(tester, [f"g{node}" for node in order], nodes=[f"g{n}" for n in range(14)])
    assert np.array_equal(named.to_amat(), found.to_amat())


def test_an_oracle_gives_the_true_graph_and_its_errors_pass_through():
    import conditional_independence as ci

    truth = nx.DiGraph(["ab", "ac", "ad", "be", "ce", "de", "ef"])

    class Oracle(ci.CI_Tester):
        def is_ci(self, i, j, cond_set):
            return nx.is_d_separator(truth, i, j, cond_set)

    found = kd.order_pc(Oracle(), "abcdef")
    assert found.arcs == set(truth.edges)
    assert "independent given b, c and d" in found.explain("a", "e")
    with pytest.raises(nx.NodeNotFound):
        kd.order_pc(Oracle(), "az")


ROWS = np.random.default_rng(0).normal(size=(9, 3))


@pytest.mark.parametrize(
    ("data", "order", "options", "message"),
    [
        (ROWS[:3], [0, 1, 2], {}, "too few rows: 3"),
        (ROWS * [1, 0, 1], [0, 1, 2], {}, "constant column for 1"),
        (ROWS * [1, 1, np.nan], [0, 1, 2], {}, "NaN or infinity in 2"),
        (ROWS, [0, 1], {}, "order lacks 2"),
        (ROWS, [0, 1, 1], {}, "duplicate"),
        (ROWS, [0, 1, 5], {}, "unknown node 5"),
        (ROWS, {0, 1, 2}, {}, "order is a set"),
        (ROWS[0], [0, 1, 2], {}, "shape"),
        (ROWS, [0, 1, 2], {"alpha": 1}, "alpha"),
        (ROWS, "ab", {"nodes": "ab"}, "2 labels"),
        (pd.DataFrame({"a": ROWS[:, 0], "b": "text"}), "ab", {}, "no numbers in 'b'"),
        (np.ma.masked_less(ROWS, 0), [0, 1, 2], {}, "masked"),
    ],
)
def test_bad_input(data, order, options, message):
    with pytest.raises(kd.InputError, match=message):
        kd.order_pc(data, order, **options)


def test_the_core_checks_its_arguments():
    with pytest.raises(ValueError, match="between -1 and 1"):
        _core.order_pc_by_fisher(np.full((2, 2), np.nan), [0.1], 1, print)
    with pytest.raises(ValueError, match="share out"):
        _core.regress_groups(np.eye(3), [2], [2], [0])
