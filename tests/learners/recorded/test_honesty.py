"""What the statuses and probabilities of `learn` promise, on screens with real data's faults."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import knockdag as kd
from benchmarks.learn_families import MESSY
from benchmarks.learn_scores import Score
from benchmarks.screens_counts import Bulk, Cells
from benchmarks.screens_linear import Linear

SEEDS = range(100, 104)
SMALL_MESSY = replace(MESSY, ngenes=50, ntargets=50)
# Each screen, and the least recall: a result with no arcs would be honest too.
SCREENS = {
    "low counts": (Cells(50, 50, median_count=0.22), 0.59),
    "messy cells": (SMALL_MESSY, 0.76),
    "messy cells, few targets": (replace(MESSY, ngenes=100, ntargets=25), 0.07),
    "bulk": (Bulk(300, 10), 0.97),
    "stress, wells and missing codes": (Linear(stress=0.8, wells=0.05, missing=0.001), 0.97),
    "skew, trend and second genes": (Linear(skewed=True, trend=0.3, stray_regimes=4), 0.97),
    "hubs and swapped labels": (Linear(hubs=True, swapped=True), 0.98),
    "loops and wells": (Linear(loops=0.3, wells=0.05), 0.93),
    "replicates": (Linear(replicates=3, nrows=4, control_wells=2), 0.79),
    "two rows": (Linear(nrows=2, control_wells=1), 0.32),
    "three rows, few targets": (Linear(60, 90, ntargets=12, nrows=3, control_wells=1), 0.13),
}


@functools.cache
def score_of(name):
    score = Score()
    for case in map(SCREENS[name][0], SEEDS):
        score.add(case.learning()(), case)
    return score


@pytest.mark.parametrize("name", SCREENS)
def test_results_are_honest(name):
    assert score_of(name).broken_limits == {}


@pytest.mark.parametrize("name", SCREENS)
def test_arcs_are_found(name):
    assert score_of(name).errors.recall >= SCREENS[name][1]


def test_probability_is_calibrated():
    npairs, stated, true = sum(score_of(name).bins for name in SCREENS)
    assert npairs.min() > 50
    excess = (stated - true) / npairs
    share = stated / npairs
    assert (excess < 0.04 + 2 * np.sqrt(share * (1 - share) / npairs)).all()
    # Edges between untargeted nodes get less than their due, since these targets are random.
    assert excess.min() > -0.17


def test_the_score_counts_broken_promises():
    case = Linear(10, 10)(0)
    found, score = case.learning()(), Score()
    assert found.arcs == case.arcs
    score.add(found, replace(case, arcs=frozenset(arc[::-1] for arc in case.arcs)))
    assert score.broken_limits == {"false arcs": 1, "false direct": 1, "true absent": 1}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_shared_response_is_a_program_and_no_arc(seed):
    found = Linear(narcs=0, ntargets=20, stress=1.0)(seed).learning()()
    assert not found.arcs
    assert len(found.programs)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_one_guide_alone_does_is_no_arc(seed):
    rng, genes = np.random.default_rng(seed), ["MYC", "JUN", "FOS", "SP1", "YY1"]
    guides = ["control"] * 6 + [f"{gene}_{number}" for gene in genes for number in (1, 2, 3)]
    table = pd.DataFrame(rng.normal(4, 0.6, (80 * len(guides), len(genes))), columns=genes)
    table["guide"] = np.repeat(guides, 80)
    for gene in genes:
        table.loc[table.guide.str.startswith(gene), gene] -= 3
    table.loc[table.guide == "JUN_2", "SP1"] -= 3
    found = kd.learn(table, "guide", threads=1)
    assert not found.arcs
    astray = found.perturbations.query("status == 'off-target'")
    assert astray[["guide", "off_targets"]].to_numpy().tolist() == [["JUN_2", "SP1"]]


@pytest.mark.parametrize("seed", SEEDS)
def test_small_effects_on_everything_are_a_background_and_no_arcs(seed):
    rng, nnodes, ntargets = np.random.default_rng(seed), 80, 12
    effects = rng.normal(0, 0.06, (ntargets + 1, nnodes)) * (np.arange(ntargets + 1) > 0)[:, None]
    effects[np.arange(ntargets) + 1, np.arange(ntargets)] = -2
    effects[np.arange(ntargets) + 1, np.arange(ntargets) + ntargets] = -1
    regime, guide = np.divmod(np.arange(4 * (ntargets + 1)).repeat(300), 4)
    values = rng.normal(effects[regime], 0.5)
    targets = [{number - 1} - {-1} for number in regime.tolist()]
    found = kd.learn(values, targets, guide=4 * regime + guide, mechanisms="linear")
    assert found.arcs == {(node, node + ntargets) for node in range(ntargets)}
