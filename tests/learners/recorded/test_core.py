"""The compiled pieces, against direct computation."""

import itertools

import networkx as nx
import numpy as np
import pytest

import knockdag as kd
from knockdag import _core
from knockdag.learners.recorded.candidates import Candidates, as_lists
from knockdag.learners.recorded.orientation import undirected_arcs
from knockdag.learners.recorded.scatter import Scatter
from knockdag.learners.recorded.shifts import Shifts
from knockdag.systems import erdos_renyi


def test_blocks_are_the_scatter_of_the_rows_that_leave_a_node_alone(screen_of):
    values, targets = screen_of(
        erdos_renyi(5, 6, seed=0), [30, 9, 14, 5], [{0: 1}, {0: 2, 3: 0}, {4: 0}]
    )
    shifts = Shifts(kd.read_screen(values, targets), "means", 1)
    scatter = Scatter(shifts, 1)
    everyone = Candidates(*np.nonzero(~np.eye(5, dtype=bool)), np.arange(5), 5)
    centred = shifts.shift.T - shifts.sizes @ shifts.shift.T / shifts.sizes.sum()
    between = centred * np.sqrt(shifts.sizes)[:, None]
    own = as_lists(*np.nonzero(shifts.targeted), 5)
    total = scatter.pooled + between.T @ between
    blocks = _core.total_blocks(total, between, shifts.sizes, own, everyone.lists, 2)
    blocks = (blocks - scatter.targeted(everyone)).reshape(5, 5, 5)
    for node, block in enumerate(blocks):
        rows = (values / shifts.unit)[[node not in row for row in targets]]
        rows = rows[:, [node, *(other for other in range(5) if other != node)]]
        np.testing.assert_allclose(block, np.cov(rows.T) * (len(rows) - 1), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_routes_agree_with_networkx_on_graphs_with_loops(seed):
    graph = nx.gnm_random_graph(9, 16, seed=seed, directed=True)
    held = (np.arange(9) + 1 + seed % 8) % 9
    children = as_lists(*np.array(graph.edges).T, 9)
    routes = _core.routes_from(children, np.arange(9), as_lists(np.arange(9), held, 9), 1)
    for source, row in enumerate(routes.reshape(9, 9)):
        free = graph.subgraph(set(graph) - {held[source]})
        for target in set(free) - {source}:
            lengths = {len(path) for path in nx.all_simple_paths(free, source, target)}
            assert bool(row[target] & 2) == bool(lengths - {2})
            assert bool(row[target]) == bool(lengths)


def colliders(arcs):
    pairs = itertools.permutations(arcs, 2)
    return {(a, b, c) for (a, b), (c, d) in pairs if b == d and not {(a, c), (c, a)} & arcs}


def test_undirected_arcs_are_those_that_equivalent_graphs_disagree_on():
    rng = np.random.default_rng(0)
    for seed in range(150):
        true = erdos_renyi(5, int(rng.integers(3, 10)), seed=seed).arcs
        arcs = Candidates(*np.array(list(true)).T, np.arange(5), 5)
        ends, fixed = list(map(tuple, arcs.ends.tolist())), rng.random(len(arcs)) < 0.25
        choices = [[arc, arc[::-1]][: 2 - int(f)] for arc, f in zip(ends, fixed, strict=True)]
        graphs = (set(choice) for choice in itertools.product(*choices))
        graphs = (graph for graph in graphs if colliders(graph) == colliders(true))
        possible = set().union(*(g for g in graphs if nx.is_directed_acyclic_graph(nx.DiGraph(g))))
        assert undirected_arcs(arcs, fixed).tolist() == [arc[::-1] in possible for arc in ends]


def test_bad_arrays_are_refused():
    with pytest.raises(ValueError, match="out of range"):
        _core.routes_from(([0, 1], [5]), [0], ([0, 0], []), 1)
    with pytest.raises(ValueError, match="offsets"):
        _core.routes_from(([1, 0], [0]), [0], ([0, 0], []), 1)
    with pytest.raises(ValueError, match="wrong size"):
        _core.total_blocks(np.eye(2), np.ones((1, 3)), [1], ([0, 0], []), ([0, 0], []), 1)
