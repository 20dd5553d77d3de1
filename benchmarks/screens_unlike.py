"""Small screens whose graphs, noise, mechanisms, designs and faults are unlike the model's own."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import networkx as nx
import numpy as np

from benchmarks.learn_data import Case, arcs_of

Arcs = list[tuple[int, int]]
# From a node's number, its parents' values and their weights: its value in each row.
Equation = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


def _layers(rng: np.random.Generator, depth: int = 4, width: int = 7) -> Arcs:
    return [
        (node - node % width - width + parent, node)
        for node in range(width, depth * width)
        for parent in rng.choice(width, 2, replace=False)
    ]


def _lattice(side: int = 5) -> Arcs:
    return list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side)).edges)


def _small_world(rng: np.random.Generator, nnodes: int = 24) -> Arcs:
    ring = nx.connected_watts_strogatz_graph(nnodes, 4, 0.2, seed=rng)
    return [(min(edge), max(edge)) for edge in ring.edges]


def _triangles(rng: np.random.Generator, count: int = 8) -> Arcs:
    """Feed-forward triangles, each fed by a node of an earlier one."""
    firsts = range(0, 3 * count, 3)
    inner = [arc for first in firsts for arc in itertools.combinations(range(first, first + 3), 2)]
    return inner + [(rng.integers(first), first) for first in firsts[1:]]


def _weights(arcs: Arcs, rng: np.random.Generator) -> np.ndarray:
    """Sources × targets, in causal order."""
    weights = np.zeros((np.max(arcs) + 1,) * 2)
    weights[*np.transpose(arcs)] = rng.uniform(0.3, 0.9, len(arcs)) * rng.choice([-1, 1], len(arcs))
    return weights


def _solve(weights: np.ndarray, nrows: int, equation: Equation) -> np.ndarray:
    values = np.zeros((nrows, len(weights)))
    for node, column in enumerate(weights.T):
        values[:, node] = equation(node, values[:, column != 0], column[column != 0])
    return values


def _linear(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return inputs @ np.linalg.inv(np.eye(len(weights)) - weights)


def _singles(sizes: np.ndarray | list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, and rows × nodes of what it targets. The first group is the controls."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    return group, group[:, None] == np.arange(1, len(sizes))


def _case(
    values: np.ndarray,
    hit: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    settings: np.ndarray | None = None,
    **reading: object,
) -> Case:
    """The columns are shuffled, so that their order says nothing of the graph."""
    order = rng.permutation(len(weights))
    nodes, targets = list(range(len(order))), [np.flatnonzero(r).tolist() for r in hit[:, order]]
    labelled: list = list(map(set, targets))
    if settings is not None:
        labelled = list(map(dict.fromkeys, targets, settings.tolist()))
    arcs = arcs_of(weights[order][:, order], nodes)
    return Case(np.ascontiguousarray(values[:, order]), labelled, nodes, arcs, reading=reading)


def heavy_tails(seed: int) -> Case:
    """Layers, Student noise with 3 degrees of freedom, and groups of 8 to 300 rows."""
    rng = np.random.default_rng(seed)
    weights = _weights(_layers(rng), rng)
    _, hit = _singles([300, *rng.permutation(np.geomspace(8, 300, len(weights)).astype(int))])
    return _case(_linear(weights, rng.standard_t(3, hit.shape) - 3 * hit), hit, weights, rng)


def uneven_noise(seed: int) -> Case:
    """A lattice. Each regime has its own size of noise, and one of its samples is wild."""
    rng = np.random.default_rng(seed)
    weights = _weights(_lattice(), rng)
    group, hit = _singles([120, *[30] * len(weights)])
    spread = rng.lognormal(0, 0.5, group.max() + 1)[group, None]
    values = _linear(weights, rng.normal(-3.0 * hit, spread))
    values[rng.choice(np.flatnonzero(group))] += rng.normal(0, 15, len(weights))
    return _case(values, hit, weights, rng)


def censored(seed: int) -> Case:
    """A small world, where a fifth of each node's controls are read as its detection limit."""
    rng = np.random.default_rng(seed)
    weights = _weights(_small_world(rng), rng)
    group, hit = _singles([400, *[80] * len(weights)])
    values = _linear(weights, rng.normal(-2.5 * hit))
    return _case(values.clip(np.quantile(values[group == 0], 0.2, axis=0)), hit, weights, rng)


