import pickle

import numpy as np
import pytest
from scipy import stats

import knockdag as kd
from knockdag.systems import erdos_renyi, workload
from knockdag.theory import augment, hesslow

MODEL = erdos_renyi(8, 14, seed=0)
DATA, FLAGS = (table.to_numpy() for table in augment(MODEL).sample(3000, seed=0))
DESIGNS = pytest.mark.parametrize("one_at_a_time", [False, True])


@DESIGNS
@pytest.mark.parametrize("perfect", [False, True])
def test_every_design_gives_the_graph_with_honest_intervals(perfect, one_at_a_time):
    exact, covered = 0, []
    for seed in range(10):
        model = erdos_renyi(6, 10, seed=seed)
        rows = augment(model, perfect=perfect, one_at_a_time=one_at_a_time).sample(8000, seed=seed)
        found = kd.augmented(*rows)
        exact += found.arcs == model.arcs
        table = found.arc_table
        truth = model.weights[table.source, table.target]
        covered += list((table.low < truth) & (truth < table.high))
    assert exact >= 8
    assert 0.85 < np.mean(covered) < 1


@DESIGNS
def test_false_arcs_are_controlled_over_all_pairs(one_at_a_time):
    empty = augment(erdos_renyi(8, 0), one_at_a_time=one_at_a_time)
    runs = [kd.augmented(*empty.sample(300, seed=seed), alpha=0.1) for seed in range(100)]
    assert 0 < sum(bool(found.arcs) for found in runs) <= 19


