#include "search/routes.hpp"

#include <utility>

namespace knockdag {

std::vector<std::uint8_t> routes_from(const Digraph& graph, const std::vector<Node>& sources,
                                      const Digraph& held, const Context& context) {
  constexpr Node kUnseen = -1, kClosed = -2;
  const std::size_t size = graph.nnodes();
  std::vector<std::uint8_t> routes(sources.size() * size);
  context.parallel_for(sources.size(), 256, [&](int, std::size_t index) {
    std::uint8_t* row = &routes[index * size];
    // Each node is entered by at most two different children of the source. In a graph with
    // loops that is what tells a detour from a path that comes back to where it began.
    std::vector<Node> entered_by(size, kUnseen);
    std::vector<std::pair<Node, Node>> queue;
    const auto enter = [&](Node node, Node child) {
      if (entered_by[node] == kClosed || entered_by[node] == child) return;
      entered_by[node] = entered_by[node] == kUnseen ? child : kClosed;
      row[node] |= node == child ? kByArc : kByDetour;
      queue.emplace_back(node, child);
    };
    entered_by[sources[index]] = kClosed;
    for (const Node node : held.successors(static_cast<Node>(index))) entered_by[node] = kClosed;
    for (const Node child : graph.successors(sources[index])) enter(child, child);
    for (std::size_t next = 0; next < queue.size(); ++next) {
      const auto [node, child] = queue[next];
      for (const Node onward : graph.successors(node)) enter(onward, child);
    }
  });
  return routes;
}

}  // namespace knockdag
