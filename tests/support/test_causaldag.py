import itertools
import subprocess
import sys

import causaldag as cd
import numpy as np
import pytest
from conditional_independence.ci_tests.ci_tester import PooledCI_Tester

from knockdag import InputError, LinearModel, order_pc
from knockdag.support.causaldag import ci_test, is_ci_tester, make_dag


def test_nothing_imports_causaldag_unasked():
    code = (
        "import sys, knockdag as kd; kd.systems.as_system(kd.LinearModel([[0]])).sample(1, {0: 1});"
        "assert not {'causaldag', 'graphical_models', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_long_path_becomes_a_dag():
    dag = make_dag(range(3001), itertools.pairwise(range(3000)))
    assert (type(dag), len(dag.nodes), len(dag.arcs)) == (cd.DAG, 3001, 2999)


def fisher_z(kind, rows):
    return kind(cd.partial_correlation_test, cd.partial_correlation_suffstat(rows), alpha=1e-3)


@pytest.mark.parametrize("kind", [cd.PlainCI_Tester, cd.MemoizedCI_Tester])
def test_every_tester_gives_a_verdict(kind):
    tester = fisher_z(kind, LinearModel(np.eye(3, k=1)).sample(500, seed=0))
    for candidate in (tester, PooledCI_Tester([tester, tester])):
        assert is_ci_tester(candidate)
        assert [ci_test(candidate)(0, 2, given) for given in ([], [1])] == [False, True]


@pytest.mark.parametrize("kind", [cd.PlainCI_Tester, cd.MemoizedCI_Tester])
def test_nan_is_not_independence(kind):
    tester = kind(lambda suffstat, i, j, cond_set: {"p_value": np.nan, "reject": False}, {})
    with pytest.raises(InputError, match=r"0 and 1 given \[2\] gave NaN"):
        ci_test(tester)(0, 1, [2])


@pytest.mark.filterwarnings("ignore:dsep")
def test_the_oracle_tester_takes_words_as_labels():
    dag = cd.DAG(arcs={("rain", "soil"), ("soil", "crop")})
    assert (
        order_pc(cd.MemoizedCI_Tester(cd.dsep_test, dag), dag.topological_sort()).arcs == dag.arcs
    )


def test_a_level_reaches_the_members_of_a_pooled_tester():
    tester = fisher_z(cd.MemoizedCI_Tester, LinearModel(np.eye(3, k=1)).sample(500, seed=0))
    assert not ci_test(PooledCI_Tester([tester]), alpha=0.9999)(0, 2, [1])
    assert tester.kwargs == {"alpha": 1e-3}


@pytest.mark.parametrize(
    ("order", "cause"), [("abc", "variables are 0 to 2"), (range(4), "has 3"), ([0, 1], "lacks 2")]
)
def test_an_order_must_fit_the_testers_data(order, cause):
    tester = fisher_z(cd.MemoizedCI_Tester, LinearModel(np.eye(3, k=1)).sample(50, seed=0))
    with pytest.raises(InputError, match=cause):
        order_pc(tester, list(order))
