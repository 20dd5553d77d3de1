#include "graph/robust_sweep.hpp"

#include <algorithm>

namespace knockdag {

RobustSweep::RobustSweep(const Digraph& dag, const Context& context)
    : dag_(dag),
      context_(context),
      states_(dag.nnodes()),
      inboxes_(dag.narcs()),
      queue_(dag.nnodes()) {
  for (Node node = 0; node < dag.nnodes(); ++node) {
    for (const Node child : dag.successors(node)) ++states_[child].inbox;
  }
  std::size_t end = inboxes_.size();
  for (State& state : states_) state.inbox = end -= state.inbox;
}

const std::vector<Node>& RobustSweep::targets(Node source, std::size_t k) {
  sweep(source, k, false);
  return found_;
}

std::size_t RobustSweep::paths_to_first_target(Node source, std::size_t k) {
  sweep(source, k, true);
  if (found_.empty()) return 0;
  // The only anchors before it are children, so the flow counts paths from the source.
  find_cut(found_[0], states_.size());
  return scratch_.size();
}

NodeRange RobustSweep::tokens_at(Node node) const {
  const Node* first = inboxes_.data() + states_[node].inbox;
  return {first, first + states_[node].ntokens};
}

void RobustSweep::sweep(Node source, std::size_t k, bool first_only) {
  queue_.for_each([&](Node node) { visited_.push_back(node); });
  queue_.clear();
  for (const Node node : visited_) states_[node] = {states_[node].inbox};
  visited_.clear();
  found_.clear();
  const std::size_t nchildren = dag_.successors(source).size();
  const auto nlater = static_cast<std::size_t>(dag_.nnodes() - 1 - source);
  if (nchildren < k || nchildren == nlater || !may_have_target(source, k)) return;

  if (k != k_) {
    code_.reset();
    if (k > 2 && k <= PathCode::kMostPaths) code_.emplace(k);
  }
  if (code_) code_->reset(dag_.nnodes());
  source_ = source;
  k_ = k;
  for (const Node child : dag_.successors(source)) {
    states_[child].kind = Kind::kChild;
    queue_.insert(child);
  }

  std::size_t next_check = 16, found_at_check = 0;
  queue_.drain([&](Node node) {
    visited_.push_back(node);
    const Node token = token_of(node);
    if (first_only && !found_.empty()) return false;
    for (const Node child : dag_.successors(node)) {
      State& state = states_[child];
      inboxes_[state.inbox + state.ntokens++] = token;
      queue_.insert(child);
    }
    if (visited_.size() < next_check) return true;
    next_check *= 2;
    context_.poll();
    const bool stalled = found_.size() == found_at_check;
    found_at_check = found_.size();
    return !stalled || can_go_on();
  });
}

// False if no descendant has k parents among the descendants. That is so for most sources of a
// sparse graph, and a search in no order, which gives up on large ones, shows it cheaply.
bool RobustSweep::may_have_target(Node source, std::size_t k) {
  constexpr std::size_t kMostNodes = 384;
  Node met[kMostNodes + 1];
  met[0] = source;
  std::size_t nmet = 1;
  bool possible = false;
  for (std::size_t next = 0; next < nmet && !possible; ++next) {
    const NodeRange children = dag_.successors(met[next]);
    possible = nmet + children.size() > kMostNodes;
    if (possible) break;
    for (const Node child : children) {
      const std::uint32_t arrivals = ++states_[child].ntokens;
      met[nmet] = child;
      nmet += static_cast<std::size_t>(arrivals == 1);
      possible |= arrivals >= k;
    }
  }
  for (const Node node : NodeRange{met, met + nmet}) states_[node].ntokens = 0;
  return possible;
}

// Settles a node whose parents have all been visited.
Node RobustSweep::token_of(Node node) {
  State& state = states_[node];
  if (state.kind == Kind::kChild) return node;
  Node* const tokens = &inboxes_[state.inbox];
  if (state.ntokens == 1 && k_ > 1) return tokens[0];
  const std::size_t anchors = keep_distinct(tokens, state.ntokens);
  if (anchors >= k_ || (state.ntokens >= k_ && has_k_paths(node))) {
    state.kind = Kind::kAnchor;
    found_.push_back(node);
    return node;
  }
  if (state.ntokens == 1) return tokens[0];
  if (code_) code_->combine(node, tokens_at(node));
  return node;
}

bool RobustSweep::has_k_paths(Node node) {
  if (code_) return code_->has_full_rank(tokens_at(node));
  context_.poll();
  if (find_cut(node, k_ - 1)) {
    // The cut spans the same paths as the tokens do, and shortens later flows through this node.
    std::copy(scratch_.begin(), scratch_.end(), &inboxes_[states_[node].inbox]);
    states_[node].ntokens = static_cast<std::uint32_t>(scratch_.size());
    return false;
  }
  return true;
}

// Drops repeated tokens, and returns how many of the rest are anchors.
std::size_t RobustSweep::keep_distinct(Node* tokens, std::uint32_t& count) {
  std::uint32_t distinct = 0, anchors = 0;
  for (const Node token : NodeRange{tokens, tokens + count}) {
    State& state = states_[token];
    const std::uint32_t fresh = state.listed ? 0 : 1;
    state.listed = true;
    tokens[distinct] = token;
    distinct += fresh;
    anchors += fresh & static_cast<std::uint32_t>(state.kind != Kind::kOther);
  }
  for (const Node token : NodeRange{tokens, tokens + distinct}) states_[token].listed = false;
  count = distinct;
  return anchors;
}

// Whether k paths still lead into the unvisited nodes. Without this, each source of a long, thin
// graph would be followed to the end.
bool RobustSweep::can_go_on() {
  scratch_.clear();
  queue_.for_each([&](Node node) {
    if (states_[node].kind != Kind::kChild) {
      const NodeRange tokens = tokens_at(node);
      scratch_.insert(scratch_.end(), tokens.begin(), tokens.end());
    } else if (!dag_.successors(node).empty()) {
      scratch_.push_back(node);
    }
  });
  auto count = static_cast<std::uint32_t>(scratch_.size());
  if (keep_distinct(scratch_.data(), count) >= k_) return true;
  if (count < k_) return false;
  return !code_ || code_->has_full_rank({scratch_.data(), scratch_.data() + count});
}

// Leaves in scratch_ a minimum cut between the anchors and the node, unless it exceeds the bound.
bool RobustSweep::find_cut(Node node, std::size_t bound) {
  if (!cutter_) cutter_.emplace(dag_.nnodes());
  const auto upstream = [&](Node other) {
    const bool anchor = other != node && states_[other].kind != Kind::kOther;
    return anchor ? NodeRange{&source_, &source_ + 1} : tokens_at(other);
  };
  const auto any = [](Node) { return true; };
  return cutter_->find(node, source_, bound, upstream, any, any, scratch_);
}

}  // namespace knockdag
