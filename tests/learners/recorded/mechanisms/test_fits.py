"""The fits against independent calculations."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

from benchmarks.mechanism_systems import simulate
from knockdag import _core
from knockdag.learners.recorded.mechanisms import categorical, count, smooth
from knockdag.learners.recorded.mechanisms.choice import fair_share
from knockdag.learners.recorded.mechanisms.family import chance_gain
from knockdag.learners.recorded.mechanisms.graded import with_grades
from knockdag.learners.recorded.mechanisms.sample import Sample


def observed(values, categories):
    sample = Sample.of(values, np.zeros(len(values), int), [[]], np.array(categories))
    return sample, np.argsort(sample.columns).tolist()


def test_the_logit_likelihood_and_its_derivatives():
    rng = np.random.default_rng(0)
    places = np.column_stack([rng.integers(3, size=2500), rng.uniform(3, 6, 2500)]).astype("f")
    counts, weights = rng.poisson(1, (2500, 11)), rng.normal(size=(7, 11))
    design = (1 - np.abs(places[:, :, None] - np.arange(7))).clip(0).sum(axis=1)
    logs, nrows = special.log_softmax(design @ weights, axis=1), counts.sum(axis=1, keepdims=True)
    likelihood, chances, (gradient, _) = _core.logit_likelihood(places, counts, weights)
    assert likelihood == pytest.approx((counts * logs).sum(), rel=1e-6)
    assert chances == pytest.approx(np.exp(logs), abs=1e-6)
    assert gradient == pytest.approx(design.T @ (counts - nrows * np.exp(logs)), abs=0.02)


def test_a_network_reaches_the_likelihood_of_the_true_mechanism():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-2, 2, (2, 6000))
    mean, scale = np.sin(a) * b, 0.2 * np.exp(0.4 * a)
    y = mean + scale * rng.standard_t(8, 6000)
    sample, (first, second, node) = observed(np.column_stack([a, b, y]), [False] * 3)
    parents = tuple(sorted([first, second]))
    fit = smooth.first(sample, node, parents, parents)
    best = stats.t.logpdf(y, 8, mean, scale).sum() + 6000 * np.log(y.std())
    assert fit.score == pytest.approx(best, abs=0.01 * 6000)


@pytest.mark.parametrize(
    ("kind", "form"), [("table", categorical.Table), ("logit", categorical.Logit)]
)
def test_a_categorical_node_gets_the_form_that_made_it(kind, form):
    case = simulate(kind, 4, 6, 0, controls=4000, targeted=0)
    sample, node_of = observed(case.data, [True] * 4)
    node = node_of[case.truth.sum(axis=0).argmax()]
    fit = categorical.refit(sample, node, tuple(sorted(set(range(4)) - {node})))
    assert isinstance(fit.mechanism, form)


@pytest.mark.parametrize("seed", range(3))
def test_grades_are_put_on_one_scale_whatever_their_names(seed):
    rng = np.random.default_rng(seed)
    parents, names = rng.integers(5, size=(2, 1500)), rng.permutation(6)
    grade = np.digitize([0.6, -0.5] @ parents + rng.logistic(size=1500), [-2, -1, 0, 1, 2])
    sample, (*others, node) = observed(np.column_stack([*parents, names[grade]]), [True] * 3)
    weights = categorical.refit(sample, node, tuple(sorted(others))).mechanism.weights[1:]
    assert np.linalg.matrix_rank(weights) == 1
    scores = np.linalg.svd(weights)[2][0][sample.variables[node].code(names).astype(int)]
    assert abs(stats.spearmanr(scores, range(6)).statistic) == pytest.approx(1)


def test_a_count_reaches_the_greatest_likelihood():
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=3000)
    counts = rng.negative_binomial(4, 4 / (4 + np.take([1, 9, 3], level)))
    sample, (parent, node) = observed(np.column_stack([level, counts]), [True, False])
    means = (np.bincount(level, counts) / np.bincount(level))[level]
    best = optimize.minimize_scalar(
        lambda shape: -stats.nbinom.logpmf(counts, shape, shape / (shape + means)).sum(),
        bounds=(1, 20),
    )
    fit = count.refit(sample, node, (parent,))
    assert fit.score + 1.5 * np.log(3000) == pytest.approx(-best.fun, abs=0.05)
    assert fit.mechanism.shape == pytest.approx(best.x, rel=0.02)


def searched_order(sample, smooth_nodes):
    count, no_arcs = sample.nnodes, [False] * (sample.nnodes - 1)
    others = (np.delete(np.arange(count), n) for n in range(count))
    nodes = [(4 * n, 4, 1, smooth_nodes, own, no_arcs, []) for n, own in enumerate(others)]
    precedence = np.zeros(count**2)
    found = _core.search_block_order(sample.features, nodes, precedence, range(count), 4.0, 20, 1)
    return found[0].tolist()


@pytest.mark.parametrize(
    ("shared", "effect"),
    [
        (0, lambda a, b, noise: a - b + 2 * np.tanh(a) * np.tanh(b) + 0.3 * noise),
        (0.8, lambda a, b, noise: a + b + 0.3 * np.exp(0.5 * a + 0.5 * b) * noise),
        (0.8, lambda a, b, noise: a + b + np.sign(noise) * np.abs(noise) ** 0.3),
    ],
    ids=["interaction", "scale", "shape"],
)
def test_an_effect_comes_last_where_only_its_full_likelihood_shows_it(shared, effect):
    last = {True: 0, False: 0}
    for seed in range(6):
        a, b, noise = np.random.default_rng(seed).normal(size=(3, 3000))
        b = shared * a + np.sqrt(1 - shared**2) * b
        values = np.column_stack([a, b, effect(a, b, noise)])
        sample, node = observed(values, [False] * 3)
        for smooth_nodes in last:
            last[smooth_nodes] += searched_order(sample, smooth_nodes)[-1] == node[2]
    assert last[False] < last[True] == 6


@pytest.mark.parametrize("seed", range(4))
def test_the_order_search_finds_the_best_of_all_orders(seed):
    case = simulate("additive", 4, 4, seed, controls=1500, targeted=0)
    sample, _ = observed(case.data, [False] * 4)

    def score(node, parents):
        design = np.vstack([np.ones(1500), *map(sample.block, parents)]).T
        left = np.linalg.lstsq(design, sample.block(node)[0], rcond=None)[1][0]
        return -750 * np.log(left) - len(parents) * chance_gain(4, 4.0)

    def corrected(node, earlier):
        """The best additive score, less the penalty that grows with each parent's gain."""
        sets = (s for k in range(len(earlier) + 1) for s in itertools.combinations(earlier, k))
        best, lack_of_fit = set(max(sets, key=lambda s: score(node, s))), 0.016 * 1501
        gains = [score(node, best) - score(node, best - {n}) + chance_gain(4, 4.0) for n in best]
        return score(node, best) - lack_of_fit / 2 * np.log1p(np.divide(gains, lack_of_fit)).sum()

    def total(order):
        return sum(corrected(node, order[:place]) for place, node in enumerate(order))

    best = max(map(total, itertools.permutations(range(4))))
    assert total(searched_order(sample, False)) == pytest.approx(best)


