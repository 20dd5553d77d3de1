"""How much of the space of weights violates each kind of strong faithfulness."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from knockdag.graphs import IndexedGraph
from knockdag.support.checks import InputError, whole_number
from knockdag.systems.parameters import real_array
from knockdag.systems.system import Seed, generator
from knockdag.theory.connections import conditioning_sets, d_connected, partial_correlations
from knockdag.theory.inputs import structure

if TYPE_CHECKING:
    import pandas as pd

_KINDS = ("IA", "intervention", "CI")
_MOST_WORK = 1 << 31
_ENTRIES_PER_BATCH = 1 << 18


def violation_volumes(
    dag: Any, strengths: Sequence[float] | np.ndarray, *, ndraws: int = 10_000, seed: Seed = None
) -> pd.DataFrame:
    """The share of models on `dag` that are not λ-strong faithful, by Monte Carlo (Appendix A).

    Weights are uniform on [-1, 1] and noise has variance 1; multiply a share by 2**arcs for its
    volume. The IA share is 1 - (1 - λ)**arcs. Each draw tries every conditioning set, so 10,000
    draws are refused above 10 nodes.

    Returns
    -------
    DataFrame
        `kind` ("IA", "intervention" or "CI"), `strength` (λ), `share`, and its exact 95% interval
        from `low` to `high`.

    Examples
    --------
    >>> table = violation_volumes({(0, 1), (1, 2), (0, 2)}, [0.1], seed=0)
    >>> table.share.round(1).tolist()
    [0.3, 0.3, 0.5]
    """
    import pandas as pd

    graph, ndraws = structure(dag), whole_number("ndraws", ndraws, 1)
    levels, nnodes = real_array("strengths", strengths).ravel(), len(graph.nodes)
    if not (levels >= 0).all() or not len(graph.source):
        raise InputError("give strengths of 0 or more, and a DAG with at least one arc")
    if ndraws > (most := _MOST_WORK // (nnodes**2 << nnodes)):
        remedy = f"give ndraws of at most {most:,}" if most else "give a smaller DAG"
        raise InputError(
            f"each draw on {nnodes} nodes tries 2**{nnodes} conditioning sets; {remedy}"
        )
    rng, tables = generator(seed), []
    statements = [
        (sets, d_connected(graph, sets)) for sets in conditioning_sets(nnodes, nnodes - 2)
    ]
    batch = max(_ENTRIES_PER_BATCH // max(connected.size for _, connected in statements), 1)
    counts = np.zeros((len(_KINDS), len(levels)), int)
    for start in range(0, ndraws, batch):
        weights = rng.uniform(-1, 1, (min(batch, ndraws - start), len(graph.source)))
        for count, weakest in zip(counts, _strengths(graph, statements, weights), strict=True):
            count += np.searchsorted(np.sort(weakest), levels, side="right")
    for kind, count in zip(_KINDS, counts, strict=True):
        low = np.where(count, special.betaincinv(count, ndraws - count + 1, 0.025), 0)
        high = np.where(count < ndraws, special.betaincinv(count + 1, ndraws - count, 0.975), 1)
        columns = {"kind": kind, "strength": levels, "share": count / ndraws}
        tables.append(pd.DataFrame({**columns, "low": low, "high": high}))
    return pd.concat(tables, ignore_index=True)


def _strengths(
    graph: IndexedGraph, statements: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    matrices = np.tile(np.eye(len(graph.nodes)), (len(weights), 1, 1))
    matrices[:, graph.source, graph.target] = -weights
    effects, descendants = np.linalg.inv(matrices), graph.closure()
    covariance = effects.transpose(0, 2, 1) @ effects
    correlations = [
        partial_correlations(covariance, sets)[:, connected] for sets, connected in statements
    ]
    sizes = weights, effects[:, descendants.source(), descendants.target], np.hstack(correlations)
    return tuple(abs(size).min(axis=1) for size in sizes)
