"""What the contrasts say about any pair, as the columns of a result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from knockdag import _core
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.chances import Chances
from knockdag.learners.active.stillness import hardly_varied
from knockdag.learners.active.unsearched import unsearched
from knockdag.learners.active.verdicts import Finding, Verdicts, any_of
from knockdag.learners.priors import GIVEN_AS_KNOWN, Priors, among, pair_keys
from knockdag.results import PairTable, Status
from knockdag.screen import Regime
from knockdag.support.normal import Z_95
from knockdag.support.resources import require_memory

# For each finding: its status, the start of its range of scores, and what it rests on.
_MEANINGS = {
    Finding.ABSENT: (Status.ABSENT, 1, "no response, with no other route open"),
    Finding.DIRECT: (Status.DIRECT, 4, "a response, with no other route open"),
    Finding.DOUBTFUL: (Status.UNRESOLVED, 3, "a borderline response or a weak intervention"),
    Finding.SHAPE_ONLY: (Status.UNRESOLVED, 3, "a change of spread or shape, not of mean"),
    Finding.OPEN: (Status.UNRESOLVED, 3, "another route that no experiment held"),
    Finding.TANGLED: (
        Status.UNRESOLVED,
        3,
        "a possible route through a loop or a weak intervention",
    ),
    Finding.CANDIDATE: (
        Status.UNRESOLVED,
        2,
        "an intervention too weak to rule out a possible route",
    ),
    Finding.FAINT: (Status.UNRESOLVED, 2, "a faint response, or too little data to tell"),
    Finding.CONTRADICTED: (Status.UNRESOLVED, 2, "a response against stronger ones the other way"),
    Finding.UNTESTED: (Status.UNRESOLVED, 2, "no experiment that could show it"),
    Finding.MASKED: (Status.UNRESOLVED, 1, "no response, but an unmoved node could cancel one"),
    Finding.STILL: (Status.UNRESOLVED, 1, "no response, from a target that hardly ever varied"),
    Finding.BALANCED: (Status.UNRESOLVED, 1, "no response, but other parents could mask one"),
    Finding.UNSEARCHED: (Status.UNRESOLVED, 1, "no response, but too few runs or rows to tell"),
    Finding.DEPENDENT: (Status.UNRESOLVED, 2, "a dependence that no experiment could check"),
    Finding.JOINT: (Status.UNRESOLVED, 3, "a change in how the target depends on another node"),
    Finding.UPSTREAM: (Status.ABSENT, 1, "the target being upstream of the source"),
    Finding.KNOWN: (Status.INFERRED, 4, GIVEN_AS_KNOWN),
    Finding.FORBIDDEN: (Status.ABSENT, 0, "given as forbidden"),
}
_STATUS, _TIER, _EVIDENCE = zip(*(_MEANINGS[finding] for finding in Finding), strict=True)
_BYTES_PER_PAIR = 200
_PLAUSIBLE = 1 / 3  # A pair with this chance of an arc is not called absent.


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the contrasts say about any pair, whether or not the core gave a verdict on it."""

    cache: ContrastCache
    verdicts: Verdicts
    priors: Priors
    plainest: np.ndarray  # Each node's plainest contrast with a step, or -1.
    unsearched: np.ndarray  # For each contrast, whether a masked or gated arc could have escaped.
    _chances: Chances
    _masked: np.ndarray  # For each contrast and then for none, whether it moved a blind node.

    @classmethod
    def of(
        cls, cache: ContrastCache, verdicts: Verdicts, priors: Priors, stopped: bool
    ) -> Evidence:
        blind = cache.core.moved_blind_node(cache.thresholds.descendant)
        masked, chances = np.append(blind, False).astype(bool), Chances.fitted(cache, verdicts)
        short = unsearched(cache, verdicts, stopped)
        return cls(cache, verdicts, priors, cache.core.plainest(), short, chances, masked)

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        finding, contrast = self._findings(source, target)
        # The cache drops weak responses, so the contrasts in question are tested afresh.
        numbers, local = np.unique(np.append(contrast, -1), return_inverse=True)
        core = _core.Contrasts(len(self.cache.nodes))
        wanted = [self.cache.contrasts[number] for number in numbers[1:]]
        self.cache.test_into(core, range(len(wanted)), wanted, 0.0)
        finding, nothing = self.with_priors(source, target, finding), np.zeros(len(source), bool)
        return self.table_of(source, target, finding, contrast, nothing, (core, local[:-1] - 1))

    def untested_pairs(self, masked_too: bool) -> tuple[np.ndarray, ...]:
        """Source, target, finding and contrast of the unresolved pairs that have no verdict."""
        sources = np.flatnonzero((self.plainest < 0) | masked_too & self._masked[self.plainest])
        nmeasured = len(self.cache.screen.nodes)
        require_memory(
            _BYTES_PER_PAIR * len(sources) * nmeasured,
            f"listing the unresolved arcs out of {len(sources):,} nodes",
            "run more experiments, or pass the screen to kd.learn",
        )
        source, target = np.repeat(sources, nmeasured), np.tile(np.arange(nmeasured), len(sources))
        finding, contrast = self._findings(source, target)
        chosen = (source != target) & any_of(finding, Finding.UNTESTED, Finding.MASKED)
        chosen &= ~among(source, target, self.priors.known)
        return source[chosen], target[chosen], finding[chosen], contrast[chosen]

    def with_priors(self, source: np.ndarray, target: np.ndarray, found: np.ndarray) -> np.ndarray:
        known = among(source, target, self.priors.known) & (found != Finding.DIRECT)
        forbidden = among(source, target, self.priors.forbidden)
        return np.select([known, forbidden], [Finding.KNOWN, Finding.FORBIDDEN], found)

    def table_of(
        self,
        source: np.ndarray,
        target: np.ndarray,
        finding: np.ndarray,
        contrast: np.ndarray,
        selected: np.ndarray,
        afresh: tuple[_core.Contrasts, np.ndarray] | None = None,
    ) -> PairTable:
        """The responses are the cache's, unless `afresh` has other tests and each pair's number."""
        core, number_in_core = afresh or (self.cache.core, contrast)
        strength, effect, error = np.full((3, len(source)), np.nan)
        tested = contrast >= 0
        strength[tested], effect[tested], error[tested] = core.responses(
            number_in_core[tested], target[tested]
        )
        if self.cache.discrete.any():  # The core counts their changes in shares of the rows.
            effect[tested], error[tested] = self.cache.effects(contrast[tested], target[tested])
        probability = self._chances.of(finding, self._above(source, target), strength)
        if not self.cache.published:
            plausible = (finding == Finding.ABSENT) & (probability >= _PLAUSIBLE) & (strength > 0)
            finding = np.where(plausible, Finding.FAINT, finding)
        # An open pair has no test of its own, but ranks by the source's whole effect.
        ranking = strength.copy()
        if (whole := (finding == Finding.OPEN) & (self.plainest[source] >= 0)).any():
            ranking[whole] = core.responses(self.plainest[source[whole]], target[whole])[0]
        ranking = np.nan_to_num(ranking)
        # A response that the cache dropped has no figures, and a void step gives no ratio.
        dropped = (strength == 0) & (afresh is None)
        effect[dropped | ~np.isfinite(effect) | (finding == Finding.TANGLED)] = np.nan
        strength[dropped] = np.nan
        return PairTable(
            source=source,
            target=target,
            selected=selected,
            status=np.array(_STATUS, dtype=np.int8)[finding],
            effect=effect,
            low=effect - Z_95 * error,
            high=effect + Z_95 * error,
            pvalue=2 * ndtr(-strength),
            score=np.array(_TIER)[finding] + ranking / (ranking + 10),
            probability=probability,
            evidence=finding,
            evidence_names=_EVIDENCE,
            held=np.where(finding == Finding.TANGLED, -1, contrast),
            held_sets=self._held_sets,
            deciding=self._regime_pairs,
        )

    @cached_property
    def _regime_pairs(self) -> tuple[tuple[Regime, Regime], ...]:
        return tuple((base, moved) for _, base, moved in self.cache.contrasts)

    @cached_property
    def _held_sets(self) -> tuple[frozenset, ...]:
        return tuple(contrast.held for contrast in self.cache.contrasts)

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = pair_keys(self.verdicts.source, self.verdicts.target)
        order = np.argsort(keys)
        return np.append(keys[order], np.iinfo(np.int64).max), np.append(order, -1)

    def _entries(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The place of each pair among the verdicts, or -1."""
        (keys, order), wanted = self._sorted_keys, pair_keys(source, target)
        places = np.searchsorted(keys, wanted)
        return np.where(keys[places] == wanted, order[places], -1)

    def _above(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether each of the first nodes is a known ancestor of the second."""
        return np.append(self.verdicts.ancestral, False)[self._entries(first, second)]

    def _findings(self, source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cache, entry = self.cache, self._entries(source, target)
        held = [
            (place, node)
            for place in np.unique(source).tolist()
            if self.plainest[place] >= 0
            for node in cache.places(cache.contrasts[self.plainest[place]].held)
        ]
        seen = (target < len(cache.screen.nodes)) & ~among(source, target, np.array(held))
        contrast = np.where(seen, self.plainest[source], -1)
        upstream = self._above(target, source)
        finding = np.where(upstream, Finding.UPSTREAM, Finding.UNTESTED)
        finding[contrast >= 0] = Finding.ABSENT
        judged = entry >= 0
        finding[judged] = self.verdicts.finding[entry[judged]]
        contrast[judged] = self.verdicts.contrast[entry[judged]]
        masked = (finding == Finding.ABSENT) & self._masked[contrast] & ~upstream
        finding[masked] = Finding.MASKED
        absent = np.flatnonzero((finding == Finding.ABSENT) & ~upstream)
        finding[absent[self.unsearched[contrast[absent]]]] = Finding.UNSEARCHED
        finding[absent[hardly_varied(cache, contrast[absent], target[absent])]] = Finding.STILL
        return finding, contrast
