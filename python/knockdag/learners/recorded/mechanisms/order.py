"""Candidate parents and a first causal order, from quick regressions and the experiments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from knockdag import _core
from knockdag.learners.recorded.mechanisms.family import PENALTY, Parents, chance_gain, has_ties
from knockdag.learners.recorded.mechanisms.sample import Sample

_MOST_CANDIDATES, _FEWEST_CANDIDATES = 40, 12
_KICKS = 5  # For each node but the smooth, whose corrected scores lead to the best order without.
_CERTAIN = 1e9


@dataclass(frozen=True, eq=False)
class Start:
    order: np.ndarray
    candidates: tuple[Parents, ...]
    likely: tuple[Parents, ...]  # The parents that additive regression chooses.
    moved: np.ndarray  # At [i, j], the log odds that setting i changed j, if they favour it.


def starting_order(
    sample: Sample,
    smooth: Sequence[bool],
    moved: np.ndarray,
    known: np.ndarray,
    forbidden: np.ndarray,
    threads: int,
) -> Start:
    """`known` and `forbidden` are matrices of arcs, with the sources along the rows."""
    candidates = _candidates(sample, known, forbidden)
    # A regression's lack of fit grows with all the rows, so an experiment must weigh as much.
    sizes = np.array([max(len(rows), 1) for rows in sample.targeted])
    precedence = moved * (sample.nrows / sizes)[:, None] + _CERTAIN * known
    nodes = [
        (
            sample.starts[node],
            variable.width,
            variable.nplain,
            smooth[node] and not has_ties(sample, node),
            own,
            known[own, node],
            sample.excluded[node],
        )
        for node, (variable, own) in enumerate(zip(sample.variables, candidates, strict=True))
    ]
    ahead = (precedence > precedence.T).sum(axis=0) - (precedence > precedence.T).sum(axis=1)
    order, chosen = _core.search_block_order(
        sample.features,
        nodes,
        precedence,
        np.argsort(ahead, kind="stable"),
        PENALTY,
        _KICKS * (sample.nnodes - sum(smooth)),
        threads,
    )
    sets = tuple(tuple(own.tolist()) for own in candidates)
    likely = tuple(
        tuple(parent for bit, parent in enumerate(own) if int(bits) >> bit & 1)
        for own, bits in zip(sets, chosen, strict=True)
    )
    return Start(order, sets, likely, moved)


def changes(sample: Sample) -> np.ndarray:
    """G tests of each node's histogram, between the control and the regimes with one target."""
    nnodes, moved = sample.nnodes, np.zeros((sample.nnodes, sample.nnodes), np.float32)
    if not len(sample.control):
        return moved
    alone = np.array([min(own) if len(own) == 1 else nnodes for own in sample.targets])
    group = alone[sample.regime]
    group[sample.control] = nnodes + 1
    for node, variable in enumerate(sample.variables):
        bins = np.rint(variable.places(sample.codes[node])).astype(np.intp)
        nbins, usual = variable.nplaces, sample.usual(node)
        counts = np.bincount((group * nbins + bins)[usual], minlength=(nnodes + 2) * nbins)
        counts = counts.reshape(-1, nbins)
        moved[:, node] = histogram_gain(counts[:nnodes], counts[-1], PENALTY + np.log(nnodes))
    return moved


def histogram_gain(counts: np.ndarray, control: np.ndarray, penalty: float) -> np.ndarray:
    """What each line of counts gains beyond chance, if it need not be like the control."""
    gain = _fitted(counts) + _fitted(control) - _fitted(counts + control)
    return (gain - chance_gain(len(control) - 1, penalty)).clip(0)


def _fitted(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals)


def _candidates(sample: Sample, known: np.ndarray, forbidden: np.ndarray) -> list[np.ndarray]:
    """All other nodes if they are few; or else those with the largest partial correlations."""
    nnodes = sample.nnodes
    strength, wanted = np.zeros((nnodes, nnodes)), np.full(nnodes, _MOST_CANDIDATES)
    if nnodes > _MOST_CANDIDATES + 1:
        widths = np.array([v.width if v.categorical else min(v.width, 2) for v in sample.variables])
        starts = np.cumsum(widths) - widths
        lines = np.arange(widths.sum()) + np.repeat(sample.starts[:-1] - starts, widths)
        scatter = np.diag(np.full(len(lines), 0.01 * sample.nrows + len(lines)))
        for first in range(0, sample.nrows, 4096):
            part = sample.features[lines, first : first + 4096]
            scatter += part @ part.T
        precision = np.linalg.inv(scatter)
        gain = (
            sample.nrows / 2 * precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        )
        gain = np.add.reduceat(np.add.reduceat(gain, starts), starts, axis=1)
        strength = gain / chance_gain(np.outer(widths, widths), PENALTY)
        wanted = (2 * (strength > 1).sum(axis=0)).clip(_FEWEST_CANDIDATES, _MOST_CANDIDATES)
    barred = forbidden | np.eye(nnodes, dtype=bool)
    ranked = np.argsort(np.where(known, -np.inf, np.where(barred, np.inf, -strength)), 0, "stable")
    return [
        np.sort(own[: wanted[node]][~barred[own[: wanted[node]], node]])
        for node, own in enumerate(ranked.T)
    ]
