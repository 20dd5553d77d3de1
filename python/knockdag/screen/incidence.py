"""Regimes as rows of a sparse design, with a column for each intervention on one target."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from knockdag.screen.regime import Regime


def incidence(
    regimes: Sequence[Regime], key: Callable[[Any], Any] = repr
) -> tuple[tuple[Regime, ...], Any]:
    """The interventions on one target that occur, and a CSR matrix of regimes × those.

    They are sorted by the `key` of (node, setting).
    """
    from scipy import sparse

    # Each pair is let go as soon as it is numbered, which spares the garbage collector.
    number: dict[Any, int] = defaultdict(itertools.count().__next__)
    items = itertools.chain.from_iterable(map(dict.items, map(Regime.to_dict, regimes)))
    numbers = np.fromiter(map(number.__getitem__, items), np.int64)
    terms = sorted(number, key=key)
    columns = np.argsort([number[term] for term in terms])[numbers]
    starts = np.cumsum([0, *map(len, regimes)])
    matrix = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(regimes), len(terms)))
    matrix.sort_indices()
    return tuple(Regime(dict([term])) for term in terms), matrix


def implies_control(regimes: Sequence[Regime]) -> bool:
    """Whether effects that add up would fix the level without any intervention.

    They do for A, B and A+B, but not where every regime has the same number of targets.
    """
    if len(set(map(len, regimes))) < 2:
        return any(not regime for regime in regimes)
    from scipy.sparse.linalg import lsqr

    matrix, ones = incidence(regimes)[1], np.ones(len(regimes))
    return bool(np.linalg.norm(matrix @ lsqr(matrix, ones, atol=1e-10, btol=1e-10)[0] - 1) > 1e-3)
