"""What is decided from the data when no option says it."""

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import knockdag as kd

LABELS = ["ctrl"] * 300 + ["0"] * 100 + ["1"] * 100


def counts(spread):
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.gamma(2, 1, 60) * rng.lognormal(0, spread, (500, 1)))
    values[300:400, 0] = values[400:, 1] = 0
    return values


def in_parts(values):
    return dask.array.from_array(values, (200, -1))


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array, pd.DataFrame, in_parts])
def test_raw_counts_are_normalised(kind, assert_same, small_chunks):
    values = counts(0.4)
    means = values[:300].mean(axis=0)
    sizes = values @ np.minimum(1, np.quantile(means, 0.75) / means)
    screen = kd.read_screen(kind(values), LABELS)
    assert_same(screen, kd.read_screen(np.log1p(values.T * np.median(sizes) / sizes).T, LABELS))
    assert "differ in depth" in str(kd.describe(screen))


@pytest.mark.parametrize("abundance", [1, 50])
def test_depth_makes_no_arcs(abundance):
    assert not kd.learn(counts(0.5) * np.r_[abundance, np.ones(59)], LABELS).arcs


def with_a_hub():
    rng = np.random.default_rng(1)
    values = counts(0)
    values[:, 5:30] += rng.poisson(values[:, [4]], (500, 25))
    return values


@pytest.mark.parametrize(
    ("values", "transform"),
    [
        (counts(0), None),
        (with_a_hub(), None),
        (counts(0) * np.repeat([1, 1, 1, 4, 1], 100)[:, None], None),
        (counts(0.4) + 0.5, None),
        (counts(0.4)[:, :20], None),
        (counts(0.4), False),
    ],
)
def test_other_values_stay_as_they_are(values, transform):
    screen = kd.read_screen(values, LABELS, transform=transform)
    np.testing.assert_allclose(screen.moments().mean[0], values[:300].mean(axis=0))


def plates(shift):
    """The knockout does nothing to b, but most of its rows are on the second plate."""
    second = np.r_[np.arange(200) < 40, np.arange(200) < 180]
    table = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (400, 2)), columns=["a", "b"])
    table.loc[200:, "a"] -= 5
    return table.assign(
        b=table.b + shift * second,
        Plate=np.where(second, "p2", "p1"),
        ko=np.repeat(["ctrl", "a"], 200),
    )


def test_a_batch_that_matters_is_found(assert_same):
    table = plates(2)
    assert_same(kd.read_screen(table, "ko"), kd.read_screen(table, "ko", batch="Plate"))
    assert not kd.learn(table, "ko").arcs
    assert len(kd.read_screen(table, "ko", batch=False).batches) == 1


def test_a_batch_is_not_taken_without_need_or_at_the_cost_of_rows():
    assert len(kd.read_screen(plates(0), "ko").batches) == 1
    for cell, cause in [(None, "cells are empty"), ("p3", "fewer than 10 control rows")]:
        table = plates(2)
        table.loc[390:, "Plate"] = cell
        screen = kd.read_screen(table, "ko")
        assert screen.sizes().tolist() == [200, 200]
        assert cause in str(kd.describe(screen))


def test_labels_find_the_gene_symbols_of_an_anndata():
    var = pd.DataFrame({"gene_name": ["a", "twice", "twice"]}, index=["E1", "E2", "E3"])
    obs = pd.DataFrame({"ko": ["ctrl", "a"] * 3}, index=list("uvwxyz"))
    data = anndata.AnnData(np.arange(18.0).reshape(6, 3), obs, var)
    assert kd.read_screen(data, "ko").nodes == ("a", "E2", "E3")
    data.obs["ko"] = ["ctrl", "E1"] * 3
    assert kd.read_screen(data, "ko").nodes == ("E1", "E2", "E3")


@pytest.mark.parametrize(
    ("name", "values"),
    [("time", np.arange(400) * 0.37), ("r", np.arange(400) % 50), ("day", np.arange(400) % 2)],
)
def test_clocks_and_counters_are_not_nodes(name, values):
    with pytest.warns(UserWarning, match=name):
        assert kd.read_screen(plates(0).assign(**{name: values}), "ko").nodes == ("a", "b")


def test_lists_of_zeros_and_ones_are_a_mask_unless_they_could_be_nodes():
    values = np.arange(8.0).reshape(4, 2)
    masked = kd.read_screen(values, [[0, 0], [0, 0], [0, 1], [0, 1]])
    assert [regime.targets for regime in masked.regimes] == [set(), {1}]
    listed = kd.read_screen(values, [[0, 1], [0, 1], [], []])
    assert [regime.targets for regime in listed.regimes] == [set(), {0, 1}]


@pytest.mark.parametrize(
    "text_of",
    [
        lambda table: "Screen 3, plate 2, March, 2024, draft\n" + table.to_csv(index=False),
        lambda table: "one,two,three,four,five\n" + table.to_csv(index=False),
        lambda table: table.to_csv(index=False, quoting=2).replace(",", ", "),
        lambda table: table.to_string(index=False),
    ],
)
def test_titles_with_commas_and_padded_cells(table, text_of, tmp_path, assert_same):
    table = table.dropna()
    (tmp_path / "screen.txt").write_text(text_of(table))
    assert_same(kd.read_screen(tmp_path / "screen.txt", "target"), kd.read_screen(table, "target"))


def test_partitioned_parquet(table, tmp_path, assert_same):
    table.to_parquet(tmp_path / "screen", partition_cols=["target"], index=False)
    assert_same(kd.read_screen(tmp_path / "screen", "target"), kd.read_screen(table, "target"))
