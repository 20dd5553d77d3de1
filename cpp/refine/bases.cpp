#include "refine/bases.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace knockdag::refine {
namespace {

// Beyond this size, sharing saves too little to be worth setting further nodes.
constexpr std::size_t kLargestJoined = 6;
// How many of the latest bases with room a need may try, which keeps the packing linear.
constexpr std::size_t kLookBack = 32;

class BasePool {
 public:
  BasePool(std::vector<NodeSet> bases, const BitMatrix& ancestors, std::size_t most_held)
      : bases_(std::move(bases)),
        users_(bases_.size()),
        with_node_(ancestors.rows()),
        ancestors_(ancestors),
        most_held_(most_held),
        most_joined_(std::min(most_held, kLargestJoined)) {
    for (std::size_t base = 0; base < bases_.size(); ++base) {
      for (const Node node : bases_[base]) with_node_[node].push_back(base);
    }
  }

  void place(Need& need) {
    std::size_t base = smallest_covering(need);
    if (base == kNone) base = joined_with(need);
    if (base == kNone) {
      base = bases_.size();
      bases_.emplace_back();
      users_.emplace_back();
      grow(base, need.held);
      if (need.held.size() < most_joined_) roomy_.push_back(base);
    }
    users_[base].push_back(&need);
  }

  void hand_out() {
    for (std::size_t base = 0; base < bases_.size(); ++base) {
      for (Need* need : users_[base]) need->held = bases_[base];
    }
  }

 private:
  static constexpr std::size_t kNone = -1;

  bool tolerates(const Need& need, const NodeSet& held) const {
    return std::none_of(held.begin(), held.end(), [&](Node node) {
      return !contains(need.held, node) && (node == need.source || contains(need.targets, node) ||
                                            ancestors_.test(need.source, node));
    });
  }

  std::size_t smallest_covering(const Need& need) const {
    std::size_t best = kNone, best_size = most_held_ + 1;
    for (const std::size_t base : with_node_[need.held.front()]) {
      const NodeSet& held = bases_[base];
      if (held.size() < best_size &&
          std::includes(held.begin(), held.end(), need.held.begin(), need.held.end()) &&
          tolerates(need, held)) {
        best = base;
        best_size = held.size();
      }
    }
    return best;
  }

  std::size_t joined_with(const Need& need) {
    NodeSet joined;
    for (std::size_t back = 1; back <= std::min(roomy_.size(), kLookBack); ++back) {
      const auto place = roomy_.end() - static_cast<std::ptrdiff_t>(back);
      const std::size_t base = *place;
      joined.clear();
      std::set_union(need.held.begin(), need.held.end(), bases_[base].begin(), bases_[base].end(),
                     std::back_inserter(joined));
      const auto accepts = [&](const Need* user) { return tolerates(*user, joined); };
      if (joined.size() > most_joined_ || !accepts(&need) ||
          !std::all_of(users_[base].begin(), users_[base].end(), accepts)) {
        continue;
      }
      grow(base, joined);
      if (joined.size() == most_joined_) roomy_.erase(place);
      return base;
    }
    return kNone;
  }

  void grow(std::size_t base, const NodeSet& held) {
    for (const Node node : held) {
      if (!contains(bases_[base], node)) with_node_[node].push_back(base);
    }
    bases_[base] = held;
  }

  std::vector<NodeSet> bases_;
  std::vector<std::vector<Need*>> users_;
  std::vector<std::vector<std::size_t>> with_node_;
  std::vector<std::size_t> roomy_;  // New bases that may still grow.
  const BitMatrix& ancestors_;
  std::size_t most_held_, most_joined_;
};

}  // namespace

void share_bases(std::vector<Need>& needs, std::vector<NodeSet> bases, const BitMatrix& ancestors,
                 std::size_t most_held, const Context& context) {
  std::vector<std::size_t> largest_first(needs.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::stable_sort(largest_first.begin(), largest_first.end(), [&](std::size_t a, std::size_t b) {
    return needs[a].held.size() > needs[b].held.size();
  });
  BasePool pool(std::move(bases), ancestors, most_held);
  for (const std::size_t number : largest_first) {
    context.poll();
    if (!needs[number].held.empty()) pool.place(needs[number]);
  }
  pool.hand_out();
}

}  // namespace knockdag::refine
