"""What a fit says beyond single pairs: loops, confounding, the equations, and notes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csgraph

from knockdag.changes import ChangeTest
from knockdag.learners.recorded.equations import Equations
from knockdag.learners.recorded.perturbations import perturbation_table, program_table
from knockdag.learners.recorded.posterior import Posterior
from knockdag.learners.recorded.verdicts import UnlistedPairs
from knockdag.results import Discovery, PairTable, Status
from knockdag.screen import Screen
from knockdag.support.labels import Node, listed
from knockdag.systems import LinearModel

_FEW_PAIRS, _CLEAR_BACKGROUND = 5, 1e-3
_MUCH_NOISIER = 4.0  # A node's run effect, over the usual variance of a mean.
_REFUTED = -4.0  # A log Bayes factor against an edge's slope being an effect.


def discovery_of(
    screen: Screen, test: ChangeTest, posterior: Posterior, table: PairTable, others: UnlistedPairs
) -> Discovery:
    nodes = tuple(posterior.means.index)
    directed = table.take(table.selected & (table.status != Status.UNDIRECTED))
    loop = csgraph.connected_components(directed.matrix(len(nodes)), connection="strong")[1]
    perturbations, programs = perturbation_table(posterior), program_table(posterior)
    moved = set(perturbations.target[perturbations.status.isin(["works", "disagrees"])])
    moved.update(nodes[source] for source in directed.source[directed.status == Status.DIRECT])
    confounded = _confounded(posterior, loop)
    return Discovery(
        method="learn",
        nodes=nodes,
        pairs=table,
        other_pairs=others,
        screen=screen,
        test=test,
        nexperiments=len(screen.regimes),
        feedback=_feedback(loop, nodes),
        confounded=frozenset(frozenset((nodes[a], nodes[b])) for a, b in confounded.tolist()),
        unmoved=frozenset(perturbations.target[perturbations.status != "off-target"]) - moved,
        notes=(*_notes(posterior, others, table), *posterior.means.shifts.notes),
        model=_model(posterior, table, loop),
        equations=Equations.of(posterior),
        effects=posterior.means.shifts.effects(),
        perturbations=perturbations,
        programs=programs,
    )


def _feedback(loop: np.ndarray, nodes: tuple[Node, ...]) -> tuple[frozenset[Node], ...]:
    groups = (np.flatnonzero(loop == label) for label in np.flatnonzero(np.bincount(loop) > 1))
    loops = (frozenset(nodes[node] for node in group) for group in groups)
    return tuple(sorted(loops, key=lambda group: (-len(group), sorted(map(str, group)))))


def _confounded(posterior: Posterior, loop: np.ndarray) -> np.ndarray:
    """The ends of the edges whose slopes the means refute, where nothing else accounts for that."""
    skeleton, pairs = posterior.skeleton, posterior.pairs
    along = pairs.find(skeleton.source, skeleton.target)
    against = pairs.find(skeleton.target, skeleton.source)
    chosen, given, slab = (
        np.append(x, 0) for x in (pairs.chosen, pairs.given_bayes, pairs.slab_bayes)
    )
    refuted = given[along] - np.where(chosen[along], slab[along], 0) < _REFUTED
    refuted &= (posterior.edges.real > 0.99) & (chosen[against] == 0)
    refuted &= posterior.confounding.cancelling < 1
    # Where effects are curved, that is reason enough for a slope to differ from an effect.
    refuted &= (chosen[along] == 0) | (posterior.lack_of_fit < 0.01)
    # The means of a node that no unit could compare with a control refute nothing.
    compared = np.asarray((~posterior.means.unread[:, ~posterior.means.is_control]).any(axis=1))
    refuted &= compared[skeleton.source] & compared[skeleton.target]
    # A loop joins its nodes and their parents by edges.
    on_loop = np.bincount(loop)[loop] > 1
    arcs = pairs.take(pairs.chosen & (pairs.source < len(loop)))
    near = on_loop.copy()
    near[arcs.source[on_loop[arcs.target]]] = True
    refuted &= ~(near[skeleton.source] & near[skeleton.target]) & (not skeleton.stopped_early)
    return np.column_stack([skeleton.source, skeleton.target])[refuted]


def _model(posterior: Posterior, table: PairTable, loop: np.ndarray) -> LinearModel:
    """The arcs that close no loop, with each undirected pair one way round."""
    means, shifts, nnodes = posterior.means, posterior.means.shifts, len(loop)
    rank = np.pad(posterior.skeleton.rank, (0, nnodes - means.nmeasured), constant_values=-1)
    arcs = table.take(table.selected & np.isfinite(table.effect))
    free = (arcs.status != Status.UNDIRECTED) & (loop[arcs.source] != loop[arcs.target])
    forward = rank[arcs.source] < rank[arcs.target]
    if (
        csgraph.connected_components(arcs.take(free | forward).matrix(nnodes), connection="strong")[
            0
        ]
        < nnodes
    ):
        free[:] = False
    arcs = arcs.take(free | forward)
    weights = arcs.matrix(nnodes).astype(float)
    weights = weights.tocoo()
    weights.data = arcs.effect[np.lexsort((arcs.target, arcs.source))]

    level, variance = np.zeros((2, nnodes))
    measured, logged = slice(means.nmeasured), shifts.is_count | shifts.is_logged
    level[measured] = np.nan_to_num(Equations.of(posterior).predict(None))
    level[measured] = np.where(logged, np.log(level[measured].clip(1e-100)), level[measured])
    # Given its causes alone, a node also has the variance that its edges without arcs took up.
    skeleton = posterior.skeleton
    bias = (
        skeleton.slopes * means.scale - weights.tocsr()[measured, measured] * means.scale[:, None]
    )
    variance[measured] = skeleton.noise * means.scale**2 + bias.power(2).T @ means.noise
    noise_sd = np.sqrt(variance * np.pad(means.varies_within, (0, nnodes - means.nmeasured)))
    return LinearModel(weights, level - level @ weights, noise_sd, tuple(means.index))


def _notes(posterior: Posterior, others: UnlistedPairs, table: PairTable) -> Iterator[str]:
    means, skeleton, nodes = posterior.means, posterior.skeleton, tuple(posterior.means.index)
    yield _evidence_note(posterior)
    if not skeleton.covered.all():
        yield (
            f"Correlation was examined among {skeleton.covered.sum():,} of the nodes, first of all "
            "those that moved. The changes alone decide the pairs of the others."
        )
    if len(skeleton.states):
        count = len(skeleton.states)
        yield f"Rows share {count} hidden state{'s' * (count > 1)}, such as depth or cell type."
    if (run_effect := float(np.median(posterior.run_effect))) > np.median(means.sampling):
        yield (
            f"Regimes differ by about {run_effect**0.5:.2g} standard deviations in ways that no "
            "arc explains, so smaller changes count for little."
        )
    noisy = posterior.run_effect > _MUCH_NOISIER * (run_effect + np.median(means.sampling))
    if len(responsive := np.flatnonzero(posterior.is_responsive & noisy)):
        names = listed(nodes[node] for node in responsive)
        yield f"Changes count for little in nodes that most targets move, as stress would: {names}."
    if posterior.lack_of_fit > 0.01 and posterior.pairs.chosen.any():
        yield "Effects do not look quite linear, so each effect is an average slope."
    if (posterior.likelihoods.background > _CLEAR_BACKGROUND * means.noise).any():
        yield "Perturbations move many nodes a little, so an arc had to stand out from that."
    left_out = np.asarray(table.probability)[~table.selected]
    if len(likely := left_out[left_out > 0.5]) > _FEW_PAIRS:
        yield (
            f"Another {len(likely):,} pairs are more likely arcs than not, and about "
            f"{likely.mean():.0%} of them are. A higher `alpha` admits the likeliest."
        )
    if count := len(np.unique(posterior.off_targets.source[posterior.off_targets.log_odds > 0])):
        yield f"{count:,} of the guides or regimes seem to hit another node; see `perturbations`."
    if count := program_table(posterior).program.nunique():
        yield f"Many perturbations share {count} response{'s' * (count > 1)}; see `programs`."
    if means.constant.any():
        names = listed(nodes[node] for node in np.flatnonzero(means.constant))
        yield f"Nothing can be said of arcs out of nodes that never vary: {names}."
    if others.crowded.any():
        names = listed(nodes[node] for node in np.flatnonzero(others.crowded))
        yield f"Other arcs are unresolved into nodes with too many parents to fit: {names}."
    if skeleton.stopped_early:
        yield (
            "The search for an order stopped at its limit of work, so some arcs may be wrong, and "
            "no pair is absent or confounded on the strength of correlation."
        )
    if not posterior.converged:
        yield "The sweeps ended before the fit had settled, so probabilities near 0.5 may be off."


def _evidence_note(posterior: Posterior) -> str:
    edges = posterior.edges
    if not posterior.means.has_interventions:
        return "Evidence: correlation only. It is assumed that no hidden cause acts on two nodes."
    if not posterior.skeleton.df:
        return "Evidence: the means of the regimes only, since too few rows can be correlated."
    note = "Evidence: correlation within regimes and changes between them"
    if not edges.nchecked:
        return f"{note}; no change was clear enough to check a correlation."
    if posterior.attenuation.is_likely and edges.arc_share > 0.5:
        return f"{note}. Slopes are smaller than effects, as measurement noise would have it."
    if edges.arc_share > 0.95 and posterior.is_exact[posterior.pairs.chosen].mean() > 0.9:
        return f"{note}, which agree."
    if posterior.is_exact[posterior.pairs.chosen].all() and edges.arc_share > 0.5:
        return f"{note}, which agree in the {edges.nchecked:,} that could be checked."
    return (
        f"{note}. They often disagree, as hidden causes, loops or measurement noise would have it: "
        f"going by the {edges.nchecked:,} that could be checked, about {edges.arc_share:.0%} of "
        "the correlated pairs are arcs."
    )
