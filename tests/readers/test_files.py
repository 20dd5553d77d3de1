import gzip
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import knockdag as kd
from knockdag import InputError


def read(data, **options):
    return kd.read_screen(data, "target", batch="plate", **options)


def semicolons(table):
    return table.to_csv(index=False, sep=";", decimal=",")


def thousands(table):
    return table.assign(NA=table.NA.map("{:,}".format)).to_csv(index=False)


SAVED = {
    "clean": lambda t: t.to_csv(index=False),
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "spaces": lambda t: t.to_csv(index=False, sep=" ", na_rep="NA"),
    "semicolons": semicolons,
    "quoted commas": lambda t: t.to_csv(index=False, decimal=","),
    "thousands": thousands,
    "byte-order mark": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "title": lambda t: "Screen 4, repeated\n\nExported by:;me\n" + semicolons(t),
    "padded title": lambda t: "Screen 4,,,,\n,,,,\n" + t.to_csv(index=False),
    "empty rows": lambda t: t.to_csv(index=False).replace("\nNA", "\n\n,,,,\n  \nNA"),
    "stray spaces": lambda t: t.to_csv(index=False).replace(",", " , "),
    "row numbers": lambda t: t.to_csv(),
    "row names of R": lambda t: t.to_csv(index_label=False, na_rep="NA"),
    "trailing separator": lambda t: t.to_csv(index=False, lineterminator=",\n"),
    "two files joined": lambda t: t[:9].to_csv(index=False) + t[9:].to_csv(index=False),
    "comments": lambda t: "# a, b, c, d, e\n" + t.to_csv(index=False) + "# the end\n",
    "line breaks in notes": lambda t: t.assign(note='a\n"b",\nc').to_csv(index=False),
}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(table, form, tmp_path, assert_same):
    path = tmp_path / "screen[1]*.csv"
    path.write_bytes(SAVED[form](table).encode())
    screen = read(path)
    assert_same(screen, read(table))
    assert not any("row:" in line or "rows:" in line for line in kd.describe(screen).left_out)
    assert_same(pickle.loads(pickle.dumps(screen)), screen)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.tsv.gz", lambda t, path: t.to_csv(path, sep="\t")),
        ("a.xlsx", lambda t, path: t.to_excel(path, startrow=2, startcol=1, index=False)),
        ("a.parquet", lambda t, path: t.sample(frac=1).to_parquet(path, row_group_size=7)),
        (
            "b.parquet",
            lambda t, path: t.astype({"target": "category", "lacZ": int}).to_parquet(path),
        ),
    ],
)
def test_other_formats(table, name, save, tmp_path, assert_same):
    save(table, tmp_path / name)
    assert_same(read(str(tmp_path / name)), read(table))
    content = (tmp_path / name).read_bytes()
    for size in (0, len(content) // 2):
        (tmp_path / name).write_bytes(content[:size])
        with pytest.raises(InputError, match=f"{name} is (empty|truncated)"):
            read(tmp_path / name)


def test_a_workbook_with_several_tables_needs_a_sheet(table, tmp_path, assert_same):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        table[:8].to_excel(book, sheet_name="Pilot", index=False)
        table.to_excel(book, sheet_name="Screen", index=False)
    with pytest.raises(InputError, match="'Pilot', 'Screen'; choose with sheet="):
        read(path)
    assert_same(read(path, sheet="screen"), read(table))


ROWS = "target,plate,a,b\n" + "ctrl,p,1.5,2\na,p,0.5,3\n" * 150


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"target,plate,a\n", "no rows"),
        (b"target,a,plate,a\nctrl,1,p,2\n", "duplicate name 'a' stands for 2 columns"),
        (b"0.5,1.5\n2.5,3.5\n", "no header"),
        (f"Title\n{ROWS}\na,p,oops,1\n".encode(), "line 304, column 'a': 'oops' is not a number"),
        (f"{ROWS}a,p,0".encode(), "line 302: the header has 4 cells, and this row 3"),
        (f'{ROWS}a,p,"0,5",1\n'.encode(), "line 302.*decimal="),
        (b"target;plate;a\nctrl;p;1,234\na;p;2,500\n", "'2,500' could be.*decimal="),
        (f'{ROWS}a,p,1,"2\na,p,1,2\n'.encode(), "line 302.*quote"),
        (b'target,plate,a,note\nctrl,p,1,"x\na,p,2,y\na,p,2,"z\na,p,3,y\n', "line 2.*quote"),
        (ROWS.replace("ctrl", "b").encode(), "has no control"),
        (ROWS.replace("1.5", "(1.5)").encode(), r"line 2, column 'a': '\(1.5\)'"),
        (gzip.compress(ROWS.encode(), mtime=0), r"not plain text.*\.gz"),
    ],
)
def test_a_bad_file_is_named_with_the_place(content, message, tmp_path):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.csv.*{message}"):
        read(tmp_path / "bad.csv")


