"""What the checked pairs of a screen say of those that no experiment could check."""

import numpy as np
import pytest

from knockdag.learners.recorded.mechanisms.arc_shares import arc_probabilities
from knockdag.learners.recorded.mechanisms.evidence import Evidence

UNCHECKED = {"strong": 3000, "weak": 100, "usual": 800, "beside": 800}


def unchecked(nrefuted):
    """Their chances and that of hidden causes, where so many of twenty others were refuted."""
    evidence = [Evidence(800, 100, 0, -6 if k < nrefuted else 5) for k in range(20)]
    evidence += [Evidence(gain, gain / 8, np.nan, 0) for gain in UNCHECKED.values()]
    pairs = [(2 * k, 2 * k + 1) for k in range(24)]
    shares = arc_probabilities(pairs, evidence, np.arange(24) == 23)
    return dict(zip(UNCHECKED, shares.probability[20:], strict=True)), shares.hidden


def test_associations_are_arcs_where_the_experiments_bear_them_out():
    found, hidden = unchecked(0)
    assert min(found["strong"], found["usual"]) > 0.97
    assert found["weak"] > 0.85
    assert hidden < 0.3


def test_refuted_pairs_cast_doubt_on_weak_ones_and_on_those_beside_a_hidden_cause():
    found, hidden = unchecked(3)
    assert hidden > 0.99
    assert max(found["weak"], found["beside"]) < 0.6 < 0.85 < found["usual"] < found["strong"]


@pytest.mark.parametrize(
    "evidence", [[], [Evidence(-3, -7, np.nan, 0)], [Evidence(1e7, 1e6, 9, 30)]]
)
def test_few_pairs(evidence):
    found = arc_probabilities([(0, 1)] * len(evidence), evidence, np.zeros(len(evidence), bool))
    assert found.probability == pytest.approx([float(each.clear) for each in evidence], abs=1e-3)
