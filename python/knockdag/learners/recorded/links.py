"""Links: the pairs that stay correlated given the target's other links."""

from __future__ import annotations

import numpy as np

from knockdag.learners.recorded.candidates import Candidates
from knockdag.learners.recorded.fit import BetweenEvidence, Fit, Role, WithinEvidence, fit_equations
from knockdag.learners.recorded.ordering import Ordering
from knockdag.learners.recorded.problem import Problem
from knockdag.learners.recorded.robustness import design_effects
from knockdag.learners.recorded.shifts import CLEAR

_USUAL_BIAS = 0.4  # In residual standard deviations for one of the source.


class Links:
    """The order search's arcs; `measure` drops those that the rows contradict."""

    def __init__(self, problem: Problem, ordering: Ordering) -> None:
        self._problem, self._ordering = problem, ordering
        self.arcs = ordering.neighbours[ordering.neighbours.source < problem.shifts.nmeasured]
        self.within = WithinEvidence(self.arcs, *self._scatter(self.arcs), np.ones(len(self.arcs)))

    def measure(self, between: BetweenEvidence) -> Fit:
        """Find the slopes. Returns the fit that takes every link for a cause."""
        problem, (arcs, blocks, df, _) = self._problem, self.within
        prices = np.tile([np.inf, 0, np.inf, np.inf], (len(arcs), 1))
        as_causes = arcs, prices, np.full(len(arcs), Role.CAUSE, dtype=np.uint8)
        both = fit_equations(problem, self.within, between, *as_causes)

        whole_df = problem.losses(df)[:, 0]
        few_rows = between._replace(weights=between.weights * (df < whole_df / 2)[:, None])
        rows = fit_equations(problem, self.within, few_rows, *as_causes)
        slope, doubt = rows.effect, CLEAR * rows.stderr
        kept = (np.abs(slope) > doubt) | (np.abs(slope - both.effect) < doubt)
        self.arcs = arcs[kept]
        bias_scale = (slope**2 / both.noise[arcs.target] + _USUAL_BIAS**2)[kept]
        self.within = WithinEvidence(self.arcs, self.arcs.blocks_from(blocks, arcs), df, bias_scale)
        self.correlation = (slope / np.sqrt(slope**2 + rows.stderr**2 * whole_df[arcs.target]))[
            kept
        ]
        self.slope = slope[kept]
        self._describe(self.slope)
        return both

    def _scatter(self, arcs: Candidates) -> tuple[np.ndarray, np.ndarray]:
        scatter = self._problem.scatter
        filled = arcs.blocks_from(self._ordering.within, self._ordering.neighbours)
        if not scatter.has_gaps:
            return filled, scatter.df
        # Filled gaps act as measurement noise, so whole rows are better where enough are left.
        whole, nrows = scatter.complete(arcs)
        df = nrows * scatter.df / scatter.nrows.clip(1)
        enough = df >= 0.05 * scatter.df + 5 * arcs.sides
        return np.where(enough[arcs.cells()[0]], whole, filled), np.where(enough, df, scatter.df)

    def _describe(self, slope: np.ndarray) -> None:
        """What tells false links from true: they are weak, close triangles, and cancel in them."""
        arcs, graph, slopes = self.arcs, self.arcs.matrix(), self.arcs.matrix(slope)
        strength = np.log(np.abs(self.correlation).clip(0.01, 1) / 0.25)
        shortcut, siblings = arcs.entries(graph @ graph) > 0, arcs.entries(graph.T @ graph) > 0
        # A link that stands for its source's noise comes with links that cancel its parents.
        echo = np.abs(slope + arcs.entries(slopes @ slopes)) < np.abs(slope) / 3
        nparents = np.bincount(arcs.target, minlength=len(arcs.rank))[arcs.source]
        echoed = arcs.entries(graph.T @ arcs.matrix(echo * 1.0)) / nparents.clip(1)
        self.in_triangle = shortcut | siblings
        self.features = np.column_stack(
            [np.ones(len(arcs)), strength, shortcut, siblings, echo, echoed]
        )

    def design_effects(self) -> np.ndarray:
        filled = self.arcs.blocks_from(self._ordering.within, self._ordering.neighbours)
        return design_effects(self._problem, self.arcs, filled)

    def variance_of(self, coefficients: np.ndarray) -> np.ndarray:
        """For each target, the variance within regimes of this sum of its links' sources."""
        target, row, column = self.arcs.cells()
        values, first = self.arcs.per_row(np.zeros(self.arcs.nmeasured), coefficients)
        terms = self.within.blocks * values[first[target] + row] * values[first[target] + column]
        return np.bincount(target, terms).clip(0) / self.within.df.clip(1)
