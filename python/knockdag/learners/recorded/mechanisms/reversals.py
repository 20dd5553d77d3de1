"""Turning arcs round: which are worth trying, and how the new graph compares with the old."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from knockdag.learners.recorded.mechanisms import linear, smooth
from knockdag.learners.recorded.mechanisms.family import PENALTY, Parents, chance_gain, worth
from knockdag.learners.recorded.mechanisms.parents import Choice
from knockdag.learners.recorded.mechanisms.paths import reached
from knockdag.learners.recorded.mechanisms.sample import Sample

if TYPE_CHECKING:
    from knockdag.learners.recorded.mechanisms.search import Search

_MISSHAPEN = 0.05  # Log-likelihood for each row.
_CANCELLED = 0.2  # The share of a gain that is left, below which the sources look like colliders.


class Direction(NamedTuple):
    """Log odds that an arc points the way it does."""

    odds: float  # Against a graph that differs in directions alone.
    margin: float  # Between this graph and the one that was tried, colliders and all.


@dataclass(frozen=True, eq=False)
class Reversal:
    choices: dict[int, Choice]
    gain: float  # In the score, beyond what two fits of one model may differ by.
    present: Direction


def turnable(search: Search, node: int) -> list[Parents]:
    """Sets of parents that may be children, with which none of the others comes after one.

    Each doubted parent is one, with the much weaker parents that it leads to. So are all that
    look like colliders: a node that follows several children gains nothing by passing one.
    """
    graph, doubted, evidence = search.graph, search.doubted(node), search.choices[node].evidence
    above = {parent: reached(graph, [parent]) for parent in graph[node] if doubted}
    sets = []
    for source in doubted:
        weaker = (n for n in above if evidence[n].gain < evidence[source].gain / 4)
        sets.append({source, *(n for n in weaker if source in above[n])})
    if len(doubted) > 1:
        cancelling = (each for each in search.instruments(node) if each.left < _CANCELLED)
        colliders = {source for each in cancelling for source in each.colliders}
        colliders |= {n for n in doubted if colliders & above[n]}
        sets += [colliders] * (len(colliders) > 1 and colliders not in sets)
        if len(doubted) == len(above) and set(doubted) not in sets and _is_misshapen(search, node):
            sets.append(set(doubted))
    return [
        tuple(sorted(sources))
        for sources in sets
        if all(node in search.start.candidates[source] for source in sources)
        and not search.known[list(sources), node].any()
        and not any(sources & above[n] for n in above.keys() - sources)
    ]


def _is_misshapen(search: Search, node: int) -> bool:
    """Whether the node is so far from Gaussian that the first order shuns it as a root."""
    if search.families[node] is not smooth:
        return False
    alone = linear.refit(search.sample, node, ())
    return bool(linear.noise_gain(search.sample, node, alone).mean() > _MISSHAPEN)


def reversal(search: Search, sources: Parents, target: int) -> Reversal:
    """The nodes may take each other's parents as well, as an equivalent graph would."""
    sample, graph, ends = search.sample, search.graph, (*sources, target)
    shared = {parent for node in ends for parent in graph[node]}
    above = {n for n in shared if not reached(graph, [n]).intersection(sources)}
    kept, turned, options = [search.longer_fit(node) for node in ends], [], []
    for node in ends:
        selector, old = search.selector(node), search.choices[node]
        others = set(sources) if node == target else {target}
        own = set(old.fit.parents) ^ others
        wanted = above if node == target else own | above.intersection(graph[target])
        options.append(tuple(n for n in search.start.candidates[node] if n in wanted))
        sets = {frozenset(options[-1])}
        if not old.fit.slack:  # A table pays dearly for a parent that it does not need.
            sets.add(frozenset(own))
        fits = [selector.refit(old.fit, set(s), thorough=True) for s in sorted(sets, key=len)]
        evidence = {n: seen for n, seen in old.evidence.items() if n not in wanted}
        turned.append(Choice(max(fits, key=worth), evidence))
    slack = 2 * sum(fit.slack for fit in kept)
    # Under a soft intervention a node still follows its parent, which its own fit leaves out.
    soft = sum(_dependence(sample, n, target) - _dependence(sample, target, n) for n in sources)

    def compared() -> tuple[float, np.ndarray]:
        gain, change = soft, np.zeros(sample.nrows)
        for node, new, old in zip(ends, turned, kept, strict=True):
            noise_gain = search.families[node].noise_gain
            shape = noise_gain(sample, node, new.fit) - noise_gain(sample, node, old)
            gain += worth(new.fit) - worth(old) + shape.sum()
            change += new.fit.likelihood - old.likelihood + shape
        return gain, change

    at_stake = sum(search.choices[target].evidence[source].gain for source in sources)
    gain, change = compared()
    if hopeful := gain > -(2 * slack + PENALTY * len(shared) + at_stake / 20):
        jobs = zip(ends, turned, options, strict=True)
        turned = [search.selector(node).improve(new, allowed) for node, new, allowed in jobs]
        gain, change = compared()
    usual = np.all([sample.usual(node) for node in ends], axis=0)
    odds = _odds(-change[~usual], -soft, 1.0)
    if slack:  # Lines and tables fit alike in both directions, where nothing was set.
        odds += _odds(-change[usual], 0.0, 2 * slack)
    # Only their scores are exact enough to weigh a collider.
    present = Direction(odds, np.inf if slack else abs(gain))
    choices = dict(zip(ends, turned, strict=True))
    return Reversal(choices, gain - 1 - slack / 2 if hopeful else -np.inf, present)


def _odds(changes: np.ndarray, extra: float, noise: float) -> float:
    """The log odds that the sum of these changes in log-likelihood is truly positive (Vuong)."""
    statistic = (changes.sum() + extra) / np.sqrt(changes @ changes + noise**2)
    return float(log_ndtr(statistic) - log_ndtr(-statistic))


def _dependence(sample: Sample, node: int, other: int) -> float:
    """What `other` tells of `node` beyond chance, in the rows in which `node` is targeted."""
    rows = sample.targeted[node]
    own, given = (
        sample.features[np.ix_(sample.plain_lines([node]), rows)],
        sample.block(other)[:, rows],
    )
    if len(rows) < 4 * (len(own) + len(given)):
        return 0.0
    joint = np.cov(np.vstack([own, given])) + 1e-4 * np.eye(len(own) + len(given))
    whole, first, second = (
        np.linalg.slogdet(joint[part, part])[1]
        for part in (slice(None), slice(len(own)), slice(len(own), None))
    )
    gain = len(rows) / 2 * (first + second - whole)
    return float(max(gain - chance_gain(len(own) * len(given), 1.0), 0))
