"""Tables that were saved are users' records, so their columns of every release must still open."""

import pandas as pd
import pytest

import knockdag as kd
from knockdag.outputs import write_table
from knockdag.readers.lists import read_arcs

ARCS_OF_0_1 = """source,target,status,effect,pvalue,score,held,low,high,evidence,stability
NA,7,direct,0.6,0.0,4.86,,0.59,0.61,"a response, with no other route open",1.0
'=A1,NA,inferred,-0.7,1e-95,3.46,b+7,-0.79,-0.65,"correlation, borne out by the changes",0.9
"""
PLAN_OF_0_1 = """experiment,targets,reason,arcs
1,control,"The control, with which the others are compared.",
2,a=0,Shows what lies downstream of a.,
3,a+b,"Tests a -> c, by comparison with b alone.",a -> c
"""


def test_an_arc_table_of_the_first_release(tmp_path):
    (path := tmp_path / "arcs.csv").write_text(ARCS_OF_0_1)
    weights = {("NA", "7"): 0.6, ("=A1", "NA"): -0.7}
    assert kd.load_model(path).arc_weights == weights
    assert read_arcs(path) == list(weights)


def test_a_plan_of_the_first_release_labels_new_rows(tmp_path):
    (path := tmp_path / "plate.csv").write_text(PLAN_OF_0_1)
    rows = pd.DataFrame({"experiment": [1, 2, 3], "a": [1.5, 0, 0], "b": [2.5, 1, 0]})
    screen = kd.read_screen(rows, "targets", design=path, variables=["a", "b"])
    assert set(screen.regimes) == {kd.Regime(), kd.Regime({"a": 0}), kd.Regime(["a", "b"])}


@pytest.mark.parametrize("all_pairs", [False, True])
def test_a_saved_table_gives_its_arcs_alone(all_pairs, tmp_path):
    model = kd.LinearModel.from_arcs({("a", "=b"): 1, ("=b", "c"): 1})
    write_table(kd.kric(model).to_frame(all_pairs=all_pairs), path := tmp_path / "arcs.csv")
    assert kd.load_model(path).arcs == set(read_arcs(path)) == model.arcs
