"""The learners that `learn` is compared with, each under several settings and a time limit."""

from __future__ import annotations

import functools
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import networkx as nx
import numpy as np
from scipy import stats

import knockdag as kd
from benchmarks.learn_data import Case

Learner = Callable[[Case], set]


def ours(case: Case) -> set:
    return set(kd.learn(case.values, case.targets, nodes=case.nodes, progress=False).arcs)


def _varying(case: Case) -> Case:
    """The peers refuse constant columns."""
    kept = np.flatnonzero(case.values.std(axis=0) > 0)
    return Case(case.values[:, kept], case.targets, [case.nodes[k] for k in kept], case.arcs)


def _named(case: Case, arcs: object) -> set:
    return {(case.nodes[source], case.nodes[target]) for source, target in arcs}


def gies(case: Case, penalty: float) -> set:
    import andrey

    case = _varying(case)
    marks = andrey.gies(case.values, case.mask(), lambda_value=penalty).structure.to_numpy()
    return _named(case, np.argwhere(marks == 1))


def igsp(case: Case, alpha: float) -> set:
    import random

    import causaldag as cd

    random.seed(0)
    np.random.seed(0)
    case = _varying(case)
    samples = case.by_regime()
    control = samples.pop(kd.Regime())
    settings = [{"interventions": {case.nodes.index(node) for node in done}} for done in samples]
    independence = cd.MemoizedCI_Tester(
        cd.partial_correlation_test, cd.partial_correlation_suffstat(control), alpha=alpha
    )
    invariance = cd.MemoizedInvarianceTester(
        cd.gauss_invariance_test,
        cd.gauss_invariance_suffstat(control, list(samples.values())),
        alpha=alpha,
    )
    return _named(
        case, cd.igsp(settings, set(range(len(case.nodes))), independence, invariance).arcs
    )


def order_pc(case: Case, pooled: bool, alpha: float) -> set:
    """It is told the true order, and gets the control's rows or all of them."""
    case = _varying(case)
    truth = nx.DiGraph(list(case.arcs))
    truth.add_nodes_from(case.nodes)
    loops = nx.condensation(truth)
    order = [
        node for loop in nx.topological_sort(loops) for node in sorted(loops.nodes[loop]["members"])
    ]
    columns = [case.nodes.index(node) for node in order if node in case.nodes]
    rows = case.values if pooled else case.by_regime()[kd.Regime()]
    return _named(case, kd.order_pc(rows, columns, alpha=alpha).arcs)


def z_matrix(case: Case) -> np.ndarray:
    """Source × target: Welch's statistic, or with single rows, the z-score across regimes."""
    samples = case.by_regime()
    control = samples.pop(kd.Regime())
    others = np.ma.masked_array(case.values, case.mask())
    z = np.zeros((len(case.nodes),) * 2)
    for regime, rows in samples.items():
        if min(len(rows), len(control)) > 1:
            shift = rows.mean(axis=0) - control.mean(axis=0)
            spread = sum(part.var(axis=0, ddof=1) / len(part) for part in (rows, control)) ** 0.5
        else:
            shift, spread = rows[0] - others.mean(axis=0), others.std(axis=0)
        for source in map(case.nodes.index, regime):
            z[source] = np.maximum(z[source], np.abs(shift) / spread.clip(1e-12))
    np.fill_diagonal(z, 0)
    return z


def z_scores(case: Case, alpha: float, reduced: bool) -> set:
    """Changes at a Bonferroni level; if `reduced`, less those that two others explain."""
    z = z_matrix(case)
    changed = (z > stats.norm.isf(alpha / 2 / z.size)).astype(float)
    return _named(case, np.argwhere(changed > reduced * (changed @ changed)))


def _each(learner: Callable[..., set], *settings: dict) -> list[Learner]:
    return [functools.partial(learner, **setting) for setting in settings]


LEARNERS: dict[str, list[Learner]] = {
    "learn": [ours],
    "GIES": _each(gies, *({"penalty": penalty} for penalty in (4.0, 2.0, 1.0))),
    "IGSP": _each(igsp, {"alpha": 1e-5}, {"alpha": 1e-3}),
    "Order-PC": _each(
        order_pc,
        *({"pooled": pooled, "alpha": a} for pooled in (False, True) for a in (1e-5, 1e-3, 0.05)),
    ),
    "z-scores": _each(
        z_scores, *({"alpha": a, "reduced": cut} for a in (0.05, 50) for cut in (False, True))
    ),
}


class Runner:
    """Runs learners in another process, and stops any that uses up its processor time."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pool: ProcessPoolExecutor | None = None

    def __call__(self, learner: Learner, case: Case) -> tuple[set, float] | str:
        """The arcs and the processor seconds, or a word on why there are none."""
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_limited, learner, case, self._limit).result()
        except BrokenProcessPool:
            self._pool = None
            return f"over {self._limit} s"
        except (ValueError, ArithmeticError):
            return "fails"


def _limited(learner: Learner, case: Case, limit: int) -> tuple[set, float]:
    start = time.process_time()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (int(start) + limit + 1, resource.RLIM_INFINITY))
    return learner(case), time.process_time() - start
