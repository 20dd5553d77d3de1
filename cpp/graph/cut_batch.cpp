#include "graph/cut_batch.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "graph/ordered_dag.hpp"
#include "graph/reach_sweep.hpp"
#include "graph/sharing.hpp"
#include "graph/vertex_cut.hpp"

namespace knockdag {
namespace {

struct Workspace {
  explicit Workspace(const Digraph& upward) : ancestors(upward), cutter(upward.nnodes()) {}

  ReachSweep ancestors;
  VertexCutter cutter;
  std::vector<Node> cut;
};

}  // namespace

// Pairs are sorted by target and taken in blocks. One sweep up the graph marks the ancestors of a
// block's targets, and each flow then keeps to the nodes between its pair.
std::vector<std::optional<std::vector<Node>>> min_vertex_cuts(const Digraph& dag,
                                                              const std::vector<Node>& sources,
                                                              const std::vector<Node>& targets,
                                                              std::size_t bound,
                                                              const Context& context) {
  constexpr std::size_t kLanes = ReachSweep::kLanes;
  const OrderedDag upward(dag.reversed());
  const Digraph downward = upward.graph.reversed();
  const auto place_of = [&](Node node) { return upward.place_of[node]; };
  std::vector<std::size_t> by_target(targets.size());
  std::iota(by_target.begin(), by_target.end(), 0);
  std::sort(by_target.begin(), by_target.end(), [&](std::size_t first, std::size_t second) {
    return place_of(targets[first]) < place_of(targets[second]);
  });

  std::vector<std::optional<std::vector<Node>>> cuts(targets.size());
  PerWorker<Workspace> workspaces(context);
  context.parallel_for(count_blocks(cuts.size(), kLanes), 1, [&](int worker, std::size_t block) {
    Workspace& work = workspaces.get(worker, upward.graph);
    const std::size_t* pairs = by_target.data() + block * kLanes;
    const std::size_t lanes = std::min(kLanes, cuts.size() - block * kLanes);
    Node starts[kLanes], last = 0;
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      starts[lane] = place_of(targets[pairs[lane]]);
      last = std::max(last, place_of(sources[pairs[lane]]));
    }
    work.ancestors.run({starts, starts + lanes}, last);

    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const Node source = place_of(sources[pairs[lane]]);
      const auto children = [&](Node node) {
        if (node == source) context.poll();  // Once in each round of the flow.
        return downward.successors(node);
      };
      const auto between = [&](Node node) { return work.ancestors.reaches(lane, node); };
      const auto any = [](Node) { return true; };
      // Most pairs of a sparse graph need no flow: one child at most leads to the target.
      const NodeRange first_steps = downward.successors(source);
      work.cut.clear();
      std::copy_if(first_steps.begin(), first_steps.end(), std::back_inserter(work.cut), between);
      const bool fits = work.cut.size() <= 1 ? work.cut.size() <= bound
                                             : work.cutter.find(source, starts[lane], bound,
                                                                children, between, any, work.cut);
      if (!fits) continue;
      for (Node& node : work.cut) node = upward.node_at[node];
      cuts[pairs[lane]] = work.cut;
    }
  });
  return cuts;
}

}  // namespace knockdag
