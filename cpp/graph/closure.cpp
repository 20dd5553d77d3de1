#include "graph/closure.hpp"

#include "graph/ordered_dag.hpp"

namespace knockdag {

BitMatrix descendant_matrix(const Digraph& dag, const Context& context) {
  const std::vector<Node> order = acyclic_order(dag);
  const auto nnodes = static_cast<std::size_t>(dag.nnodes());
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

NodeSets transitive_closure(const Digraph& dag, const Context& context) {
  const std::vector<Node> order = acyclic_order(dag);
  NodeSets below(dag.nnodes(), 1);
  NodeSets::Writer writer(below, 0);
  for (std::size_t place = order.size(); place-- > 0;) {
    if (place % 256 == 0) context.poll();
    const NodeRange children = dag.successors(order[place]);
    writer.store(order[place], children, children);
  }
  return below;
}

}  // namespace knockdag
