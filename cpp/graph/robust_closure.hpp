// The k-robust closure of a DAG: its arcs, and every pair that k disjoint paths join.
// Each function throws CycleError on a cycle.
#pragma once

#include <cstddef>

#include "graph/digraph.hpp"
#include "graph/node_sets.hpp"
#include "support/parallel.hpp"

namespace knockdag {

NodeSets robust_closure(const Digraph& dag, std::size_t k, const Context& context);

// The least k for which the closure adds no arc.
std::size_t required_cardinality(const Digraph& dag, const Context& context);

// The number of arcs in the closure, without building it: an upper bound if that is at most
// `harmless`, otherwise an estimate from a sample of the sources.
double robust_closure_size(const Digraph& dag, std::size_t k, double harmless,
                           const Context& context);

}  // namespace knockdag
