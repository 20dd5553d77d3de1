"""The stages of the linear fit: the skeleton, the posterior, and what each tells the other."""

from __future__ import annotations

import numpy as np

from knockdag.learners.priors import Priors
from knockdag.learners.recorded.coverage import CoveredSearch
from knockdag.learners.recorded.fit import fit_posterior
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.order_search import Precedences
from knockdag.learners.recorded.posterior import Posterior, WeighedPairs
from knockdag.learners.recorded.programs import LEAST_TARGETS, propose_programs
from knockdag.learners.recorded.skeleton import Skeleton

_LEAST_DF = 10  # With fewer, the rows say nothing of how nodes vary together.
_MOST_COST, _CLEARLY_LESS = 1000.0, 0.95


def infer(means: Means, priors: Priors, threads: int) -> Posterior:
    has_rows = means.shifts.residual_df >= _LEAST_DF and means.shifts.residuals is not None
    search = CoveredSearch(means, priors, threads) if has_rows else None
    skeleton = search.skeleton if search else Skeleton.empty(means)

    def reorder(pairs: WeighedPairs) -> Skeleton | None:
        return search.reordered(_precedences(pairs, means)) if search else None

    posterior = fit_posterior(means, skeleton, priors, reorder=reorder)
    search = None  # Its tables are large.
    programs = propose_programs(posterior) if _has_room(posterior) else np.zeros(0)
    while len(programs):
        # Arcs that only stood in for a program may have spoiled the second order.
        trial = fit_posterior(means, skeleton, priors, programs)
        shared = trial.program_targets >= LEAST_TARGETS
        if shared.all() and _is_simpler(trial, posterior):
            posterior = trial
        del trial
        if shared.all():
            break
        programs = programs[shared]
    return posterior


def _has_room(plain: Posterior) -> bool:
    """Whether there is enough for programs to replace: arcs without edges, hits, or run effects."""
    arcs, nhits = plain.pairs.chosen, plain.off_targets.chosen.sum()
    sampling = np.median(plain.means.sampling)
    with_edges = np.count_nonzero(arcs & (plain.edge_of >= 0))
    return bool(
        with_edges < _CLEARLY_LESS * (arcs.sum() + nhits)
        or sampling < _CLEARLY_LESS * (sampling + plain.run_effect.mean())
    )


def _is_simpler(trial: Posterior, plain: Posterior) -> bool:
    """Whether programs replace more arcs than they have, or explain what was a run effect."""
    narcs = [fit.pairs.chosen.sum() + fit.off_targets.chosen.sum() for fit in (trial, plain)]
    sampling = np.median(plain.means.sampling)
    noise = [sampling + fit.run_effect.mean() for fit in (trial, plain)]
    return any(with_them < _CLEARLY_LESS * without for with_them, without in (narcs, noise))


def _precedences(pairs: WeighedPairs, means: Means) -> Precedences:
    """The source of an arc that the means show belongs before its target."""
    z2 = pairs.score**2 / pairs.information.clip(1e-100)
    shown = (pairs.log_odds > 2) & (z2 > 9) & (pairs.source < means.nmeasured)
    return Precedences(pairs.source[shown], pairs.target[shown], z2[shown].clip(max=_MOST_COST))
