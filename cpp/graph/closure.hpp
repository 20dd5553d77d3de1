// Which nodes of a DAG reach which.
#pragma once

#include "graph/bit_matrix.hpp"
#include "graph/digraph.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// Row v holds the descendants of v, without v. Throws std::invalid_argument on a cycle.
// The rows of dag.reversed() hold the ancestors.
BitMatrix descendant_matrix(const Digraph& dag, const Context& context);

}  // namespace knockdag
