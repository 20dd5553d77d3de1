"""One node's parents, among those that are allowed, by its family's score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knockdag.learners.recorded.mechanisms.evidence import CLEAR, Evidence, weigh
from knockdag.learners.recorded.mechanisms.family import Family, Fit, Parents
from knockdag.learners.recorded.mechanisms.sample import Sample

_MOST_ROUNDS = 4
_MOST_NEWCOMERS = 4  # Tried in one round, on the strength of the residuals.
_NOISE_DISCOUNT = 0.8


@dataclass(frozen=True, eq=False)
class Choice:
    fit: Fit
    evidence: dict[int, Evidence]  # On the parents, and on the other nodes that were tried.


@dataclass(frozen=True, eq=False)
class Selector:
    sample: Sample
    node: int
    family: Family
    required: frozenset[int]
    graph: Sequence[Parents]  # The parents of the other nodes, as far as they are known.

    def select(self, likely: Parents, allowed: Parents) -> Choice:
        fit = self.family.first(self.sample, self.node, likely, allowed)
        if missing := self.required.intersection(allowed) - set(fit.parents):
            fit = self.refit(fit, {*fit.parents, *missing}, thorough=True)
        return self.improve(Choice(fit, {}), allowed)

    def improve(self, choice: Choice, allowed: Parents) -> Choice:
        """Drop the doubtful parents together, then admit each node that proves its worth.

        A network leans a little on any input that it was trained with, so a parent's loss says
        more than it should; its admission to a fit that never had it does not.
        """
        fit, evidence = choice.fit, dict(choice.evidence)
        fit = self._by_score(fit, evidence, allowed)
        # Only now do the experiments overrule a clear gain: while a parent is missing, the others
        # stand in for it, and look confounded.
        for _ in fit.parents:
            refuted = {n for n in set(fit.parents) - self.required if evidence[n].odds() < 0}
            if not refuted:
                break
            # A refuted parent's own parents may have been there only to make up for it.
            worst = min(refuted, key=lambda n: evidence[n].odds())
            gone = {n for n in refuted if n == worst or not evidence[n].clear}
            fit = self.refit(fit, set(fit.parents) - gone, thorough=True)
            if evidence[worst].clear:
                fit = self._by_score(fit, evidence, fit.parents)
        return Choice(fit, evidence)

    def _by_score(self, fit: Fit, evidence: dict[int, Evidence], allowed: Parents) -> Fit:
        admitted: set[int] = set()
        for _ in range(_MOST_ROUNDS):
            fit, dropped = self._prune(fit, evidence)
            before = set(fit.parents)
            untried = [n for n in allowed if n not in before | dropped | admitted]
            fit = self._admit(fit, sorted(dropped.union(self._promising(fit, untried))), evidence)
            new = set(fit.parents) - before
            admitted |= new
            if not any(evidence[n].clear for n in new):
                break
        return fit

    def extend(self, choice: Choice, allowed: Parents) -> Choice:
        """Try the allowed nodes that have not been tried."""
        evidence = dict(choice.evidence)
        newcomers = self._promising(choice.fit, [n for n in allowed if n not in evidence])
        fit = self._admit(choice.fit, newcomers, evidence)
        if fit is choice.fit:
            return Choice(fit, evidence)
        return self.improve(Choice(fit, evidence), allowed)

    def renew(self, choice: Choice) -> Choice:
        """After the values of the node or of its inputs have changed."""
        fit = self.refit(choice.fit, set(choice.fit.parents), thorough=True)
        return self.improve(Choice(fit, choice.evidence), fit.parents)

    def refit(self, near: Fit, parents: set[int], thorough: bool = False) -> Fit:
        return self.family.refit(self.sample, self.node, tuple(sorted(parents)), near, thorough)

    def weigh(self, present: Fit, absent: Fit, source: int) -> Evidence:
        nodes = [n for n in absent.parents if not self.sample.is_noise(n)]
        routes = [source, *(other for other in nodes if source in self.graph[other])]
        trials = [self.sample.targeted[n] for n in routes if not self.sample.is_noise(n)]
        return weigh(present, absent, self.sample.usual(self.node), trials)

    def _prune(self, fit: Fit, evidence: dict[int, Evidence]) -> tuple[Fit, set[int]]:
        parents = set(fit.parents)
        same = self.refit(fit, parents)  # As long a fit as each of its rivals.
        doubtful = set()
        for parent in parents:
            without = self.refit(fit, parents - {parent})
            seen = evidence[parent] = self.weigh(same, without, parent)
            # A gain that could be fitted noise must show in the residuals as well.
            slight = seen.association < CLEAR + fit.overfit / (1 + fit.slack)
            if not seen.clear or (slight and not self._promising(without, [parent])):
                doubtful.add(parent)
        doubtful -= self.required
        return self.refit(fit, parents - doubtful, thorough=True) if doubtful else same, doubtful

    def _admit(self, fit: Fit, others: list[int], evidence: dict[int, Evidence]) -> Fit:
        while others:
            parents = set(fit.parents)
            same = self.refit(fit, parents)
            fits = {other: self.refit(fit, parents | {other}) for other in others}
            evidence.update({other: self.weigh(fits[other], same, other) for other in others})
            others = [n for n in others if evidence[n].clear or evidence[n].odds() > 0]
            if others:
                best = max(others, key=lambda other: self._merit(other, evidence[other]))
                others.remove(best)
                fit = self.refit(fits[best], parents | {best}, thorough=True)
        return fit

    def _merit(self, number: int, seen: Evidence) -> float:
        """An arc is likelier than a hidden cause that fits about as well."""
        return seen.gain * (_NOISE_DISCOUNT if self.sample.is_noise(number) else 1)

    def _promising(self, fit: Fit, others: list[int]) -> list[int]:
        promise = (
            self.family.promise(self.sample, self.node, fit, others) if others else np.empty(0)
        )
        return [others[k] for k in np.argsort(-promise)[:_MOST_NEWCOMERS] if promise[k] > 0]
