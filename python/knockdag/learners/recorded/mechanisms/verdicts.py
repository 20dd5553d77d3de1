"""The status of each pair into a node that left the linear model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from scipy import special

from knockdag.changes import ChangeTest
from knockdag.learners.priors import GIVEN_AS_KNOWN, Priors, among, pair_ends, pair_keys
from knockdag.learners.recorded.isolating import isolated_pairs
from knockdag.learners.recorded.mechanisms.search import FIRM
from knockdag.learners.recorded.mechanisms.stage import Nonlinear
from knockdag.learners.recorded.orientation import undirected_arcs
from knockdag.learners.recorded.posterior import Posterior, places
from knockdag.learners.recorded.statuses import (
    POSSIBLE_ROUTE,
    SURE,
    Reasons,
    evidence_for,
    select_arcs,
    statuses,
)
from knockdag.results import PairTable, Status
from knockdag.results.pairs import OtherPairs
from knockdag.support.normal import z_for

_ABSENT = 0.02  # A probability.
# That of a pair with no sign of an arc, without and with the power for one.
_UNSEEN = (0.05, 0.002)


class Basis(IntEnum):
    CONTRAST = 0
    SHOWN = 1
    FITTED = 2
    NO_DIRECTION = 3
    DOUBTFUL = 4
    REFUTED = 5
    NO_GAIN = 6
    NO_POWER = 7
    KNOWN = 8
    FORBIDDEN = 9
    LOOP = 10
    OPPOSITE = 11
    ROUTED = 12
    HIDDEN = 13


_BASIS_NAMES = (
    "a change, with no other route open",
    "a better fit, also in the rows in which an experiment set the source",
    "a better fit, which no experiment on the source has confirmed",
    "a better fit, in either direction",
    "a fit that is only slightly better",
    "a better fit, but not in the rows in which an experiment set the source",
    "no better fit, where a parent of the usual strength would have shown",
    "too few rows to show a parent of the usual strength",
    GIVEN_AS_KNOWN,
    "given as forbidden",
    "a change that would close a loop, which these mechanisms cannot have",
    "the opposite arc accounts for the correlation",
    "a better fit, which a route through the rates behind some counts would give as well",
    "a better fit, which a hidden cause or a run effect could give as well",
)


def judge_mechanisms(
    fitted: Nonlinear,
    posterior: Posterior,
    linear: tuple[PairTable, OtherPairs],
    priors: Priors,
    test: ChangeTest,
    alpha: float,
    threads: int,
) -> tuple[PairTable, OtherPairs]:
    """The linear fit's pairs into the other nodes, and those of the mechanisms."""
    graph, taken = fitted.graph, fitted.taken
    kept = linear[0].take(~fitted.decides(linear[0].source, linear[0].target))
    # A doubtful arc would make colliders, and so direct others.
    arcs = np.flatnonzero(graph.chosen & (graph.probability > 0.5))
    source, target, direction = graph.source[arcs], graph.target[arcs], graph.direction[arcs]
    fixed = (direction > FIRM) | among(target, source, priors.forbidden) | ~taken[source]
    # Colliders direct the others, but only as firmly as the fits bear those colliders out.
    margin = np.where(fixed, np.inf, graph.margin[arcs])
    odds = np.where(undirected_arcs(source, target, fixed), direction, margin)
    turned = special.expit(-odds.clip(0))
    doubtful = turned > _ABSENT

    ends = [
        (graph.source, graph.target),
        (target[doubtful], source[doubtful]),
        tuple(priors.known.T),
    ]
    keys = np.unique(np.concatenate([pair_keys(*pair) for pair in ends]))
    keys = keys[fitted.decides(*pair_ends(keys))]
    tail, head = pair_ends(keys)
    along = places(keys, pair_keys(graph.source, graph.target))
    against = places(keys, pair_keys(graph.target, graph.source))
    share = np.zeros(len(graph.source) + 1)
    share[arcs] = turned
    entry = np.where(along >= 0, along, against)
    adjacent, pvalue = (np.append(x, np.nan)[entry] for x in (graph.probability, graph.pvalue))
    statistic, effect, stderr = (
        np.append(x, np.nan)[along] for x in (graph.statistic, graph.effect, graph.stderr)
    )
    known = among(tail, head, priors.known)
    probability = np.where(along >= 0, 1 - share[along], share[against]) * adjacent
    probability[known] = 1
    selection = select_arcs(probability, places(keys, pair_keys(head, tail)), known, alpha)
    selected = selection.selected
    merit = np.where(selection.undirected, selection.adjacent, probability)

    sure = np.flatnonzero(selected & (probability > SURE))
    assert kept.probability is not None
    routes = (
        np.append(ours[probability > POSSIBLE_ROUTE], theirs[kept.probability > POSSIBLE_ROUTE])
        for ours, theirs in ((tail, kept.source), (head, kept.target))
    )
    isolated = isolated_pairs(
        posterior, (next(routes), next(routes)), (tail[sure], head[sure]), alpha, threads, test
    )
    held = np.full(len(keys), -1)
    held[sure] = np.where(isolated.direct, isolated.contrast, -1)
    backward, gained = among(tail, head, graph.backward), pvalue < 1e-4
    routed = among(tail, head, fitted.routed)
    absent = (probability < _ABSENT) & graph.powered[head] & ~backward & ~routed
    # Only an experiment on the source can refute a gain, and not while the fit still needs it.
    absent &= ~(
        gained & (along >= 0) & (np.isnan(statistic) | np.append(graph.chosen, False)[along])
    )
    status = statuses(selection, held >= 0, known, absent)
    reasons: Reasons = {
        Status.DIRECT: [(True, Basis.CONTRAST)],
        Status.UNDIRECTED: [(True, Basis.NO_DIRECTION)],
        Status.INFERRED: [(known, Basis.KNOWN), (statistic > 2, Basis.SHOWN), (True, Basis.FITTED)],
        Status.ABSENT: [(gained, Basis.REFUTED), (True, Basis.NO_GAIN)],
        Status.UNRESOLVED: [
            (backward, Basis.LOOP),
            (routed, Basis.ROUTED),
            (gained & (along >= 0), Basis.HIDDEN),
            (True, Basis.DOUBTFUL),
        ],
    }
    # As in the linear fit, a count changes by a log fold.
    units = np.ones(len(taken))
    counts = np.flatnonzero(posterior.means.shifts.is_count)
    units[counts] = [max(graph.model.variables[node].centre, 1e-9) for node in counts]
    effect, margin = np.array([effect, z_for(0.05) * stderr]) * units[tail] / units[head]
    ours = PairTable(
        tail,
        head,
        selected,
        status,
        effect,
        effect - margin,
        effect + margin,
        np.where(absent & gained, special.ndtr(-statistic), pvalue),
        np.arcsinh(special.logit(merit.clip(1e-9, 1 - 1e-9))),
        evidence_for(status, reasons),
        _BASIS_NAMES,
        held=held,
        probability=probability,
    )
    varies = np.array([variable.varies for variable in graph.model.variables])
    return _joined(kept, ours), _Unlisted(linear[1], fitted, varies, priors.forbidden)


