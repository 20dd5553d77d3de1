"""The prior odds of every arc, learned from those that a sweep has found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from knockdag.contrasts import DOUBT_Z
from knockdag.learners.priors import Priors, among, pair_ends, pair_keys
from knockdag.learners.recorded.attenuation import Attenuation, fit_attenuation
from knockdag.learners.recorded.confounding import confounding_bayes
from knockdag.learners.recorded.edge_types import (
    EdgeTypes,
    chance_of_being_real,
    learn_edge_types,
    reliabilities,
    unchecked,
)
from knockdag.learners.recorded.guides import Guides
from knockdag.learners.recorded.hyperparameters import Slab, fit_slab, propensities
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.posterior import WeighedPairs, places
from knockdag.learners.recorded.skeleton import Skeleton

# First guesses, which the screen's own arcs soon outweigh.
_ARCS_PER_NODE, _USUAL_CORRELATION, _PRIOR_ARCS = 1.5, 0.3, 0.3
_FIRST_TYPES, _FIRST_FOR_COUNTS = (0.6, 0.2, 0.1), (0.0, 0.2, 0.1)
_FIRST_IF_SUFFICIENT = 0.998, 0.001, 0.0005
_FIRST_MEDIATOR_SHARE = 0.4
_UNFAITHFUL = 0.005  # The share of arcs that show no edge however many rows there are.
_LOOPING = 0.1  # How likely an arc is beside its reverse, against one elsewhere.

_SAME_SIGN = 0.95  # The chance that an arc has the sign of its edge.
_SHOWN_Z2 = 14.0  # From here on, the means show an arc by themselves.
_LEAST_SHOWING = 0.4
# With this many moved targets, or this share of the nodes, what they show counts half elsewhere.
_TELLING_TARGETS, _TELLING_SHARE = 10, 0.1
_KNOWN_ODDS = 50.0
_BLURRED = 0.8  # Of the attenuated slopes, those that give no more than a sign.
_MOST_BY_CANCELLING = 2.0
_DETOUR = 0.25  # The chance that what moves an arc's source reaches its target another way too.
_FIRM_Z = 5.0  # A slope beyond this is not much larger for having been chosen.
_NO_PAIRS = np.zeros(0, dtype=np.int64), np.zeros(0)  # Keys of pairs, and a value for each.


class ListedPairs(NamedTuple):
    """The pairs with priors of their own, by target. The columns of `table` are the core's."""

    source: np.ndarray
    target: np.ndarray
    table: np.ndarray
    reverse: np.ndarray


