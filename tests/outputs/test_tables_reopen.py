"""Tables that were saved are users' records, so their columns of every release must still open."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from knockdag.outputs import write_table
from knockdag.readers.lists import read_arcs

# As release 0.1.0 wrote them, for a model with these nodes and arcs.
SAVED = Path(__file__).with_name("tables_of_0_1")
NODES = ["NA", "7", "=A1", "lac Z, β"]
WEIGHTS = {("NA", "7"): 0.6, ("=A1", "NA"): -0.7, ("=A1", "7"): 0.5, ("7", "lac Z, β"): 0.8}


@pytest.mark.parametrize("name", ["kric.csv", "all_pairs.csv", "learn.csv"])
def test_an_arc_table_of_the_first_release(name):
    rows = pd.read_csv(SAVED / name, float_precision="round_trip").query("status != 'absent'")
    arcs, weights = read_arcs(SAVED / name), kd.load_model(SAVED / name).arc_weights
    assert weights == dict(zip(arcs, rows.effect, strict=True))
    assert weights == pytest.approx(WEIGHTS, abs=0.05)


def test_arcs_without_an_effect_are_arcs_but_no_model():
    beside_a_route = {("NA", "lac Z, β"), ("=A1", "lac Z, β")}
    assert set(read_arcs(SAVED / "unresolved.tsv")) == WEIGHTS.keys() | beside_a_route
    with pytest.raises(kd.InputError, match="line 5 has no effect"):
        kd.load_model(SAVED / "unresolved.tsv")


def test_plans_of_the_first_release_label_new_rows(tmp_path):
    first, second = ((SAVED / f"{n}_plan.csv").read_text("utf-8") for n in ("first", "next"))
    more = second.splitlines()[1].replace("1,", "6,", 1) + "\n7,NA=0,Sets it.,\n"
    (path := tmp_path / "plates.csv").write_text(first + more, "utf-8")
    rows = pd.DataFrame(np.arange(7.0)[:, None] + [0.1, 0.2, 0.3, 0.4], columns=NODES)
    rows["experiment"] = range(1, 8)
    screen = kd.read_screen(rows[::-1], "targets", design=path, variables=NODES)
    planned = [[], *([node] for node in NODES), ["=A1", "NA"], {"NA": 0}]
    rows_of = dict(zip(screen.regimes, screen.moments().mean[:, 0].round(), strict=True))
    assert rows_of == {kd.Regime(targets): row for row, targets in enumerate(planned)}


@pytest.mark.parametrize("all_pairs", [False, True])
def test_a_saved_table_gives_its_arcs_alone(all_pairs, tmp_path):
    model = kd.LinearModel.from_arcs({("a", "=b"): 1, ("=b", "c"): 1})
    write_table(kd.kric(model).to_frame(all_pairs=all_pairs), path := tmp_path / "arcs.csv")
    assert kd.load_model(path).arcs == set(read_arcs(path)) == model.arcs
