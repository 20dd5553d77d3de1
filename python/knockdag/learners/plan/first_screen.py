"""The first screen: each target alone if the budget allows it, and pools if not."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from knockdag.learners.plan.pools import design_pools
from knockdag.learners.plan.proposals import Experiment, Plan, control
from knockdag.screen import Regime
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex
from knockdag.support.wording import counted, in_words


def first_screen(
    nodes: Iterable[Node],
    allowed: Iterable[Node] | None,
    k: int,
    budget: int,
    nsamples: int | None = None,
    control_label: str = "control",
) -> Plan:
    if not isinstance(nodes, Iterable):
        raise InputError(f"nodes is {nodes!r}; give a list of labels")
    # The order decides whom a short budget leaves out, and a set's differs from run to run.
    index = NodeIndex(sorted(nodes, key=str) if isinstance(nodes, set | frozenset) else nodes)
    nodes = tuple(index)
    targets = [nodes[place] for place in np.flatnonzero(index.chosen(allowed, "allowed"))]
    room = max(budget - 1, 0)
    covered, left = targets[: room * k], targets[room * k :]
    if room >= len(covered):
        pools = [[node] for node in covered]
        alone = "a control and each target alone" if covered else "without a target"
        message = f"The first screen is {alone}."
    else:
        pools = _pools(sorted(covered, key=str), room, k)
        message = _described(pools, k, len(targets))
    if left:
        message += (
            f" The budget leaves out {counted(len(left), 'target')} ({in_words(left)}); "
            f"with k={k}, it takes {math.ceil(len(targets) / k) + 1:,} experiments to cover all."
        )
    experiments = [control(control_label, nsamples)]
    for pool in pools:
        reason = f"Shows what lies downstream of {in_words(pool)}."
        experiments.append(Experiment(Regime(pool), (), reason, nsamples=nsamples))
    return Plan(tuple(experiments[:budget]), message, 1)


def _pools(nodes: Sequence[Node], npools: int, k: int) -> list[list[Node]]:
    # A pool hides the arcs into its members, so past half of the nodes a larger one shows less.
    size = min(k, max(len(nodes) // 2, math.ceil(len(nodes) / npools)))
    return [[nodes[place] for place in pool] for pool in design_pools(len(nodes), npools, size)]


def _described(pools: list[list[Node]], k: int, ntargets: int) -> str:
    homes = defaultdict(list)
    for number, pool in enumerate(pools):
        for node in pool:
            homes[node].append(number)
    times = " or ".join(map(str, sorted(set(map(len, homes.values())))))
    message = (
        f"The first screen is a control and {counted(len(pools), 'pool')} of {len(pools[0])} "
        f"targets, with each of {counted(len(homes), 'target')} in {times} of them."
    )
    if twins := sum(n for n in Counter(map(tuple, homes.values())).values() if n > 1):
        # With m pools of k, at most m nodes have one pool to themselves, and the others need two.
        enough = math.ceil(2 * ntargets / (k + 1))
        message += (
            f" {counted(twins, 'target')} have all their pools in common with another, so it "
            "takes the variation within pools, or a later plan, to tell their effects apart"
        )
        helps = len(pools) < enough and k * (k + 1) <= 2 * ntargets
        message += f"; a budget of about {enough + 1:,} would part them." if helps else "."
    return message
