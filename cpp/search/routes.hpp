// Whether a graph has another route from a source to a target, once some nodes are held.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/digraph.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// What reaches a node from a source, as bits.
enum Route : std::uint8_t { kByArc = 1, kByDetour = 2 };

// A row of routes for each of `sources`, over paths that avoid the row's successors in `held`.
// A detour is a path that does not begin with the arc from the source to its end.
std::vector<std::uint8_t> routes_from(const Digraph& graph, const std::vector<Node>& sources,
                                      const Digraph& held, const Context& context);

}  // namespace knockdag
