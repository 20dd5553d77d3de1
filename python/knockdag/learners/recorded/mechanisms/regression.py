"""Regression of one node on broken lines, for the checks that are too many for its own family."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from knockdag.learners.recorded.mechanisms.sample import Sample


class Regression:
    """On some inputs' features and the products of `pairs`, where the node is left alone."""

    def __init__(
        self,
        sample: Sample,
        node: int,
        others: Sequence[int],
        pairs: Sequence[tuple[int, int]] = (),
        most_rows: int | None = None,
    ) -> None:
        self.node, self.usual = node, sample.usual(node)[:most_rows]
        blocks = {node: sample.plain([node])[:, :most_rows]}
        blocks |= {n: sample.block(n)[:, :most_rows] for n in others}
        # Products level off, so that a few far rows do not steer their slopes.
        levelled = {n: np.tanh(blocks[n][0] / 2) for pair in pairs for n in pair}
        self._owners = [*({n} for n, block in blocks.items() for _ in block), *map(set, pairs)]
        self.lines = np.vstack([*blocks.values(), *(levelled[a] * levelled[b] for a, b in pairs)])
        self.lines *= self.usual
        self.nrows = max(int(self.usual.sum()), 1)
        totals = self.lines.sum(axis=1, dtype=float)
        self.products = (self.lines @ self.lines.T).astype(float)
        self.scatter = self.products - np.outer(totals, totals) / self.nrows

    def residual(
        self, of: int, given: Collection[int], scatter: np.ndarray | None = None
    ) -> np.ndarray:
        """The scatter of a node's features that these others leave."""
        scatter = self.scatter if scatter is None else scatter
        lines, size = self._lines({of}) + self._lines(given), len(self._lines({of}))
        part = scatter[np.ix_(lines, lines)]
        part.flat[:: len(lines) + 1] += 1e-4 * self.nrows
        across = part[size:, :size]
        return part[:size, :size] - across.T @ np.linalg.solve(part[size:, size:], across)

    def _lines(self, inputs: Collection[int]) -> list[int]:
        given = set(inputs)
        return [line for line, owners in enumerate(self._owners) if owners <= given]

    def score(self, given: Collection[int]) -> float:
        """The log-likelihood, less what chance gives so many terms."""
        left = self.residual(self.node, given)
        df = len(left) * len(self._lines(given))
        return float(-self.nrows * np.linalg.slogdet(left)[1] - df) / 2

    def gain(
        self, source: int, given: set[int], scatter: np.ndarray | None = None, lost: int = 0
    ) -> float:
        """Beyond chance, on the scale of a chi-square with one degree of freedom.

        Another `scatter` has `lost` so many degrees of freedom.
        """
        without, present = (
            np.linalg.slogdet(self.residual(self.node, some, scatter))[1]
            for some in (given - {source}, given | {source})
        )
        df = len(self._lines({source})) * len(self._lines({self.node}))
        return float(max((self.nrows - lost) * (without - present) - df, 0) / np.sqrt(df))
