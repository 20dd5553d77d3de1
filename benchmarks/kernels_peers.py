"""Other libraries' ways to each kernel.

Each takes the sparse matrix and returns a function of one source or one pair, or else the whole
result, in the library's own form: no peer is charged for converting its answer back.
"""

from __future__ import annotations

import igraph
import networkx as nx
import numpy as np
import rustworkx as rx
from networkx.algorithms import connectivity, flow
from ortools.graph.python.max_flow import SimpleMaxFlow
from scipy import sparse
from scipy.sparse import csgraph


def _arcs(matrix):
    source, target = matrix.tocoo().coords
    return list(zip(source.tolist(), target.tolist(), strict=True))


def _igraph(matrix):
    return igraph.Graph(matrix.shape[0], _arcs(matrix), directed=True)


def _rustworkx(matrix):
    graph = rx.PyDiGraph()
    graph.add_nodes_from(range(matrix.shape[0]))
    graph.extend_from_edge_list(_arcs(matrix))
    return graph


def networkx_graph(matrix):
    graph = nx.empty_graph(matrix.shape[0], nx.DiGraph)
    graph.add_edges_from(_arcs(matrix))
    return graph


def scipy_descendants(matrix):
    def below(source):
        return csgraph.breadth_first_order(matrix, source, return_predecessors=False)[1:]

    return lambda sources: [below(source) for source in sources]


def igraph_descendants(matrix):
    graph = _igraph(matrix)
    return lambda sources: graph.neighborhood(sources, graph.vcount(), mode="out", mindist=1)


def rustworkx_descendants(matrix):
    graph = _rustworkx(matrix)
    return lambda sources: [rx.descendants(graph, source) for source in sources]


def networkx_descendants(matrix):
    graph = networkx_graph(matrix)
    return lambda sources: [nx.descendants(graph, source) for source in sources]


def rustworkx_reduction(matrix):
    return rx.transitive_reduction(_rustworkx(matrix))


def networkx_reduction(matrix):
    return nx.transitive_reduction(networkx_graph(matrix))


def _split_network(matrix):
    """Node v becomes the arc v -> n + v. For a pair without an arc, every capacity may be one."""
    inner = sparse.eye_array(matrix.shape[0])
    return sparse.block_array([[None, inner], [matrix != 0, None]], format="csr").astype(np.int32)


def ortools_cut_sizes(matrix):
    network, solver = _split_network(matrix).tocoo(), SimpleMaxFlow()
    solver.add_arcs_with_capacity(*network.coords, network.data)

    def size(source, target):
        solver.solve(matrix.shape[0] + source, target)
        return solver.optimal_flow()

    return lambda pairs: [size(*pair) for pair in pairs]


def scipy_cut_sizes(matrix):
    network, nnodes = _split_network(matrix), matrix.shape[0]
    return lambda pairs: [
        csgraph.maximum_flow(network, nnodes + source, target).flow_value
        for source, target in pairs
    ]


def igraph_cut_sizes(matrix):
    """On the nodes between the pair, which is far quicker than on the whole graph."""
    graph = _igraph(matrix)

    def size(source, target):
        below, above = graph.subcomponent(source, "out"), graph.subcomponent(target, "in")
        between = sorted(set(below).intersection(above))
        part = graph.induced_subgraph(between)
        return part.vertex_connectivity(between.index(source), between.index(target))

    return lambda pairs: [size(*pair) for pair in pairs]


def networkx_cut_sizes(matrix):
    """The literal algorithm: a flow for each pair, on networks that are built once."""
    graph = networkx_graph(matrix)
    auxiliary = connectivity.build_auxiliary_node_connectivity(graph)
    built = {"auxiliary": auxiliary, "residual": flow.build_residual_network(auxiliary, "capacity")}
    return lambda pairs: [
        connectivity.local_node_connectivity(graph, *pair, **built) for pair in pairs
    ]


def _undominated(graph, dominators):
    """A row of the 2-robust closure holds the nodes whose immediate dominator is the source."""
    return lambda sources: [
        [node for node, above in dominators(graph, source).items() if above == source != node]
        for source in sources
    ]


def rustworkx_dominated(matrix):
    return _undominated(_rustworkx(matrix), rx.immediate_dominators)


def networkx_dominated(matrix):
    return _undominated(networkx_graph(matrix), nx.immediate_dominators)


def igraph_dominated(matrix):
    graph = _igraph(matrix)
    return lambda sources: [
        [node for node, above in enumerate(graph.dominator(source)) if above == source]
        for source in sources
    ]
