// The transitive reduction of a DAG.
#pragma once

#include "graph/digraph.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// The arcs that no longer path implies, in their given order. Throws CycleError on a cycle.
Digraph transitive_reduction(const Digraph& dag, const Context& context);

}  // namespace knockdag
