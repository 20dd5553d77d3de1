"""Decide the next round of experiments from the contrasts in hand."""

from __future__ import annotations

import numpy as np

from knockdag.changes.runs import RunScreen
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.controls import with_controls
from knockdag.learners.active.doubts import unrefuted_routes, with_doubts, with_routes
from knockdag.learners.active.gates import OpenGates
from knockdag.learners.active.holds import second_holds
from knockdag.learners.active.interactions import InteractionSearch
from knockdag.learners.active.joint_changes import JointChanges
from knockdag.learners.active.opposites import Opposites
from knockdag.learners.active.requests import MORE_ROWS, Requests
from knockdag.learners.active.retests import add_power, control_is_unlucky, retest
from knockdag.learners.active.rounds import Experiment, Limits, Round
from knockdag.learners.active.searches import Graph
from knockdag.learners.active.values import Values
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.learners.priors import Priors, among
from knockdag.screen import CONTROL, Group, Regime
from knockdag.support.labels import Node

_AMPLE_STEP = 30.0  # A |z| of the source that makes a longer step needless.
_POSSIBLE_ARCS = Finding.DOUBTFUL, Finding.SHAPE_ONLY, Finding.TANGLED, Finding.CANDIDATE
_DOUBTED_ARCS = Finding.FAINT, Finding.STILL, Finding.DEPENDENT, Finding.JOINT


