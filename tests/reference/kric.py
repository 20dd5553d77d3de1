"""k-RIC as the paper prints it, on networkx, with each regime run once."""

import networkx as nx
import numpy as np
from networkx.algorithms.connectivity import minimum_st_node_cut


def literal_kric(means_under, nnodes, k, value=0.0, threshold=1e-9, narrowed=True):
    """The arcs, and the number of regimes. `means_under(do)` gives the population means.

    The paper looks for each cut among the target's ancestors. `narrowed` keeps to those that are
    also below the source, which is quicker and gives a cut of the same size.
    """
    results = {}

    def means(targets):
        targets = frozenset(targets)
        if targets not in results:
            results[targets] = means_under(dict.fromkeys(targets, value))
        return results[targets]

    def changed(source, held):
        before, after = means(held), means({*held, source})
        return np.abs(after - before) > threshold * (1 + np.abs(before))

    relations = nx.DiGraph()
    relations.add_nodes_from(range(nnodes))
    for source in range(nnodes):
        responders = np.flatnonzero(changed(source, ())).tolist()
        relations.add_edges_from((source, target) for target in responders if target != source)
    order = list(nx.topological_sort(relations))
    closure = nx.transitive_closure_dag(relations, order)

    graph = closure.copy()
    for target in order:
        for source in reversed([node for node in order if closure.has_edge(node, target)]):
            graph.remove_edge(source, target)
            between = set(closure.succ[source]) & set(closure.pred[target])
            among = between if narrowed else closure.pred[target]
            routes = nx.DiGraph(graph.subgraph({source, target, *among}))
            cut = minimum_st_node_cut(routes, source, target) if between else set()
            if len(cut) >= k or changed(source, cut)[target]:
                graph.add_edge(source, target)
    return set(graph.edges), len(results)