class ArcPriors:
    """Sources are of three kinds: targets, other nodes, and targets that can show no edge."""

    edges: EdgeTypes

    def __init__(
        self, means: Means, skeleton: Skeleton, given: Priors, nnodes: int, *, sufficient: bool
    ) -> None:
        """If `sufficient`, the first guess is that nothing is hidden."""
        self._means, self.given, self.attenuation = means, given, Attenuation()
        self._set_skeleton(skeleton)
        if means.has_interventions:
            first: Any = _FIRST_IF_SUFFICIENT if sufficient else _FIRST_TYPES
            first = np.where(means.sampled[skeleton.source, None], _FIRST_FOR_COUNTS, first)
            self.edges = self.edges._replace(chances=self.edges.real[:, None] * first)
        self.slab, self.mediator_share = Slab(), _FIRST_MEDIATOR_SHARE
        self.is_target = np.bincount(means.own_node, minlength=nnodes) > 0
        moved = np.abs(means.at_targets(means.z)) > DOUBT_Z
        self._is_moved = np.bincount(means.own_node, moved, nnodes) > 0
        self._varies = np.pad(means.varies_within & skeleton.covered, (0, nnodes - means.nmeasured))
        self._first_rate = min(_ARCS_PER_NODE / means.nmeasured, 0.3)
        missed = special.ndtr(skeleton.least_z - _USUAL_CORRELATION * np.sqrt(skeleton.df))
        self.first_unseen = min(1 - (1 - missed) * skeleton.covered_share + _UNFAITHFUL, 1)
        self._rates = self._first_rate * np.where(self._varies, self.first_unseen, 1)
        self._highest_rates = self._rates.copy()
        self._count, self._expected = np.ones((2, nnodes))
        self._silent = np.zeros(nnodes, dtype=bool)
        self._silent_share, self._narcs = np.ones(nnodes), np.zeros(nnodes)
        # Targets are picked as likely regulators, so a few of them say little of the other nodes.
        nmoved = self._is_moved.sum() + 0.1
        telling = _TELLING_SHARE * means.nmeasured
        self._elsewhere = nmoved / (nmoved + _TELLING_TARGETS) / (1 + (telling / nmoved) ** 3)
        self._counted, self.passed_share = _NO_PAIRS, _passed_share(means, moved)

    def _set_skeleton(self, skeleton: Skeleton) -> None:
        self._skeleton, self._reliability = skeleton, reliabilities(self._means, skeleton)
        self.confounding = confounding_bayes(skeleton, self._means.noise)
        self.edges, self._explained = unchecked(chance_of_being_real(skeleton)), _NO_PAIRS

    def go_on_with(self, skeleton: Skeleton, pairs: WeighedPairs) -> None:
        self._set_skeleton(skeleton)
        if self._means.has_interventions:
            self._update_edge_types(pairs, 1.0)

    @property
    def base_odds(self) -> np.ndarray:
        """For each source, the log-odds of an arc that shows no edge."""
        means = self._means
        rates = self._rates * np.where(self.is_target, 1, self._elsewhere)
        rates = rates * self._count / self._expected
        # A target whose level did not move needs arcs to vouch that it was hit at all.
        rates *= self._silent_share ** (1 / self._narcs.clip(1))
        programs = slice(len(means.index), None)
        rates[programs] = (self._count[programs] / means.nmeasured).clip(0.02)
        odds = special.logit(rates.clip(1e-12, 0.7))
        odds[: means.nmeasured][means.constant] = -np.inf
        return odds

    @property
    def unseen_share(self) -> np.ndarray:
        """Of each source's arcs, as many as may show no edge."""
        by_edges = self.edges.chances.sum() / self._skeleton.covered.sum() ** 2
        found = self._highest_rates / (self._highest_rates + by_edges * self._varies)
        # Too few rows also leave the means too weak to show how many arcs have no edge.
        return found.clip(self.first_unseen - _UNFAITHFUL)

    @property
    def proxy_odds(self) -> np.ndarray:
        """For each source, the log-odds that what other units seem to pass through it does not."""
        return -special.logit(self.mediator_share * np.where(self.is_target, 1, self._elsewhere))

    @property
    def active_targets(self) -> np.ndarray:
        """The targets that were moved, as their own levels or their arcs show."""
        return self.is_target & (self._is_moved | (self._narcs > 0.5))

    @property
    def exact_share(self) -> float:
        exact = self.edges.chances[~self._means.sampled[self._skeleton.source], 0].sum()
        return float(exact / (self.edges.chances.sum() + 1e-3)) * self._skeleton.covered_share

    @property
    def by_edges(self) -> float:
        """The share of all arcs that have an edge whose slope is their effect."""
        return self.exact_share * (1 - self.first_unseen)

    def listed_pairs(self) -> ListedPairs:
        skeleton, given = self._skeleton, self.given
        counted = self._counted[0][self._counted[1] > 0.05]
        ends: list[Any] = [
            (skeleton.source, skeleton.target),
            (skeleton.target, skeleton.source),
            pair_ends(counted),
            given.known.T,
            given.forbidden.T,
        ]
        keys = np.unique(np.concatenate([pair_keys(target, source) for source, target in ends]))
        target, source = pair_ends(keys)
        along = np.searchsorted(keys, pair_keys(skeleton.target, skeleton.source))
        against = np.searchsorted(keys, pair_keys(skeleton.source, skeleton.target))
        reverse = np.full(len(keys), -1)
        reverse[along], reverse[against] = against, along

        table = np.zeros((len(keys), 7))
        base, exact, signed, positive, slope, variance, explained = table.T
        exact[:] = signed[:] = -np.inf
        exact[along], signed[along], signed[against] = self._edge_odds().T
        # A pair's own share of its source's arcs is left out of its prior.
        own = np.append(self._counted[1], 0)[places(pair_keys(source, target), self._counted[0])]
        base[:] = self.base_odds[source] + np.log1p(-own / self._count[source])
        # The second arc of a loop of two needs no edge of its own.
        shares_edge = (reverse >= 0) & np.isfinite(base) & self.is_target[source]
        base[shares_edge] = base[shares_edge].clip(min=np.log(_LOOPING * self._first_rate))
        table[:, 1:3] += np.log((self._count[source] - own) / self._expected[source])[:, None]
        positive[:] = self.slab.positive_share
        positive[along] = positive[against] = 0.5 + np.sign(skeleton.slope) * (_SAME_SIGN - 0.5)
        slope[along], variance[along] = self.attenuation.effects(skeleton.slope, skeleton.variance)
        explained[along] = np.logaddexp(0, np.logaddexp(exact, signed))[along]
        place = places(pair_keys(source, target), self._explained[0])
        explained[place >= 0] = self._explained[1][place[place >= 0]]
        known = among(source, target, given.known)
        base[known] = _KNOWN_ODDS
        # Its edge is then spoken for, and says nothing of an arc the other way.
        table[known, 1:3] += 2 * _KNOWN_ODDS
        table[among(source, target, given.forbidden), :3] = -np.inf
        return ListedPairs(source, target, table, reverse)

    def _edge_odds(self) -> np.ndarray:
        skeleton, chances = self._skeleton, self.edges.chances.copy()
        # The slope on a count is attenuated by its sampling, so it is never the effect.
        sampled = self._means.sampled[skeleton.source]
        inexact = chances[:, 0] * np.where(sampled, 1, _BLURRED * self.attenuation.chance)
        chances[:, 0] -= inexact
        chances[:, 1] += inexact
        # Where the slope is not the effect, the order knows no more than the means have told it.
        chances[:, 1:] = chances[:, 1:].mean(axis=1, keepdims=True)
        odds = np.log(chances.clip(1e-300) / (1 - chances.sum(axis=1, keepdims=True)).clip(1e-9))
        if self._means.has_interventions:
            sources = np.column_stack([skeleton.source, skeleton.target])
            odds[:, :2] -= np.maximum(*self.confounding)[:, None]
            odds[:, 1:] += np.log(np.where(self.is_target[sources], 1, self._elsewhere))
        return odds

    def update(
        self,
        listed: ListedPairs,
        out: Mapping[str, np.ndarray],
        pairs: WeighedPairs,
        is_exact: np.ndarray,
        guides: Guides,
        pace: float,
    ) -> None:
        """The edge types and the share of mediators go only `pace` of the way."""
        self._silent_share, self._silent = guides.silent_share, guides.silent
        self._explained = pair_keys(listed.source, listed.target), out["explained"]
        if not self._means.has_interventions:
            return
        self._update_edge_types(pairs, pace)
        self._update_rates(pairs, out["exposure"])
        sized = np.where(is_exact, pairs.probability, self._counted[1] / _chance_of_showing(pairs))
        # A slope on a level that hardly moved says nothing of the usual size.
        telling = (
            self._is_moved if self._is_moved.sum() > self.is_target.sum() / 10 else self.is_target
        )
        self.slab = fit_slab(pairs.effect, pairs.variance, sized * telling[pairs.source])

        # Where the other units suggest an arc out of a target, how often do its own agree? A source
        # is a mediator or a proxy for all its targets alike, so each has one vote.
        checked = (out["passed_on_odds"] > 0) & (np.abs(out["own_bayes"]) > 1)
        checks = np.bincount(out["source"][checked])
        agreed = np.bincount(out["source"][checked], out["own_bayes"][checked] > 0)
        shares = agreed[checks > 0] / checks[checks > 0]
        share = (shares.sum() + _FIRST_MEDIATOR_SHARE) / (len(shares) + 1)
        self.mediator_share += (share - self.mediator_share) * pace

    def _update_edge_types(self, pairs: WeighedPairs, pace: float) -> None:
        skeleton = self._skeleton
        if not len(skeleton.slope):
            return
        along = pairs.find(skeleton.source, skeleton.target)
        against = pairs.find(skeleton.target, skeleton.source)
        given, slab = np.append(pairs.given_bayes, 0), np.append(pairs.slab_bayes, 0)
        bayes = np.column_stack([given[along], slab[along], slab[against]])
        sources = np.column_stack([skeleton.source, skeleton.source, skeleton.target])
        # With no edge at all, the arc would still have had its base rate.
        anyway = self.base_odds[sources[:, 1:]].clip(-1e9) + bayes[:, 1:]
        bayes -= np.logaddexp(0, np.logaddexp(*anyway.T))[:, None]
        # Only an intervention on the source is a check: any other may have moved a hidden cause.
        matched = bayes[:, 0] - bayes[:, 1].clip(0)
        bayes *= self.is_target[sources]
        # That would give some effect, but only by chance one that is just the slope.
        firm = (skeleton.z > _FIRM_Z) & ~self._means.sampled[skeleton.source]
        others = firm & ~self.is_target[skeleton.source]
        bayes[others, 0] = np.logaddexp(matched[others] + np.log1p(-_DETOUR), np.log(_DETOUR))
        # A wrong direction makes edges cancel too, so this counts for little as a check.
        bayes[:, :2] -= self.confounding.own.clip(max=_MOST_BY_CANCELLING)[:, None]
        # The shift of a silent source has no scale of its own, and so neither have its effects.
        firm &= (along >= 0) & pairs.chosen[along] & ~self._silent[skeleton.source]
        self.attenuation = fit_attenuation(
            skeleton.slope[firm], skeleton.variance[firm], pairs.take(along[firm]), self.slab
        )
        arcs = pairs.take(pairs.chosen)
        shape = (len(self._count),) * 2
        parents = sparse.csr_array((np.ones(len(arcs.source)), (arcs.target, arcs.source)), shape)
        siblings = parents[skeleton.source].multiply(parents[skeleton.target]).sum(axis=1) > 0
        children = sparse.csr_array(parents.T)
        routes = children[skeleton.source].multiply(parents[skeleton.target])
        routes += children[skeleton.target].multiply(parents[skeleton.source])
        redundant = siblings | (routes.sum(axis=1) > 0) | skeleton.is_weakest_side
        edges = learn_edge_types(
            skeleton, self.edges.real, self._reliability, redundant, bayes, self.attenuation.chance
        )
        self.edges = edges._replace(
            chances=self.edges.chances + pace * (edges.chances - self.edges.chances)
        )

    def _update_rates(self, pairs: WeighedPairs, exposure: np.ndarray) -> None:
        skeleton, nnodes = self._skeleton, len(self._count)
        # Only arcs that the means show count, as `exposure` counts only those that they would.
        shown = special.expit(pairs.score**2 / pairs.information.clip(1e-100) / 2 - _SHOWN_Z2 / 2)
        counted = pairs.probability * shown
        self._counted = pair_keys(pairs.source, pairs.target), counted
        self._narcs = count = np.bincount(pairs.source, counted, nnodes).astype(float)
        ends = np.column_stack([skeleton.source, skeleton.target])
        has_edge = among(pairs.source, pairs.target, np.vstack([ends, ends[:, ::-1]]))
        unseen = np.bincount(pairs.source, counted * ~has_edge, nnodes)
        self._count, self._expected = count + 1, count + 1
        for kind in (
            self._varies & ~self.is_target,
            *(self.is_target & (self._varies == side) for side in (True, False)),
        ):
            self._count[kind], self._expected[kind] = propensities(count[kind], exposure[kind])
        # Where slopes are not effects, many arcs may have no slope to speak of.
        first_unseen = max(self.first_unseen, (1 - self.exact_share) ** 2 / 4)
        for kind, share in ((self._varies, first_unseen), (~self._varies, 1.0)):
            # Out of any other node, an arc may only stand in for one out of a target.
            told = kind & self.is_target
            weight = 1 / (share * self._first_rate)
            shape = unseen[told].sum() + _PRIOR_ARCS
            scale = 1 / (exposure[told].sum() + _PRIOR_ARCS * weight)
            self._rates[kind] = shape * scale
            # Pairs are called absent by this rate, so the upper end of its interval is taken.
            self._highest_rates[kind] = special.gammaincinv(shape, 0.95) * scale


def _passed_share(means: Means, moved: np.ndarray) -> float:
    """The slope of an arc for a small shift of its source, over that for a target's own shift.

    Counts multiply, and a knockdown is a shorter step on their scale than in logarithms.
    """
    if not moved.any():
        return 1.0
    node, shift = means.own_node[moved], means.at_targets(means.shift)[moved]
    return float(np.median(shift * means.scale[node] / means.on_users_scale(node, shift)))


def _chance_of_showing(pairs: WeighedPairs) -> np.ndarray:
    """Small effects are seldom shown, so in the sizes of all effects each stands for several."""
    if not pairs.chosen.any():
        return np.ones(len(pairs.effect))
    usual = np.quantile(pairs.information[pairs.chosen], np.linspace(0.1, 0.9, 5))
    z = np.outer(np.abs(pairs.effect), np.sqrt(usual))
    return special.ndtr(z - np.sqrt(_SHOWN_Z2)).mean(axis=1).clip(_LEAST_SHOWING)
