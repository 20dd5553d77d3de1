"""A noise in the rows in which an experiment hid it, for one node that takes it as an input.

The hidden cause goes on acting in those rows. With any fixed code there, the node's fit would need
the source's value to mark them, and that would pass for an arc. So each row takes the noise of the
row whose residual has the same rank (hot-deck imputation). Ranks cannot absorb a true effect.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from knockdag.learners.recorded.mechanisms.sample import Noise, Sample

_ENOUGH_ROWS = 2000


class Imputed(Mapping[int, Noise]):
    """The noises as `node` sees them, given its `inputs`. Each is filled when first read."""

    def __init__(
        self, sample: Sample, node: int, inputs: Sequence[int], kept: dict[int, np.ndarray]
    ) -> None:
        self._sample, self._node, self._inputs, self._kept = sample, node, inputs, kept

    def __getitem__(self, source: int) -> Noise:
        variable, codes = self._sample.noises[source]
        if source not in self._kept:
            self._kept[source] = _donated(self._sample, self._node, self._inputs, source)
        codes = codes.copy()
        codes[self._sample.excluded[source]] = self._kept[source]
        return Noise(variable, codes)

    def __iter__(self) -> Iterator[int]:
        return iter(self._sample.noises)

    def __len__(self) -> int:
        return len(self._sample.noises)


def _donated(sample: Sample, node: int, inputs: Sequence[int], source: int) -> np.ndarray:
    """The source's noise in the rows that it excludes."""
    usual, codes = sample.usual(node), sample.noises[source].codes.copy()
    gaps = sample.excluded[source][usual[sample.excluded[source]]]
    donors = np.flatnonzero(usual & sample.usual(source))[:_ENOUGH_ROWS]
    if len(gaps) and len(donors):
        rows = np.append(donors, gaps)
        hidden = np.arange(len(rows)) >= len(donors)
        blocks = (sample.block(n) for n in inputs if n != sample.noise_of(source))
        others = (block.take(rows, axis=1) for block in blocks)
        # Where an experiment chose the source's value, what goes with it is its effect.
        chosen = sample.block(source).take(rows, axis=1) * hidden
        design = np.vstack([*others, chosen, hidden, ~hidden])
        response = sample.codes[node, rows]
        scatter = (design @ design.T) + 1e-4 * len(rows) * np.eye(len(design))
        errors = response - np.linalg.solve(scatter, design @ response).astype("f") @ design
        places = (np.arange(len(gaps)) + 0.5) * len(donors) / len(gaps)
        ranked = donors[np.argsort(errors[~hidden], kind="stable")]
        codes[gaps[np.argsort(errors[hidden], kind="stable")]] = codes[ranked[places.astype(int)]]
    return codes[sample.excluded[source]]
