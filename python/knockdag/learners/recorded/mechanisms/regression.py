"""Additive regression of one node, for the checks that are too many to make with its own family."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from knockdag.learners.recorded.mechanisms.sample import Sample


class Regression:
    """On the features of some other nodes, in the rows in which the node is left alone."""

    def __init__(self, sample: Sample, node: int, others: Sequence[int]) -> None:
        self.node, self.usual = node, sample.usual(node)
        blocks = [sample.block(node)[: sample.variables[node].nplain], *map(sample.block, others)]
        self._owner = np.repeat([node, *others], [len(block) for block in blocks])
        self.lines = np.vstack(blocks) * self.usual
        self.nrows = max(int(self.usual.sum()), 1)
        totals = self.lines.sum(axis=1, dtype=float)
        self.products = (self.lines @ self.lines.T).astype(float)
        self.scatter = self.products - np.outer(totals, totals) / self.nrows

    def residual(
        self, of: int, given: Collection[int], scatter: np.ndarray | None = None
    ) -> np.ndarray:
        """The scatter of a node's features that these others leave."""
        scatter = self.scatter if scatter is None else scatter
        (own,), (rest,) = np.nonzero(self._owner == of), np.nonzero(self._holds(given))
        lines, size = np.append(own, rest), len(own)
        part = scatter[np.ix_(lines, lines)]
        part.flat[:: len(lines) + 1] += 1e-4 * self.nrows
        across = part[size:, :size]
        return part[:size, :size] - across.T @ np.linalg.solve(part[size:, size:], across)

    def _holds(self, nodes: Collection[int]) -> np.ndarray:
        return (self._owner[:, None] == list(nodes)).any(axis=1)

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
        df = np.count_nonzero(self._owner == source) * np.count_nonzero(self._owner == self.node)
        return float(max((self.nrows - lost) * (without - present) - df, 0) / np.sqrt(df))
