"""How often each pair is an arc when the screen's rows are drawn again."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from knockdag.results import Discovery
from knockdag.screen import Chunk, Screen
from knockdag.support.checks import InputError
from knockdag.support.resources import progress_bar

T = TypeVar("T")


def with_stability(
    found: Discovery,
    screen: Screen,
    fit: Callable[[Screen], Discovery],
    replicates: int,
    rng: np.random.Generator,
    progress: bool | None,
) -> Discovery:
    """`found`, with the share of bootstrap replicates that select each of its listed pairs."""
    keys, hits = _keys(found), np.zeros(len(found.pairs))
    with progress_bar("Bootstrap", "replicates", replicates, progress) as bar:
        for _ in range(replicates):
            again = fit(_resampled(screen, rng))
            hits += np.isin(keys, _keys(again)[again.pairs.selected])
            bar.update()
    return replace(found, pairs=replace(found.pairs, stability=hits / replicates))


def check_resampling(screen: Screen) -> None:
    if screen.exact or screen.sizes().max() < 2:
        kind = "exact means" if screen.exact else "one row for each regime"
        raise InputError(f"a screen of {kind} has nothing to resample; leave bootstrap at 0")


def _keys(found: Discovery) -> np.ndarray:
    return found.pairs.source.astype(np.int64) * len(found.nodes) + found.pairs.target


def _resampled(screen: Screen, rng: np.random.Generator) -> Screen:
    if screen.has_rows:
        rows = _ResampledRows(screen, int(rng.integers(1 << 62)))
        return Screen.from_rows(screen.nodes, screen.groups, rows)
    moments = screen.moments()
    error = rng.standard_normal(moments.mean.shape) * np.sqrt(
        moments.variance / moments.count.clip(1)
    )
    return Screen(screen.nodes, screen.groups, replace(moments, mean=moments.mean + error))


@dataclass(frozen=True)
class _ResampledRows:
    """Draws within each group of each chunk, and the same rows on every visit."""

    screen: Screen
    seed: int

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        return self.screen.reduce_rows(functools.partial(_redrawn, summarise, self.seed), merge)


def _redrawn(summarise: Callable[[Chunk], T], seed: int, chunk: Chunk) -> T:
    rng = np.random.default_rng([seed, zlib.crc32(chunk.values[:16].tobytes())])
    order = np.argsort(chunk.groups, kind="stable")
    groups = chunk.groups[order]
    first, last = (np.searchsorted(groups, groups, side) for side in ("left", "right"))
    return summarise(Chunk(chunk.values[order[rng.integers(first, last)]], groups))
