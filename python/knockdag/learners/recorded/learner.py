"""`learn`: its arguments, and the stages that it runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from knockdag.changes import ChangeTest, check_test
from knockdag.effects import estimate_shifts
from knockdag.learners.active import judge_screen
from knockdag.learners.priors import Priors
from knockdag.learners.recorded.inference import infer
from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.mechanisms.levels import by_frequency
from knockdag.learners.recorded.mechanisms.stage import OPTIONS, Option, fit_nonlinear, prepared
from knockdag.learners.recorded.mechanisms.summary import discovery_with_mechanisms
from knockdag.learners.recorded.mechanisms.verdicts import judge_mechanisms
from knockdag.learners.recorded.other_tests import TestedArcs, changes_without_route
from knockdag.learners.recorded.skeleton import MOST_PARENTS
from knockdag.learners.recorded.stability import check_resampling, with_stability
from knockdag.learners.recorded.summary import discovery_of
from knockdag.learners.recorded.verdicts import judge
from knockdag.readers import read_screen
from knockdag.results import Discovery
from knockdag.screen import Screen
from knockdag.support.checks import InputError, one_of, probability, whole_number
from knockdag.support.labels import Arc, NodeIndex
from knockdag.support.resources import progress_bar, require_memory, thread_count
from knockdag.systems.system import Seed, generator


def learn(
    data: Any,
    targets: Any = None,
    *,
    evidence: Literal["all", "interventions"] = "all",
    mechanisms: Literal["auto", "linear", "smooth", "categorical"] = "auto",
    alpha: float = 0.05,
    test: ChangeTest = "means",
    known: Iterable[Arc] = (),
    forbidden: Iterable[Arc] = (),
    bootstrap: int = 0,
    seed: Seed = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **reading: Any,
) -> Discovery:
    """Learn the causal graph from experiments that are already done.

    Correlation within regimes proposes each node's parents, and the changes between regimes check
    them. How far the second bears out the first is learned from the data.

    Parameters
    ----------
    data : array, DataFrame, AnnData, path or Screen
        One row for each sample. See `read_screen` for every kind.
    targets : column name, one set of nodes for each row, or a boolean mask
        What each row's experiment targeted; nothing for a control. A `Screen` needs none.
    evidence : "all" or "interventions"
        "interventions" keeps to change sets, as `kric` does, and fits no model.
    mechanisms : "auto", "linear", "smooth" or "categorical"
        How a node may depend on its parents. With "auto" each node gets the family that its data
        support, which the result's `families` names.
    alpha : float
        The greatest expected share of false arcs among `arcs`.
    test : "means", "student", "distribution" or a function of two samples
        How two regimes are compared. The model is one of means; with either of the last two, a
        change that the test finds and no route explains is an arc too.
    known, forbidden : (source, target) pairs
        Arcs that the result must have, and must not have.
    bootstrap : int
        How many times to resample the rows and learn again, for each arc's `stability`.
    seed : int or Generator
        For the bootstrap; nothing else is random.
    threads : int, optional
        For the compiled core; by default, one for each processor.
    progress : bool, optional
        By default a bar appears after two seconds.
    **reading
        Options of `read_screen`, such as `control`, `batch`, `variables` and `transform`.

    Returns
    -------
    Discovery
        Its `arcs` are the best estimate, with an undirected pair in both directions.

    Raises
    ------
    InputError
        For a screen without a control, an unknown node, or an arc both known and forbidden.

    Examples
    --------
    >>> import knockdag as kd
    >>> model = kd.LinearModel.from_arcs({("a", "b"): 0.8, ("b", "c"): -0.5})
    >>> rows = np.vstack([model.sample(200, seed=1), model.sample(200, {"a": 0}, seed=2)])
    >>> found = learn(rows, [set()] * 200 + [{"a"}] * 200, nodes=model.nodes)
    >>> sorted(found.arcs)
    [('a', 'b'), ('b', 'c')]
    """
    one_of("evidence", evidence, ("all", "interventions"))
    one_of("mechanisms", mechanisms, OPTIONS)
    check_test(test)
    alpha, threads = probability("alpha", alpha), thread_count(threads)
    bootstrap, rng = whole_number("bootstrap", bootstrap, 0), generator(seed)
    screen = read_screen(data, targets, threads=threads, progress=progress, **reading)
    if not screen.nodes or not screen.sizes().any():
        raise InputError("the screen holds no values; give at least one variable and some rows")
    if evidence == "all":
        screen = prepared(screen, mechanisms)
    known, forbidden = list(known), list(forbidden)
    if bootstrap:
        check_resampling(screen)

    def fit(screen: Screen, progress: bool | None = False) -> Discovery:
        if evidence == "interventions":
            return judge_screen(
                screen, alpha=alpha, test=test, known=known, forbidden=forbidden, threads=threads
            )
        index = NodeIndex(screen.nodes + screen.unmeasured)
        priors = _priors(index, len(screen.nodes), known, forbidden)
        return _fit(screen, mechanisms, alpha, test, priors, threads, progress)

    found = fit(screen, progress)
    return with_stability(found, screen, fit, bootstrap, rng, progress) if bootstrap else found


def _fit(
    screen: Screen,
    mechanisms: Option,
    alpha: float,
    test: ChangeTest,
    priors: Priors,
    threads: int,
    progress: bool | None,
) -> Discovery:
    nnodes, nregimes = len(screen.nodes) + len(screen.unmeasured), len(screen.regimes)
    require_memory(
        8 * 16 * nnodes * nregimes,
        f"learning {nnodes:,} nodes from {nregimes:,} regimes",
        "choose fewer with variables=",
    )
    with progress_bar("Learning", "stages", 3, progress) as bar:
        means = Means.of(estimate_shifts(by_frequency(screen), threads))
        bar.update()
        posterior = infer(means, priors, threads)
        tested = TestedArcs()
        if test not in ("means", "student"):
            tested = changes_without_route(
                screen, test, posterior, priors.forbidden, alpha, threads
            )
        if len(tested.ends):
            required = priors._replace(known=np.vstack([priors.known, tested.ends]))
            posterior = infer(means, required, threads)
        bar.update()
        nonlinear = fit_nonlinear(
            posterior, screen.categories, priors, mechanisms, threads, progress
        )
        table, others = judge(posterior, priors, tested, alpha, threads)
        if nonlinear is None:
            found = discovery_of(screen, test, posterior, table, others)
        else:
            both = judge_mechanisms(
                nonlinear, posterior, (table, others), priors, test, alpha, threads
            )
            found = discovery_with_mechanisms(screen, test, posterior, nonlinear, others, *both)
        bar.update()
    return found


def _priors(
    index: NodeIndex, nmeasured: int, known: Iterable[Arc], forbidden: Iterable[Arc]
) -> Priors:
    required, banned = Priors.of(index, known, forbidden)
    counts, nodes = np.bincount(required[:, 1], minlength=len(index)), tuple(index)
    if counts[nmeasured:].any():
        raise InputError(
            f"known has an arc into {nodes[required[:, 1].max()]!r}, which was not measured and "
            "can only be a source; leave that arc out"
        )
    if counts.max() > MOST_PARENTS:
        raise InputError(
            f"known gives {nodes[counts.argmax()]!r} {counts.max():,} parents; "
            f"give at most {MOST_PARENTS}"
        )
    return Priors(required, banned[banned[:, 1] < nmeasured])
