"""Screens of random systems whose mechanisms are curved or categorical."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

Draw = Callable[[np.ndarray], np.ndarray]  # From the parents' columns to the node's.


class Simulated(NamedTuple):
    data: np.ndarray
    target: np.ndarray  # The column that each row targets, or -1.
    truth: np.ndarray  # Rows are sources.
    hidden: tuple[frozenset[int], ...] = ()  # The children of each hidden cause.

    @property
    def targets(self) -> list[set[int]]:
        return [set() if column < 0 else {column} for column in self.target.tolist()]


def _surface(rng: np.random.Generator, ninputs: int, units: int, gain: float) -> Draw:
    """A random network with one layer of tanh units."""
    inner = rng.normal(size=(ninputs, units)) * gain
    bias, outer = rng.normal(size=units), rng.normal(size=units) / np.sqrt(units)
    return lambda x: np.tanh(x @ inner + bias) @ outer


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def neural(rng: np.random.Generator, nparents: int) -> Draw:
    """The noise is one more input of the network."""
    surface = _surface(rng, nparents + 1, 16, 0.7)
    return lambda x: _standard(surface(np.column_stack([x, 0.6 * rng.normal(size=len(x))])))


def additive(rng: np.random.Generator, nparents: int) -> Draw:
    """A network, plus Gaussian noise."""
    surface, noise = _surface(rng, nparents, 12, 0.6), rng.uniform(0.3, 0.7)
    return lambda x: _standard(surface(x)) + noise * rng.normal(size=len(x))


def sharp(rng: np.random.Generator, nparents: int) -> Draw:
    """Planes that meet in edges, with little noise: a parent is nearly a function of its own."""
    inner, outer = rng.normal(size=(nparents, 10)), rng.normal(size=10)
    noise = rng.uniform(0.02, 0.2)
    return lambda x: _standard(np.maximum(x @ inner, 0) @ outer) + noise * rng.normal(size=len(x))


def exact(rng: np.random.Generator, nparents: int) -> Draw:
    """Leaky rectifiers, with noise that is often smaller than what a network misses of them."""
    inner, outer = rng.normal(size=(nparents, 10)), rng.normal(size=10)
    noise = np.exp(rng.uniform(np.log(0.003), np.log(0.1)))
    return lambda x: (
        _standard(np.maximum(x @ inner, x @ inner / 4) @ outer) + noise * rng.normal(size=len(x))
    )


def heteroscedastic(rng: np.random.Generator, nparents: int) -> Draw:
    """One network gives the mean, and another the log of the noise's scale."""
    mean, spread = _surface(rng, nparents, 12, 0.6), _surface(rng, nparents, 6, 0.6)
    return lambda x: _standard(
        _standard(mean(x)) + 0.5 * np.exp(0.5 * _standard(spread(x))) * rng.normal(size=len(x))
    )


def linear(rng: np.random.Generator, nparents: int) -> Draw:
    weights = rng.uniform(0.4, 1, nparents) * rng.choice([-1, 1], nparents)
    return lambda x: _standard(x @ weights + 0.7 * rng.normal(size=len(x)))


def bounded(rng: np.random.Generator, nparents: int) -> Draw:
    """Uniform roots, as a machine's settings are, and nearly straight effects with little noise."""
    weights = rng.uniform(0.4, 1, nparents) * rng.choice([-1, 1], nparents)
    noise = rng.uniform(0.3, 1)
    return lambda x: _standard(np.tanh(x / 2) @ weights + noise * rng.uniform(-1, 1, len(x)))


def skewed(rng: np.random.Generator, nparents: int) -> Draw:
    """Each parent acts through a threshold of its own, and the noise is a gamma variable."""
    weights = rng.uniform(0.5, 1, nparents) * rng.choice([-1, 1], nparents)
    at, shape = rng.normal(0, 0.6, nparents), rng.uniform(1, 4)
    return lambda x: _standard(
        np.tanh(2 * (x - at)) @ weights + 0.6 * _standard(rng.gamma(shape, size=len(x)))
    )


def _pick(rng: np.random.Generator, chances: np.ndarray) -> np.ndarray:
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def table(rng: np.random.Generator, nparents: int, levels: int = 3) -> Draw:
    """Any chances for each combination of the parents."""
    chances = rng.dirichlet(np.full(levels, 0.6), levels**nparents)
    return lambda x: _pick(rng, chances[x.astype(int) @ levels ** np.arange(nparents)])


def logit(rng: np.random.Generator, nparents: int, levels: int = 6) -> Draw:
    """The parents' effects add on the log odds."""
    effects = rng.normal(size=(nparents, levels, levels)) * 1.5 / np.sqrt(nparents + 1)
    return lambda x: _pick(
        rng, softmax(effects[np.arange(nparents), x.astype(int)].sum(axis=1), axis=1)
    )


def ordinal(rng: np.random.Generator, nparents: int, levels: int = 7) -> Draw:
    """Grades of a hidden quantity, which rises or falls with each parent's grade."""
    weights = rng.uniform(0.1, 0.4, nparents) * rng.choice([-1, 1], nparents)
    cuts = np.linspace(0, 1, levels + 1)[1:-1] + rng.uniform(-0.3, 0.3, levels - 1) / levels

    def draw(x: np.ndarray) -> np.ndarray:
        latent = x @ weights + rng.logistic(size=len(x))
        return np.digitize(latent, np.quantile(latent, cuts))

    return draw


