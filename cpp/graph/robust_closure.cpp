#include "graph/robust_closure.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "graph/closure.hpp"
#include "graph/dominator_sweep.hpp"
#include "graph/ordered_dag.hpp"
#include "graph/robust_sweep.hpp"
#include "graph/sharing.hpp"

namespace knockdag {
namespace {

constexpr std::size_t kSourcesPerTask = 64;
constexpr std::size_t kSampledSources = 256;

// For each node, a bound on the arcs that the closure adds out of it: its descendants are no more
// than its paths, and its new targets no more than the later nodes with k parents.
std::vector<double> most_new_arcs(const Digraph& graph, std::size_t k) {
  std::vector<std::size_t> parents(graph.nnodes());
  for (Node node = 0; node < graph.nnodes(); ++node) {
    for (const Node child : graph.successors(node)) ++parents[child];
  }
  std::vector<double> below(graph.nnodes()), most(graph.nnodes());
  double later_targets = 0;
  for (Node node = graph.nnodes(); node-- > 0;) {
    const NodeRange children = graph.successors(node);
    double beyond = 0;
    for (const Node child : children) beyond += below[child];
    below[node] = std::min<double>(beyond + static_cast<double>(children.size()), graph.nnodes());
    if (children.size() >= k) most[node] = std::min(beyond, later_targets);
    if (parents[node] >= k) ++later_targets;
  }
  return most;
}

// Stores rows that are given as places of an OrderedDag.
class RowWriter {
 public:
  RowWriter(const OrderedDag& ordered, NodeSets& rows, int worker)
      : ordered_(ordered), writer_(rows, worker) {}

  void store(Node source, NodeRange children, const std::vector<Node>& others) {
    row_.resize(children.size() + others.size());
    const auto node_at = [&](Node place) { return ordered_.node_at[place]; };
    const auto rest = std::transform(children.begin(), children.end(), row_.begin(), node_at);
    std::transform(others.begin(), others.end(), rest, node_at);
    writer_.store(node_at(source), {row_.data(), row_.data() + row_.size()});
  }

 private:
  const OrderedDag& ordered_;
  NodeSets::Writer writer_;
  std::vector<Node> row_;
};

}  // namespace

NodeSets robust_closure(const Digraph& dag, std::size_t k, const Context& context) {
  if (k == 1) return transitive_closure(dag, context);
  const OrderedDag ordered(dag);
  const Digraph& graph = ordered.graph;
  NodeSets closure(dag.nnodes(), context.threads());
  PerWorker<RowWriter> writers(context);
  std::vector<Node> sources;
  for (Node place = 0; place < graph.nnodes(); ++place) {
    if (graph.successors(place).size() >= k) {
      sources.push_back(place);
    } else {
      writers.get(0, ordered, closure, 0).store(place, graph.successors(place), {});
    }
  }

  constexpr std::size_t kLanes = DominatorSweep::kLanes;
  PerWorker<DominatorSweep> dominators(context);
  PerWorker<RobustSweep> sweeps(context);
  const auto close_block = [&](int worker, std::size_t index) {
    const NodeRange block = block_of(sources, index, kLanes);
    RowWriter& writer = writers.get(worker, ordered, closure, worker);
    if (k == 2) {
      const auto& rows = dominators.get(worker, graph).run(block);
      for (std::size_t lane = 0; lane < block.size(); ++lane)
        writer.store(block[lane], {}, rows[lane]);
      return;
    }
    RobustSweep& sweep = sweeps.get(worker, graph, context);
    for (const Node source : block)
      writer.store(source, graph.successors(source), sweep.targets(source, k));
  };
  context.parallel_for(count_blocks(sources.size(), kLanes), kSourcesPerTask / kLanes, close_block);
  return closure;
}

std::size_t required_cardinality(const Digraph& dag, const Context& context) {
  const OrderedDag ordered(dag);
  const Digraph& graph = ordered.graph;
  // Sources with many children raise k soonest, and those with fewer than k then cost nothing.
  std::vector<Node> sources(graph.nnodes());
  std::iota(sources.begin(), sources.end(), 0);
  std::stable_sort(sources.begin(), sources.end(), [&](Node first, Node second) {
    return graph.successors(first).size() > graph.successors(second).size();
  });

  std::atomic<std::size_t> required{1};
  PerWorker<RobustSweep> sweeps(context);
  context.parallel_for(sources.size(), kSourcesPerTask, [&](int worker, std::size_t index) {
    RobustSweep& sweep = sweeps.get(worker, graph, context);
    while (const std::size_t paths = sweep.paths_to_first_target(sources[index], required)) {
      std::size_t known = required;
      while (known <= paths && !required.compare_exchange_weak(known, paths + 1)) {
      }
    }
  });
  return required;
}

double robust_closure_size(const Digraph& dag, std::size_t k, double harmless,
                           const Context& context) {
  const OrderedDag ordered(dag);
  const auto given = static_cast<double>(dag.narcs());
  const std::vector<double> most = most_new_arcs(ordered.graph, k);
  std::vector<double> running(most.size());
  std::partial_sum(most.begin(), most.end(), running.begin());
  const double bound = running.empty() ? 0 : running.back();
  if (bound == 0 || given + bound <= harmless) return given + bound;

  // Sources are drawn in proportion to their bounds, so that no hub can sway the estimate.
  std::vector<double> shares(kSampledSources);
  PerWorker<RobustSweep> sweeps(context);
  context.parallel_for(kSampledSources, 1, [&](int worker, std::size_t draw) {
    const double point = (static_cast<double>(draw) + 0.5) / kSampledSources * bound;
    const auto source = std::lower_bound(running.begin(), running.end(), point) - running.begin();
    RobustSweep& sweep = sweeps.get(worker, ordered.graph, context);
    shares[draw] =
        static_cast<double>(sweep.targets(static_cast<Node>(source), k).size()) / most[source];
  });
  return given + bound * std::accumulate(shares.begin(), shares.end(), 0.0) / kSampledSources;
}

}  // namespace knockdag
