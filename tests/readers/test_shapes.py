"""Tables whose rows are not samples, and whose columns are not all different."""

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from knockdag import InputError


@pytest.fixture
def bulk(counts):
    return counts.set_axis([f"{k}-sample" for k in range(60)]).assign(day=[1, 2] * 30)


@pytest.mark.parametrize(
    "save",
    [
        lambda genes, path: genes.to_csv(path),
        lambda genes, path: genes.rename(columns=lambda s: "X" + s.replace("-", ".")).to_csv(
            path, sep="\t", index_label=False
        ),
        lambda genes, path: (
            genes.add_suffix(".sorted.bam").assign(Length=900, Chr="chr1").to_csv(path)
        ),
        lambda genes, path: (
            genes.reset_index(names="symbol").set_axis(["E1", "E2", "E3"]).to_csv(path)
        ),
    ],
)
def test_a_row_for_each_gene_with_a_sample_sheet(save, bulk, tmp_path, assert_same):
    save(bulk.iloc[:, :3].T, tmp_path / "counts.csv")
    bulk.iloc[::-1, 3:].assign(file="reads.fastq").to_csv(sheet := tmp_path / "samples.csv")
    screen = kd.read_screen(tmp_path / "counts.csv", "call", design=sheet, batch="day")
    assert_same(screen, kd.read_screen(bulk, "call", batch="day"))


def test_a_row_for_each_gene_in_memory(bulk, assert_same):
    genes, expected = bulk.iloc[:, :3].T, kd.read_screen(bulk.iloc[:, :4], "call")
    assert_same(kd.read_screen(genes, bulk.call[::-1]), expected)
    assert_same(kd.read_screen(genes, "call", design=bulk[["call"]]), expected)
    longer = pd.concat([genes, genes.add_prefix("X", axis=0)]).reset_index(names="gene")
    for targets in ("gene", None):
        with pytest.raises(InputError, match=r"a row for each gene.*design="):
            kd.read_screen(longer, targets)


def test_numbers_name_samples_only_in_a_column_of_the_sheet(bulk, assert_same):
    genes, expected = bulk.iloc[:, :3].T, kd.read_screen(bulk.iloc[:, :4], "call")
    sheet = bulk[["call"]].assign(mouse=range(1, 61))[::-1].reset_index(drop=True)
    genes = genes.set_axis(range(1, 61), axis=1)
    genes.loc["Total"] = genes.sum()
    assert_same(kd.read_screen(genes, "call", design=sheet), expected)
    values, labels = pd.DataFrame(np.eye(4)), pd.Series(["ctrl", "0", "1", "2"])
    assert_same(kd.read_screen(values, labels[::-1]), kd.read_screen(values, list(labels)))


def test_a_file_for_each_sample(bulk, tmp_path, assert_same):
    bulk = bulk.iloc[:12, :4]
    for name, row in bulk.iloc[:, :3].iterrows():
        row.rename("count").to_csv(tmp_path / f"{name}.tsv", sep="\t", index_label="gene_id")
    screen = kd.read_screen(tmp_path, "call", design=bulk[["call"]].reset_index(names="file"))
    assert_same(screen, kd.read_screen(bulk, "call"))


LONG = {
    "samples named": lambda t: t.reset_index(names="tube").melt(["tube", "call", "day"]),
    "samples numbered": lambda t: t.assign(fish=range(60)).melt(["fish", "call", "day"]),
    "index kept": lambda t: t.melt(["call", "day"], var_name="readout", ignore_index=False),
}


@pytest.mark.parametrize("form", [*LONG, "in order"])
def test_a_row_for_each_value(form, bulk, tmp_path, assert_same):
    if form in LONG:
        long = LONG[form](bulk).sample(frac=1, random_state=0).assign(unit="reads")
    else:
        long = bulk.melt(["call", "day"], var_name="gene")
        long.loc[0, "call"] = f" {long.call[0].lower()}"
    long.to_csv(tmp_path / "long.csv")
    options = {"batch": "day", "variables": list(bulk)[:3]}
    for data in (long, tmp_path / "long.csv"):
        screen = kd.read_screen(data, "call", **options)
        assert_same(screen, kd.read_screen(bulk, "call", **options))
        rows = screen.reduce_rows(lambda chunk: chunk.values.tolist(), list.__add__)
        assert sorted(rows) == sorted(bulk.iloc[:, :3].to_numpy().tolist())
        assert ("in their order" in str(kd.describe(screen))) == (form == "in order")


@pytest.mark.parametrize(("name", "rate"), [("value", 0.7), ("umi_count", 3)])
def test_counts_that_are_not_listed_are_zeros(name, rate, bulk, assert_same):
    bulk = bulk.iloc[:, :4].copy()
    bulk.iloc[:, :3] = np.random.default_rng(0).poisson([rate, rate, 50], (len(bulk), 3))
    long = bulk.reset_index(names="cell").melt(["cell", "call"], var_name="gene", value_name=name)
    options = {"variables": list(bulk)[:3]}
    screen = kd.read_screen(long[long[name] > 0], "call", **options)
    assert_same(screen, kd.read_screen(bulk, "call", **options))


def test_scores_that_are_not_listed_are_missing(bulk):
    long = bulk.iloc[:, :4].reset_index(names="mouse").melt(["mouse", "call"])
    long["value"] = np.random.default_rng(0).integers(1, 6, len(long))
    assert kd.read_screen(long[3:], "call").moments().count.sum() == len(long) - 3


def test_values_that_cannot_be_paired_are_refused(bulk):
    with pytest.raises(InputError, match="add a column that names the samples"):
        kd.read_screen(bulk.melt(["call", "day"])[1:], "call")
    two = bulk.melt(["call", "day"], value_name="ct").assign(area=np.linspace(0, 1, 180))
    with pytest.raises(InputError, match="'ct', 'area'; name all but the column of values"):
        kd.read_screen(two, "call")
    assert len(kd.read_screen(two, "call", exclude="area").nodes) == 3


def test_one_readout_beside_the_gene_of_each_guide_is_not_long(counts):
    table = counts[["TP63", "call"]].assign(gene=counts.call.str[:4])
    assert kd.read_screen(table, "call").nodes == ("TP63",)


def test_indicators_under_the_names_of_the_variables(table, tmp_path, assert_same):
    flags = pd.DataFrame({gene: table.target.str.contains(gene) * 1 for gene in ("lacA", "NA")})
    both = pd.concat([table.iloc[:, 2:], flags], axis=1)
    both.to_csv(tmp_path / "a.csv", index=False)
    for data in (both, tmp_path / "a.csv"):
        with pytest.raises(InputError, match=r"indicators= the form '\*\.1'"):
            kd.read_screen(data)
        assert_same(kd.read_screen(data, indicators="*.1"), kd.read_screen(table, "target"))


def test_a_repeated_name_matters_only_if_it_is_used(counts):
    twice = pd.concat([counts, counts.TP63], axis=1)
    assert kd.read_screen(twice, "call", variables="targets").nodes == ("SOX2", "KLF4")
    assert kd.read_screen(twice, "call", exclude="TP63.1").nodes == ("SOX2", "KLF4", "TP63")
    with pytest.raises(InputError, match="'TP63' stands for 2 columns"):
        kd.read_screen(twice, "call")
    with pytest.raises(InputError, match="'SOX2' stands for 2 columns"):
        kd.read_screen(pd.concat([counts, counts.SOX2], axis=1), "call", variables="targets")
