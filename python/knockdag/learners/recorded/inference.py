"""The stages of the linear fit: the skeleton, the posterior, and what each tells the other."""

from __future__ import annotations

from knockdag.learners.priors import Priors
from knockdag.learners.recorded.coverage import CoveredSearch
from knockdag.learners.recorded.fit import fit_posterior
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.posterior import Posterior
from knockdag.learners.recorded.programs import LEAST_TARGETS, propose_programs
from knockdag.learners.recorded.skeleton import Precedences, Skeleton

_LEAST_DF = 10  # With fewer, the rows say nothing of how nodes vary together.
_MOST_COST = 1000.0


def infer(means: Means, priors: Priors, threads: int) -> Posterior:
    has_rows = means.shifts.residual_df >= _LEAST_DF and means.shifts.residuals is not None
    search = CoveredSearch(means, priors, threads) if has_rows else None
    skeleton = search.skeleton if search else Skeleton.empty(means)
    posterior = fit_posterior(means, skeleton, priors)
    programs = propose_programs(posterior)
    while len(programs):
        trial = fit_posterior(means, skeleton, priors, programs)
        shared = trial.program_targets >= LEAST_TARGETS
        posterior = trial if shared.all() else posterior
        del trial
        if shared.all():
            break
        programs = programs[shared]
    if search and (reordered := search.reordered(_precedences(posterior))):
        del posterior  # Its tables are large.
        return fit_posterior(means, reordered, priors, programs)
    return posterior


def _precedences(posterior: Posterior) -> Precedences:
    """The source of an arc that the means show belongs before its target."""
    pairs = posterior.pairs
    z2 = pairs.score**2 / pairs.information.clip(1e-100)
    shown = (pairs.log_odds > 2) & (z2 > 9) & (pairs.source < posterior.means.nmeasured)
    return Precedences(pairs.source[shown], pairs.target[shown], z2[shown].clip(max=_MOST_COST))
