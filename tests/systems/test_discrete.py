import gzip
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import knockdag as kd
from knockdag.systems import DiscreteModel, as_system

BIF = """network garden {
}
variable rain {
  type discrete [ 2 ] { dry, wet };
}
variable tap {
  type discrete [ 3 ] { off, low, high };
}
variable soil {
  type discrete [ 2 ] { dry, moist };
}
probability ( rain ) {
  table 0.7, 0.3;
}
probability ( tap ) {
  table 0.5, 0.3, 0.2;
}
probability ( soil | tap, rain ) {
  (high, wet) 0.0, 1.0;
  (off, dry) 0.9, 0.1;
  (off, wet) 0.4, 0.6;
  (low, dry) 0.7, 0.3;
  (low, wet) 0.2, 0.8;
  (high, dry) 0.1, 0.9;
}
"""
MOIST = [[0.1, 0.6], [0.3, 0.8], [0.9, 1.0]]


def test_rows_have_the_joint_distribution_of_the_tables():
    rng, sizes = np.random.default_rng(0), {"c": 4, "a": 2, "b": 3}
    parents = {"c": ["b", "a"], "b": ["a"]}
    shapes = {"a": (), "b": (2,), "c": (3, 2)}
    tables = {node: rng.dirichlet(np.full(sizes[node], 5), shapes[node]) for node in sizes}
    model = DiscreteModel({node: range(size) for node, size in sizes.items()}, parents, tables)
    for do, of_b in (({}, tables["b"]), ({"b": 1}, np.eye(3)[[1, 1]])):
        joint = np.einsum("a,ab,bac->cab", tables["a"], of_b, tables["c"]).ravel()
        rows = model.sample(50_000, do, seed=1).astype(int)
        counts = np.bincount(np.ravel_multi_index(rows.T, (4, 2, 3)), minlength=24)
        assert not counts[joint == 0].any()
        assert stats.chisquare(counts[joint > 0], 50_000 * joint[joint > 0]).pvalue > 1e-3


def test_a_discrete_dag_with_labels_and_alphabets_that_its_own_sampler_cannot_take():
    import causaldag as cd

    flip = np.eye(2)[::-1]
    dag = cd.DiscreteDAG(
        ["y", "x"],
        {("x", "y")},
        {"x": np.array([0.5, 0.5]), "y": flip},
        {"x": [], "y": ["x"]},
        {"x": [10, 20], "y": [-1, 7]},
    )
    assert as_system(dag).sample(2, {"x": 10}).tolist() == [[7, 10]] * 2
    assert kd.kric(dag, 1, 200).arcs == {("x", "y")}
    dag.node2parents["y"] = []
    with pytest.raises(kd.InputError, match="arcs and node2parents differ at 'y'"):
        as_system(dag)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.bif", BIF.encode()),
        ("m.BIF.gz", gzip.compress(BIF.encode())),
        ("m.bif", BIF.replace("\n", " \r\n").rstrip().encode("utf-8-sig")),
        ("m.bif", BIF.replace("}\nvariable", "} // The next one.\nvariable").encode()),
    ],
    ids=["plain", "gzipped", "windows", "comments"],
)
def test_bif(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    model = kd.load_model(tmp_path / name)
    assert model.levels["tap"] == ("off", "low", "high")
    assert model.parents["soil"] == ("tap", "rain")
    assert model.tables["soil"][..., 1].tolist() == MOIST


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.bif", "", "no blocks"),
        ("m.bif", BIF[: BIF.index("probability ( soil")], "'soil' has only one block"),
        ("m.bif", BIF.replace("  (low, dry) 0.7, 0.3;\n", ""), "'soil' given {'tap': 'low'"),
        ("m.bif", BIF.replace("(low, dry)", "(medium, dry)"), "cannot be read as BIF"),
        ("m.bif", BIF.replace("0.7, 0.3;", "0.7, 0.2, 0.1, 0;", 1), "'rain' has 4 numbers"),
        ("m.bif.gz", BIF, "truncated or damaged"),
    ],
    ids=["empty", "cut", "row", "level", "length", "gzip"],
)
def test_a_bad_bif_names_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(kd.InputError, match=message):
        kd.load_model(tmp_path / name)


def test_bif_everywhere(tmp_path):
    from click.testing import CliRunner

    from knockdag.cli.run import command

    (path := tmp_path / "m.bif").write_text(BIF)
    assert kd.uic(path).arcs == {("rain", "soil"), ("tap", "soil")}
    assert kd.change_set(str(path), {"tap": "high"}, seed=0, alpha=1e-3) == {"tap", "soil"}
    outputs = [("-o", str(tmp_path / name)) for name in ("a.csv", "a.html")]
    result = CliRunner().invoke(command, [str(path), *itertools.chain(*outputs)])
    assert result.exit_code == 0, result.exception
    assert set(pd.read_csv(tmp_path / "a.csv").source) == {"rain", "tap"}


@pytest.mark.parametrize(
    ("levels", "parents", "table", "message"),
    [
        ([0, 0], {}, [0.5, 0.5], "give each once"),
        ([0, "x"], {}, [0.5, 0.5], "only finite numbers or only text"),
        ([0, 1], {}, [0.5, 0.4], "add up to 1"),
        ([0, 1], {}, [1.5, -0.5], "add up to 1"),
        ([0, 1], {"a": ["b"]}, [0.5, 0.5], r"give shape \(2, 2\)"),
        ([0, 1], {"a": ["b"], "b": ["a"]}, np.eye(2), "cycle"),
        ([0, 1], {"a": ["c"]}, np.eye(2), "unknown node 'c'"),
    ],
)
def test_a_bad_model(levels, parents, table, message):
    with pytest.raises(kd.InputError, match=message):
        DiscreteModel({"a": levels, "b": [0, 1]}, parents, {"a": table, "b": [1, 0]})


def test_a_level_that_a_node_lacks_is_refused():
    with pytest.raises(kd.InputError, match=r"'a' cannot be set to -4\.3; give one of 0, 1"):
        DiscreteModel({"a": [0, 1]}, {}, {"a": [1, 0]}).sample(1, {"a": -4.3})


@pytest.mark.parametrize("form", [dict, pd.DataFrame, lambda d: np.column_stack([*d.values()])])
def test_text_keeps_its_numbers_from_one_answer_to_the_next(form):
    answers = iter([["on", "2"], ["2", "2"], ["broken", "on"]])
    system = as_system(lambda do, n: form({"s": next(answers), "x": [0.5, 1.5]}), ["s", "x"])
    rows = np.concatenate([system.sample(2) for _ in range(3)])
    assert system.levels == {"s": ("2", "on", "broken")}
    assert rows.T.tolist() == [[1, 0, 0, 0, 2, 1], [0.5, 1.5] * 3]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([["on"], [1]], "returned numbers for 's'"),
        ([[1], ["on"]], "was a number before"),
        ([["on"], [None]], "NaN or infinity for 's'"),
    ],
)
def test_a_node_is_text_or_a_number(answers, message):
    left = iter(answers)
    system = as_system(lambda do, nsamples: {"s": next(left)}, ["s"])
    system.sample(1)
    with pytest.raises(kd.InputError, match=message):
        system.sample(1)
