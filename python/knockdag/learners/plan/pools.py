"""Experiments that move several doubtful sources at once, for effects too small to isolate.

Every regime that targets a source adds to the regression between regimes. That needs no reference
regime, so one experiment can serve k sources.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from knockdag.learners.plan.power import powers
from knockdag.learners.plan.questions import Option, Questions
from knockdag.learners.plan.record import Record
from knockdag.results import Discovery

_LEAST_WEIGHT = 0.1  # Arcs that weigh less are sure enough to wait for an isolating test.
_LEAST_GAIN = 0.003  # Of the leading source; below it more rows would tell too little.
_MOST_REGIMES = 16  # That target one source; further ones would add little.
_SPARE_SOURCES = 6  # Tried in other combinations when the best one has been run.
_SETS_TRIED = 200


class Pool(NamedTuple):
    gain: float
    sources: tuple[int, ...]
    questions: np.ndarray
    chance: np.ndarray


class Pools:
    def __init__(self, found: Discovery, questions: Questions, record: Record, k: int) -> None:
        self._table, self._k = questions.table, k
        self._uses = Counter(itertools.chain.from_iterable(record.regimes))
        self._chance = np.zeros(len(questions))
        self._nnodes = len(found.nodes)
        open_ = np.bincount(self._table.source, questions.weight, self._nnodes) * questions.settable
        self._fillers = [
            s for s in np.argsort(-open_, kind="stable").tolist() if open_[s] and self._uses[s]
        ][:_SPARE_SOURCES]
        if found.model is None or k == 1:
            return
        sources = self._table.source.tolist()
        shaky = questions.settable[sources] & (questions.weight > _LEAST_WEIGHT)
        numbers = [n for n in np.flatnonzero(shaky).tolist() if self._uses[sources[n]]]
        alone = [Option(sources[n], (), (n,)) for n in numbers]
        self._chance[numbers] = [one[0] for one in powers(alone, questions, record, found, 1)]

    def best(self, doubt: np.ndarray, *taken: Container[tuple[int, ...]]) -> Pool | None:
        """The most informative set of sources that is in none of `taken`."""
        table, gains = self._table, doubt * self._chance
        of_source = np.bincount(table.source, gains, minlength=self._nnodes)
        of_source[[s for s, uses in self._uses.items() if uses >= _MOST_REGIMES]] = 0
        leaders = np.argsort(-of_source, kind="stable")[: self._k + _SPARE_SOURCES]
        leaders = leaders[of_source[leaders] > 0].tolist()
        if not leaders or of_source[leaders[0]] < _LEAST_GAIN:
            return None
        # Sources with nothing to gain still make the regime a new one.
        leaders += [source for source in self._fillers if source not in leaders]
        sizes = range(min(self._k, len(leaders)), 1, -1)
        sets = itertools.chain.from_iterable(itertools.combinations(leaders, n) for n in sizes)
        for sources in itertools.islice(sets, _SETS_TRIED):
            places = tuple(sorted(sources))
            if of_source[sources[0]] < _LEAST_GAIN or any(places in done for done in taken):
                continue
            seen = np.isin(table.source, places) & ~np.isin(table.target, places)
            # Knocking out a pair's target as well would hide that pair.
            if (gain := gains[seen].sum()) > 0.75 * of_source[list(places)].sum():
                numbers = np.flatnonzero(seen & (gains > 0))
                return Pool(float(gain), places, numbers, self._chance[numbers])
        return None

    def take(self, pool: Pool) -> None:
        self._uses.update(pool.sources)
