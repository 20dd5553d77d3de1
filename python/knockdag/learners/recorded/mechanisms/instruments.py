"""A check of the arcs that no experiment has settled, by their sources' parents."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knockdag.learners.recorded.mechanisms.family import Family, Fit, Parents
from knockdag.learners.recorded.mechanisms.regression import Regression
from knockdag.learners.recorded.mechanisms.sample import Sample

_LACK_OF_FIT = 0.005  # The share of a gain that an additive fit may leave where there is none.
_INVALID = 0.25  # How often a stand-in passes as a cause would: instruments can be confounded too.
# Two fits of one node differ by chance: the lead of the one that was trained first, and the spread
# that a nat of evidence takes, both in slacks.
_HEAD_START, _SPREAD = 1.5, 3.0
_MOST_LOG_BAYES = 4.0


class Instrument(NamedTuple):
    """What a parent of `source` says of the arc from `source` to a node.

    A cause passes its own parents' effects on. If the source is a child of the node, or shares a
    hidden cause with it, they show only beside the source, whose part they cancel.
    """

    parent: int
    source: int
    colliders: Parents  # The source, and the others without which the parent has no gain.
    left: float  # The share of the parent's gain that is left without them.
    cancels: float  # The chance that the parent only cancels them, if they are no causes.
    log_bayes: float  # For an arc from the source.


def _bayes_for_none(gain: float, expected: float) -> float:
    """The Bayes factor for no effect behind a gain, against one that is of the size expected."""
    none, some = 1 + _LACK_OF_FIT * expected, 1 + max(gain, expected)
    return float(np.sqrt(some / none) * np.exp(gain / some / 2 - gain / none / 2))


def joint_log_bayes(each: Iterable[float]) -> float:
    """What all the checks of one arc say for it."""
    return -float(np.logaddexp(np.log(1 - _INVALID) - sum(each), np.log(_INVALID)))


def value_against_noise(
    sample: Sample, node: int, family: Family, fit: Fit, source: int, source_fit: Fit
) -> float:
    """The log Bayes factor for an arc, from a fit with the source's own noise in its place.

    A cause acts through its whole value. A hidden cause that it shares with the node is only in its
    noise, to which its parents add nothing of use (a control function; Hausman, 1978).
    """
    own_noise = source_fit.errors(sample, source) * sample.usual(source)
    part = sample.part([*fit.parents, node], own_noise)
    target = len(fit.parents)
    near = replace(fit, parents=tuple(range(target)))
    others = tuple(k for k, parent in enumerate(fit.parents) if parent != source)
    value, noise = (
        family.refit(part, target, parents, near).score
        for parents in (near.parents, (*others, target + 1))
    )
    lead = (value - noise - _HEAD_START * fit.slack) / (_SPREAD * (1 + fit.slack))
    return float(np.clip(lead, -_MOST_LOG_BAYES, _MOST_LOG_BAYES))


def share_of_triangles(graph: Sequence[Parents]) -> float:
    """How often a parent's parent is a parent too; one in five, until the graph says otherwise."""
    closed = [above in own for own in graph for parent in own for above in graph[parent]]
    return (sum(closed) + 1) / (len(closed) + 5)


def instruments(
    sample: Sample, node: int, graph: Sequence[Parents], doubted: Collection[int], triangles: float
) -> list[Instrument]:
    """One for each parent of each of the node's `doubted` parents."""
    parents = set(graph[node])
    above = {parent for source in doubted for parent in graph[source]}
    if not above:
        return []
    fit, found = Regression(sample, node, sorted(parents | above)), []
    for parent in sorted(above):
        children = tuple(source for source in sorted(doubted) if parent in graph[source])
        beside = fit.gain(parent, parents) if parent in parents else 0.0
        gains = {
            gone: fit.gain(parent, parents - set(gone))
            for gone in {children, *((source,) for source in children)}
        }
        for source in children:
            gone = min((source,), children, key=gains.__getitem__) if beside else (source,)
            # Without the colliders the node is noisier, and any gain is smaller for that.
            noise, more = (
                np.trace(fit.residual(node, some)) for some in (parents, parents - set(gone))
            )
            alone, expected = gains[gone], beside * noise / more
            if_cause, if_not = (
                triangles + (1 - triangles) * _bayes_for_none(*pair)
                for pair in ((beside, alone), (alone, expected))
            )
            cancels = 1 - triangles / if_not if beside else 0.0
            left = (alone + 1) / (expected + 1)
            found.append(Instrument(parent, source, gone, left, cancels, np.log(if_cause / if_not)))
    return found
