"""How strongly a linear model is faithful, in the three senses of Mazaheri, Zhang and Uhler."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from knockdag.graphs import IndexedGraph
from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Node
from knockdag.systems import LinearModel
from knockdag.theory.connections import conditioning_sets, d_connected, partial_correlations
from knockdag.theory.inputs import linear_model, noisy_model

_USUAL_WORK = 1 << 27  # Partial correlations: all sets of 18 nodes are within it.
_MOST_WORK = 1 << 30
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Faithfulness:
    """A model is λ-strong faithful for every λ below `strength`, and for no other.

    `pair`, and for CI faithfulness `given`, attain that value. Without any arc it is infinite.
    If the search was not `complete`, the true strength may be lower.
    """

    kind: str
    strength: float = math.inf
    pair: tuple[Node, Node] | None = None
    given: frozenset[Node] = frozenset()
    complete: bool = True

    def __str__(self) -> str:
        if self.pair is None:
            return f"{self.kind} faithful for every λ: there are no arcs"
        first, second = self.pair
        given = f" given {', '.join(sorted(map(str, self.given)))}" if self.given else ""
        limit = {
            "IA": f"the weight of {first} -> {second}",
            "intervention": f"the total effect of {first} on {second}",
            "CI": f"the correlation of {first} and {second}{given}",
        }[self.kind]
        if self.strength == 0:
            return f"not {self.kind} faithful: {limit} is 0"
        doubt = "" if self.complete else " at most (larger conditioning sets were not searched)"
        return f"{self.kind} faithful up to λ = {self.strength:.3g}{doubt}, limited by {limit}"


def ia_faithfulness(model: Any) -> Faithfulness:
    """Intervention-adjacency faithfulness (Definition 3.1): the size of the smallest weight.

    >>> from knockdag.theory import hesslow
    >>> print(ia_faithfulness(hesslow()))
    IA faithful up to λ = 0.75, limited by the weight of pill -> thrombosis
    """
    model = linear_model(model)
    return _weakest("IA", model.graph, abs(model.weights.data))


def intervention_faithfulness(model: Any) -> Faithfulness:
    """Intervention faithfulness: the size of the smallest total effect on a descendant.

    >>> from knockdag.theory import hesslow
    >>> print(intervention_faithfulness(hesslow()))
    not intervention faithful: the total effect of pill on thrombosis is 0
    """
    model = linear_model(model)
    net, gross = model.total_effects(), LinearModel(abs(model.weights)).total_effects()
    descendants = model.graph.closure(bytes_per_arc=48)
    pairs = descendants.source(), descendants.target
    sizes = abs(net[pairs])
    sizes[sizes <= _ROUNDING * gross[pairs]] = 0
    return _weakest("intervention", IndexedGraph(model.nodes, *pairs), sizes)


def ci_faithfulness(model: Any, *, max_given: int | None = None) -> Faithfulness:
    """CI faithfulness: the size of the smallest partial correlation of a d-connected pair.

    There are 2**p conditioning sets. By default all are searched for up to 18 nodes; beyond, the
    sets up to the size that takes a few seconds, and the result is then an upper bound that says
    so. `max_given` sets that size, and is refused where the search would take eight times as long.
    A correlation below 1e-12 cannot be told from rounding, and is given as 0.

    >>> from knockdag.theory import hesslow
    >>> print(ci_faithfulness(hesslow()))
    not CI faithful: the correlation of pill and thrombosis is 0
    """
    model = noisy_model(model)
    nodes, graph, covariance = model.nodes, model.graph, model.covariance()
    every = max(len(nodes) - 2, 0)
    if max_given is None:
        largest = largest_set(len(nodes), _USUAL_WORK)
    elif (largest := min(whole_number("max_given", max_given, 0), every)) > (
        most := largest_set(len(nodes), _MOST_WORK)
    ):
        raise InputError(
            f"max_given is {max_given}, and the search grows exponentially; with {len(nodes):,} "
            f"nodes give at most {most}"
        )
    weakest = Faithfulness("CI")
    for sets in conditioning_sets(len(nodes), largest):
        sizes = np.where(
            d_connected(graph, sets), abs(partial_correlations(covariance, sets)), np.inf
        )
        at, first, second = np.unravel_index(sizes.argmin(), sizes.shape)
        if (size := float(sizes[at, first, second])) < weakest.strength:
            given, pair = frozenset(nodes[node] for node in sets[at]), (nodes[first], nodes[second])
            if size <= _ROUNDING:
                return Faithfulness("CI", 0.0, pair, given)
            weakest = Faithfulness("CI", size, pair, given, complete=largest == every)
    return weakest


def largest_set(nnodes: int, work: float) -> int:
    """The largest size up to which all conditioning sets fit in this many partial correlations."""
    sizes = range(max(nnodes - 1, 1))
    counts = itertools.accumulate(math.comb(nnodes, size) * nnodes**2 for size in sizes)
    return max(len(list(itertools.takewhile(lambda count: count <= work, counts))) - 1, 0)


def _weakest(kind: str, pairs: IndexedGraph, sizes: np.ndarray) -> Faithfulness:
    if not len(sizes):
        return Faithfulness(kind)
    at = sizes.argmin()
    pair = pairs.nodes[pairs.source[at]], pairs.nodes[pairs.target[at]]
    return Faithfulness(kind, float(sizes[at]), pair)
