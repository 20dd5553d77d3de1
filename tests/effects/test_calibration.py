"""Whether errors match the design, and the power that is left."""

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from benchmarks.effects_data import bulk_samples, knockouts, single_cells
from knockdag.effects import estimate_shifts
from knockdag.systems import erdos_renyi


def tally(found, real):
    changed = found.qvalue < 0.05
    return np.array([(changed & real).sum(), (changed & ~real).sum(), real.sum()])


@pytest.mark.parametrize(
    ("simulate", "recall"),
    [
        (lambda seed: single_cells(6000, 150, 30, seed), 0.75),
        (lambda seed: single_cells(6000, 150, 30, seed, level=-3), 0.28),
        (lambda seed: single_cells(6000, 150, 30, seed, level=0, messy=True), 0.7),
        (lambda seed: bulk_samples(800, 12, seed), 0.6),
    ],
    ids=["cells", "low", "messy", "bulk"],
)
def test_counts(simulate, recall):
    total, covered = np.zeros(3), []
    for data in map(simulate, range(4)):
        found = kd.effects(data.annotated(), "gene")
        truth = data.truth_of(found)
        total += tally(found, truth != 0)
        covered.append((abs(found.effect - truth) < 2 * found.stderr).mean())
        assert found.is_count.all()
    assert total[1] <= 0.075 * total[:2].sum()
    assert total[0] >= recall * total[2]
    assert 0.93 < np.mean(covered) < 0.98


def spoilt(fault, seed):
    rows, targets, real = knockouts(24, 36, 4 if fault == "copies" else 60, seed)
    rng = np.random.default_rng(seed)
    if fault == "wells":
        rows += rng.normal(0, 0.15, (28, 24)).repeat(60, axis=0)
    if fault == "drift":
        rows += np.outer(np.linspace(0, 1, len(rows)), rng.normal(0, 0.6, 24))
    if fault == "copies":
        rows = rng.normal(rows.repeat(3, axis=0), 0.04)
        targets = [entry for entry in targets for _ in range(3)]
    return rows, targets, real


@pytest.mark.parametrize(("fault", "recall"), [("wells", 0.55), ("drift", 0.4), ("copies", 0.25)])
def test_rows_that_are_not_independent(fault, recall):
    total = np.zeros(3)
    for seed in range(8):
        rows, targets, real = spoilt(fault, seed)
        found = kd.effects(rows, targets)
        total += tally(found, real[list(found.sources)])
    assert total[1] <= 0.075 * total[:2].sum()
    assert total[0] >= recall * total[2]


def test_a_test_between_regimes_allows_for_wells():
    rows, targets, real = spoilt("wells", 0)
    screen = kd.read_screen(rows, targets)
    false = [kd.change_set(screen, {node}) - set(np.flatnonzero(real[node])) for node in range(24)]
    assert sum(map(len, false)) <= 3


@pytest.mark.parametrize(("nnodes", "narcs"), [(12, 40), (60, 400)])
def test_a_dense_graph_is_no_run_effect(nnodes, narcs):
    ratios = []
    for seed in range(6):
        shifts = estimate_shifts(kd.read_screen(*knockouts(nnodes, narcs, 100, seed)[:2]))
        ratios.append(np.median(shifts.run_variance / shifts.variance) * 100)
    assert np.mean(ratios) < 0.4


def test_few_variables_of_which_most_are_moved_show_no_run_effect():
    false = 0
    for seed in range(100):
        model = kd.LinearModel(abs(erdos_renyi(10, 18, seed=seed).weights))
        regimes = [{}, *({node: 0.0} for node in range(10))]
        rows = [model.sample(200, do, seed=100 * seed + n) for n, do in enumerate(regimes)]
        targets = [set(do) for do in regimes for _ in range(200)]
        false += kd.effects(np.vstack(rows), targets).run_variance.any()
    assert false <= 8  # It is 16 if the loud variables count.


def test_one_pathway_that_moves_everything_is_no_run_effect():
    rng = np.random.default_rng(0)
    labels = np.repeat(["ctrl", *(f"drug{letter}" for letter in "ABCDEFGHIJ")], 50)
    rows = rng.normal(np.r_[np.zeros((1, 8)), rng.normal(0, 3, (10, 8))].repeat(50, axis=0))
    assert not kd.effects(rows, labels).run_variance.any()


def test_an_effect_that_a_live_sibling_denies_is_not_the_targets():
    rng = np.random.default_rng(0)
    labels = np.repeat(["ctrl", "a_1", "a_2", "b_1", "b_2"], 200)
    rows = rng.normal(size=(1000, 3))
    rows[200:600, 0] -= 3
    rows[600:800, 1] -= 3  # b_2 knocks nothing down.
    rows[200:400, 2] -= 2
    rows[600:800, 2] -= 2
    screen = kd.read_screen(rows, labels, nodes="abc")
    pooled, apart = (kd.effects(screen, by=by).to_frame(0.01) for by in ("target", "guide"))
    assert list(pooled.source + pooled.target) == ["aa", "bb", "bc"]
    assert list(apart.guide[apart.target == "c"]) == ["a_1", "b_1"]


def test_two_arrays_for_each_knockdown(shared_data):
    table = pd.read_csv(shared_data / "boutros" / "boutros.csv.gz", index_col=0)
    rows, labels = table.to_numpy().T, table.columns.str.split(".").str[0].to_numpy()
    induced = rows[labels == "LPS"].mean(axis=0) - rows[labels == "control"].mean(axis=0) > np.log(
        2
    )
    found = kd.effects(rows[:, induced], labels, control="LPS", unassigned="control")
    assert induced.sum() == 68
    assert (found.qvalue < 0.05).sum() > 145


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("nfakes", [4, 20])
def test_controls_summed_into_fake_knockouts(nfakes, shared_data):
    import anndata

    cells = anndata.read_h5ad(shared_data / "papalexi" / "papalexi_converted.h5ad")
    cells = cells[cells.obs.target == "non-targeting"]
    counts, names, wrong = cells.to_df(), np.array(["ctrl", *cells.var_names[:nfakes]]), 0
    for rng in map(np.random.default_rng, range(12)):
        sizes = np.append(3, rng.lognormal(0, 1, nfakes))
        fake = pd.Series(rng.choice(names, len(counts), p=sizes / sizes.sum()), counts.index)
        summed = counts.groupby([fake.rename("gene"), cells.obs.bio_rep], observed=True).sum()
        wrong += (kd.effects(summed, "gene").qvalue < 0.05).any()
    assert wrong <= 2


def test_counts_whose_sums_are_a_few_rows_show_no_change():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        counts = rng.poisson(rng.lognormal(1, np.linspace(0.5, 4.5, 12), (560, 12)))
        targets = [{node} - {12, 13} for node in range(14) for _ in range(40)]
        found.append(kd.effects(counts, targets, transform="counts").pvalue)
    assert np.mean(np.array(found) < 0.001) < 0.002


def test_a_constant_among_counts_is_none_of_them():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(2, 0.5, (300, 1)), (300, 20))
    counts[:, 5] = 3
    found = kd.effects(counts, [set(), {0}] * 150)
    assert np.flatnonzero(~found.is_count).tolist() == [5]
    assert found.effect[0, 5] == pytest.approx(0, abs=1e-12)
