"""Which contrasts hold every other route from a source to a target."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag import _core
from knockdag.contrasts.finding import Contrasts
from knockdag.contrasts.verdict import DOUBT_Z

Ends = tuple[np.ndarray, np.ndarray]


class Isolation(NamedTuple):
    """Contrast `contrast[k]` isolates the pair at the place `pair[k]`, whose end is `target[k]`."""

    pair: np.ndarray
    contrast: np.ndarray
    target: np.ndarray


def isolate(
    contrasts: Contrasts,
    routes: Ends,
    pairs: Ends,
    *,
    held_z: np.ndarray | None = None,
    threads: int = 1,
) -> Isolation:
    """The contrasts that move each pair's source and hold a node of each of its other routes.

    `routes` and `pairs` are arrays of sources and of targets. `routes` holds the arcs that may
    exist, and may have loops. `held_z` is the z-score of each of `contrasts.held_node` in its
    contrast: a node that moved although it was targeted, as after a knockdown, blocks no route.
    """
    firm = slice(None) if held_z is None else ~(abs(held_z) >= DOUBT_Z)
    order = np.argsort(pairs[0], kind="stable")
    ranks, contrast = _core.isolated_pairs(
        contrasts.nnodes,
        np.column_stack(routes),
        np.column_stack(pairs)[order],
        contrasts.source,
        contrasts.held_in[firm],
        contrasts.held_node[firm],
        threads,
    )
    return Isolation(order[ranks], contrast, pairs[1][order[ranks]])


def isolating_sets(
    routes: np.ndarray, pairs: np.ndarray, holdable: np.ndarray, most_held: int, threads: int = 1
) -> list[tuple[int, list[int], list[int]]]:
    """Few contrasts that between them isolate the pairs: each a source, held nodes and targets.

    `routes` and `pairs` are (source, target) rows. A pair that needs over `most_held` is left out.
    """
    none_tried, none_blind = _core.Contrasts(len(holdable)), np.zeros(len(holdable), dtype=bool)
    return none_tried.cover(routes, pairs, none_blind, holdable, None, most_held, threads)
