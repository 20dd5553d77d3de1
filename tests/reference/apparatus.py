"""Systems behind a function: with parents that interact, and with runs that differ."""

import itertools

import numpy as np

from knockdag.systems import erdos_renyi

NOISE = 0.5


def gate(combine, chance):
    """A gate that gives a coin's toss in one row of twenty. A root is on with this chance."""

    def mechanism(parents, weights, rng):
        coin, astray = rng.random((2, len(parents)))
        if not len(weights):
            return coin < chance
        return np.where(astray < 0.05, coin < 0.5, combine(parents > 0, axis=1))

    return mechanism


def noise(parents, rng):
    return rng.normal(0, NOISE, len(parents))


def hill(parents, weights, rng):
    bound = parents**2 / (4 + parents**2)
    activity = np.where(weights > 0, bound, 1 - bound).prod(axis=1)
    return (1 + 4 * activity) * rng.lognormal(0, 0.25, len(parents))


MECHANISMS = {
    "AND": gate(np.all, 0.5),
    "OR": gate(np.any, 0.5),
    "XOR": gate(np.logical_xor.reduce, 0.5),
    "product": lambda x, w, rng: x.prod(axis=1) * bool(len(w)) + 2 * noise(x, rng),
    "Hill": hill,
    "spread only": lambda x, w, rng: noise(x, rng) * (1 + np.tanh(abs(x)) @ abs(w)),
    "Cauchy noise": lambda x, w, rng: 1 + x @ w + NOISE * rng.standard_cauchy(len(x)),
}


def network(mechanism, seed, nnodes=15, narcs=22):
    """A function in which every node has this mechanism, and the model that has its graph."""
    model = erdos_renyi(nnodes, narcs, seed=seed)
    weights = model.weights.toarray()

    def function(do, nsamples, seed):
        rng, rows = np.random.default_rng(seed), np.zeros((nsamples, nnodes))
        for node in model.order.tolist():
            parents = np.flatnonzero(weights[:, node])
            drawn = MECHANISMS[mechanism](rows[:, parents], weights[parents, node], rng)
            rows[:, node] = do.get(node, drawn)
        return rows

    return function, model


def signs_among(nnodes):
    """A function, and its arcs: ten nodes follow the sign of a product, and the rest do nothing."""

    def function(do, nsamples, seed):
        rows = np.random.default_rng(seed).standard_normal((nsamples, nnodes))
        rows[:, list(do)] = list(do.values())
        rows[:, 2:30:3] = np.sign(rows[:, 0:30:3] * rows[:, 1:30:3]) + NOISE * rows[:, 2:30:3]
        rows[:, list(do)] = list(do.values())
        return rows

    return function, {(target - back, target) for target in range(2, 30, 3) for back in (1, 2)}


def _each_run(rng, nnodes):
    return (rng.normal(size=nnodes) for _ in itertools.count())


def _one_node(rng, nnodes):
    return (offset * (np.arange(nnodes) == 0) for offset in _each_run(rng, nnodes))


def _trend(rng, nnodes):
    slope = rng.normal(size=nnodes) / 10
    return (slope * time for time in itertools.count())


def _walk(rng, nnodes):
    return itertools.accumulate(step / 3 for step in _each_run(rng, nnodes))


OFFSETS = {"each run": _each_run, "one node": _one_node, "trend": _trend, "random walk": _walk}


def unsteady(kind, share, seed, nnodes=15, narcs=22):
    """A linear model whose runs have offsets, in units of this share of its noise."""
    model = erdos_renyi(nnodes, narcs, seed=seed)
    offsets = OFFSETS[kind](np.random.default_rng([seed, 1]), nnodes)

    def function(do, nsamples, seed):
        free = [node not in do for node in model.nodes]
        return model.sample(nsamples, do, seed=seed) + share * NOISE * next(offsets) * free

    return function, model
