"""Results with chosen arcs, for testing what is done with a result."""

import numpy as np

from knockdag.results import Discovery, PairTable, Status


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
