#include "graph/reduction.hpp"

#include <algorithm>
#include <utility>

#include "graph/ordered_dag.hpp"
#include "graph/reach_sweep.hpp"
#include "graph/sharing.hpp"

namespace knockdag {

Digraph transitive_reduction(const Digraph& dag, const Context& context) {
  constexpr std::size_t kLanes = ReachSweep::kLanes;
  const OrderedDag ordered(dag);
  const Digraph& graph = ordered.graph;
  std::vector<Node> forks;  // An only arc is never implied.
  for (Node place = 0; place < graph.nnodes(); ++place) {
    if (graph.successors(place).size() > 1) forks.push_back(place);
  }

  std::vector<char> implied(dag.narcs());
  PerWorker<ReachSweep> sweeps(context);
  context.parallel_for(count_blocks(forks.size(), kLanes), 4, [&](int worker, std::size_t block) {
    const NodeRange starts = block_of(forks, block, kLanes);
    Node last = 0;
    for (const Node start : starts) {
      for (const Node child : graph.successors(start)) last = std::max(last, child);
    }
    ReachSweep& sweep = sweeps.get(worker, graph);
    sweep.run(starts, last);
    for (std::size_t lane = 0; lane < starts.size(); ++lane) {
      std::size_t arc = dag.first_arc(ordered.node_at[starts[lane]]);
      for (const Node child : graph.successors(starts[lane])) {
        implied[arc++] = static_cast<char>(sweep.reaches_indirectly(lane, child));
      }
    }
  });

  std::vector<std::size_t> offsets(ordered.node_at.size() + 1);
  std::vector<Node> targets(dag.narcs());
  std::size_t arc = 0, kept = 0;
  for (Node node = 0; node < dag.nnodes(); ++node) {
    for (const Node child : dag.successors(node)) {
      targets[kept] = child;
      kept += 1 - implied[arc++];
    }
    offsets[node + 1] = kept;
  }
  targets.resize(kept);
  return {std::move(offsets), std::move(targets)};
}

}  // namespace knockdag
