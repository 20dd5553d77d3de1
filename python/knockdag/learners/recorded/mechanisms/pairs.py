"""The pairs that a search tried, with all the evidence on each, and their probabilities."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from knockdag.learners.recorded.mechanisms.arc_shares import Shares, arc_probabilities
from knockdag.learners.recorded.mechanisms.evidence import Evidence
from knockdag.learners.recorded.mechanisms.search import Search

Pair = tuple[int, int]
_NOISE_SUFFICES = -4.0  # The log Bayes factor for an arc, where the fit needs the noise alone.
_REFUTED = -2.0  # The same, from which a clear gain is put down to a hidden cause.


def weighed_pairs(search: Search) -> dict[Pair, Evidence]:
    """By target and then by source. The opposite of an arc is left out."""
    sample, nodes = search.sample, range(search.sample.nnodes)
    found = {
        (source, node): seen
        for node, choice in enumerate(search.choices)
        for source, seen in choice.evidence.items()
        if source < sample.nnodes
    }
    factors: dict[Pair, float] = {}
    for node, checks in zip(nodes, search.each(search.checks, nodes), strict=True):
        # A slight gain is in doubt for its lack of fit, of which these checks say nothing.
        factors |= {(n, node): f for n, f in checks.log_bayes.items() if found[n, node].clear}
        for other in search.confounded(node):
            if other not in search.graph[node]:
                for pair in ((other, node), (node, other)):
                    if not (pair in found and found[pair].clear and len(sample.targeted[pair[0]])):
                        found[pair] = search.choices[node].evidence[sample.noise_of(other)]
                    factors[pair] = _NOISE_SUFFICES
            elif len(sample.targeted[other]) and not search.start.moved[other, node]:
                # The value only marks the rows in which an experiment hid the noise.
                factors[other, node] = _NOISE_SUFFICES - max(found[other, node].experiment, 0)
    return {
        pair: found[pair]._replace(experiment=found[pair].experiment + factors.get(pair, 0))
        for pair in sorted(found, key=lambda pair: pair[::-1])
        if pair[1] not in search.graph[pair[0]]
    }


def pair_probabilities(search: Search, weighed: dict[Pair, Evidence]) -> Shares:
    """Of an arc one way or the other."""
    graph, sharing = search.graph, defaultdict(set)
    refuted = [
        (source, node)
        for (source, node), seen in weighed.items()
        if seen.clear and seen.experiment < _REFUTED and source not in graph[node]
    ]
    taken = [(other, node) for node in range(len(graph)) for other in search.confounded(node)]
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
