"""Random linear models."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Arc, Node, NodeIndex, plain
from knockdag.support.resources import require_memory
from knockdag.systems.linear import LinearModel
from knockdag.systems.system import Seed, generator


def erdos_renyi(nnodes: int, narcs: int, *, seed: Seed = None, **options: Any) -> LinearModel:
    """A model whose `narcs` arcs are drawn uniformly among those that fit a random order.

    The options are those of `model_on`.

    >>> erdos_renyi(100, 200, seed=0)
    <LinearModel: 100 nodes, 200 arcs>
    """
    npairs, rng = _pair_count(nnodes, narcs), generator(seed)
    pairs = rng.choice(npairs, narcs, replace=False)
    # The pairs are numbered by their later node: node j has the j pairs from j(j - 1)/2 on.
    starts = np.cumsum(np.arange(nnodes)) - np.arange(nnodes)
    later = np.searchsorted(starts, pairs, side="right") - 1
    return _shuffled(nnodes, pairs - starts[later], later, rng, options)


def scale_free(nnodes: int, narcs: int, *, seed: Seed = None, **options: Any) -> LinearModel:
    """A model grown by preferential attachment, in which a few hubs have many children.

    Each new node picks its parents among the earlier ones, in proportion to one more than their
    number of children. The options are those of `model_on`.

    >>> scale_free(100, 200, seed=0)
    <LinearModel: 100 nodes, 200 arcs>
    """
    _pair_count(nnodes, narcs)
    rng = generator(seed)
    urn: list[int] = []
    sources: list[int] = []
    targets: list[int] = []
    for node in range(nnodes):
        # An even share of the arcs that are left, as far as there are earlier nodes.
        count = min(node, -((len(sources) - narcs) // (nnodes - node)))
        parents = dict.fromkeys(range(node) if count == node else ())
        while len(parents) < count:
            draws = rng.integers(len(urn), size=count - len(parents))
            parents.update(dict.fromkeys(urn[draw] for draw in draws.tolist()))
        sources += parents
        targets += [node] * count
        urn += [*parents, node]
    return _shuffled(nnodes, sources, targets, rng, options)


def model_on(
    arcs: Iterable[Arc] | Any,
    *,
    nodes: Iterable[Node] | None = None,
    seed: Seed = None,
    weight_range: tuple[float, float] = (0.25, 1.0),
    signed: bool = True,
    intercepts: Any = 1.0,
    noise_sd: Any = 0.5,
) -> LinearModel:
    """A model with random weights on a given structure.

    Parameters
    ----------
    arcs : (source, target) pairs, cd.DAG or nx.DiGraph
    nodes : sequence, optional
        The labels in column order, with any that have no arcs. By default, sorted.
    weight_range, signed
        Weights are uniform on this range and, if `signed`, negative half of the time.
    intercepts, noise_sd
        As for `LinearModel`.

    Examples
    --------
    >>> sorted(model_on([("a", "b"), ("b", "c")], seed=0).arcs)
    [('a', 'b'), ('b', 'c')]
    """
    labels = list(getattr(arcs, "nodes", ()))
    arcs = list(getattr(arcs, "arcs", getattr(arcs, "edges", arcs)))
    if nodes is None:
        pairs = (arc for arc in arcs if isinstance(arc, tuple | list | np.ndarray))
        nodes = sorted_labels([*labels, *(node for arc in pairs for node in arc)])
    index = NodeIndex(nodes)
    sources, targets = np.unique(index.arcs(arcs, "arcs"), axis=0).T
    weights = _random_weights(len(index), sources, targets, generator(seed), weight_range, signed)
    return LinearModel(weights, intercepts, noise_sd, index)


def sorted_labels(labels: Iterable[Node]) -> list[Node]:
    """The distinct labels in an order that does not depend on hashes: numbers, then the rest."""
    return sorted(
        set(map(plain, labels)),
        key=lambda node: (node, "") if isinstance(node, int) else (np.inf, str(node)),
    )


def _pair_count(nnodes: int, narcs: int) -> int:
    nnodes, narcs = whole_number("nnodes", nnodes, 1), whole_number("narcs", narcs, 0)
    if narcs > (npairs := nnodes * (nnodes - 1) // 2):
        raise InputError(f"narcs is {narcs}; a DAG on {nnodes} nodes has at most {npairs} arcs")
    require_memory(300 * nnodes + 150 * narcs, "this model", "ask for fewer nodes or arcs")
    return npairs


def _shuffled(
    nnodes: int, sources: Any, targets: Any, rng: np.random.Generator, options: dict[str, Any]
) -> LinearModel:
    position = rng.permutation(nnodes)
    shape = {name: options.pop(name) for name in ("weight_range", "signed") if name in options}
    weights = _random_weights(nnodes, position[sources], position[targets], rng, **shape)
    return LinearModel(weights, **options)


def _random_weights(
    nnodes: int,
    sources: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
    weight_range: tuple[float, float] = (0.25, 1.0),
    signed: bool = True,
) -> sparse.coo_array:
    if np.shape(weight_range) != (2,) or not weight_range[0] <= weight_range[1] < np.inf:
        raise InputError(f"weight_range is {weight_range!r}; give (low, high), both finite")
    weights = rng.uniform(*weight_range, size=len(sources))
    if signed:
        weights *= rng.choice([-1.0, 1.0], size=len(sources))
    return sparse.coo_array((weights, (sources, targets)), shape=(nnodes, nnodes))
