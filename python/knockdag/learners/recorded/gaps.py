"""Shifts that were not recorded, such as a target's own level in its knockout.

Left at 0, they would say that a node stood still while its children moved.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from knockdag.learners.recorded.equations import Equations
from knockdag.learners.recorded.misfit import Misfit
from knockdag.learners.recorded.ordering import OrderSearch
from knockdag.learners.recorded.problem import Problem

_ROUNDS = 2
_AMPLE_DF = 10
_NEGLIGIBLE = 1e-6


def with_gaps_filled(problem: Problem) -> Problem:
    """Alternates between fitting the equations and solving them for the missing shifts."""
    if not problem.shifts.gaps.any():
        return problem
    for number in range(_ROUNDS):
        shifts = problem.shifts
        weights = shifts.sizes
        if not number and np.median(problem.scatter.df) >= _AMPLE_DF:
            # The rows can give a first graph without the means that have gaps.
            whole = ~shifts.gaps.any(axis=0)
            shifts, weights = shifts.keeping(whole), weights * np.where(whole, 1, _NEGLIGIBLE)
        trial = replace(problem, shifts=shifts)
        equations = Equations(trial, OrderSearch(trial, weights, Misfit()).run(), Misfit())
        problem = replace(problem, shifts=problem.shifts.filled(_solved(problem, equations)))
    return problem


def _solved(problem: Problem, equations: Equations) -> np.ndarray:
    """The shifts, with each gap at the value that best fits its own equation and its children's."""
    shifts, fit = problem.shifts, equations.fit
    shift, free = shifts.shift.copy(), ~shifts.targeted[: shifts.nmeasured]
    terms = sparse.eye_array(shifts.nmeasured, shifts.nnodes) - fit.equations(
        fit.effect * fit.selected
    )
    residuals = terms @ shift
    rows = shifts.counts * (free & (abs(terms[:, : shifts.nmeasured]) @ shifts.gaps == 0))
    residuals -= ((residuals * rows).sum(axis=1) / rows.sum(axis=1).clip(1))[:, None]
    terms, noise = terms.tocsc(), fit.noise.clip(_NEGLIGIBLE)
    for regime in np.flatnonzero(shifts.gaps.any(axis=0)):
        nodes = np.flatnonzero(shifts.gaps[:, regime])
        weighted = terms[:, nodes].T @ sparse.diags_array(free[:, regime] / noise)
        normal = weighted @ terms[:, nodes] + _NEGLIGIBLE * sparse.eye_array(len(nodes))
        shift[nodes, regime] -= linalg.spsolve(normal.tocsc(), weighted @ residuals[:, regime])
    return shift
