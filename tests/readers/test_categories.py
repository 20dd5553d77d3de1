import numpy as np
import pandas as pd
import pytest

import knockdag as kd


@pytest.fixture
def patients():
    rng = np.random.default_rng(0)
    columns = {
        "smoker": rng.random(60) < 0.5,
        "age": rng.normal(50, 9, 60),
        "pain": rng.choice(np.array(["None", "mild", "severe", None]), 60),
        "blood": pd.Categorical(rng.choice(["O", "A"], 60), ["O", "B", "A"]),
        "surname": [f"name {k}" for k in range(60)],
        "plate": ["p1", "p2"] * 30,
        "do": ["control", "smoker=False", "age"] * 20,
    }
    return pd.DataFrame(columns)


def rows_of(screen):
    return np.vstack(screen.reduce_rows(lambda chunk: [chunk.values], list.__add__))


@pytest.mark.filterwarnings("error")
def test_a_table_may_have_no_numbers(patients):
    table = patients[["blood"]].assign(do=["control", "blood"] * 30)
    assert kd.read_screen(table, "do").nodes == ("blood",)


def test_a_categorical_target_makes_nodes_of_such_columns(patients):
    screen = kd.read_screen(patients, "do")
    assert screen.nodes == ("smoker", "age", "pain", "blood")
    levels = {"smoker": (False, True), "pain": ("None", "mild", "severe"), "blood": ("A", "O")}
    assert screen.categories == levels
    for node, codes in zip(screen.nodes, rows_of(screen).T, strict=True):
        if node in levels:
            cells = [None if np.isnan(code) else levels[node][int(code)] for code in codes]
            assert cells == patients[node].tolist()
    assert kd.read_screen(patients[::-1], "do").categories == levels


def test_otherwise_they_are_nodes_on_request(patients):
    numeric = patients.replace({"do": {"smoker=False": "control"}})
    assert kd.read_screen(numeric, "do").nodes == ("age",)
    assert kd.read_screen(numeric, "do", variables=["pain", "age"]).nodes == ("pain", "age")
    assert kd.read_screen(patients, "do", variables="targets").nodes == ("smoker", "age")
    screen = kd.read_screen(patients, "do", covariates="blood", exclude="pain")
    assert screen.nodes == ("smoker", "age")


def test_tables_share_their_levels(patients, tmp_path, assert_same):
    patients = patients.drop(columns="age").replace({"do": {"age": "pain"}})
    first, second = (rows for _, rows in patients.groupby("smoker"))
    first.to_csv(tmp_path / "a.csv", index=False)
    second.to_parquet(tmp_path / "b.parquet")
    screen, expected = kd.read_screen(tmp_path, "do"), kd.read_screen(patients, "do")
    assert_same(screen, expected)
    assert screen.categories == expected.categories


def test_a_flag_for_the_controls_is_not_a_target(table):
    screen = kd.read_screen(table.assign(ctrl=table.target == "ctrl"), "target")
    assert (screen.regimes[0], screen.categories) == ({}, {})


def test_a_declared_order_is_kept(tmp_path):
    order = ["none", "mild", "unused", "severe"]
    grade = pd.Categorical(["severe", "none", "mild", "severe"], order, ordered=True)
    frame = pd.DataFrame({"ko": ["ctrl", "ctrl", "grade", "grade"], "grade": grade})
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.parquet"):
        screen = kd.read_screen(data, "ko")
        assert screen.categories == {"grade": ("none", "mild", "severe")}
        assert screen.moments().mean[:, 0].tolist() == [1, 1.5]
