"""The graphs on which the kernels are timed, as sparse matrices in shuffled node order."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from knockdag.systems import erdos_renyi, scale_free


def _shuffled(nnodes: int, source: np.ndarray, target: np.ndarray, seed: int) -> sparse.csr_array:
    label = np.random.default_rng(seed).permutation(nnodes).astype(np.int32)
    arcs = (np.ones(len(source)), (label[source], label[target]))
    return sparse.csr_array(arcs, shape=(nnodes, nnodes))


def _random(degree: int, nnodes: int, seed: int) -> sparse.csr_array:
    return erdos_renyi(nnodes, nnodes * degree // 2, seed=seed).weights


def _hubs(nnodes: int, seed: int) -> sparse.csr_array:
    return scale_free(nnodes, 3 * nnodes, seed=seed).weights


def _layers(nnodes: int, seed: int) -> sparse.csr_array:
    """Ten layers, in which each node draws three parents from the layer above."""
    width = nnodes // 10
    target = np.arange(width, nnodes).repeat(3)
    offset = np.random.default_rng([seed, 1]).integers(width, size=len(target))
    return _shuffled(nnodes, (target // width - 1) * width + offset, target, seed)


def _chain(nnodes: int, seed: int) -> sparse.csr_array:
    return _shuffled(nnodes, np.arange(nnodes - 1), np.arange(1, nnodes), seed)


def _band(nnodes: int, seed: int) -> sparse.csr_array:
    """Long and thin: each node draws three children from the next twenty nodes."""
    source = np.arange(nnodes - 20).repeat(3)
    step = np.random.default_rng([seed, 1]).integers(1, 21, size=len(source))
    return _shuffled(nnodes, source, source + step, seed)


SHAPES: dict[str, Callable[[int, int], sparse.csr_array]] = {
    "degree 4": partial(_random, 4),
    "degree 10": partial(_random, 10),
    "hubs": _hubs,
    "layers": _layers,
    "chain": _chain,
    "band": _band,
}
