"""A categorical node: a full table of chances, or effects that add on the log odds.

If the categories are grades, those effects all move the node along one scale. Each form is scored
by its marginal likelihood, with a prior whose width is estimated, and the best one is taken.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

from knockdag import _core
from knockdag.learners.recorded.mechanisms.family import (
    Fit,
    Parents,
    no_gain,
    on_likely_parents,
    residual_gains,
)
from knockdag.learners.recorded.mechanisms.graded import fit_graded, trends
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.variables import Variable

_CONCENTRATIONS = 2.0 ** np.arange(-3, 12)
_MOST_CELLS = 1 << 17
_INTERCEPT_VARIANCE = 25.0


class _Chances:
    def mean(self, parents: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def draw(self, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        below = self.mean(parents).cumsum(axis=0)[:-1]
        return (rng.random(parents.shape[1]) > below).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Table(_Chances):
    inputs: tuple[Variable, ...]
    cells: np.ndarray  # The combinations of parents that were seen, in rising order.
    chances: np.ndarray  # A line for each, and a last one for any other.

    def mean(self, parents: np.ndarray) -> np.ndarray:
        cells = _cells(self.inputs, parents)
        return self.chances[
            np.where(np.isin(cells, self.cells), np.searchsorted(self.cells, cells), -1)
        ].T


@dataclass(frozen=True, eq=False)
class Logit(_Chances):
    inputs: tuple[Variable, ...]
    weights: np.ndarray  # The intercept's line, then a line for each place of each parent.
    variances: np.ndarray  # Of the intercept's weights, then of each parent's.

    def mean(self, parents: np.ndarray) -> np.ndarray:
        nothing = np.zeros((parents.shape[1], self.weights.shape[1]), np.float32)
        return _core.logit_likelihood(_places(self.inputs, parents), nothing, self.weights)[1].T


noise_gain = no_gain


def refit(
    sample: Sample, node: int, parents: Parents, near: Fit | None = None, thorough: bool = False
) -> Fit:
    usual = sample.usual(node)
    inputs = tuple(sample.variables[parent] for parent in parents)
    codes = sample.codes[list(parents)].compress(usual, axis=1)
    seen = sample.codes[node][usual].astype(np.intp)
    ncategories = sample.variables[node].nplaces
    all_categories = all(variable.categorical for variable in inputs)
    case = examples = np.arange(len(seen))
    fits, cases = [], []
    if _fits_a_table(inputs):
        present, cell = _renumbered(_cells(inputs, codes))
        fits.append(_table(inputs, present, _counts(cell, seen, ncategories)))
        cases.append(cell)
        if all_categories:  # Rows with the same parents are one case.
            case, examples = cell, np.empty(len(present), np.intp)
            examples[cell] = np.arange(len(cell))
    if len(parents) > 1 or not all_categories or (parents and ncategories > 2):
        counts = _counts(case, seen, ncategories).astype(np.float32)
        places = _places(inputs, codes[:, examples])
        free = _logit(inputs, places, counts, _start(parents, inputs, near))
        logit = free[0]
        forms: list[_Form] = [free]
        own, along = sample.grades.get(node), trends(sample, parents)
        if graded := fit_graded(places, counts, logit.weights, own, along, _INTERCEPT_VARIANCE):
            forms.append((replace(logit, weights=graded.weights), *graded[1:]))
        fits, cases = fits + forms, cases + [case] * len(forms)
    best = int(np.argmax([fit[1] for fit in fits]))
    mechanism, score, chances, held_out = fits[best]
    likelihood = np.zeros(sample.nrows, np.float32)
    likelihood[usual] = held_out[cases[best], seen]
    residuals = np.zeros((sample.nrows, ncategories), np.float32)
    residuals[usual] = np.eye(ncategories, dtype=np.float32)[seen] - chances[cases[best]]
    return Fit(parents, mechanism, score, likelihood, residuals.T[1:])


first = on_likely_parents(refit)


def promise(sample: Sample, node: int, fit: Fit, others: Sequence[int]) -> np.ndarray:
    """A parent that acts only together with the others shows in a table, but not in residuals."""
    gains, usual = residual_gains(sample, node, fit, others), sample.usual(node)
    inputs = tuple(sample.variables[parent] for parent in fit.parents)
    if not inputs or not _fits_a_table(inputs):
        return gains
    cell = _cells(inputs, sample.codes[list(fit.parents)].compress(usual, axis=1))
    seen = sample.codes[node][usual].astype(np.intp)
    for place, other in enumerate(others):
        variable = sample.variables[other]
        if _fits_a_table((*inputs, variable)):
            added = _cells((variable,), sample.codes[other][None, usual])
            present, case = _renumbered(cell * variable.nplaces + added)
            table = _table(inputs, present, _counts(case, seen, sample.variables[node].nplaces))
            gains[place] = max(gains[place], table[1] - fit.score)
    return gains


def _fits_a_table(inputs: tuple[Variable, ...]) -> bool:
    return math.prod(variable.nplaces for variable in inputs) <= _MOST_CELLS


def _renumbered(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that occur, and each row's place among them."""
    present = np.bincount(cells) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[cells]


def _cells(inputs: tuple[Variable, ...], codes: np.ndarray) -> np.ndarray:
    cells = np.zeros(codes.shape[1], np.intp)
    for variable, line in zip(inputs, codes, strict=True):
        cells = cells * variable.nplaces + np.rint(variable.places(line)).astype(np.intp)
    return cells


def _counts(case: np.ndarray, seen: np.ndarray, ncategories: int) -> np.ndarray:
    size = (case.max(initial=-1) + 1) * ncategories
    return np.bincount(case * ncategories + seen, minlength=size).reshape(-1, ncategories)


