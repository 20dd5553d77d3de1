"""Which DAGs can represent a distribution, and which of those are plausible (Korb and Nyberg)."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from knockdag.graphs import IndexedGraph
from knockdag.support.checks import InputError
from knockdag.support.labels import Arc, Node, NodeIndex
from knockdag.systems import LinearModel
from knockdag.systems.parameters import real_array
from knockdag.theory.augmentation import AugmentedModel, augment
from knockdag.theory.inputs import arcs_of, noisy_model, structure

_ROUNDING = 1e-9
_MOST_NODES_LISTED = 5


@dataclass(frozen=True)
class Implausibilities:
    """The three types of Definition 1. It is true if there is any."""

    zero_arcs: frozenset[Arc]  # Type I: arcs whose path coefficient is 0.
    caused_indicators: frozenset[Node]  # Type II: intervention variables with a parent.
    broad_indicators: frozenset[Node]  # Type III: those with more than one child.

    def __bool__(self) -> bool:
        return bool(self.zero_arcs or self.caused_indicators or self.broad_indicators)


class _Distribution:
    def __init__(self, reality: Any) -> None:
        self.means: Any = 0.0
        if isinstance(reality, AugmentedModel):
            reality = reality.covariance()
        if hasattr(reality, "columns") or isinstance(reality, np.ndarray):
            covariance = real_array("the covariance", reality)
            self.nodes = tuple(getattr(reality, "columns", range(len(np.atleast_1d(reality)))))
        else:
            model = noisy_model(reality)
            self.nodes, covariance, self.means = model.nodes, model.covariance(), model.means()
        if covariance.shape != (len(self.nodes),) * 2 or not (covariance.diagonal() > 0).all():
            raise InputError("the distribution is not a covariance matrix; give one, or a model")
        self.sd = np.sqrt(covariance.diagonal())
        self.correlation = covariance / self.sd / self.sd[:, None]
        symmetric = np.allclose(self.correlation, self.correlation.T)
        if not symmetric or np.linalg.eigvalsh(self.correlation)[0] <= 0:
            raise InputError(
                "the covariance is not symmetric and positive definite; give a valid one"
            )

    def regress(self, graph: IndexedGraph) -> tuple[np.ndarray, np.ndarray]:
        """The path coefficients of each node on its parents, and the residuals' covariance."""
        coefficients = np.zeros_like(self.correlation)
        for node in np.unique(graph.target):
            parents = graph.source[graph.target == node]
            rows = self.correlation[parents]
            coefficients[parents, node] = np.linalg.solve(rows[:, parents], rows[:, node])
        residuals = np.eye(len(coefficients)) - coefficients
        return coefficients, residuals.T @ self.correlation @ residuals


def fit(dag: Any, reality: Any) -> LinearModel:
    """The model on `dag` that is closest to a distribution: each node regressed on its parents.

    It has that very covariance if the DAG is admissible. An arc whose weight is 0 is left out.
    The arguments are those of `is_admissible`.

    >>> from knockdag.theory import hesslow
    >>> fit({("pill", "thrombosis"), ("pill", "pregnancy")}, hesslow()).arc_weights
    {('pill', 'pregnancy'): -1.0}
    """
    distribution = _Distribution(reality)
    coefficients, residual = distribution.regress(structure(dag, distribution.nodes))
    sd, means = distribution.sd, np.full(len(residual), distribution.means)
    weights = np.where(abs(coefficients) > _ROUNDING, coefficients, 0) * sd / sd[:, None]
    noise_sd = sd * np.sqrt(residual.diagonal())
    return LinearModel(weights, means - means @ weights, noise_sd, distribution.nodes)


def is_admissible(dag: Any, reality: Any, *, augmented: bool = False) -> bool:
    """Whether some weights on `dag` give exactly the covariance of `reality` (Definition 15).

    Parameters
    ----------
    dag : cd.DAG, nx.DiGraph, adjacency matrix, model or set of arcs
    reality : LinearModel, cd.GaussDAG, AugmentedModel or covariance matrix
    augmented : bool
        Give both the DAG and the model their intervention variables first.

    Examples
    --------
    >>> from knockdag.theory import hesslow
    >>> simpler = {("pill", "pregnancy"), ("thrombosis", "pregnancy")}
    >>> is_admissible(simpler, hesslow()), is_admissible(simpler, hesslow(), augmented=True)
    (True, False)
    """
    if augmented:
        if not isinstance(reality, AugmentedModel):
            reality = augment(noisy_model(reality))
        dag = {*arcs_of(structure(dag, reality.model.nodes)), *(reality.arcs - reality.model.arcs)}
    distribution = _Distribution(reality)
    _, residual = distribution.regress(structure(dag, distribution.nodes))
    sd = np.sqrt(residual.diagonal())
    return bool(abs(residual / sd / sd[:, None] - np.eye(len(sd))).max() < _ROUNDING)


def implausibilities(
    dag: Any, reality: Any, *, indicators: Iterable[Node] = ()
) -> Implausibilities:
    """What makes `dag` implausible once it is fitted to `reality` (Definition 1).

    The intervention variables are `indicators`, and those of an AugmentedModel.

    >>> from knockdag.theory import augment, hesslow, reverse_arc
    >>> reality = augment(hesslow())
    >>> bool(implausibilities(reality.arcs, reality))
    False
    >>> implausibilities(reverse_arc(reality.arcs, "I_pill", "pill"), reality).caused_indicators
    frozenset({'I_pill'})
    """
    distribution = _Distribution(reality)
    graph, index = structure(dag, distribution.nodes), NodeIndex(distribution.nodes)
    indicating = {
        graph.nodes[index[node]] for node in (*indicators, *getattr(reality, "indicators", ()))
    }
    zero = abs(distribution.regress(graph)[0][graph.source, graph.target]) <= _ROUNDING
    arcs = arcs_of(graph)
    children = Counter(source for source, _ in arcs)
    return Implausibilities(
        frozenset(itertools.compress(arcs, zero)),
        frozenset(target for _, target in arcs if target in indicating),
        frozenset(node for node in indicating if children[node] > 1),
    )


def all_dags(nodes: Iterable[Node]) -> list[frozenset[Arc]]:
    """Every DAG on at most five nodes, as sets of arcs.

    >>> len(all_dags("abc")), len(all_dags("abcd"))
    (25, 543)
    """
    labels = list(NodeIndex(nodes))
    if len(labels) > _MOST_NODES_LISTED:
        raise InputError(f"{len(labels)} nodes have millions of DAGs; give at most five nodes")
    dags: dict[frozenset[Arc], None] = {}
    for order in itertools.permutations(labels):
        pairs = list(itertools.combinations(order, 2))
        for chosen in itertools.product((False, True), repeat=len(pairs)):
            dags[frozenset(itertools.compress(pairs, chosen))] = None
    return list(dags)
