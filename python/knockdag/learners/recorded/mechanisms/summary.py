"""The result of `learn`, where some nodes have left the linear model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from knockdag.changes import ChangeTest
from knockdag.learners.recorded.mechanisms.levels import with_histograms
from knockdag.learners.recorded.mechanisms.rows import has_siblings
from knockdag.learners.recorded.mechanisms.stage import Nonlinear
from knockdag.learners.recorded.posterior import Posterior
from knockdag.learners.recorded.summary import discovery_of
from knockdag.learners.recorded.verdicts import UnlistedPairs
from knockdag.results import Discovery, PairTable
from knockdag.results.pairs import OtherPairs
from knockdag.screen import Screen


def discovery_with_mechanisms(
    screen: Screen,
    test: ChangeTest,
    posterior: Posterior,
    fitted: Nonlinear,
    linear_others: UnlistedPairs,
    table: PairTable,
    others: OtherPairs,
) -> Discovery:
    """At those nodes, a line's hidden causes, off-targets and programs may be its lack of fit."""
    taken, hits, pairs = fitted.taken, posterior.off_targets, posterior.pairs
    in_doubt = taken[hits.target] & ~has_siblings(posterior.means.shifts)[hits.source]
    from_program = (pairs.source >= len(taken)) & taken[pairs.target]
    posterior = replace(
        posterior,
        off_targets=hits.take(~in_doubt),
        pairs=pairs._replace(log_odds=np.where(from_program, -np.inf, pairs.log_odds)),
    )
    found = discovery_of(screen, test, posterior, table, linear_others)
    names = {node for node, is_taken in zip(found.nodes, taken, strict=True) if is_taken}
    shared = {frozenset(found.nodes[n] for n in pair) for pair in fitted.graph.confounded.tolist()}
    mostly = 2 * len(names) > len(screen.nodes)
    perturbations = with_histograms(found.perturbations, posterior)
    return replace(
        found,
        perturbations=perturbations,
        unmoved=found.unmoved - set(perturbations.target[perturbations.status == "works"]),
        other_pairs=others,
        confounded=frozenset(pair for pair in found.confounded if not pair & names) | shared,
        notes=(*fitted.notes, *(posterior.means.shifts.notes if mostly else found.notes)),
        model=None if screen.categories else found.model,
        equations=None,
        mechanisms=fitted.mechanisms,
    )