# A mechanism, its score, and for each case its chances and their logs with the row left out.
_Form = tuple[Table | Logit, float, np.ndarray, np.ndarray]


def _table(inputs: tuple[Variable, ...], cells: np.ndarray, counts: np.ndarray) -> _Form:
    """Each line of chances has a Dirichlet prior about their average."""
    totals = counts.sum(axis=1, keepdims=True)
    base = (counts / np.sqrt(totals)).sum(axis=0) + 0.5
    base /= base.sum()
    priors = _CONCENTRATIONS[:, None]
    evidence = -_rising(priors, totals[:, 0])
    for share, column in zip(base, counts.T, strict=True):
        evidence += _rising(priors * share, column)
    best = evidence.argmax()
    prior = _CONCENTRATIONS[best]
    chances = (counts + prior * base) / (totals + prior)
    held_out = np.log(((counts - 1).clip(0) + prior * base) / (totals - 1 + prior))
    # The average was fitted too.
    score = evidence[best] - (len(base) - 1) / 2 * np.log1p(min(prior * len(counts), totals.sum()))
    return Table(inputs, cells, np.vstack([chances, base])), float(score), chances, held_out


def _rising(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each start, the sum over the counts of the log of its rising factorial."""
    sizes, times = np.unique(counts, return_counts=True)
    return (gammaln(starts + sizes) - gammaln(starts)) @ times


def _places(inputs: tuple[Variable, ...], codes: np.ndarray) -> np.ndarray:
    places, line = np.zeros((codes.shape[1], len(inputs) + 1), np.float32), 1
    for term, variable in enumerate(inputs):
        places[:, term + 1] = line + variable.places(codes[term])
        line += variable.nplaces
    return places


_Terms = dict[int, tuple[np.ndarray, float]]


def _start(parents: Parents, inputs: tuple[Variable, ...], near: Fit | None) -> _Terms:
    """The weights and variance of each term that a nearby fit has too."""
    if near is None or not isinstance(near.mechanism, Logit):
        return {}
    old = near.mechanism
    blocks = np.split(old.weights, np.cumsum([1, *(v.nplaces for v in old.inputs)]))
    term_of = {parent: term for term, parent in enumerate((-1, *parents))}
    terms = zip((-1, *near.parents), blocks, old.variances, strict=False)
    return {term_of[p]: (block, variance) for p, block, variance in terms if p in term_of}


def _logit(
    inputs: tuple[Variable, ...], places: np.ndarray, counts: np.ndarray, start: _Terms
) -> tuple[Logit, float, np.ndarray, np.ndarray]:
    """Laplace's approximation with a diagonal information, and MacKay's update of the priors."""
    ncategories, sizes = counts.shape[1], np.array([1, *(v.nplaces for v in inputs)])
    term = np.repeat(np.arange(len(sizes)), sizes)
    weights, variances = np.zeros((len(term), ncategories)), np.ones(len(sizes))
    variances[0] = _INTERCEPT_VARIANCE
    for known, (block, variance) in start.items():
        weights[term == known], variances[known] = block, variance
    # Adding a number to a whole line, or to all lines of a parent, changes nothing.
    free = max(ncategories - 1, 1) / ncategories
    share = (free * np.where(sizes > 1, 1 - 1 / sizes, 1))[term, None]
    information = _core.logit_likelihood(places, counts, weights)[2][1] / free
    for _ in range(4):
        prior = variances[term, None]
        weights = _mode(places, counts, weights, prior, information, term)
        likelihood, chances, (_, information) = _core.logit_likelihood(places, counts, weights)
        information = information / free
        ratio = prior * information
        determined = np.bincount(term, (share * ratio / (1 + ratio)).sum(axis=1))
        squares = np.bincount(term, (weights**2).sum(axis=1))
        old, variances = variances, (squares + 0.01) / (determined + 0.1)
        variances[0] = _INTERCEPT_VARIANCE
        if determined @ np.log(variances / old) ** 2 < 4:  # The score would gain less than 1.
            break
    score = likelihood - (weights**2 / prior).sum() / 2 - (share * np.log1p(ratio)).sum() / 2
    leverage = 1 / (information + 1 / prior)[1:]
    reach = sum(leverage[np.rint(line).astype(np.intp) - 1] for line in places.T[1:])
    # Without a row, the log odds of its own category would be lower by its leverage.
    spread = (reach * chances**2).sum(axis=1, keepdims=True) + reach * (1 - 2 * chances)
    held_out = np.log(chances + 1e-30) - spread
    return Logit(inputs, weights, variances), float(score), chances, held_out


def _mode(
    places: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    information: np.ndarray,
    term: np.ndarray,
) -> np.ndarray:
    unit = 1 / np.sqrt(information + 1 / prior)  # Steps are in standard errors.

    # A parent's weights average zero, or every one of them would vie with the intercept.
    member = (term == np.arange(1, term[-1] + 1)[:, None]).astype(float)
    shares = member / np.square(unit).sum(axis=1)
    shares /= shares.sum(axis=1, keepdims=True)

    def centred(scaled: np.ndarray) -> np.ndarray:
        free = scaled.reshape(unit.shape) * unit
        return free - member.T @ (shares @ free)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        tried = centred(scaled)
        likelihood, _, (gradient, _) = _core.logit_likelihood(places, counts, tried)
        slope = tried / prior - gradient
        slope -= shares.T @ (member @ slope)
        return (tried**2 / prior).sum() / 2 - likelihood, (slope * unit).ravel()

    limits = {"gtol": 0.15, "ftol": 0.1 / (counts.sum() + 1), "maxiter": 60}
    found = minimize(loss, (weights / unit).ravel(), jac=True, method="L-BFGS-B", options=limits)
    return centred(found.x)
