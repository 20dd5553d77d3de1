"""What is decided from the data when no option says it."""

import anndata
import numpy as np
import pandas as pd
import pytest

import knockdag as kd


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


def test_a_column_named_like_a_batch_is_kept_but_not_judged():
    table = plates(2)
    screen = kd.read_screen(table, "ko")
    plate = screen.samples.possible_batches["Plate"]
    assert screen.batches == (None,)
    assert [plate.levels[code] for code in plate.codes] == table.Plate.tolist()
    assert not kd.read_screen(table, "ko", batch=False).samples.possible_batches


@pytest.mark.parametrize(
    ("column", "options", "guides"),
    [
        ("well", {}, ["a_1", "a_2", "a_1", "NT_1"]),
        ("sgRNA", {}, ["w", "x", "y", None]),
        ("well", {"guide": "well"}, ["w", "x", "y", None]),
        ("sgRNA", {"guide": False}, [None] * 4),
    ],
)
def test_each_row_keeps_its_guide(column, options, guides):
    table = pd.DataFrame({"ko": ["a_1", "a_2", "a_1 ", "NT_1"], "a": [1.0, 2, 3, 5]})
    screen = kd.read_screen(table.assign(**{column: [*"wxy", ""]}), "ko", control="NT*", **options)
    codes, levels = screen.samples.guides
    assert [levels[code] for code in codes] == guides
    assert len(screen.regimes) == 2


def test_covariates_are_numbers_or_categories(tmp_path):
    table = plates(0).assign(mito=np.linspace(0, 1, 400).round(3), phase=["S", "G1"] * 200)
    table.loc[3, "mito"] = np.nan
    table.to_csv(tmp_path / "screen.csv", index=False)
    apart = table[["mito", "phase"]]
    for data, covariates in [
        (table, list(apart)),
        (tmp_path / "screen.csv", list(apart)),
        (table.drop(columns=list(apart)), apart[::-1]),
    ]:
        screen = kd.read_screen(data, "ko", covariates=covariates)
        mito, phase = screen.samples.covariates.values()
        assert screen.nodes == ("a", "b")
        np.testing.assert_array_equal(mito, table.mito)
        assert [phase.levels[code] for code in phase.codes] == table.phase.tolist()
    with pytest.raises(kd.InputError, match="3 entries for the 400 rows"):
        kd.read_screen(plates(0), "ko", covariates={"age": [1, 2, 3]})


def test_controls_may_be_missing_where_effects_that_add_up_imply_them():
    values = np.arange(12.0).reshape(6, 2)
    assert len(kd.read_screen(values, ["a", "b", "a+b"] * 2, nodes="ab").regimes) == 3
    with pytest.raises(kd.InputError, match="has no control"):
        kd.read_screen(values, ["a", "b"] * 3, nodes="ab")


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


@pytest.mark.parametrize("kind", [np.array, pd.Series, list])
def test_a_column_in_the_place_of_a_choice_is_refused(kind):
    with pytest.raises(kd.InputError, match="give one of 'pool', 'separate'"):
        kd.read_screen([[1.0], [2.0]], ["ctrl", "a"], guides=kind(["g1", "g2"]))
