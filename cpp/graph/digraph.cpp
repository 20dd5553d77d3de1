#include "graph/digraph.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace knockdag {

Digraph::Digraph(Node nnodes, const std::vector<Node>& sources, const std::vector<Node>& targets)
    : offsets_(static_cast<std::size_t>(nnodes) + 1), targets_(targets.size()) {
  for (const Node source : sources) ++offsets_[source];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  for (std::size_t arc = sources.size(); arc-- > 0;) {
    targets_[--offsets_[sources[arc]]] = targets[arc];
  }
}

Digraph::Digraph(std::vector<std::size_t> offsets, std::vector<Node> targets)
    : offsets_(std::move(offsets)), targets_(std::move(targets)) {}

Digraph Digraph::reversed() const {
  std::vector<std::size_t> offsets(offsets_.size());
  std::vector<Node> sources(narcs());
  for (const Node target : targets_) ++offsets[target];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  for (Node source = nnodes(); source-- > 0;) {
    for (const Node target : successors(source)) sources[--offsets[target]] = source;
  }
  return {std::move(offsets), std::move(sources)};
}

std::vector<Node> topological_order(const Digraph& graph) {
  std::vector<Node> waiting(graph.nnodes()), order;
  order.reserve(waiting.size());
  for (Node node = 0; node < graph.nnodes(); ++node) {
    for (const Node child : graph.successors(node)) ++waiting[child];
  }
  for (Node node = 0; node < graph.nnodes(); ++node) {
    if (waiting[node] == 0) order.push_back(node);
  }
  for (std::size_t next = 0; next < order.size(); ++next) {
    for (const Node child : graph.successors(order[next])) {
      if (--waiting[child] == 0) order.push_back(child);
    }
  }
  return order;
}

std::vector<Node> find_cycle(const Digraph& graph) {
  // Each node that the order leaves out has a parent that it leaves out too.
  std::vector<bool> ordered(graph.nnodes());
  for (const Node node : topological_order(graph)) ordered[node] = true;
  const auto start = std::find(ordered.begin(), ordered.end(), false);
  if (start == ordered.end()) return {};

  const Digraph parents = graph.reversed();
  std::vector<bool> walked(graph.nnodes());
  std::vector<Node> walk;
  auto node = static_cast<Node>(start - ordered.begin());
  while (!walked[node]) {
    walked[node] = true;
    walk.push_back(node);
    const NodeRange range = parents.successors(node);
    node = *std::find_if(range.begin(), range.end(), [&](Node parent) { return !ordered[parent]; });
  }
  walk.erase(walk.begin(), std::find(walk.begin(), walk.end(), node));
  std::reverse(walk.begin(), walk.end());
  std::rotate(walk.begin(), std::min_element(walk.begin(), walk.end()), walk.end());
  return walk;
}

// Tarjan's algorithm, with an explicit stack.
std::vector<Node> strong_components(const Digraph& graph) {
  constexpr Node kNone = -1;
  const Node nnodes = graph.nnodes();
  std::vector<Node> component(nnodes, kNone), visit(nnodes, kNone), low(nnodes), unassigned;
  std::vector<std::pair<Node, const Node*>> path;
  Node visits = 0, components = 0;
  const auto enter = [&](Node node) {
    visit[node] = low[node] = visits++;
    unassigned.push_back(node);
    path.emplace_back(node, graph.successors(node).begin());
  };

  for (Node root = 0; root < nnodes; ++root) {
    if (visit[root] == kNone) enter(root);
    while (!path.empty()) {
      const Node node = path.back().first;
      if (path.back().second != graph.successors(node).end()) {
        const Node child = *path.back().second++;
        if (visit[child] == kNone) {
          enter(child);
        } else if (component[child] == kNone) {
          low[node] = std::min(low[node], visit[child]);
        }
        continue;
      }
      path.pop_back();
      if (low[node] < visit[node]) {
        low[path.back().first] = std::min(low[path.back().first], low[node]);
        continue;
      }
      for (; component[node] == kNone; unassigned.pop_back()) {
        component[unassigned.back()] = components;
      }
      ++components;
    }
  }
  for (Node& number : component) number = components - 1 - number;
  return component;
}

std::vector<Node> places_in(const std::vector<Node>& order) {
  std::vector<Node> places(order.size());
  for (std::size_t place = 0; place < order.size(); ++place) {
    places[order[place]] = static_cast<Node>(place);
  }
  return places;
}

}  // namespace knockdag