class Engine:
    """k-RIC with at most `most_held` nodes held beside the source; UIC has no such limit."""

    def __init__(
        self,
        cache: ContrastCache,
        values: Values,
        priors: Priors,
        allowed: list[Node],
        most_held: int | None,
        nsamples: int,
        repeat_controls: bool,
    ) -> None:
        self.cache, self.values, self.priors, self.nsamples = cache, values, priors, nsamples
        self.allowed, self.settable = allowed, cache.index.chosen(allowed, "allowed")
        self.unlimited = most_held is None
        self.most_held = len(cache.nodes) if most_held is None else min(most_held, len(cache.nodes))
        self._opposites = Opposites(cache, values, allowed)
        self._limits = limits = Limits(self.settable, self.most_held)
        searches = InteractionSearch, JointChanges, OpenGates
        self._searches = [search(cache, values, limits) for search in searches]
        self._requests = Requests(cache, values, limits, nsamples)
        self._repeat_controls = repeat_controls
        self._bases: dict[tuple[int, ...], Regime] = {}
        self._groups_seen = 0

    @property
    def _round(self) -> Round:
        return self._requests.round

    def next_round(self) -> tuple[list[Experiment], Verdicts]:
        """What to run next, which is nothing at the end, and the verdicts so far."""
        verdicts = self._plan()
        if self._repeat_controls:
            return with_controls(self._round, self.cache, verdicts), verdicts
        return self._round.experiments(), verdicts

    def with_doubts(self, verdicts: Verdicts) -> Verdicts:
        """The verdicts, with the pairs that the rows point to and no experiment could check."""
        doubts = {pair: doubt for s in self._searches[::-1] for pair, doubt in s.doubts.items()}
        if self.cache.log is not None and not self.cache.published:
            doubts = unrefuted_routes(self.cache, verdicts) | doubts
        return with_doubts(self.cache, self.priors, verdicts, doubts)

    def _plan(self) -> Verdicts:
        self._requests = requests = Requests(self.cache, self.values, self._limits, self.nsamples)
        needs, cache = [], self.cache
        if cache.published:
            columns, needs = cache.core.replay_published(
                self.settable, self.most_held, self.unlimited, cache.thresholds
            )
        else:
            columns = cache.core.judge(*self.priors, cache.thresholds)
        verdicts = Verdicts(*columns)

        self._first_screen()
        self._add_opposites(verdicts)
        one_control = not (cache.published or self._repeat_controls)
        if not self._round and one_control and control_is_unlucky(requests, verdicts):
            self._round.top_up(CONTROL, MORE_ROWS * cache.rows[CONTROL])
        if self._round:
            return verdicts
        self.values.hold_levels(cache.log)
        self._note_bases()
        if not cache.published:
            retest(requests, verdicts, self.priors)
            needs = self._cover(verdicts)
        self._isolate(needs)
        if not self._round and not cache.published and not cache.screen.exact:
            add_power(requests, verdicts)
        if not self._round and not cache.published and cache.log is not None:
            self._search(verdicts)
        self._add_opposites(verdicts)
        return verdicts

    def _isolate(self, needs: list[tuple[int, list[int], list[int]]]) -> None:
        nodes = self.cache.nodes
        for source, held, _ in needs:
            base = self._bases.get(tuple(held)) or self.values.holding([nodes[n] for n in held])
            self._requests.strengthen(nodes[source], base)

    def _search(self, verdicts: Verdicts) -> None:
        """Look for arcs that the other parents hide, and then hold the routes left in doubt."""
        for source, base in second_holds(self.cache, self.values, verdicts, self._limits):
            self._requests.strengthen(source, base)
        graph = Graph.of(verdicts, self.priors)
        for search in self._searches:
            search.propose(graph, self._round)
            graph = graph._replace(above=with_routes(graph.above, search.doubts)[0])
        if not self._round and (doubting := self.with_doubts(verdicts)) is not verdicts:
            self._isolate(self._cover(doubting, *_DOUBTED_ARCS))

    def _first_screen(self) -> None:
        screen, values = self.cache.screen, self.values
        control = screen.position(Group(CONTROL))
        log = self.cache.log
        if control is None or (isinstance(screen, RunScreen) and log is None):
            self._round.add(CONTROL, self.nsamples)
        else:
            values.levels.refresh(log)
            if not values.calibrated:
                cells = log.cells if log else None
                values.calibrate(screen.nodes, screen.moments([control]), cells, self.nsamples)
        plainest = self.cache.core.plainest()
        moved = np.flatnonzero(plainest >= 0)
        ample = set(
            moved[self.cache.core.responses(plainest[moved], moved)[0] > _AMPLE_STEP].tolist()
        )
        for node in self.allowed:
            for level in values.levels.get(node, ()):
                self._round.run_once(Regime({node: level}))
            done = self._requests.moves(node, CONTROL)
            if node not in values.steps or (done and self.cache.index[node] in ample):
                continue
            # A screen that the user brought may have a shorter step than the first of ours.
            step = values.next_step(node, [regime[node] for regime in done])
            if step == values.steps[node][0] and not (done and node in values.given):
                self._requests.move(node, CONTROL, step)

    def _add_opposites(self, verdicts: Verdicts) -> None:
        for regime in (
            () if self.cache.published else self._opposites.wanted(self._requests.steps, verdicts)
        ):
            if self._limits.allow(self.cache.places(regime)):
                self._round.run_once(regime)

    def _note_bases(self) -> None:
        groups = self.cache.screen.groups
        for regime, batch in groups[self._groups_seen :]:
            if batch is None and 0 < len(regime) <= self.most_held:
                places = self.cache.places(regime)
                if self.values.can_be_base(regime) and self.settable[places].all():
                    self._bases.setdefault(tuple(sorted(places)), regime)
        self._groups_seen = len(groups)

    def _cover(
        self, verdicts: Verdicts, *more_routes: Finding
    ) -> list[tuple[int, list[int], list[int]]]:
        """Plan as if no open pair were an arc; the next round makes up for those that are."""
        known, forbidden = (among(verdicts.source, verdicts.target, arcs) for arcs in self.priors)
        likely = verdicts.are(*_POSSIBLE_ARCS, *more_routes)
        likely = likely & ~forbidden | verdicts.are(Finding.DIRECT) | known
        blind = self.cache.core.plainest() < 0
        wanted = verdicts.are(Finding.OPEN, Finding.TANGLED) & ~known & ~forbidden
        wanted &= (self.settable & ~blind)[verdicts.source]
        if not wanted.any():
            return []
        return self.cache.core.cover(
            verdicts.pairs(likely),
            verdicts.pairs(wanted),
            blind,
            self.settable,
            list(self._bases),
            self.most_held,
            self.cache.threads,
        )
