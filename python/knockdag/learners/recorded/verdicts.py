"""The status of each pair, set once from its probability and the contrasts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from scipy import special

from knockdag import _core
from knockdag.contrasts import DOUBT_Z
from knockdag.learners.priors import GIVEN_AS_KNOWN, Priors, among
from knockdag.learners.recorded.estimates import Estimates, Scales, estimates_of, from_means
from knockdag.learners.recorded.hyperparameters import Slab
from knockdag.learners.recorded.isolating import isolated_pairs
from knockdag.learners.recorded.orientation import chances_of_reversal
from knockdag.learners.recorded.other_tests import TestedArcs
from knockdag.learners.recorded.posterior import PairLikelihoods, Posterior
from knockdag.learners.recorded.skeleton import MOST_PARENTS
from knockdag.learners.recorded.statuses import (
    POSSIBLE_ROUTE,
    Reasons,
    evidence_for,
    select_arcs,
    statuses,
)
from knockdag.results import PairTable, Status
from knockdag.support.normal import z_for

# A pair is absent once the data have cut its odds this far, which a true arc seldom suffers.
_ABSENT_BAYES = np.log(0.05)
_SURE_OF_DIRECT = 0.98  # At most one in fifty may be false.
_REFUTED_ODDS = np.log(0.002)  # For a pair with an edge, which had far better odds.


class Evidence(IntEnum):
    CONTRAST = 0
    BOTH = 1
    CHANGES = 2
    CORRELATION = 3
    NO_DIRECTION = 4
    DOUBTFUL = 5
    UNCHECKED = 6
    REFUTED = 7
    NO_EFFECT = 8
    NO_POWER = 9
    KNOWN = 10
    FORBIDDEN = 11
    UNMEASURED = 12
    NO_RESPONSE = 13
    OPPOSITE = 14


_EVIDENCE_NAMES = (
    "a change, with no other route open",
    "correlation, borne out by the changes between regimes",
    "the changes between regimes",
    "correlation, which the interventions bear out elsewhere",
    "correlation, which fits either direction",
    "evidence that is too weak, or that another route explains as well",
    "correlation, which the interventions have not borne out",
    "correlation that the changes between regimes refute",
    "no effect, where one of the usual size would have shown",
    "too little data to show an effect of the usual size",
    GIVEN_AS_KNOWN,
    "given as forbidden",
    "the target was not measured",
    "no response, with no other route open",
    "the opposite arc accounts for the correlation",
)


def judge(
    posterior: Posterior, priors: Priors, tested: TestedArcs, alpha: float, threads: int
) -> tuple[PairTable, UnlistedPairs]:
    pairs, edge = posterior.pairs, posterior.edge_of >= 0
    named = pairs.source < len(posterior.means.index)
    by_test = pairs.find(*tested.ends.T)
    given = among(pairs.source, pairs.target, np.vstack([priors.known, tested.ends]))
    reverse = pairs.find(pairs.target, pairs.source)
    leaving = pairs.probability * chances_of_reversal(posterior, priors) * ~given
    arriving = np.append(leaving, 0)[reverse]
    probability = (pairs.probability - leaving + arriving).clip(0, 1)

    # What passes for an off-target hit on a neighbour may be the arc to it.
    routes = named & ((probability > POSSIBLE_ROUTE) | (edge & posterior.is_hit))
    likely = np.flatnonzero(named & (probability > 0.5))
    ends = [(pairs.source[kept], pairs.target[kept]) for kept in (routes, likely)]
    isolated = isolated_pairs(
        posterior, ends[0], ends[1], alpha, threads, None, pairs.effect[likely]
    )
    direct, refuted = np.zeros((2, len(edge)), dtype=bool)
    # An experiment that hit one other node may have hit this one too, and any may have started a
    # program that moves it. Then the rows must agree.
    clean = posterior.has_clean_unit[pairs.source] & ~posterior.on_program[pairs.target]
    clean = (clean | posterior.is_exact) & ~posterior.may_pass_unseen
    direct[likely] = isolated.direct & (clean & (probability > _SURE_OF_DIRECT))[likely]
    direct[by_test[by_test >= 0]] = True
    refuted[likely] = isolated.refuted & ~given[likely]
    probability[refuted] = special.expit(_REFUTED_ODDS)
    held = np.full(len(edge), -1)
    held[likely] = np.where((direct | refuted)[likely], isolated.contrast, -1)

    rival = np.where(edge, reverse, -1)
    selection = select_arcs(probability, rival, direct | given, alpha, named)
    selected, undirected, adjacent = selection

    others, estimates = UnlistedPairs.of(posterior, priors.forbidden), estimates_of(posterior)
    revised = refuted | (leaving + arriving > 1e-9)
    log_odds = np.where(revised, special.logit(probability.clip(1e-12, 1 - 1e-12)), pairs.log_odds)
    absent = others.is_absent(pairs.source, pairs.target, log_odds, pairs[-2:], edge)
    shown = pairs.score**2 > 4 * pairs.information
    own_edge = edge & (np.append(probability, 0)[rival] < 0.5)
    turned = absent & edge & ~own_edge & ~selected
    status = statuses(selection, direct, given, absent | refuted)
    reasons: Reasons = {
        Status.DIRECT: [(True, Evidence.CONTRAST)],
        Status.UNDIRECTED: [(True, Evidence.NO_DIRECTION)],
        Status.INFERRED: [
            (given, Evidence.KNOWN),
            (edge & shown, Evidence.BOTH),
            (edge, Evidence.CORRELATION),
            (True, Evidence.CHANGES),
        ],
        Status.ABSENT: [
            (refuted, Evidence.NO_RESPONSE),
            (own_edge, Evidence.REFUTED),
            (turned, Evidence.OPPOSITE),
            (True, Evidence.NO_EFFECT),
        ],
        Status.UNRESOLVED: [(own_edge & ~shown, Evidence.UNCHECKED), (True, Evidence.DOUBTFUL)],
    }
    # An edge's slope is not the number that rules its pair out, and for some pairs there is none.
    by_means = from_means(pairs.score, pairs.information)
    estimates = Estimates(*map(np.where, [status == Status.ABSENT] * 3, by_means, estimates))
    estimates = estimates._replace(slope=np.where(refuted | turned, np.nan, estimates.slope))
    table = _table(
        Scales.of(posterior),
        (pairs.source, pairs.target),
        estimates,
        np.where(undirected, special.logit(adjacent.clip(0, 1 - 1e-9)), log_odds),
        selected=selected,
        status=status,
        evidence=evidence_for(status, reasons),
        probability=probability,
        held=held,
        held_sets=isolated.contrasts.held_sets(),
        deciding=isolated.contrasts.regime_pairs(),
    )
    pvalue = table.pvalue.copy()
    pvalue[by_test[by_test >= 0]] = tested.pvalue[by_test >= 0]
    return replace(table, pvalue=pvalue).take(named), others


@dataclass(frozen=True, eq=False)
class UnlistedPairs:
    """Pairs with no edge and slight odds, each tested as one more term of its target's equation."""

    scales: Scales
    slab: Slab
    base_odds: np.ndarray
    unseen_share: np.ndarray
    covered: np.ndarray  # The nodes into which an arc could have shown an edge.
    likelihoods: PairLikelihoods
    crowded: np.ndarray  # The nodes with as many parents as can be fitted.
    on_program: np.ndarray
    forbidden: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior, forbidden: np.ndarray) -> UnlistedPairs:
        skeleton, pairs, nnodes = posterior.skeleton, posterior.pairs, posterior.nnodes
        crowded = np.bincount(pairs.target[pairs.chosen], minlength=nnodes) >= MOST_PARENTS
        crowded |= np.bincount(skeleton.target, minlength=nnodes) >= skeleton.most_parents
        # The rows cannot tell a node from its copy, so the lack of an edge says nothing of either.
        copies = np.flatnonzero(skeleton.noise < 1e-7 * posterior.means.noise)
        unseen = posterior.unseen_share.copy()
        unseen[np.append(copies, skeleton.source[np.isin(skeleton.target, copies)])] = 1
        return cls(
            Scales.of(posterior),
            posterior.slab,
            posterior.base_odds,
            np.ones(nnodes) if skeleton.stopped_early else unseen,
            skeleton.covered,
            posterior.likelihoods,
            crowded,
            posterior.on_program,
            forbidden,
        )

    def is_absent(
        self,
        source: np.ndarray,
        target: np.ndarray,
        log_odds: np.ndarray,
        likelihood: tuple[np.ndarray, ...],
        has_edge: np.ndarray | bool = False,
    ) -> np.ndarray:
        # The arcs that were found are the larger ones, so the usual arc is taken to be smaller.
        smaller = self.slab._replace(size=self.slab.size / 2, spread=self.slab.spread / 2)
        score, information = likelihood
        share = self.likelihoods.clear_share(information, target)
        clear = score * share, information * share
        bayes = [_core.slab_log_bayes(slab, *clear) for slab in (smaller, self.slab)]
        unseen = np.log(self.unseen_share[source]) * self.covered[target]
        with np.errstate(invalid="ignore"):
            usual = self.base_odds[source] - unseen
            cut = log_odds + (bayes[0] - bayes[1]).clip(0) * np.logical_not(has_edge) - usual
        # A program could have taken up the change that an arc would make.
        cut = np.where(self.on_program[target], np.maximum(cut, unseen), cut)
        refuted = (cut < _ABSENT_BAYES) | (has_edge & (log_odds < _REFUTED_ODDS))
        doubt = score**2 > DOUBT_Z**2 * information
        readable = ~self.crowded[target] & ~np.asarray(self.scales.means.unread.all(axis=1))[target]
        return refuted & ~doubt & readable

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        measured = target < self.scales.means.nmeasured
        node = target * measured
        score, information = self.likelihoods.of(source, target)
        estimates = from_means(score, information)
        share = self.likelihoods.clear_share(information, node)
        bayes = _core.slab_log_bayes(self.slab, score * share, information * share)
        log_odds = self.base_odds[source] + bayes
        absent = self.is_absent(source, node, log_odds, (score, information)) & measured
        forbidden = among(source, target, self.forbidden)
        # Had it the odds of an arc, the search would have listed it.
        log_odds = np.where(forbidden | ~measured, -np.inf, log_odds.clip(max=-0.1))
        evidence = np.select(
            [forbidden, ~measured, absent, np.abs(estimates.slope) >= DOUBT_Z * estimates.stderr],
            [Evidence.FORBIDDEN, Evidence.UNMEASURED, Evidence.NO_EFFECT, Evidence.DOUBTFUL],
            Evidence.NO_POWER,
        )
        return _table(
            self.scales,
            (source, target),
            estimates,
            log_odds,
            selected=np.zeros(len(source), dtype=bool),
            status=np.where(absent | forbidden, Status.ABSENT, Status.UNRESOLVED),
            evidence=evidence,
            probability=special.expit(log_odds),
        )


def _table(
    scales: Scales,
    ends: tuple[np.ndarray, np.ndarray],
    estimates: Estimates,
    log_odds: np.ndarray,
    **columns: Any,
) -> PairTable:
    slope, stderr, _ = estimates
    effect, *limits = (
        scales.effect(*ends, slope + side * z_for(0.05) * stderr) for side in (0, -1, 1)
    )
    return PairTable(
        *ends,
        effect=effect,
        low=np.minimum(*limits),
        high=np.maximum(*limits),
        pvalue=2 * special.ndtr(-np.abs(slope / stderr)),
        score=np.arcsinh(log_odds),
        evidence_names=_EVIDENCE_NAMES,
        **columns,
    )
