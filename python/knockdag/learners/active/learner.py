"""The learners that choose and run their own experiments."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Literal

from knockdag.changes import ChangeTest
from knockdag.changes.compare import check_test
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.engine import Engine
from knockdag.learners.active.levels import Levels
from knockdag.learners.active.outcome import discovery
from knockdag.learners.active.runner import Runner
from knockdag.learners.active.values import ValueChoice, Values, given_values
from knockdag.learners.priors import Priors
from knockdag.results import Discovery
from knockdag.screen import Screen
from knockdag.support.checks import InputError, one_of, probability, whole_number
from knockdag.support.labels import Arc, Node, listed
from knockdag.support.resources import progress_bar, thread_count
from knockdag.systems import System, as_system
from knockdag.systems.system import Level, is_text

_EXPERIMENTS_PER_NODE = 2  # About the fewest that a run needs.
_FEWEST_ROWS = 5  # With fewer, no step is long enough to make a t test significant.


def kric(
    system: Any,
    k: int | None = 3,
    nsamples: int = 1000,
    seed: int | None = 0,
    *,
    nodes: Iterable[Node] | None = None,
    value: ValueChoice | None = None,
    levels: Mapping[Node, Iterable[Level]] | None = None,
    exact: bool = False,
    preset: Literal["paper"] | None = None,
    screen: Screen | None = None,
    alpha: float = 0.01,
    test: ChangeTest | None = None,
    allowed: Iterable[Node] | None = None,
    known: Iterable[Arc] = (),
    forbidden: Iterable[Arc] = (),
    max_experiments: int | None = None,
    executor: Executor | None = None,
    keep_rows: bool | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Discovery:
    """Learn a graph by experiments that each set at most `k` nodes.

    Each node is moved alone, which shows its descendants. Then, in rounds, nodes are moved while
    the other routes to their descendants are held fixed, which shows their children. A pair with
    `k` or more disjoint routes cannot be isolated, and stays in the graph as unresolved.

    Parameters
    ----------
    system : model, model file or callable
        A model is a `LinearModel`, a `DiscreteModel`, or causaldag's `GaussDAG`, `DiscreteDAG` or
        `SampleDAG`; a file may be BIF. A callable is `(do, nsamples) -> rows`, and needs `nodes`,
        the labels of its columns. Its values may be text.
    k : int or None
        The most nodes that one experiment sets. With None there is no limit, as in `uic`.
    nsamples : int
        Rows for each experiment, at least 5. A retest may ask for more. Ruling out an arc that
        acts on spread or through a gate takes 100 to 200, unless the system is a linear model.
    seed : int or None
        Seeds the system's sampling; None gives other rows on every call.
    value : "auto", number or dict
        What nodes are set to. "auto", the default, moves a source ten standard deviations from its
        mean, and holds a node near its mean. Counts and amounts keep their sign, and sources are
        moved both ways if that proves to matter. 0 gives knockouts. Nodes that a dict leaves out
        are "auto". A discrete node is set to each of its levels in turn.
    levels : dict from node to list
        The only levels that these nodes may be set to. By default they are those of the model, or
        those that the node is seen to take: text, booleans, or up to 32 numbers that recur.
    exact : bool
        Use the population means of a linear model, with no sampling.
    preset : "paper" or None
        The published procedure: knockouts to 0, Student's t at levels 0.005 and 0.05, one test for
        each pair, and no correction, repair or retest.
    screen : Screen
        Experiments already done, which are not run again.
    alpha : float
        The chance of any false direct arc in the whole run.
    test : "means", "distribution", "student" or callable
        The change test: by default "means" for a linear model, and otherwise "distribution". A
        callable takes two samples and returns a p-value.
    allowed : collection of nodes
        The nodes that can be intervened on; all by default.
    known, forbidden : collections of (source, target)
        Arcs that need no experiment, because they are known to exist or not to.
    max_experiments : int
        Stop after this many new experiments. What is left open is unresolved: unless the system is
        a linear model, that includes the pairs that have shown no response so far.
    executor : concurrent.futures.Executor
        Runs the experiments of each round, with the same result.
    keep_rows : bool
        Keep the rows in `found.screen` beside their summaries. By default they are kept if the
        test needs them, or if they will take less than about 0.5 GB.
    threads : int
        For the compiled core; by default one for each processor.
    progress : bool
        Show a progress bar. By default it appears after two seconds.

    Returns
    -------
    Discovery
        Its arcs are the direct and the unresolved ones. `nexperiments` and `nrounds` count what
        this call ran.

    Raises
    ------
    InputError
        For bad input. Any error or interrupt that ends a run carries the finished experiments as
        its attribute `screen`.

    Examples
    --------
    The two routes from a to c cancel, and both are found:

    >>> import knockdag as kd
    >>> model = kd.LinearModel([[0, 1, -1], [0, 0, 1], [0, 0, 0]], nodes=["a", "b", "c"])
    >>> sorted(kd.kric(model, k=2).arcs)
    [('a', 'b'), ('a', 'c'), ('b', 'c')]
    """
    most_held = None if k is None else whole_number("k", k, 1) - 1
    seed = secrets.randbits(64) if seed is None else whole_number("seed", seed, 0)
    if max_experiments is not None:
        max_experiments = whole_number("max_experiments", max_experiments, 0)
    one_of("preset", preset, (None, "paper"))
    published = preset == "paper"
    nsamples = whole_number("nsamples", nsamples, 1 if exact else 2 if published else _FEWEST_ROWS)
    system = as_system(system, nodes)
    linear = system.is_linear
    if test is None:
        test = "student" if published else "means" if linear or exact else "distribution"
    check_test(test, exact=exact)
    screen = _starting_screen(system, screen, exact)
    value = (0.0 if published else "auto") if value is None else value
    # Booleans are 0 and 1 wherever they come from.
    system.expect({node: some for node, some in screen.categories.items() if is_text(some)})
    settable = Levels(system, levels)
    values = Values(given_values(value, system), settable, linear=linear)
    targets = list(itertools.compress(system.nodes, system.index.chosen(allowed, "allowed")))
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor is {executor!r}; give a concurrent.futures.Executor")

    threads = thread_count(threads)
    expected = min(_EXPERIMENTS_PER_NODE * len(targets) + 1, max_experiments or 1 << 62)
    if callable(test) or (linear and test == "distribution"):
        if keep_rows is False:
            raise InputError(f"test={test!r} needs the rows; leave out keep_rows=False")
        keep_rows = True
    runner = Runner(system, screen, exact, seed, executor, keep_rows, threads, settable.declared)
    runner.require_room(max(expected - len(screen), 1), max(expected - len(screen), 1) * nsamples)
    cache = ContrastCache(runner.screen, test, probability("alpha", alpha), threads, published)
    priors = Priors.of(cache.index, known, forbidden)
    if published and any(map(len, priors)):
        raise InputError("the paper's procedure takes no known or forbidden arcs; drop the preset")
    repeat_controls = not (published or linear or system.repeats_exactly)
    engine = Engine(cache, values, priors, targets, most_held, nsamples, repeat_controls)
    try:
        return _run("uic" if k is None else "kric", engine, runner, max_experiments, progress)
    except BaseException as error:
        if len(runner.screen):
            error.screen = runner.screen  # type: ignore[attr-defined]
            error.add_note(
                f"The finished experiments on {len(runner.screen):,} regimes are kept in this "
                "exception's `screen` (at a prompt, sys.last_value.screen); pass that as screen= "
                "to resume."
            )
            if isinstance(error, Exception) and values.opposites:
                error.add_note(
                    "If the system cannot take the values that were chosen, which lie far from "
                    "each node's mean, give your own as value={node: number}, or for a "
                    "discrete node levels={node: [...]}."
                )
        raise


def uic(system: Any, nsamples: int = 1000, seed: int | None = 0, **options: Any) -> Discovery:
    """Learn a graph by experiments that may set any number of nodes.

    This is `kric` with no limit on `k`, and takes its options. With `preset="paper"` it holds all
    the other candidate parents of each target, as published.

    Examples
    --------
    >>> import knockdag as kd
    >>> model = kd.systems.erdos_renyi(12, 40, seed=1)
    >>> kd.uic(model, exact=True).arcs == model.arcs
    True
    """
    if "k" in options:
        raise InputError(f"uic takes no k; for a limit of {options['k']!r} nodes use kric")
    return kric(system, None, nsamples, seed, **options)


def _run(
    method: str, engine: Engine, runner: Runner, budget: int | None, progress: bool | None
) -> Discovery:
    cache, nrounds, stopped = engine.cache, 0, False
    with progress_bar(method, "experiments", None, progress) as bar:
        while True:
            batch, verdicts = engine.next_round()
            left = None if budget is None else budget - runner.nexperiments
            # A search asks for its checks once, so a round that was cut is not made up for.
            stopped |= left is not None and len(batch) > left
            if not batch or left == 0:
                break
            batch = batch[:left]
            nrounds += 1
            bar.total = runner.nexperiments + len(batch)
            bar.set_description(f"{method} round {nrounds}", refresh=False)
            added = runner.run(batch, cache.rows, bar.update)
            cache.update(runner.screen, added)
    counts, verdicts = (runner.nexperiments, nrounds), engine.with_doubts(verdicts)
    return discovery(
        method, cache, verdicts, engine.priors, *counts, untested_are_arcs=True, stopped=stopped
    )


def _starting_screen(system: System, screen: Screen | None, exact: bool) -> Screen:
    if exact and not system.is_linear:
        raise InputError(
            "exact=True needs population means, which only a linear model has; "
            "give a kd.LinearModel or a cd.GaussDAG, or leave exact out"
        )
    if screen is None:
        return Screen(system.index)
    if not isinstance(screen, Screen):
        raise InputError(
            f"screen is a {type(screen).__name__}; give a kd.Screen, such as found.screen "
            "or kd.read_screen(data, targets)"
        )
    if screen.nodes != system.nodes:
        raise InputError(
            f"the screen's nodes are {listed(screen.nodes)} and the system's are "
            f"{listed(system.nodes)}; give both the same nodes in the same order"
        )
    if len(screen) and screen.exact != exact:
        kind = "exact means" if screen.exact else "sampled rows"
        raise InputError(f"the screen holds {kind}; pass exact={screen.exact} with it")
    return screen
