"""The simulated problems on which the benchmarks compare learners."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from knockdag.support.checks import one_of
from knockdag.support.labels import Arc, Node
from knockdag.systems import variants
from knockdag.systems.generators import erdos_renyi
from knockdag.systems.linear import LinearModel
from knockdag.systems.system import Seed, System, generator, seed_word

# Nodes, arcs and rows for each regime.
WORKLOADS = {
    "paper": (10, 25, 1000),
    "sparse": (100, 200, 200),
    "dense": (100, 500, 200),
    "scarce": (100, 200, 5),
    **dict.fromkeys(["partial", "cancel", "hidden", "noisy", "bent"], (100, 200, 200)),
    "mid": (300, 600, 200),
    "large": (500, 1000, 100),
    "huge": (2000, 4000, 50),
}


@dataclass(frozen=True, eq=False)
class Workload:
    """A system with its true graph, and the screen of single knockouts that goes with it."""

    name: str
    system: System
    model: LinearModel  # The true arcs and weights among the measured nodes.
    nsamples: int
    targets: tuple[Node, ...]  # The nodes that the screen knocks out.
    screen_seed: int

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.model.nodes

    @property
    def arcs(self) -> frozenset[Arc]:
        return self.model.arcs

    def screen_rows(self) -> tuple[np.ndarray, list[frozenset[Node]]]:
        """The rows of a control and of each knockout to 0, and the set of targets of each row."""
        regimes = [frozenset(), *(frozenset([node]) for node in self.targets)]
        values = np.empty((len(regimes), self.nsamples, len(self.nodes)))
        rng = generator(self.screen_seed)
        for block, targets in zip(values, regimes, strict=True):
            block[:] = self.system.sample(self.nsamples, dict.fromkeys(targets, 0.0), seed=rng)
        labels = [targets for targets in regimes for _ in range(self.nsamples)]
        return values.reshape(-1, len(self.nodes)), labels


def workload(name: str, seed: Seed = None) -> Workload:
    """One of `WORKLOADS`: an Erdős–Rényi model with weights ±U(0.25, 1) and N(1, 0.5²) noise.

    Some differ from that in more than their size:

    - paper: weights are U(0, 1).
    - partial: the screen knocks out only 30 nodes.
    - cancel: where a node has a non-parent ancestor with a total effect beyond ±0.25, one more
      arc cancels that effect exactly.
    - hidden: 20 unmeasured N(0, 0.5²) causes act on 3 nodes each, with weights U(0.25, 1).
    - noisy: N(0, 0.5²) measurement noise is added to every value.
    - bent: each parent x acts through 2 tanh(x / 1.5).

    >>> values, targets = workload("paper", 0).screen_rows()
    >>> values.shape, targets[-1]
    ((11000, 10), frozenset({9}))
    """
    one_of("the workload", name, WORKLOADS)
    (nnodes, narcs, nsamples), rng = WORKLOADS[name], generator(seed)
    if name == "paper":
        model = erdos_renyi(nnodes, narcs, seed=rng, weight_range=(0, 1), signed=False)
    else:
        model = erdos_renyi(nnodes, narcs, seed=rng)
    system: System = model
    targets = model.nodes
    if name == "partial":
        targets = tuple(sorted(rng.choice(nnodes, 30, replace=False).tolist()))
    elif name == "cancel":
        system = model = variants.with_cancelling_arcs(model, 0.25, rng)
    elif name == "hidden":
        loadings = np.zeros((20, nnodes))
        for cause in loadings:
            cause[rng.choice(nnodes, 3, replace=False)] = rng.uniform(0.25, 1, size=3)
        system = variants.with_hidden_causes(model, loadings, 0.5)
    elif name == "noisy":
        system = variants.with_measurement_noise(model, 0.5)
    elif name == "bent":
        system = variants.Saturating(model, height=2, width=1.5)
    return Workload(name, system, model, nsamples, targets, seed_word(rng))
