"""What each term of the model of `learn` is worth. The product has no switches: these patch it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.learn_data import Case
from benchmarks.learn_scores import Score
from knockdag.learners.recorded import (
    arc_priors,
    edge_types,
    inference,
    means,
    order_search,
    run_effects,
)
from knockdag.learners.recorded.arc_priors import ArcPriors
from knockdag.learners.recorded.attenuation import Attenuation
from knockdag.learners.recorded.confounding import Confounding
from knockdag.learners.recorded.fit import _Fit
from knockdag.learners.recorded.guides import Guides
from knockdag.learners.recorded.hidden_state import States
from knockdag.learners.recorded.off_targets import OffTargets
from knockdag.learners.recorded.shortcuts import Shortcuts

FAMILIES = [
    *("noisy", "hidden", "cells-messy", "cells-few-targets"),
    *("second-gene", "stress", "wells", "noisy-wells"),
    *("grn/frameshift", "sergio/clean", "inspre/weak_hubs"),
]


@contextlib.contextmanager
def _held(owner: type, **changes: Callable[[Any], Any]) -> Iterator[None]:
    """Whatever the fit estimates for these attributes, it reads back changed."""
    unused = set(changes)

    def attribute(name: str) -> property:
        computed = getattr(owner, name, None)

        def read(self: object) -> Any:
            unused.discard(name)
            return changes[name](computed.fget(self) if computed else vars(self)[name])

        return property(read, lambda self, value: vars(self).update({name: value}))

    with mock.patch.multiple(owner, create=True, **{name: attribute(name) for name in changes}):
        yield
    if unused:
        raise AttributeError(f"the fit never read {sorted(unused)}, so nothing was switched off")


def _impossible(log_odds: np.ndarray) -> np.ndarray:
    return np.full_like(log_odds, -np.inf)


TERMS: dict[str, Callable[[], AbstractContextManager]] = {
    "nothing": contextlib.nullcontext,
    "hidden states": lambda: mock.patch.object(
        order_search, "hidden_states", lambda correlation, *_: States(correlation[:0], 0, 0)
    ),
    "programs": lambda: mock.patch.object(
        inference, "propose_programs", lambda posterior: posterior.levels[:0]
    ),
    "off-targets": lambda: _held(OffTargets, odds=_impossible),
    "lack of fit": lambda: _held(_Fit, lack_of_fit=lambda _: 0.0),
    "run effect": lambda: _held(_Fit, run_effect=np.zeros_like),
    "responsive nodes": lambda: mock.patch.object(
        run_effects, "_beyond_usual", lambda given, *_: np.zeros(given.nmeasured)
    ),
    "source propensities": lambda: mock.patch.object(
        arc_priors, "propensities", lambda count, *_: np.full((2, len(count)), 1e6)
    ),
    "proxies": lambda: _held(ArcPriors, proxy_odds=lambda odds: np.full_like(odds, -40.0)),
    "background": lambda: _held(_Fit, background=lambda _: 0.0),
    "other routes": lambda: mock.patch.multiple(
        Shortcuts,
        _beside=lambda *_: np.zeros((2, 0), dtype=np.intp),
        _blind_routes=lambda _, source, __: 0.0 * source,
    ),
    "reliability": lambda: mock.patch.object(
        arc_priors, "reliabilities", lambda given, _: np.ones(given.nmeasured)
    ),
    "learned edge types": lambda: mock.patch.object(
        arc_priors, "learn_edge_types", lambda _, real, *__: edge_types.unchecked(real)
    ),
    "attenuation": lambda: _held(ArcPriors, attenuation=lambda _: Attenuation()),
    "cancelling edges": lambda: _held(
        ArcPriors, confounding=lambda found: Confounding(*np.zeros_like(found))
    ),
    "noisy units": lambda: mock.patch.object(
        means, "noise_of_units", lambda shifts, _: np.ones(len(shifts.units))
    ),
    "silent targets": lambda: _held(
        Guides, silent=np.zeros_like, silent_odds=_impossible, all_silent=lambda _: False
    ),
}


def scores_without(cases: Sequence[Case]) -> dict[str, Score]:
    """The score with each term of the linear model left out in turn."""
    scores, calls = {term: Score() for term in TERMS}, [case.learning() for case in cases]
    for term, switched_off in TERMS.items():
        with switched_off():
            for case, learn in zip(cases, calls, strict=True):
                scores[term].add(learn(mechanisms="linear"), case)
    return scores
