import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from knockdag.cli import main


@pytest.fixture
def cells(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).poisson(0.05, (1020, 200))).add_prefix("g")
    frame.assign(guide=["ctrl"] * 1000 + ["g0"] * 20).to_csv(tmp_path / "cells.csv", index=False)
    return tmp_path / "cells.csv"


def check(path, *options):
    arguments = ["check", path, "--targets", "guide", "--control", "ctrl", *options]
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize(("test", "status"), [("means", 0), ("student", 1)])
def test_the_exit_status_follows_the_table(cells, test, status):
    done = check(cells, "--test", test)
    assert done.exit_code == status
    assert pd.read_csv(io.StringIO(done.stdout)).too_many.any() == status
    assert "200 fake targets of 20 rows" in done.stderr


def test_writes_a_file_but_not_over_its_input(cells):
    assert check(cells, "--fakes", 5, "-o", cells.with_name("check.csv")).exit_code == 0
    assert len(pd.read_csv(cells.with_name("check.csv"))) == 5
    before = cells.read_bytes()
    assert check(cells, "-o", cells).exit_code != 0
    assert cells.read_bytes() == before
