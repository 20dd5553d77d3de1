from itertools import count, permutations

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow, shortest_path

import knockdag as kd
from knockdag.graphs import IndexedGraph
from tests.reference import graphs as reference


def random_dag(seed, nnodes, density, *, reach=None):
    """A dense matrix in shuffled order; `reach` keeps arcs short, which makes bottlenecks."""
    rng = np.random.default_rng(seed)
    matrix = np.triu(rng.random((nnodes, nnodes)) < density, 1)
    order = rng.permutation(nnodes)
    return np.tril(matrix, reach or nnodes)[np.ix_(order, order)]


def path_counts(matrix):
    """The disjoint paths between all non-adjacent pairs, by scipy's flow on split nodes."""
    nnodes = len(matrix)
    inner = sparse.eye_array(nnodes)
    network = sparse.block_array([[None, inner], [sparse.csr_array(matrix), None]], format="csr")
    network = network.astype(np.int32)
    counts = np.zeros(matrix.shape, int)
    for source, target in np.argwhere(reachable(matrix) & ~matrix).tolist():
        counts[source, target] = maximum_flow(network, nnodes + source, target).flow_value
    return counts


def reachable(matrix):
    distance = shortest_path(sparse.csr_array(matrix), method="D", unweighted=True)
    return np.isfinite(distance) & (distance > 0)


@pytest.mark.parametrize("seed", range(60))
def test_small_graphs_match_brute_force(seed):
    matrix = random_dag(seed, 1 + seed % 10, (0.3, 0.5, 0.7)[seed % 3])
    graph = nx.from_numpy_array(matrix, create_using=nx.DiGraph)
    assert set(kd.transitive_closure(graph).edges) == reference.closure_arcs(graph)
    assert set(kd.transitive_reduction(graph).edges) == reference.reduction_arcs(graph)
    assert kd.required_cardinality(graph) == reference.required_cardinality(graph)
    for k in range(1, 6):
        assert set(kd.robust_closure(graph, k).edges) == reference.robust_closure_arcs(graph, k)
    pairs = list(permutations(graph, 2))
    cuts = [reference.nearest_cut(graph, *pair) for pair in pairs]
    assert kd.min_vertex_cuts(graph, pairs) == cuts
    assert kd.min_vertex_cuts(graph, pairs, max_size=1) == [
        cut if len(cut) <= 1 else None for cut in cuts
    ]


@pytest.mark.parametrize(
    ("nnodes", "density", "reach"),
    [(70, 0.15, None), (55, 0.55, None), (70, 0.55, 7), (60, 0.9, 22)],
)
def test_every_k_matches_maximum_flow(nnodes, density, reach):
    matrix = random_dag(nnodes, nnodes, density, reach=reach)
    counts = path_counts(matrix)
    for k in range(1, counts.max() + 2):
        assert np.array_equal(kd.robust_closure(matrix, k), matrix | (counts >= k)), k
    assert kd.required_cardinality(matrix) == counts.max() + 1
    pairs = np.argwhere(counts)
    assert list(map(len, kd.min_vertex_cuts(matrix, pairs))) == counts[counts > 0].tolist()


@pytest.mark.parametrize(("density", "reach"), [(0.03, None), (0.5, 8), (0.2, 25), (0.3, 70)])
def test_the_robust_closure_matches_the_cuts_of_larger_graphs(density, reach):
    matrix = random_dag(1, 300, density, reach=reach)
    below = reachable(matrix)
    counts = np.zeros(matrix.shape, int)
    counts[below] = list(map(len, kd.min_vertex_cuts(matrix, np.argwhere(below), threads=3)))
    for k in count(2):
        closure = kd.robust_closure(matrix, k, threads=1 + k % 3)
        assert np.array_equal(closure, matrix | (counts >= k)), k
        if np.array_equal(closure, matrix):
            break
    assert kd.required_cardinality(matrix, threads=3) == k


@pytest.mark.parametrize("degree", [1, 4, 12])
@pytest.mark.parametrize("threads", [1, 3])
def test_closure_and_reduction_of_larger_graphs(degree, threads):
    matrix = random_dag(degree, 2200, degree / 2200)
    below, graph = reachable(matrix), sparse.csr_array(matrix)
    closure = kd.transitive_closure(graph, threads=threads)
    assert np.array_equal(closure.indices, np.nonzero(below)[1])
    assert np.array_equal(closure.toarray(), below)
    reduction = kd.transitive_reduction(graph, threads=threads)
    assert np.array_equal(reduction.toarray(), matrix & ~(graph @ closure).toarray())


@pytest.mark.parametrize("seed", range(20))
def test_strong_components_match_networkx_and_follow_the_arcs(seed):
    graph = nx.gnm_random_graph(30, 45, seed=seed, directed=True)
    source, target = np.array(graph.edges).T
    component = IndexedGraph(range(30), source, target).strong_components()
    groups = {frozenset(np.flatnonzero(component == number)) for number in component}
    assert groups == set(map(frozenset, nx.strongly_connected_components(graph)))
    assert (component[source] <= component[target]).all()
