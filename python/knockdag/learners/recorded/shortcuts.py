"""Arcs that may be shortcuts or detours: i -> k for i -> m -> k, or the other way about.

A sweep changes one node's parents at a time, so it cannot trade arcs into the children of m for
one arc into m, nor back. Here each trade is weighed, to make it if it pays and to doubt the arcs if
it might.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from knockdag import _core
from knockdag.learners.priors import among, pair_keys
from knockdag.learners.recorded.arc_priors import ArcPriors
from knockdag.learners.recorded.hyperparameters import Slab
from knockdag.learners.recorded.posterior import PairLikelihoods, WeighedPairs
from knockdag.support.strips import strips

_PLAUSIBLE = 0.02  # A pair below this probability is no part of another route.
_WELL_JUDGED = 50.0  # A gain in log-odds that may be off by 1.
_TEMPER = 0.7  # It makes the stated probabilities right on simulations of many kinds.
_MOST_ODDS = 30.0
_MISJUDGED = 2.0  # A trade that failed in spite of these log-odds was not weighed well.


class Trades(NamedTuple):
    """An arc, by its place among the pairs, a parent or child of its target, and the log-odds
    against the graph as it is that the arc leads to that neighbour instead."""

    arc: np.ndarray
    neighbour: np.ndarray
    key: np.ndarray  # Of the pair from the arc's source to the neighbour.
    log_odds: np.ndarray

    def take(self, entries: np.ndarray | slice) -> Trades:
        return Trades(*(column[entries] for column in self))


class Shortcuts:
    """The doubtful arcs of one sweep. One that its edge vouches for is not among them."""

    def __init__(
        self,
        pairs: WeighedPairs,
        is_vouched: np.ndarray,
        likelihoods: PairLikelihoods,
        priors: ArcPriors,
        node_information: np.ndarray,
    ) -> None:
        self._node_information = node_information.clip(1e-100)
        self._pairs, self._likelihoods = pairs, likelihoods
        self._is_vouched = is_vouched
        self._slab, self._base_odds = priors.slab, priors.base_odds
        self._passed_share = priors.passed_share
        self._false_edges = max(1 - priors.edges.arc_share, 0)
        self._forbidden = priors.given.forbidden
        self._mediator_share = priors.mediator_share
        self._untargeted = np.flatnonzero(~priors.is_target[: likelihoods.nnodes])
        self._prior = np.nan_to_num(pairs.log_odds - pairs.slab_bayes, nan=-np.inf)
        # What the background could explain of an arc is no evidence for it, or for any other.
        clear = likelihoods.clear_share(pairs.information, pairs.target)
        self._score, self._information = pairs.score * clear, pairs.information * clear
        # The odds against no arc at all, before rival parents took their share.
        plain = self._prior + _core.slab_log_bayes(self._slab, self._score, self._information)
        self._plain = np.maximum(plain, pairs.log_odds)

    def best_trades(self, tried: np.ndarray) -> Trades:
        """Those that pay and were not `tried`. A node takes part in one at a time, the best."""
        trades = self._trades
        trades = trades.take((trades.log_odds > 0) & ~np.isin(trades.key, tried))
        ends, best = (
            (self._pairs.target[trades.arc], trades.neighbour),
            np.zeros(len(self._base_odds)),
        )
        for node in ends:
            np.maximum.at(best, node, trades.log_odds)
        return trades.take(trades.log_odds >= np.maximum(best[ends[0]], best[ends[1]]))

    def averaged_odds(self, tried: np.ndarray) -> np.ndarray:
        """The pairs' log-odds, with the graphs that have another route for an arc counted too."""
        pairs, trades = self._pairs, self._trades
        trades = trades.take((trades.log_odds < _MISJUDGED) | ~np.isin(trades.key, tried))
        odds = trades.log_odds.clip(max=0)
        against = np.bincount(trades.arc, np.exp(odds), len(pairs.source)) + self._unseen_routes()
        with np.errstate(divide="ignore"):
            # A sweep takes the other equations as known, so its evidence counts only in part.
            none = np.maximum(-self._plain, -_TEMPER * self._plain)
            none += np.log(np.where(self._is_vouched, self._false_edges, 1))
            doubt = np.logaddexp(np.log(against), none)
        log_odds = -np.logaddexp(-pairs.log_odds, doubt)
        into = pairs.find(pairs.source[trades.arc], trades.neighbour)
        np.maximum.at(log_odds, into[into >= 0], odds[into >= 0] - np.log(2))
        return log_odds

    def may_pass_unseen(self, exposure: np.ndarray) -> np.ndarray:
        """The pairs whose effect could well take two arcs that are both too weak to have shown.

        `exposure` is the number of nodes on which each source's arcs would show.
        """
        pairs, nnodes = self._pairs, self._likelihoods.nnodes
        unshown = (1 - exposure / max(nnodes - 1, 1)).clip(0)
        routes = special.expit(self._base_odds[:nnodes]) @ unshown[:nnodes] * unshown[pairs.source]
        return (self._mediator_share * routes > _PLAUSIBLE) & ~self._is_vouched

    @cached_property
    def _trades(self) -> Trades:
        return Trades(*map(np.append, self._through_parents(), self._straight_to_children()))

    def _through_parents(self) -> Trades:
        pairs = self._pairs
        arc, second = self._beside(pairs.chosen, pairs.target)
        source, mediator = pairs.source[arc], pairs.source[second]
        # Without the arc, what it explains would be evidence of an effect on the mediator.
        passed = pairs.overlap[second] * self._score[arc]
        told = pairs.overlap[second] ** 2 * self._information[arc]
        # All the arcs from one source that agree in sign can be traded at once.
        group = np.unique(pair_keys(2 * source + (passed > 0), mediator), return_inverse=True)[1]
        sums = [np.bincount(group, part)[group] for part in (passed, told, self._plain[arc])]
        alone = _balance(self._gain(source, mediator, passed, told), self._plain[arc])
        together = _balance(self._gain(source, mediator, sums[0], sums[1]), sums[2])
        return Trades(arc, mediator, pair_keys(source, mediator), np.maximum(alone, together))

    def _straight_to_children(self) -> Trades:
        """A noisy node's shift is read from its children, and may be only that of one of them."""
        pairs = self._pairs
        arc, second = self._beside(pairs.chosen, pairs.source)
        arc, second = (x[pairs.source[arc] != pairs.target[second]] for x in (arc, second))
        source, child = pairs.source[arc], pairs.target[second]
        ratio = self._node_information[child] / self._node_information[pairs.target[arc]]
        passed = pairs.overlap[second] * self._score[arc] * ratio
        told = self._information[arc] * ratio
        odds = _balance(self._gain(source, child, passed, told), self._plain[arc])
        return Trades(arc, child, pair_keys(source, child), odds)

    def _gain(
        self, source: np.ndarray, target: np.ndarray, passed: np.ndarray, told: np.ndarray
    ) -> np.ndarray:
        """The log-odds that these pairs would gain from a score `passed`, with its information."""
        pairs, into = self._pairs, self._pairs.find(source, target)
        prior = np.where(into >= 0, self._prior[into], self._unlisted_prior(source, target))
        score, information = self._likelihoods.of(source, target)
        known = np.maximum(information, told)
        now, then = (
            prior + self._bayes(self._slab, score + more, known, target) for more in (0, passed)
        )
        refitted = passed**2 * np.minimum(pairs.variance[into], 1 / known.clip(1e-100)) / 2
        refitted *= self._likelihoods.clear_share(known, target)
        return np.where((into >= 0) & pairs.chosen[into], refitted, then - np.logaddexp(0, now))

    def _unseen_routes(self) -> np.ndarray:
        """For each pair, the odds against it of a route along two pairs that are not chosen."""
        pairs, slab = self._pairs, self._slab
        arc, second = self._beside(~pairs.chosen & (pairs.probability > _PLAUSIBLE), pairs.target)
        onward = pairs.effect[second]
        likelihood = self._score[arc] * onward, self._information[arc] * onward**2
        hinted = _core.slab_log_bayes(slab, *likelihood)
        hinted += self._unchosen(pairs.source[arc], pairs.source[second]) - self._plain[arc]
        hinted = np.exp((hinted + pairs.log_odds[second].clip(max=0)).clip(max=0))
        odds = np.bincount(arc, hinted, len(pairs.source)).astype(float)

        arcs = np.flatnonzero(pairs.chosen & ~self._is_vouched)
        source, target = pairs.source[arcs], pairs.target[arcs]
        spread = slab.spread * np.sqrt(2 * slab.size**2 + slab.spread**2) * self._passed_share
        step = slab.size * self._passed_share
        product = Slab(slab.size * step, spread, slab.wide * step, 0.5, slab.wide_share)
        blind = _core.slab_log_bayes(product, self._score[arcs], self._information[arcs])
        # Both routes are judged by the source's rate: a mediator would have given an edge too.
        blind += (self._prior[arcs] - self._base_odds[source]).clip(-_MOST_ODDS, _MOST_ODDS)
        blind = np.exp((blind - self._plain[arcs]).clip(max=_MOST_ODDS))
        odds[arcs] += blind * self._blind_routes(source, target)
        return odds.clip(max=1)

    def _blind_routes(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The odds of an arc into some untargeted node, and of one from it that shows no edge."""
        sources, place = np.unique(source, return_inverse=True)
        odds, nodes = np.zeros(len(source)), self._untargeted
        rates = special.expit(self._base_odds[nodes])
        shape = (len(self._base_odds),) * 2
        barred = sparse.csr_array((np.ones(len(self._forbidden)), self._forbidden.T), shape)
        barred = sparse.csr_array(barred.sign()[nodes][:, target].T)
        for some in strips(len(nodes), len(sources)) if len(nodes) else ():
            ends = np.repeat(sources[some], len(nodes)), np.tile(nodes, len(sources[some]))
            routes = special.expit(self._unchosen(*ends)).reshape(-1, len(nodes))
            routes *= rates
            arcs = np.flatnonzero((place >= some.start) & (place < some.stop))
            row, closed = place[arcs] - some.start, barred[arcs].tocoo()
            lost = np.bincount(closed.row, routes[row[closed.row], closed.col], len(arcs))
            odds[arcs] = routes.sum(axis=1)[row] - lost
        # Chance alone can make the first arc seem likelier than the source's rate of arcs.
        return odds.clip(0, special.expit(self._base_odds[source]) * rates.sum())

    def _unlisted_prior(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.where(among(source, target, self._forbidden), -np.inf, self._base_odds[source])

    def _unchosen(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The log-odds of these pairs, but for those that are chosen."""
        pairs, place = self._pairs, self._pairs.find(source, target)
        bayes = self._bayes(self._slab, *self._likelihoods.of(source, target), target)
        unlisted = self._unlisted_prior(source, target) + bayes
        odds = np.where(place >= 0, pairs.log_odds[place], unlisted)
        return np.where(
            (place >= 0) & pairs.chosen[place] | (source == target), -np.inf, odds.clip(max=0)
        )

    def _beside(self, others: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of each doubtful arc and each of `others` whose `end` is its target."""
        pairs = self._pairs
        masks = pairs.chosen & ~self._is_vouched, others & (pairs.source < self._likelihoods.nnodes)
        shape = len(others), len(self._base_odds)
        ends = [
            sparse.csr_array((mask[mask], (np.flatnonzero(mask), node[mask])), shape)
            for mask, node in zip(masks, (pairs.target, end), strict=True)
        ]
        arc, other = (ends[0] @ ends[1].T).nonzero()
        return arc[arc != other], other[arc != other]

    def _bayes(
        self, slab: Slab, score: np.ndarray, information: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        share = self._likelihoods.clear_share(information, target)
        return _core.slab_log_bayes(slab, score * share, information * share)


def _balance(gain: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """The gain is an approximation, which must not decide where both are great."""
    return gain - loss - (gain.clip(0) / _WELL_JUDGED) ** 2
