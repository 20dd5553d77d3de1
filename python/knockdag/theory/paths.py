"""Paths and their products: Wright's rules, and paths that cancel."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from knockdag.support.checks import InputError, probability, whole_number
from knockdag.support.labels import Arc, Node
from knockdag.support.resources import require_memory
from knockdag.systems import LinearModel
from knockdag.theory.inputs import frame, linear_model, noisy_model

if TYPE_CHECKING:
    import pandas as pd

_MOST_TRACINGS = 1_000_000


@dataclass(frozen=True)
class Cancellation:
    """Directed paths between two nodes whose effects add up to almost nothing."""

    source: Node
    target: Node
    effect: float  # The sum of the paths' products.
    gross: float  # The sum of their sizes.
    paths: dict[tuple[Node, ...], float]  # The strongest paths, each with its product.


def path_coefficients(model: Any) -> dict[Arc, float]:
    """The weights of a linear model once every node is scaled to unit variance.

    >>> import knockdag as kd
    >>> path_coefficients(kd.LinearModel([[0, 0.75], [0, 0]]))
    {(0, 1): 0.6}
    """
    model = noisy_model(model)
    sd = dict(zip(model.nodes, np.sqrt(model.covariance().diagonal()).tolist(), strict=True))
    return {(i, j): weight * sd[i] / sd[j] for (i, j), weight in model.arc_weights.items()}


def implied_correlations(coefficients: Any, *, nodes: Iterable[Node] | None = None) -> pd.DataFrame:
    """The correlations that path coefficients imply by Wright's rules.

    `coefficients` is a dict by arc, as from `path_coefficients`, or a model whose own are taken.

    >>> float(implied_correlations({("a", "b"): 0.5, ("a", "c"): 0.4}).loc["b", "c"])
    0.2
    """
    if not isinstance(coefficients, Mapping):
        given = linear_model(coefficients)
        coefficients, nodes = path_coefficients(given), given.nodes if nodes is None else nodes
    model = LinearModel.from_arcs(coefficients, nodes=nodes)
    size, columns = len(model.nodes), model.weights.tocsc()
    require_memory(8 * size**2, f"the correlations of {size:,} nodes", "use a smaller model")
    correlation = np.zeros((size, size))
    for node in model.order:
        span = slice(*columns.indptr[node : node + 2])
        parents, weights = columns.indices[span], columns.data[span]
        row = weights @ correlation[parents]
        if (explained := row[parents] @ weights) > 1 + 1e-9:
            raise InputError(
                f"the parents of {model.nodes[node]!r} would explain {explained:.3g} times its "
                "variance; give standardised coefficients, as path_coefficients returns them"
            )
        row[node] = 1
        correlation[node] = correlation[:, node] = row
    return frame(correlation, model.nodes, model.nodes)


def wright_paths(model: Any, first: Node, second: Node) -> dict[tuple[Node, ...], float]:
    """The paths that Wright's rules count, each with its product. They add up to the correlation.

    Such a path runs against the arcs and then along them, and meets no node twice. The search is
    refused after a million steps.

    >>> from knockdag.theory import hesslow
    >>> for path, product in wright_paths(hesslow(), "pill", "thrombosis").items():
    ...     print(path, round(product, 3))
    ('pill', 'pregnancy', 'thrombosis') -0.6
    ('pill', 'thrombosis') 0.6
    """
    model = linear_model(model)
    ((start, end),) = model.index.arcs([(first, second)], "the pair").tolist()
    standard = LinearModel.from_arcs(path_coefficients(model), nodes=model.nodes)
    down, up = standard.weights, standard.weights.T.tocsr()
    reaches_end = _strongest_products(standard, end)
    found, steps = {}, itertools.count()
    stack: list[tuple[tuple[int, ...], float, bool]] = [((start,), 1.0, True)]
    while stack:
        path, product, rising = stack.pop()
        if next(steps) > _MOST_TRACINGS:
            raise InputError("there are too many paths to list; implied_correlations sums them")
        if path[-1] == end:
            found[tuple(model.nodes[node] for node in path)] = product
            continue
        for upward in (True, False) if rising else (False,):
            for node, weight in reversed(_row(up if upward else down, path[-1])):
                if node not in path and (upward or node in reaches_end):
                    stack.append(((*path, node), product * weight, upward))
    return found


def cancelling_paths(
    model: Any, *, within: float = 0.01, most_paths: int = 10
) -> list[Cancellation]:
    """The pairs whose total effect is at most `within` of the summed sizes of its paths.

    Intervening on the source of such a pair hardly moves its target. The most complete
    cancellation comes first, and each lists up to `most_paths` paths, strongest first.

    >>> from knockdag.theory import hesslow
    >>> cancelling_paths(hesslow())[0].paths
    {('pill', 'pregnancy', 'thrombosis'): -0.75, ('pill', 'thrombosis'): 0.75}
    """
    model, within = linear_model(model), probability("within", within)
    most_paths, nodes = whole_number("most_paths", most_paths, 0), model.nodes
    net, gross = model.total_effects(), LinearModel(abs(model.weights)).total_effects()
    targets, sources = np.nonzero(((gross > 0) & (abs(net) <= within * gross)).T)
    found = []
    for target in np.unique(targets).tolist():
        strongest = _strongest_products(model, target)
        for source in sources[targets == target].tolist():
            paths = itertools.islice(_paths_by_size(model, source, target, strongest), most_paths)
            sums = float(net[source, target]), float(gross[source, target])
            found.append(Cancellation(nodes[source], nodes[target], *sums, dict(paths)))
    return sorted(found, key=lambda pair: abs(pair.effect) / pair.gross)


def _row(matrix: Any, node: int) -> list[tuple[int, float]]:
    span = slice(*matrix.indptr[node : node + 2])
    return list(zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True))


def _strongest_products(model: LinearModel, target: int) -> dict[int, float]:
    """For the target and each of its ancestors, the log size of its strongest path there."""
    best, into = {target: 0.0}, model.weights.T.tocsr()
    for node in filter(best.__contains__, model.order[::-1].tolist()):
        for parent, weight in _row(into, node):
            best[parent] = max(best.get(parent, -math.inf), best[node] + math.log(abs(weight)))
    return best


def _paths_by_size(
    model: LinearModel, source: int, target: int, best: dict[int, float]
) -> Iterator[tuple[tuple[Node, ...], float]]:
    # By how far a path falls short of the strongest. Among equals the longest goes on first.
    heap: list[tuple[float, int, tuple[int, ...], float]] = [(0.0, 0, (source,), 1.0)]
    while heap:
        shortfall, depth, path, product = heapq.heappop(heap)
        if path[-1] == target:
            yield tuple(model.nodes[node] for node in path), product
        for child, weight in _row(model.weights, path[-1]):
            if child in best:
                loss = best[path[-1]] - (best[child] + math.log(abs(weight)))
                heapq.heappush(
                    heap, (shortfall + loss, depth - 1, (*path, child), product * weight)
                )
