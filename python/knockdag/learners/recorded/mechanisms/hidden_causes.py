"""Correlated errors: a node takes the noise of another with which it shares a hidden cause."""

from __future__ import annotations

import numpy as np

from knockdag.learners.recorded.mechanisms.control_functions import Inputs
from knockdag.learners.recorded.mechanisms.family import (
    PENALTY,
    Fit,
    Parents,
    WithNoise,
    chance_gain,
)
from knockdag.learners.recorded.mechanisms.parents import Choice
from knockdag.learners.recorded.mechanisms.paths import children_of, reached
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.search import Search

_LEAST_CORRELATION = 0.1
_MOST_NOISES = 12
_ENOUGH_ROWS = 10_000
# In idle inputs' gains: the worth of one input fewer, and the gain that a short fit needs.
_AS_GOOD, _PROMISING = 6.0, 4.0


class HiddenCauses:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._round, self._waiting = 0, False
        self._proposed: set[tuple[int, Inputs]] = set()
        self._behind_noise: dict[int, Parents] = {}  # The inputs of the fit that left each noise.

    def propose(self) -> bool:
        """Give each node the noises that explain it better. Returns whether to go on."""
        self.renew_noises()
        search = self._search
        if len(search.sample.control) == search.sample.nrows:
            return False  # Controls alone get their equivalence class.
        self._round, self._waiting = self._round + 1, False
        allowed, correlated = search.allowed(), _correlated(search.sample)
        children = children_of(search.upstream)
        # The nodes whose parents are all given keep the linear model's account of hidden causes.
        nodes = [n for n in correlated if not search.known[search.start.candidates[n], n].all()]
        found = search.each(
            lambda n: self._explained(n, correlated[n], allowed[n], reached(children, [n])), nodes
        )
        return search.apply_each(dict(zip(nodes, found, strict=True))) or self._waiting

    def renew_noises(self) -> None:
        """They are what the present fits leave. A category or a count has no noise of its own."""
        search, noises = self._search, {}
        sample = search.sample
        for node, fit in enumerate(choice.fit for choice in search.choices):
            if fit.parents != self._behind_noise.get(node) and isinstance(fit.mechanism, WithNoise):
                inputs = search.seen_by(node).values(fit.parents)
                noises[node] = fit.mechanism.noise(inputs, sample.codes[node])
                self._behind_noise[node] = fit.parents
        search.take_noises(noises)
        taken = {node: own for node in range(sample.nnodes) if (own := search.noises_taken(node))}
        stale = [node for node, own in taken.items() if noises.keys() & {node, *own}]
        found = search.each(lambda node: search.selector(node).renew(search.choices[node]), stale)
        search.apply_each(dict(zip(stale, found, strict=True)))

    def _explained(
        self, node: int, correlated: set[int], allowed: Parents, below: set[int]
    ) -> Choice:
        """Broken lines propose the inputs, and the node's own family may turn them down."""
        search = self._search
        old, selector = search.choices[node], search.selector(node)
        # A hidden cause whose effect is even makes no correlation, but it does make a clear gain.
        others = correlated.union(n for n, seen in old.evidence.items() if seen.clear)
        others -= below | set(old.fit.parents)
        if self._round == 1 and len(search.sample.targeted[node]):
            # They may be this node's children, which its experiment can show once they are tried.
            if others:
                self._waiting = True
            others = set()
        best = search.checks(node, others).best
        if best == set(old.fit.parents) or (node, best) in self._proposed:
            return old
        self._proposed.add((node, best))
        # Most proposals are the lines' own lack of fit, which a short fit is enough to show.
        near, dropped = selector.refit(old.fit, set(best)), len(set(old.fit.parents) - best)
        if not _is_worth(near, old.fit, dropped, 1) or not _is_worth(
            near, selector.refit(old.fit, set(old.fit.parents)), dropped, _PROMISING
        ):
            return old
        # A new noise may stand in for its node's value, which an experiment can tell.
        owners = set(map(search.sample.owner, best)) - set(search.upstream[node])
        rivals = (n for n in owners if len(search.sample.targeted[n]) and n in allowed)
        fit = selector.refit(near, {*best, *rivals, *selector.required}, thorough=True)
        # A value always adds a little to its noise, so it returns only with an experiment's word.
        gone = {n for n in set(search.graph[node]) - best if not search.shown(n, node)}
        new = selector.improve(Choice(fit, old.evidence), tuple(sorted(set(allowed) - gone)))
        saved = len(old.fit.parents) - len(new.fit.parents)
        return new if _is_worth(new.fit, old.fit, saved, 1) else old


def _is_worth(new: Fit, old: Fit, saved: int, least: float) -> bool:
    """Given its node's parents, a noise fits as well as the value: it must gain, or save inputs."""
    return (new.score - old.score) / (PENALTY + old.slack) > least - _AS_GOOD * max(saved, 0)


def _correlated(sample: Sample) -> dict[int, set[int]]:
    """For each node that has a noise, those whose noises go with it."""
    nodes = np.array(sorted(sample.noises), np.intp)
    lines = np.array([sample.noises[n].codes[:_ENOUGH_ROWS] for n in nodes], ndmin=2)
    products = lines @ lines.T
    squared = products**2 / (np.outer(products.diagonal(), products.diagonal()) + 1e-9)
    least = max(_LEAST_CORRELATION**2, 2 * chance_gain(1, PENALTY) / max(lines.shape[1], 1))
    return {
        node: {int(nodes[k]) for k in np.argsort(-own)[:_MOST_NOISES] if own[k] > least}
        for node, own in zip(nodes.tolist(), squared, strict=False)
    }
