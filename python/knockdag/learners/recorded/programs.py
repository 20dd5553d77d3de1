"""Responses that many perturbations share. Each becomes a hidden node, with arcs of its own."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from knockdag.learners.recorded.posterior import Posterior

LEAST_TARGETS, LEAST_NODES = 8, 3
_SEEDS, _MOST_PROGRAMS = 4, 8
_CLEAR, _MOST_VOTE = 3.0, 8.0
_LOADING_Z, _AGREEMENT = 5.0, 0.8


def propose_programs(posterior: Posterior) -> np.ndarray:
    """Each new program's level in each unit: blocks of rank one in what the units do directly."""
    means = posterior.means
    if len(np.unique(means.own_node)) < LEAST_TARGETS:
        return np.zeros((0, means.nunits))
    z, node_error, unit_error = _direct_inputs(posterior)
    control_share = 1 - np.median(
        (means.sampling + np.median(posterior.run_effect)) / unit_error**2
    )
    levels: list[np.ndarray] = []
    for seed in _leading_directions(z.clip(-_CLEAR, _CLEAR)):
        block = _block(z, seed, control_share)
        if block is None or len(levels) + posterior.nprograms >= _MOST_PROGRAMS:
            continue
        loadings, scores = block
        active = np.abs(scores) * np.linalg.norm(loadings) > _CLEAR
        if len(np.unique(means.own_node[active[means.own_unit]])) >= LEAST_TARGETS:
            z[loadings != 0] -= np.outer(loadings[loadings != 0], scores)
            usual = np.median(np.abs(loadings * node_error)[loadings != 0]) / posterior.slab.size
            levels.append(scores * unit_error * usual * np.sign(scores.sum()))
    return np.array(levels).reshape(-1, means.nunits)


def _direct_inputs(posterior: Posterior) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What no well-known arc brings to each node in each unit: z-scores, and their two scales."""
    means, skeleton, pairs = posterior.means, posterior.skeleton, posterior.pairs
    nnodes, edge = posterior.nnodes, posterior.edge_of >= 0
    is_target = _shown_by_own_units(posterior)

    def arcs(kept: np.ndarray) -> sparse.csr_array:
        kept = kept & pairs.chosen
        ends = pairs.target[kept], pairs.source[kept]
        return sparse.csr_array((pairs.effect[kept], ends), (means.nmeasured, nnodes))

    passed = arcs(edge | is_target | (pairs.source >= len(means.index))) @ posterior.shift
    ends = means.own_node, means.own_unit
    own = sparse.csr_array((posterior.own_shift, ends), posterior.shift.shape)
    fitted = posterior.shift[: means.nmeasured] - passed + arcs(is_target & ~edge) @ own
    local, shared = skeleton.precision()
    states = (skeleton.states @ local - skeleton.states @ shared.T @ shared) @ posterior.residual
    loadings = skeleton.states @ skeleton.whitening
    weights = means.is_control / means.sampling
    node_error = np.sqrt(skeleton.noise)
    unit_error = np.sqrt(means.sampling + 1 / weights.sum() + np.median(posterior.run_effect))
    # Where slopes are effects, they alone are known well: other arcs may mimic a program. So may
    # any arc into a responsive node.
    mostly_exact = 2 * (posterior.is_exact & pairs.chosen).sum() > pairs.chosen.sum()
    by_slopes = (mostly_exact | posterior.is_responsive)[:, None]
    whitening = sparse.csr_array(skeleton.whitening.T)
    z = np.empty(means.shift.shape, np.float32)
    for nodes, left in posterior.innovations():
        by_fit = left + fitted[nodes].toarray()
        inputs = np.where(by_slopes[nodes], whitening[nodes] @ means.shift, by_fit)
        if len(states):
            inputs -= loadings[:, nodes].T @ states
        inputs -= (inputs @ weights / weights.sum())[:, None]
        z[nodes] = inputs / np.outer(node_error[nodes], unit_error)
    z[means.own_node[means.is_read], means.own_unit[means.is_read]] = 0
    z[:, means.is_control] = 0
    return z, node_error, unit_error


def _shown_by_own_units(posterior: Posterior) -> np.ndarray:
    """The pairs whose target moved as their effect says in the units that target their source."""
    means, pairs = posterior.means, posterior.pairs
    moved = posterior.own_shift
    ends = means.own_node, means.own_unit
    own = sparse.csr_array((moved / means.sampling[means.own_unit], ends), posterior.shift.shape)
    squares = np.bincount(means.own_node, moved**2 / means.sampling[means.own_unit], own.shape[0])
    arcs = np.flatnonzero(pairs.chosen)
    source, target = pairs.source[arcs], pairs.target[arcs]
    by_arc = own[source].tocoo()
    products = by_arc.data * means.shift[target[by_arc.row], by_arc.col]
    products = np.bincount(by_arc.row, products, len(arcs))
    ratio = np.zeros(len(pairs.source))
    ratio[arcs] = products / (squares[source] * pairs.effect[arcs] + 1e-100)
    return (ratio > 0.6) & (ratio < 1.7)


def _leading_directions(z: np.ndarray) -> np.ndarray:
    """The first right singular vectors, roughly."""
    basis = z[np.argsort(-np.einsum("ju,ju->j", z, z))[: 2 * _SEEDS]].T
    for _ in range(3):
        basis = np.linalg.qr(z.T @ (z @ basis))[0]
    return (np.linalg.svd(z @ basis, full_matrices=False)[2] @ basis.T)[:_SEEDS]


def _block(
    z: np.ndarray, scores: np.ndarray, control_share: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Loadings on the nodes that follow the scores in nearly all units, and the scores refitted."""
    active = np.abs(scores) > np.abs(scores).max() / 4
    for _ in range(3):
        signs = np.sign(scores[active])
        votes = z[:, active].clip(-_MOST_VOTE, _MOST_VOTE) * signs
        # All units share the error of the controls, which would otherwise pass for a program.
        error = np.sqrt((1 - control_share) * len(signs) + control_share * signs.sum() ** 2)
        least = np.maximum(_LOADING_Z * error, (2 * _AGREEMENT - 1) * np.abs(votes).sum(axis=1))
        follows = np.abs(votes.sum(axis=1)) > least
        if follows.sum() < LEAST_NODES:
            return None
        loadings = np.zeros(len(z))
        loadings[follows] = np.median(z[np.ix_(follows, active)] / scores[active], axis=1)
        if not loadings.any():
            return None
        scores = loadings[follows] @ z[follows] / (loadings @ loadings)
        active = np.abs(scores) * np.linalg.norm(loadings) > _CLEAR
    # One hub, or a few, can make many nodes agree on average. A program moves most of its nodes.
    seen = np.abs(z[np.ix_(follows, active)] - np.outer(loadings[follows], scores[active]))
    fits = seen < _CLEAR + np.abs(np.outer(loadings[follows], scores[active])) / 2
    return (loadings, scores) if active.any() and fits.mean() > _AGREEMENT else None
