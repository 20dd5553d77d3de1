"""What a fit says beyond single pairs: loops, confounding, the equations, and notes."""

from __future__ import annotations

import numpy as np

from knockdag.learners.recorded.candidates import Candidates
from knockdag.learners.recorded.fit import Role
from knockdag.learners.recorded.verdicts import Verdicts
from knockdag.results import Discovery
from knockdag.support.labels import Node, listed
from knockdag.systems import LinearModel


def discovery_of(verdicts: Verdicts) -> Discovery:
    shifts = verdicts.shifts
    nodes = tuple(shifts.index)
    feedback = _loops(verdicts.arcs, nodes)
    return Discovery(
        method="learn",
        nodes=nodes,
        pairs=verdicts.table(),
        other_pairs=verdicts.other_pairs(),
        screen=shifts.screen,
        nexperiments=len(shifts.regimes),
        feedback=feedback,
        confounded=_confounded(verdicts, nodes),
        unmoved=frozenset(nodes[node] for node in np.flatnonzero(verdicts.unmoved)),
        notes=tuple(_notes(verdicts, nodes, bool(feedback))),
        model=_model(verdicts, nodes),
    )


def _loops(arcs: Candidates, nodes: tuple[Node, ...]) -> tuple[frozenset[Node], ...]:
    labels = arcs.loops()
    groups = (np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1))
    loops = (frozenset(nodes[node] for node in group) for group in groups)
    return tuple(sorted(loops, key=lambda loop: (-len(loop), sorted(map(str, loop)))))


def _confounded(verdicts: Verdicts, nodes: tuple[Node, ...]) -> frozenset[frozenset[Node]]:
    equations = verdicts.equations
    # Where effects are curved, that is reason enough for a slope to differ from an effect.
    biased = (equations.fit.roles == Role.BIASED_CAUSE) & (equations.means.misfit.curvature == 0)
    pairs = verdicts.candidates[verdicts.refuted | biased]
    # Adjusting for a confounded node also links the target to that node's parents.
    pairs = pairs[pairs.entries(verdicts.arcs.matrix() @ pairs.matrix()) == 0]
    ends = zip(pairs.source.tolist(), pairs.target.tolist(), strict=True)
    return frozenset(frozenset((nodes[source], nodes[target])) for source, target in ends)


def _model(verdicts: Verdicts, nodes: tuple[Node, ...]) -> LinearModel:
    equations, shifts, candidates = verdicts.equations, verdicts.shifts, verdicts.candidates
    units, measured = verdicts.units, slice(shifts.nmeasured)
    forward = equations.rank[candidates.source] < equations.rank[candidates.target]
    loop = verdicts.arcs.loops()
    kept = verdicts.selected & (forward | (loop[candidates.source] != loop[candidates.target]))
    arcs, effect = candidates[kept], equations.fit.effect[kept]
    weights = arcs.matrix(effect * (units[arcs.target] / units[arcs.source]))

    moments, control = shifts.screen.moments(), shifts.regime_of_group == 0
    counts = np.ones((1, 1)) if shifts.screen.exact else moments.count[control]
    means, noise_sd = np.zeros((2, len(nodes)))
    means[measured] = (moments.mean[control] * (counts / counts.sum(axis=0).clip(1))).sum(axis=0)
    intercepts = means - means @ weights
    # The other regimes make the intercepts more precise than the control alone could.
    unexplained = shifts.shift[measured] - (arcs.matrix(effect).T @ shifts.shift)[measured]
    intercepts[measured] += np.einsum("jg,jg->j", equations.means.shares, unexplained) * shifts.unit
    if not shifts.screen.exact:
        # Given its causes alone, a node also has the variance that its biased slopes took up.
        links = equations.links
        hidden = links.variance_of(links.arcs.carried(equations.fit.bias, candidates))
        noise_sd[measured] = np.sqrt(equations.fit.noise + hidden) * shifts.unit * ~shifts.constant
    return LinearModel(weights, intercepts, noise_sd, nodes)


def _notes(verdicts: Verdicts, nodes: tuple[Node, ...], has_loops: bool) -> list[str]:
    equations, shifts = verdicts.equations, verdicts.shifts
    notes = [_evidence_note(verdicts)]
    drift, curvature = equations.means.misfit
    if drift * np.median(shifts.sizes) > 1:
        notes.append(
            f"Regimes differ by about {drift**0.5:.2g} standard deviations in "
            "ways that no arc explains, so smaller changes were not trusted."
        )
    if curvature > 0.01:
        notes.append("Effects do not look linear, so each effect is an average slope.")
    if (mixed := verdicts.problem.scatter.mixed).any():
        regimes = listed(
            shifts.regimes[place] for place in np.unique(shifts.regime_of_group[mixed])
        )
        notes.append(
            f"The rows of {regimes} vary as if conditions were mixed, so only their means were "
            "used. If they are different interventions, tell them apart with setting=."
        )
    if shifts.constant.any():
        names = listed(nodes[node] for node in np.flatnonzero(shifts.constant))
        notes.append(f"Nothing can be said of arcs out of nodes that never vary: {names}.")
    if equations.due_to_depth.any():
        notes.append(
            "The values are counts whose rows differ in depth, so a pair that covaries no more "
            "than depth explains is an arc only if the regimes show it."
        )
    if equations.crowded.any():
        names = listed(nodes[node] for node in np.flatnonzero(equations.crowded))
        notes.append(f"Other arcs are unresolved into nodes with too many parents to fit: {names}.")
    if verdicts.undirected.any():
        notes.append("The fitted model gives each undirected pair one of its possible directions.")
    if has_loops:
        notes.append("The fitted model leaves out the arcs that close loops.")
    return notes


def _evidence_note(verdicts: Verdicts) -> str:
    if verdicts.change_odds is not None:
        return (
            "Evidence: changes only. Without replicates, and with noise that does not follow the "
            "arcs, each arc is only more likely than not; rank them by score."
        )
    if not verdicts.problem.scatter.has_rows:
        return "Evidence: the means of the regimes only, since no regime has rows to correlate."
    if len(verdicts.shifts.regimes) == 1:
        return "Evidence: correlation only. With no intervention, hidden causes cannot be detected."
    equations = verdicts.equations
    agreed = np.count_nonzero((equations.fit.roles == Role.CAUSE) & (equations.refutation < -1))
    doubted = np.count_nonzero(verdicts.refuted | (equations.fit.roles == Role.BIASED_CAUSE))
    note = "Evidence: correlation within regimes and changes between them"
    if not agreed + doubted:
        return f"{note}; no change was clear enough to check a correlation."
    if doubted <= 0.02 * agreed:
        return f"{note}, which agree."
    return (
        f"{note}. They disagree on {doubted:,} of the {agreed + doubted:,} links that could be "
        "checked, as hidden causes or measurement noise would have it; there the changes decide."
    )
