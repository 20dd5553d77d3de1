"""Small jobs that between them reach every function of the compiled core."""

import numpy as np
import pandas as pd
from scipy import sparse

import knockdag as kd
from knockdag.systems import DiscreteModel, erdos_renyi


def knockouts(model, nsamples=60):
    regimes = [set(), *({node} for node in model.nodes)]
    rows = [model.sample(nsamples, dict.fromkeys(r, 0), seed=n) for n, r in enumerate(regimes)]
    return np.vstack(rows), [regime for regime in regimes for _ in range(nsamples)]


def mixed_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"])
    rows["state"] = (rows.a**2 + rows.b > rng.normal(1, 0.5, 500)).astype(int)
    return rows, [set()] * 500


def arcs_of(matrix):
    return set(zip(*(ends.tolist() for ends in matrix.nonzero()), strict=True))


def tasks(nnodes, narcs, seed, threads):
    """By name, functions whose results can be compared."""
    model = erdos_renyi(nnodes, narcs, seed=seed)
    graph, order, run = model.weights, model.order.tolist(), {"threads": threads, "progress": False}
    rows, targets = knockouts(model)
    counts = np.random.default_rng(seed).poisson(3, rows.shape)
    pairs = [(order[0], node) for node in order[1:]]
    tables = {"a": [0.5, 0.5], "b": [0.5, 0.5], "c": np.eye(2)[[[0, 1], [1, 0]]]}
    gates = DiscreteModel(dict.fromkeys("abc", (0, 1)), {"c": ["a", "b"]}, tables)
    return {
        "closure": lambda: arcs_of(kd.transitive_closure(graph, threads=threads)),
        "reduction": lambda: arcs_of(kd.transitive_reduction(graph, threads=threads)),
        "robust": lambda: [arcs_of(kd.robust_closure(graph, k, threads=threads)) for k in (2, 3)],
        "cardinality": lambda: kd.required_cardinality(graph, threads=threads),
        "cuts": lambda: kd.min_vertex_cuts(graph, pairs, threads=threads),
        "kric": lambda: kd.kric(model, 3, 60, **run).arcs,
        "exact": lambda: kd.uic(model, exact=True, **run).arcs,
        "paper": lambda: kd.kric(model, 2, 60, preset="paper", **run).arcs,
        "ranks": lambda: kd.kric(model, 1, 40, test="distribution", **run).arcs,
        "discrete": lambda: kd.kric(gates, 2, 200, **run).arcs,
        "effects": lambda: kd.effects(rows, targets, **run).effect.tolist(),
        "counts": lambda: kd.effects(counts, targets, transform="counts", **run).effect.tolist(),
        "sparse": lambda: kd.effects(sparse.csr_array(counts), targets, **run).effect.tolist(),
        "learn": lambda: kd.learn(rows, targets, **run).arcs,
        "mechanisms": lambda: kd.learn(*mixed_rows(), **run).arcs,
        "plan": lambda: tuple(kd.plan(kd.learn(rows, targets, **run), threads=threads)),
        "order_pc": lambda: kd.order_pc(model.sample(200, seed=1), order, 1e-3, **run).arcs,
    }
