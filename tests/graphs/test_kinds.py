import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import knockdag as kd
from knockdag import _core
from knockdag.graphs import index_graph
from knockdag.support.causaldag import make_dag

WEIGHTS = np.array([[0, 0, 0, 0], [0.5, 0, 0, 0], [2, -1, 0, 0], [0, 0, 1e-200, 0]])
CLOSURE = np.tril(np.ones((4, 4), bool), -1)
REDUCTION = np.eye(4, k=-1, dtype=bool)
LABELS = ["TP53", ("a", 1), 7, frozenset()]


def labelled(matrix):
    return {(LABELS[source], LABELS[target]) for source, target in np.argwhere(matrix)}


@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_a_sparse_matrix_keeps_its_class(layout, family):
    graph = getattr(sparse, f"{layout}_{family}")(WEIGHTS)
    for function, expected in (
        (kd.transitive_closure, CLOSURE),
        (kd.transitive_reduction, REDUCTION),
    ):
        result = function(graph)
        assert type(result) is type(graph)
        assert np.array_equal(result.toarray(), expected)
    assert kd.min_vertex_cut(graph, 2, 0) == {1}


def test_stored_zeros_and_duplicates_count_as_their_sum_and_the_input_is_untouched():
    graph = sparse.csr_array(([1, 1, -1, 1, 0], [1, 2, 2, 1, 0], [0, 4, 5, 5]), shape=(3, 3))
    assert np.argwhere(kd.transitive_closure(graph).toarray()).tolist() == [[0, 1]]
    assert graph.indices.tolist() == [1, 2, 2, 1, 0]


@pytest.mark.parametrize(
    "graph",
    [
        WEIGHTS,
        np.asfortranarray(WEIGHTS),
        WEIGHTS != 0,
        np.kron(WEIGHTS, np.ones((2, 2)))[::2, ::2],
    ],
)
def test_dense_matrices(graph):
    assert np.array_equal(kd.transitive_closure(graph), CLOSURE)
    assert np.array_equal(kd.transitive_reduction(graph), REDUCTION)


def test_a_frame_is_read_by_its_labels():
    frame = pd.DataFrame(WEIGHTS, index=list("abcd"), columns=list("abcd"))[list("cadb")]
    closure = kd.transitive_closure(frame)
    assert list(closure.columns) == list("cadb")
    assert np.array_equal(closure[list("abcd")], CLOSURE)
    assert kd.min_vertex_cut(frame, "c", "a") == {"b"}


def test_networkx_keeps_labels_isolated_nodes_and_copies_of_attributes():
    graph = nx.DiGraph(name="pathway")
    graph.add_node("alone", colour="red")
    graph.add_edges_from(labelled(WEIGHTS), weight=3)
    for function, expected in (
        (kd.transitive_closure, CLOSURE),
        (kd.transitive_reduction, REDUCTION),
    ):
        result = function(graph)
        assert set(result.edges) == set(result.in_edges) == labelled(expected)
        assert list(result.nodes(data=True)) == list(graph.nodes(data=True))
        assert result.name == "pathway"
        for source, target, attributes in result.edges(data=True):
            assert attributes == graph.get_edge_data(source, target, {})
            assert attributes is result.pred[target][source]
            attributes["weight"] = 0
        result.nodes["alone"]["colour"] = "blue"
    assert {weight for *_, weight in graph.edges(data="weight")} == {3}
    assert graph.nodes["alone"] == {"colour": "red"}


def test_a_networkx_view_gives_a_graph_of_its_own():
    view = nx.path_graph(5, nx.DiGraph).subgraph([1, 2, 3]).reverse(copy=False)
    closure = kd.transitive_closure(view)
    closure.add_edge(1, 0)
    assert set(closure.edges) == {(3, 2), (2, 1), (3, 1), (1, 0)}


def test_causaldag():
    dag = make_dag([*LABELS, "alone"], labelled(WEIGHTS))
    assert kd.transitive_closure(dag) == make_dag(dag.nodes, labelled(CLOSURE))
    assert kd.transitive_reduction(dag).parents_of("TP53") == {("a", 1)}
    assert kd.min_vertex_cut(dag, 7, "TP53") == {("a", 1)}


@pytest.mark.parametrize("nnodes", [0, 1, 3])
def test_graphs_without_arcs(nnodes):
    empty = np.zeros((nnodes, nnodes))
    for graph in empty, sparse.csr_array(empty), nx.empty_graph(nnodes, nx.DiGraph):
        for result in kd.robust_closure(graph, 10**30), kd.transitive_reduction(graph):
            nodes, source, _ = index_graph(result)
            assert (len(nodes), len(source)) == (nnodes, 0)
        assert kd.required_cardinality(graph) == 1
        assert kd.min_vertex_cuts(graph, []) == []


@pytest.mark.parametrize(
    "function",
    [
        kd.transitive_closure,
        kd.transitive_reduction,
        kd.required_cardinality,
        lambda graph: kd.robust_closure(graph, 3),
        lambda graph: kd.min_vertex_cut(graph, 0, 4),
    ],
)
def test_a_cycle_is_named(function):
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 1), (3, 4)])
    for kind in graph, nx.to_scipy_sparse_array(graph, format="csc"):
        with pytest.raises(kd.InputError, match="cycle 1 -> 2 -> 3 -> 1;"):
            function(kind)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.eye(2), "cycle 0 -> 0;"),
        (nx.cycle_graph(5000, nx.DiGraph), r"11 -> \(4,988 more\) -> 0;"),
        (np.zeros((2, 3)), r"shape \(2, 3\)"),
        (np.array([["a"]]), "real numbers"),
        (np.array([[0, np.nan], [0, 0]]), r"NaN at \[0, 1\]"),
        (sparse.csc_array([[0, np.nan], [0, 0]]), r"NaN at \[0, 1\]"),
        (pd.DataFrame([[0]], index=["a"], columns=["b"]), "not both"),
        (pd.DataFrame([["yes"]]), "must hold numbers"),
        (nx.path_graph(2), "undirected"),
        (nx.MultiDiGraph(), "convert it"),
        ([(0, 1), (1, 2)], "is a list"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(kd.InputError, match=message):
        kd.transitive_closure(graph)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(0, 4)], "unknown node 4"),
        ([(-1, 2)], "unknown node -1"),
        ([(0.5, 2)], "unknown node 0.5"),
        ([(1, 1)], "with itself"),
        ([(0, 1), (0, 1, 2)], r"holds \(0, 1, 2\)"),
        ((0, 1), "holds 0"),
        (None, "pairs is None"),
    ],
)
def test_bad_pairs(pairs, message):
    with pytest.raises(kd.InputError, match=message):
        kd.min_vertex_cuts(WEIGHTS, pairs)


@pytest.mark.parametrize("k", [0, 1.5, True, "2"])
def test_bad_k(k):
    with pytest.raises(kd.InputError, match="k is"):
        kd.robust_closure(WEIGHTS, k)


def test_the_core_checks_its_indices():
    with pytest.raises(ValueError, match="out of range"):
        _core.Digraph(2, [0], [2])
    with pytest.raises(ValueError, match="out of range"):
        _core.Digraph(2, [0], [1]).min_vertex_cuts([0], [-1], 1, 1)