def test_the_statistic_is_the_theorems_partial_correlation():
    found, joint = kd.augmented(DATA, FLAGS), np.c_[DATA, FLAGS, np.ones(len(DATA))]
    for source, target in [(0, 1), (3, 2), (7, 5)]:
        pair, rest = (
            joint[:, [source, 8 + target]],
            np.delete(joint, [source, 8 + source, 8 + target], 1),
        )
        r = np.corrcoef((pair - rest @ np.linalg.lstsq(rest, pair)[0]).T)[0, 1]
        df = len(joint) - 15
        expected = stats.t.logsf(abs(r) * np.sqrt(df / (1 - r**2)), df) + np.log(2)
        assert np.log(found.entry(source, target).pvalue[0]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("design", [{}, {"perfect": True}, {"one_at_a_time": True}])
def test_an_exact_covariance_shows_cancelled_arcs(design):
    model = workload("cancel", 0).model
    assert kd.augmented(covariance=augment(model, **design).covariance()).arcs == model.arcs


def test_a_sample_covariance_gives_what_its_rows_give():
    found = kd.augmented(covariance=np.cov(np.c_[DATA, FLAGS].T), nsamples=len(DATA))
    assert found.arcs == kd.augmented(DATA, FLAGS).arcs == MODEL.arcs
    np.testing.assert_allclose(found.pairs.score, kd.augmented(DATA, FLAGS).pairs.score)


def test_only_links_between_unindicated_nodes_stay_undirected():
    for seed in range(15):
        model = erdos_renyi(8, 13, seed=seed)
        reality = augment(model, targets=range(4))
        found = kd.augmented(covariance=reality.covariance(), targets=reality.targets)
        open_arcs = {arc for arc in model.arcs if min(arc) >= 4}
        assert found.arcs == model.arcs | {arc[::-1] for arc in open_arcs}
        assert (found.to_frame().status == "undirected").sum() == 2 * len(open_arcs)
        assert "4, 5, 6, 7" in found.notes[0]


def test_an_indicator_that_moves_nothing_is_reported():
    reality = augment(MODEL, strength=[0] + [4] * 7)
    found = kd.augmented(*reality.sample(3000, seed=0))
    assert (found.unmoved, found.arcs) == ({0}, MODEL.arcs)


def test_feedback_and_hidden_causes_are_not_hidden():
    rng = np.random.default_rng(0)
    flags = rng.random((5000, 4)) < 0.5
    inputs = rng.normal(size=flags.shape) + 3 * flags + rng.normal(size=(5000, 1)) * [0, 0, 1, 1]
    weights = np.zeros((4, 4))
    weights[0, 1], weights[1, 0] = 0.6, 0.5
    assert kd.augmented(
        (inputs @ np.linalg.inv(np.eye(4) - weights))[:, :2], flags[:, :2]
    ).feedback == ({0, 1},)
    confounded = kd.augmented(inputs[:, 2:], flags[:, 2:])
    assert confounded.confounded == {frozenset({0, 1})}
    assert set(confounded.to_frame().status) == {"unresolved"}


def test_scale_order_and_type_do_not_matter():
    scales, order = 10.0 ** np.linspace(-150, 150, 8), np.random.default_rng(0).permutation(8)
    sets = [set(np.flatnonzero(row).tolist()) for row in FLAGS]
    for found in (
        kd.augmented(DATA * scales, FLAGS),
        kd.augmented(DATA + 1e9, FLAGS * 2.5),
        kd.augmented(DATA.astype(np.float32), sets),
        kd.augmented(DATA[::-1, order], FLAGS[::-1, order], nodes=order),
    ):
        assert found.arcs == MODEL.arcs
    assert not kd.augmented(DATA[:, :1], FLAGS[:, :1]).arcs


def test_the_result_explains_itself():
    found = pickle.loads(pickle.dumps(kd.augmented(*augment(hesslow()).sample(1000, seed=0))))
    assert "indicator" in found.explain("pill", "thrombosis")
    assert "absent" in found.explain("thrombosis", "pill")
    assert found.to_frame(all_pairs=True).arc.tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": DATA[:20]}, r"indicators has shape \(3000, 8\)"),
        ({"data": DATA[:20], "indicators": FLAGS[:20]}, "too few rows: 20.* at least 26"),
        ({"data": DATA * ([1] * 7 + [np.nan])}, "7 holds NaN"),
        ({"data": DATA * ([1] * 7 + [0])}, "7 is constant"),
        ({"data": DATA[:, [0, 0, 2, 3, 4, 5, 6, 7]]}, "determined by the other columns"),
        ({"indicators": np.eye(8)[np.arange(3000) % 8]}, "indicator of .* add control rows"),
        ({"indicators": FLAGS * 0}, "no row has an intervention"),
        ({"indicators": [{"x"}] * 3000}, "unknown node 'x'"),
        ({"indicators": 3}, "indicators has shape"),
        ({"indicators": None}, "give either"),
        ({"alpha": 2}, "alpha is 2"),
        ({"data": None, "indicators": None, "covariance": np.eye(3)}, r"shape \(3, 3\)"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(kd.InputError, match=message):
        kd.augmented(**{"data": DATA, "indicators": FLAGS, **arguments})


def test_a_covariance_of_knockouts_one_at_a_time_is_refused():
    covariance = augment(MODEL, perfect=True, one_at_a_time=True).covariance()
    with pytest.raises(kd.InputError, match="give the rows"):
        kd.augmented(covariance=covariance)


def test_sparse_tables_are_read_and_misaligned_frames_refused():
    from scipy import sparse

    data, indicators = kd.theory.augment(kd.theory.hesslow()).sample(500, seed=0)
    tables = (sparse.csr_array(table.to_numpy()) for table in (data, indicators))
    assert kd.augmented(*tables, nodes=data.columns).arcs == kd.theory.hesslow().arcs
    with pytest.raises(kd.InputError, match="different orders"):
        kd.augmented(data, indicators[::-1])
    with pytest.raises(kd.InputError, match="no numbers in 'site'"):
        kd.augmented(data.assign(site="x"), indicators)
    with pytest.raises(kd.InputError, match="indicators is not an array"):
        kd.augmented(data, [["pill"], []] * 250)


def test_false_links_stay_rare_where_half_of_the_nodes_have_no_indicator():
    wrong = 0
    for seed in range(150):
        model = kd.systems.erdos_renyi(10, 20, seed=[7, seed])
        found = kd.augmented(*kd.theory.augment(model, targets=range(5)).sample(5000, seed=seed))
        wrong += bool(kd.compare(found, model).extra)
    assert wrong <= 0.05 * 150


def test_a_labelled_covariance_says_which_nodes_have_indicators():
    model = kd.LinearModel(np.eye(3, k=1), nodes=["a", "b", "c"])
    found = kd.augmented(covariance=kd.theory.augment(model, targets=["b"]).covariance())
    assert (found.nodes, found.arcs) == (model.nodes, model.arcs)


@pytest.mark.parametrize(
    ("nrows", "one_at_a_time", "least_absent"),
    [(150, True, 0), (400, True, 0), (100, False, 0), (5000, True, 0.95), (2000, False, 0.95)],
)
def test_a_pair_is_absent_only_if_the_rows_could_have_shown_it(nrows, one_at_a_time, least_absent):
    true, absent = [], []
    for seed in range(10, 14):
        model = kd.systems.erdos_renyi(20, 40, seed=seed)
        rows = kd.theory.augment(model, one_at_a_time=one_at_a_time).sample(nrows, seed=seed)
        frame = kd.augmented(*rows).to_frame(all_pairs=True)
        true += [pair in model.arcs for pair in zip(frame.source, frame.target, strict=True)]
        absent += (frame.status == "absent").tolist()
    true, absent = np.array(true), np.array(absent)
    assert absent[true].mean() <= 0.05
    assert absent[~true].mean() >= least_absent


@pytest.mark.parametrize("design", [{}, {"perfect": True, "one_at_a_time": True}])
def test_few_true_arcs_are_absent_where_weights_reach_zero(design):
    statuses = []
    for seed in range(12):
        model = kd.systems.workload("paper", seed).model
        found = kd.augmented(*kd.theory.augment(model, **design).sample(1000, seed=seed))
        frame = found.to_frame(all_pairs=True).set_index(["source", "target"])
        statuses += frame.status[sorted(model.arcs)].tolist()
    assert statuses.count("absent") <= 0.04 * len(statuses)
