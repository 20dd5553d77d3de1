"""What the search found, as tables of pairs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from knockdag.contrasts import DOUBT_Z
from knockdag.learners.absence import Absence
from knockdag.learners.order_pc.observations import Observations
from knockdag.learners.two_groups import TwoGroups
from knockdag.results import PairTable, Status
from knockdag.support.labels import Node
from knockdag.support.normal import Z_95, z_for
from knockdag.support.wording import in_words

_DEPENDENT, _UNTESTED, _COLLINEAR = range(3)
_ARC_EVIDENCE = (
    "dependent given every set of the other candidate parents",
    "dependent given small sets of the other candidate parents; larger sets were not tried",
    "the target and its candidate parents are collinear, so some tests are undefined",
)
_AGAINST_ORDER, _OUTRIGHT, _CANCELLED, _POWERLESS = range(4)
_REJECTION_EVIDENCE = (
    "the given order rules it out",
    "independent given no other node",
    "dependent given the target's parents, though another set of nodes made it look independent",
    "too few rows to rule out an effect like those that were found",
)
_FAMILY_LEVEL = 0.05  # The chance that any pair passes for a missed parent.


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
        return _table(ends, True, fit, status, score, chance, evidence, _ARC_EVIDENCE)

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        """Rejected pairs. That a set separates one does not show that there is no arc: paths may
        cancel, or the test lack power. Its weight beside the target's parents decides."""
        tail, head = self._place[source], self._place[target]
        forward = tail < head
        fit, evidence, names = self._separations(tail, head)
        statistic, absent = np.full(len(source), np.nan), ~forward
        if self._observations is not None:
            figures, stderr, absence = self._beside_parents
            places = _place_in_triangle(tail[forward], head[forward])
            statistic[forward] = figures[0, places]
            absent[forward] = absence.holds(figures[0, places], stderr[places])
            fit[:, ~absent] = figures[:, places[~absent[forward]]]
            evidence[~absent] = np.where(statistic[~absent] > DOUBT_Z, _CANCELLED, _POWERLESS)
        status = np.where(absent, Status.ABSENT, Status.UNRESOLVED)
        strength = np.nan_to_num(statistic)
        score = np.where(forward, self._critical * strength / (1 + strength), -1.0)
        chance = np.where(forward, self._groups.probability(statistic), 0.0)
        return _table((source, target), False, fit, status, score, chance, evidence, names)

    @cached_property
    def _beside_parents(self) -> tuple[np.ndarray, np.ndarray, Absence]:
        """For each pair in the order, its figures and its weight's error in standard deviations."""
        observations, (source, counts) = self._observations, self._lists["parents"]
        assert observations is not None
        critical, sd = z_for(_FAMILY_LEVEL, math.comb(len(counts), 2)), observations.sd
        parts = [
            observations.beside_parents(target, parents, critical)
            for target, parents in enumerate(np.split(source, counts.cumsum()[:-1]))
        ]
        units = np.concatenate([sd[:target] / sd[target] for target in range(len(sd))])
        figures = np.concatenate(parts, axis=1)
        stderr = figures[2] / Z_95 * units
        return figures, stderr, Absence.fitted(figures[0], stderr, critical)

    def _separations(
        self, tail: np.ndarray, head: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """The figures and the evidence of the test that rejected each pair, and the names."""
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
        numbers = dict(zip(dict.fromkeys(sets), itertools.count(len(_REJECTION_EVIDENCE))))
        evidence = np.where(tail < head, _OUTRIGHT, _AGAINST_ORDER)
        evidence[forward[separated]] = [numbers[given] for given in sets]
        names = [*_REJECTION_EVIDENCE, *map(self._given, numbers)]

        fit = np.full((3, len(tail)), np.nan)
        if self._observations is not None:
            sizes = np.ones(len(forward), int)
            sizes[separated] += all_sizes[entry]
            first = sizes.cumsum() - sizes
            runs = tail[forward].repeat(sizes)
            for start, given in zip(first[separated].tolist(), sets, strict=True):
                runs[start + 1 : start + 1 + len(given)] = given
            fit[:, forward] = self._observations.regress(head[forward], sizes, runs)[:, first]
        return fit, evidence, names

    def _given(self, places: Sequence[int]) -> str:
        given = (self._nodes[self._order[place]] for place in sorted(places))
        return f"independent given {in_words(given)}"


def _place_in_triangle(tail: np.ndarray, head: np.ndarray) -> np.ndarray:
    return head * (head - 1) // 2 + tail


def _table(
    ends: tuple[np.ndarray, np.ndarray],
    selected: bool,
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
        selected=np.full(len(status), selected),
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
