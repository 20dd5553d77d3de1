"""The graph functions and Order-PC, written as their definitions read. Slow: small graphs only."""

from itertools import combinations, count

import networkx as nx
import numpy as np
from scipy import stats


def closure_arcs(graph):
    return {(source, target) for source in graph for target in nx.descendants(graph, source)}


def reached(graph, source, target, removed):
    """The nodes that source reaches without `removed` and without the arc source -> target."""
    found, stack = {source}, [source]
    while stack:
        node = stack.pop()
        for child in graph.successors(node):
            if child not in found and child not in removed and (node, child) != (source, target):
                found.add(child)
                stack.append(child)
    return found


def is_cut(graph, source, target, nodes):
    return target not in reached(graph, source, target, nodes)


def reduction_arcs(graph):
    return {arc for arc in graph.edges if is_cut(graph, *arc, ())}


def smallest_cuts(graph, source, target, most=None):
    """Every minimum cut, by trying all sets; an empty list if they have more than `most` nodes."""
    between = (nx.descendants(graph, source) & nx.ancestors(graph, target)) - {source, target}
    for size in range(len(between) + 1 if most is None else most + 1):
        sets = map(set, combinations(between, size))
        if cuts := [nodes for nodes in sets if is_cut(graph, source, target, nodes)]:
            return cuts
    return []


def nearest_cut(graph, source, target):
    """The minimum cut that leaves the source the fewest nodes to reach."""
    cuts = smallest_cuts(graph, source, target)
    return min(cuts, key=lambda cut: len(reached(graph, source, target, cut)))


def robust_closure_arcs(graph, k):
    """The arcs of the graph, and every pair that no k - 1 other nodes separate."""
    return {
        pair
        for pair in closure_arcs(graph)
        if graph.has_edge(*pair) or not smallest_cuts(graph, *pair, most=k - 1)
    }


def required_cardinality(graph):
    return next(k for k in count(1) if robust_closure_arcs(graph, k) == set(graph.edges))


def fisher_z_pvalue(rows, first, second, given):
    """The two-sided test of a partial correlation, from the residuals of two regressions."""
    design = np.column_stack([np.ones(len(rows)), rows[:, list(given)]])
    pair = rows[:, [first, second]]
    residuals = pair - design @ np.linalg.lstsq(design, pair, rcond=None)[0]
    statistic = np.arctanh(np.corrcoef(residuals.T)[0, 1]) * np.sqrt(len(rows) - len(given) - 3)
    return 2 * stats.norm.sf(abs(statistic))


def order_pc_arcs(order, is_independent):
    """PC with a known order: drop i -> j once some other candidate parents of j separate them.

    The sets of one size are drawn from the candidates that were left by the size before.
    """
    arcs = set()
    for place, target in enumerate(order):
        parents, size = list(order[:place]), 0
        while size < len(parents):
            parents = [
                source
                for source in parents
                if not any(
                    is_independent(source, target, given)
                    for given in combinations([p for p in parents if p != source], size)
                )
            ]
            size += 1
        arcs |= {(source, target) for source in parents}
    return arcs
