"""Categories that are grades: the stereotype logit (Anderson, 1984).

The log odds of category k are a_k + s_k * (the sum of the parents' effects). The scores s are
fitted, so the order of the grades comes from the data, and their names do not matter. A parent's
effects are a trend along its own grades, plus departures from it; the size of each is estimated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from knockdag.learners.recorded.mechanisms.family import Parents
from knockdag.learners.recorded.mechanisms.paths import children_of
from knockdag.learners.recorded.mechanisms.sample import Sample

_ONE_SCALE = 0.6  # The share of a node's associations that one scale must hold, to be tried.
_MOST_STEPS = 10
_RIGID = 1e7  # The precision that holds the scores' length, or they would trade it with effects.


class Graded(NamedTuple):
    weights: np.ndarray  # As those of the free logit.
    score: float
    chances: np.ndarray
    held_out: np.ndarray  # The log of each chance, with a row of that category left out.


def with_grades(sample: Sample, graph: Sequence[Parents]) -> Sample:
    """Categories get the scores that their neighbours predict best, if one scale is enough."""
    grades = {}
    for node, children in enumerate(children_of(graph)):
        variable, neighbours = sample.variables[node], [*graph[node], *children]
        if len(variable.levels) > 2 and neighbours:
            across = np.hstack([sample.block(node) @ sample.block(n).T for n in neighbours])
            axes, strengths, _ = np.linalg.svd(across / np.sqrt(sample.nrows), full_matrices=False)
            squares = strengths**2  # Chi-squares, which count beyond their degrees of freedom.
            if squares[0] - sum(across.shape) > _ONE_SCALE * (squares.sum() - across.size):
                grades[node] = axes[:, 0] @ variable.features(np.arange(variable.nplaces))
    return replace(sample, grades=grades)


def trends(sample: Sample, parents: Parents) -> list[np.ndarray]:
    """For each parent a column of scores, one for each of its places; or no column."""
    found = []
    for parent in parents:
        variable = sample.variables[parent]
        scores = sample.grades.get(parent, variable.knots)
        found.append(scores[:, None] if len(scores) > 2 else np.empty((variable.nplaces, 0)))
    return found


def fit_graded(
    places: np.ndarray,
    counts: np.ndarray,
    free: np.ndarray,
    scores: np.ndarray | None,
    trends: Sequence[np.ndarray],
    variance: float,
) -> Graded | None:
    """`free` are the weights of the multinomial logit, with a line for each place of each parent.

    `scores` are the node's grades, if it has any yet, and `variance` is that of the intercepts'
    prior. Newton's steps take the effects and the grades in turn; the score is Laplace's.
    """
    ncategories, sizes = counts.shape[1], counts.sum(axis=1, dtype=float)
    if ncategories < 3 or not sizes.any():
        return None
    shares = (counts.sum(axis=0) + 0.5) / (sizes.sum() + ncategories / 2)
    centred = free[1:] - (free[1:] @ shares)[:, None]
    if scores is None:
        _, strengths, axes = np.linalg.svd(centred * np.sqrt(shares), full_matrices=False)
        if strengths[0] ** 2 <= _ONE_SCALE * strengths @ strengths:
            return None
        scores = axes[0] / np.sqrt(shares)
    # The effects of the places are `basis` times the departures and then the slopes of the trends.
    along = block_diag(*trends)
    basis = np.hstack([np.eye(len(along)), along])
    lengths = [*map(len, trends), *[1] * along.shape[1]]
    term = np.repeat(range(len(lengths)), lengths)
    design, counts = _design(places[:, 1:] - 1, len(along)) @ basis, counts.T
    effects, grades = centred @ (shares * scores), np.array([free[0], scores])
    slopes = effects @ along / np.square(along).sum(axis=0)
    effects = np.append(effects - along @ slopes, slopes)
    variances = (np.bincount(term, effects**2) + 0.01) / np.bincount(term)
    centre = sizes @ design / sizes.sum()
    grades[0] += centre @ effects * grades[1]
    design -= centre  # Or every effect would vie with the intercepts.

    for _ in range(_MOST_STEPS):
        chances = np.exp(_logs(grades, design @ effects))
        mean = grades[1] @ chances
        spread = sizes * (grades[1] ** 2 @ chances - mean**2)
        covariance = np.linalg.inv((design.T * spread) @ design + np.diag(1 / variances[term]))
        slope = (grades[1] @ counts - sizes * mean) @ design - effects / variances[term]
        step = covariance @ slope
        effects = effects + _short(step, 2 / np.ptp(grades[1]))
        determined = np.bincount(term, 1 - covariance.diagonal() / variances[term])
        used, variances = variances, (np.bincount(term, effects**2) + 0.01) / (determined + 0.1)

        prior = np.diag(np.repeat([1 / variance, 1.0], ncategories))
        stretch = np.append(np.zeros(ncategories), shares * grades[1])
        prior += _RIGID * np.outer(stretch, stretch)
        pull, information = _derivatives(grades, design @ effects, counts)
        pull[:ncategories] -= grades[0] / variance
        turn = np.linalg.solve(information + prior, pull)
        grades += _short(turn, 1).reshape(2, -1)
        grades[1] -= shares @ grades[1]
        grades[1] /= np.sqrt(shares @ grades[1] ** 2)
        if step @ slope + turn @ pull < 0.5 and determined @ np.log(variances / used) ** 2 < 2:
            break
    logs = _logs(grades, design @ effects)
    penalty = effects**2 @ (1 / used[term]) + grades[0] @ grades[0] / variance + ncategories - 2
    penalty += np.log(used[term]).sum() - np.linalg.slogdet(covariance)[1]
    penalty += np.linalg.slogdet(information + prior)[1] - np.linalg.slogdet(prior)[1]
    chances = np.exp(logs)
    leverage = np.einsum("ij,ij->i", design @ covariance, design)
    held_out = logs - leverage * (grades[1][:, None] - grades[1] @ chances) ** 2
    intercepts = grades[0] - centre @ effects * grades[1]
    weights = np.vstack([intercepts, np.outer(basis @ effects, grades[1])])
    return Graded(weights, float((counts * logs).sum() - penalty / 2), chances.T, held_out.T)


def _logs(grades: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Of the chances, with a line for each category."""
    odds = grades[0][:, None] + np.outer(grades[1], sums)
    odds -= odds.max(axis=0)
    return odds - np.log(np.exp(odds).sum(axis=0))


def _derivatives(
    grades: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the information of the intercepts and then the scores."""
    chances, sizes = np.exp(_logs(grades, sums)), counts.sum(axis=0)
    expected, terms = chances * sizes, np.array([np.ones(len(sums)), sums])
    own = np.block([[np.diag(expected @ (a * b)) for b in terms] for a in terms])
    lines = np.vstack([chances, chances * sums])
    return (terms @ (counts - expected).T).ravel(), own - (lines * sizes) @ lines.T


def _short(step: np.ndarray, most: float) -> np.ndarray:
    """Far from the fit, a whole step overshoots."""
    return step / max(np.abs(step).max() / most, 1)


def _design(places: np.ndarray, nlines: int) -> np.ndarray:
    """A place between two lines is shared between them."""
    design, lines = np.zeros((len(places), nlines + 1)), places.astype(np.intp)
    np.put_along_axis(design, lines + 1, places - lines, axis=1)
    np.put_along_axis(design, lines, 1 - (places - lines), axis=1)
    return design[:, :-1]
