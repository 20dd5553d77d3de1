import io
import re
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from knockdag.cli import main

MODEL = "source,target,weight\na,b,0.8\nb,c,-0.6\nc,d,0.7\na,c,0.5\n"


@pytest.fixture
def knockdag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.csv").write_text(MODEL)
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False)


def test_help_lists_the_commands_without_loading_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "knockdag", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("demo", "run", "learn", "plan", "reproduce"))
    assert "click" in done.stderr
    assert "numpy" not in done.stderr


def test_the_demo_scores_and_draws(knockdag):
    result = knockdag("demo")
    assert float(re.search(r"F1 ([\d.]+)", result.stdout)[1]) > 0.9
    assert imread("knockdag-demo.png").std() > 0.05


def test_run_keeps_the_table_apart_from_the_summary(knockdag):
    result = knockdag("run model.csv -k 2")
    assert arcs_in(result.stdout) == arcs_in(MODEL)
    assert "SHD 0" in result.stderr


def arcs_in(text):
    table = pd.read_csv(io.StringIO(text))
    return set(zip(table.source, table.target, strict=True))


def test_run_says_when_k_is_too_small(knockdag, tmp_path):
    result = knockdag("run model.csv -k 1 --exact -o arcs.csv -o graph.dot")
    assert result.stdout == ""
    assert "takes -k 2" in result.stderr
    assert arcs_in((tmp_path / "arcs.csv").read_text()) - arcs_in(MODEL) == {("a", "d"), ("b", "d")}
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run model.csv -o model.csv", "is an input"),
        ("run model.csv -o arcs.xyz", "no known format"),
        ("run model.csv --alpha 2", "--alpha"),
        ("run nothing.csv", "nothing.csv"),
        ("demo -o picture.csv", ".png"),
        ("demo -k 0", "-k"),
    ],
)
def test_a_mistake_gets_a_line_and_a_failing_status(knockdag, tmp_path, line, cause):
    result = knockdag(line)
    assert result.exit_code != 0
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert cause in result.stderr.splitlines()[-1]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.csv": MODEL}


def test_run_learns_a_published_network(knockdag, shared_data):
    result = knockdag(["run", str(shared_data / "networks" / "ecoli70.json"), "-k", "4"])
    assert float(re.search(r"F1 ([\d.]+)", result.stderr)[1]) >= 0.9