def saturating(seed: int) -> Case:
    """Feed-forward triangles whose inputs saturate, with each node activated and repressed."""
    rng = np.random.default_rng(seed)
    weights = _weights(_triangles(rng), rng)
    group, hit = _singles([300, *[80] * len(weights)])
    raised = np.arange(len(group)) % 2 == 1
    inputs = rng.normal(hit * np.where(raised, 3, -2)[:, None], 0.7)
    values = _solve(weights, len(group), lambda j, x, w: 1.5 * np.tanh(x / 1.5) @ w + inputs[:, j])
    return _case(values, hit, weights, rng, np.where(raised, "activation", "repression"))


def products(seed: int) -> Case:
    """Layers in which two parents also multiply. Half the nodes are targeted, alone and in twos."""
    rng = np.random.default_rng(seed)
    weights = _weights(_layers(rng), rng)
    singles = np.eye(len(weights), dtype=bool)[rng.permutation(len(weights))[::2]]
    doubles = singles | np.roll(singles, 1, axis=0)
    hit = np.pad(np.vstack([singles, doubles]).repeat(60, axis=0), ((300, 0), (0, 0)))
    inputs = rng.normal(-2.5 * hit)

    def equation(node: int, parents: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        terms = parents * slopes
        return terms.sum(axis=1) + 0.3 * terms.prod(axis=1) * terms.any() + inputs[:, node]

    return _case(_solve(weights, len(hit), equation), hit, weights, rng)


def plates(seed: int) -> Case:
    """A small world at three doses. Each target is on one of four plates, with a few controls.

    A plate has its own offset and its own gain for each node.
    """
    rng = np.random.default_rng(seed)
    weights = _weights(_small_world(rng), rng)
    group, hit = _singles([48, *[36] * len(weights)])
    row = np.arange(len(group))
    dose = np.array([1.0, 2.0, 4.0])[row % 3]
    plate = np.where(group > 0, rng.permutation(group.max() + 1)[group], row) % 4
    values = _linear(weights, rng.normal(hit * (-6 * dose / (dose + 2))[:, None]))
    gain, offset = rng.normal(0, [[[0.1]], [[2]]], (2, 4, len(weights)))[:, plate]
    return _case(values * (1 + gain) + offset, hit, weights, rng, dose, batch=plate)


def dropouts(seed: int) -> Case:
    """Triangles, read as negative binomial counts of which a tenth are lost."""
    rng = np.random.default_rng(seed)
    weights = 0.8 * _weights(_triangles(rng, 12), rng)
    _, hit = _singles([800, *[120] * len(weights)])
    logs = _linear(weights, rng.normal(-1.6 * hit, 0.3)) + rng.normal(2, 0.7, len(weights))
    expected = np.exp(logs + rng.normal(0, 0.3, (len(hit), 1)))
    counts = rng.negative_binomial(5, 5 / (5 + expected)) * (rng.random(hit.shape) > 0.1)
    return _case(counts.astype(float), hit, weights, rng)


def dead_guides(seed: int) -> Case:
    """A lattice with two hidden states, one of them on or off. A third of the guides are dead."""
    rng = np.random.default_rng(seed)
    weights = _weights(_lattice(), rng)
    group, hit = _singles([300, *[90] * len(weights)])
    guide = 3 * group + np.arange(len(group)) % 3
    strength = rng.uniform(1, 3.5, guide.max() + 1) * (rng.random(guide.max() + 1) > 1 / 3)
    states = np.column_stack([2.0 * (rng.random(len(hit)) < 0.25), rng.laplace(0, 0.7, len(hit))])
    loadings = rng.normal(0, 0.7, (2, len(weights)))
    inputs = rng.normal(states @ loadings - hit * strength[guide, None])
    names = np.char.add("g", guide.astype(str))
    return _case(_linear(weights, inputs), hit, weights, rng, guide=names)


UNLIKE: dict[str, Callable[[int], Case]] = {
    family.__name__.replace("_", "-"): family
    for family in (
        *(heavy_tails, uneven_noise, censored, saturating),
        *(products, plates, dropouts, dead_guides),
    )
}
