"""Turning arcs round: which are worth trying, and how the new graph compares with the old."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from knockdag.learners.recorded.mechanisms import linear, smooth
from knockdag.learners.recorded.mechanisms.family import PENALTY, Parents, chance_gain, worth
from knockdag.learners.recorded.mechanisms.parents import Choice
from knockdag.learners.recorded.mechanisms.paths import reached
from knockdag.learners.recorded.mechanisms.sample import Sample
from knockdag.learners.recorded.mechanisms.search import Direction, Search

_MISSHAPEN = 0.05  # Log-likelihood for each row.
_DECISIVE = 5.0  # Log odds from the rows that set an end, which overrule the fit to the others.
_PLAIN = 50.0  # A gain that a soft intervention would leave enough of to be seen.


@dataclass(frozen=True, eq=False)
class Reversal:
    choices: dict[int, Choice]
    gain: float  # In the score, beyond what two fits of one model may differ by.
    present: Direction


def are_hard(search: Search) -> bool:
    """Whether the targets have stopped following their strongest parents."""
    sample, follows = search.sample, []
    for node, choice in enumerate(search.choices):
        gains = {n: choice.evidence[n].gain for n in search.graph[node]}
        if max(gains.values(), default=0) * len(sample.targeted[node]) > _PLAIN * sample.nrows:
            follows.append(_dependence(sample, node, max(gains, key=gains.__getitem__)) > PENALTY)
    return 4 * sum(follows) + 2 <= len(follows)


def turnable(search: Search, node: int) -> list[Parents]:
    """Sets of parents that may be children, with which none of the others comes after one.

    Each doubted parent is one, with the much weaker parents that it leads to. So are all that
    look like colliders: a node that follows several children gains nothing by passing one.
    """
    graph, doubted, evidence = search.graph, search.doubted(node), search.choices[node].evidence
    above = {parent: reached(search.upstream, [parent]) for parent in search.upstream[node]}
    # What passes for a hidden cause may be the node's own effect, which its experiment shows.
    shared = set(search.noises_taken(node)) - set(graph[node])
    sets = [{n} for n in sorted(shared) if len(search.sample.targeted[node])]
    for source in doubted:
        weaker = (n for n in graph[node] if evidence[n].gain < evidence[source].gain / 4)
        sets.append({source, *(n for n in weaker if source in above[n])})
    if len(doubted) > 1:
        colliders = search.checks(node).colliders.intersection(doubted)
        colliders |= {n for n in doubted if colliders & above[n]}
        sets += [colliders] * (len(colliders) > 1 and colliders not in sets)
        if (
            len(doubted) == len(graph[node])
            and set(doubted) not in sets
            and _is_misshapen(search, node)
        ):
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


def reversal(search: Search, sources: Parents, target: int, hard: bool) -> Reversal:
    """The nodes may take each other's parents as well, as an equivalent graph would."""
    sample, graph, ends = search.sample, search.graph, (*sources, target)
    shared = {parent for node in ends for parent in graph[node]}
    above = {n for n in shared if not reached(search.upstream, [n]).intersection(sources)}
    kept, turned, options = [search.longer_fit(node) for node in ends], [], []
    for node in ends:
        selector, old = search.selector(node), search.choices[node]
        gone = {*sources, *map(sample.noise_of, sources)}
        own = set(old.fit.parents) - gone if node == target else {*old.fit.parents, target}
        wanted = above if node == target else own | above.intersection(graph[target])
        options.append(tuple(n for n in search.start.candidates[node] if n in wanted))
        sets = {frozenset(options[-1]) | {n for n in own if sample.is_noise(n)}}
        if not old.fit.slack:  # A table pays dearly for a parent that it does not need.
            sets.add(frozenset(own))
        fits = [selector.refit(old.fit, set(s), thorough=True) for s in sorted(sets, key=len)]
        evidence = {n: seen for n, seen in old.evidence.items() if n not in wanted}
        turned.append(Choice(max(fits, key=worth), evidence))
    slack = 2 * sum(fit.slack for fit in kept)
    # Under a soft intervention a node still follows its parent, which its own fit leaves out.
    soft = sum(_dependence(sample, n, target) - _dependence(sample, target, n) for n in sources)
    soft *= not hard

    def compared() -> tuple[float, np.ndarray]:
        gain, change = soft, np.zeros(sample.nrows)
        for node, new, old in zip(ends, turned, kept, strict=True):
            noise_gain, seen = search.families[node].noise_gain, search.seen_by(node)
            shape = noise_gain(seen, node, new.fit) - noise_gain(seen, node, old)
            gain += worth(new.fit) - worth(old) + shape.sum()
            change += new.fit.likelihood - old.likelihood + shape
        return gain, change

    old = search.choices[target]
    at_stake = sum(old.evidence[n].gain for n in old.fit.parents if sample.owner(n) in sources)
    usual = np.all([sample.usual(node) for node in ends], axis=0)
    gain, change = compared()
    hopeful = gain > -(2 * slack + PENALTY * len(shared) + at_stake / 20)
    if hopeful := hopeful or _odds(change[~usual], soft, 1.0) > _DECISIVE:
        jobs = zip(ends, turned, options, strict=True)
        turned = [search.selector(node).improve(new, allowed) for node, new, allowed in jobs]
        gain, change = compared()
    odds = _odds(-change[~usual], -soft, 1.0)
    if slack and abs(odds) > _DECISIVE:  # A network's lack of fit can outweigh so few rows.
        gain = -np.sign(odds) * max(abs(gain), slack + 2)
    elif slack:  # Lines and tables fit alike in both directions, where nothing was set.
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
        sample.plain([node])[:, rows],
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