LEVELS = {table: 3, logit: 6, ordinal: 7}
_QUANTITIES = neural, additive, sharp, exact, heteroscedastic, linear, bounded, skewed
KINDS = {kind.__name__: kind for kind in (*_QUANTITIES, *LEVELS)}


def simulate(
    kind: str,
    nnodes: int,
    narcs: int,
    seed: int,
    *,
    controls: int = 2000,
    rows: int = 400,
    targeted: float = 1.0,
    intervention: str = "hard",
    hidden: int = 0,
    children: int = 3,
    run_effect: float = 0.0,
    offset_share: float = 1 / 3,
    run_noise: float = 0.0,
) -> Simulated:
    """A control and one regime for each of a share of the nodes, of a random DAG.

    An intervention is "hard" (new random values), a "knockout" (one low value) or "soft" (another
    mechanism, shifted). Each hidden cause is one more parent of so many `children`. In each
    regime, `offset_share` of the nodes are read with an offset of about `run_effect`, and all with
    added noise of a size between 0 and `run_noise`.
    """
    rng, make = np.random.default_rng(seed), KINDS[kind]
    arcs = np.zeros((hidden + nnodes, hidden + nnodes), bool)
    pairs = np.transpose(np.triu_indices(nnodes, 1)) + hidden
    arcs[*rng.choice(pairs, narcs, replace=False).T] = True
    for cause in range(hidden):
        arcs[cause, hidden + rng.choice(nnodes, children, replace=False)] = True
    chosen = rng.permutation(nnodes)[: round(targeted * nnodes)]
    target = np.concatenate([np.full(controls, -1), np.repeat(chosen, rows)])
    data = np.empty((len(target), len(arcs)), order="F")
    for node in range(len(arcs)):
        parents = data[:, arcs[:, node]]
        own = (target == node - hidden) & (node >= hidden)
        if make in LEVELS:
            data[:, node] = make(rng, parents.shape[1])(parents)
            data[own, node] = rng.integers(LEVELS[make], size=own.sum())
            continue
        draw = make(rng, parents.shape[1]) if parents.size or make is bounded else linear(rng, 0)
        data[:, node] = draw(parents)
        if intervention == "soft":
            other = make(rng, parents.shape[1]) if parents.size else draw
            data[own, node] = (0.7 * data[:, node] + 0.7 * other(parents))[own] + 1.5
        else:
            data[own, node] = -2 if intervention == "knockout" else rng.normal(1, 1, own.sum())
    shuffle = rng.permutation(nnodes)
    if run_effect:
        offset = rng.random(len(arcs)) < offset_share
        data += run_effect * (rng.normal(size=(nnodes + 1, len(arcs))) * offset)[target]
    if run_noise:
        data += rng.normal(size=data.shape) * rng.uniform(0, run_noise, (nnodes + 1, 1))[target]
    return Simulated(
        data[:, hidden + shuffle],
        np.append(np.argsort(shuffle), -1)[target],
        arcs[hidden:, hidden:][np.ix_(shuffle, shuffle)],
        tuple(frozenset(np.flatnonzero(own[shuffle]).tolist()) for own in arcs[:hidden, hidden:]),
    )


def counts_and_categories(
    seed: int, ncategories: int = 4, ncounts: int = 36, rows: int = 200
) -> Simulated:
    """Counts whose log rates follow categories and other rates. Every other node is targeted.

    A category is set at random, and a rate is lowered to a quarter. There are 2,000 controls.
    """
    rng, nnodes = np.random.default_rng(seed), ncategories + ncounts
    arcs = np.triu(rng.random((nnodes, nnodes)) < 1.2 / nnodes, 1)
    arcs[:ncategories] = np.triu(rng.random((ncategories, nnodes)) < 0.12, 1)
    target = np.concatenate([np.full(2000, -1), np.repeat(range(0, nnodes, 2), rows)])
    levels = np.empty((len(target), nnodes))  # Categories, and log rates.
    for node in range(nnodes):
        own, parents = target == node, np.flatnonzero(arcs[:, node])
        if node < ncategories:
            levels[:, node] = table(rng, len(parents))(levels[:, parents])
            levels[own, node] = rng.integers(LEVELS[table], size=rows * own.any())
            continue
        levels[:, node] = rng.normal(np.log(0.25) * own, 0.3)
        for parent in parents:
            if parent < ncategories:
                levels[:, node] += rng.permutation([-0.5, 0, 0.5])[levels[:, parent].astype(int)]
            else:
                levels[:, node] += rng.uniform(0.5, 0.9) * rng.choice([-1, 1]) * levels[:, parent]
    depth = rng.normal(0, 0.3, (len(target), 1)) + rng.normal(2.5, 0.7, ncounts)
    levels[:, ncategories:] = rng.poisson(np.exp(levels[:, ncategories:] + depth))
    return Simulated(levels, target, arcs)
