"""Turn verdicts into a Discovery."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from knockdag.changes import ChangeTest
from knockdag.diagnostics.run_variation import variation_notes
from knockdag.effects import observed
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.evidence import Evidence
from knockdag.learners.active.unsearched import unsearched_note
from knockdag.learners.active.verdicts import Finding, Verdicts, any_of
from knockdag.learners.priors import Priors, among
from knockdag.results import Discovery
from knockdag.screen import Screen
from knockdag.support.labels import Arc, listed
from knockdag.support.resources import thread_count

_NEVER_ARCS = (
    Finding.CONTRADICTED,
    Finding.FORBIDDEN,
    Finding.DEPENDENT,
    Finding.BALANCED,
    Finding.STILL,
)


def judge_screen(
    screen: Screen,
    *,
    alpha: float = 0.01,
    test: ChangeTest = "means",
    known: Iterable[Arc] = (),
    forbidden: Iterable[Arc] = (),
    threads: int | None = None,
) -> Discovery:
    """k-RIC's reasoning on regimes that are already recorded.

    The arcs are the pairs that a response supports. Pairs that were never tested are unresolved
    too, but are not arcs.
    """
    cache = ContrastCache(observed(screen, threads), test, alpha, thread_count(threads))
    priors = Priors.of(cache.index, known, forbidden)
    verdicts = Verdicts(*cache.core.judge(*priors, cache.thresholds))
    return discovery("learn", cache, verdicts, priors, len(cache.rows), 1, untested_are_arcs=False)


def discovery(
    method: str,
    cache: ContrastCache,
    verdicts: Verdicts,
    priors: Priors,
    nexperiments: int,
    nrounds: int,
    *,
    untested_are_arcs: bool,
    stopped: bool = False,
) -> Discovery:
    evidence = Evidence.of(cache, verdicts, priors, stopped)
    blind = np.flatnonzero(evidence.plainest < 0)
    listed_pairs = ~verdicts.are(Finding.ABSENT) | among(*verdicts[:2], priors.known)
    source, target, finding, contrast = (column[listed_pairs] for column in verdicts[:4])
    if untested_are_arcs and len(blind):
        extra = evidence.untested_pairs(masked_too=stopped)
        source, target, finding, contrast = map(
            np.concatenate, zip((source, target, finding, contrast), extra, strict=True)
        )
    clashes = (finding == Finding.DIRECT) & among(source, target, priors.forbidden)
    refuted = (finding == Finding.ABSENT) & among(source, target, priors.known)
    dropped = finding == Finding.CONTRADICTED
    strength = cache.core.responses(contrast[dropped], target[dropped])[0]
    dropped[dropped] = strength >= cache.thresholds.descendant

    finding = evidence.with_priors(source, target, finding)
    left_out = [*_NEVER_ARCS]
    if cache.published or not untested_are_arcs:
        left_out += [Finding.CANDIDATE, Finding.FAINT]
    selected = ~any_of(finding, *left_out)
    pairs = evidence.table_of(source, target, finding, contrast, selected)

    nodes = cache.nodes
    sizes = np.bincount(verdicts.component)
    feedback = tuple(
        frozenset(nodes[place] for place in np.flatnonzero(verdicts.component == loop))
        for loop in np.flatnonzero(sizes > 1)
    )
    remarks = ["The run stopped at max_experiments, with pairs still open."] if stopped else []
    if not stopped and evidence.unsearched.any():
        remarks.append(unsearched_note(len(nodes)))
    remarks += _on_apparatus(cache, blind)
    for chosen, sentence in (
        (
            dropped,
            "Stronger evidence runs the other way, so these ancestral relations were dropped: {}.",
        ),
        (clashes, "The experiments show these forbidden arcs: {}."),
        (refuted, "The experiments show no effect along these known arcs: {}."),
        (
            finding == Finding.SHAPE_ONLY,
            "Only the spread or shape of the target changed for {}; "
            "test='distribution' can settle such pairs.",
        ),
    ):
        if chosen.any():
            ends = zip(source[chosen], target[chosen], strict=True)
            remarks.append(sentence.format(listed((nodes[a], nodes[b]) for a, b in ends)))
    return Discovery(
        method=method,
        nodes=nodes,
        pairs=pairs,
        other_pairs=evidence,
        screen=cache.screen,
        test=cache.test,
        nexperiments=nexperiments,
        nrounds=nrounds,
        feedback=feedback,
        unmoved=frozenset(nodes[place] for place in blind),
        notes=tuple(remarks),
    )


def _on_apparatus(cache: ContrastCache, blind: np.ndarray) -> list[str]:
    notes, cells = variation_notes(cache.screen), cache.log.cells if cache.log else None
    if cells and len(stuck := blind[cache.discrete[blind] & (cells.sizes[blind] == 1)]):
        names = listed(cache.nodes[place] for place in stuck)
        notes.append(f"Only one level of {names} was ever seen; give the others with levels=.")
    return notes
