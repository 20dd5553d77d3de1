"""The promises of `learn` where faults are combined, and the terms that such screens need."""

import numpy as np
import pytest
from scipy import stats

import knockdag as kd
from benchmarks.learn_families import SIMULATED
from benchmarks.learn_promises import CHANGES, CONTRADICTIONS
from benchmarks.learn_scores import Score
from benchmarks.screens_mixed import Recipe, mixed
from knockdag.effects.shifts import estimate_shifts
from knockdag.learners.priors import Priors
from knockdag.learners.recorded import count_scale, fit
from knockdag.learners.recorded.attenuation import fit_attenuation
from knockdag.learners.recorded.hyperparameters import Slab
from knockdag.learners.recorded.inference import infer
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.posterior import WeighedPairs

PLAIN = Recipe("cascades", 24, "normal", "exact", True, 0.5, 1, 120, frozenset())


def linear(case):
    return case.learning()(mechanisms="linear")


def score_of(cases):
    score = Score()
    for case in cases:
        score.add(linear(case), case)
    return score


def test_results_are_honest_and_no_row_contradicts_itself():
    score = Score()
    for case in map(mixed, range(16)):
        found = linear(case)
        score.add(found, case)
        pairs = found.to_frame(all_pairs=True)
        assert not [name for name, rows in CONTRADICTIONS.items() if len(pairs.query(rows))]
    assert score.broken_limits == {}
    assert score.errors.recall > 0.82


@pytest.mark.parametrize("seed", [16, 20, 22, 29])
def test_the_order_of_rows_and_columns_changes_nothing(seed):
    case = mixed(seed)
    shuffled = CHANGES["rows and columns shuffled"](case, np.random.default_rng(0))
    assert linear(shuffled).arcs == linear(case).arcs


@pytest.mark.parametrize(
    "change", [{"reading": "blurred"}, {"faults": frozenset({"hidden causes"})}], ids=str
)
def test_edges_among_untargeted_nodes_are_doubted_where_something_is_hidden(change):
    score = score_of(map(PLAIN._replace(**change), range(5)))
    assert score.shares["false arcs"] < 0.07
    assert score.errors.recall > 0.7


@pytest.mark.parametrize("reading", ["exact", "blurred"])
def test_measurement_noise_is_noticed(reading):
    notes = linear(PLAIN._replace(reading=reading, targeted=1)(0)).notes
    assert any("measurement noise" in note for note in notes) == (reading == "blurred")


@pytest.mark.parametrize("seed", [259, 263, 12039, 12070])
def test_states_and_noisy_wells_are_no_curves_where_the_means_are_linear(seed):
    assert set(mixed(seed).learning()().families.values()) == {"linear"}


def test_a_noisy_well_gets_its_own_variance_and_no_arcs():
    rng, targets = np.random.default_rng(0), np.repeat(np.arange(-1, 20), 10)
    values = rng.normal(size=(len(targets), 40)) * np.where(targets == 7, 3, 1)[:, None]
    values -= 4 * np.equal.outer(targets, np.arange(40))
    screen = kd.read_screen(values, [{node} - {-1} for node in targets.tolist()])
    noise = Means.of(estimate_shifts(screen)).unit_noise
    assert noise[8] / np.median(noise) == pytest.approx(9, rel=0.25)
    assert not kd.learn(screen).arcs


@pytest.mark.parametrize("mean", [0.03, 0.3])
def test_a_burst_of_a_rare_count_stands_out_as_far_as_its_likelihood_ratio(mean):
    counts, one = np.arange(4, 12), np.ones(1)
    shifts, variance = 1.5 * ((counts / mean) ** (2 / 3) - 1), np.full((1, 8), 1 / mean)
    power = count_scale.powers(one, one * mean**-0.5)
    z = count_scale.from_means(shifts[None], power, one, variance, variance**0)[0] * mean**0.5
    ratio = stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, mean)
    assert z == pytest.approx(np.sqrt(2 * ratio), rel=0.01)


def test_an_effect_on_the_child_of_a_rare_count_is_not_given_to_that_count():
    """a -> c <- m, where m is too rare to show that a left it alone."""
    wrong = []
    for seed in range(6):
        rng, targets = np.random.default_rng(seed), np.repeat(np.arange(-4, 30).clip(-1), 150)
        logs = rng.normal(0, 0.3, (len(targets), 30)) - 1.4 * np.equal.outer(targets, range(30))
        logs[:, 20:] += 0.6 * (logs[:, :10] + logs[:, 10:20])
        counts = rng.poisson(np.exp(logs) * np.repeat([2, 0.03, 3], 10))
        found = kd.learn(counts, [{node} - {-1} for node in targets.tolist()], mechanisms="linear")
        wrong += [arc for arc in found.arcs if 10 <= arc[1] < 20]
        assert sum((node, node + 20) in found.arcs for node in range(10)) >= 8
    assert len(wrong) <= 2


