"""The evidence on pairs that no equation considered, worked out on request."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from knockdag.learners.recorded.candidates import Candidates
from knockdag.learners.recorded.columns import Evidence, pair_table
from knockdag.results import PairTable, Status

# A pair is absent only if an effect of this size would have been found, in standard deviations.
NOTABLE = 0.5


@dataclass(frozen=True, eq=False)
class UnfittedPairs:
    """Tests each source as one more term of its target's equation. All is standardised."""

    rank: np.ndarray
    terms: Candidates  # Of the equations.
    within: np.ndarray
    signal: sparse.csr_array
    weights: np.ndarray
    residuals: np.ndarray
    noise: np.ndarray
    skewness: np.ndarray
    nrows: float
    units: np.ndarray
    spread: np.ndarray  # Within regimes, which a strong intervention does not inflate.
    inert: np.ndarray  # The nodes that never vary of their own accord, so cannot be tested.
    placed: np.ndarray  # The nodes whose own regressions could tell where in the order they go.
    crowded: np.ndarray
    spread_changes: Candidates
    forbidden: Candidates
    price: float
    change_odds: np.ndarray | None

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        measured = target < len(self.noise)
        estimates = np.full((3, len(source)), np.nan)
        order = np.flatnonzero(measured)[np.argsort(target[measured], kind="stable")]
        nodes, starts = np.unique(target[order], return_index=True)
        powers = self.signal.power(2), self.signal.power(3)
        for node, places in zip(nodes.tolist(), np.split(order, starts[1:]), strict=False):
            estimates[:, places] = self._tests(node, *powers)[:, source[places]]
        effect, stderr, skewness = estimates
        normal = _normalised(effect / stderr, skewness)

        earlier = self.rank[source] < self.rank[target]
        reach = np.maximum(stderr * np.sqrt(self.price), np.abs(effect) + 2 * stderr)
        powerful = reach * self.spread[source] < NOTABLE * self.spread[target]
        evidence = np.where(~earlier & self.placed[source], Evidence.ORDER, Evidence.NO_POWER)
        evidence[powerful] = Evidence.NO_EFFECT
        z = np.nan_to_num(normal)
        evidence[z**2 > 2 * self.price] = Evidence.UNEXPLAINED
        evidence[self.inert[source]] = Evidence.NO_POWER
        evidence[self.crowded[target]] = Evidence.CROWDED
        evidence[self.spread_changes.find(source, target) >= 0] = Evidence.SPREAD
        evidence[self.forbidden.find(source, target) >= 0] = Evidence.FORBIDDEN
        evidence[~measured] = Evidence.UNMEASURED
        absent = np.isin(evidence, [Evidence.NO_EFFECT, Evidence.ORDER, Evidence.FORBIDDEN])
        log_odds = np.minimum(z**2 - self.price, 0) / 2 - 1 / (1 + z**2)
        if self.change_odds is not None:
            odds = self.change_odds[source, target * measured]
            log_odds = np.where(np.isnan(odds), log_odds, np.minimum(odds, 0))
        log_odds[np.isin(evidence, [Evidence.FORBIDDEN, Evidence.UNMEASURED])] = -np.inf
        return pair_table(
            (source, target),
            self.units,
            selected=np.zeros(len(source), dtype=bool),
            status=np.where(absent, Status.ABSENT, Status.UNRESOLVED),
            estimates=(effect, stderr),
            z=normal,
            log_odds=log_odds,
            evidence=evidence,
        )

    def _tests(self, node: int, squares: sparse.csr_array, cubes: sparse.csr_array) -> np.ndarray:
        """The effect of each node on this one, with its standard error and skewness."""
        offsets, sources = self.terms.lists
        terms, weights = sources[offsets[node] : offsets[node + 1]], self.weights[node]
        columns = np.vstack([self.signal[terms].toarray(), self.residuals[node]])
        share = weights / max(weights.sum(), 1e-300)
        columns -= (columns @ share)[:, None]
        cross = self.signal @ (columns * weights).T
        left = squares @ weights - (self.signal @ weights) * (self.signal @ share)
        whole, shared, cross = left.copy(), cross[:, -1], cross[:, :-1]

        # Rows speak only of earlier nodes: a later one is correlated because it is an effect.
        earlier = self.rank < self.rank[node]
        rows = self.within[terms] * earlier * earlier[terms, None]
        slopes = np.linalg.pinv(rows[:, terms], hermitian=True) @ self.within[terms, node]
        shared += self.within[node] * earlier - slopes @ rows
        whole += self.within.diagonal() * earlier
        cross += rows.T
        inverse = np.linalg.pinv(cross[terms], hermitian=True)
        left = whole - np.einsum("is,is->i", cross @ inverse, cross)
        left[left <= 1e-9 * whole + 1e-100] = np.nan
        third = (self.within.diagonal() * earlier) ** 1.5 * self.skewness / np.sqrt(self.nrows)
        skewness = self.skewness[node] * (third + cubes @ weights) / whole.clip(1e-100) ** 1.5
        return np.array([shared / left, np.sqrt(self.noise[node] / left), skewness])


def _normalised(z: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """Pulls in the long tail of a skewed statistic, as Wilson and Hilferty did a gamma's."""
    towards = np.maximum(skewness * np.sign(z), 1e-6)
    size = 6 / towards * (np.cbrt(1 + towards * np.abs(z) / 2) - 1) + towards / 6
    return np.copysign(np.minimum(size, np.abs(z)), z)
