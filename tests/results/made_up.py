"""Results with chosen arcs, for testing what is done with a result."""

import numpy as np

from knockdag.results import Discovery, PairTable, Status
from knockdag.screen import ArrayRows, Group, Moments, Regime, Screen
from knockdag.systems import LinearModel


def table(source, target, status, selected, **columns):
    n = len(source)
    effect = np.where((np.asarray(source) + target) % 3 == 2, -0.5, 0.5) * selected
    defaults = {
        "effect": effect,
        "low": effect - 0.1,
        "high": effect + 0.1,
        "pvalue": np.where(selected, 1e-9, 0.5),
        "score": np.where(selected, n - np.arange(n), 0.0),
        "evidence": np.zeros(n, dtype=int),
        "evidence_names": ["made up"],
    }
    ends = np.asarray(source, dtype=int), np.asarray(target, dtype=int)
    return PairTable(*ends, selected, np.asarray(status, dtype=np.int8), **defaults | columns)


class AllAbsent:
    def table(self, source, target):
        return table(source, target, [Status.ABSENT] * len(source), np.zeros(len(source), bool))


def discovery(nodes, arcs, *, rejected=None, columns=None, **fields):
    """`arcs` and `rejected` map pairs to statuses; earlier arcs score higher."""
    place = {node: i for i, node in enumerate(nodes)}
    pairs = arcs | (rejected or {})
    listed = table(
        [place[source] for source, _ in pairs],
        [place[target] for _, target in pairs],
        [Status[status.upper()] for status in pairs.values()],
        np.arange(len(pairs)) < len(arcs),
        **(columns or {}),
    )
    return Discovery(
        method="made up", nodes=tuple(nodes), pairs=listed, other_pairs=AllAbsent(), **fields
    )


def screen_of(model, regimes, nsamples=500):
    """A screen of the model, with exact means if `nsamples` is None."""
    groups = [Group(Regime(do)) for do in regimes]
    if nsamples is None:
        return Screen(model.nodes, groups, Moments.of_population(model.means_of(regimes)))
    rows = np.vstack([model.sample(nsamples, do, seed=seed) for seed, do in enumerate(regimes)])
    labels = np.repeat(np.arange(len(groups)), nsamples)
    return Screen.from_rows(model.nodes, groups, ArrayRows(rows, labels))


CHAIN = LinearModel.from_arcs({("a", "b"): 0.5, ("b", "c"): -2}, nodes="abcd")


def chain(nsamples=500, **fields):
    """a -> b -> c, where holding b has shown that a does not act on c; d is never targeted."""
    regimes = [{}, {"a": 5.0}, {"b": 5.0}, {"a": 5.0, "b": 5.0}, {"c": 5.0}]
    return discovery(
        "abcd",
        {("a", "b"): "direct", ("b", "c"): "direct"},
        rejected={("a", "c"): "absent", ("d", "c"): "unresolved"},
        columns={"held": np.array([-1, -1, 0, -1]), "held_sets": [frozenset("b")]},
        screen=screen_of(CHAIN, regimes, nsamples),
        **fields,
    )