def _joined(first: PairTable, second: PairTable) -> PairTable:
    """Both tables' entries. They must number their contrasts alike."""
    second = replace(second, evidence=second.evidence + len(first.evidence_names))
    columns: dict[str, Any] = {
        name: np.append(column, getattr(second, name))
        for name, column in vars(first).items()
        if isinstance(column, np.ndarray)
    }
    return replace(first, evidence_names=(*first.evidence_names, *second.evidence_names), **columns)


@dataclass(frozen=True, eq=False)
class _Unlisted:
    """The pairs whose source showed no sign of improving the fit of its target."""

    linear: OtherPairs
    fitted: Nonlinear
    varies: np.ndarray
    forbidden: np.ndarray

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        mine = self.fitted.decides(source, target)
        theirs = self.linear.table(source[~mine], target[~mine])
        source, target = source[mine], target[mine]
        forbidden = among(source, target, self.forbidden)
        graph = self.fitted.graph
        backward = among(source, target, graph.backward)
        arcs = np.column_stack([graph.source, graph.target])[
            graph.chosen & (graph.probability > 0.5)
        ]
        powered = graph.powered[target] & self.varies[source] & ~backward
        unknown = np.full(len(source), np.nan)
        probability = np.where(forbidden, 0, np.take(_UNSEEN, powered.astype(int)))
        ours = PairTable(
            source,
            target,
            np.zeros(len(source), bool),
            np.where(powered | forbidden, Status.ABSENT, Status.UNRESOLVED),
            unknown,
            unknown,
            unknown,
            unknown,
            np.arcsinh(special.logit(probability)),
            np.select(
                [forbidden, backward, among(target, source, arcs), powered],
                [Basis.FORBIDDEN, Basis.LOOP, Basis.OPPOSITE, Basis.NO_GAIN],
                Basis.NO_POWER,
            ),
            _BASIS_NAMES,
            probability=probability,
        )
        return _joined(theirs, ours).take(np.argsort(np.argsort(mine, kind="stable")))
