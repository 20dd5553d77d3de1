"""What the checked pairs of a screen say of those that no experiment could check."""

import numpy as np
import pytest

from knockdag.learners.recorded.mechanisms.arc_shares import arc_probabilities
from knockdag.learners.recorded.mechanisms.evidence import Evidence
from knockdag.learners.recorded.mechanisms.instruments import joint_log_bayes

TARGETED = np.repeat([0.05, 0], 40)
UNCHECKED = {"strong": ((40, 41), 3000), "weak": ((42, 43), 100), "into a target": ((44, 39), 3000)}


def unchecked(nrefuted):
    """Beside twelve pairs of targeted nodes, of which so many were refuted."""
    pairs = [(2 * k, 2 * k + 1) for k in range(12)] + [pair for pair, _ in UNCHECKED.values()]
    evidence = [Evidence(800, 100, 0, -6 if k < nrefuted else 5) for k in range(12)]
    evidence += [Evidence(gain, gain / 8, np.nan, 0) for _, gain in UNCHECKED.values()]
    return dict(zip(UNCHECKED, arc_probabilities(pairs, evidence, TARGETED)[12:], strict=True))


def test_associations_are_arcs_where_the_experiments_bear_them_out():
    assert min(unchecked(0).values()) > 0.97


def test_refuted_pairs_cast_doubt_on_weak_ones_and_on_those_into_a_target():
    found = unchecked(2)
    assert found["weak"] < 0.75
    assert found["into a target"] < found["strong"] - 0.05 < 0.9


@pytest.mark.parametrize(
    "evidence", [[], [Evidence(-3, -7, np.nan, 0)], [Evidence(1e7, 1e6, 9, 30)]]
)
def test_few_pairs(evidence):
    found = arc_probabilities([(0, 1)] * len(evidence), evidence, TARGETED)
    assert found == pytest.approx([float(each.clear) for each in evidence], abs=1e-3)


def test_a_triangle_is_doubted_unless_the_experiments_bear_out_its_other_sides():
    def third_side(experiment):
        pairs = [(0, 1), (1, 0), (2, 0), (2, 1), (3, 4), (4, 3), (5, 3), (5, 4), (6, 7), (8, 9)]
        pairs += [(10, 40), (10, 41), (40, 41)]
        factors = [-6] * 8 + [5, 5, experiment, experiment, 0]
        return arc_probabilities(pairs, [Evidence(800, 100, 0, f) for f in factors], TARGETED)[-1]

    assert third_side(-6) < third_side(5) - 0.2


def test_instruments_can_refute_an_arc_but_not_prove_it():
    found = [joint_log_bayes([each] * 5) for each in (-2, 0, 2)]
    assert found == pytest.approx([-9.71, 0, 1.39], abs=0.01)
