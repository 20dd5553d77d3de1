#include "graph/closure.hpp"

#include <stdexcept>

namespace knockdag {

BitMatrix descendant_matrix(const Digraph& dag, const Context& context) {
  const std::vector<Node> order = topological_order(dag);
  const auto nnodes = static_cast<std::size_t>(dag.nnodes());
  if (order.size() != nnodes) throw std::invalid_argument("the graph has a cycle");
  BitMatrix below(nnodes, nnodes);
  for (std::size_t place = nnodes; place-- > 0;) {
    if (place % 256 == 0) context.poll();
    const Node node = order[place];
    for (const Node child : dag.successors(node)) {
      if (below.test(node, child)) continue;
      below.set(node, child);
      unite(below.row(node), below.row(child), below.words());
    }
  }
  return below;
}

}  // namespace knockdag
