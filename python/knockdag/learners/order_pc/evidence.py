"""What the search found, as tables of pairs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from knockdag.learners.order_pc.observations import Observations
from knockdag.learners.two_groups import TwoGroups
from knockdag.results import PairTable, Status
from knockdag.support.labels import Node
from knockdag.support.wording import in_words

_DEPENDENT, _UNTESTED, _COLLINEAR = range(3)
_ARC_EVIDENCE = (
    "dependent given every set of the other candidate parents",
    "dependent given small sets of the other candidate parents; larger sets were not tried",
    "the target and its candidate parents are collinear, so some tests are undefined",
)
_REJECTION_EVIDENCE = ("the given order rules it out", "independent given no other node")


class Evidence:
    """The core's lists, whose nodes are places in the causal order."""

    def __init__(
        self,
        lists: Mapping[str, tuple[np.ndarray, np.ndarray]],
        nodes: Sequence[Node],
        order: np.ndarray,
        observations: Observations | None,
        critical: float,
    ) -> None:
        self._lists, self._observations = lists, observations
        self._nodes, self._order, self._place = nodes, order, np.argsort(order)
        source, counts = lists["parents"]
        self._fit, self._critical = np.full((3, len(source)), np.nan), critical
        if observations is not None:
            self._fit = observations.regress(np.arange(len(counts)), counts, source)
        self._groups = TwoGroups.fitted(self._fit[0], math.comb(len(nodes), 2), critical)

    def _keys(self, name: str) -> np.ndarray:
        """A number for each (source, target) pair of a list."""
        source, counts = self._lists[name]
        return np.arange(len(counts)).repeat(counts) * len(counts) + source

    def arcs(self) -> PairTable:
        """Each arc, with the test and the slope given the target's other parents."""
        source, counts = self._lists["parents"]
        targets = np.arange(len(counts))
        evidence = np.where(
            np.isin(self._keys("parents"), self._keys("untested")), _UNTESTED, _DEPENDENT
        )
        fit = self._fit
        if self._observations is not None:
            evidence[np.isnan(fit[0]) & (evidence == _DEPENDENT)] = _COLLINEAR
        status = np.where(evidence == _DEPENDENT, Status.INFERRED, Status.UNRESOLVED)
        ends = self._order[source], self._order[targets.repeat(counts)]
        score, chance = np.fmax(fit[0], self._critical), self._groups.probability(fit[0])
        return _table(ends, fit, status, score, chance, evidence, _ARC_EVIDENCE)

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        """Rejected pairs, each with the test that separated it."""
        tail, head = self._place[source], self._place[target]
        forward = np.flatnonzero(tail < head)
        _, separated, entry = np.intersect1d(
            head[forward] * len(self._order) + tail[forward],
            self._keys("separated"),
            return_indices=True,
        )
        (all_sizes, _), (members, _) = self._lists["set_sizes"], self._lists["sets"]
        ends = all_sizes.cumsum()
        bounds = zip((ends - all_sizes)[entry].tolist(), ends[entry].tolist(), strict=True)
        sets = [tuple(members[start:end].tolist()) for start, end in bounds]
        numbers = {given: number for number, given in enumerate(dict.fromkeys(sets), 2)}
        evidence = (tail < head).astype(np.int32)
        evidence[forward[separated]] = [numbers[given] for given in sets]
        names = [*_REJECTION_EVIDENCE, *map(self._given, numbers)]

        fit = np.full((3, len(source)), np.nan)
        if self._observations is not None:
            sizes = np.ones(len(forward), int)
            sizes[separated] += all_sizes[entry]
            first = sizes.cumsum() - sizes
            runs = tail[forward].repeat(sizes)
            for start, given in zip(first[separated].tolist(), sets, strict=True):
                runs[start + 1 : start + 1 + len(given)] = given
            fit[:, forward] = self._observations.regress(head[forward], sizes, runs)[:, first]
        score = np.where(tail < head, np.nan_to_num(fit[0]), -1.0)
        chance = np.where(tail < head, self._groups.probability(fit[0]), 0.0)
        status = np.full(len(source), Status.ABSENT)
        return _table((source, target), fit, status, score, chance, evidence, names)

    def _given(self, places: Sequence[int]) -> str:
        given = (self._nodes[self._order[place]] for place in sorted(places))
        return f"independent given {in_words(given)}"


def _table(
    ends: tuple[np.ndarray, np.ndarray],
    fit: np.ndarray,
    status: np.ndarray,
    score: np.ndarray,
    probability: np.ndarray,
    evidence: np.ndarray,
    names: Sequence[str],
) -> PairTable:
    statistic, slope, margin = fit
    return PairTable(
        *ends,
        selected=status != Status.ABSENT,
        status=status.astype(np.int8),
        effect=slope,
        low=slope - margin,
        high=slope + margin,
        pvalue=2 * special.ndtr(-statistic),
        score=score,
        probability=probability,
        evidence=evidence,
        evidence_names=names,
    )
