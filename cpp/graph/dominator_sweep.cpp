#include "graph/dominator_sweep.hpp"

#include <algorithm>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr std::size_t kLanes = DominatorSweep::kLanes;
using Tokens = DominatorSweep::Tokens;

// Moves the node's tokens to its children. Returns the lanes in which it was its own token.
KNOCKDAG_VECTORISED Word pass_on(Tokens* tokens, Node node, NodeRange children) {
  static constexpr Tokens kLaneBits{
      {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768}};
  const Tokens sent = tokens[node];
  tokens[node] = {};
  for (const Node child : children) {
    Node* held = tokens[child].lane;
#pragma GCC unroll 1  // Unrolled early, the loop would not be vectorised.
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const Node low = std::min(held[lane], sent.lane[lane]);
      const Node high = std::max(held[lane], sent.lane[lane]);
      held[lane] = (low == 0) | (low == high) ? high : child;
    }
  }
  Node own = 0;
#pragma GCC unroll 1  // Unrolled early, the loop would not be vectorised.
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    own |= -static_cast<Node>(sent.lane[lane] == node) & kLaneBits.lane[lane];
  }
  return static_cast<Word>(own);
}

}  // namespace

DominatorSweep::DominatorSweep(const Digraph& dag)
    : dag_(dag), tokens_(dag.nnodes()), queue_(dag.nnodes()) {}

const DominatorSweep::Found& DominatorSweep::run(NodeRange sources) {
  for (std::size_t lane = 0; lane < sources.size(); ++lane) {
    found_[lane].clear();
    for (const Node child : dag_.successors(sources[lane])) {
      tokens_[child].lane[lane] = child;
      queue_.insert(child);
    }
  }
  std::size_t visited = 0, next_check = 4 * kLanes;
  queue_.drain([&](Node node) {
    const NodeRange children = dag_.successors(node);
    const Word own = pass_on(tokens_.data(), node, children);
    for (const Node child : children) queue_.insert(child);
    for_each_bit(&own, 1, [&](Node lane) { found_[lane].push_back(node); });
    if (++visited < next_check) return true;
    next_check *= 2;
    return can_go_on();
  });
  queue_.for_each([&](Node node) { tokens_[node] = {}; });
  queue_.clear();
  return found_;
}

// Whether a waiting node is its own token, or two waiting tokens differ, in some lane.
bool DominatorSweep::can_go_on() const {
  Tokens first{};
  bool open = false;
  queue_.for_each([&](Node node) {
    for (std::size_t lane = 0; lane < kLanes && !open; ++lane) {
      const Node token = tokens_[node].lane[lane];
      if (first.lane[lane] == 0) first.lane[lane] = token;
      open = token == node || (token != 0 && token != first.lane[lane]);
    }
  });
  return open;
}

}  // namespace knockdag
