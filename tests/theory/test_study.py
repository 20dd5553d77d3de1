import numpy as np
import pandas as pd
from click.testing import CliRunner

from knockdag.cli import main
from knockdag.theory import paper_study, study

# Precision and recall for k = 1, 2, 3, 4 and 6: means over 60 graphs, to two digits, from a
# separate implementation of the paper's experiment.
REFERENCE = {
    study.PUBLISHED: [[0.71, 0.83, 0.92, 0.96, 0.98], [0.98, 0.97, 0.97, 0.96, 0.96]],
    study.SAME_TOTAL: [[0.94, 0.93, 0.93, 0.93, 0.92], [0.90, 0.91, 0.92, 0.92, 0.92]],
    study.SAME_CONTROL: [[0.95, 0.96, 0.95, 0.96, 0.96], [0.82, 0.83, 0.83, 0.83, 0.83]],
}


def test_the_study_agrees_with_a_separate_implementation():
    ngraphs = 30
    table = paper_study([1, 2, 3, 4, 6], ngraphs=ngraphs, progress=False).groupby("method")
    for method, figures in REFERENCE.items():
        rows = table.get_group(method)
        for measure, expected in zip(("precision", "recall"), figures, strict=True):
            stderr = (rows[measure] - rows[f"{measure}_low"]) / 2 * np.sqrt(1 + ngraphs / 60)
            assert (abs(rows[measure] - expected) < 3 * stderr + 0.005).all(), (method, measure)
    published = table.get_group(study.PUBLISHED)
    np.testing.assert_allclose(published.experiments, [11, 19, 26, 31, 33], rtol=0.12)
    np.testing.assert_array_equal(published.rows, table.get_group(study.SAME_TOTAL).rows)


def test_reproduce_writes_the_figures_and_their_numbers(tmp_path):
    options = ["-o", str(tmp_path / "new"), "--graphs", "2", "--draws", "50", "--format", "svg"]
    done = CliRunner().invoke(main, ["reproduce", *options], catch_exceptions=False)
    assert done.stdout == (tmp_path / "new" / "study.csv").read_text()
    assert len(pd.read_csv(tmp_path / "new" / "study.csv")) == 4 * 9
    assert set(pd.read_csv(tmp_path / "new" / "volumes.csv").kind) == {"IA", "CI", "intervention"}
    for name, text in (("figure-1", "Order-PC"), ("figure-2", "recall"), ("volumes", "CI faith")):
        assert text in (tmp_path / "new" / f"{name}.svg").read_text()
