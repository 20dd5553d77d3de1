"""When to repeat the control, on an apparatus that may vary between runs."""

from __future__ import annotations

import numpy as np

from knockdag.diagnostics.run_variation import CHECK_RUNS, ESTIMATE_RUNS, NOTICE_RUNS
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.rounds import Experiment, Round
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.screen import CONTROL

# The experiments between two controls while the runs agree, and once they are known not to.
_STEADY_GAP, _VARYING_GAP = 29, 4


def with_controls(planned: Round, cache: ContrastCache, verdicts: Verdicts) -> list[Experiment]:
    """The round, with controls spread through it so that they show any trend as well."""
    log, experiments, nsamples = cache.log, planned.experiments(), planned.nsamples
    if log is None:
        return experiments
    times, varies = log.times[log.reference], cache.screen.run_variance is not None
    if varies and len(times) < CHECK_RUNS:
        # The round was planned on tests whose errors are hardly known yet.
        return [(CONTROL, nsamples)] * (CHECK_RUNS - len(times))
    if varies:
        # More rows in one run would share its offset, so each part is a run of its own.
        parts = [
            (part, regime) for regime, nrows in experiments for part in range(nrows // nsamples)
        ]
        experiments = [(regime, nsamples) for _, regime in sorted(parts, key=lambda part: part[0])]
    wanted = ESTIMATE_RUNS if varies else CHECK_RUNS if _in_doubt(cache, verdicts) else NOTICE_RUNS
    since = len(log.runs) - 1 - times[-1] + len(experiments)
    count = max(wanted - len(times), since // (_VARYING_GAP if varies else _STEADY_GAP))
    for place in np.linspace(len(experiments), 0, count, endpoint=False, dtype=int):
        experiments.insert(place, (CONTROL, nsamples))
    return experiments


def _in_doubt(cache: ContrastCache, verdicts: Verdicts) -> bool:
    """Whether anything was found that a little variation between runs could have caused."""
    found = verdicts.are(Finding.DIRECT, Finding.DOUBTFUL, Finding.FAINT, Finding.CONTRADICTED)
    strength = cache.core.responses(verdicts.contrast[found], verdicts.target[found])[0]
    loops = np.bincount(verdicts.component).max() > 1
    return bool(loops or (strength < 2 * cache.thresholds.arc).any())
