// The nodes that one source reaches by k paths with no inner node in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/digraph.hpp"
#include "graph/node_queue.hpp"
#include "graph/path_code.hpp"
#include "graph/vertex_cut.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// A workspace for one thread. It visits the source's descendants in order.
//
// Call a node an anchor if it is a child of the source or has k such paths. Fewer than k other
// nodes cannot cut an anchor off, so a node has k paths from the source exactly when it has k
// disjoint paths from different anchors. Each node passes one token to its children: that of its
// parents if they all pass the same, since one node then dominates it, otherwise its own name.
// Most nodes are settled by counting: k anchors among their tokens, or fewer than k tokens. For
// k up to 2 all are. The rest go to a PathCode, or for large k to a flow.
class RobustSweep {
 public:
  // Every arc must lead to a higher number, as in an OrderedDag.
  RobustSweep(const Digraph& dag, const Context& context);

  // The nodes with k paths that are not children of the source, in rising order.
  const std::vector<Node>& targets(Node source, std::size_t k);

  // The number of paths to the first such node, which is k or more; 0 if there is none.
  std::size_t paths_to_first_target(Node source, std::size_t k);

 private:
  enum class Kind : std::uint8_t { kOther, kChild, kAnchor };
  struct State {
    std::size_t inbox = 0;  // Where the node's tokens start in inboxes_.
    std::uint32_t ntokens = 0;
    Kind kind = Kind::kOther;
    bool listed = false;
  };

  void sweep(Node source, std::size_t k, bool first_only);
  bool may_have_target(Node source, std::size_t k);
  Node token_of(Node node);
  std::size_t keep_distinct(Node* tokens, std::uint32_t& count);
  bool can_go_on();
  bool has_k_paths(Node node);
  bool find_cut(Node node, std::size_t bound);
  NodeRange tokens_at(Node node) const;

  const Digraph& dag_;
  const Context& context_;
  Node source_ = 0;
  std::size_t k_ = 0;
  std::vector<State> states_;
  std::vector<Node> inboxes_;
  std::vector<Node> visited_;
  std::vector<Node> found_;
  std::vector<Node> scratch_;
  NodeQueue queue_;
  std::optional<PathCode> code_;
  std::optional<VertexCutter> cutter_;
};

}  // namespace knockdag
