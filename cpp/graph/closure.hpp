// Which nodes of a DAG reach which.
#pragma once

#include "graph/bit_matrix.hpp"
#include "graph/digraph.hpp"
#include "graph/node_sets.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// Row v holds the descendants of v, without v. Throws CycleError on a cycle.
// The rows of dag.reversed() hold the ancestors.
BitMatrix descendant_matrix(const Digraph& dag, const Context& context);

// The same sets, in time and memory that follow their size.
NodeSets transitive_closure(const Digraph& dag, const Context& context);

}  // namespace knockdag
