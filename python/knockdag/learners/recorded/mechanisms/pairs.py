"""The pairs that a search tried, with all the evidence on each, and their probabilities."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from knockdag.learners.recorded.mechanisms.arc_shares import Shares, arc_probabilities
from knockdag.learners.recorded.mechanisms.evidence import Evidence
from knockdag.learners.recorded.mechanisms.search import Search

Pair = tuple[int, int]
# The log Bayes factor for an arc where the fit needs the noise alone. An experiment doubles it.
_NOISE_SUFFICES = -4.0
_REFUTED = -2.0  # The same, from which a clear gain is put down to a hidden cause.
# A pair is named from this chance of hidden causes, or from these log odds of its noise's gain.
_LIKELY, _PLAIN = 0.7, 50.0


def weighed_pairs(search: Search) -> dict[Pair, Evidence]:
    """By target and then by source. The opposite of an arc is left out."""
    sample, nodes = search.sample, range(search.sample.nnodes)
    found = {
        (source, node): seen
        for node, choice in enumerate(search.choices)
        for source, seen in choice.evidence.items()
        if not sample.is_noise(source)
    }
    factors: dict[Pair, float] = {}
    # Only these experiments were tested for what they moved.
    alone = {min(own) for own in sample.targets if len(own) == 1 and len(sample.control)}
    for node, checks in zip(nodes, search.each(search.checks, nodes), strict=True):
        # A slight gain is in doubt for its lack of fit, of which these checks say nothing.
        factors |= {(n, node): f for n, f in checks.log_bayes.items() if found[n, node].clear}
        for other in set(search.noises_taken(node)) - set(search.graph[node]):
            seen = search.choices[node].evidence[sample.noise_of(other)]
            for source, target in ((other, node), (node, other)):
                if source in search.start.candidates[target]:
                    found[source, target] = seen
                    factors[source, target] = _NOISE_SUFFICES * (1 + (source in alone))
    arcs = {(i, j): seen for (i, j), seen in found.items() if i in alone and i in search.graph[j]}
    for pair, factor in _unmoved(search, arcs).items():
        factors[pair] = factors.get(pair, 0) + factor
    return {
        pair: found[pair]._replace(experiment=found[pair].experiment + factors.get(pair, 0))
        for pair in sorted(found, key=lambda pair: pair[::-1])
        if pair[1] not in search.graph[pair[0]]
    }


def _unmoved(search: Search, arcs: dict[Pair, Evidence]) -> dict[Pair, float]:
    """Log Bayes factors for the arcs whose source's experiment left the target as it was.

    Such a source may help in those rows only because another input is a collider.
    """
    moved = {pair: search.start.moved[pair] > 0 for pair, seen in arcs.items() if seen.clear}
    power, factors = sum(moved.values()) / (len(moved) + 1), {}
    for source, node in (pair for pair in arcs if not search.start.moved[pair]):
        helped = max(arcs[source, node].experiment, 0)
        if source in search.noises_taken(node):  # The value marks the rows with imputed noise.
            factors[source, node] = _NOISE_SUFFICES - helped
        elif arcs[source, node].clear:
            factors[source, node] = np.log1p(-power) - power * helped
    return factors


def confounded_pairs(search: Search, hidden: float) -> list[Pair]:
    """`hidden` is the chance of any hidden cause. A noise may also make up for a lack of fit."""
    return [
        (other, node)
        for node, choice in enumerate(search.choices)
        for other in search.noises_taken(node)
        if hidden > _LIKELY or choice.evidence[search.sample.noise_of(other)].association > _PLAIN
    ]


def pair_probabilities(search: Search, weighed: dict[Pair, Evidence]) -> Shares:
    """Of an arc one way or the other."""
    graph, sharing = search.graph, defaultdict(set)
    refuted = [
        (source, node)
        for (source, node), seen in weighed.items()
        if seen.clear and seen.experiment < _REFUTED and source not in graph[node]
    ]
    taken = [(other, node) for node in range(len(graph)) for other in search.noises_taken(node)]
    for first, second in refuted + taken:
        sharing[first].add(second)
        sharing[second].add(first)
    # A third child of their hidden cause looks like a parent of both, and a parent of one helps to
    # tell what the hidden cause gave the other.
    beside = [
        source in graph[node] and any(source in (n, *graph[n]) for n in sharing[node])
        for source, node in weighed
    ]
    return arc_probabilities(list(weighed), list(weighed.values()), np.array(beside, bool))
