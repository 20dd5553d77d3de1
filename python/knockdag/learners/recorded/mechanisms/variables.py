"""How one node's values are coded for the fits."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

_HINGES = (0.15, 0.5, 0.85)  # Quantiles at which an additive effect may bend.
_KNOTS = (0.0, 0.03, 0.15, 0.37, 0.63, 0.85, 0.97, 1.0)  # The same, for an effect on log odds.
_FARTHEST = 12.0  # Standard deviations. One wild value must not steer a fit.


@dataclass(frozen=True, eq=False)
class Variable:
    """A quantity is coded as a standard score, and a category by its rank in frequency.

    A missing value is coded as 0: the mean, or the commonest category.
    """

    levels: np.ndarray  # The categories, commonest first; none for a quantity.
    centre: float
    scale: float
    hinges: np.ndarray
    knots: np.ndarray
    offsets: np.ndarray  # With `whitening`, these make the features of the data orthonormal.
    whitening: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, categorical: bool) -> Variable:
        seen, none = np.sort(values[~np.isnan(values)]).astype(np.float64), np.empty(0)
        seen = seen if len(seen) else np.zeros(1)
        if categorical:
            levels, counts = np.unique(seen, return_counts=True)
            plain = cls(levels[np.argsort(-counts, kind="stable")], 0, 1, none, none, none, none)
        else:
            centre, scale = float(seen.mean()), float(seen.std()) or 1.0
            hinges, knots = (
                np.unique(np.quantile(seen, at) - centre) / scale for at in (_HINGES, _KNOTS)
            )
            plain = cls(none, centre, scale, hinges, knots, none, none)
        raw = plain._raw_features(plain.code(np.sort(values)))
        offsets = raw.mean(axis=1)
        raw -= offsets[:, None]
        covariance = raw @ raw.T / raw.shape[1] + 1e-7 * np.eye(len(raw))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        return replace(plain, offsets=offsets, whitening=whitening)

    @property
    def categorical(self) -> bool:
        return len(self.levels) > 0

    @property
    def varies(self) -> bool:
        return self.nplaces > 1

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.offsets)

    @property
    def nplain(self) -> int:
        """How many of the features it takes to hold the value itself; they come first."""
        return self.width if self.categorical else 1

    @property
    def nplaces(self) -> int:
        return len(self.levels) or len(self.knots)

    def code(self, values: np.ndarray) -> np.ndarray:
        if self.categorical:
            by_value = np.argsort(self.levels)
            ranks = np.searchsorted(self.levels[by_value], values).clip(max=len(by_value) - 1)
            return np.where(np.isnan(values), 0, by_value[ranks]).astype(np.float32)
        scores = np.nan_to_num((values.astype(np.float64) - self.centre) / self.scale)
        return scores.clip(-_FARTHEST, _FARTHEST).astype(np.float32)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        if self.categorical:
            return self.levels[codes.astype(np.intp)]
        return self.centre + self.scale * codes.astype(np.float64)

    def features(self, codes: np.ndarray) -> np.ndarray:
        """A line for each feature. A quantity's first is its standard score."""
        centred = self._raw_features(codes) - self.offsets[:, None]
        return (self.whitening @ centred).astype(np.float32)

    def places(self, codes: np.ndarray) -> np.ndarray:
        """The category, or the place among the knots: 1.5 is half way from the second on."""
        if self.categorical:
            return codes
        return np.interp(codes, self.knots, np.arange(len(self.knots))).astype(np.float32)

    def _raw_features(self, codes: np.ndarray) -> np.ndarray:
        if self.categorical:
            return (codes == np.arange(1, max(len(self.levels), 2))[:, None]).astype(np.float64)
        return np.vstack([codes, np.maximum(codes - self.hinges[:, None], 0)])