@pytest.mark.parametrize("total", [3, 20, 61, 100])
def test_a_fair_share_is_the_greatest_that_fits(total):
    sizes = np.array([50, 2, 9, 40])
    fitting = [limit for limit in range(1, 51) if sizes.clip(max=limit).sum() <= total]
    assert fair_share(sizes, total) == max(fitting, default=1)


def test_equally_common_categories_are_coded_alike_under_any_names():
    rng = np.random.default_rng(0)
    design = np.indices((3, 2, 20)).reshape(3, -1)[:2].T
    noise, regime = rng.normal(size=120), np.zeros(120, int)

    def codes(names, rows):
        values = np.column_stack([np.take(names, design), noise])[rows]
        return Sample.of(values, regime, [[]], np.array([True, True, False])).codes

    assert np.array_equal(codes([0, 1, 2], slice(None)), codes([2, 1, 0], rng.permutation(120)))


def test_a_weak_graded_parent_costs_one_degree_of_freedom():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1500))
    latent = np.column_stack([a, b, 0.2 * a + 0.2 * b, a, b]) + rng.normal(0, 0.7, (1500, 5))
    names = rng.permutation(7)
    values = names[np.digitize(latent, np.linspace(-1, 1, 6))].astype(float)
    plain = Sample.of(values, np.zeros(1500, int), [[]], np.ones(5, bool))
    node = np.argsort(plain.columns).tolist()
    graph = dict.fromkeys(node, ()) | {node[3]: (node[0],), node[4]: (node[1],)}
    graph[node[2]] = parents = tuple(sorted(node[:2]))
    graded = with_grades(plain, [graph[k] for k in range(5)])
    scores = graded.grades[node[0]][graded.variables[node[0]].code(names.astype(float)).astype(int)]
    assert abs(np.corrcoef(scores, range(7))[0, 1]) > 0.95
    without, along = (categorical.refit(s, node[2], parents).score for s in (plain, graded))
    assert along > without + 5
