"""Systems behind a function that mix kinds of node, or add a second difficulty to gates."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from knockdag.systems import erdos_renyi
from tests.reference.apparatus import MECHANISMS, noise


class Graph(NamedTuple):
    nodes: tuple
    arcs: frozenset


def _system(model, mechanism_of, nhidden=0):
    """`mechanism_of(node, weights)` gives a function of the parents' columns and a generator.

    The first `nhidden` nodes in causal order that have two children and no parent are hidden.
    """
    weights, order = model.weights.toarray(), model.order.tolist()
    parents = {node: np.flatnonzero(weights[:, node]) for node in order}
    mechanisms = {node: mechanism_of(node, weights[parents[node], node]) for node in order}
    causes = [n for n in order if not len(parents[n]) and np.count_nonzero(weights[n]) > 1]
    seen = [node for node in model.nodes if node not in causes[:nhidden]]

    def function(do, nsamples, seed):
        rng, rows = np.random.default_rng(seed), np.zeros((nsamples, len(order)))
        for node in order:
            rows[:, node] = do.get(node, mechanisms[node](rows[:, parents[node]], rng))
        return rows[:, seen]

    return function, Graph(tuple(seen), frozenset(arc for arc in model.arcs if arc[0] in seen))


def _gate(name, weights):
    return lambda x, rng: MECHANISMS[name](x, weights, rng)


def _any_gate(rng):
    return lambda node, weights: _gate(rng.choice(["AND", "OR", "XOR"]), weights)


def _table(rng, weights, nlevels=3):
    """A table whose rows are drawn independently, so that all parents interact."""
    sums = rng.dirichlet(np.ones(nlevels), [nlevels] * len(weights)).cumsum(axis=-1)[..., :-1]
    return lambda x, rng: (rng.random((len(x), 1)) > sums[tuple(x.T.astype(int))]).sum(axis=1)


def mixed(seed):
    """Switches and amounts. A switch among an amount's parents turns the others on or off."""
    rng, model = np.random.default_rng(seed), erdos_renyi(15, 22, seed=seed)
    switch, matrix = rng.random(15) < 0.5, model.weights.toarray()

    def mechanism_of(node, weights):
        if switch[node]:
            return lambda x, rng: rng.random(len(x)) < expit(2 * x @ weights)
        gating = switch[matrix[:, node] != 0]
        return lambda x, rng: (
            x[:, gating].prod(axis=1) * (1 + x[:, ~gating] @ weights[~gating]) + noise(x, rng)
        )

    return _system(model, mechanism_of)


def wide_gates(seed):
    """ANDs and ORs of up to about seven parents."""
    rng = np.random.default_rng(seed)
    model = erdos_renyi(15, 36, seed=seed)
    return _system(model, lambda node, weights: _gate(rng.choice(["AND", "OR"]), weights))


def deterministic(seed):
    """Roots are coins, and every other node is a gate without noise."""
    rng = np.random.default_rng(seed)

    def mechanism_of(node, weights):
        combine = [np.all, np.any, np.logical_xor.reduce][rng.integers(3)]
        if not len(weights):
            return lambda x, rng: rng.random(len(x)) < 0.5
        return lambda x, rng: combine((x > 0) == (weights > 0), axis=1)

    return _system(erdos_renyi(15, 22, seed=seed), mechanism_of)


def noiseless_sums(seed):
    """Linear, with noise at the roots alone."""
    model = erdos_renyi(15, 22, seed=seed)
    return _system(model, lambda _, w: lambda x, rng: 1 + x @ w + noise(x, rng) * (not len(w)))


def rare_levels(seed):
    """Three levels. Only the third, which one row in 500 has by itself, acts on a child."""

    def mechanism(x, rng):
        third = rng.random(len(x)) < np.where((x == 2).any(axis=1), 0.3, 0.002)
        return np.where(third, 2, rng.integers(2, size=len(x)))

    return _system(erdos_renyi(15, 22, seed=seed), lambda node, weights: mechanism)


def gates_with_a_trend(seed):
    """Gates that stick at 1 in a share of the rows that wanders from run to run, near a tenth."""
    rng = np.random.default_rng(seed)

    def mechanism_of(node, weights):
        gate, walk = _any_gate(rng)(node, weights), np.random.default_rng([seed, node])
        odds = itertools.accumulate(walk.normal(0, 0.05) for _ in itertools.count())
        return lambda x, rng: np.maximum(gate(x, rng), rng.random(len(x)) < expit(next(odds) - 2))

    return _system(erdos_renyi(15, 22, seed=seed), mechanism_of)


def text_levels(seed):
    rng, words = np.random.default_rng(seed), ["low", "NA", "high"]
    numbered, graph = _system(erdos_renyi(15, 22, seed=seed), lambda _, w: _table(rng, w))

    def function(do, nsamples, seed):
        rows = numbered({node: words.index(to) for node, to in do.items()}, nsamples, seed)
        return np.array(words)[rows.astype(int)]

    return function, graph


def hidden_gates(seed):
    return _system(erdos_renyi(18, 28, seed=seed), _any_gate(np.random.default_rng(seed)), 3)


def sums_modulo_three(seed):
    def mechanism(x, rng):
        astray = rng.random(len(x)) < (0.05 if x.shape[1] else 1)
        return np.where(astray, rng.integers(3, size=len(x)), x.sum(axis=1) % 3)

    return _system(erdos_renyi(15, 22, seed=seed), lambda node, weights: mechanism)


def limiting_factor(seed):
    """Each node follows the least of its parents."""

    def mechanism(x, rng):
        return (x.min(axis=1) if x.shape[1] else 0) + noise(x, rng)

    return _system(erdos_renyi(15, 22, seed=seed), lambda node, weights: mechanism)


def counts(seed):
    model = erdos_renyi(15, 22, seed=seed)
    return _system(model, lambda _, w: lambda x, rng: rng.poisson(3 * np.exp(np.tanh(x / 3) @ w)))


AWKWARD = {
    make.__name__.replace("_", " "): make
    for make in (
        mixed,
        wide_gates,
        deterministic,
        noiseless_sums,
        rare_levels,
        gates_with_a_trend,
        text_levels,
        hidden_gates,
        sums_modulo_three,
        limiting_factor,
        counts,
    )
}