def test_options_settle_the_encoding_and_the_decimal_mark(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("target;plate;é\nctrl;p;1,234\n".encode("cp1252"))
    screen = read(path, encoding="cp1252", decimal=",")
    assert (screen.nodes, screen.moments().mean.item()) == (("é",), 1.234)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("store", [np.array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_anndata(table, store, tmp_path, assert_same):
    import anndata

    values = table.iloc[:, 2:]
    data = anndata.AnnData(
        store(values.to_numpy()),
        table.iloc[:, :2].assign(depth=1.0).rename(index=str),
        pd.DataFrame({"symbol": list(values)}, index=["e1", "e2", "e3"]),
        layers={"double": store(2 * values.to_numpy())},
    )
    data.raw = data
    data.write_h5ad(path := tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(path, backed="r")
    doubled = read(table.assign(**2 * values), variables=["lacZ", "NA"])
    for source in (data, path, backed):
        assert_same(read(source, nodes="symbol"), read(table))
        assert_same(read(source, nodes="symbol", layer="raw"), read(table))
        assert_same(read(source, nodes="symbol", layer="double", variables=["lacZ", "NA"]), doubled)
        with pytest.raises(InputError, match=r"no layer 'counts'.*'double'"):
            read(source, layer="counts")
    backed.file.close()
    screen = read(path, nodes="symbol")
    os.utime(path, (0, 0))
    if store is not scipy.sparse.csc_matrix:
        with pytest.raises(InputError, match="has changed"):
            screen.reduce_rows(len, max)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"a.h5ad is empty, truncated"):
        read(path)


@pytest.fixture
def conditions(table, tmp_path):
    (tmp_path / "runs").mkdir()
    for label, rows in table.groupby("target"):
        columns = ["lacA", "NA", "lacZ"] if label != "lacA" else ["lacZ", "NA", "lacA"]
        rows[columns].to_csv(tmp_path / "runs" / f"day1_{label}.csv", index=False)
    return tmp_path / "runs"


def test_files_labelled_by_their_names(table, conditions, assert_same):
    assert_same(kd.read_screen(conditions), kd.read_screen(table, "target"))
    (conditions / "day1_lacZ.csv").write_text("lacA,NA\n1.5,2\n")
    with pytest.raises(InputError, match=r"day1_lacZ.csv has numbers for 'lacZ'"):
        kd.read_screen(conditions)


def test_files_labelled_by_a_design_table(table, conditions, assert_same):
    design = conditions.parent / "design.csv"
    design.write_text(
        "File,Target,action\nday1_ctrl.csv,,nothing\nday1_NA.csv,NA,down\n"
        "day1_lacA,lacA,down\nruns/day1_lacA+NA.csv,NA + lacA,up\n"
    )
    with pytest.raises(InputError, match=r"control= one or more of 'day1_ctrl.csv'"):
        kd.read_screen(conditions, design=design)
    screen = kd.read_screen(None, design=design, control="day1_ctrl")
    assert_same(screen, kd.read_screen(table, "target"))
    screen = kd.read_screen(conditions, design=design, control="nothing", setting="action")
    assert screen.regimes[-1] == {"lacA": "up", "NA": "up"}


def test_files_of_several_rounds_are_joined(table, tmp_path, assert_same):
    table[:10].to_csv(tmp_path / "first.csv", index=False)
    table[10:].to_parquet(tmp_path / "second.parquet")
    assert_same(read([tmp_path / "first.csv", tmp_path / "second.parquet"]), read(table))
    with pytest.raises(InputError, match="given twice"):
        read([tmp_path / "first.csv"] * 2)


def test_one_row_for_each_target_and_then_labelled_rows(tmp_path):
    files = {"wt": "a,b\n1,2\n", "ko": "a,b\n0,1\n1,0\n", "next": "t,a,b\na+b,0,0\n"}
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    screen = kd.read_screen(tmp_path, "t", diagonal=True, control="wt")
    assert [sorted(regime) for regime in screen.regimes] == [[], ["a"], ["b"], ["a", "b"]]
    assert screen.moments().mean.tolist() == [[1, 2], [0, 1], [1, 0], [0, 0]]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("late", ["70000", "-3", "0.5", "NA"])
def test_counts_may_be_followed_by_any_number(late, tmp_path, assert_same):
    text = "target,plate,a\n" + "ctrl,p,1\na,p,7\n" * 150 + f"a,p,{late}\n\n,,\n"
    (path := tmp_path / "a.csv").write_text(text)
    assert_same(read(path), read(pd.read_csv(path)))


@pytest.mark.parametrize("height", [7, 40])
def test_a_wide_parquet_file_is_read_a_few_columns_at_a_time(tmp_path, monkeypatch, height):
    monkeypatch.setattr("knockdag.readers.tables.arrow._BATCH_VALUES", 200)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 50))).add_prefix("v")
    wide["target"], wide["plate"] = pd.Categorical(["ctrl", "v3"] * 20), 1
    wide.rename(index="row {}".format).to_parquet(tmp_path / "a.parquet", row_group_size=height)
    found, wanted = read(tmp_path / "a.parquet"), read(wide)
    assert (found.nodes, found.groups) == (wanted.nodes, wanted.groups)
    np.testing.assert_allclose(found.moments().mean, wanted.moments().mean)


def test_parquet_columns_of_mixed_types_keep_their_digits(tmp_path):
    columns = {"a": np.array([2**24 + 1], np.int32), "b": np.array([0.5], np.float32)}
    pd.DataFrame({"target": "ctrl", "plate": 1, **columns}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").moments().mean.tolist() == [[2**24 + 1, 0.5]]