def _wild_counts(seed):
    """Twelve genes in a dense cascade, the last of which span five orders of magnitude."""
    rng, targets = np.random.default_rng(seed), np.repeat(np.arange(-2, 12).clip(-1), 40)
    weights = np.triu(rng.uniform(0.5, 1, (12, 12)) * (rng.random((12, 12)) < 0.4), 1)
    inputs = rng.normal(-3.0 * np.equal.outer(targets, range(12)))
    counts = rng.poisson(np.exp(1.5 + 0.4 * inputs @ np.linalg.inv(np.eye(12) - weights)))
    return counts, [{node} - {-1} for node in rng.permutation(targets).tolist()]


def test_one_huge_count_makes_no_arc_out_of_its_target():
    assert sum(bool(kd.learn(*_wild_counts(seed)).arcs) for seed in range(8)) <= 1


@pytest.mark.parametrize("family", ["one-more", "three-more"])
def test_shifts_that_also_hit_other_nodes_leave_the_graph_whole(family):
    """The hardest of 150 graphs, in which hits and five targets leave most edges unchecked."""
    cases = map(SIMULATED[family], [103, 153, 161, 175, 200, 210, 232, 241])
    assert np.mean([kd.compare(linear(case), case.arcs).shd for case in cases]) <= 4


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_background_does_not_turn_strong_arcs_into_hits(seed, monkeypatch):
    monkeypatch.setattr(fit, "fit_background", lambda *_: 1e-4)
    case = SIMULATED["second-gene"](seed)
    found = linear(case)
    assert found.arcs == case.arcs
    assert (found.perturbations.status == "off-target").sum() == 4


def test_one_arc_beside_a_rival_is_no_sign_of_measurement_noise():
    slope, information = np.full(20, 0.5), np.full(20, 2500.0)
    effect = np.append(slope[1:], 0.9)
    # Rivals have taken all of each arc's Bayes factor.
    arcs = WeighedPairs(*np.zeros((9, 20)), effect * information, information)
    assert not fit_attenuation(slope, 0 * slope + 1e-4, arcs, Slab()).is_likely
    noisy = arcs._replace(score=1.3 * slope * information)
    assert fit_attenuation(slope, 0 * slope + 1e-4, noisy, Slab()).is_likely


def test_a_target_with_noisy_parents_is_not_silent_beside_a_clearer_hit():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(-1, 4), 1000)
    hit, parents = np.equal.outer(unit, range(4)), rng.normal(size=(len(unit), 8))
    targets = rng.normal(2 * (parents[:, :4] + parents[:, 4:]) + hit)
    values = np.hstack([targets, parents, rng.normal(0.8 * targets), rng.normal(hit)])
    screen = kd.read_screen(values, [{node} - {-1} for node in unit.tolist()])
    means = Means.of(estimate_shifts(screen))
    assert not infer(means, Priors.of(means.index, [], []), 1).silent.any()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nstressed", [1, 2])
def test_a_node_that_most_targets_stress_is_not_the_child_of_each(seed, nstressed):
    rng, unit = np.random.default_rng(seed), np.repeat(np.arange(-4, 20), 120)
    values = rng.normal(-3.0 * np.equal.outer(unit, range(20)))
    values[:, :nstressed] += (rng.uniform(0, 3, 20)[unit] * (unit >= 0))[:, None]
    values[:, 10:] += 0.7 * values[:, :10]
    targets, guides = [{node} - {-1} for node in unit.clip(-1).tolist()], np.arange(len(unit)) // 40
    found = kd.learn(values, targets, guide=guides, mechanisms="linear")
    assert found.arcs == {(node, node + 10) for node in range(10)}
    names = ", ".join(map(str, range(nstressed)))
    assert f"as stress would: {names}." in " ".join(found.notes)


def test_direct_arcs_are_true_under_stress():
    """Here it moves too few nodes to make a program, or ones whose counts hide it."""
    score = score_of(map(mixed, [12031, 12137, 12312, 12323, 12405, 13138]))
    assert score.shares["false direct"] < 0.02
